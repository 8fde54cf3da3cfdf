"""Compares a probe with earlier JSON reports, so that only what is new fails."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from no_grad_lint.gradcheck.outcomes import FAILURES
from no_grad_lint.model.errors import LintError
from no_grad_lint.probe.results import Run
from no_grad_lint.probe.runner.messages import CPU


class _Way(NamedTuple):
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
    way: _Way


class Known:
    def __init__(self, paths: Sequence[str] = ()) -> None:
        """Raises `LintError` unless each file is a report of `probe`."""
        self._verdicts: dict[_Key, set[str]] = {}
        for path in paths:
            for key, verdict in _read(path):
                self._verdicts.setdefault(key, set()).add(verdict)
        self._by_way: defaultdict[_Way, set[str]] = defaultdict(set)
        for key, verdicts in self._verdicts.items():
            self._by_way[key.way] |= verdicts

    def covers(self, run: Run) -> bool:
        """Tell whether a failure is an old one: its op has failed in this trial before, and its class has not passed.

        How it fails does not count: a kernel that reads stray memory may crash today and give a wrong value tomorrow.
        """
        key = _key(run)
        earlier = self._by_way.get(key.way, set())
        if self._verdicts.get(key) == {"ok"}:
            return _may_pass_by_luck(run) and run.outcome.verdict in earlier
        return run.outcome.failed and not earlier.isdisjoint(FAILURES)

    def fixed(self, runs: Sequence[Run]) -> list[Run]:
        """Return the runs that failed before and now pass."""
        still_there = {_key(run).way for run in runs if _may_pass_by_luck(run)}
        passing = [run for run in runs if run.outcome.verdict == "ok" and not run.outcome.is_flaky]
        return [run for run in passing if self._failed(_key(run)) and _key(run).way not in still_there]

    def _failed(self, key: _Key) -> bool:
        return not self._verdicts.get(key, set()).isdisjoint(FAILURES)


def _may_pass_by_luck(run: Run) -> bool:
    """Tell whether a failure may come and go. With an input frozen, a kernel may read a buffer that it never filled."""
    return run.action == "exclude" and run.outcome.verdict == "wrong-gradient"


def _key(run: Run) -> _Key:
    trial_name = condition = None
    if run.trial:
        trial_name, condition = run.trial.name, run.trial.condition
    way = _Way(
        run.target.op_type, trial_name, condition, run.action, run.input, run.variant, *_where(run.device, run.dtype)
    )
    return _Key(os.path.basename(run.target.path), run.class_name, way)


def _where(device: str, dtype: str | None) -> tuple[str, str | None]:
    """Return the device and the dtype of a way. Two cards of one kind run the same kernels."""
    if device == CPU:
        return CPU, None
    return device.partition(":")[0], dtype


def _read(path: str) -> list[tuple[_Key, str]]:
    """Return what each run of a report tried, and its verdict."""
    try:
        with open(path, "rb") as file:
            rows = json.load(file)["results"]
        found = []
        for row in rows:
            # Reports that lack some of these keys are from before there were trials, variants or devices.
            where = _where(row.get("device") or CPU, row.get("dtype"))
            way = _Way(
                row["op_type"],
                row.get("trial"),
                row.get("condition"),
                row["action"],
                row["input"],
                row.get("variant"),
                *where,
            )
            key = _Key(row["path"].rpartition("/")[2], row["class"], way)
            found.append((key, "flaky" if row.get("flaky") else row["verdict"]))
        return list(dict.fromkeys(found))
    except OSError as error:
        raise LintError(f"cannot read {path}, given as --known: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise LintError(f"{path}, given as --known, is not a report from `probe --format json`") from None
