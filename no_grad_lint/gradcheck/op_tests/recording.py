"""Makes a sample of a test's call of its API, with the outputs that the test means to differentiate."""

from __future__ import annotations

import contextlib
import inspect
import unittest
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import paddle

from no_grad_lint.gradcheck.op_tests.legacy_op import call_of_op
from no_grad_lint.gradcheck.op_tests.slots import variables
from no_grad_lint.gradcheck.running import nests
from no_grad_lint.gradcheck.running.sample import Sample, by_key, float_outputs
from no_grad_lint.gradcheck.running.settings import CPU
from no_grad_lint.gradcheck.running.signatures import Arguments
from no_grad_lint.gradcheck.running.values import Value


@dataclass(frozen=True)
class Recording:
    """A call on the CPU, in the test's own dtypes."""

    sample: Sample
    named_outputs: Collection[str] | None  # those that the test's checks name; None for all

    def prepare(self, wanted_inputs: Collection[str], device: str, dtype: str | None = None) -> Sample:
        """Return a prepared sample that differentiates some of the inputs. Raises what the function does."""
        inputs = tuple(name for name in self.sample.inputs if name in wanted_inputs)
        if not inputs:
            raise unittest.SkipTest("its `python_api` is given none of the inputs that have a gradient")
        sample = replace(self.sample, inputs=inputs).to(device)
        if dtype is None:
            sample = sample.prepared()
        else:
            sample = _prepare_in(sample, dtype)
        return sample.choosing_outputs(sample.outputs if self.named_outputs is None else self.named_outputs)


def _prepare_in(sample: Sample, dtype: str) -> Sample:
    """Prepare a sample in another dtype. Some ops, such as `batch_norm`, keep all but the first input in float32."""
    try:
        return sample.cast(dtype).prepared()
    except Exception:
        first = sample.inputs[0]
        values = {**sample.cast("float32").values, first: sample.values[first].cast(dtype)}
        with contextlib.suppress(Exception):
            mixed = replace(sample, values=values).prepared()
            if mixed.bound.outputs[mixed.outputs[0]].dtype == dtype:  # or else it was only promoted to float32
                return mixed
        raise


def record(test: Any, output_names: Collection[str]) -> Recording:
    """Have the harness call a test's API, while the CPU is the current device. Raises `SkipTest` if it cannot."""
    if getattr(test, "python_api", None) is None:
        function, arguments = call_of_op(test)
        return Recording(Sample.of(function, arguments, _name_tensors(arguments, test.inputs)), ())

    recorder = _Recorder(test.python_api, test.inputs)
    by_slot = recorder.have_called_by(test, output_names)
    if recorder.sample is None:
        raise unittest.SkipTest("the op has no kernel signature, from which the harness makes the arguments of its API")
    return Recording(recorder.sample, _find_outputs(test, output_names, by_slot, recorder.returned))


class _Recorder:
    """Stands in for a test's API, and keeps its first call."""

    def __init__(self, api: Callable[..., Any], inputs: Any) -> None:
        self._api = api
        self._inputs = inputs
        self.sample: Sample | None = None
        self.returned: Any = None

    def have_called_by(self, test: Any, output_names: Collection[str]) -> Mapping[str, Any]:
        """Return what the API returns, filed under the test's output slots."""

        def stand_in(*args: Any, **keywords: Any) -> Any:
            if self.sample is not None:
                return self._api(*args, **keywords)
            arguments = by_key(args, keywords)
            self.sample = Sample.of(self._api, arguments, _name_tensors(arguments, self._inputs))
            self.returned = self._api(*args, **keywords)
            return self.returned

        with contextlib.suppress(ValueError):  # a built-in has none
            stand_in.__signature__ = inspect.signature(self._api)  # type: ignore[attr-defined]  # the harness goes by it
        test.python_api = stand_in
        try:
            if hasattr(test, "_calc_python_api_output"):
                return test._calc_python_api_output(paddle.CPUPlace()) or {}
            return _call_plainly(test, output_names, stand_in)
        except Exception:
            # Once the arguments are known, only the names of the outputs are lost. The call may yet work on a device.
            if self.sample is None:
                raise
            return {}
        finally:
            test.python_api = self._api


def _call_plainly(test: Any, output_names: Collection[str], api: Callable[..., Any]) -> dict[str, Any]:
    """Call an API for a harness that lacks Paddle's way to do so: with inputs in order, and attributes by name."""
    arguments = []
    for slot, given in test.inputs.items():
        tensors = [paddle.to_tensor(array) for _, _, array in variables({slot: given})]
        arguments.append(tensors if isinstance(given, list) else tensors[0])
    parameters = inspect.signature(api).parameters
    attributes = {key: value for key, value in getattr(test, "attrs", {}).items() if key in parameters}
    returned = api(*arguments, **attributes)
    slots = list(getattr(test, "outputs", None) or ())
    if isinstance(returned, (list, tuple)) and len(returned) == len(slots) > 1:
        return dict(zip(slots, returned))
    return dict.fromkeys(output_names, returned)


def _find_outputs(test: Any, checked: Collection[str], by_slot: Mapping[str, Any], returned: Any) -> set[str]:
    """Translate the names of outputs in the test's checks into those in the sample."""
    names = {id(tensor): name for name, tensor in float_outputs(returned).items()}
    slots = {name: slot for slot, name, _ in variables(getattr(test, "outputs", None))}
    checked_slots = {name if name in by_slot else slots.get(name) for name in checked}
    found = set()
    for slot, nest in by_slot.items():
        if slot not in checked_slots:
            continue
        filed = [names[id(tensor)] for tensor in float_outputs(nest).values() if id(tensor) in names]
        # Given one name, the harness files all that the API returns under it, and differentiates only the first.
        found.update(filed[:1] if slots.get(slot) == slot else filed)
    return found


def _name_tensors(arguments: Arguments, inputs: Any) -> dict[int, str]:
    """Return the test's name for each tensor, by `id`. The harness makes copies, so they are told by their values."""
    unclaimed = {str(name): Value.of_array(array, CPU) for _, name, array in variables(inputs)}
    names: dict[int, str] = {}
    for _, leaf in nests.leaves(arguments):
        if not isinstance(leaf, paddle.Tensor) or id(leaf) in names:
            continue
        given = Value.of_tensor(leaf)
        for name, value in unclaimed.items():
            if value.dtype == given.dtype and np.array_equal(value.array, given.array, equal_nan=value.is_float):
                names[id(leaf)] = name
                del unclaimed[name]
                break
    return names
