"""Finds the ways in which a file's tests opt out of a gradient check."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from no_grad_lint.analysis.analyzer.syntax import Enclosing, innermost, is_check_call, nodes_of, unplaced
from no_grad_lint.analysis.interpreter.values import Class, Function, Module, Native, Value
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Site
from no_grad_lint.model.facts import OpClass, OptOut, OptOutKind, Span
from no_grad_lint.paddle.harness import OPT_OUT_WORDS, mentions_a_check

_OPT_OUT_WORD = re.compile("|".join(OPT_OUT_WORDS))


def find_opt_outs(module: Module, op_tests: Mapping[Class, OpClass]) -> tuple[OptOut, ...]:
    """Return a module's opt-outs in source order, each with the ops of the class that holds it.

    A base that is not among `op_tests` itself has the ops of the tests that inherit from it.
    """
    tests_by_class_site: defaultdict[Site | None, list[OpClass]] = defaultdict(list)
    local_classes: dict[Class, None] = {}
    for cls, op_class in op_tests.items():
        for base in cls.mro:
            if base.site is None or base.site.origin.path != module.path:
                continue
            if base is cls or base not in op_tests:
                tests_by_class_site[base.site].append(op_class)
                local_classes[base] = None

    emptied_tests = {}  # by site, since a factory makes many classes from one statement
    for cls in local_classes:
        for name, site in _emptied_tests(cls):
            emptied_tests[site] = cls, name

    opt_outs = []
    for site, (cls, name) in emptied_tests.items():
        opt_outs.append(_opt_out("emptied-test", site.name_span, f"{cls.name}.{name}", tests_by_class_site[cls.site]))
    for site, enclosing in nodes_of(module.body, _OPT_OUT_WORD.search):
        if marker := _opt_out_marker(site):
            kind, span = marker
            tests = tests_by_class_site[innermost(form.DefineClass, enclosing)]
            opt_outs.append(_opt_out(kind, span, _qualified_name(enclosing), tests))
    return tuple(sorted(opt_outs, key=lambda opt_out: opt_out.span))


def _opt_out(kind: OptOutKind, span: Span, owner: str, tests: list[OpClass]) -> OptOut:
    op_types = {op_type for test in tests for op_type in test.op_types}
    return OptOut(kind, span, owner, tuple(sorted(op_types)), tuple(sorted({test.name for test in tests})))


def _opt_out_marker(site: Site) -> tuple[OptOutKind, Span] | None:
    """Return the kind and the span of the decorator, keyword or attribute at a site, if it turns a check off."""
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


def _qualified_name(enclosing: Enclosing) -> str:
    return ".".join(node.name for _, node in enclosing if isinstance(node, (form.Define, form.DefineClass)))


def _emptied_tests(cls: Class) -> Iterator[tuple[str, Site]]:
    """Yield the name and site of each empty test method that has `grad` in its name or overrides one with a check."""
    for name, member in cls.data.items():
        if not isinstance(name, str) or not name.startswith("test"):
            continue
        method = _undecorated(member)
        if method is None or not _is_empty(method.code):
            continue
        if "grad" in name or any(_calls_a_check(base.data.get(name)) for base in cls.mro[1:]):
            yield name, Site(method.origin, method.code)


def _undecorated(member: Value) -> Function | None:
    """Return the function under any modelled decorators, or None if the member is not a function."""
    while type(member) is Native and member.holds:
        member = member.holds[0]
    return member if type(member) is Function else None


def _is_empty(function: form.Define) -> bool:
    """Tell whether a `def` does nothing, or returns before it does anything."""
    statements = function.body.statements
    if function.name == "<lambda>":
        return False
    if not statements:
        return True
    match unplaced(statements[0]):
        case form.Leave("return", None | form.Name() | form.Const()):
            return True
    return False


def _calls_a_check(member: Value) -> bool:
    method = _undecorated(member)
    if method is None:
        return False
    nodes = nodes_of(method.code.body, mentions_a_check, method.origin)
    return any(is_check_call(site.node) for site, _ in nodes)
