"""Says why a check was lost, in such a way that all the checks lost to one edit get the same answer."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.evidence.strength import (
    Weakness,
    describe_devices,
    exceeds,
    lost_devices,
    lost_modes,
    shortfall,
    weakness,
)
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import FileFacts, OpClass, OptOut, Remark, Span
from no_grad_lint.model.wording import quoted
from no_grad_lint.project.other_whitelists import FLOAT64_THRESHOLD_LIST, THRESHOLDS_FILE, read_lists
from no_grad_lint.review.coverage.input_checks import InputCheck
from no_grad_lint.review.matching import Fingerprint, added_and_removed, fingerprint, normalized_code
from no_grad_lint.review.sides import Side
from no_grad_lint.source.files import relative

TEST_REMOVED = "test-removed"
UNDETERMINED = "undetermined"

_OPT_OUT_TEXTS = {
    "emptied-test": "the gradient test {} is newly emptied",
    "skip_check_grad_ci": "{} newly has `skip_check_grad_ci`",
    "no_need_check_grad": "{} newly has `no_need_check_grad = True`",
    "only_check_prim": "{} newly has `only_check_prim=True`",
}


@dataclass(frozen=True)
class Cause:
    """The edit to which a check was lost. Checks with equal causes are reported together."""

    kind: str
    text: str
    key: object  # distinguishes causes that have the same text, such as the file that each is in
    span: Span = field(compare=False)
    is_in_base: bool = field(default=False, compare=False)  # the span points at code that the change removes
    takes_classes: bool = False  # the text is an unfinished sentence, which `describe` ends with the class names

    @classmethod
    def of_opt_out(cls, opt_out: OptOut) -> Cause:
        text = _OPT_OUT_TEXTS[opt_out.kind].format(opt_out.owner)
        return cls(opt_out.kind, text, opt_out, opt_out.span)

    @classmethod
    def of_remark(cls, kind: str, remark: Remark) -> Cause:
        return cls(kind, remark.text, remark.span, remark.span)

    def describe(self, classes: Iterable[str]) -> str:
        """Return the text, with the names of the classes appended if `takes_classes` is set."""
        if self.takes_classes:
            return f"{self.text} {quoted(classes)}"
        return self.text


class CauseFinder:
    """Finds the cause of each check that a change loses."""

    def __init__(
        self,
        base: Side,
        before: Evidence,
        head: Side,
        after: Evidence,
        head_checks: list[InputCheck],
        new_opt_outs: list[OptOut],
    ) -> None:
        self._base = base
        self._head = head
        self._head_facts = after.facts
        self._facts_without_checks = cache(self._read_as_a_test)
        self._new_opt_outs = new_opt_outs
        self._newly_dead, _ = added_and_removed(
            base, _dead_checks(before), head, _dead_checks(after), _fingerprint_remark
        )
        self._less_understood_files: set[str] = set()
        self._head_classes: dict[tuple[str, str], OpClass] = {}
        for path, facts in after.facts.items():
            if _count_unfollowed(facts) > _count_unfollowed(before.facts.get(path)):
                self._less_understood_files.add(path)
            for cls in facts.classes:
                self._head_classes[path, cls.name] = cls
        self._head_checks_by_class: defaultdict[tuple[str, str], list[InputCheck]] = defaultdict(list)
        for check in head_checks:
            self._head_checks_by_class[check.check.file, check.check.cls].append(check)

    def find(self, old: InputCheck, new: InputCheck | None) -> Cause | None:
        """Return why the check `old` has become the weaker check `new`, or has gone if `new` is None.

        Return None if nothing is really lost, because other checks in the same class still cover it.
        """
        if new is None:
            if old.use is None:
                return self._why_function_absent(old)
            if cause := self._why_unreached(old, old.use):
                return cause
            if old.use.check.is_doubtful and self._is_still_written(old.use):
                return None  # The base may never have made this check: the head is only better understood.
            return None if self._is_covered(old, old) else self._why_absent(old, old.use)
        is_rearranged = new.check.test != old.check.test or new.strength.devices != old.strength.devices
        if new.strength.counts and is_rearranged and self._is_covered(old, new):
            return None
        return self._why_weaker(old, new)

    def _is_covered(self, old: InputCheck, place: InputCheck) -> bool:
        """Tell whether the head's checks in the class of `place` together make up for an old one."""
        peers = self._head_checks_by_class[place.check.file, place.check.cls] if old.use else []
        found, _ = shortfall(old.strength, [peer.strength for peer in peers if peer.gradient == old.gradient])
        return found is Weakness.NONE

    def _is_still_written(self, use: Use) -> bool:
        """Tell whether the head has a check's class, and the call in the same words or with more arguments."""
        call = use.check.call
        code = normalized_code(self._base, call).rstrip(b")")
        head_code = normalized_code(self._head, Span(call.path, 1, 1, len(self._head.lines(call.path)), 1))
        return (use.file, use.cls.name) in self._head_classes and code in head_code

    def _why_weaker(self, old: InputCheck, new: InputCheck) -> Cause:
        """Return the cause for a check that is still written, by the worst way in which it is weaker."""
        before, after = old.strength, new.strength
        span = new.check.span

        def in_classes(kind: str, text: str, place: Span = span) -> Cause:
            return Cause(kind, f"{text} in", span.path, place, takes_classes=True)

        if after.obstacle:
            for opt_out in self._new_opt_outs:
                if new.use and _share_line_or_call(opt_out.span, after.obstacle.span, new.use.check.call):
                    return Cause.of_opt_out(opt_out)
            limit = None if new.use and new.use.check.setting.obstacle else _newest_limit(old, new)
            return Cause.of_remark("not-run", limit or after.obstacle)
        match weakness(before, after):
            case Weakness.BY_HAND:
                return in_classes("check-removed", "it gives way to a comparison by hand")
            case Weakness.ORDER:
                return in_classes("lower-order", f"the order goes from {before.order} to {after.order}")
            case Weakness.DTYPE:
                place = new.use.cls.span if new.use else span
                return in_classes("dtype-lost", f"{before.dtype} gives way to {after.dtype}", place)
            case Weakness.DEVICE:
                devices = lost_devices(before, after)
                if devices <= set(new.check.requested_devices) and (limit := _newest_limit(old, new)):
                    return Cause.of_remark("device-lost", limit)
                verb = "is" if len(devices) == 1 else "are"
                return in_classes("device-lost", f"{describe_devices(devices, 'and')} {verb} now left out")
            case Weakness.TOLERANCE:
                return self._why_looser(old, new) or in_classes("looser-tolerance", "the harness allows more")
            case Weakness.MODE:
                modes = lost_modes(before, after)
                return in_classes("mode-lost", f"{quoted(modes)} {'is' if len(modes) == 1 else 'are'} switched off")
        condition = _first_new(before.all_conditions, after.all_conditions) or after.all_conditions[-1]
        return Cause.of_remark("conditional", condition)

    def _why_looser(self, old: InputCheck, new: InputCheck) -> Cause | None:
        """Return the entry of a whitelist or the argument by which a check's tolerance has grown, if one does."""
        before, after = old.strength, new.strength
        was_listed = new.op_type in (old.check.policy.loose_in_float64 or ())
        is_listed = new.op_type in (new.check.policy.loose_in_float64 or ())
        if after.dtype == "float64" and is_listed and not was_listed:
            path = os.path.join(os.path.dirname(new.check.policy.whitelist.path), THRESHOLDS_FILE)
            line = read_lists(path, self._head.files).lists[FLOAT64_THRESHOLD_LIST][new.op_type]
            text = f"{code_span(new.op_type)} is added to {FLOAT64_THRESHOLD_LIST}"
            return Cause.of_remark("looser-tolerance", Remark(Span(path, line, 1, line, 1), text))
        arguments = [
            ("max_relative_error" if new.use else "rtol", before.passed_tolerance, after.passed_tolerance),
            ("atol", before.atol, after.atol),
        ]
        for name, old_value, new_value in arguments:
            if exceeds(new_value, old_value):
                text = f"{code_span(name)} goes from {old_value:g} to {new_value:g}"
                return Cause("looser-tolerance", text, new.check.span.path, new.check.span)
        return None

    def _why_function_absent(self, old: InputCheck) -> Cause:
        """Return the cause for an input of a function that no test of the head varies."""
        check = old.check
        for other in self._head_checks_by_class[check.file, check.cls]:
            if old.position and (other.check.test, other.function, other.use) == (check.test, old.function, None):
                text = f"it now varies {other.check.tensor_count} of its {check.tensor_count} inputs in"
                return Cause("check-removed", text, check.file, other.check.span, takes_classes=True)
        text = "the change removes it from"
        return Cause("check-removed", text, check.file, check.span, is_in_base=True, takes_classes=True)

    def _why_unreached(self, old: InputCheck, use: Use) -> Cause | None:
        """Return the cause if the check is still written, but its test no longer gets to it."""
        span = use.check.span
        cls = self._head_classes.get((use.file, use.cls.name))
        if cls and not any(check.test == use.check.test for check in cls.checks):
            for opt_out in self._new_opt_outs:
                is_related = old.op_type in opt_out.op_types or opt_out.span.path == span.path
                if opt_out.kind == "emptied-test" and is_related and opt_out.owner.endswith(f".{use.check.test}"):
                    return Cause.of_opt_out(opt_out)
        code = normalized_code(self._base, span)
        for remark in self._newly_dead:
            if remark.span.path == span.path and normalized_code(self._head, remark.span).startswith(code):
                return Cause("not-run", remark.text, span.path, remark.span)
        return None

    def _why_absent(self, old: InputCheck, use: Use) -> Cause:
        """Return the cause for a check of which the head has no trace."""
        facts = self._head_facts.get(use.file) or self._facts_without_checks(use.file)
        if facts.unreadable:
            problem = facts.unreadable[0]
            return Cause("not-run", f"{relative(problem.span.path)} cannot be read: {problem.text}", None, problem.span)
        span = use.check.span
        cls = next((cls for cls in facts.classes if cls.name == use.cls.name), None)
        if use.file in self._less_understood_files or (cls and _has_undetermined_check(cls, old.op_type)):
            return Cause(UNDETERMINED, "", use.file, span)
        if cls is None:
            return self._why_class_absent(use, facts)
        for opt_out in self._new_opt_outs:
            is_on_class = opt_out.span.path == use.file and cls.name in opt_out.owner.split(".")
            if is_on_class and opt_out.kind != "emptied-test":
                return Cause.of_opt_out(opt_out)
        test = code_span(use.check.test or "setUp")
        successors = [check for check in cls.checks if check.test == use.check.test]
        if cls.op_types and old.op_type not in cls.op_types:
            text, place = f"the op becomes {quoted(cls.op_types)} in", cls.span
        elif unpaired := [check for check in successors if old.variable in check.unpaired]:
            text, place = "`user_defined_grads` is shorter than the inputs to check in", unpaired[0].span
        elif successors:
            text, place = f"{test} now leaves an input out in", successors[0].span
        else:
            text, place = f"{test} no longer calls `check_grad` in", cls.span
        return Cause("check-removed", text, span.path, place, takes_classes=True)

    def _why_class_absent(self, use: Use, facts: FileFacts) -> Cause:
        """Return the cause for a check whose class the head does not run."""
        path = use.file
        if not self._head.files.is_file(path):
            return Cause(TEST_REMOVED, f"{relative(path)} is deleted", None, use.check.span, is_in_base=True)
        header = re.compile(rb"\s*class\s+%s\b" % re.escape(use.cls.name.encode(errors="replace")))
        header_lines = [number for number, line in enumerate(self._head.lines(path), 1) if header.match(line)]
        if not header_lines:
            return Cause(TEST_REMOVED, "the change removes", path, use.cls.span, is_in_base=True, takes_classes=True)
        if len(header_lines) > 1:
            text = "a later class of the same name replaces"
        elif use.cls.name in facts.plain_classes or not (facts.classes or facts.plain_classes):
            text = "`OpTest` is no longer a base of"
        else:
            text = "unittest no longer runs"
        last_line = header_lines[-1]
        return Cause("not-run", text, path, Span(path, last_line, 1, last_line, 1), takes_classes=True)

    def _read_as_a_test(self, path: str) -> FileFacts:
        """Return the facts of a file of the head that has no check left, and so has not been analyzed yet."""
        return self._head.evidence([self._head.name(path)], Interest.TESTS).facts.get(path, FileFacts())


def _newest_limit(old: InputCheck, new: InputCheck) -> Remark | None:
    """Return the limit that a class has gained. Several may together keep it from running, as chips' lists do."""
    before, after = (part.check.policy.schedule.of_class(part.check.file, part.check.cls) for part in (old, new))
    return _first_new(before.limits, after.limits)


def _first_new(before: Iterable[Remark], after: Iterable[Remark]) -> Remark | None:
    old_texts = {remark.text for remark in before}
    return next((remark for remark in after if remark.text not in old_texts), None)


def _has_undetermined_check(cls: OpClass, op_type: str) -> bool:
    """Tell whether a class has a check whose op, or whose checked inputs of this op, could not be determined."""
    for check in cls.checks:
        if check.malformed or check.op_unset:
            continue
        if check.op_type is None or (check.op_type == op_type and check.checked is None):
            return True
    return False


def _share_line_or_call(first: Span, second: Span, call: Span) -> bool:
    """Tell whether two spans start on the same line, or both lie within the call."""
    if first.path != second.path:
        return False
    return first.line == second.line or (call.contains(first) and call.contains(second))


def _count_unfollowed(facts: FileFacts | None) -> int:
    """Count the places in a file at which a check may run in a way that the analyzer did not follow."""
    if facts is None:
        return 0
    return len(facts.doubts) + len(facts.lost_checks) + len(facts.missing_bases)


def _dead_checks(evidence: Evidence) -> list[Remark]:
    """Return a remark for each call to a check that no test reaches."""
    return [dead_check.cause for facts in evidence.facts.values() for dead_check in facts.dead_checks]


def _fingerprint_remark(side: Side, remark: Remark) -> Fingerprint:
    return fingerprint(side, identity=None, span=remark.span, context=remark.text)
