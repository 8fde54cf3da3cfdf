"""Takes a sample through its trials, and repeats those that fail."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Protocol

from no_grad_lint.gradcheck.diagnosis import name_error
from no_grad_lint.gradcheck.outcomes import Description, Outcome
from no_grad_lint.gradcheck.reasons import STAIRCASE
from no_grad_lint.gradcheck.trials import FIRST, MOST_VARIED, Trial, plan


class Host(Protocol):
    """A place where the trials of one sample run."""

    def describe(self) -> Description | Outcome:
        """Evaluate the sample once. An outcome says why that failed."""

    def attempt(self, trial: Trial, *, afresh: bool = False) -> Outcome:
        """Run a trial. `afresh` asks for a process that has run no other, and for the native stack of a failure."""


def examine(
    host: Host, description: Description, wanted: Collection[str], as_written: Mapping[Trial, Outcome] | None = None
) -> dict[Trial, Outcome]:
    """Return the outcomes of the trials that have these names. For a variant, give those of the call `as_written`."""
    as_written = as_written or {}
    planned = list(plan(description.inputs, description.outputs))
    chosen = [trial for trial in planned if trial.name in wanted and trial.order <= description.highest_order]
    outcomes: dict[Trial, Outcome] = {}
    confirmed: dict[tuple[str, Outcome], Outcome] = {}
    has_just_crashed = False
    for trial in planned:
        if trial not in chosen and not any(later.depends_on(trial) for later in chosen):
            continue
        if obstacle := _inherited(description, trial, as_written.get(trial)) or _find_obstacle(trial, outcomes):
            outcomes[trial] = obstacle
            continue
        outcome = host.attempt(trial)
        # One fault often fails many trials of a kind in the very same way, and one repeat vouches for them all. That
        # holds for a crash only in a process that has run nothing else, as after another crash.
        is_alike = outcome.verdict == "error" or (outcome.verdict == "crash" and has_just_crashed)
        if not (is_alike and (trial.name, outcome) in confirmed):
            confirmed[trial.name, outcome] = confirm(host, trial, outcome)
        outcome = confirmed[trial.name, outcome]
        has_just_crashed = outcome.verdict == "crash"
        if trial.has_baseline:
            outcome = _resting_on(outcomes[FIRST], outcome, is_reported=FIRST in chosen)
        outcomes[trial] = _allow_for_hidden_leaves(description, trial, outcome)
    return {trial: _note_unvaried(description, trial, outcomes[trial]) for trial in chosen}


def examine_variant(
    host: Host,
    description: Description,
    wanted: Collection[str],
    as_written: Mapping[Trial, Outcome],
    shown: Collection[tuple[str, str]],
) -> dict[Trial, Outcome]:
    """Return the outcomes of a variant's trials that say something new.

    `as_written` has the outcomes of the original call, and `shown` the signatures of the failures known without it.
    A variant whose backward is refused has only `first`, as `unsupported`.
    """
    is_straight_through = FIRST in as_written and STAIRCASE in as_written[FIRST].detail
    news = {}
    for trial, outcome in examine(host, description, wanted, as_written).items():
        before = as_written.get(trial)
        if _repeats(outcome, before) or (outcome.failed and signature(trial, outcome) in shown):
            continue
        if is_straight_through and outcome.element is not None:  # its gradient is not meant to be the derivative
            continue
        if before and before.wrong_inputs and outcome.wrong_inputs:
            outcome = _without_inputs(outcome, before.wrong_inputs)
        is_refusal = trial == FIRST and outcome.verdict == "unsupported" and outcome != before
        if is_refusal or outcome.verdict not in ("skipped", "unsupported"):
            news[trial] = outcome
    return news


def refusal_in(outcomes: Mapping[Trial, Outcome]) -> str | None:
    """Return why a variant's backward was refused, if it was."""
    first = outcomes.get(FIRST)
    return first.detail if first and first.verdict == "unsupported" else None


def _inherited(description: Description, trial: Trial, as_written: Outcome | None) -> Outcome | None:
    """Return a trial's outcome as written, if a variant has nothing to add to it.

    A wrong gradient leaves those of the other inputs to check, and a plain trial that passes opens the way to others.
    """
    if as_written is None:
        return None
    if as_written.verdict == "unsupported":
        return None if description.is_composite else as_written
    is_dead_end = as_written.failed and not (as_written.wrong_inputs or trial.is_plain)
    return as_written if is_dead_end or as_written.verdict == "timeout" else None


def _repeats(outcome: Outcome, as_written: Outcome | None) -> bool:
    """Tell whether a variant fails a trial as the call itself does."""
    if as_written is None or not outcome.failed or outcome.verdict != as_written.verdict:
        return False
    if outcome.verdict == "error":
        return name_error(outcome) == name_error(as_written)
    return set(outcome.wrong_inputs).issubset(as_written.wrong_inputs)


def _without_inputs(outcome: Outcome, names: Collection[str]) -> Outcome:
    """Return a wrong gradient's outcome, less what it says of some of its inputs."""
    others = tuple(name for name in outcome.wrong_inputs if name not in names)
    if others[0] == outcome.wrong_inputs[0]:
        return replace(outcome, wrong_inputs=others)
    return replace(outcome, detail=f"the gradient of {others[0]} is wrong", element=None, wrong_inputs=others)


def signature(trial: Trial, outcome: Outcome) -> tuple[str, str]:
    """Return what the failures of one fault share. A wrong value has no kernel to tell it by, so its trial counts."""
    return outcome.cause, trial.name if outcome.verdict == "wrong-gradient" else ""


def confirm(host: Host, trial: Trial, outcome: Outcome) -> Outcome:
    """Repeat a failure alone, since an earlier trial may have damaged the process, and get its native stack."""
    if not outcome.failed or outcome.verdict == "timeout":
        return outcome
    again = host.attempt(trial, afresh=True)
    # Paddle's signal handler, which prints the stack, hangs on a crash within `malloc`. A dead device runs nothing.
    if again.verdict in ("timeout", "skipped"):
        return outcome
    if again.failed:
        return again
    detail = f"flaky: did not fail when repeated, after {outcome.verdict}: {outcome.detail}"
    return Outcome("inconclusive", detail, is_flaky=True, is_partial=again.verified_something)


def _resting_on(first: Outcome, outcome: Outcome, *, is_reported: bool) -> Outcome:
    """Return the outcome of a comparison with the plain trial's gradients, which verifies no more than that did."""
    if outcome.verdict == "ok" and not (first.verified_something or (first.failed and is_reported)):
        return Outcome("inconclusive", f"it agrees with `{FIRST}`, which could not be verified: {first.detail}")
    return replace(outcome, omissions=first.omissions)


def _find_obstacle(trial: Trial, outcomes: Mapping[Trial, Outcome]) -> Outcome | None:
    """Return the outcome of a trial that an earlier one makes pointless, or None if it should run."""
    earlier_outcomes = {earlier: outcome for earlier, outcome in outcomes.items() if trial.depends_on(earlier)}
    for outcome in earlier_outcomes.values():
        if outcome.verdict == "unsupported":
            return outcome
    for earlier, outcome in earlier_outcomes.items():
        is_comparable = trial.has_baseline and outcome.verdict == "wrong-gradient"  # two wrong gradients can agree
        if outcome.failed and not is_comparable:
            return Outcome("skipped", f"`{earlier}` fails already")
    return None


def _allow_for_hidden_leaves(description: Description, trial: Trial, outcome: Outcome) -> Outcome:
    """Excuse a failure that may come from how we asked.

    Only `paddle.grad` gives a gradient with a graph, and it treats the leaves for which it is not asked as frozen.
    """
    if trial.order > 1 and outcome.failed and description.has_hidden_leaves:
        reason = "the function makes tensors with `stop_gradient=False`, which the first pass has to freeze"
        return Outcome("inconclusive", f"{reason}; pass them as arguments. With them frozen: {outcome.detail}")
    return outcome


def _note_unvaried(description: Description, trial: Trial, outcome: Outcome) -> Outcome:
    """Say in the outcome if there were too many outputs for each to get a turn."""
    if outcome.detail or not (trial.has_baseline and trial.used) or len(description.outputs) <= MOST_VARIED:
        return outcome
    return replace(outcome, detail=f"only {MOST_VARIED} of the {len(description.outputs)} outputs are varied")
