"""Finds the other tests of an op in a test's folder, whether or not the paths given cover them."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from no_grad_lint.analysis.triage.files import Triage
from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.model.progress import Progress
from no_grad_lint.project.policy import Policy
from no_grad_lint.survey.gather import Survey, Surveyor

_QUOTED_WORD = re.compile(rb"""["'](\w+)["']""")


def survey_neighbours(surveyor: Surveyor, tests: Iterable[tuple[str, Policy, str]], progress: Progress) -> Survey:
    """Get all the checks of some tests and of their neighbours. Each test is a path, its policy and an op."""
    paths = set()
    ops_by_folder: defaultdict[tuple[str, Policy], set[bytes]] = defaultdict(set)
    for path, policy, op_type in tests:
        paths.add(path)
        ops_by_folder[os.path.dirname(path), policy].add(op_type.encode(errors="replace"))
    for (folder, policy), ops in ops_by_folder.items():
        paths.update(_tests_naming(ops, folder, surveyor.triage(policy)))
    discovered = surveyor.discover(sorted(paths), literally=True)
    return surveyor.gather(discovered, discovered.files, Interest.CHECKS, progress)


def _tests_naming(ops: set[bytes], folder: str, triage: Triage) -> Iterator[str]:
    """Yield a folder's files that check gradients and spell out one of the ops, or import a file that does."""

    @cache
    def names_an_op(path: str) -> bool:
        data = triage.resolver.files.read_or_empty(path)
        return not ops.isdisjoint(_QUOTED_WORD.findall(data))

    for path in triage.resolver.walker.contents_of(folder).files:
        if triage.matters(path, Interest.CHECKS) and any(map(names_an_op, triage.closure(path))):
            yield path
