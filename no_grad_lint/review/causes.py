"""Says why a claim was lost, in such a way that all those lost to one edit get the same answer."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from no_grad_lint.evidence.strength import describe_devices
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.facts import Dodge, FileFacts, OpClass, Remark, Span
from no_grad_lint.model.wording import quoted
from no_grad_lint.project.other_whitelists import FLOAT64_THRESHOLD_LIST, THRESHOLDS_FILE, read_lists
from no_grad_lint.review.claims import Claim, exceeds, is_kept_by, is_looser, may_share_dtype
from no_grad_lint.review.matching import Fingerprint, bare_text, compare, fingerprint
from no_grad_lint.review.sides import Side
from no_grad_lint.source.files import relative

REMOVED = "test-removed"
UNDETERMINED = "undetermined"

_DODGES = {
    "emptied-test": "the gradient test {} is newly emptied",
    "skip_check_grad_ci": "{} newly has `skip_check_grad_ci`",
    "no_need_check_grad": "{} newly has `no_need_check_grad = True`",
    "only_check_prim": "{} newly has `only_check_prim=True`",
}


@dataclass(frozen=True)
class Cause:
    kind: str
    text: str
    key: object  # tells it from other causes of the same wording
    span: Span = field(compare=False)
    is_in_base: bool = field(default=False, compare=False)
    takes_classes: bool = False  # the text ends where the classes are to be named

    @classmethod
    def of_dodge(cls, dodge: Dodge) -> Cause:
        return cls(dodge.kind, _DODGES[dodge.kind].format(dodge.owner), dodge, dodge.span)

    @classmethod
    def of_remark(cls, kind: str, remark: Remark) -> Cause:
        return cls(kind, remark.text, remark.span, remark.span)

    def describe(self, classes: Iterable[str]) -> str:
        return f"{self.text} {quoted(classes)}" if self.takes_classes else self.text


class Diagnosis:
    def __init__(
        self, base: Side, before: Evidence, head: Side, after: Evidence, claims: list[Claim], dodges: list[Dodge]
    ) -> None:
        """`claims` are the head's, and `dodges` those that the change brings."""
        self._base, self._head, self._facts, self._dodges = base, head, after.facts, dodges
        self._dead = compare(base, _dead_checks(before), head, _dead_checks(after), _identify_remark)[0]
        self._obscured = {
            path for path, facts in after.facts.items() if _unfollowed(facts) > _unfollowed(before.facts.get(path))
        }
        self._classes = {(path, cls.name): cls for path, facts in after.facts.items() for cls in facts.classes}
        self._claims: defaultdict[tuple[str, str], list[Claim]] = defaultdict(list)
        for claim in claims:
            self._claims[claim.file, claim.cls].append(claim)

    def cause(self, was: Claim, now: Claim | None) -> Cause | None:
        """None if the class has only shared its work out in another way."""
        if now and now.strength.obstacle:
            obstacle = now.strength.obstacle
            dodge = next((each for each in self._dodges if _is_on_same_lines(each.span, obstacle.span, now)), None)
            return Cause.of_dodge(dodge) if dodge else Cause.of_remark("not-run", obstacle)
        siblings = self._claims[(now.file, now.cls) if now else (was.file, was.cls)]
        if now and now.test == was.test and now.strength.devices == was.strength.devices:
            return self._weakening(was, now)
        stop = None if now else self._stop(was)
        if stop is None and is_kept_by(was, siblings):
            return None
        return self._weakening(was, now) if now else stop or self._absence(was)

    def _weakening(self, was: Claim, now: Claim) -> Cause:
        old, new, span = was.strength, now.strength, now.use.check.span
        if not may_share_dtype(old, new) and (old.dtype, new.dtype) != ("float32", "float64"):
            text = f"{old.dtype} gives way to {new.dtype} in"
            return Cause("dtype-lost", text, span.path, now.use.cls.span, takes_classes=True)
        if lost := set(old.devices) - set(new.devices):
            limits = now.use.slot.limits
            if limits and lost <= set(now.use.check.setting.devices):
                return Cause.of_remark("device-lost", limits[-1])
            text = f"{describe_devices(lost, 'and')} {'is' if len(lost) == 1 else 'are'} now left out in"
            return Cause("device-lost", text, span.path, span, takes_classes=True)
        if is_looser(was, now):
            return self._loosening(was, now)
        known = {each.text for each in old.conditions}
        added = next((each for each in new.conditions if each.text not in known), new.conditions[-1])
        return Cause.of_remark("conditional", added)

    def _loosening(self, was: Claim, now: Claim) -> Cause:
        old, new, span = was.use.check.setting, now.use.check.setting, now.use.check.span
        listed = now.use.policy.loose_in_float64 or ()
        if (
            new.dtype == "float64"
            and now.op_type in listed
            and now.op_type not in (was.use.policy.loose_in_float64 or ())
        ):
            path = os.path.join(os.path.dirname(now.use.policy.whitelist.path), THRESHOLDS_FILE)
            line = read_lists(path, self._head.files).lists[FLOAT64_THRESHOLD_LIST][now.op_type]
            text = f"`{now.op_type}` is added to {FLOAT64_THRESHOLD_LIST}"
            return Cause.of_remark("looser-tolerance", Remark(Span(path, line, 1, line, 1), text))
        for name in ("max_relative_error", "atol"):
            if exceeds(getattr(new, name), getattr(old, name)):
                text = f"`{name}` goes from {getattr(old, name):g} to {getattr(new, name):g}"
                return Cause("looser-tolerance", text, span.path, span)
        return Cause("looser-tolerance", "the harness allows more in", span.path, span, takes_classes=True)

    def _stop(self, was: Claim) -> Cause | None:
        """The check is still written, but the test no longer gets to it."""
        for dodge in self._dodges:
            if dodge.kind == "emptied-test" and self._empties(dodge, was):
                return Cause.of_dodge(dodge)
        call = was.use.check.span
        text = bare_text(self._base, call)
        for remark in self._dead:
            if remark.span.path == call.path and bare_text(self._head, remark.span).startswith(text):
                return Cause("not-run", remark.text, call.path, remark.span)
        return None

    def _empties(self, dodge: Dodge, was: Claim) -> bool:
        cls = self._classes.get((was.file, was.cls))
        is_silent = cls is not None and all(check.test != was.test for check in cls.checks)
        is_related = was.op_type in dodge.op_types or dodge.span.path == was.use.check.span.path
        return is_silent and is_related and dodge.owner.endswith(f".{was.test}")

    def _absence(self, was: Claim) -> Cause:
        facts, cls, call = self._facts.get(was.file), self._classes.get((was.file, was.cls)), was.use.check.span
        if facts and facts.unreadable:
            problem = facts.unreadable[0]
            return Cause("not-run", f"{relative(problem.span.path)} cannot be read: {problem.text}", None, problem.span)
        if was.file in self._obscured or (cls and _has_undetermined_check(cls, was.op_type)):
            return Cause(UNDETERMINED, "", was.file, call)
        if cls is None:
            return self._missing_class(was)
        for dodge in self._dodges:
            if dodge.kind != "emptied-test" and dodge.span.path == was.file and was.cls in dodge.owner.split("."):
                return Cause.of_dodge(dodge)
        if cls.op_types and was.op_type not in cls.op_types:
            text = f"the op becomes {quoted(cls.op_types)} in"
            return Cause("check-removed", text, call.path, cls.span, takes_classes=True)
        remaining = next((check.span for check in cls.checks if check.test == was.test), None)
        what = "now leaves an input out in" if remaining else "makes no gradient check any more in"
        text = f"`{was.test or 'setUp'}` {what}"
        return Cause("check-removed", text, call.path, remaining or cls.span, takes_classes=True)

    def _missing_class(self, was: Claim) -> Cause:
        if not self._head.files.is_file(was.file):
            return Cause(REMOVED, f"{relative(was.file)} is deleted", None, was.use.check.span, is_in_base=True)
        header = re.compile(rb"\s*class\s+%s\b" % re.escape(was.cls.encode(errors="replace")))
        lines = [number for number, line in enumerate(self._head.lines(was.file), 1) if header.match(line)]
        if not lines:
            return Cause(REMOVED, "the change removes", was.file, was.use.cls.span, is_in_base=True, takes_classes=True)
        text = "a later class of the same name replaces" if len(lines) > 1 else "unittest no longer runs"
        return Cause("not-run", text, was.file, Span(was.file, lines[-1], 1, lines[-1], 1), takes_classes=True)


def _has_undetermined_check(cls: OpClass, op_type: str) -> bool:
    return any(
        not (each.malformed or each.op_unset)
        and (each.op_type is None or (each.op_type == op_type and each.checked is None))
        for each in cls.checks
    )


def _is_on_same_lines(dodge: Span, obstacle: Span, claim: Claim) -> bool:
    call = claim.use.check.call
    return dodge.path == obstacle.path and (
        dodge.line == obstacle.line or (call.contains(dodge) and call.contains(obstacle))
    )


def _unfollowed(facts: FileFacts | None) -> int:
    return len(facts.limits) + len(facts.lost_checks) if facts else 0


def _dead_checks(evidence: Evidence) -> list[Remark]:
    return [each.cause for facts in evidence.facts.values() for each in facts.dead_checks]


def _identify_remark(side: Side, remark: Remark) -> Fingerprint:
    return fingerprint(side, None, remark.span, remark.text)
