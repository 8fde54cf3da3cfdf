"""Writes and reads *code marks*, the backticks that set off code in a report's text, as in `name`.

A name, a path or a command may hold backticks of its own, which must not pass for marks. So it goes into a sentence
through `code_span` if it is to be marked, and through `verbatim` if not. The marks are CommonMark's code spans.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

# A run of backticks is closed by the next run of the same length. Unlike in CommonMark, a run within a word is no
# mark, so that most backticks survive even in text that was not written with these functions, such as a test's error.
_CODE_SPAN = re.compile(r"(?<![\w`])(?P<fence>`+)(?!`)(?P<code>.+?)(?<!`)(?P=fence)(?![\w`])")


def code_span(text: str) -> str:
    """Return text in code marks. If it holds backticks, the marks are longer than those and set off by spaces."""
    if "`" not in text:
        return f"`{text}`"
    fence = fence_for(text)
    return f"{fence} {text} {fence}"


def verbatim(text: str) -> str:
    """Return text as it is, or in code marks if it holds a backtick, which would otherwise pass for a mark."""
    return code_span(text) if "`" in text else text


def fence_for(text: str, shortest: int = 1) -> str:
    """Return a run of backticks that is longer than any in the text, so that none of those can close it."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(shortest, longest_run + 1)


def split_code_spans(text: str) -> Iterator[tuple[str, bool]]:
    """Yield the pieces of a text without their code marks, each with whether it was marked."""
    position = 0
    for match in _CODE_SPAN.finditer(text):
        yield text[position : match.start()], False
        code = match["code"]
        if len(match["fence"]) > 1:
            code = code.removeprefix(" ").removesuffix(" ")
        yield code, True
        position = match.end()
    yield text[position:], False
