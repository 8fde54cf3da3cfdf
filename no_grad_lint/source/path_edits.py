"""Finds the folders that a file adds to `sys.path`, from its bytes alone."""

from __future__ import annotations

import os
import re

from no_grad_lint.source.lexing import code_of

PathEdit = tuple[str, str]  # "insert" or "append", and a relative path

_CALL = re.compile(rb"sys\.path\.(append|insert)\(((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*)\)")
# The first group matches `sys.path[:0] = [...]` and `sys.path = [...] + sys.path`; `extend` and `+=` leave it empty.
_LIST_EDIT = re.compile(rb"sys\.path(?:(\[0?:0\] *= *| *= *(?=\[))|\.extend\(| *\+= *)\s*[\[(]([^\]]*)")
_LIST_ITEM = re.compile(rb"(?:[^,()]|\((?:[^()]|\([^()]*\))*\))+")
_NEXT_PARAGRAPH = re.compile(rb"\n\r?\n(?=\S)")
_STRING_CONTENT = re.compile(rb"""["']([^"'\0\r\n]+)["']""")
_FINAL_VARIABLE = re.compile(rb"([A-Za-z_]\w*)[\s),]*\Z")


def path_edits(data: bytes) -> list[PathEdit]:
    """Return a file's additions to `sys.path`. The path of each is made of the string literals in its expression."""
    last_mention = data.rfind(b"sys.path")
    if last_mention < 0:
        return []
    if end := _NEXT_PARAGRAPH.search(data, last_mention):
        data = data[: end.end()]  # the rest is not worth clearing of comments
    code = code_of(data)

    additions = [(method.decode(), arguments) for method, arguments in _CALL.findall(code)]
    for assignment, listed in _LIST_EDIT.findall(code):
        items = _LIST_ITEM.findall(listed)
        if assignment:
            additions += [("insert", item) for item in reversed(items)]
        else:
            additions += [("append", item) for item in items]

    edits = []
    for method, expression in additions:
        if path := _spelled_path(expression, code):
            edits.append((method, path.lstrip("/")))
    return edits


def _spelled_path(expression: bytes, code: bytes) -> str:
    """Guess the path that an expression builds, by joining its string literals with slashes.

    If it has no literals and ends in a variable, those in the variable's first top-level assignment in `code` are used.
    """
    parts = _STRING_CONTENT.findall(expression)
    variable = _FINAL_VARIABLE.search(expression)
    if variable and not parts:
        assignment = re.search(rb"^%s *=(.*)" % variable[1], code, re.MULTILINE)
        if assignment:
            parts = _STRING_CONTENT.findall(assignment[1])
    return os.fsdecode(b"/".join(parts))
