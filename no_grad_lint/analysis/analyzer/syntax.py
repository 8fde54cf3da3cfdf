"""Facts that are read off the lowered code, because they hold whether or not it is reached."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Body, Define, DefineClass, Placed, Site
from no_grad_lint.analysis.triage.calls import text_might_pass_a_set
from no_grad_lint.model.facts import IgnoreComment, Span
from no_grad_lint.paddle.harness import CHECKS
from no_grad_lint.source.lexing import COMMENT_OR_STRING
from no_grad_lint.source.text import decode, split_lines

_DIRECTIVE = re.compile(r"#\s*no-grad-lint\s*:\s*(?:ignore\s*\[([^\]]*)\]|[^#]*)")


class Found(NamedTuple):
    site: Site
    within: tuple[Site, ...]  # the classes and functions around it, outermost first

    @property
    def owner(self) -> str:
        return ".".join(node.name for _, node in self.within if isinstance(node, (Define, DefineClass)))


def nodes_of(
    body: Body, is_wanted: Callable[[str], object], origin: Placed | None = None, within: tuple[Site, ...] = ()
) -> Iterator[Found]:
    """The nodes of a body and of those nested in it. As triage, text that is not wanted is not even parsed."""
    if body.text is not None and not is_wanted(body.text):
        return
    for statement in body.statements:
        place, root = (statement, statement.node) if type(statement) is Placed else (origin, statement)
        assert place is not None
        is_definition = isinstance(root, (Define, DefineClass))
        around: dict[form.Node, tuple[Site, ...]] = {}  # a definition's decorators and defaults count as within it
        for node in form.descend(root) if is_wanted(place.source.text) else [root] * is_definition:
            yield Found(site := Site(place, node), around.get(node, within))
            if isinstance(node, (Define, DefineClass)):
                around |= dict.fromkeys(form.descend(node), (*within, site))
                yield from nodes_of(node.body, is_wanted, place, (*within, site))


def is_check_call(node: form.Node) -> bool:
    return type(node) is form.Call and node.name in CHECKS and type(node.callee) is form.Attribute


@lru_cache(maxsize=4096)
def set_sites(body: Body, origin: Placed | None = None) -> tuple[Found, ...]:
    """The calls that might pass a set, and the places at which a check is taken as a value."""
    return tuple(_set_sites(body, origin))


def _set_sites(body: Body, origin: Placed | None) -> Iterator[Found]:
    callees = set()
    for found in nodes_of(body, text_might_pass_a_set, origin):
        match found.site.node:
            case form.Call(callee) as call:
                callees.add(callee)
                if is_check_call(call) and _might_fill(call):
                    yield found
            case form.Attribute(_, name) as node if name in CHECKS and node not in callees:
                yield found
            case form.String(value) if value in CHECKS:
                yield found


def _might_fill(call: form.Call) -> bool:
    position = len(CHECKS[call.name]) - 1
    given = [each.value for each in call.keywords if each.name == "no_grad_set"] or call.args[position : position + 1]
    is_none = bool(given) and type(given[0]) is form.Const and given[0].value is None
    return (call.spreads or bool(given)) and not is_none


def ignore_comments(path: str, data: bytes) -> Iterator[IgnoreComment]:
    text = decode(path, data) if b"no-grad-lint" in data else ""
    for token in re.finditer(COMMENT_OR_STRING.decode(), text):
        for directive in _DIRECTIVE.finditer(token[0]) if token[0].startswith("#") else ():
            lines = split_lines(text[: token.start() + directive.start()])
            line, column = len(lines), len(lines[-1]) + 1
            span = Span(path, line, column, line, column + len(directive[0].rstrip()))
            yield IgnoreComment(span, tuple((directive[1] or "").replace(",", " ").split()))
