"""Takes entries out of a whitelist's text, or adds some, and keeps every other byte."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from no_grad_lint.model.errors import LintError
from no_grad_lint.project.whitelists import Whitelist, WhitelistEntry, WhitelistSource, parse_whitelist
from no_grad_lint.source.files import relative
from no_grad_lint.source.text import NEWLINE, encoding_of

_Display = ast.List | ast.Tuple | ast.Set  # "display" is the language reference's word for these
_BRACKETS: dict[type[ast.expr], str] = {ast.Set: "{}", ast.Tuple: "()"}
_SPACE_OR_COMMENTS = r"(?:\s|\\[\r\n]|#[^\r\n]*(?![^\r\n]))*"
_NEXT_COMMA = re.compile(rf"{_SPACE_OR_COMMENTS}(,)")
_DELETED = "\0"  # marks where text was taken out, so that emptied lines can be found; source holds no NUL
_EMPTIED_LINE = re.compile(rf"(?<![^\r\n])[ \t]*{_DELETED}[ \t{_DELETED}]*(?:\r\n|\r|\n)")


class _Edit(NamedTuple):
    """A replacement for the text between two offsets. The default deletes it."""

    start: int
    end: int
    text: str = _DELETED


class _Element(NamedTuple):
    """The offsets of one element of a display."""

    start: int
    end: int
    comma: int | None  # that of the comma after it, if there is one


def remove_entries(whitelist: Whitelist, data: bytes, entries: Collection[WhitelistEntry]) -> bytes:
    """Return a whitelist's source with these entries removed.

    One literal stands for two entries if a list includes the other by name. It stays unless both are to go.
    """
    unwanted = set(entries)
    kept_starts = {_start_of(entry) for entry in whitelist.entries if entry not in unwanted}
    removed_starts = {_start_of(entry) for entry in unwanted} - kept_starts
    source = WhitelistSource(whitelist.path, data)
    edits: list[_Edit] = []
    for display in _displays_in(source.module):
        edits += _remove_elements(source, display, removed_starts)
    remaining = tuple(entry for entry in whitelist.entries if _start_of(entry) not in removed_starts)
    return _apply_and_verify(source, data, edits, Whitelist(whitelist.path, remaining).lists)


def add_entries(whitelist: Whitelist, data: bytes, list_name: str, op_types: Sequence[str]) -> bytes:
    """Return a whitelist's source with these ops added to a list, in the file's style of quotes and line ends."""
    source = WhitelistSource(whitelist.path, data)
    uses_double_quotes = any(source.text[_start_of(entry)] == '"' for entry in whitelist.entries)
    literals = [_quote(op_type, prefer_double=uses_double_quotes) for op_type in op_types]
    edit = _add_elements(source, whitelist.spelling(list_name), literals)
    expected_lists = whitelist.lists | dict.fromkeys(op_types, list_name)
    return _apply_and_verify(source, data, [edit], expected_lists)


def _start_of(entry: WhitelistEntry) -> int:
    return entry.literals[0].start


def _displays_in(tree: ast.AST) -> Iterator[_Display]:
    return (node for node in ast.walk(tree) if isinstance(node, _Display))


def _quote(op_type: str, *, prefer_double: bool) -> str:
    if prefer_double and op_type.isidentifier():
        return f'"{op_type}"'
    return repr(op_type)


def _add_elements(source: WhitelistSource, variable: str, literals: list[str]) -> _Edit:
    """Return the edit that adds literals to a variable's list, and defines the list if the file does not."""
    first_newline = NEWLINE.search(source.text)
    newline = first_newline[0] if first_newline else "\n"
    value = _last_assigned_value(source.module, variable)
    if value is None:
        end = len(source.text)
        return _Edit(end, end, f"{newline}{variable} = [{_one_per_line(literals, newline)}{newline}]{newline}")
    display = next(_displays_in(value), None)
    if display is None:  # such as `set()`
        return _replace_with_display(source, value, literals, newline)
    if display.lineno != display.end_lineno:
        return _prepend_elements(source, display, literals, newline)
    old_literals = [source.text[start:end] for start, end in map(source.offsets, display.elts)]
    return _replace_with_display(source, display, old_literals + literals, newline)


def _last_assigned_value(module: ast.Module, variable: str) -> ast.expr | None:
    for statement in reversed(module.body):
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                if name == variable:
                    return value
    return None


def _one_per_line(literals: list[str], newline: str) -> str:
    return "".join(f"{newline}    {literal}," for literal in literals)


def _replace_with_display(source: WhitelistSource, node: ast.expr, literals: list[str], newline: str) -> _Edit:
    """Return the edit that replaces a node with a display of these literals, one to a line.

    A set or a tuple keeps its kind of brackets, and anything else becomes a list.
    """
    start, end = source.offsets(node)
    brackets = _BRACKETS.get(type(node), "[]")
    return _Edit(start, end, brackets[0] + _one_per_line(literals, newline) + newline + brackets[1])


def _prepend_elements(source: WhitelistSource, display: _Display, literals: list[str], newline: str) -> _Edit:
    """Return the edit that puts literals at the start of a multi-line display, laid out like its first element."""
    if not display.elts:
        after_bracket = source.offsets(display)[0] + 1
        return _Edit(after_bracket, after_bracket, _one_per_line(literals, newline))
    first = display.elts[0]
    start, _ = source.offsets(first)
    text_before = source.lines[first.lineno - 1][: first.col_offset]
    separator = " " if text_before.strip() else newline + text_before
    return _Edit(start, start, "".join(f"{literal},{separator}" for literal in literals))


def _elements_of(source: WhitelistSource, display: _Display) -> list[_Element]:
    _, display_end = source.offsets(display)
    elements = []
    for node in display.elts:
        start, end = source.offsets(node)
        comma = _NEXT_COMMA.match(source.text, end, display_end)
        comma_offset = comma.start(1) if comma else None
        elements.append(_Element(start, end, comma_offset))
    return elements


def _remove_elements(source: WhitelistSource, display: _Display, removed_starts: set[int]) -> Iterator[_Edit]:
    """Yield the edits that remove a display's elements at these offsets, and that keep it of the same type."""
    elements = _elements_of(source, display)
    kept = [element for element in elements if element.start not in removed_starts]
    if len(kept) == len(elements):
        return
    for element in elements:
        if element.start in removed_starts:
            is_trailing = bool(kept) and element.start > kept[-1].start
            yield from _remove_element(source.text, element, is_trailing=is_trailing)

    start, end = source.offsets(display)
    if not kept:
        if isinstance(display, ast.Set):  # `{}` would be a dict
            yield _Edit(start, start + 1, "set(")
            yield _Edit(end - 1, end, ")")
        elif start == elements[0].start:  # a tuple without brackets
            yield _Edit(start, start, "()")
    elif isinstance(display, ast.Tuple) and len(kept) == 1:
        if kept[0].comma is None:
            yield _Edit(kept[0].end, kept[0].end, ",")
    elif elements[-1].comma is None:
        # The last element's line had no trailing comma, so it is not left with one.
        comma = kept[-1].comma
        if comma is not None and not NEWLINE.search(source.text, comma, elements[-1].start):
            yield _Edit(comma, comma + 1)


def _remove_element(text: str, element: _Element, *, is_trailing: bool) -> Iterator[_Edit]:
    """Yield the edits that delete an element, its comma, and the blanks on the side that faces what stays.

    `is_trailing` says that all the elements that stay come before this one.
    """
    start = element.start
    end = element.end
    if element.comma is not None:
        if text[end : element.comma].strip(" \t"):  # a comment or a line break lies between, and stays
            yield _Edit(element.comma, element.comma + 1)
        else:
            end = element.comma + 1
    blanks_start = start
    while text[blanks_start - 1] in " \t":
        blanks_start -= 1
    is_first_on_line = text[blanks_start - 1] in "\r\n"
    if is_trailing and not is_first_on_line:
        start = blanks_start
    else:
        while text[end : end + 1] in (" ", "\t"):
            end += 1
    yield _Edit(start, end)


def _apply(text: str, edits: list[_Edit]) -> str:
    """Apply edits, which may overlap, and drop the lines that they leave empty."""
    pieces = []
    position = 0
    for edit in sorted(edits):
        pieces += [text[position : edit.start], edit.text]
        position = max(position, edit.end)
    pieces.append(text[position:])
    return _EMPTIED_LINE.sub("", "".join(pieces)).replace(_DELETED, "")


def _apply_and_verify(
    source: WhitelistSource, data: bytes, edits: list[_Edit], expected_lists: dict[str, str]
) -> bytes:
    """Return the edited file in its original encoding, or raise `LintError` if it does not read back as expected.

    So an odd layout is refused, and never mangled.
    """
    text = _apply(source.text, edits)
    encoding = encoding_of(source.path, data)
    with contextlib.suppress(LintError, UnicodeError):
        edited = text.encode(encoding)
        encoding_round_trips = source.text.encode(encoding) == data
        if encoding_round_trips and parse_whitelist(source.path, edited).lists == expected_lists:
            return edited
    raise LintError(f"cannot edit {relative(source.path)} safely: write its lists as plain lists of string literals")
