"""Gathers what each family's tests do with each op, to tell which of its gradients they leave unchecked."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from no_grad_lint.evidence.matrix import Cell, build_matrices
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.facts import Input, OpClass
from no_grad_lint.paddle.families import GENERAL, Family
from no_grad_lint.paddle.op_definitions import normalize_name
from no_grad_lint.project.policy import Policy


@dataclass
class OpTests:
    """What some tests of one family do with one op."""

    uses: list[Use] = field(default_factory=list)
    classes: list[tuple[str, OpClass]] = field(default_factory=list)  # each with its file
    cells: defaultdict[str, list[Cell]] = field(default_factory=lambda: defaultdict(list))  # by input, one a folder
    lacks_harness: bool = False  # some test imports a harness whose source is missing

    @property
    def misses_device(self) -> bool:
        """Tell whether the op has checks that count in a vendor's folder, and all of them run on other devices."""
        counting = [use for use in self.uses if use.strength.counts]
        if self.lacks_harness:  # It may be one that runs each check on a custom device too.
            return False
        return bool(counting) and all(
            use.policy.family_of(use.file).folder and "custom" not in use.strength.devices for use in counting
        )

    @property
    def has_check(self) -> bool:
        """Tell whether some gradient of the op is checked."""
        return any(map(self.is_checked, self.cells))

    def is_checked(self, name: str) -> bool:
        return any(cell.checked_at for cell in self.cells.get(name, ()))

    def is_unchecked(self, name: str) -> bool:
        """Tell whether the tests give an input that may have a gradient, and it is sure that none checks it."""
        return {cell.state for cell in self.cells.get(name, ())} == {"never-checked"}

    def loose_tolerance(self, name: str) -> float | None:
        """Return the tightest tolerance at which an input is checked, if even that is loose."""
        cells = self.cells.get(name, ())
        strengths = [strength for cell in cells for strength in cell.strengths]
        is_checked_otherwise = any(cell.checked_at and not cell.strengths for cell in cells)
        if is_checked_otherwise or not all(strength.is_loose for strength in strengths):
            return None
        return min((strength.tolerance or 0 for strength in strengths), default=None)

    def arrays(self, op_type: str, name: str) -> Iterator[Input]:
        """Yield each value that a class gives for an input."""
        for _, cls in self.classes:
            for sighting in cls.sightings:
                for array in sighting.inputs or ():
                    if sighting.op_type == op_type and array.name == name and array.present:
                        yield array


TestsByOp = defaultdict[tuple[str, Family], OpTests]


def tests_by_op(evidence: Evidence) -> TestsByOp:
    tests: TestsByOp = defaultdict(OpTests)
    families = {}  # by folder
    for path, facts in evidence.facts.items():
        family = families[os.path.dirname(path)] = evidence.policy(path).family_of(path)
        lacks_harness = any("op_test" in module.module and not module.path for module in facts.imports)
        for cls in facts.classes:
            for op_type in cls.op_types:
                tests[op_type, family].classes.append((path, cls))
                tests[op_type, family].lacks_harness |= lacks_harness
    for use in evidence.distinct_uses:
        if use.check.op_type:
            tests[use.check.op_type, families[use.backend]].uses.append(use)
    for matrix in build_matrices(evidence):
        for name, row in matrix.cells.items():
            for folder, cell in row.items():
                tests[matrix.op_type, families[folder]].cells[name].append(cell)
    return tests


def differentiable_inputs(op_type: str, family: Family, changed: OpTests, tests: OpTests, policy: Policy) -> set[str]:
    """Return those inputs of the `changed` tests whose gradient a family's kernels compute, as far as can be told.

    The op's definition tells best, though a device may have only the op's forward. For the other inputs of floats, the
    outputs of the gradient kernel tell.
    """
    defined = set()
    floats = []
    candidates = 0  # the inputs that have no definition and may be floats
    for name in changed.cells:
        arrays = list(changed.arrays(op_type, name))
        has_gradient = bool(arrays) and policy.has_gradient(op_type, *arrays, is_tested=tests.has_check)
        if has_gradient:
            defined.add(name)
        elif has_gradient is None:
            candidates += 1
            if any("float" in (array.dtype or "") for array in arrays):
                floats.append(name)
    if not floats and (tests.has_check or family == GENERAL):
        return defined

    kernels = policy.gradient_kernels(op_type, family)
    if kernels:
        outputs = policy.kernel_sources.outputs_of(kernels[0])
        if outputs is not None and len(outputs) >= len(defined) + candidates:
            return defined.union(floats)
        if outputs is not None:
            return defined | _named_by(outputs, floats)
        # It is unknown which gradients the kernel computes, so only tests that check none of them are sure to miss one.
        return defined if tests.has_check else defined.union(floats)
    if kernels is not None and family != GENERAL:
        return defined if tests.has_check else set()
    # With no source to ask, an op that has a gradient is taken to have one for every input of floats.
    return defined.union(floats) if tests.has_check else defined


def _named_by(outputs: list[str], inputs: list[str]) -> set[str]:
    """Return the inputs after which one of a kernel's outputs is named, as `X` is in `x_grad` and in `dx`."""
    stems = {normalize_name(output).removesuffix("grad") for output in outputs}
    stems |= {stem.removeprefix("d") for stem in stems}
    return {name for name in inputs if normalize_name(name) in stems}
