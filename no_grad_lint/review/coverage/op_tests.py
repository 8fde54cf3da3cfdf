"""Gathers what one family's tests do with one op, and tells which of its inputs the family's kernels differentiate."""

from __future__ import annotations

from no_grad_lint.evidence.coverage import InputCoverage
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.paddle.families import GENERAL, Family
from no_grad_lint.paddle.op_definitions import normalize_name
from no_grad_lint.project.policy import Policy


class OpTests:
    """The tests of an op in one family, or for None in all."""

    def __init__(self, evidence: Evidence, op_type: str, family: Family | None, policy: Policy) -> None:
        self._coverage = evidence.everywhere if family is None else evidence.in_family(family)
        self.op_type = op_type
        self.policy = policy
        self.inputs = evidence.inputs
        self.names = self._coverage.input_names(op_type)
        self.checks = self._coverage.of_op(op_type, policy)
        self.has_check = any(check.grad_check and check.strength.counts for check in self.checks)
        files = self._coverage.files
        self.classes = [(path, cls) for path in files for cls in files[path].classes if op_type in cls.op_types]

        # A harness whose source is missing may be one that runs each check on a custom device too.
        imports = (module for path, _ in self.classes for module in files[path].imports)
        may_miss = family and family.folder and all(module.path for module in imports if "op_test" in module.module)
        misses = [check.strength.misses_own_device for check in self.checks if check.strength.counts]
        self.misses_device = bool(may_miss and misses and all(misses))

    def cell(self, name: str) -> InputCoverage:
        return self._coverage.of_input(self.op_type, name, self.policy)

    def is_unchecked(self, name: str) -> bool:
        return self.cell(name).is_unchecked

    def loose_tolerance(self, name: str) -> float | None:
        """Return the tightest tolerance at which an input is checked, if even that is loose."""
        strengths = [check.strength for check in self.cell(name).counting]
        if not all(strength.is_loose for strength in strengths):
            return None
        return min((strength.tolerance or 0 for strength in strengths), default=None)


def differentiable_inputs(family: Family, changed: OpTests, tests: OpTests) -> set[str]:
    """Return those inputs of the `changed` tests whose gradient a family's kernels compute, as far as can be told.

    The op's definition tells best, though a device may have only the op's forward. For the other inputs of floats, the
    outputs of the gradient kernel tell.
    """
    op_type, policy = tests.op_type, tests.policy
    defined = set()
    floats = []
    candidates = 0  # the inputs that have no definition and may be floats
    for name in changed.names:
        arrays = changed.inputs.arrays(op_type, name)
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
