"""Indexes the gradient checks of a run by call and op, and gives the coverage of any part of its tests."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, cached_property
from typing import NamedTuple

from no_grad_lint.evidence.checks import Check, borrowed_check, function_checks, op_check
from no_grad_lint.evidence.coverage import Coverage, InputCoverage, OpInputs
from no_grad_lint.evidence.strength import Strength, strength
from no_grad_lint.model.facts import FileFacts, FunctionCheck, GradCheck, OpClass, PossibleSetCall, Span
from no_grad_lint.paddle.families import Family
from no_grad_lint.project.policy import Policy
from no_grad_lint.project.schedule import Scheduling


class Use(NamedTuple):
    """One test class making one call to the harness, as the rules on sets judge it."""

    file: str  # the test file that has the class; the call may lie in a base class's file
    policy: Policy
    cls: OpClass
    check: GradCheck
    class_checks: Coverage  # shared by the file's classes that make the very same checks

    @property
    def backend(self) -> str:
        """Return the folder of the test file."""
        return os.path.dirname(self.file)

    @property
    def exemption(self) -> str | None:
        """Return why the check may pass a set: the name of the op's list, or "bfloat16". None means it may not."""
        return self.policy.exemption(self.check)

    @property
    def scheduling(self) -> Scheduling:
        """Return the builds in which CMake runs the class."""
        return self.policy.schedule.of_class(self.file, self.cls.name)

    @property
    def strength(self) -> Strength:
        return strength(self.check, self.scheduling, self.policy, self.file)

    def coverage_of(self, variable: str, coverage: Coverage) -> InputCoverage:
        """Return how some tests check one of this check's variables."""
        op_input = self.check.input_of(variable)
        return coverage.of_variable(
            self.check.op_type or "", op_input.name if op_input else None, variable, self.policy
        )


def class_coverage(cls: OpClass, functions: list[FunctionCheck], file: str, policy: Policy) -> Coverage:
    """Return the coverage of one class. CMake is not consulted, since it runs or drops a class's tests together."""

    def checks() -> Iterator[Check]:
        yield from (op_check(check, cls.name, file, policy, Scheduling()) for check in cls.checks)
        yield from function_checks(((check, Scheduling()) for check in functions), file, policy)

    facts = {file: FileFacts(classes=(cls,))}
    return Coverage(checks(), facts, lambda: OpInputs(facts, lambda _: policy))


class Evidence:
    """The facts of the files under judgment, with indexes that are each built on first use.

    `surroundings` is wider evidence that adds other tests of the same folders. Those tests are not judged, but they may
    check an input that a judged test excludes.
    """

    def __init__(
        self, facts: Mapping[str, FileFacts], policy: Callable[[str], Policy], surroundings: Evidence | None = None
    ) -> None:
        self.facts = facts
        self.policy = policy
        self.surroundings: Evidence = surroundings or self
        self.in_folder = cache(self._folder_coverage)
        self.in_family = cache(
            lambda family: self._coverage([path for path in facts if self.family_of(path) == family])
        )
        self._checks: dict[str, list[Check]] = {}  # by file

    def including(self, other: Evidence) -> Evidence:
        """Return the evidence of both. For a file that both have, the other's facts win."""
        facts = dict(sorted({**self.facts, **other.facts}.items()))
        both = Evidence(facts, lambda path: other.policy(path) if path in other.facts else self.policy(path))
        both._checks = {path: self._checks[path] for path in self._checks.keys() - other.facts.keys()} | other._checks
        return both

    def family_of(self, path: str) -> Family:
        return self.policy(path).family_of(path)

    @cached_property
    def uses(self) -> list[Use]:
        """Return every check of every class, except those that an abstract base leaves to its subclasses."""
        uses = []
        for path, facts in self.facts.items():
            policy = self.policy(path)
            functions = defaultdict(list)
            for function in facts.function_checks:
                functions[function.cls].append(function)
            groups: dict[tuple[int, ...], Coverage] = {}  # Most classes make the very checks that another does.
            for cls in facts.classes:
                check_ids = tuple(map(id, (*cls.checks, *functions[cls.name])))
                if check_ids not in groups:
                    groups[check_ids] = class_coverage(cls, functions[cls.name], path, policy)
                uses += [Use(path, policy, cls, check, groups[check_ids]) for check in cls.checks]
        return _without_abstract_bases(uses)

    @cached_property
    def inputs(self) -> OpInputs:
        return OpInputs(self.facts, self.policy)

    @cached_property
    def everywhere(self) -> Coverage:
        return self._coverage(self.facts)

    def _folder_coverage(self, folder: str) -> Coverage:
        return self._coverage([path for path in self.facts if os.path.dirname(path) == folder], with_borrowed=False)

    def _coverage(self, paths: Collection[str], *, with_borrowed: bool = True) -> Coverage:
        """Return the coverage of some test files. The tests that their vendors borrow lie in none of their folders."""

        def checks() -> Iterator[Check]:
            for path in paths:
                if path not in self._checks:
                    self._checks[path] = self._make_checks(path)
                yield from self._checks[path]
            for vendor, policy in {self.family_of(path).folder: self.policy(path) for path in paths}.items():
                if vendor and with_borrowed:
                    yield from (borrowed_check(test, policy) for test in policy.schedule.borrowed_tests(vendor))

        return Coverage(checks(), {path: self.facts[path] for path in paths}, lambda: self.inputs)

    def _make_checks(self, path: str) -> list[Check]:
        """Return a file's checks. Of the classes that make one in the same builds, one stands for all."""
        policy = self.policy(path)
        schedule = policy.schedule
        is_singled_out = schedule.is_singled_out(path)
        distinct = {}
        for cls in self.facts[path].classes:
            scheduling = schedule.of_class(path, cls.name) if cls.checks else Scheduling()
            for check in cls.checks:
                distinct[id(check), scheduling if is_singled_out else None] = check, cls.name, scheduling
        checks = [op_check(check, cls, path, policy, scheduling) for check, cls, scheduling in distinct.values()]
        return checks + self.function_checks_in(path)

    def function_checks_in(self, path: str) -> list[Check]:
        policy = self.policy(path)
        facts = ((check, policy.schedule.of_class(path, check.cls)) for check in self.facts[path].function_checks)
        return list(function_checks(facts, path, policy))

    @cached_property
    def calls(self) -> list[list[Use]]:
        """Return the uses that pass a set and that the rules judge, grouped by call and op, in source order."""
        groups: defaultdict[tuple[Span, str], list[Use]] = defaultdict(list)
        for use in self.uses:
            if use.check.no_grad_set is not None and use.check.reach != "cut off":
                groups[_call_and_op(use)].append(use)
        return [groups[key] for key in sorted(groups)]

    @cached_property
    def distinct_set_uses(self) -> list[Use]:
        """Return the uses in `calls`, with only one of those that differ in nothing but the class."""
        distinct = {}
        for uses in self.calls:
            for use in uses:
                distinct[id(use.check), use.class_checks] = use
        return list(distinct.values())

    def calls_where(self, predicate: Callable[[Use], object]) -> Iterator[list[Use]]:
        """Yield the uses of each call and op that satisfy a predicate, where there are any.

        The predicate sees only `distinct_set_uses`, so its answer must not depend on the class's name or place.
        """
        satisfying = {(id(use.check), use.class_checks) for use in self.distinct_set_uses if predicate(use)}
        if not satisfying:
            return
        for uses in self.calls:
            selected = [use for use in uses if (id(use.check), use.class_checks) in satisfying]
            if selected:
                yield selected

    @cached_property
    def exempt_calls(self) -> list[list[Use]]:
        """Return the groups of `calls` in which every use is well formed and is allowed its set."""
        calls_not_exempt = self.calls_where(lambda use: use.check.malformed or not use.exemption)
        keys_not_exempt = {_call_and_op(uses[0]) for uses in calls_not_exempt}
        return [uses for uses in self.calls if _call_and_op(uses[0]) not in keys_not_exempt]

    @property
    def unclaimed_calls(self) -> Iterator[tuple[str, PossibleSetCall]]:
        """Yield a file's path and a call, for each call that might pass a set and that no test class accounts for."""
        claimed = {span for facts in self.facts.values() for span in facts.claimed}
        judged = {uses[0].check.span for uses in self.calls}
        for path, facts in self.facts.items():
            for call in facts.possible_set_calls:
                if call.span not in claimed and call.span not in judged:
                    yield path, call

    @cached_property
    def set_uses_by_op(self) -> dict[str | None, list[Use]]:
        """Return the uses that pass a set, by op.

        Unlike `calls`, this includes those after a call to `skipTest`, which need their entry once the skip goes.
        """
        uses_by_op: defaultdict[str | None, list[Use]] = defaultdict(list)
        for use in self.uses:
            if use.check.no_grad_set is not None:
                uses_by_op[use.check.op_type].append(use)
        return dict(uses_by_op)

    def coverage_of(self, use: Use, variable: str) -> InputCoverage:
        """Return how the tests in a use's folder check one of its variables."""
        return use.coverage_of(variable, self.surroundings.in_folder(use.backend))

    @cached_property
    def unattributed(self) -> tuple[Span, ...]:
        """Return the places that may pass a set whose op or whitelist is unknown, and so may need any entry."""
        spans = {use.check.span for use in self.set_uses_by_op.get(None, ())}
        spans.update(call.span for _, call in self.unclaimed_calls)
        for facts in self.facts.values():
            spans.update(doubt.span for doubt in facts.doubts if doubt.op_type is None)
            spans.update(base.span for base in facts.missing_bases)
            spans.update(problem.span for problem in facts.unreadable)
        for uses in self.set_uses_by_op.values():
            spans.update(use.check.span for use in uses if not use.policy.choice.is_tied)
        return tuple(sorted(spans))

    def possible_uses(self, op_type: str, whitelist: str | None) -> set[Span]:
        """Return the places that may need this op's entry in a whitelist, though none of them is sure to."""
        imported_files = self._imports_by_whitelist.get(whitelist, set())
        spans = set()
        for use in self.set_uses_by_op.get(op_type, ()):
            if whitelist in use.policy.choice.rivals or use.file in imported_files:
                spans.add(use.check.span)
        for facts in self.facts.values():
            for doubt in (*facts.doubts, *facts.skipped_sets):
                if doubt.op_type == op_type:
                    spans.add(doubt.span)
        return spans

    @cached_property
    def _imports_by_whitelist(self) -> dict[str | None, set[str | None]]:
        """Map each whitelist to the files that its tests import. A class that they import runs under their harness."""
        imported_files: defaultdict[str | None, set[str | None]] = defaultdict(set)
        for path, facts in self.facts.items():
            whitelist = self.policy(path).whitelist.path
            imported_files[whitelist].update(imported.path for imported in facts.imports)
        return imported_files


def _without_abstract_bases(uses: list[Use]) -> list[Use]:
    """Drop the uses of classes that have no `op_type`, where a class that has one makes the same call."""
    abstract_calls = {use.check.span for use in uses if use.check.op_unset}
    if not abstract_calls:
        return uses
    inherited_calls = abstract_calls & {use.check.span for use in uses if not use.check.op_unset}
    return [use for use in uses if not (use.check.op_unset and use.check.span in inherited_calls)]


def _call_and_op(use: Use) -> tuple[Span, str]:
    return use.check.span, use.check.op_type or ""
