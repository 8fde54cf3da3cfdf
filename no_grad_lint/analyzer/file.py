"""The analysis of one file, from its bytes to its facts."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import lru_cache, partial

import libcst as cst

from no_grad_lint.analyzer import scan
from no_grad_lint.analyzer.checks import describe_inputs, observe_check
from no_grad_lint.analyzer.classes import Runner, for_each_class, methods_of
from no_grad_lint.analyzer.dodges import find_dodges
from no_grad_lint.analyzer.higher_order import describe_higher_order
from no_grad_lint.analyzer.tampering import MUTATORS, describe_target, whitelist_edits
from no_grad_lint.interpreter import new_machine
from no_grad_lint.interpreter.attributes import declared_attribute
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.modules import force, run_limited, run_module
from no_grad_lint.interpreter.reach import Reach
from no_grad_lint.interpreter.values import OPEN, Call, Class, External, Function, Instance, Module, Unknown
from no_grad_lint.model.facts import (
    FileFacts,
    GradCheck,
    HigherOrderCheck,
    IgnoreComment,
    Import,
    Names,
    OpClass,
    Remark,
    Span,
    Subject,
)
from no_grad_lint.paddle import harness
from no_grad_lint.paddle.call_scan import might_pass_a_set
from no_grad_lint.paddle.library import PaddleLibrary
from no_grad_lint.source.imports import Resolver
from no_grad_lint.source.nodes import called_name
from no_grad_lint.source.syntax import Site
from no_grad_lint.source.text import Unreadable, decode

_MARKERS = re.compile(r"check_grad|grad_with_place|grad_check|only_check_prim")


def analyze(
    path: str,
    resolver: Resolver,
    harness_classes: Collection[str],
    whitelist_modules: Collection[str],
    is_thorough: bool,
) -> FileFacts:
    """Unless `is_thorough`, only the classes that might pass a set are run, which is all that the rules need."""
    analysis = _Analysis(resolver, harness_classes, whitelist_modules, is_thorough)
    try:
        facts = analysis.run(path)
    except Unreadable as error:
        facts = FileFacts(unreadable=(error.remark,))
    except RecursionError:
        facts = FileFacts(unreadable=(Remark(Span(path), "it is nested too deeply"),))
    return replace(facts, imports=tuple(Import(*key, found) for key, found in analysis.vm.imports.items()))


class _Analysis:
    def __init__(
        self,
        resolver: Resolver,
        harness_classes: Collection[str],
        whitelist_modules: Collection[str],
        is_thorough: bool,
    ) -> None:
        self._read = resolver.files.read
        self._whitelist_modules = whitelist_modules
        self._library = PaddleLibrary(
            resolver.files, harness_classes, whitelist_modules, self._on_check, self._on_external_call
        )
        self.vm = new_machine(resolver, self._library)
        self._is_thorough = is_thorough
        self._runner = Runner(self.vm)
        self._jacobians = Reach(self.vm, lambda text: "grad_check" in text)
        self._sets = Reach(self.vm, _passes_a_set)
        self._checks: dict[GradCheck, None] = {}  # of the running class, in order
        self._classes: dict[Class, OpClass] = {}
        self._claimed: set[Site] = set()
        self._edits: list[Remark] = []
        self._higher_order: dict[HigherOrderCheck, None] = {}

    def run(self, path: str) -> FileFacts:
        module = run_module(self.vm, path, "__main__")  # tests are run as scripts
        self._keep_module_level_checks(path)
        for_each_class(self.vm, module, self._visit_class)
        imported = self._imported_whitelist_names(module)
        names_whitelist = bool(imported) or self._names_whitelist(path)
        nodes = scan.nodes_of(module.piece, self._worth_scanning(names_whitelist))
        calls = [found for found in nodes if type(found.site.node) is cst.Call]
        if names_whitelist:
            self._edits += whitelist_edits(nodes, self._whitelist_modules, imported)
        facts = FileFacts(
            classes=tuple(self._classes.values()),
            whitelist_edits=tuple({edit.span: edit for edit in self._edits}.values()),
            limits=self._limits(),
            unreadable=tuple({error.remark: None for error in self.vm.unreadable}),
            ignores=tuple(self._ignore_comments()),
            plain_calls=tuple(scan.plain_calls(calls)),
            claimed=self._claimed_functions(),
        )
        if not self._is_thorough:
            return facts
        dodges = find_dodges(path, nodes, {cls: _op_types(each) for cls, each in self._classes.items()})
        higher_order = (*self._higher_order, *self._unreached_higher_order(path, calls))
        return replace(facts, dodges=tuple(dodges), higher_order=higher_order)

    def _worth_scanning(self, names_whitelist: bool) -> Callable[[str], object]:
        return bool if names_whitelist else _MARKERS.search if self._is_thorough else _passes_a_set

    def _on_check(self, vm: Machine, method: str, call: Call) -> None:
        observe_check(vm, method, call, self._runner.test_name, self._checks.setdefault)

    def _on_external_call(self, vm: Machine, callee: External, call: Call) -> None:
        owner, _, name = callee.path.rpartition(".")
        if call.site is None:
            return
        if name in harness.HIGHER_ORDER_CHECKS and owner.endswith(harness.GRADIENT_CHECKER_MODULE):
            self._higher_order[describe_higher_order(vm, name, call, call.site.name_span)] = None
        elif name in MUTATORS and (target := describe_target(owner, self._whitelist_modules)):
            self._edits.append(Remark(call.site.name_span, target))

    def _keep_module_level_checks(self, path: str) -> None:
        if self._checks:
            self._classes[Class("<module>", (), {})] = OpClass("<module>", Span(path), tuple(self._checks), ())

    def _visit_class(self, name: str, cls: Class) -> None:
        if cls.site is None:
            return
        is_op_test, is_test = self._is_op_test(cls), self._library.harness.test_case in cls.mro
        has_own_check = any(type(holder.data.get(name)) is Function for holder in cls.mro for name in harness.CHECKS)
        if is_op_test or (is_test and has_own_check):
            self._claim(cls)
        if is_op_test and self._sets.might_run(cls):
            self._run_op_test(name, cls, cls.site)
        elif self._is_thorough:
            limits = dict(self.vm.limits)
            try:
                if is_op_test:
                    self._run_op_test(name, cls, cls.site)
                elif is_test and self._has_higher_order(cls):
                    self._runner.run(cls, cls.site)
            finally:
                self.vm.limits = limits  # no verdict hangs on a class that passes no set

    def _has_higher_order(self, cls: Class) -> bool:
        return any(
            self._uses_gradient_checker(each.site.piece.path) for each in cls.mro if each.site
        ) and self._jacobians.might_run(cls)

    def _uses_gradient_checker(self, path: str) -> bool:
        return harness.GRADIENT_CHECKER_MODULE.encode() in self._read(path)

    def _is_op_test(self, cls: Class) -> bool:
        op_test = self._library.harness.op_test
        heirs = [holder for holder in cls.mro if op_test in holder.bases]
        if all(OPEN in heir.data and heir.site is None for heir in heirs):  # if any, they are presumed
            return bool(heirs) and any(self._library.is_of_interest(each.text) for each in methods_of(cls))
        return True

    def _run_op_test(self, name: str, cls: Class, site: Site) -> None:
        self._checks = {}
        subjects: dict[Subject, None] = {}

        def note_subject(test: Instance) -> None:
            if isinstance(op_type := self.vm.pick(declared_attribute(self.vm, test, "op_type")), str):
                subjects[Subject(str(op_type), describe_inputs(self.vm, test))] = None

        try:
            test = self._runner.run(cls, site)
            if self._is_thorough and not self._checks:
                run_limited(self.vm, site, partial(self.vm.cases, partial(note_subject, test)))
        finally:
            self._classes[cls] = OpClass(
                name, site.name_span, tuple(filter(_is_possible, self._checks)), tuple(subjects)
            )

    def _claim(self, cls: Class) -> None:
        """A decorator may have wrapped a method, so the class's own statement tells which are its."""
        self._claimed.update(Site(each.piece, each.node) for each in methods_of(cls))
        for holder in cls.mro:
            if holder.site is not None and isinstance(holder.site.node, cst.ClassDef):
                for node in holder.site.node.body.body:
                    if type(node) is cst.FunctionDef and node.decorators:
                        kept = holder.data.get(node.name.value)
                        if kept is not None and not isinstance(kept, Unknown):
                            self._claimed.add(Site(holder.site.piece, node))

    def _claimed_functions(self) -> tuple[Span, ...]:
        return tuple(
            sorted(
                site.piece.start_of(site.node)
                for site in self._claimed | self.vm.entered
                if type(site.node) is cst.FunctionDef
                and self._library.is_of_interest(site.piece.home_of(site.node).text)
            )
        )

    def _limits(self) -> tuple[Remark, ...]:
        """A limit can hide a set only where one might be passed."""
        if self.vm.limits and any(might_pass_a_set(self._read(path)) for path in self.vm.modules):
            return tuple(Remark(site.name_span, reason) for site, reason in self.vm.limits.items())
        return ()

    def _names_whitelist(self, path: str) -> bool:
        try:
            data = self._read(path)
        except Unreadable:
            return False
        return not harness.is_harness(path, data) and any(name.encode() in data for name in self._whitelist_modules)

    def _imported_whitelist_names(self, module: Module) -> dict[str, str]:
        """The globals that hold the whitelist or its lists by way of another module."""
        found: dict[str, str] = {}

        def follow_imports() -> None:
            for name, value in list(module.data.items()):
                value = force(self.vm, value)
                members = value.data.items() if type(value) is Module else ()
                for key, each in [
                    (name, value),
                    *((f"{name}.{key}", force(self.vm, each)) for key, each in list(members)),
                ]:
                    if type(each) is External and describe_target(each.path, self._whitelist_modules):
                        found[str(key)] = each.path

        sources = {path for (importer, _), path in self.vm.imports.items() if path and importer == module.path}
        if any(map(self._names_whitelist, sources)):
            run_limited(self.vm, Site(module.piece, module.piece.statements[0]), follow_imports)
        return found

    def _ignore_comments(self) -> Iterator[IgnoreComment]:
        for path in self.vm.modules:
            if b"no-grad-lint" in (data := self._read(path)):
                yield from scan.ignore_comments(path, decode(path, data))

    def _unreached_higher_order(self, path: str, calls: list[scan.Found]) -> Iterator[HigherOrderCheck]:
        if self._uses_gradient_checker(path):
            reached = {check.span for check in self._higher_order}
            for site, _ in calls:
                name = called_name(cst.ensure_type(site.node, cst.Call)) or ""
                if name in harness.HIGHER_ORDER_CHECKS and site.name_span not in reached:
                    yield HigherOrderCheck(
                        site.name_span, name, harness.HIGHER_ORDER_CHECKS[name][0], None, None, False
                    )


@lru_cache(maxsize=4096)
def _passes_a_set(text: str) -> bool:
    return might_pass_a_set(text.encode(errors="replace"))


def _is_possible(check: GradCheck) -> bool:
    """Where an undecidable `if` leaves out an input that the call checks, the test is not meant to get here."""
    return not any(not each.present and each.name in (check.checked or ()) for each in check.inputs or ())


def _op_types(cls: OpClass) -> Names:
    return tuple({each.op_type for each in (*cls.checks, *cls.subjects) if each.op_type})  # type: ignore[attr-defined]
