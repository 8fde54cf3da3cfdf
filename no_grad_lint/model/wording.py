"""Small helpers that put numbers, lists and suggestions into words."""

from __future__ import annotations

from collections.abc import Iterable

from no_grad_lint.model.code_spans import code_span


def count(number: int, noun: str, plural: str = "") -> str:
    """Return a number with its noun, as in `1 file` or `2,000 files`. Pass `plural` if it is irregular."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def listing(items: Iterable[str], conjunction: str = "and", most: int = 6) -> str:
    """Join items as `a, b and c`, or as `a, b and 7 more` if there are more than `most`."""
    words = list(items)
    if not words:
        return ""
    if len(words) > most:
        shown = words[: most - 1]
        words = [*shown, f"{len(words) - most + 1} more"]
    leading = ", ".join(words[:-1])
    last = words[-1]
    if leading and last:
        return f"{leading} {conjunction} {last}"
    return leading or last


def quoted(names: Iterable[str], conjunction: str = "and") -> str:
    """Return a listing of names, sorted and each in backticks."""
    return listing(map(code_span, sorted(names)), conjunction)


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice that is spelled most like `word`, ignoring case, or None if none is close."""
    from difflib import get_close_matches

    choices_by_lowercase = {choice.lower(): choice for choice in sorted(choices)}
    matches = get_close_matches(word.lower(), choices_by_lowercase, n=1)
    if not matches:
        return None
    return choices_by_lowercase[matches[0]]


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return the "; did you mean ...?" that ends a message about an unknown name, or "" if no choice is close."""
    nearest = did_you_mean(word, choices)
    if not nearest:
        return ""
    return f"; did you mean {code_span(nearest)}?"
