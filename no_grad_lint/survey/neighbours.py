"""Finds the other tests of an op in a test's folder, whether or not the paths given cover them."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache

from no_grad_lint.analysis.triage.files import Triage
from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.evidence.gaps import files_that_may_fill, gaps_in
from no_grad_lint.evidence.matrix import build_matrices
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.progress import Progress
from no_grad_lint.project.policy import Policy
from no_grad_lint.survey.function_checks import with_function_checks
from no_grad_lint.survey.gather import Surveyor

_QUOTED_WORD = re.compile(rb"""["'](\w+)["']""")


def with_neighbours(
    evidence: Evidence, surveyor: Surveyor, tests: Collection[tuple[str, Policy, str]], progress: Progress
) -> Evidence:
    """Add all the checks of some tests and of their neighbours. Each test is a path, its policy and an op."""
    paths = set()
    ops_by_folder: defaultdict[tuple[str, Policy], set[bytes]] = defaultdict(set)
    for path, policy, op_type in tests:
        paths.add(path)
        ops_by_folder[os.path.dirname(path), policy].add(op_type.encode(errors="replace"))
    for (folder, policy), ops in ops_by_folder.items():
        paths.update(_tests_naming(ops, folder, surveyor.triage(policy)))
    discovered = surveyor.discover(sorted(paths), literally=True)
    survey = surveyor.gather(discovered, discovered.files, Interest.CHECKS, progress)
    evidence = evidence.including(Evidence(survey.facts, survey.policy))

    candidates: dict[str, Policy] = {}
    for folder, policy in ops_by_folder:
        candidates |= dict.fromkeys(surveyor.triage(policy).resolver.walker.contents_of(folder).files, policy)
    gaps = gaps_in(build_matrices(evidence, {op_type for _, _, op_type in tests}))
    return with_function_checks(evidence, surveyor, files_that_may_fill(gaps, candidates), progress)


def _tests_naming(ops: set[bytes], folder: str, triage: Triage) -> Iterator[str]:
    """Yield a folder's files that check gradients and spell out one of the ops, or import a file that does."""

    @cache
    def names_an_op(path: str) -> bool:
        data = triage.resolver.files.read_or_empty(path)
        return not ops.isdisjoint(_QUOTED_WORD.findall(data))

    for path in triage.resolver.walker.contents_of(folder).files:
        if triage.matters(path, Interest.CHECKS) and any(map(names_an_op, triage.closure(path))):
            yield path
