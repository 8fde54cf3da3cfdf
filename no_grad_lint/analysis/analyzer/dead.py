"""Finds the checks in a file's op tests that none of them reaches, and says why."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from no_grad_lint.analysis.analyzer.syntax import Found, is_check_call, nodes_of
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import Class, Function, Module
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Define, DefineClass, Site
from no_grad_lint.model.facts import DeadCheck, GradCheck, OpClass, Remark
from no_grad_lint.paddle.harness import CHECKS, mentions_a_check


def dead_checks(
    vm: Machine,
    module: Module,
    op_classes: Collection[Class],
    tested: Mapping[Class, OpClass],
    reached: Collection[Site],
) -> Iterator[DeadCheck]:
    """`op_classes` are all that were made, and `tested` those that were run. A mixin is left to its subclasses."""
    made = {cls.site: cls for cls in op_classes}
    in_use = {holder.site for cls in tested for holder in cls.mro}
    entered = {each.code for each in vm.entered}
    for found in nodes_of(module.body, mentions_a_check):
        call = found.site.node
        if type(call) is form.Call and is_check_call(call) and found.site not in reached and len(found.within) > 1:
            *_, holder, method = found.within
            if holder in made and type(method.node) is Define and type(holder.node) is DefineClass:
                is_run, is_entered = holder in in_use, method.node in entered
                text = _why(holder.node, method.node, is_entered) if is_run else _if_replaced(module, found)
                if text:
                    others = list(_checks_made_by(method, tested)) if is_entered else []
                    yield DeadCheck(Remark(found.site.name_span, text), _is_redundant(call, method.node, others))


def _checks_made_by(method: Site, tested: Mapping[Class, OpClass]) -> Iterator[GradCheck]:
    """Yield the checks that a method does get to, in its own body or, if it is a test, through helpers."""
    assert type(method.node) is Define
    calls = {
        site.name_span
        for site, _ in nodes_of(method.node.body, mentions_a_check, method.origin)
        if is_check_call(site.node)
    }
    for cls, facts in tested.items():
        member = next((each.data[method.node.name] for each in cls.mro if method.node.name in each.data), None)
        is_own_test = type(member) is Function and member.code is method.node
        for check in facts.checks:
            if check.span in calls or (is_own_test and check.test == method.node.name):
                yield check


def _is_redundant(call: form.Call, method: Define, others: list[GradCheck]) -> bool:
    """Whether other checks cover the inputs that a dead call names. In an `if`, it need not spell them out."""
    position = len(CHECKS[call.name]) - 3
    given = [each.value for each in call.keywords if each.name == "inputs_to_check"] or call.args[
        position : position + 1
    ]
    names = {node.value for argument in given for node in form.descend(argument) if type(node) is form.String}
    if not names and not _has_another_arm(call, method):
        return False
    if any(check.checked is None for check in others):
        return True
    return bool(others) and names <= {name for check in others for name in check.checked or ()}


def _has_another_arm(call: form.Call, method: Define) -> bool:
    nodes = (node for statement in method.body.statements for node in form.descend(statement))
    return any(type(node) is form.If and node.orelse and call in form.descend(node) for node in nodes)


def _is_redefined(node: Define | DefineClass, body: form.Body) -> bool:
    siblings = [each.node if type(each) is form.Placed else each for each in body.statements]
    later = siblings[siblings.index(node) + 1 :] if node in siblings else []
    return any(isinstance(each, (Define, DefineClass)) and each.name == node.name for each in later)


def _if_replaced(module: Module, found: Found) -> str | None:
    *outer, cls = [node for _, node in found.within[:-1] if isinstance(node, (Define, DefineClass))]
    is_replaced = _is_redefined(cls, outer[-1].body if outer else module.body)
    return f"`{cls.name}` is replaced by a later class of the same name" if is_replaced else None


def _why(cls: DefineClass, method: Define, is_entered: bool) -> str:
    name = f"`{method.name}`"
    if is_entered:
        return f"{name} never gets to its check"
    if _is_redefined(method, cls.body):
        return f"{name} is replaced by a later method of the same name"
    if method.name.startswith("test"):
        return f"{name} of `{cls.name}` is overridden, or its `setUp` never ends"
    return f"{name} is not named like a test, and no test calls it"
