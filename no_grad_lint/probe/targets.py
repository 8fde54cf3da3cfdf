"""Finds, from the source alone, the ops to probe and the classes that test each."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.errors import LintError
from no_grad_lint.model.facts import GradCheck
from no_grad_lint.model.wording import suggestion
from no_grad_lint.paddle import harness
from no_grad_lint.probe.runner.messages import Tests
from no_grad_lint.project.policy import Policy

HALF_PRECISION = ("float16", harness.BFLOAT16)


@dataclass(frozen=True)
class Selection:
    """What the command line chooses."""

    ops: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    all_classes: bool = False
    max_classes: int | None = None  # for each op in each file; the mode has a default
    shard: tuple[int, int] | None = None  # which, from 1, of how many

    @property
    def takes_every_class(self) -> bool:
        return self.all_classes or bool(self.classes)

    def takes(self, op_type: str | None, class_name: str) -> bool:
        return self.takes_op(op_type) and (not self.classes or class_name in self.classes)

    def takes_op(self, op_type: str | None) -> bool:
        """Tell whether an op is chosen. Its shard goes by its name alone, so it outlasts changes to the tree."""
        index, count = self.shard or (1, 1)
        return (not self.ops or op_type in self.ops) and zlib.crc32((op_type or "").encode()) % count == index - 1


@dataclass(frozen=True)
class TestClass:
    name: str
    checks: tuple[GradCheck, ...]

    @property
    def tests(self) -> Tests:
        return Tests(self.name, tuple(sorted({check.test for check in self.checks})))

    @property
    def is_half(self) -> bool:
        """Whether it is in half precision. Such a class mostly needs a GPU, and repeats one in a wider dtype."""
        for check in self.checks:
            if not check.bfloat16 and not any(given.dtype in HALF_PRECISION for given in check.inputs or ()):
                return False
        return True


@dataclass(frozen=True, eq=False)
class Target:
    """One op in one file."""

    path: str
    op_type: str
    policy: Policy
    classes: tuple[TestClass, ...]

    @property
    def class_count(self) -> int:
        return len(self.classes)


@dataclass(frozen=True, eq=False)
class ApiTarget:
    """A public function, layer or method, whose example stands for its one class."""

    path: str  # of its source
    op_type: str  # its dotted name
    assertion: str = ""  # the line that would check it in a test
    is_of_class: bool = False
    is_named: bool = False  # it was asked for by itself, and not only as a member of a module
    class_count = 1


AnyTarget = Target | ApiTarget


@dataclass(frozen=True)
class Omission:
    """An op in a file that was not probed."""

    path: str
    op_type: str | None
    reason: str
    assertion: str = ""  # the line that would check it in a test, if it comes from `--api`


def find_targets(evidence: Evidence, selection: Selection) -> list[Target]:
    checks: defaultdict[tuple[str, str], defaultdict[str, list[GradCheck]]] = defaultdict(lambda: defaultdict(list))
    for use in evidence.uses:
        check = use.check
        if check.op_type and check.test and not check.malformed and selection.takes(check.op_type, use.cls.name):
            checks[use.file, check.op_type][use.cls.name].append(check)
    targets = []
    for (path, op_type), checks_by_class in sorted(checks.items()):
        classes = tuple(TestClass(name, tuple(own_checks)) for name, own_checks in checks_by_class.items())
        targets.append(Target(path, op_type, evidence.policy(path), classes))
    return targets


def find_omissions(evidence: Evidence, selection: Selection, targets: list[Target]) -> Iterator[Omission]:
    """Yield the ops that have tests, but no target."""
    seen: set[tuple[str, str | None]] = {(target.path, target.op_type) for target in targets}
    for use in evidence.uses:
        if (use.file, op_type := use.check.op_type) not in seen and selection.takes(op_type, use.cls.name):
            seen.add((use.file, op_type))
            reason = "its gradient checks are malformed, or outside test methods"
            yield Omission(use.file, op_type, reason if op_type else "the source does not determine the op")
    for path, facts in evidence.facts.items():
        for cls in facts.classes:
            for op_type in sorted(cls.op_types):
                if (path, op_type) not in seen and selection.takes(op_type, cls.name):
                    seen.add((path, op_type))
                    yield Omission(path, op_type, "no test checks a gradient")


def require_known(evidence: Evidence, selection: Selection) -> None:
    """Raise `LintError` if the command line names an op, a class or an input that no check has."""
    checks = [use.check for use in evidence.uses]
    _require("op", selection.ops, {check.op_type or "" for check in checks})
    _require("class", selection.classes, {use.cls.name for use in evidence.uses})
    if all(check.inputs_are_known for check in checks):
        inputs = {name for check in checks for given in check.inputs or () for name in given.variables}
        inputs.update(name for check in checks for name in (*(check.checked or ()), *check.named))
        _require("input", selection.inputs, inputs)


def _require(kind: str, wanted: tuple[str, ...], known: set[str]) -> None:
    if unknown := set(wanted) - known:
        name = min(unknown)
        raise LintError(f"no gradient check in these paths has the {kind} `{name}`{suggestion(name, known)}")
