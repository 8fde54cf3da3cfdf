"""Reads one YAML file of op definitions into its entries."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.facts import Span
from no_grad_lint.source.files import FileSystem, relative
from no_grad_lint.source.text import Unreadable

if TYPE_CHECKING:
    from yaml import Node

SPARSE_PREFIX = "sparse_"  # sparse ops reuse the names of dense ones, so `_C_ops` puts this before theirs

# An entry's name, as in `add (elementwise_add)`. The one in parentheses is the op's legacy name.
_NAMES = re.compile(r"(\w+) *(?:\( *(\w+) *\))?")


class Entry(NamedTuple):
    """One top-level item of a file."""

    kind: str  # "op" or "backward_op"
    name: str
    legacy_name: str | None
    span: Span
    node: Node
    prefix: str = ""  # of its name, and of those that it refers to

    def text(self, *keys: str) -> str:
        """Return the string under a key, or under several nested ones. It is empty if there is none."""
        node: Node | None = self.node
        for key in keys:
            node = _fields(node).get(key)
        return _text(node)

    def reference(self, key: str) -> str:
        """Return the entry that its `forward` or its `backward` names, or nothing."""
        name = re.match(r"\w+", self.text(key))
        return self.prefix + name[0] if name else ""

    def mapping(self, key: str) -> dict[str, str]:
        return {name: _text(node) for name, node in _fields(_fields(self.node).get(key)).items()}

    def values_at_any_depth(self, *keys: str) -> list[str]:
        fields = (field for node in _descendants(self.node) for field in _fields(node).items())
        return [_text(node) for name, node in fields if name in keys]

    @property
    def words(self) -> tuple[str, ...]:
        """Return all that the entry says, without its layout and punctuation."""
        return tuple(re.findall(r"[\w.-]+", " ".join(map(_text, _descendants(self.node)))))


def read_entries(path: str, files: FileSystem) -> list[Entry]:
    """Return a file's entries, or raise a `LintError` that says why it cannot be read."""
    try:
        return _parse(path, files.read(path))
    except Unreadable as error:
        raise LintError(f"cannot read the op definitions in {relative(path)}: {error}") from None


@lru_cache(maxsize=64)  # the two sides of a change mostly have the same files
def _parse(path: str, data: bytes) -> list[Entry]:
    import yaml  # which would add a tenth to the time of a cached run

    try:
        document = yaml.compose(data, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{relative(path)}:{mark.line + 1}" if mark else relative(path)
        cause = getattr(error, "problem", None) or getattr(error, "reason", error)
        raise LintError(f"{place}: the op definitions are not valid YAML: {cause}") from None
    if document is not None and not isinstance(document, yaml.SequenceNode):
        raise LintError(f"{relative(path)}: the op definitions are not a list of entries")
    prefix = SPARSE_PREFIX if os.path.basename(path).startswith(SPARSE_PREFIX) else ""
    entries = []
    for node in document.value if document else ():
        fields = _fields(node)
        for kind in ("op", "backward_op"):
            if names := _NAMES.match(_text(fields.get(kind))):
                line = node.start_mark.line + 1
                entries.append(Entry(kind, prefix + names[1], names[2], Span(path, line, 1, line, 1), node, prefix))
    return entries


def _fields(node: Node | None) -> dict[str, Node]:
    if node is None or getattr(node, "id", "") != "mapping":
        return {}
    fields = {_text(key): value for key, value in node.value}
    merged = fields.pop("<<", None)  # a mapping, or a list of them
    for other in _descendants(merged) if merged else ():
        if getattr(other, "id", "") == "mapping":
            fields = {_text(key): value for key, value in other.value} | fields
    return fields


def _text(node: Node | None) -> str:
    return node.value if node is not None and isinstance(node.value, str) else ""


def _descendants(root: Node) -> Iterator[Node]:
    """Yield a node and those below it in source order. Each comes once, however many aliases lead to it."""
    seen = set()
    pending = [root]
    while pending:
        item = pending.pop()
        if isinstance(item, tuple):  # a key with its value
            pending += reversed(item)
        elif item not in seen:
            seen.add(item)
            yield item
            if isinstance(item.value, list):
                pending += reversed(item.value)
