"""Finds the other tests of an op in a test's folder, whether or not the paths given cover them."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from no_grad_lint.analysis.triage.files import Interest, Triage
from no_grad_lint.model.progress import Progress
from no_grad_lint.project.policy import Policy
from no_grad_lint.source.text import Unreadable
from no_grad_lint.survey.gather import Survey, Surveyor

_QUOTED_WORD = re.compile(rb"""["'](\w+)["']""")


def survey_neighbours(surveyor: Surveyor, tests: Iterable[tuple[str, Policy, str]], progress: Progress) -> Survey:
    """All the checks in some tests, each given with its policy and op, and in their neighbours."""
    wanted = set()
    ops: defaultdict[tuple[str, Policy], set[bytes]] = defaultdict(set)
    for path, policy, op_type in tests:
        wanted.add(path)
        ops[os.path.dirname(path), policy].add(op_type.encode(errors="replace"))
    for (folder, policy), names in ops.items():
        wanted.update(_tests_naming(names, folder, surveyor.triage(policy)))
    found = surveyor.discover(sorted(wanted), literally=True)
    return surveyor.gather(found, found.files, Interest.CHECKS, progress)


def _tests_naming(ops: set[bytes], folder: str, triage: Triage) -> Iterator[str]:
    """A folder's files that check gradients and spell out one of the ops, or import a file that does."""

    @cache
    def names_an_op(path: str) -> bool:
        try:
            return not ops.isdisjoint(_QUOTED_WORD.findall(triage.resolver.files.read(path)))
        except Unreadable:
            return False

    for path in triage.resolver.walker.contents_of(folder)[0]:
        if triage.matters(path, Interest.CHECKS) and any(map(names_an_op, triage.closure(path))):
            yield path
