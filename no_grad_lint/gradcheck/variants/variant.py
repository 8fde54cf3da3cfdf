"""One change to a sample, and whether the function accepts it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from no_grad_lint.gradcheck.running import settings
from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.running.values import Value
from no_grad_lint.gradcheck.variants import conventions
from no_grad_lint.gradcheck.variants.distributions import keeping_distributions


class Refused(Exception):
    """The forward refuses a variant, or the variant is no valid call."""


def always(original: Sample, varied: Sample) -> bool:
    return True


def gives_same_outputs(original: Sample, varied: Sample) -> bool:
    return agree(original.bound.outputs, varied.bound.outputs, original)


def agree(expected: Mapping[str, Value], actual: Mapping[str, Value], sample: Sample) -> bool:
    """Tell whether two sets of outputs are the same, but for rounding."""
    if len(expected) != len(actual):
        return False
    for one, other in zip(expected.values(), actual.values()):
        tolerance = sample.bound.precision.tolerance * np.abs(one.array).max(initial=0)
        if one.array.shape != other.array.shape or not np.allclose(one.array, other.array, rtol=0, atol=tolerance):
            return False
    return True


@dataclass(frozen=True)
class Variant:
    change: str  # in words; it names the variant within its kind
    samples: Sequence[Sample]  # ways to make the change, of which the first that is accepted counts
    is_valid: Callable[[Sample, Sample], bool] = always  # given the original and the varied sample, both prepared
    unswitched: Sequence[Sample] = ()  # for each flag or string that it sets, the variant without that

    def prepared(self, original: Sample) -> Sample:
        """Return the first sample that is accepted, with the prepared original's outputs. Raises `Refused`."""
        reason = ""
        for sample in self.samples:
            try:
                return self._accept(original, sample)
            except Exception as error:
                reason = reason or str(error) or type(error).__name__
        raise Refused(reason)

    def _accept(self, original: Sample, sample: Sample) -> Sample:
        sample = _prepared_like(original, keeping_distributions(original, sample))
        outputs = sample.bound.outputs
        if not outputs:
            raise Refused("it returns no float tensor")
        if not all(np.isfinite(output.array).all() for output in outputs.values()):
            raise Refused("it leaves the function's domain")
        with settings.poisoned_heap():
            if not all(agree(outputs, sample.bound.evaluate(), sample) for _ in range(2)):
                raise Refused("its outputs depend on stray memory")
        if not self.is_valid(original, sample):
            raise Refused("its outputs show that the function does not support it")
        for unswitched in self.unswitched:
            sample = _allowing_for_switch(original, unswitched, sample)
        return sample


def _prepared_like(original: Sample, sample: Sample) -> Sample:
    sample = sample.prepared()
    if original.has_chosen_outputs:
        sample = sample.choosing_outputs(original.outputs)
    return replace(sample, outputs_without_graph=())


def _allowing_for_switch(original: Sample, unswitched: Sample, sample: Sample) -> Sample:
    """Note the conventions by which a flag or a string may be meant to give another gradient than the derivative."""
    try:
        before = _prepared_like(original, unswitched).bound.outputs
    except Exception:  # the other half of a pair does not work alone
        before = {}
    if _only_completes_a_basis(before, sample):
        raise Refused("it only adds arbitrary columns to the outputs")
    if agree(before, sample.bound.outputs, original):
        return sample.with_conventions(divisors=conventions.gradient_divisors(sample))
    return sample.with_conventions(may_ignore_elements=conventions.may_ignore_elements(sample))


def _only_completes_a_basis(before: Mapping[str, Value], varied: Sample) -> bool:
    """Tell whether an option only adds arbitrary columns, as `full_matrices` does in `svd`. Those get no gradient."""
    after = varied.bound.outputs
    if before.keys() != after.keys() or any(before[name].array.ndim != after[name].array.ndim for name in before):
        return False
    if all(before[name].array.shape == after[name].array.shape for name in before):
        return False
    blocks = {
        name: replace(after[name], array=after[name].array[tuple(map(slice, before[name].array.shape))])
        for name in before
    }
    return agree(before, blocks, varied)
