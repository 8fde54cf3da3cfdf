"""Chooses the classes to run, and the runs for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from no_grad_lint.paddle import harness
from no_grad_lint.project.policy import Policy
from no_grad_lint.rules.evidence import Evidence, Use
from no_grad_lint.rules.never_checked import never_checked

Action = Literal["exclude", "check"]

_COSTLY_OR_RARE = {"float16": 2, harness.BFLOAT16: 2, "complex64": 1, "complex128": 1}  # half precision needs a GPU


@dataclass(frozen=True)
class Variation:
    action: Action
    input: str
    test: str


@dataclass(frozen=True)
class Candidate:
    """One class's runs for one op."""

    path: str
    class_name: str
    op_type: str
    policy: Policy
    variations: tuple[Variation, ...]
    unchecked: frozenset[str]  # the inputs that NG005 reports


@dataclass(frozen=True)
class Selection:
    ops: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    all_classes: bool = False


def choose(evidence: Evidence, selection: Selection) -> list[list[Candidate]]:
    """Lists of candidates, of each of which the first that is not skipped is to run."""
    by_class: defaultdict[tuple[str, str, str], list[Use]] = defaultdict(list)
    for use in evidence.uses:
        check = use.check
        is_wanted = all(
            not wanted or name in wanted
            for name, wanted in ((check.op_type, selection.ops), (use.cls.name, selection.classes))
        )
        if is_wanted and check.op_type and check.test and not check.malformed:
            by_class[use.file, check.op_type, use.cls.name].append(use)
    ranked: defaultdict[tuple[str, ...], list[tuple[tuple[int, int], Candidate]]] = defaultdict(list)
    for (path, op_type, name), uses in by_class.items():
        unchecked = frozenset(name for use in uses for name in never_checked(use))
        key = (path, op_type, name) if selection.all_classes or selection.classes else (path, op_type)
        while variations := tuple(
            each for each in _variations(uses) if not selection.inputs or each.input in selection.inputs
        ):
            ranked[key].append(
                (_rank(uses, variations), Candidate(path, name, op_type, uses[0].policy, variations, unchecked))
            )
            tried = {each.test for each in variations}
            uses = [use for use in uses if use.check.test not in tried]  # those tests may be skipped, and others not
    return [[candidate for _, candidate in sorted(ranked[key], key=lambda pair: pair[0])] for key in sorted(ranked)]


def _variations(uses: list[Use]) -> Iterator[Variation]:
    """Each is tried in the test that checks the most inputs, so that the most gradients are compared."""
    found: dict[tuple[Action, str], str] = {}
    checked = {name for use in uses for name in set(use.check.checked or ()) - use.check.excluded}
    for use in sorted(uses, key=lambda use: -len(use.check.compared)):
        own = set(use.check.checked or ()) - use.check.excluded
        others = {name for name in checked - use.check.excluded if use.check.input_of(name)}
        for name in sorted(name for name in own | others if own - {name}):
            found.setdefault(("exclude", name), use.check.test)
        for name in sorted(never_checked(use)):
            found.setdefault(("check", name), use.check.test)
    return (Variation(action, name, test) for (action, name), test in found.items())


def _rank(uses: list[Use], variations: tuple[Variation, ...]) -> tuple[int, int]:
    """Plain floats first, then the most inputs. Ties keep the file's order, which has the simplest case first."""
    dtypes = {harness.BFLOAT16 if use.check.bfloat16 else each.dtype for use in uses for each in use.check.inputs or ()}
    slots = {
        (each.action, given.name if (given := uses[0].check.input_of(each.input)) else each.input)
        for each in variations
    }
    return max((_COSTLY_OR_RARE.get(dtype or "", 0) for dtype in dtypes), default=0), -len(slots)
