"""Finds the calls to `gradient_checker` and `assert_gradients` that a change removes or weakens."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

from no_grad_lint.evidence.strength import Strength, describe_devices
from no_grad_lint.evidence.uses import Evidence, HigherOrderUse
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import Span
from no_grad_lint.model.wording import listing, quoted
from no_grad_lint.paddle.harness import DERIVATIVES
from no_grad_lint.paddle.op_definitions import normalize_name
from no_grad_lint.review.coverage.causes import Cause, new_condition
from no_grad_lint.review.coverage.impact import Harm
from no_grad_lint.review.coverage.input_checks import Affected, exceeds, strength_key
from no_grad_lint.review.coverage.losses import Loss
from no_grad_lint.review.matching import pop_pairs

_MAX_APIS_NAMED = 4


@dataclass(frozen=True, eq=False)
class _Call:
    """One test making one call, with the strength that all its runs have together, as over a list of places."""

    file: str
    cls: str
    test: str
    function: str
    order: int
    api: str | None
    span: Span
    strength: Strength
    input_count: int

    @property
    def api_name(self) -> str | None:
        """Return the API without its module, which changes as Paddle moves its functions.

        Return None for an operator or a function of the old `fluid`, since its name does not tell what replaces it.
        """
        if not self.api or ".fluid." in self.api or self.api.startswith("Tensor "):
            return None
        return normalize_name(self.api.rpartition(".")[2])

    @property
    def is_unfollowed(self) -> bool:
        """Tell whether the call may run, but the analysis did not get to it."""
        return self.strength.counts and not self.cls and not self.input_count

    @property
    def owner(self) -> str:
        """Return the class that makes the call, or else the test function or the file."""
        if self.cls.isidentifier():
            return self.cls
        return self.test or self.file_name

    @property
    def file_name(self) -> str:
        return os.path.basename(self.file)


# The keys by which a call is recognized on the other side of a change, from the closest to the loosest.
_Keys = list[Callable[[_Call], Hashable]]
_SAME_TEST: _Keys = [
    attrgetter("file", "cls", "test", "function", "api_name"),
    attrgetter("file", "cls", "test", "function"),
]
_RENAMED_OR_MOVED: _Keys = [
    attrgetter("cls", "test", "function", "api_name"),
    attrgetter("file", "cls", "function", "api_name"),
    attrgetter("file", "function", "api_name"),
    attrgetter("cls", "test", "function"),
    attrgetter("file_name", "function", "api_name"),
    lambda call: (call.function, call.api_name or id(call)),  # An API that is not known matches no other.
]
_BY_ANOTHER_FUNCTION: _Keys = [
    attrgetter("file", "cls", "test"),
    attrgetter("file", "api_name"),
]
_SAME_FILE: _Keys = [attrgetter("file", "function")]


def higher_order_losses(before: Evidence, after: Evidence) -> Iterator[Loss]:
    """Yield a loss for each edit that takes away or weakens some of these calls."""
    by_cause: defaultdict[Cause, list[tuple[_Call, _Call | None]]] = defaultdict(list)
    old_calls = _calls_in(before)
    new_calls = _calls_in(after)
    unreached = _newly_unreached(old_calls, new_calls)
    for old, new in _lost_calls(old_calls, new_calls):
        cause = _why_weaker(old, new) if new else _why_gone(old, unreached)
        by_cause[cause].append((old, new))
    for cause, pairs in by_cause.items():
        yield _loss(cause, pairs)


def _calls_in(evidence: Evidence) -> list[_Call]:
    runs: defaultdict[Hashable, list[HigherOrderUse]] = defaultdict(list)
    for use in evidence.higher_order_uses:
        check = use.check
        runs[use.file, check.cls, check.test, check.span, check.order, check.api].append(use)
    calls = []
    for uses in runs.values():
        file, _, check = uses[0]
        input_count = max(use.check.input_count for use in uses)
        strength = _combined([use.strength for use in uses])
        calls.append(
            _Call(
                file, check.cls, check.test, check.function, check.order, check.api, check.span, strength, input_count
            )
        )
    return calls


def _combined(strengths: list[Strength]) -> Strength:
    """Return the least conditional of the runs that count, with the devices of them all."""
    counting = [strength for strength in strengths if strength.counts]
    if not counting:
        return strengths[0]
    devices = dict.fromkeys(device for strength in counting for device in strength.devices)
    return replace(min(counting, key=lambda strength: len(strength.conditions)), devices=tuple(devices))


def _lost_calls(before: list[_Call], after: list[_Call]) -> list[tuple[_Call, _Call | None]]:
    """Return each call that counts on the base and has no equal on the head, with what it has become, if anything."""
    old = {index: call for index, call in enumerate(before) if call.strength.counts}
    old_disabled = {index: call for index, call in enumerate(before) if not call.strength.counts}
    new = dict(enumerate(after))
    pop_pairs(old_disabled, new, _SAME_TEST + _RENAMED_OR_MOVED, lambda _, call: not call.strength.counts)

    pop_pairs(old, new, _SAME_TEST, _is_no_weaker)
    weakened: list[tuple[_Call, _Call | None]] = [*pop_pairs(old, new, _SAME_TEST)]
    pop_pairs(old, new, _RENAMED_OR_MOVED + _BY_ANOTHER_FUNCTION, _is_no_weaker)
    weakened += pop_pairs(old, new, _RENAMED_OR_MOVED + _BY_ANOTHER_FUNCTION, lambda _, call: bool(call.cls))
    # Of a call that is not followed, nothing is known but where it stands.
    pop_pairs(old, new, _SAME_FILE, lambda call, successor: call.is_unfollowed and successor.strength.counts)
    weakened += pop_pairs(old, new, _SAME_FILE, lambda _, successor: successor.is_unfollowed)
    return weakened + [(call, None) for call in old.values()]


def _is_no_weaker(old: _Call, new: _Call) -> bool:
    return _weakening(old, new) is None


def _why_weaker(old: _Call, new: _Call) -> Cause:
    cause = _weakening(old, new)
    assert cause is not None
    return cause


def _weakening(old: _Call, new: _Call) -> Cause | None:
    """Return the first way in which the new call is weaker than the old one, if it is."""
    before, after = old.strength, new.strength

    def in_classes(kind: str, text: str) -> Cause:
        return Cause(kind, text, new.span.path, new.span, takes_classes=True)

    if after.obstacle:
        return Cause.of_remark("not-run", after.obstacle)
    if old.api_name and new.api_name and old.api_name != new.api_name:
        return in_classes("check-removed", f"it gives way to one of {code_span(new.api or '')} in")
    if new.function == old.function and 0 < new.input_count < old.input_count:
        return in_classes("check-removed", f"it now varies {new.input_count} of its {old.input_count} inputs in")
    if new.order < old.order:
        return in_classes("lower-order", f"the order goes from {old.order} to {new.order} in")
    for name, old_value, new_value in [("rtol", before.tolerance, after.tolerance), ("atol", before.atol, after.atol)]:
        if exceeds(new_value, old_value):
            return in_classes("looser-tolerance", f"{code_span(name)} goes from {old_value:g} to {new_value:g} in")
    if lost_devices := set(before.devices) - set(after.devices):
        return in_classes("device-lost", f"it no longer runs on {describe_devices(lost_devices)} in")
    if len(after.conditions) > len(before.conditions):
        return Cause.of_remark("conditional", new_condition(before, after))
    return None


def _newly_unreached(before: list[_Call], after: list[_Call]) -> dict[tuple[str, str], _Call]:
    """Return a call that no test gets to, for each file and function that has more such calls than it had."""
    old = {index: call for index, call in enumerate(before) if not call.cls and not call.strength.counts}
    new = {index: call for index, call in enumerate(after) if not call.cls and not call.strength.counts}
    pop_pairs(old, new, _SAME_FILE)
    return {(call.file, call.function): call for call in new.values()}


def _why_gone(old: _Call, unreached: dict[tuple[str, str], _Call]) -> Cause:
    """Return the cause for a call that no test of the head makes."""
    if dead := unreached.get((old.span.path, old.function)):
        return Cause("not-run", "no test gets to the call any more in", dead.file, dead.span, takes_classes=True)
    return Cause("check-removed", "the change removes it from", old.file, old.span, is_in_base=True, takes_classes=True)


def _loss(cause: Cause, pairs: list[tuple[_Call, _Call | None]]) -> Loss:
    calls = [old for old, _ in pairs]
    functions = sorted({call.function for call in calls})
    derivatives = listing(DERIVATIVES[order] for order in sorted({call.order for call in calls}))
    apis = sorted({call.api for call in calls if call.api})
    subject = f"the check of the {derivatives}"
    if apis:
        subject += f" of {listing(map(code_span, apis), most=_MAX_APIS_NAMED)}"
    else:
        subject += f" by {quoted(functions)}"
    is_gone = cause.kind in ("not-run", "check-removed")
    return Loss(
        kind=cause.kind,
        subject=", ".join(apis or functions),
        span=cause.span,
        impact=f"{subject} is {'lost' if is_gone else 'weaker'}",
        cause=cause.describe({call.owner for call in calls}),
        parts=frozenset(_part(old, new) for old, new in pairs),
        harm=Harm.DTYPE if is_gone else Harm.TOLERANCE,
        is_in_base=cause.is_in_base,
        affected=tuple(Affected(call.file, call.cls) for call in calls),
    )


def _part(old: _Call, new: _Call | None) -> Hashable:
    """Return a key that identifies a lost call in any version of the change."""
    result = (new.order, strength_key(new.strength)) if new else None
    return old.file, old.cls, old.test, old.function, old.api, result
