"""The facts of a run, arranged for the rules: by call and op, each with the policy that applies."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from no_grad_lint.evidence.elsewhere import CheckGroup, Fate
from no_grad_lint.evidence.strength import Strength, strength
from no_grad_lint.model.facts import FileFacts, GradCheck, OpClass, PlainCall, Remark, Span
from no_grad_lint.model.findings import Finding, RuleInfo, Severity
from no_grad_lint.project.policy import Policy
from no_grad_lint.project.schedule import Slot


class Use(NamedTuple):
    """One class making one check."""

    file: str
    policy: Policy
    cls: OpClass
    check: GradCheck
    siblings: CheckGroup  # the class's checks

    @property
    def backend(self) -> str:
        """The test's folder."""
        return os.path.dirname(self.file)

    @property
    def exemption(self) -> str | None:
        return self.policy.exemption(self.check)

    @property
    def slot(self) -> Slot:
        return self.policy.schedule.class_slot(self.file, self.cls.name)

    @property
    def strength(self) -> Strength:
        return strength(self.check, self.slot, self.policy)

    def fate(self, variable: str, scope: CheckGroup) -> Fate:
        given = self.check.input_of(variable)
        return scope.fate(self.policy, self.check.op_type, variable, [given] if given else [])


def _call_of(use: Use) -> tuple[Span, str]:
    return use.check.span, use.check.op_type or ""


class Evidence:
    """`surroundings` adds other tests of the same folders, which are not judged but may check an input."""

    def __init__(
        self, facts: Mapping[str, FileFacts], policy: Callable[[str], Policy], surroundings: Evidence | None = None
    ) -> None:
        self.facts = facts
        self.policy = policy
        self.surroundings: Evidence = surroundings or self

    @cached_property
    def uses(self) -> list[Use]:
        """An abstract base, which has no op, leaves its calls to its subclasses."""
        uses = []
        for path, facts in self.facts.items():
            policy = self.policy(path)
            scopes: dict[tuple[int, ...], CheckGroup] = {}  # most classes make the very checks that another does
            for cls in facts.classes:
                key = tuple(map(id, cls.checks))
                siblings = scopes.get(key) or scopes.setdefault(key, CheckGroup.of_class(cls.checks))
                uses += [Use(path, policy, cls, check, siblings) for check in cls.checks]
        abstract = {use.check.span for use in uses if use.check.op_unset}
        if abstract:
            inherited = abstract & {use.check.span for use in uses if not use.check.op_unset}
            return [use for use in uses if not (use.check.op_unset and use.check.span in inherited)]
        return uses

    @cached_property
    def distinct_uses(self) -> list[Use]:
        """One for all of a file's that differ in nothing but the class, unless CMake runs only some of those."""
        distinct = {}
        for use in self.uses:
            is_limited = bool(use.policy.schedule.slot(use.file).limits)
            distinct[use.file, id(use.check), use.slot if is_limited else None] = use
        return list(distinct.values())

    @cached_property
    def calls(self) -> list[list[Use]]:
        """The uses that pass a set and that the rules judge, grouped by call and op."""
        groups: defaultdict[tuple[Span, str], list[Use]] = defaultdict(list)
        for use in self.uses:
            if use.check.no_grad_set is not None and use.check.reach != "cut off":
                groups[_call_of(use)].append(use)
        return [groups[key] for key in sorted(groups)]

    @cached_property
    def sets_by_op(self) -> dict[str | None, list[Use]]:
        """With those that `skipTest` cuts off, which need their whitelist entry again as soon as it goes."""
        found: defaultdict[str | None, list[Use]] = defaultdict(list)
        for use in self.uses:
            if use.check.no_grad_set is not None:
                found[use.check.op_type].append(use)
        return dict(found)

    @cached_property
    def folders(self) -> dict[str, CheckGroup]:
        uses: dict[str, list[Use]] = {os.path.dirname(path): [] for path in self.facts}
        for use in self.distinct_uses:
            uses[use.backend].append(use)
        unsure: defaultdict[str, set[str]] = defaultdict(set)
        for path, facts in self.facts.items():
            if facts.lost_checks or facts.limits:
                unsure[os.path.dirname(path)].update(*(cls.op_types for cls in facts.classes))
        return {
            folder: CheckGroup(((use.check, use.strength.obstacle) for use in each), unsure[folder])
            for folder, each in uses.items()
        }

    def fate(self, use: Use, variable: str) -> Fate:
        """Going by the tests of the same folder."""
        return use.fate(variable, self.surroundings.folders[use.backend])

    @cached_property
    def unattributed(self) -> tuple[Span, ...]:
        """The places at which a set may be passed for any op, or under any whitelist."""
        spans = {use.check.span for use in self.sets_by_op.get(None, ())} | {call.span for _, call in self.strays}
        for facts in self.facts.values():
            spans.update(doubt.span for doubt in facts.limits if doubt.op_type is None)
            spans.update(problem.span for problem in facts.unreadable)
        spans.update(
            use.check.span for uses in self.sets_by_op.values() for use in uses if not use.policy.choice.is_tied
        )
        return tuple(sorted(spans))

    def possible_uses(self, op_type: str, whitelist: str | None) -> set[Span]:
        """Return the places at which a set for this op may need its entry in a whitelist, though none is sure to."""
        sharing = self._imported_under.get(whitelist, set())
        uses = self.sets_by_op.get(op_type, ())
        spans = {use.check.span for use in uses if whitelist in use.policy.choice.rivals or use.file in sharing}
        doubts = (doubt for facts in self.facts.values() for doubt in (*facts.limits, *facts.skipped_sets))
        return spans | {doubt.span for doubt in doubts if doubt.op_type == op_type}

    @cached_property
    def _imported_under(self) -> dict[str | None, set[str | None]]:
        """By whitelist, the files that its tests import. A class that they import runs under their harness."""
        found: defaultdict[str | None, set[str | None]] = defaultdict(set)
        for path, facts in self.facts.items():
            found[self.policy(path).whitelist.path].update(each.path for each in facts.imports)
        return found

    @property
    def strays(self) -> Iterator[tuple[str, PlainCall]]:
        """The calls that spell out a set and belong to no test class, each with its file."""
        claimed = {span for facts in self.facts.values() for span in facts.claimed}
        judged = {uses[0].check.span for uses in self.calls}
        for path, facts in self.facts.items():
            yield from (
                (path, each) for each in facts.plain_calls if each.span not in claimed and each.span not in judged
            )

    @cached_property
    def exempt_calls(self) -> list[list[Use]]:
        others = {_call_of(uses[0]) for uses in self.calls_where(lambda use: use.check.malformed or not use.exemption)}
        return [uses for uses in self.calls if _call_of(uses[0]) not in others]

    @cached_property
    def distinct_sets(self) -> list[Use]:
        """Of the uses that pass a set, one for all that differ in nothing but the class."""
        return list({(id(use.check), use.siblings): use for uses in self.calls for use in uses}.values())

    def calls_where(self, test: Callable[[Use], object]) -> Iterator[list[Use]]:
        """For each call and op, those of its uses that pass a test, if any. It sees only `distinct_sets`."""
        passing = {(id(use.check), use.siblings) for use in self.distinct_sets if test(use)}
        calls = self.calls if passing else ()
        return filter(None, ([use for use in uses if (id(use.check), use.siblings) in passing] for uses in calls))


def at_call(rule: RuleInfo, uses: Sequence[Use], message: str, help: str, severity: Severity | None = None) -> Finding:
    """One finding for a call and an op, however many classes make the call."""
    check = uses[0].check
    related = []
    if check.no_grad_set and check.no_grad_set.origin:
        related.append(Remark(check.no_grad_set.origin, "the value comes from here"))
    if check.op_origin:
        related.append(Remark(check.op_origin, "the op is named here"))
    classes = {Remark(use.cls.span, use.cls.name): None for use in uses}
    return Finding(
        rule,
        severity or rule.severity,
        check.span,
        message,
        help,
        uses[0].file,
        check.op_type,
        tuple(classes),
        tuple(related),
        check.call,
    )


def at_place(
    rule: RuleInfo, file: str, span: Span, message: str, help: str, severity: Severity | None = None
) -> Finding:
    return Finding(rule, severity or rule.severity, span, message, help, file, call=span)
