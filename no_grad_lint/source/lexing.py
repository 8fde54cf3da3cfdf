"""Tells comments and string literals from the code around them.

`tokenize` would do this too, but it takes longer than the rest of the analysis does.
"""

from __future__ import annotations

import re

# A string literal without its prefix. The closing quotes are optional, so that an unclosed string cannot make the
# search quadratic.
STRING = (
    rb"'''[^'\\]*(?:(?:\\[\s\S]|'(?!''))[^'\\]*)*(?:''')?"
    rb'|"""[^"\\]*(?:(?:\\[\s\S]|"(?!""))[^"\\]*)*(?:""")?'
    rb"|'[^'\\\r\n]*(?:\\(?:\r\n|[\s\S])[^'\\\r\n]*)*'?"
    rb'|"[^"\\\r\n]*(?:\\(?:\r\n|[\s\S])[^"\\\r\n]*)*"?'
)
COMMENT_OR_STRING = rb"#[^\r\n]*|" + STRING

_TOKEN = re.compile(f"({COMMENT_OR_STRING.decode()})")
_PROSE = re.compile(r"""[^\w./{}%'"-]""")
_FIELD = re.compile(r"\{[^{}\n]*\}")
_TRIPLE_QUOTES = ('"""', "'''")


class CannotFollow(Exception):
    """The text has something that only a real parser can make sense of."""


def lex(text: str) -> list[tuple[str, str]]:
    """Cut text into pairs: a stretch of code, and the comment or string literal after it.

    The last pair has an empty token. An unclosed string raises `CannotFollow`. So does what may be the start of an
    f-string with its own quotes nested in it, which Python 3.12 allows.
    """
    parts = _TOKEN.split(text)
    parts.append("")
    pairs = list(zip(parts[0::2], parts[1::2], strict=True))
    for code, token in pairs[:-1]:
        if token[0] == "#":
            continue
        if len(token) < 2 or token[-1] != token[0]:
            raise CannotFollow
        if "{" in token and token.count("{") != token.count("}"):
            prefix = code[-2:].lower()
            if "f" in prefix or "t" in prefix:
                raise CannotFollow
    return pairs


def code_of(data: bytes, *, without_prose: bool = False) -> bytes:
    """Return source without its docstrings and comments, or all of it if they cannot be told from the code.

    Comments that address the linter are kept. `without_prose` also empties each string that is more than a name or a
    path, but for the fields of an f-string.
    """
    if b"\0" in data:
        return data
    try:
        pairs = lex(data.decode("latin-1"))  # one character for each byte, whatever the real encoding is
    except CannotFollow:
        return data
    kept: list[str] = []
    last_character = ":"  # of the code so far; a module's docstring stands where a function's would
    for code, token in pairs:
        last_character = code.rstrip()[-1:] or last_character
        if token.startswith("#"):
            if "no-grad-lint" not in token:
                token = ""
        else:
            if last_character == ":" and token.startswith(_TRIPLE_QUOTES) and _ends_in_indentation(code):
                token = '""'
            elif without_prose and _PROSE.search(token):
                fields = _FIELD.findall(token) if "f" in code[-2:].lower() else ()
                token = f'"{"".join(fields)}"'
            last_character = '"'
        kept += code, token
    return "".join(kept).encode("latin-1")


def _ends_in_indentation(code: str) -> bool:
    last_line = code.rpartition("\n")[2]
    return not last_line.strip()
