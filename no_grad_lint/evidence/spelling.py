"""What to do about `set("Filter")` and `("Filter")`. Every rule that fires on one, and `--fix`, says the same."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from no_grad_lint.evidence.elsewhere import CheckGroup, Fate
from no_grad_lint.evidence.uses import Use
from no_grad_lint.model.facts import GradCheck, NoGradSet


class Correction(NamedTuple):
    word: str
    drawback: str | None  # what speaks against really excluding it

    @property
    def advice(self) -> str:
        if self.drawback:
            return f"pass None: really excluding `{self.word}` would {self.drawback}"
        return f'write {{"{self.word}"}}'


def correction(uses: Sequence[Use]) -> Correction | None:
    """None unless the value is a word that was meant as a set of one input."""
    value = uses[0].check.no_grad_set
    word = value and value.word
    meant = [use for use in uses if any(word in each.variables for each in use.check.inputs or ())]
    if not word or not meant or any(use.check.shifted for use in uses):
        return None
    return Correction(word, next(filter(None, (_drawback(use, word) for use in meant)), None))


def advice_or(uses: Sequence[Use], help: str) -> str:
    found = correction(uses)
    return found.advice if found else help


def _drawback(use: Use, word: str) -> str | None:
    if word in (use.check.checked or ()):
        return "take it out of this very check"
    if use.check.malformed and not use.exemption:
        return "need a place on the whitelist"
    siblings = CheckGroup.of_class(map(_as_meant, use.cls.checks))
    if use.fate(word, siblings) is Fate.UNCHECKED and not use.check.setting.obstacle:
        return "hide a gradient that no test of the class checks"
    return None


def _as_meant(check: GradCheck) -> GradCheck:
    word = check.no_grad_set and check.no_grad_set.word
    return replace(check, no_grad_set=NoGradSet("collection", (word,))) if word else check
