"""Chooses the further files that may check, through its function, an op that some op tests leave unchecked.

Tests that compare by hand are many and slow to evaluate, so a few are read where they may be all that checks an op.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from no_grad_lint.evidence.coverage import GradientStatus
from no_grad_lint.evidence.kernels import KernelCoverage
from no_grad_lint.evidence.matrix import OpMatrix
from no_grad_lint.model.facts import Names
from no_grad_lint.paddle import harness
from no_grad_lint.paddle.families import Family
from no_grad_lint.paddle.op_definitions import normalize_name
from no_grad_lint.paddle.op_functions import functions_named_in
from no_grad_lint.project.policy import Policy

_Place = str | Family | None  # a folder, a family, or anywhere
Gap = tuple[str, _Place]  # an op, and where a check of it is wanted

_MAX_FILES_BY_HAND = 6  # for one function in one place


def gaps_in(matrices: Iterable[OpMatrix] = (), kernels: Iterable[KernelCoverage] = ()) -> Iterator[Gap]:
    for matrix in matrices:
        if matrix.unchecked_inputs:
            yield matrix.op_type, None
        for row in matrix.cells.values():
            yield from ((matrix.op_type, folder) for folder in row if row[folder].status is GradientStatus.UNCHECKED)
    for coverage in kernels:
        if coverage.is_worth_a_search:
            yield coverage.op_type, coverage.kernel.family


def files_that_may_fill(gaps: Iterable[Gap], candidates: Mapping[str, Policy]) -> dict[str, Names]:
    """Return some of the candidates, each with the functions to look for. Those named after one go first."""
    ops_by_place: defaultdict[_Place, set[str]] = defaultdict(set)
    for op_type, place in gaps:
        ops_by_place[place].add(op_type)
    wanted: defaultdict[str, set[str]] = defaultdict(set)
    by_hand: defaultdict[tuple[str, _Place], list[tuple[bool, int, str]]] = defaultdict(list)
    for path, policy in candidates.items() if ops_by_place else ():
        places = [place for place in (os.path.dirname(path), policy.family_of(path), None) if place in ops_by_place]
        source = policy.files.read_or_empty(path) if places else b""
        calls_a_checker = any(module.encode() in source for module in harness.CHECKER_MODULES)
        if not (calls_a_checker or harness.may_compare_by_hand(source)):
            continue
        named = functions_named_in(source)
        for place in places:
            for name in named.intersection(f for op in ops_by_place[place] for f in policy.op_functions.of_op(op)):
                if calls_a_checker:
                    wanted[path].add(name)
                else:
                    by_hand[name, place].append((name not in normalize_name(harness.stem(path)), len(source), path))
    for (name, _), files in by_hand.items():
        for *_, path in sorted(files)[:_MAX_FILES_BY_HAND]:
            wanted[path].add(name)
    return {path: tuple(sorted(names)) for path, names in wanted.items()}
