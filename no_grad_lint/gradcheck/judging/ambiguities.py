"""The ways in which a right gradient can differ from a smooth slope."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from no_grad_lint.gradcheck.judging.conditioning import flat_gradient
from no_grad_lint.gradcheck.judging.references import output_error
from no_grad_lint.gradcheck.numerics.comparison import agrees_along
from no_grad_lint.gradcheck.numerics.differences import Differences, signed_noise
from no_grad_lint.gradcheck.numerics.elements import Claim
from no_grad_lint.gradcheck.numerics.findings import Doubt, Mismatch
from no_grad_lint.gradcheck.numerics.precision import Array
from no_grad_lint.gradcheck.reasons import PHASE, TIE
from no_grad_lint.gradcheck.running.functions import BoundFunction
from no_grad_lint.gradcheck.running.values import Value, joined

_NOISY_OUTPUTS = 16  # roundings
_MOST_NOISE = 0.05  # a gradient that is further off is of no use, whatever the cause


def folds_onto_triangle(value: Value, differences: Differences, claim: Claim) -> bool:
    """Tell whether the function ignores one triangle of a matrix, and the gradient is right for symmetric changes."""
    shape = value.array.shape
    if value.pattern or len(shape) < 2 or shape[-1] != shape[-2] or shape[-1] < 2:
        return False
    noise = value.shaped(signed_noise(3, value.flat.shape) * differences.sizes().min())
    gradient = value.shaped(claim.gradient)
    for half, other_half in ((np.triu(noise, 1), np.tril(gradient, -1)), (np.tril(noise, -1), np.triu(gradient, 1))):
        move = differences.precision.steps[0] * replace(value, array=half).flat
        if other_half.any() and not differences.changes(move).any():
            symmetric = replace(value, array=noise + noise.conj().swapaxes(-1, -2))
            # The sign of an eigenvector may jump at this very point.
            has_jump = not differences.careful(symmetric.flat, differences.precision.steps[0]).is_smooth
            return has_jump or agrees_along(differences, claim, symmetric.flat)
    return False


def find_ambiguity(
    judged: BoundFunction, name: str, mismatch: Mismatch, is_wrong: Callable[[BoundFunction], bool]
) -> Doubt | None:
    """Return the doubt that a mismatch comes down to, if any. `is_wrong` judges the input's gradient in a like call."""
    if not np.isfinite(mismatch.claimed):
        return None
    # The middle one of three equal values stays where it is, whichever of them moves and in either direction.
    if abs(mismatch.slope.value) <= mismatch.slope.error and not is_wrong(with_ties_broken(judged)):
        return Doubt(TIE, mismatch.index)
    # The phase of an eigenvector is arbitrary, and its gradient is for the losses that ignore it.
    may_have_phase = judged.values[name].array.ndim >= 2 and any(value.is_complex for value in judged.outputs.values())
    if may_have_phase and mismatch.claimed != 0 and not is_wrong(_ignoring_phase(judged)):
        return Doubt(PHASE, mismatch.index)
    return None


def is_rounding_noise(judged: BoundFunction, reference: BoundFunction, name: str, mismatch: Mismatch) -> bool:
    """Tell whether an element is a little too large here and too small nearby, compared with a wider reference's.

    That comes of a cancellation within the function, as in `1 - p` for a tiny `p`, which a shake of the inputs by a few
    roundings does not show. A wrong formula errs to the same side throughout, and a coarse backward leaves
    the outputs exact.
    """

    def relative_error(factor: float) -> float:
        narrow = judged.moved({key: factor * judged.values[key].array for key in judged.inputs})
        wide = reference.moved({key: narrow.values[key].array for key in judged.inputs})
        actual, expected = (flat_gradient(it.gradients, name, it.values[name])[mismatch.index] for it in (narrow, wide))
        return float(actual / expected - 1)

    if mismatch.index is None or reference.precision.epsilon >= judged.precision.epsilon:
        return False
    if output_error(judged, reference) < _NOISY_OUTPUTS * judged.precision.epsilon:
        return False
    try:
        here = relative_error(1)
        nearby = (relative_error(1 + step / 97) for step in range(-8, 9) if step)
        is_off = judged.precision.tolerance / 2 < abs(here) < _MOST_NOISE
        return is_off and any(-_MOST_NOISE < error * np.sign(here) < -abs(here) / 4 for error in nearby)
    except Exception:  # it has left the function's domain
        return False


def with_ties_broken(judged: BoundFunction) -> BoundFunction:
    """Return the function at a point nearby, where no two inputs are equal and none is zero."""
    share = max(1e-3, 16 * judged.precision.epsilon)
    arrays = {}
    for seed, name in enumerate(judged.inputs):
        array = judged.values[name].array
        sizes = np.abs(np.nan_to_num(array, posinf=0, neginf=0))
        sizes = np.maximum(sizes, min(sizes.max(initial=0), 1) or 1)
        arrays[name] = array + share * sizes * np.random.RandomState(seed).uniform(-1, 1, array.shape)
    return judged.moved(arrays)


def is_only_masked(judged: BoundFunction) -> bool:
    """Tell whether the outputs that are not finite come from a mask, which spoils no gradient as a pole does.

    A mask gives minus infinity whatever the inputs are. A product with infinity would change its sign with theirs.
    """
    outputs = joined(judged.outputs.values())
    is_masked = ~np.isfinite(outputs)

    def masked_outputs(sign: int) -> Array:
        arrays = {}
        for name in judged.inputs:
            array = judged.values[name].array
            arrays[name] = np.where(np.isfinite(array), sign * abs(signed_noise(0, array.shape)) / 2, array)
        return np.asarray(joined(judged.moved(arrays).outputs.values())[is_masked])

    try:
        stays = np.isneginf(outputs[is_masked]).all() and np.isneginf(masked_outputs(1)).all()
        return bool(stays and not np.isposinf(masked_outputs(-1)).any())
    except Exception:  # it has left the function's domain
        return False


def _ignoring_phase(judged: BoundFunction) -> BoundFunction:
    """Return the function with output gradients that lie along the outputs, as those of a sum of squares do."""
    grad_outputs = {name: value.array.real * judged.outputs[name].array for name, value in judged.grad_outputs.items()}
    return replace(judged, given_grad_outputs=grad_outputs)
