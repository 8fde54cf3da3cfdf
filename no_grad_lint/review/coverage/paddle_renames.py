"""Recognizes an edit to the harness that only follows a rename which the same change makes in Paddle."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from no_grad_lint.review.change import Change
from no_grad_lint.review.sides import Side

_FLAG_PREFIX = "FLAGS_"


def undo_paddle_renames(old: ast.Module, new: ast.Module, change: Change, harness_name: str) -> None:
    """Give Paddle's flags and members their old names in a new version of the harness. Both are in normal form.

    A name counts as replaced if the harness no longer has it, and the change's other files have it less often.
    """
    old_names = dict.fromkeys(name for _, _, name in _paddle_names(old))
    new_names = dict.fromkeys(name for _, _, name in _paddle_names(new))
    gone = [name for name in old_names if name not in new_names]
    fresh = [name for name in new_names if name not in old_names]
    if not gone or len(gone) != len(fresh):
        return
    others = (change.changed | change.changed_sources) - {harness_name}
    before = _text_of(change.base, others)
    after = _text_of(change.head, others)
    renames = {}
    for old_name, new_name in zip(gone, fresh, strict=True):
        is_dropped = _occurrences(after, old_name) < _occurrences(before, old_name)
        is_introduced = _occurrences(after, new_name) > _occurrences(before, new_name)
        if is_dropped and is_introduced:
            renames[new_name] = old_name
    for node, field, name in _paddle_names(new):
        setattr(node, field, renames.get(name, name))


def _paddle_names(module: ast.Module) -> Iterator[tuple[ast.AST, str, str]]:
    """Yield each node that names a flag or a member of Paddle's, with the field that holds the name, and the name."""
    for node in ast.walk(module):
        match node:
            case ast.Attribute(ast.Name("paddle"), name):
                yield node, "attr", name
            case ast.Constant(str(name)) if name.startswith(_FLAG_PREFIX):
                yield node, "value", name


def _text_of(side: Side, names: set[str]) -> bytes:
    return b"\n".join(side.read(name) or b"" for name in names)


def _occurrences(text: bytes, word: str) -> int:
    """Count a word in any case, since the normal form has Paddle's constants in lowercase."""
    return len(re.findall(rb"\b%s\b" % re.escape(word.encode()), text, re.IGNORECASE))
