"""The parts of the checker that need no Paddle: the numerics, the processes, and the reading of errors."""

import os
import signal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from no_grad_lint.gradcheck import diagnosis, isolation, schedule
from no_grad_lint.gradcheck.comparison import Doubt, Mismatch, compare
from no_grad_lint.gradcheck.differences import DOUBLE, Differences, signed_noise

# Each with a derivative that is right wherever there is one.
FUNCTIONS = [
    (np.sin, np.cos),
    (np.exp, np.exp),
    (np.abs, np.sign),
    (np.floor, np.zeros_like),
    (np.log, np.reciprocal),
    (np.reciprocal, lambda x: -1 / x**2),
    (lambda x: np.maximum(x, 1), lambda x: 1.0 * (x >= 1)),
    (lambda x: np.sin(x) + 1e10 - 1e10, np.cos),
    (lambda x: np.tanh(x.astype("float32")).astype("float64"), lambda x: 1 - np.tanh(x) ** 2),
]


def finding(function, point, derivative):
    weights = signed_noise(0, point.shape)
    with np.errstate(all="ignore"):
        return compare(Differences(function, point, weights, DOUBLE), weights * derivative)


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.sampled_from(FUNCTIONS), st.lists(st.floats(-1e9, 1e9) | st.floats(-3, 3), min_size=1, max_size=5))
def test_a_right_gradient_is_never_called_wrong(pair, values):
    point = np.array(values)
    with np.errstate(all="ignore"):
        derivative = pair[1](point)
    assert not isinstance(finding(pair[0], point, derivative), Mismatch)


@pytest.mark.parametrize("size", [5, 300, 50_000])
def test_the_most_wrong_element_is_named(size):
    point = np.linspace(1, 2, size)
    derivative = 2 * point
    derivative[[1, size - 2]] += [0.1, 3]
    found = finding(np.square, point, derivative)
    assert found.index == size - 2
    assert found.slope.value == pytest.approx(2 * point[size - 2] * signed_noise(0, point.shape)[size - 2])


def test_the_cost_of_a_pass_does_not_grow_with_the_size():
    def evaluations(size):
        calls, point = [], np.linspace(1, 2, size)
        assert finding(lambda x: calls.append(1) or x**2, point, 2 * point) is None
        return len(calls)

    assert evaluations(10) == evaluations(100_000) == 5


def test_a_nan_is_wrong_only_where_the_slope_is_not_zero():
    nan = np.array([np.nan])
    assert isinstance(finding(np.square, np.ones(1), nan), Mismatch)
    assert isinstance(finding(np.square, np.zeros(1), nan), Doubt)


def test_inputs_are_frozen_alone_and_all_but_each():
    frozen = [trial.frozen for trial in schedule.plan("abc", ["out"]) if trial.name == "frozen"]
    assert frozen == [("a",), ("b",), ("c",), ("b", "c"), ("a", "c"), ("a", "b")]


def test_work_goes_on_after_a_death_and_its_log_is_capped():
    def work(item):
        if item == "die":
            isolation.note("so far")
            print("x" * 5_000_000, "the end")
            os.kill(os.getpid(), signal.SIGKILL)
        return item

    before, death, after = isolation.each(["a", "die", "b"], work, timeout=60)
    assert (before, death.status, death.note, after) == ("a", -signal.SIGKILL, "so far", "b")
    assert len(death.log) == isolation.MAX_LOG and death.log.endswith("the end\n")


def test_a_hang_that_keeps_printing_is_given_up_on():
    def work(item):
        while True:
            print("still here")

    (death,) = isolation.each([None], work, timeout=0.5)
    assert death.status is None


STACK = """
0   egr::Grad(std::vector<paddle::Tensor> const&)
1   FooGradNode::operator()(bool, bool)
2   void phi::FooGradKernel<double, phi::CPUContext>(phi::CPUContext const&)
3   double* phi::DeviceContext::Alloc<double>(phi::TensorBase*) const
4   common::enforce::EnforceNotMet::EnforceNotMet(char const*, int)

InvalidArgumentError: The tensor is null.
"""


def test_an_error_has_its_kernel_and_its_own_words():
    outcome = diagnosis.of_error(ValueError(STACK))
    assert (outcome.kernel, outcome.detail) == (
        "phi::FooGradKernel",
        "ValueError: InvalidArgumentError: The tensor is null.",
    )


@pytest.mark.parametrize(
    ("message", "is_denial"),
    [
        ("The Op foo_grad doesn't have any grad op.", True),
        ("(NotFound) The kernel `foo_double_grad` is not registered.", True),
        ("Foo op grad grad only supports bar.", True),
        ("foo_double_grad only support reduce = 'add' yet", True),
        ("(NotFound) The kernel `fill` is not registered.", False),
        ("Unable to fill empty grad inputs due to empty GradSlotMeta", False),
    ],
)
def test_a_missing_derivative_is_told_from_a_failing_one(message, is_denial):
    assert diagnosis.denies_derivative(message) is is_denial
