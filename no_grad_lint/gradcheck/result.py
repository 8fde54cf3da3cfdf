"""What `assert_gradients` found, and how it says so."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from no_grad_lint.gradcheck import diagnosis
from no_grad_lint.gradcheck.account import Account, Entry, Status
from no_grad_lint.gradcheck.outcomes import Omission, Outcome
from no_grad_lint.gradcheck.trials import Trial

_MOST_NAMED = 6  # trials that share an entry of the report
_DERIVATIVES = {1: "gradient", 2: "second derivative", 3: "third derivative"}


class Call(NamedTuple):
    """The call as it was given or one of its variants, with the outcomes of its trials."""

    outcomes: Mapping[Trial, Outcome]
    variant: str = ""
    shapes: str = ""


@dataclass(frozen=True, repr=False)
class Result:
    """All that was tried on one function. Print it to read that."""

    name: str
    known: Sequence[str]
    given: Call
    omissions: Sequence[Omission]
    variants: list[Call] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # why each variant is no valid call

    @cached_property
    def account(self) -> Account:
        entries = [
            self._entry(call, trial, outcome)
            for call in (self.given, *self.variants)
            for trial, outcome in call.outcomes.items()
        ]
        for omission in self._all_omissions:
            status = Status.ACCEPTED if omission.key in self.known else Status.UNVERIFIED
            entries.append(Entry(omission.subject, status, omission.reason, omission.is_required))
        return Account(entries)

    def failure(self) -> str:
        """Return the message for an account that does not pass. It ends with the `known` that would accept it."""
        lines = []
        if failures := self._new_failures(self.given):
            total = len(self.given.outcomes)
            lines.append(f"{self.name} fails {len(failures)} of {total} trials, with random output gradients:")
            lines += _list_outcomes(self._unaccepted(self.given))
        elif unverified := self._unverified_order():
            lines.append(f"nothing of the {_DERIVATIVES[unverified]} of {self.name} could be verified:")
            lines += _list_outcomes(self._unaccepted(self.given))
        elif self.account.is_idle:
            lines.append(f"none of the chosen trials verified anything of {self.name}:")
            lines += _list_outcomes(self.given.outcomes) or ["  it has too few inputs or outputs for them"]
        if left_out := [each for each in self._open_omissions if each.is_required]:
            lines.append(f"a part of {self.name} was not verified:")
            lines += (f"  {omission}" for omission in left_out)
        if failing := [call for call in self.variants if self._new_failures(call)]:
            opening = "also fails in" if lines else "passes as given, but not in"
            lines.append(f"{self.name} {opening} {len(failing)} of its variants:")
            for call in failing:
                lines.append(f"  {call.variant} (shapes: {call.shapes})")
                lines += (f"  {line}" for line in _list_outcomes(self._new_failures(call)))
        if self._keys:
            lines += ["To accept this and nothing else, pass:", f"known={self._keys!r}"]
        return "\n".join(lines)

    def warnings(self) -> Iterator[str]:
        """Yield what the user should hear of a pass: what it left out, and which known failures have gone."""
        remarks = [f"  {omission}" for omission in self._open_omissions]
        unaccepted = self._unaccepted(self.given)
        accepted = [outcome for trial, outcome in self.given.outcomes.items() if trial not in unaccepted]
        doubts = {
            trial: outcome
            for trial, outcome in unaccepted.items()
            if outcome.detail and outcome.verdict != "skipped" and outcome not in accepted  # those only repeat one
        }
        if remarks := remarks + _list_outcomes(doubts):
            yield "\n".join([f"the gradients of {self.name} were not fully checked:", *remarks])
        if gone := [key for key in self.known if key not in self._keys]:
            yield f"these known failures of {self.name} did not occur, so take them out of `known`: {gone!r}"

    def __repr__(self) -> str:
        lines = [f"{self.name}: {self.account.tally()}", *_list_outcomes(self.given.outcomes)]
        lines += (f"  {omission}" for omission in self._all_omissions)
        for call in self.variants:
            tally = Account([self._entry(call, *pair) for pair in call.outcomes.items()]).tally()
            lines.append(f"  variant `{call.variant}`: {tally}")
        lines += (f"  variant `{variant}` was refused: {reason}" for variant, reason in self.refused.items())
        return "\n".join(lines)

    def _entry(self, call: Call, trial: Trial, outcome: Outcome) -> Entry:
        keys = _keys_of(call, trial, outcome)
        if keys and set(keys).issubset(self.known):
            status = Status.ACCEPTED
        elif outcome.failed:
            status = Status.FAILED
        else:
            status = Status.VERIFIED if outcome.verified_something else Status.UNVERIFIED
        return Entry(_subject(call, trial), status, outcome.detail, is_required=bool(keys))

    def _unaccepted(self, call: Call) -> dict[Trial, Outcome]:
        outcomes = call.outcomes.items()
        return {trial: it for trial, it in outcomes if self._entry(call, trial, it).status is not Status.ACCEPTED}

    def _new_failures(self, call: Call) -> dict[Trial, Outcome]:
        return {trial: outcome for trial, outcome in self._unaccepted(call).items() if outcome.failed}

    def _unverified_order(self) -> int | None:
        """Return the lowest order of derivative that was asked for and of which nothing was verified."""
        outcomes = self._unaccepted(self.given).items()
        return next((trial.order for trial, outcome in outcomes if _keys_of(self.given, trial, outcome)), None)

    @cached_property
    def _all_omissions(self) -> list[Omission]:
        of_trials = (
            omission
            for trial, outcome in self.given.outcomes.items()
            if trial.order == 1 and (outcome.verified_something or outcome.failed)
            for omission in outcome.omissions
        )
        return list(dict.fromkeys([*self.omissions, *of_trials]))

    @property
    def _open_omissions(self) -> list[Omission]:
        return [omission for omission in self._all_omissions if omission.key not in self.known]

    @cached_property
    def _keys(self) -> list[str]:
        """The names, for `known`, of all that would keep the call from passing."""
        keys = [omission.key for omission in self._all_omissions if omission.is_required]
        for call in (self.given, *self.variants):
            for trial, outcome in call.outcomes.items():
                keys += _keys_of(call, trial, outcome)
        return keys


def _subject(call: Call, trial: Trial) -> str:
    return f"{trial} [{call.variant}]" if call.variant else str(trial)


def _keys_of(call: Call, trial: Trial, outcome: Outcome) -> list[str]:
    """Return the names under which `known` accepts an outcome, or none if it passes.

    Users keep these in their tests, so they must not change, and they hold no value that may differ from run to run.
    """
    subject = _subject(call, trial)
    if outcome.wrong_inputs:
        return [f"{subject}: wrong gradient of {name}" for name in outcome.wrong_inputs]
    if outcome.verdict == "error":
        return [f"{subject}: {diagnosis.name_error(outcome)}"]
    if outcome.failed:
        return [f"{subject}: {outcome.verdict}"]
    if trial.is_plain and not (call.variant or outcome.verified_something):
        return [f"{subject}: not verified"]
    return []


def _list_outcomes(outcomes: Mapping[Trial, Outcome]) -> list[str]:
    """Return the lines on some outcomes, the failures first. The trials that ended alike share an entry."""
    alike: defaultdict[Outcome, list[Trial]] = defaultdict(list)
    for trial in sorted(outcomes, key=lambda trial: not outcomes[trial].failed):
        alike[outcomes[trial]].append(trial)
    lines = []
    for outcome, trials in alike.items():
        names = list(map(str, trials))
        if len(names) > _MOST_NAMED + 1:
            names[_MOST_NAMED:] = [f"and {len(names) - _MOST_NAMED} more"]
        lines.append(f"  {outcome.verdict}: {'; '.join(names)}")
        if outcome.kernel and outcome.kernel not in outcome.detail:
            lines.append(f"    {outcome.detail} (in {outcome.kernel})")
        elif outcome.detail:
            lines.append(f"    {outcome.detail}")
        if others := outcome.wrong_inputs[1:]:
            lines.append(f"    also wrong: {', '.join(others)}")
        lines += textwrap.indent(outcome.traceback, "    ").splitlines()
    return lines
