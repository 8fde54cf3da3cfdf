"""Lists the calls that might pass a set, and those that a file's tests account for.

A file *claims* a call if its evaluation either reached the call or shows that the call is dead code.
A helper's call may be reached from another file, so the two lists are compared only once every file has been analyzed.
"""

from __future__ import annotations

from collections.abc import Iterable

from no_grad_lint.analysis.analyzer.syntax import possible_set_sites
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import Class, Module
from no_grad_lint.analysis.lowered import form
from no_grad_lint.model.facts import PossibleSetCall, Span


def calls_to_claim(module: Module) -> tuple[PossibleSetCall, ...]:
    """Return the calls that might pass a set, which some test has to account for.

    Those at the top level are left out, because the module's own statements have all been evaluated.
    """
    calls = []
    for site, enclosing in possible_set_sites(module.body):
        if enclosing and type(site.node) is form.Call:
            calls.append(PossibleSetCall(site.name_span, site.span))
    return tuple(calls)


def claimed_calls(vm: Machine, test_classes: Iterable[Class]) -> tuple[Span, ...]:
    """Return the places, in any file, that might pass a set and that this evaluation accounts for.

    They are those in the functions that were evaluated, and those in the test classes' methods, which only the runner
    or evaluated code can call. So each was either reached or is dead code.
    """
    spans = set()
    class_sites = {base.site for cls in test_classes for base in cls.mro if base.site}
    for origin, definition in class_sites:
        if type(definition) is not form.DefineClass:
            continue
        for site, enclosing in possible_set_sites(definition.body, origin):
            is_in_nested_class = any(type(outer.node) is form.DefineClass for outer in enclosing)
            if not is_in_nested_class:
                spans.add(site.name_span)
    for body, origin in dict.fromkeys((function.code.body, function.origin) for function in vm.entered):
        for site, enclosing in possible_set_sites(body, origin):
            if not enclosing:
                spans.add(site.name_span)
    return tuple(sorted(spans))
