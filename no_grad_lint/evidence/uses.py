"""Indexes the gradient checks of a run by call, op and folder, each with the policy that applies to it."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from no_grad_lint.evidence.elsewhere import CheckGroup, GradientStatus
from no_grad_lint.evidence.strength import Strength, higher_order_strength, strength
from no_grad_lint.model.facts import FileFacts, GradCheck, HigherOrderCheck, OpClass, PossibleSetCall, Span
from no_grad_lint.paddle.harness import ASSERTIONS
from no_grad_lint.paddle.op_names import is_api_of
from no_grad_lint.project.policy import Policy
from no_grad_lint.project.schedule import Scheduling


class Use(NamedTuple):
    """One test class making one gradient check."""

    file: str  # the test file that has the class; the call may lie in a base class's file
    policy: Policy
    cls: OpClass
    check: GradCheck
    class_checks: CheckGroup  # shared by the file's classes that make the very same checks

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
        return strength(self.check, self.scheduling, self.policy)

    def gradient_status(self, variable: str, checks: CheckGroup) -> GradientStatus:
        """Return whether a group of checks covers the gradient of one of this check's variables."""
        op_input = self.check.input_of(variable)
        arrays = [op_input] if op_input else []
        return checks.gradient_status(self.policy, self.check.op_type, variable, arrays)


class HigherOrderUse(NamedTuple):
    """One test making one call to `gradient_checker` or `assert_gradients`."""

    file: str
    policy: Policy
    check: HigherOrderCheck

    @property
    def backend(self) -> str:
        """Return the folder of the test file."""
        return os.path.dirname(self.file)

    @property
    def strength(self) -> Strength:
        return higher_order_strength(self.check, self.policy.schedule.of_class(self.file, self.check.cls))

    def checks_order(self, order: int) -> bool:
        """Tell whether the call checks a derivative. `gradient_checker` takes those below its own on trust."""
        if self.check.function in ASSERTIONS:
            return order <= self.check.order
        return order == self.check.order

    def is_of_op(self, op_type: str) -> bool:
        """Tell whether the call tests an op, going by its API, or else by the op test that makes it."""
        if self.check.api is None:
            return self.check.op_type == op_type
        return is_api_of(self.check.api, op_type, self.policy.definitions)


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

    @cached_property
    def uses(self) -> list[Use]:
        """Return every check of every class, except those that an abstract base leaves to its subclasses."""
        uses = []
        for path, facts in self.facts.items():
            policy = self.policy(path)
            groups: dict[tuple[int, ...], CheckGroup] = {}  # Most classes make the very checks that another does.
            for cls in facts.classes:
                check_ids = tuple(map(id, cls.checks))
                class_checks = groups.get(check_ids)
                if class_checks is None:
                    class_checks = groups[check_ids] = CheckGroup.of_class(cls.checks)
                uses += [Use(path, policy, cls, check, class_checks) for check in cls.checks]
        return _without_abstract_bases(uses)

    @cached_property
    def higher_order_uses(self) -> list[HigherOrderUse]:
        return [
            HigherOrderUse(path, self.policy(path), check)
            for path, facts in self.facts.items()
            for check in facts.higher_order
        ]

    @cached_property
    def first_order_uses(self) -> list[HigherOrderUse]:
        """Return those of the `higher_order_uses` that count and check a first gradient, as `check_grad` does."""
        return [use for use in self.higher_order_uses if use.checks_order(1) and use.strength.counts]

    @cached_property
    def distinct_uses(self) -> list[Use]:
        """Return one use for each check of a file, or several where CMake runs its classes in different builds."""
        distinct = {}
        for use in self.uses:
            file_scheduling = use.policy.schedule.of_file(use.file)
            class_scheduling = use.scheduling if file_scheduling.limits else None
            distinct[use.file, id(use.check), class_scheduling] = use
        return list(distinct.values())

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

    @cached_property
    def checks_by_folder(self) -> dict[str, CheckGroup]:
        """Return each folder's checks as a group, which tells whether that folder covers an input."""
        uses_by_folder: dict[str, list[Use]] = {os.path.dirname(path): [] for path in self.facts}
        for use in self.distinct_uses:
            uses_by_folder[use.backend].append(use)

        incomplete_ops: defaultdict[str, set[str]] = defaultdict(set)  # by folder
        for path, facts in self.facts.items():
            if facts.may_hide_checks:
                incomplete_ops[os.path.dirname(path)].update(*(cls.op_types for cls in facts.classes))

        groups = {}
        for folder, uses in uses_by_folder.items():
            lazy_checks = ((use.check, use.strength.obstacle) for use in uses)
            groups[folder] = CheckGroup(lazy_checks, incomplete_ops[folder])
        return groups

    def gradient_status(self, use: Use, variable: str) -> GradientStatus:
        """Return whether the tests in a use's folder cover the gradient of one of its variables."""
        return use.gradient_status(variable, self.surroundings.checks_by_folder[use.backend])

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
