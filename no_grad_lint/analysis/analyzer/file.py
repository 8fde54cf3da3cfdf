"""The analysis of one file, from its bytes to its facts."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from no_grad_lint.analysis.analyzer.accounts import plain_calls
from no_grad_lint.analysis.analyzer.dead import dead_checks
from no_grad_lint.analysis.analyzer.dodges import find_dodges
from no_grad_lint.analysis.analyzer.observer import Observer
from no_grad_lint.analysis.analyzer.suites import Suites, run_preludes
from no_grad_lint.analysis.analyzer.syntax import ignore_comments
from no_grad_lint.analysis.interpreter.modules import run_module
from no_grad_lint.analysis.interpreter.values import Class
from no_grad_lint.analysis.lowered.bodies import require_valid_syntax
from no_grad_lint.analysis.triage.calls import text_might_pass_a_set
from no_grad_lint.model.facts import FileFacts, Remark, ResolvedImport, Span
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
) -> FileFacts:
    """Unless `is_thorough`, only the facts that the rules need."""
    observer = Observer(resolver, harness_classes, whitelist_modules, pytest_names, is_thorough)
    try:
        facts = _facts_of(path, observer, is_thorough)
    except Unreadable as error:
        facts = FileFacts(unreadable=(error.remark,))
    except RecursionError:
        facts = FileFacts(unreadable=(Remark(Span(path), "it is nested too deeply"),))
    return replace(facts, imports=tuple(ResolvedImport(*key, found) for key, found in observer.vm.imports.items()))


def _facts_of(path: str, observer: Observer, is_thorough: bool) -> FileFacts:
    vm, accounts = observer.vm, observer.accounts
    data = vm.resolver.files.read(path)
    conftests = run_preludes(vm, path)
    module = run_module(vm, path, as_script=True)
    suites = Suites(observer, module, conftests, is_thorough)
    suites.run()
    facts = FileFacts(
        classes=tuple(suites.classes.values()),
        whitelist_edits=observer.watch.edits_in(module),
        limits=tuple(doubt for span in sorted(accounts.doubts) for doubt in accounts.doubts[span]),
        skipped_sets=tuple(accounts.skipped_sets),
        unreadable=tuple(dict.fromkeys(error.remark for error in vm.unreadable)),
        ignores=tuple(x for each in vm.modules for x in ignore_comments(each, vm.resolver.files.read(each))),
        plain_calls=plain_calls(module),
        claimed=accounts.claimed([*suites.tested, *observer.library.harness.classes]),
    )
    if not is_thorough or text_might_pass_a_set(module.body.text or ""):
        require_valid_syntax(path, data)
    if not is_thorough:
        return facts
    tested = {cls: each for cls, each in suites.classes.items() if type(cls) is Class}
    op_classes = list(filter(observer.library.harness.is_op_test, vm.classes))
    reached = {site.name_span for site in observer.log.reached} if accounts.lost_checks else set()
    dead = dead_checks(vm, module, op_classes, tested, observer.log.reached)
    unfollowed = accounts.lost_checks.keys() | accounts.doubts.keys()
    return replace(
        facts,
        lost_checks=tuple(each for span, each in accounts.lost_checks.items() if span not in reached),
        dead_checks=tuple(check for check in dead if check.cause.span not in unfollowed),
        dodges=find_dodges(module, tested),
        higher_order=observer.higher_order.checks(module),
    )
