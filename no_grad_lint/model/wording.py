"""Small helpers for messages."""

from __future__ import annotations

from collections.abc import Iterable


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(items: Iterable[str], conjunction: str = "and", most: int = 6) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    words = list(items)
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def quoted(names: Iterable[str], conjunction: str = "and") -> str:
    return listing((f"`{name}`" for name in sorted(names)), conjunction)


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    by_lower = {choice.lower(): choice for choice in sorted(choices)}
    return next((by_lower[match] for match in get_close_matches(word.lower(), by_lower, n=1)), None)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The tail of a message about an unknown name; empty if no choice is near."""
    nearest = did_you_mean(word, choices)
    return f"; did you mean `{nearest}`?" if nearest else ""
