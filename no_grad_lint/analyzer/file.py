"""The analysis of one file, from its bytes to its facts."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import lru_cache, partial

from no_grad_lint.analyzer import scan
from no_grad_lint.analyzer.checks import describe_inputs, observe_check
from no_grad_lint.analyzer.claims import claimed_functions
from no_grad_lint.analyzer.classes import Runner, for_each_class, methods_of
from no_grad_lint.analyzer.dodges import find_dodges
from no_grad_lint.analyzer.higher_order import HigherOrderLog
from no_grad_lint.analyzer.tampering import WhitelistWatch
from no_grad_lint.interpreter import new_machine
from no_grad_lint.interpreter.attributes import declared_attribute
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.modules import force, run_limited, run_module
from no_grad_lint.interpreter.reach import Reach
from no_grad_lint.interpreter.state import Raised
from no_grad_lint.interpreter.values import OPEN, Call, Class, External, Function, Instance, Module
from no_grad_lint.model.facts import FileFacts, GradCheck, IgnoreComment, Import, OpClass, Remark, Span, Subject
from no_grad_lint.paddle import harness
from no_grad_lint.paddle.call_scan import might_pass_a_set
from no_grad_lint.paddle.library import PaddleLibrary
from no_grad_lint.source.imports import Resolver
from no_grad_lint.source.syntax import Site, parse, require_valid_syntax
from no_grad_lint.source.text import Unreadable, decode

_MARKERS = re.compile(r"check_grad|grad_with_place|grad_check|only_check_prim")


class Analysis:
    """Good for one file. Unless `is_thorough`, it runs only the classes that might pass a set, as the rules need."""

    def __init__(
        self,
        resolver: Resolver,
        harness_classes: Collection[str],
        whitelist_modules: Collection[str],
        is_thorough: bool,
    ) -> None:
        self._read = resolver.files.read
        self._is_thorough = self._runs_every_test = is_thorough
        self._library = PaddleLibrary(
            resolver.files, harness_classes, whitelist_modules, self._on_check, self._on_external_call
        )
        self._vm = vm = new_machine(resolver, self._library)
        self._runner = Runner(vm)
        self._sets = Reach(vm, _passes_a_set)
        self._watch = WhitelistWatch(vm, whitelist_modules)
        self._higher_order = HigherOrderLog(vm)
        self._checks: dict[GradCheck, None] = {}  # of the running class, in order
        self._classes: dict[Class, OpClass] = {}
        self._claiming: list[Class] = []

    def run(self, path: str) -> FileFacts:
        try:
            facts = self._facts_of(path)
        except Unreadable as error:
            facts = FileFacts(unreadable=(error.remark,))
        except RecursionError:
            facts = FileFacts(unreadable=(Remark(Span(path), "it is nested too deeply"),))
        return replace(facts, imports=tuple(Import(*key, found) for key, found in self._vm.imports.items()))

    def _facts_of(self, path: str) -> FileFacts:
        vm = self._vm
        data = self._read(path)
        parse(path, data)  # for its limits, which protect the next step too
        if not self._is_thorough or might_pass_a_set(data):
            require_valid_syntax(path, data)
        module = run_module(vm, path, "__main__")  # tests are run as scripts
        if "setUpModule" in module.data:
            run_limited(vm, Site(module.piece, module.piece.statements[0]), partial(_set_up_module, vm, module))
        self._runs_every_test = self._is_thorough or self._watch.is_named_in(path)
        if self._checks:
            self._classes[Class("<module>", (), {})] = OpClass("<module>", Span(path), tuple(self._checks), ())
        for_each_class(vm, module, self._visit_class)
        nodes = scan.nodes_of(module.piece, _MARKERS.search if self._is_thorough else _passes_a_set)
        facts = FileFacts(
            classes=tuple(self._classes.values()),
            whitelist_edits=self._watch.edits_in(module),
            limits=self._limits(),
            unreadable=tuple(dict.fromkeys(error.remark for error in vm.unreadable)),
            ignores=tuple(self._ignore_comments()),
            plain_calls=tuple(scan.plain_calls(nodes)),
            claimed=claimed_functions(vm, self._claiming),
        )
        if not self._is_thorough:
            return facts
        return replace(
            facts, dodges=find_dodges(path, nodes, self._classes), higher_order=self._higher_order.checks(path, nodes)
        )

    def _on_check(self, vm: Machine, method: str, call: Call) -> None:
        observe_check(vm, method, call, self._runner.test_name, self._checks.setdefault)

    def _on_external_call(self, vm: Machine, callee: External, call: Call) -> None:
        self._higher_order.observe(callee, call)
        self._watch.observe(callee, call)

    def _visit_class(self, name: str, cls: Class) -> None:
        if cls.site is None:
            return
        is_op_test, is_test = self._is_op_test(cls), self._library.harness.test_case in cls.mro
        if is_op_test or (is_test and _has_own_check(cls)):
            self._claiming.append(cls)
        limits = dict(self._vm.limits)
        try:
            if is_op_test and (self._runs_every_test or self._sets.might_run(cls)):
                self._run_op_test(name, cls, cls.site)
            elif is_test and self._is_thorough and self._higher_order.might_be_made_by(cls):
                self._runner.run(cls, cls.site)
        finally:
            if self._vm.limits != limits and not (is_op_test and self._sets.might_run(cls)):
                self._vm.limits = limits  # no verdict hangs on a class that passes no set

    def _is_op_test(self, cls: Class) -> bool:
        """Below a base that was not found, a class is taken for one if it mentions a check."""
        heirs = [holder for holder in cls.mro if self._library.harness.op_test in holder.bases]
        if all(OPEN in heir.data and heir.site is None for heir in heirs):
            return bool(heirs) and any(self._library.is_of_interest(each.text) for each in methods_of(cls))
        return True

    def _run_op_test(self, name: str, cls: Class, site: Site) -> None:
        vm = self._vm
        self._checks = {}
        subjects: dict[Subject, None] = {}

        def note_subject(test: Instance) -> None:
            if isinstance(op_type := vm.pick(declared_attribute(vm, test, "op_type")), str):
                subjects[Subject(str(op_type), describe_inputs(vm, test))] = None

        try:
            test = self._runner.run(cls, site)
            if self._is_thorough and not self._checks:
                run_limited(vm, site, partial(vm.cases, partial(note_subject, test)))
        finally:  # `setUp` may raise after a check
            self._classes[cls] = OpClass(name, site.name_span, _possible(self._checks), tuple(subjects))

    def _limits(self) -> tuple[Remark, ...]:
        """A limit can hide a set only where one might be passed."""
        if self._vm.limits and any(might_pass_a_set(self._read(path)) for path in self._vm.modules):
            return tuple(Remark(site.name_span, reason) for site, reason in self._vm.limits.items())
        return ()

    def _ignore_comments(self) -> Iterator[IgnoreComment]:
        for path in self._vm.modules:
            if b"no-grad-lint" in (data := self._read(path)):
                yield from scan.ignore_comments(path, decode(path, data))


@lru_cache(maxsize=4096)
def _passes_a_set(text: str) -> bool:
    return might_pass_a_set(text.encode(errors="replace"))


def _set_up_module(vm: Machine, module: Module) -> None:
    with contextlib.suppress(Raised):  # such as to skip the file on this device
        vm.apply(force(vm, module.data["setUpModule"]))


def _has_own_check(cls: Class) -> bool:
    return any(type(holder.data.get(name)) is Function for holder in cls.mro for name in harness.CHECKS)


def _possible(checks: Collection[GradCheck]) -> tuple[GradCheck, ...]:
    """Where an undecidable `if` leaves out an input that a call checks, the test is not meant to get to that call."""

    def lacks_an_input(check: GradCheck) -> bool:
        return any(not each.present and each.name in (check.checked or ()) for each in check.inputs or ())

    sound = {(check.span, check.op_type) for check in checks if not lacks_an_input(check)}
    return tuple(each for each in checks if not (lacks_an_input(each) and (each.span, each.op_type) in sound))
