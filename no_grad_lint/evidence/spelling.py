"""Decides what to advise for `set("Filter")` and `("Filter")`, which were meant as `{"Filter"}`.

Every rule that fires on such a value asks here, and so does `--fix`, so that they all say the same.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from no_grad_lint.evidence.coverage import GradientStatus
from no_grad_lint.evidence.uses import Use, class_coverage
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import GradCheck, NoGradSet


class Correction(NamedTuple):
    """The input that a miswritten set was meant to exclude."""

    word: str
    drawback: str | None  # what speaks against really excluding it

    @property
    def advice(self) -> str:
        if self.drawback:
            return f"pass None: really excluding {code_span(self.word)} would {self.drawback}"
        return f'write {{"{self.word}"}}'


def miswritten_word(check: GradCheck) -> str | None:
    """Return the string that a check passes in place of a set, or that `set()` split into letters."""
    if check.no_grad_set is None:
        return None
    return check.no_grad_set.word


def correction(uses: Sequence[Use]) -> Correction | None:
    """Return the correction for a miswritten set, or None unless the uses pass one whose word names an input."""
    word = miswritten_word(uses[0].check)
    if not word:
        return None
    uses_with_input = [use for use in uses if _has_variable(use.check, word)]
    if not uses_with_input or any(use.check.shifted for use in uses):
        return None
    for use in uses_with_input:
        if drawback := _drawback(use, word):
            return Correction(word, drawback)
    return Correction(word, drawback=None)


def spelling_advice_or(uses: Sequence[Use], default: str) -> str:
    """Return the advice for a miswritten set, or `default` if the uses pass none."""
    if corrected := correction(uses):
        return corrected.advice
    return default


def _has_variable(check: GradCheck, name: str) -> bool:
    return any(name in op_input.variables for op_input in check.inputs or ())


def _drawback(use: Use, word: str) -> str | None:
    """Return the harm that excluding the input `word` would do, worded to follow "would", or None."""
    if word in (use.check.checked or ()):
        return "take it out of this very check"
    if use.check.malformed and not use.exemption:
        return "need a place on the whitelist"
    corrected = replace(use.cls, checks=tuple(map(_with_corrected_set, use.cls.checks)))
    coverage = class_coverage(corrected, [], use.file, use.policy)
    is_unchecked = use.coverage_of(word, coverage).status is GradientStatus.UNCHECKED
    if is_unchecked and not use.check.setting.obstacle:
        return "hide a gradient that no test of the class checks"
    return None


def _with_corrected_set(check: GradCheck) -> GradCheck:
    """Return the check as it would be with its word written as a set of one name."""
    word = miswritten_word(check)
    if not word:
        return check
    return replace(check, no_grad_set=NoGradSet("collection", (word,)))
