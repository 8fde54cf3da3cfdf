"""Says why a check was lost, in such a way that all the checks lost to one edit get the same answer."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.evidence.strength import Strength, describe_devices
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import FileFacts, OpClass, OptOut, Remark, Span
from no_grad_lint.model.wording import quoted
from no_grad_lint.project.other_whitelists import FLOAT64_THRESHOLD_LIST, THRESHOLDS_FILE, read_lists
from no_grad_lint.review.coverage.input_checks import (
    InputCheck,
    exceeds,
    is_covered_by,
    is_loosened,
    keeps_dtype,
    lost_devices,
    lost_modes,
)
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
    is_in_base: bool = field(
        default=False, compare=False
    )  # the span points into the base, at code that the change removes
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
            self._head_checks_by_class[check.file, check.cls].append(check)

    def find(self, old: InputCheck, new: InputCheck | None) -> Cause | None:
        """Return why the check `old` has become the weaker check `new`, or has gone if `new` is None.

        Return None if nothing is really lost, because other checks in the same class still cover it.
        """
        if new is None:
            if cause := self._why_unreached(old):
                return cause
            if old.use.check.is_doubtful and self._is_still_written(old):
                return None  # The base may never have made this check: the head is only better understood.
            if is_covered_by(old, self._head_checks_by_class[old.file, old.cls]):
                return None
            return self._why_absent(old)
        if new.strength.obstacle:
            return self._why_disabled(old, new, new.strength.obstacle)
        is_rearranged = new.test != old.test or new.strength.devices != old.strength.devices
        if is_rearranged and is_covered_by(old, self._head_checks_by_class[new.file, new.cls]):
            return None
        return self._why_weaker(old, new)

    def _is_still_written(self, old: InputCheck) -> bool:
        """Tell whether the head has a check's class, and the call in the same words or with more arguments."""
        call = old.use.check.call
        code = normalized_code(self._base, call).rstrip(b")")
        head_code = normalized_code(self._head, Span(call.path, 1, 1, len(self._head.lines(call.path)), 1))
        return (old.file, old.cls) in self._head_classes and code in head_code

    def _why_disabled(self, old: InputCheck, new: InputCheck, obstacle: Remark) -> Cause:
        """Return the cause for a check that no longer counts.

        That is the new opt-out on the obstacle's line or in the same call, if there is one, and otherwise the obstacle.
        """
        for opt_out in self._new_opt_outs:
            if _share_line_or_call(opt_out.span, obstacle.span, new.use.check.call):
                return Cause.of_opt_out(opt_out)
        return Cause.of_remark("not-run", _newest_limit(old, new) or obstacle)

    def _why_weaker(self, old: InputCheck, new: InputCheck) -> Cause:
        """Return the cause for a check that still counts, but with another dtype, device, tolerance, mode or guard."""
        before, after = old.strength, new.strength
        span = new.use.check.span
        if not keeps_dtype(before, after):
            text = f"{before.dtype} gives way to {after.dtype} in"
            return Cause("dtype-lost", text, span.path, new.use.cls.span, takes_classes=True)
        if devices := lost_devices(old, new):
            cmake_limits = new.use.scheduling.limits
            if cmake_limits and devices <= set(new.use.check.setting.devices):
                return Cause.of_remark("device-lost", cmake_limits[-1])
            verb = "is" if len(devices) == 1 else "are"
            text = f"{describe_devices(devices, 'and')} {verb} now left out in"
            return Cause("device-lost", text, span.path, span, takes_classes=True)
        if is_loosened(old, new):
            return self._why_looser(old, new)
        if modes := lost_modes(before, after):
            verb = "is" if len(modes) == 1 else "are"
            return Cause("mode-lost", f"{quoted(modes)} {verb} switched off in", span.path, span, takes_classes=True)
        return Cause.of_remark("conditional", new_condition(before, after))

    def _why_looser(self, old: InputCheck, new: InputCheck) -> Cause:
        """Return the cause for a check whose tolerance has grown."""
        before, after = old.use.check.setting, new.use.check.setting
        was_listed = new.op_type in (old.use.policy.loose_in_float64 or ())
        is_listed = new.op_type in (new.use.policy.loose_in_float64 or ())
        if after.dtype == "float64" and is_listed and not was_listed:
            path = os.path.join(os.path.dirname(new.use.policy.whitelist.path), THRESHOLDS_FILE)
            line = read_lists(path, self._head.files).lists[FLOAT64_THRESHOLD_LIST][new.op_type]
            text = f"{code_span(new.op_type)} is added to {FLOAT64_THRESHOLD_LIST}"
            return Cause.of_remark("looser-tolerance", Remark(Span(path, line, 1, line, 1), text))
        span = new.use.check.span
        arguments = [
            ("max_relative_error", before.max_relative_error, after.max_relative_error),
            ("atol", before.atol, after.atol),
        ]
        for name, old_value, new_value in arguments:
            if exceeds(new_value, old_value):
                return Cause(
                    "looser-tolerance", f"{code_span(name)} goes from {old_value:g} to {new_value:g}", span.path, span
                )
        return Cause("looser-tolerance", "the harness allows more in", span.path, span, takes_classes=True)

    def _why_unreached(self, old: InputCheck) -> Cause | None:
        """Return the cause if the check is still written, but its test no longer gets to it."""
        for opt_out in self._new_opt_outs:
            if opt_out.kind == "emptied-test" and self._empties_test_of(opt_out, old):
                return Cause.of_opt_out(opt_out)
        span = old.use.check.span
        code = normalized_code(self._base, span)
        for remark in self._newly_dead:
            if remark.span.path == span.path and normalized_code(self._head, remark.span).startswith(code):
                return Cause("not-run", remark.text, span.path, remark.span)
        return None

    def _empties_test_of(self, opt_out: OptOut, old: InputCheck) -> bool:
        """Tell whether an emptied test is the one that made this check."""
        cls = self._head_classes.get((old.file, old.cls))
        if cls is None or any(check.test == old.test for check in cls.checks):
            return False
        is_related = old.op_type in opt_out.op_types or opt_out.span.path == old.use.check.span.path
        return is_related and opt_out.owner.endswith(f".{old.test}")

    def _why_absent(self, old: InputCheck) -> Cause:
        """Return the cause for a check of which the head has no trace."""
        facts = self._head_facts.get(old.file)
        if facts and facts.unreadable:
            problem = facts.unreadable[0]
            return Cause("not-run", f"{relative(problem.span.path)} cannot be read: {problem.text}", None, problem.span)
        span = old.use.check.span
        cls = self._head_classes.get((old.file, old.cls))
        if old.file in self._less_understood_files or (cls and _has_undetermined_check(cls, old.op_type)):
            return Cause(UNDETERMINED, "", old.file, span)
        if cls is None:
            return self._why_class_absent(old)
        for opt_out in self._new_opt_outs:
            is_on_class = opt_out.span.path == old.file and old.cls in opt_out.owner.split(".")
            if is_on_class and opt_out.kind != "emptied-test":
                return Cause.of_opt_out(opt_out)
        if cls.op_types and old.op_type not in cls.op_types:
            text = f"the op becomes {quoted(cls.op_types)} in"
            return Cause("check-removed", text, span.path, cls.span, takes_classes=True)
        test = old.test or "setUp"
        for check in cls.checks:
            if check.test == old.test and old.variable in check.unpaired:
                text = "`user_defined_grads` is shorter than the inputs to check in"
                return Cause("check-removed", text, span.path, check.span, takes_classes=True)
        for check in cls.checks:
            if check.test == old.test:
                text = f"{code_span(test)} now leaves an input out in"
                return Cause("check-removed", text, span.path, check.span, takes_classes=True)
        text = f"{code_span(test)} makes no gradient check any more in"
        return Cause("check-removed", text, span.path, cls.span, takes_classes=True)

    def _why_class_absent(self, old: InputCheck) -> Cause:
        """Return the cause for a check whose class the head does not run."""
        path = old.file
        if not self._head.files.is_file(path):
            return Cause(TEST_REMOVED, f"{relative(path)} is deleted", None, old.use.check.span, is_in_base=True)
        header = re.compile(rb"\s*class\s+%s\b" % re.escape(old.cls.encode(errors="replace")))
        header_lines = [number for number, line in enumerate(self._head.lines(path), 1) if header.match(line)]
        if not header_lines:
            span = old.use.cls.span
            return Cause(TEST_REMOVED, "the change removes", path, span, is_in_base=True, takes_classes=True)
        if len(header_lines) > 1:
            text = "a later class of the same name replaces"
        elif self._is_plain_class(path, old.cls):
            text = "`OpTest` is no longer a base of"
        else:
            text = "unittest no longer runs"
        last_line = header_lines[-1]
        return Cause("not-run", text, path, Span(path, last_line, 1, last_line, 1), takes_classes=True)

    def _is_plain_class(self, path: str, name: str) -> bool:
        """Tell whether a class of the head is no op test. Its file may have no facts yet, if it has no check left."""
        facts = self._head.evidence([self._head.name(path)], Interest.TESTS).facts.get(path)
        return facts is None or name in facts.plain_classes


def _newest_limit(old: InputCheck, new: InputCheck) -> Remark | None:
    """Return the limit that a class has gained, if several together keep it from running, as chips' lists do."""
    if new.use.check.setting.obstacle:
        return None
    old_texts = {limit.text for limit in old.use.scheduling.limits}
    return next((limit for limit in new.use.scheduling.limits if limit.text not in old_texts), None)


def new_condition(before: Strength, after: Strength) -> Remark:
    """Return a condition that a check has gained."""
    old_texts = {condition.text for condition in before.conditions}
    for condition in after.conditions:
        if condition.text not in old_texts:
            return condition
    return after.conditions[-1]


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
