"""One change to a sample, and whether the function accepts it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from no_grad_lint.gradcheck.running import settings
from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.running.values import Value
from no_grad_lint.gradcheck.variants.probabilities import keeping_probabilities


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
    finish: Callable[[Sample, Sample], Sample] = lambda original, varied: varied  # likewise; it notes conventions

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
        sample = prepared_like(original, keeping_probabilities(original, sample))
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
        return self.finish(original, sample)


def prepared_like(original: Sample, sample: Sample) -> Sample:
    """Prepare a sample with the outputs that were chosen of the original."""
    sample = sample.prepared()
    if original.has_chosen_outputs:
        sample = sample.choosing_outputs(original.outputs)
    return replace(sample, outputs_without_graph=())
