"""Compares a probe with earlier JSON reports, so that only what is new fails."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from no_grad_lint.gradcheck.outcomes import FAILURES
from no_grad_lint.model.errors import LintError
from no_grad_lint.probe.results import Run
from no_grad_lint.probe.runner.messages import CPU

_WRONG_VALUE = "wrong-gradient"
_AS_WRITTEN = "baseline-failed"  # the verdict of a test that fails before anything is changed


class _Attempt(NamedTuple):
    """How an op was tried."""

    op_type: str
    trial: str | None
    condition: str | None
    action: str | None
    input: str | None
    variant: str | None
    device: str
    dtype: str | None  # only on a device, since on the CPU the class decides it


class _Key(NamedTuple):
    """What was tried. It has only the file's name, since a report's paths hang on the working directory."""

    file: str
    class_name: str
    attempt: _Attempt


class Known:
    def __init__(self, paths: Sequence[str] = ()) -> None:
        """Raises `LintError` unless each file is a report of `probe`."""
        self._by_class: defaultdict[_Key, set[str]] = defaultdict(set)  # the verdicts
        self._by_attempt: defaultdict[_Attempt, set[str]] = defaultdict(set)
        self._verified: defaultdict[str, set[_Attempt]] = defaultdict(set)  # by op
        self._causes: set[tuple[str, str]] = set()  # of each op's faults
        self._faults: list[set[_Key]] = []  # the failures of each
        self._listed_ops: set[str] = set()
        self._unusable_files: set[str] = set()
        self.sources: list[tuple[str, str | None]] = []  # each report's path, and the Paddle that it is of
        for path in paths:
            try:
                with open(path, "rb") as file:
                    report = json.load(file)
                self._read(report)
                self.sources.append((path, report.get("paddle")))
            except OSError as error:
                raise LintError(f"cannot read {path}, given as --known: {error.strerror}") from None
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                raise LintError(f"{path}, given as --known, is not a report from `probe --format json`") from None

    def covers(self, run: Run) -> bool:
        """Tell whether a failure is an old one: its op has failed in this trial before, and its class has not passed.

        A kernel that reads stray memory may crash today and give a wrong value tomorrow, so a crash covers the rest.
        """
        key = _key(run)
        if key.attempt not in self._by_attempt and run.outcome.kernel and run.trial and len(run.trial.frozen) > 1:
            # The report did not freeze these very inputs, but may have met the same error in that kernel with others.
            return run.outcome.failed and (key.attempt.op_type, run.outcome.cause) in self._causes
        earlier = self._by_attempt.get(key.attempt, set()).intersection(FAILURES)
        if not run.failure or (earlier == {_WRONG_VALUE} and run.failure != _WRONG_VALUE):
            return False
        if self._by_class.get(key) == {"ok"}:
            return _may_pass_by_luck(run) and run.failure in earlier
        return bool(earlier)

    def fixed(self, runs: Sequence[Run]) -> list[Run]:
        """Return the runs that failed before and now pass."""
        still_there = {_key(run).attempt for run in runs if _may_pass_by_luck(run)}
        passing = [run for run in runs if run.outcome.verdict == "ok" and not run.outcome.is_flaky]
        return [run for run in passing if self._failed(_key(run)) and _key(run).attempt not in still_there]

    def count_fixed_faults(self, runs: Sequence[Run]) -> int:
        """Count the earlier faults of which some failure now passes, and none is still there."""
        fixed = set(map(_key, self.fixed(runs)))
        failing = {_key(run).attempt for run in runs if run.failure}
        return sum(bool(keys & fixed) and failing.isdisjoint(key.attempt for key in keys) for keys in self._faults)

    def has_verified(self, op_type: str, device: str | None, trials: Collection[str]) -> bool:
        """Tell whether an op was verified by one of these trials on this device, or with no device by the harness."""
        attempts = self._verified.get(op_type, ())
        if device is None:
            return any(attempt.action and not attempt.trial for attempt in attempts)
        return any(attempt.trial in trials and attempt.device == _where(device, None)[0] for attempt in attempts)

    def has_left_unverified(self, op_type: str) -> bool:
        return op_type in self._listed_ops and op_type not in self._verified

    def has_unusable_file(self, path: str) -> bool:
        """Tell whether a file could not be parsed or imported before either."""
        return any(path.endswith("/" + listed.rpartition("../")[2].lstrip("/")) for listed in self._unusable_files)

    def _failed(self, key: _Key) -> bool:
        return not self._by_class.get(key, set()).isdisjoint(FAILURES)

    def _read(self, report: Any) -> None:
        """Keys that a row may lack are from after the first reports, which had no trials, variants or devices."""
        keys = []
        for row in report["results"]:
            device, dtype = _where(row.get("device") or CPU, row.get("dtype"))
            attempt = _Attempt(
                row["op_type"],
                row.get("trial"),
                row.get("condition"),
                row["action"],
                row["input"],
                row.get("variant"),
                device,
                dtype,
            )
            verdicts = _verdicts_of(row)
            keys.append(_Key(row["path"].rpartition("/")[2], row["class"], attempt))
            self._by_class[keys[-1]] |= verdicts
            self._by_attempt[attempt] |= verdicts
            self._listed_ops.add(row["op_type"])
            is_conclusive = attempt.trial == "first" if attempt.trial else bool(attempt.action)
            if row.get("verified", is_conclusive and row["verdict"] == "ok"):
                self._verified[row["op_type"]].add(attempt)
        for fault in report.get("faults", ()):
            self._causes.update((fault["op_type"], cause) for cause in fault.get("causes", [fault["cause"]]))
            failures = {keys[index] for index in fault["results"] if index < len(keys)}  # a user may have cut rows
            if failures not in self._faults:
                self._faults.append(failures)
        self._listed_ops.update(row["op_type"] or row["path"] for row in report.get("left_out", ()))
        self._unusable_files.update(row["path"] for row in report.get("problems", ()))
        if "account" not in report:  # it lists a file that cannot be imported as one whose classes all fail as written
            usable = {row["path"] for row in report["results"] if row["verdict"] != _AS_WRITTEN}
            self._unusable_files |= {row["path"] for row in report["results"]} - usable


def _verdicts_of(row: Any) -> set[str]:
    """Return how a run may have ended. The first reports did not say how a test failed as written."""
    if row["verdict"] != _AS_WRITTEN:
        return {"flaky" if row.get("flaky") else row["verdict"]}
    if "failure" in row:
        return {row["failure"] or _AS_WRITTEN}
    return {_WRONG_VALUE} if row.get("in_gradient") and not row.get("kernel") else set(FAILURES)


def _may_pass_by_luck(run: Run) -> bool:
    """Tell whether a failure may come and go. With an input frozen, a kernel may read a buffer that it never filled."""
    return run.action == "exclude" and run.outcome.verdict == _WRONG_VALUE


def _key(run: Run) -> _Key:
    trial, condition = (run.trial.name, run.trial.condition) if run.trial else (None, None)
    device, dtype = _where(run.device, run.dtype)
    attempt = _Attempt(run.target.op_type, trial, condition, run.action, run.input, run.variant, device, dtype)
    return _Key(os.path.basename(run.target.path), run.class_name, attempt)


def _where(device: str, dtype: str | None) -> tuple[str, str | None]:
    """Return the device and the dtype in which a trial ran. Two cards of one kind run the same kernels."""
    if device == CPU:
        return CPU, None
    return device.partition(":")[0], dtype
