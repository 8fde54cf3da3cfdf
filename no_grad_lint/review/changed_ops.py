"""Finds the ops that a change bears on, for `probe --since`."""

from __future__ import annotations

from collections.abc import Sequence

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.model.changed_ops import ChangedOps
from no_grad_lint.model.facts import FileFacts
from no_grad_lint.model.progress import Progress
from no_grad_lint.paddle.families import GENERAL, Family
from no_grad_lint.paddle.kernels import Kernel
from no_grad_lint.project.policy import Options
from no_grad_lint.review.change import Change
from no_grad_lint.review.definitions import redefined_ops
from no_grad_lint.review.edited_classes import edited_ops
from no_grad_lint.review.gradient_rules import rule_changes
from no_grad_lint.review.kernels import touched_kernels


def changed_ops(
    revision: str, paths: Sequence[str], device: str | None, options: Options, progress: Progress
) -> ChangedOps:
    """Compare the working tree with its merge base with a revision. May raise `LintError`.

    A kernel concerns the tests of its own family, a definition those of any family, and a test only itself. `device`
    is where the probe will run, or None if the tests will choose.
    """
    change = Change.between(revision, None, paths, options, progress)
    head = change.head
    definitions = head.policy("").definitions
    changed: set[tuple[str, Family | None]] = set()
    differentiable = set()
    other_devices = set()
    for kernels in touched_kernels(change).values():
        for kernel in kernels:
            users = kernel.op_types(definitions)
            if not _is_reached(kernel, device):
                if kernel.order or not (definitions and definitions.lacks_backward(users[0])):
                    other_devices.add((users[0], kernel.device_flag))
                continue
            changed.update((op_type, kernel.family) for op_type in users)
            if kernel.order:
                differentiable.add(users[0])
    rules = rule_changes(change)
    for rule in rules:
        changed.add((rule.op_type, GENERAL))
        differentiable.add(rule.op_type)
    for op in redefined_ops(change):
        changed.add((op.op_type, None))
        if not op.after.lacks_backward(op.op_type):
            differentiable.add(op.op_type)

    names = head.tests_mentioning({op_type for op_type, _ in changed}) | change.affected
    evidence = head.evidence(names & change.scope, Interest.CHECKS)
    tests = []
    op_types = set()
    for path, facts in evidence.facts.items():
        family = evidence.policy(path).family_of(path)
        checked = {check.op_type for cls in facts.classes for check in cls.checks if check.op_type}
        chosen = {op_type for op_type in checked if (op_type, None) in changed or (op_type, family) in changed}
        chosen |= checked & _ops_of_changed_tests(change, path, facts)
        if chosen:
            tests.append(path)
            op_types |= chosen
    edited = (facts for path, facts in evidence.facts.items() if head.name(path) in change.changed)
    problems = [problem for facts in edited for problem in facts.unreadable]
    composite = {(rule.op_type, rule.mode) for rule in rules if rule.part == "composite rule"}
    return ChangedOps(revision, op_types, tests, differentiable - op_types, other_devices, problems, composite)


def _is_reached(kernel: Kernel, device: str | None) -> bool:
    """Tell whether a probe runs a kernel. Left to choose, only a vendor's tests are sure to go beyond the CPU."""
    if device is None:
        return "cpu" in kernel.devices or "custom" in kernel.devices
    kind = device.lower().partition(":")[0]
    return (kind if kind in ("cpu", "gpu", "xpu") else "custom") in kernel.devices


def _ops_of_changed_tests(change: Change, path: str, facts: FileFacts) -> set[str]:
    """Return the ops of those of a file's classes that the change may bear on."""
    name = change.head.name(path)
    if name not in change.affected:
        return set()
    edited = None
    imported = {change.head.name(module.path) for module in facts.imports if module.path}
    if name in change.changed and change.changed.isdisjoint(imported - {name}):
        edited = edited_ops(change.base.read(name) or b"", change.head.read(name) or b"", path, facts.classes)
    return edited or {op_type for cls in facts.classes for op_type in cls.op_types}
