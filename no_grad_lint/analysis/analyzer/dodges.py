"""Finds the ways in which a file's tests get out of a gradient check."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from no_grad_lint.analysis.analyzer.syntax import is_check_call, nodes_of
from no_grad_lint.analysis.interpreter.values import Class, Function, Module, Native, Value
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Site
from no_grad_lint.model.facts import Dodge, DodgeKind, OpClass, Span
from no_grad_lint.paddle.harness import DODGE_WORDS, mentions_a_check

_DODGE_WORD = re.compile("|".join(DODGE_WORDS))


def find_dodges(module: Module, classes: Mapping[Class, OpClass]) -> tuple[Dodge, ...]:
    """`classes` are the file's op tests. A base that is no test itself has the ops of those that inherit it."""
    ops_under: defaultdict[Site | None, set[str]] = defaultdict(set)  # by class statement
    holders: dict[Class, None] = {}
    for cls, facts in classes.items():
        for holder in cls.mro:
            if holder.site and holder.site.origin.path == module.path and (holder is cls or holder not in classes):
                ops_under[holder.site].update(facts.op_types)
                holders[holder] = None
    emptied = {site: (cls, name) for cls in holders for name, site in _emptied_tests(cls)}
    dodges = [
        Dodge("emptied-test", site.name_span, f"{cls.name}.{name}", tuple(sorted(ops_under[cls.site])))
        for site, (cls, name) in emptied.items()
    ]
    for found in nodes_of(module.body, _DODGE_WORD.search):
        if dodge := _dodge_in(found.site):
            owner = next((site for site in reversed(found.within) if type(site.node) is form.DefineClass), None)
            dodges.append(Dodge(*dodge, found.owner, tuple(sorted(ops_under[owner]))))
    return tuple(sorted(dodges, key=lambda dodge: dodge.span))


def _dodge_in(site: Site) -> tuple[DodgeKind, Span] | None:
    match site.node:
        case form.Call(name="skip_check_grad_ci"):
            return "skip_check_grad_ci", site.name_span
        case form.Keyword("only_check_prim", form.Const(True)):
            return "only_check_prim", site.span
        case form.Assign(targets, form.Const(True)):
            for target in targets:
                if isinstance(target, (form.Name, form.Attribute)) and "no_need_check_grad" in target.name:
                    return "no_need_check_grad", Site(site.origin, target).span
    return None


def _undecorated(value: Value) -> Function | None:
    while type(value) is Native and value.holds:
        value = value.holds[0]
    return value if type(value) is Function else None


def _emptied_tests(cls: Class) -> Iterator[tuple[str, Site]]:
    for name, value in cls.data.items():
        method = _undecorated(value) if isinstance(name, str) and name.startswith("test") else None
        if (
            method
            and _is_empty(method.code)
            and ("grad" in name or any(_checks(x.data.get(name)) for x in cls.mro[1:]))
        ):
            yield name, Site(method.origin, method.code)


def _is_empty(function: form.Define) -> bool:
    """Whether it does nothing, or returns before it does anything."""
    match [each.node if type(each) is form.Placed else each for each in function.body.statements[:1]]:
        case [] | [form.Leave("return", None | form.Name() | form.Const())]:
            return function.name != "<lambda>"
    return False


def _checks(value: Value) -> bool:
    method = _undecorated(value)
    return method is not None and any(
        is_check_call(x.site.node) for x in nodes_of(method.code.body, mentions_a_check, method.origin)
    )
