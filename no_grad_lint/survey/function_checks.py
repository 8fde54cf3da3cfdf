"""Adds to some evidence the checks of functions that a survey of op tests leaves out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.facts import FileFacts, Names
from no_grad_lint.model.progress import Progress
from no_grad_lint.survey.gather import Surveyor


def with_function_checks(
    evidence: Evidence, surveyor: Surveyor, functions: Mapping[str, Names], progress: Progress
) -> Evidence:
    """Return the evidence with the checks of some functions in each of some files. No names stand for all."""
    if not functions:
        return evidence
    discovered = surveyor.discover(sorted(functions), literally=True)
    survey = surveyor.gather(discovered, discovered.files, Interest.FUNCTIONS, progress, functions=functions)
    facts = {}
    for path, found in survey.facts.items():
        known = evidence.facts.get(path, FileFacts())
        checks = tuple(dict.fromkeys(known.function_checks + found.function_checks))
        if checks != known.function_checks:
            facts[path] = replace(known, function_checks=checks)
    if not facts:
        return evidence
    return evidence.including(
        Evidence(facts, lambda path: (evidence if path in evidence.facts else survey).policy(path))
    )
