"""Analyzes one file, from its bytes to its facts."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from no_grad_lint.analysis.analyzer.claims import calls_to_claim, claimed_calls
from no_grad_lint.analysis.analyzer.dead import dead_checks
from no_grad_lint.analysis.analyzer.libraries import are_determined, libraries_in_use
from no_grad_lint.analysis.analyzer.missing_bases import find_missing_bases
from no_grad_lint.analysis.analyzer.observer import Observer
from no_grad_lint.analysis.analyzer.opt_outs import find_opt_outs
from no_grad_lint.analysis.analyzer.suites import ModuleTests, import_packages_and_conftests
from no_grad_lint.analysis.interpreter.budget import BUDGET, STEPS_PER_FILE, OutOfSteps
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.modules import run_module
from no_grad_lint.analysis.interpreter.values import Class, Module
from no_grad_lint.analysis.lowered.bodies import require_valid_syntax
from no_grad_lint.analysis.models.library import is_unresolved_base
from no_grad_lint.analysis.triage.calls import text_might_pass_a_set
from no_grad_lint.analysis.triage.directives import ignore_comments
from no_grad_lint.analysis.triage.files import Libraries
from no_grad_lint.model.facts import FileFacts, IgnoreComment, Remark, ResolvedImport, Span
from no_grad_lint.model.naming import PytestNames
from no_grad_lint.source.imports import Resolver
from no_grad_lint.source.text import Unreadable


def analyze(
    path: str,
    resolver: Resolver,
    harness_classes: Collection[str],
    whitelist_modules: Collection[str],
    pytest_names: PytestNames,
    is_thorough: bool,
    libraries: Libraries,
    functions: Collection[str] | None = None,
) -> FileFacts:
    """Evaluate a file, run its tests and return its facts.

    Unless `is_thorough`, only the facts that the rules need are collected. The `libraries` are taken for
    code outside the project, and are evaluated only if the facts turn out to depend on them. Given `functions`, only
    the tests that may check one of those are run, or any function if they are empty, and only for those checks.
    """
    # All evaluations add to these, even one that fails, since the cache has to know all that the facts depend on.
    imports: dict[tuple[str, str], str | None] = {}

    def evaluate(left_out: Collection[str]) -> tuple[FileFacts, Machine]:
        observer = Observer(
            resolver, harness_classes, whitelist_modules, pytest_names, left_out, is_thorough=is_thorough
        )
        observer.vm.imports = imports
        return _collect_facts(path, observer, functions, is_thorough=is_thorough), observer.vm

    BUDGET.refill()
    try:
        facts = _evaluate_as_little_as_needed(evaluate, libraries)
    except Unreadable as error:
        facts = FileFacts(unreadable=(error.remark,))
    except RecursionError:
        facts = FileFacts(unreadable=(Remark(Span(path), "it is nested too deeply"),))
    except OutOfSteps:
        reason = f"evaluating it, with what it imports, takes more than the limit of {STEPS_PER_FILE:,} steps"
        facts = FileFacts(unreadable=(Remark(Span(path), reason),))
    resolved = (ResolvedImport(importer, name, module_path) for (importer, name), module_path in imports.items())
    return replace(facts, imports=tuple(resolved))


def _evaluate_as_little_as_needed(
    evaluate: Callable[[Collection[str]], tuple[FileFacts, Machine]], libraries: Libraries
) -> FileFacts:
    """Evaluate a file without its libraries, and again with them if one that it uses may make a check or decide one."""
    facts, vm = evaluate(libraries.modules)
    if not libraries.modules or (are_determined(facts) and not libraries.may_check):
        return facts
    used = libraries_in_use(vm, libraries.modules)
    if not used.isdisjoint(libraries.may_check):
        unused = set(libraries.modules) - used
        facts, _ = evaluate(unused)
        if not unused:
            return facts
    if used and not are_determined(facts):
        with suppress(OutOfSteps):  # the facts so far hold too, and say what they depend on
            facts, _ = evaluate(())
    return facts


def _collect_facts(path: str, observer: Observer, functions: Collection[str] | None, *, is_thorough: bool) -> FileFacts:
    vm = observer.vm
    data = vm.resolver.files.read(path)
    conftests = import_packages_and_conftests(vm, path)
    module = run_module(vm, path, as_script=True)
    tests = ModuleTests(observer, module, conftests, is_thorough=is_thorough)
    if functions is not None:
        tests.run_for_functions(functions)
        return FileFacts(function_checks=observer.function_checks())
    tests.run()
    missing_bases = find_missing_bases(vm, observer.library.harness, observer.doubt_log, module, tests.test_classes)
    facts = FileFacts(
        classes=tuple(tests.op_classes.values()),
        whitelist_edits=observer.whitelist_edits.edits_in(module),
        doubts=observer.doubt_log.in_source_order(),
        missing_bases=missing_bases,
        skipped_sets=tuple(observer.doubt_log.skipped_sets),
        unreadable=tuple(dict.fromkeys(error.remark for error in vm.unreadable)),
        ignores=_all_ignore_comments(vm),
        possible_set_calls=calls_to_claim(module),
        claimed=claimed_calls(vm, [*tests.test_classes, *observer.library.harness.classes]),
        function_checks=observer.function_checks(),
    )
    if not is_thorough or text_might_pass_a_set(module.body.text or ""):
        require_valid_syntax(path, data)
    if is_thorough:
        return _with_thorough_facts(facts, observer, module, tests)
    return facts


def _all_ignore_comments(vm: Machine) -> tuple[IgnoreComment, ...]:
    """Return the ignore comments of every module that was evaluated."""
    comments: list[IgnoreComment] = []
    for path in vm.modules:
        comments += ignore_comments(path, vm.resolver.files.read(path))
    return tuple(comments)


def _with_thorough_facts(facts: FileFacts, observer: Observer, module: Module, tests: ModuleTests) -> FileFacts:
    """Add the facts that no rule needs: lost and dead checks, opt-outs and plain classes."""
    vm = observer.vm
    doubt_log = observer.doubt_log
    reached = observer.check_log.reached
    tested = {holder: op_class for holder, op_class in tests.op_classes.items() if type(holder) is Class}
    op_classes = [cls for cls in vm.classes if observer.library.harness.is_op_test(cls)]

    lost_checks = []
    if doubt_log.lost_checks:  # spans are worked out on demand, so ask for none needlessly
        reached_spans = {site.name_span for site in reached}
        lost_checks = [remark for span, remark in doubt_log.lost_checks.items() if span not in reached_spans]

    unreached = dead_checks(vm, module, op_classes, tested, reached)
    unfollowed_spans = doubt_log.lost_checks.keys() | doubt_log.doubts.keys()
    return replace(
        facts,
        lost_checks=tuple(lost_checks),
        dead_checks=tuple(check for check in unreached if check.cause.span not in unfollowed_spans),
        opt_outs=find_opt_outs(module, tested),
        function_checks=facts.function_checks + observer.function_check_log.unreached_in(module),
        plain_classes=tuple(_plain_classes(module, op_classes)),
    )


def _plain_classes(module: Module, op_classes: Collection[Class]) -> Iterator[str]:
    """Yield the names of a module's own classes that are no op tests, and have no base that could not be found."""
    for name, value in module.data.items():
        if type(value) is not Class or value.made_by is not module:
            continue
        if value not in op_classes and not any(map(is_unresolved_base, value.mro)):
            yield str(name)
