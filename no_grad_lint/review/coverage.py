"""What a change takes away from gradient checking without breaking a rule."""

from __future__ import annotations

import os
import posixpath
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from no_grad_lint.analysis.triage.scan import Interest
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.facts import Dodge, IgnoreComment, Span
from no_grad_lint.model.wording import quoted
from no_grad_lint.project.other_whitelists import THRESHOLDS_FILE
from no_grad_lint.project.schedule import CMAKE_FILE
from no_grad_lint.review.causes import REMOVED, UNDETERMINED, Cause, Diagnosis
from no_grad_lint.review.change import Change
from no_grad_lint.review.claims import Claim, claims_in, doubts, follow, gist
from no_grad_lint.review.effects import NO_EFFECT, Effect, Harm, effect, summarize
from no_grad_lint.review.harness_changes import harness_changes
from no_grad_lint.review.matching import Fingerprint, compare, fingerprint, pair_off
from no_grad_lint.review.sides import Side
from no_grad_lint.source.files import relative


@dataclass(frozen=True)
class Loss:
    kind: str  # docs/review.md lists them
    op_type: str | None  # None for several, too
    subject: str  # the inputs, the test, the rules or the functions
    span: Span
    effect: str | None  # what becomes of the inputs
    cause: str | None
    parts: frozenset[Hashable]  # the single things lost, by which an approval of an earlier commit is judged
    harm: Harm = Harm.NONE
    is_in_base: bool = False  # the place is that of something that is gone
    claims: tuple[Claim, ...] = ()

    @property
    def message(self) -> str:
        return ": ".join(filter(None, [self.effect, self.cause]))


@dataclass(frozen=True)
class Coverage:
    losses: list[Loss]  # the worst first
    notes: list[str]


class _Lost(NamedTuple):
    was: Claim
    now: Claim | None
    cause: Cause

    @property
    def part(self) -> Hashable:
        was = self.was
        return was.target, was.file, was.cls, was.test, self.now and gist(self.now.strength)


def coverage_of(change: Change) -> Coverage:
    return _Comparison(change).run()


class _Comparison:
    def __init__(self, change: Change) -> None:
        self._change, self._base, self._head = change, change.base, change.head
        rescheduled = _rescheduled(change)
        carried = _carried_by(change, rescheduled | change.changed)
        self._files = change.affected | (rescheduled | carried | _loosened(change)) & change.scope
        self._before, self._after = (side.evidence(self._files, Interest.CHECKS) for side in (self._base, self._head))
        self._claims = claims_in(self._after)
        self._outcome = follow(claims_in(self._before), self._claims)
        self._dodges = _new_dodges(self._before, self._after)

    def run(self) -> Coverage:
        groups: defaultdict[Cause, list[_Lost]] = defaultdict(list)
        unchecked: defaultdict[tuple[str, str], list[_Lost]] = defaultdict(list)
        still = _named(self._remaining, "compared")
        for lost in self._lost():
            is_gone = still.isdisjoint([(lost.was.op_type, lost.was.input), (lost.was.op_type, None)])
            if is_gone and lost.cause.kind != UNDETERMINED:
                unchecked[lost.was.op_type, lost.was.input].append(lost)
            else:
                groups[lost.cause].append(lost)
        losses = [_no_longer_checked(group) for _, group in sorted(unchecked.items())]
        losses += self._no_longer_excluded()
        notes = list(self._doubts())
        for cause, group in groups.items():
            loss = self._weakening(cause, group)
            classes = quoted({each.was.cls for each in group})
            if cause.kind == UNDETERMINED:
                notes.append(f"What {classes} in {relative(group[0].was.file)} checks can no longer be determined.")
            elif cause.kind == REMOVED and loss.harm is Harm.NONE:
                notes.append(f"Other tests are as strong as {classes}, gone from {relative(group[0].was.file)}.")
            else:
                losses.append(loss)
        losses += [_marker(dodge) for dodge in self._dodges if Cause.of_dodge(dodge) not in groups]
        losses += [*self._ignore_comments(), *self._unreadable_files(), *self._harness_changes()]
        return Coverage(sorted(losses, key=lambda loss: loss.harm), notes)

    @cached_property
    def _remaining(self) -> Evidence:
        """The head's tests of the ops that lose something; in other folders only if an input may be lost for good."""
        lost = [was for was, _ in self._outcome.lost]
        backends = {was.backend for pair in self._outcome.lost for was in pair if was}
        nearby = self._head.mentioning({was.op_type for was in lost})
        nearby = {name for name in nearby if os.path.dirname(self._head.path(name)) in backends} | self._files
        evidence = self._head.evidence(nearby, Interest.CHECKS) if lost else self._after
        missing = {(was.op_type, was.input) for was in lost} - _named(evidence, "compared")
        missing |= _null_gradient_tests(self._before).keys() - _named(evidence, "excluded")
        others = self._head.mentioning({op_type for op_type, _ in missing})
        return self._head.evidence(nearby | others, Interest.CHECKS) if others else evidence

    @cached_property
    def _counting(self) -> dict[tuple[Hashable, str], list[Claim]]:
        """By input and folder."""
        found: defaultdict[tuple[Hashable, str], list[Claim]] = defaultdict(list)
        for claim in claims_in(self._remaining):
            if claim.strength.counts:
                found[claim.target, claim.backend].append(claim)
        return found

    def _lost(self) -> Iterator[_Lost]:
        diagnosis = Diagnosis(self._base, self._before, self._head, self._after, self._claims, self._dodges)
        for was, now in self._outcome.lost:
            if cause := diagnosis.cause(was, now):
                yield _Lost(was, now, cause)

    def _weakening(self, cause: Cause, group: list[_Lost]) -> Loss:
        effects = [(each.was, self._effect(each)) for each in group]
        ops, classes = {each.was.op_type for each in group}, {each.was.cls for each in group}
        return Loss(
            cause.kind,
            min(ops) if len(ops) == 1 else None,
            cause.key.owner if isinstance(cause.key, Dodge) else ", ".join(sorted({each.was.input for each in group})),
            cause.span,
            summarize(effects, names_classes=not cause.takes_classes),
            cause.describe(classes),
            frozenset(each.part for each in group),
            min(each.harm for _, each in effects),
            cause.is_in_base,
            tuple(each.was for each in group),
        )

    def _effect(self, lost: _Lost) -> Effect:
        was, backend = lost.was, (lost.now or lost.was).backend
        if (was.op_type, backend) in self._undetermined:
            return NO_EFFECT
        return effect(was, backend, self._counting[was.target, backend])

    @cached_property
    def _undetermined(self) -> set[tuple[str | None, str]]:
        """The ops and folders with a check that may be of any input."""
        uses = (use for use in self._remaining.uses if use.check.checked is None and not use.check.malformed)
        return {(use.check.op_type, use.backend) for use in uses if _counts(use)}

    def _no_longer_excluded(self) -> Iterator[Loss]:
        still = _named(self._remaining, "excluded")
        for (op_type, name), span in sorted(_null_gradient_tests(self._before).items()):
            if still.isdisjoint([(op_type, name), (op_type, None)]):
                text = f"no test excludes `{name}` of `{op_type}` any more, so its null-gradient test is lost"
                parts = frozenset([("excluded", op_type, name)])
                yield Loss("no-longer-excluded", op_type, name, span, text, None, parts, Harm.CONDITION, True)

    def _doubts(self) -> Iterator[str]:
        classes: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for claim, field in doubts(self._outcome):
            classes[claim.file, field].add(claim.cls)
        for (file, field), names in classes.items():
            yield f"The {field} of {quoted(names)} in {relative(file)} can no longer be determined, nor compared."

    def _ignore_comments(self) -> Iterator[Loss]:
        old, new = _comments(self._before), _comments(self._after)
        for comment in compare(self._base, old, self._head, new, _identify_comment)[0]:
            rules, parts = quoted(comment.rules), frozenset([_identify_comment(self._head, comment)])
            yield Loss(
                "ignore-comment", None, rules, comment.span, None, f"a new comment ignores {rules or 'nothing'}", parts
            )

    def _unreadable_files(self) -> Iterator[Loss]:
        """With one that could be read before, the checks that it had are lost instead."""
        old, new = (
            {each.span.path: each for facts in evidence.facts.values() for each in facts.unreadable}
            for evidence in (self._before, self._after)
        )
        for path in sorted(old.keys() & new.keys() & set(map(self._head.path, self._change.changed))):
            text = f"{relative(path)} is changed but cannot be read, so its checks may be weaker"
            parts = frozenset([(path, *self._head.lines(path))])
            yield Loss("unreadable", None, relative(path), new[path].span, text, new[path].text, parts, Harm.DTYPE)

    def _harness_changes(self) -> Iterator[Loss]:
        for each in harness_changes(self._change):
            cause = f"the change edits {quoted(each.names)}" if each.names else "it cannot be parsed on both sides"
            text = f"any check made through {relative(each.span.path)} may be weaker"
            parts = frozenset([each.version])
            yield Loss("harness-changed", None, ", ".join(each.names), each.span, text, cause, parts, Harm.UNCHECKED)


def _no_longer_checked(group: list[_Lost]) -> Loss:
    was, _, cause = group[0]
    return Loss(
        "no-longer-checked",
        was.op_type,
        was.input,
        was.use.check.span,
        f"no test checks `{was.input}` of `{was.op_type}` any more",
        cause.describe({each.was.cls for each in group if each.cause == cause}),
        frozenset(each.part for each in group),
        Harm.UNCHECKED,
        is_in_base=True,
        claims=tuple(each.was for each in group),
    )


def _marker(dodge: Dodge) -> Loss:
    op_type = dodge.op_types[0] if len(dodge.op_types) == 1 else None
    parts = frozenset([(dodge.kind, dodge.span.path, dodge.owner)])
    return Loss(dodge.kind, op_type, dodge.owner, dodge.span, None, Cause.of_dodge(dodge).text, parts)


def _rescheduled(change: Change) -> set[str]:
    """The files that a changed `CMakeLists.txt` runs in other builds than before."""
    folders = tuple(name.removesuffix(CMAKE_FILE) for name in change.changed if posixpath.basename(name) == CMAKE_FILE)
    old, new = (side.policy("").schedule for side in (change.base, change.head))
    paths = {name: change.head.path(name) for name in change.head.python_files if name.startswith(folders)}
    return {name for name, path in paths.items() if old.slot(path).reach != new.slot(path).reach}


def _carried_by(change: Change, names: set[str]) -> set[str]:
    """Return the files whose classes run, in some builds, only because one of these files imports them."""
    carried: set[str] = set()
    for side in (change.base, change.head):
        schedule = side.policy("").schedule
        for name in side.python_files.intersection(names):
            carried.update(map(side.name, schedule.carried_by(side.path(name))))
    return carried


def _loosened(change: Change) -> set[str]:
    """The tests of the ops that are new on the threshold whitelist."""
    ops: set[str] = set()
    for name in change.changed:
        if posixpath.basename(name) == THRESHOLDS_FILE:
            old, new = (side.policy(posixpath.dirname(name)).loose_in_float64 for side in (change.base, change.head))
            ops |= (new or frozenset()) - (old or frozenset())
    return change.head.mentioning(ops)


def _counts(use: Use) -> bool:
    return use.strength.counts


def _named(evidence: Evidence, role: str) -> set[tuple[str | None, str | None]]:
    """Each op and input that is `compared`, or `excluded`, by any check. The input is None where undetermined."""
    found: set[tuple[str | None, str | None]] = set()
    for check in {use.check for use in evidence.uses}:
        is_known = check.checked is not None if role == "compared" else check.names_are_known
        found |= set() if is_known or check.malformed else {(check.op_type, None)}
        for variable in getattr(check, role):
            given = check.input_of(variable)
            found.add((check.op_type, given.name if given else variable))
    return found


def _null_gradient_tests(evidence: Evidence) -> dict[tuple[str, str], Span]:
    """A set that has no exemption is no such test: the harness refuses it."""
    found: dict[tuple[str, str], Span] = {}
    for use in (use for uses in evidence.calls for use in uses if use.exemption and _counts(use)):
        for variable in sorted(use.check.excluded) if use.check.op_type else ():
            given = use.check.input_of(variable)
            found.setdefault((use.check.op_type or "", given.name if given else variable), use.check.span)
    return found


def _new_dodges(before: Evidence, after: Evidence) -> list[Dodge]:
    """An old one may have got other ops through its subclasses, or another name, another file or both."""
    old, new = (
        dict(enumerate(dodge for facts in evidence.facts.values() for dodge in facts.dodges))
        for evidence in (before, after)
    )
    likenesses = (("span.path", "owner"), ("owner", "op_types"), ("span.path", "op_types"), ("op_types",))
    pair_off(old, new, [attrgetter("kind", *fields) for fields in likenesses])
    return list(new.values())


def _comments(evidence: Evidence) -> list[IgnoreComment]:
    return [each for path, facts in evidence.facts.items() for each in facts.ignores if each.span.path == path]


def _identify_comment(side: Side, comment: IgnoreComment) -> Fingerprint:
    return fingerprint(side, comment.rules, comment.span)
