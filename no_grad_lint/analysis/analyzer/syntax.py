"""Searches the lowered syntax tree without evaluating it, for the facts that hold whether or not the code runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Body, Define, DefineClass, Placed, Site
from no_grad_lint.analysis.triage.calls import text_might_pass_a_set
from no_grad_lint.paddle.harness import CHECKS

Enclosing = tuple[Site, ...]  # the classes and functions around a node, outermost first


class Occurrence(NamedTuple):
    """A node in its file, with the definitions around it."""

    site: Site
    enclosing: Enclosing


def nodes_of(
    body: Body, is_wanted: Callable[[str], object], origin: Placed | None = None, enclosing: Enclosing = ()
) -> Iterator[Occurrence]:
    """Yield the nodes of a body and of the bodies nested in it.

    A body or a statement whose text `is_wanted` rejects is left out, and such a body is not even parsed. `origin` is
    the place of the statements that have none of their own.
    """
    if body.text is not None and not is_wanted(body.text):
        return
    for statement in body.statements:
        if type(statement) is Placed:
            place, root = statement, statement.node
        else:
            assert origin is not None
            place, root = origin, statement
        if is_wanted(place.source.text):
            nodes = form.descend(root)
        elif isinstance(root, (Define, DefineClass)):  # its body has a text of its own, which may be wanted
            nodes = (root,)
        else:
            continue
        in_header: dict[form.Node, Enclosing] = {}  # a definition's decorators and defaults count as within it
        for node in nodes:
            site = Site(place, node)
            yield Occurrence(site, in_header.get(node, enclosing))
            if isinstance(node, (Define, DefineClass)):
                inner = (*enclosing, site)
                in_header |= dict.fromkeys(form.descend(node), inner)
                yield from nodes_of(node.body, is_wanted, place, inner)


def innermost(kind: type[Define | DefineClass], enclosing: Enclosing) -> Site | None:
    """Return the innermost of the enclosing functions, or of the enclosing classes."""
    for site in reversed(enclosing):
        if type(site.node) is kind:
            return site
    return None


def unplaced(statement: form.Statement) -> form.Statement:
    """Return a statement without the `Placed` that may wrap it."""
    return statement.node if type(statement) is Placed else statement


def is_check_call(node: form.Node) -> bool:
    """Tell whether a node calls a method that is named like one of the harness's checks."""
    return type(node) is form.Call and node.name in CHECKS and type(node.callee) is form.Attribute


def arguments_for(parameter: str, call: form.Call) -> Sequence[form.Expression]:
    """Return the expressions that a call to a check gives for a parameter: none or one, in valid Python."""
    by_keyword = [keyword.value for keyword in call.keywords if keyword.name == parameter]
    position = CHECKS[call.name].index(parameter)
    return by_keyword or call.args[position : position + 1]


@lru_cache(maxsize=4096)
def possible_set_sites(body: Body, origin: Placed | None = None) -> tuple[Occurrence, ...]:
    """Return the calls that might pass a set, and the places that take a check as a value or spell its name."""
    occurrences = []
    callees = set()
    for occurrence in nodes_of(body, text_might_pass_a_set, origin):
        match occurrence.site.node:
            case form.Call(callee) as call:
                callees.add(callee)
                if is_check_call(call) and _might_pass_a_set(call):
                    occurrences.append(occurrence)
            case form.Attribute(_, name) as attribute if name in CHECKS and attribute not in callees:
                occurrences.append(occurrence)
            case form.String(value) if value in CHECKS:
                occurrences.append(occurrence)
    return tuple(occurrences)


def _might_pass_a_set(call: form.Call) -> bool:
    arguments = arguments_for("no_grad_set", call)
    if not arguments:
        return call.spreads
    is_none = type(arguments[0]) is form.Const and arguments[0].value is None
    return not is_none
