"""Describes the arguments of a check: the names that they hold, and where the author wrote and passed them."""

from __future__ import annotations

from no_grad_lint.analysis.interpreter.containers import items_of
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import (
    ITEMS,
    Collection,
    Invocation,
    Text,
    Tuple,
    Unknown,
    Value,
    alternatives,
)
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Site
from no_grad_lint.analysis.models.api import Place
from no_grad_lint.model.facts import Names, NoGradSet, Span


def describe_set(vm: Machine, value: Value) -> NoGradSet:
    """Describe a `no_grad_set` argument that is not known to be None."""
    if isinstance(value, str):
        return NoGradSet("string", word=str(value), origin=origin_of(value))
    if isinstance(value, Unknown) and (value.may_be_none or type(value) is Place):
        return NoGradSet("unknown", reason=value.reason)
    names = names_in(vm, value)
    if isinstance(names, Unknown):
        return NoGradSet("collection", reason=names.reason, origin=origin_of(value))
    word = None
    if isinstance(value, Collection):
        source = value.made_from
        if isinstance(source, str) and len(source) > 1 and set(source) == set(names):
            word = str(source)  # as in `set("Bias")`, which holds four letters
    return NoGradSet("collection", names, word, origin=origin_of(value))


def names_in(vm: Machine, value: Value) -> Names | Unknown:
    """Return the distinct strings in a collection, sorted, or an Unknown if it may hold anything else."""
    items = items_of(vm, value)
    if isinstance(items, Unknown):
        return items
    names = [vm.current_alternative(item) for item in items]
    for name in names:
        if isinstance(name, Unknown):
            return name
        if not isinstance(name, str):
            return Unknown("an item that is not a string")
    return tuple(sorted(set(map(str, names))))


def output_names_in(vm: Machine, value: Value) -> Names | None:
    """Return every name that `output_names` may be or hold, or None if any is undetermined."""
    names: set[str] = set()
    for argument in alternatives(vm.narrow(value)):
        items = (argument,) if isinstance(argument, str) else _sure_items(vm, argument)
        if items is None or not all(isinstance(item, str) for item in items):
            return None
        names.update(map(str, items))
    return tuple(sorted(names))


def unpaired_names(vm: Machine, inputs_to_check: Value, user_defined_grads: Value) -> Names:
    """Return the inputs to check that get no expected gradient, since the harness pairs the two lists by `zip`.

    An empty list of gradients stands for none at all, and leaves the harness to compute them.
    """
    gradients = _sure_items(vm, user_defined_grads)
    if not gradients:
        return ()
    names = _sure_items(vm, inputs_to_check) or ()
    return tuple(str(name) for name in names[len(gradients) :] if isinstance(name, str))


def _sure_items(vm: Machine, value: Value) -> tuple[Value, ...] | None:
    """Return the items of a list or a tuple, or None unless they are the same on every path."""
    value = vm.narrow(value)
    if isinstance(value, Collection):
        value = vm.narrow(value.data[ITEMS])
    return value if isinstance(value, tuple) else None


def origin_of(value: Value) -> Span | None:
    """Return the span of the expression that made a string or a collection, if it is known."""
    if not isinstance(value, (Text, Tuple, Collection)):
        return None
    site = value.site
    if site is None or not isinstance(site.node, form.Expression):
        return None
    return site.span


def where_passed(vm: Machine, call: Invocation, value: Value) -> Site | None:
    """Return the call in which the author passes `value`, which is where a finding should point.

    `call` is the check itself. If helpers only hand the value on to it, the outermost call that passes the value is
    taken.
    """
    sites = [call.site]
    is_parameterized = call.node is None
    for function, outer_call in reversed(vm.stack):
        if not _passes(vm, outer_call, value):
            break
        sites.append(outer_call.site)
        is_parameterized = outer_call.node is None or str(function.data.get("__name__")).startswith("test")
    known_sites = list(filter(None, sites))  # innermost first
    if not known_sites:
        return _innermost_call_site(vm)
    if not is_parameterized:
        return known_sites[-1]
    # The value came from a table of cases, perhaps through a decorator's `*args`, which is not the author's call.
    for site in reversed(known_sites):
        if type(site.node) is not form.Call or not site.node.spreads:
            return site
    return known_sites[0]


def _innermost_call_site(vm: Machine) -> Site | None:
    """Return the innermost running call that the program spells out, or else the last call that it made."""
    for _, call in reversed(vm.stack):
        if site := call.site:
            return site
    return vm.last_call.site


def _passes(vm: Machine, call: Invocation, value: Value) -> bool:
    """Tell whether a call has `value` among its arguments, or something that `value` was made from."""
    arguments = []
    for argument in call.values:
        arguments += alternatives(vm.narrow(argument))
    if isinstance(value, Unknown):  # what is computed from an unknown shares its reason
        return any(isinstance(argument, Unknown) and argument.reason is value.reason for argument in arguments)
    while value is not None:
        if any(argument is value for argument in arguments):
            return True
        if not isinstance(value, Collection):
            break
        value = value.made_from
    return False
