"""Python source as bytes and as text."""

from __future__ import annotations

import codecs
import io
import os
import re
import stat
import tokenize

from no_grad_lint.model.spans import Remark, Span

MAX_PARSED_BYTES = 2_000_000  # libcst needs some 150 bytes of memory for each
MAX_READ_BYTES = 64_000_000

# A string literal, less its prefix: good enough for counting brackets and commas, not for reading values.
# The closing quotes are optional, so that an unclosed string cannot make the search quadratic.
STRING = (
    rb"'''[^'\\]*(?:(?:\\[\s\S]|'(?!''))[^'\\]*)*(?:''')?"
    rb'|"""[^"\\]*(?:(?:\\[\s\S]|"(?!""))[^"\\]*)*(?:""")?'
    rb"|'[^'\\\r\n]*(?:\\(?:\r\n|[\s\S])[^'\\\r\n]*)*'?"
    rb'|"[^"\\\r\n]*(?:\\(?:\r\n|[\s\S])[^"\\\r\n]*)*"?'
)
COMMENT_OR_STRING = rb"#[^\r\n]*|" + STRING
_UP_TO_A_REMARK = re.compile(  # code and its plain strings; then a comment, another string or the end
    rb"""((?:[^#'"]+|'(?!'')[^'\\\r\n{]*'|"(?!"")[^"\\\r\n{]*")*)(%s|\Z)""" % COMMENT_OR_STRING
)
NEWLINE = re.compile(r"\r\n|\r|\n")


class Unreadable(Exception):
    """A file cannot be read, decoded or parsed."""

    def __init__(self, path: str, reason: str, line: int = 1, column: int = 1) -> None:
        super().__init__(reason)
        self.remark = Remark(Span(path, line, column, line, column), reason)


def read_bytes(path: str) -> bytes:
    """Read a regular file. Opening without blocking keeps a FIFO from hanging the run."""
    flags = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
    try:
        descriptor = os.open(path, flags)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise Unreadable(path, "it is not a regular file")
            if status.st_size > MAX_READ_BYTES:
                raise Unreadable(path, too_large(status.st_size))
            return os.read(descriptor, status.st_size)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise Unreadable(path, (error.strerror or str(error)).lower()) from None


def too_large(size: int) -> str:
    return f"it has {size:,} bytes, past the size limit of {MAX_PARSED_BYTES:,}"


def encoding_of(path: str, data: bytes) -> str:
    if b"\0" in data:
        raise Unreadable(path, "it holds NUL bytes, as UTF-16 does; Python needs an encoding such as UTF-8")
    # A coding line may itself hold bytes of that encoding, which `tokenize` refuses.
    bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    head = bom + re.sub(rb"[\x80-\xff]", b"?", data[len(bom) : 4096])
    try:
        return tokenize.detect_encoding(io.BytesIO(head).readline)[0]
    except SyntaxError as error:
        raise Unreadable(path, f"its coding line cannot be used: {error.msg}") from None


def decode(path: str, data: bytes) -> str:
    """Decode as Python does: by the BOM or the coding line, else as UTF-8."""
    encoding = encoding_of(path, data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        reason = f"it is not valid {encoding}, and no coding line names its real encoding"
        raise Unreadable(path, reason, data.count(b"\n", 0, error.start) + 1) from None
    except (LookupError, ValueError):
        raise Unreadable(path, f"its coding line names {encoding}, which is no text encoding") from None


def code_of(data: bytes) -> bytes:
    """Source less its docstrings and comments, the linter's own aside. In doubt about what is one, all of it."""
    kept: list[bytes] = []
    previous = b":"
    for code, token in _UP_TO_A_REMARK.findall(data):
        previous = code.rstrip()[-1:] or previous
        if token[:1] in b"#":
            token = token if b"no-grad-lint" in token else b""
        elif len(token) < 2 or token[-1] != token[0] or _is_cut_short(code, token):
            return data
        else:
            is_docstring = previous == b":" and token[:3] in (b'"""', b"'''") and not code.rpartition(b"\n")[2].strip()
            token, previous = b'""' if is_docstring else token, b'"'
        kept += code, token
    return data if b"\0" in data else b"".join(kept)


def _is_cut_short(before: bytes, string: bytes) -> bool:
    """Whether it may be the start of an f-string that has its own quotes nested in it."""
    return string.count(b"{") != string.count(b"}") and any(prefix in before[-2:].lower() for prefix in b"ft")


def split_lines(text: str) -> list[str]:
    """At Python's line ends alone, unlike `str.splitlines`."""
    return NEWLINE.split(text) if "\r" in text else text.split("\n")
