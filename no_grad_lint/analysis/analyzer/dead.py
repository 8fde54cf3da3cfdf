"""Finds the checks in a file's op tests that none of them reaches, and says why."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from no_grad_lint.analysis.analyzer.syntax import Enclosing, arguments_for, is_check_call, nodes_of, unplaced
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import Class, Function, Module
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Define, DefineClass, Placed, Site
from no_grad_lint.model.facts import DeadCheck, GradCheck, OpClass, Remark
from no_grad_lint.paddle.harness import mentions_a_check


def dead_checks(
    vm: Machine,
    module: Module,
    op_classes: Collection[Class],
    tested: Mapping[Class, OpClass],
    reached: Collection[Site],
) -> Iterator[DeadCheck]:
    """Yield the calls to a check, in the methods of a module's op tests, that are not among those `reached`.

    `op_classes` are all that were defined, and `tested` those that were run. A mixin is left to its subclasses.
    """
    op_class_sites = {cls.site for cls in op_classes}
    tested_class_sites = {base.site for cls in tested for base in cls.mro}
    entered = {function.code for function in vm.entered}
    for site, enclosing in nodes_of(module.body, mentions_a_check):
        call = site.node
        if type(call) is not form.Call or not is_check_call(call) or site in reached or len(enclosing) < 2:
            continue
        class_site, method_site = enclosing[-2:]
        cls, method = class_site.node, method_site.node
        if class_site not in op_class_sites or type(cls) is not DefineClass or type(method) is not Define:
            continue
        is_entered = method in entered
        if class_site in tested_class_sites:
            reason = _why_unreached(cls, method, is_entered=is_entered)
        elif _is_redefined(cls, _body_around(module, enclosing[:-2])):
            reason = f"`{cls.name}` is replaced by a later class of the same name"
        else:
            continue
        live_checks = []
        if is_entered:
            live_checks = list(_checks_made_by(method, method_site.origin, tested))
        yield DeadCheck(Remark(site.name_span, reason), _is_redundant(call, method, live_checks))


def _why_unreached(cls: DefineClass, method: Define, *, is_entered: bool) -> str:
    """Say why the tests of a class that did run never got to a check in one of its methods."""
    name = f"`{method.name}`"
    if is_entered:
        return f"{name} never gets to its check"
    if _is_redefined(method, cls.body):
        return f"{name} is replaced by a later method of the same name"
    if method.name.startswith("test"):
        return f"{name} of `{cls.name}` is overridden, or its `setUp` never ends"
    return f"{name} is not named like a test, and no test calls it"


def _body_around(module: Module, enclosing: Enclosing) -> form.Body:
    """Return the body of the innermost enclosing definition, or the module's if there is none."""
    if not enclosing:
        return module.body
    definition = enclosing[-1].node
    assert isinstance(definition, (Define, DefineClass))
    return definition.body


def _is_redefined(definition: Define | DefineClass, body: form.Body) -> bool:
    """Tell whether a definition at the top level of a body is followed there by another of the same name."""
    statements = [unplaced(statement) for statement in body.statements]
    if definition not in statements:
        return False
    later = statements[statements.index(definition) + 1 :]
    return any(isinstance(node, (Define, DefineClass)) and node.name == definition.name for node in later)


def _checks_made_by(method: Define, origin: Placed, tested: Mapping[Class, OpClass]) -> Iterator[GradCheck]:
    """Yield the checks that a method was seen to make, in its own body or, if it is a test, through helpers."""
    nodes = nodes_of(method.body, mentions_a_check, origin)
    spans_in_body = {site.name_span for site, _ in nodes if is_check_call(site.node)}
    for cls, op_class in tested.items():
        has_method = _has_method(cls, method)
        for check in op_class.checks:
            if check.span in spans_in_body or (has_method and check.test == method.name):
                yield check


def _has_method(cls: Class, method: Define) -> bool:
    """Tell whether a class defines or inherits this very method, and not an override of it."""
    for base in cls.mro:
        if method.name in base.data:
            member = base.data[method.name]
            return type(member) is Function and member.code is method
    return False


def _is_redundant(call: form.Call, method: Define, live_checks: list[GradCheck]) -> bool:
    """Tell whether a method's live checks cover the inputs that a dead call in it names.

    A call that spells out no names can be redundant only in an `if` that has an `else`.
    """
    names: set[str] = set()
    for argument in arguments_for("inputs_to_check", call):
        names.update(node.value for node in form.descend(argument) if type(node) is form.String)
    if not names and not _is_in_if_else(call, method):
        return False
    if not live_checks:
        return False
    checked_names: set[str] = set()
    for check in live_checks:
        if check.checked is None:  # it may check any input
            return True
        checked_names.update(check.checked)
    return names <= checked_names


def _is_in_if_else(call: form.Call, method: Define) -> bool:
    for statement in method.body.statements:
        for node in form.descend(statement):
            if type(node) is form.If and node.orelse and call in form.descend(node):
                return True
    return False
