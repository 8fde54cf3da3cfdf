"""The parts of the checker that need no Paddle: the numerics, the processes, and the reading of errors."""

import contextlib
import itertools
import math
import os
import signal

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from no_grad_lint.gradcheck import diagnosis, isolation, trials
from no_grad_lint.gradcheck.numerics.comparison import compare
from no_grad_lint.gradcheck.numerics.differences import Differences, signed_noise
from no_grad_lint.gradcheck.numerics.elements import Claim
from no_grad_lint.gradcheck.numerics.findings import Doubt, Mismatch
from no_grad_lint.gradcheck.numerics.precision import FLOAT64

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
    grad_outputs = signed_noise(0, point.shape)
    gradient = grad_outputs * derivative
    with np.errstate(all="ignore"):
        return compare(
            Differences(function, point, grad_outputs, FLOAT64), Claim(gradient, FLOAT64.allowance(gradient))
        )


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.sampled_from(FUNCTIONS), st.lists(st.floats(-1e9, 1e9) | st.floats(-3, 3), min_size=1, max_size=5))
@example(FUNCTIONS[0], [5e-324])
@example(FUNCTIONS[7], [-1.0, 2566596.9870183873])
@example(FUNCTIONS[7], [0.5, 1.5723558340721926])
@example(FUNCTIONS[7], [-7448797.379183259, -22964.730466233817])
@example(FUNCTIONS[8], [-10.639232027311959, -15.264425460446125])
def test_a_right_gradient_is_never_called_wrong(pair, values):
    point = np.array(values)
    with np.errstate(all="ignore"):
        derivative = pair[1](point)
        assume(np.isfinite([pair[0](point), derivative]).all())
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


@pytest.mark.parametrize(
    ("function", "kind"),
    [(np.square, Mismatch), (np.abs, Mismatch), (np.cbrt, Doubt), (np.sqrt, Doubt), (np.sign, Doubt)],
)
def test_a_nan_is_wrong_wherever_the_slopes_are_bounded(function, kind):
    assert isinstance(finding(function, np.zeros(1), np.array([np.nan])), kind)


def test_inputs_are_frozen_alone_and_all_but_each():
    frozen = [trial.frozen for trial in trials.plan("abc", ["out"]) if trial.name == "frozen"]
    assert frozen == [("a",), ("b",), ("c",), ("b", "c"), ("a", "c"), ("a", "b")]


@pytest.mark.parametrize("count", [2, 3, 12, 13, 16, 17, 40, 200])
def test_each_input_is_frozen_while_each_other_is_not(count):
    names = [f"x{number}" for number in range(count)]
    frozen = [set(trial.frozen) for trial in trials.plan(names, ["out"]) if trial.name == "frozen"]
    assert all(any(a in each and b not in each for each in frozen) for a, b in itertools.permutations(names, 2))
    assert len(frozen) <= 2 * trials.MOST_VARIED + 2 * math.ceil(math.log2(count))


def test_a_trial_is_named_by_the_shorter_list_and_known_by_its_frozen_inputs():
    *_, last = (
        trial for trial in trials.plan(["x", "weight", "scale", "shift", "b"], ["out"]) if trial.name == "frozen"
    )
    assert (str(last), last.condition) == ("frozen (only b trainable)", "x, weight, scale, shift frozen")


def test_a_function_that_bends_is_cleared_by_its_projections_but_a_kink_is_not():
    calls, point = [], np.linspace(1, 2, 300)
    assert finding(lambda x: calls.append(1) or x + 1e4 * (x - point) ** 2, point, np.ones(300)) is None
    assert len(calls) < 20
    assert isinstance(finding(lambda x: x + abs(x - 1), np.array([1.0, 2.0]), np.array([1.0, 2.0])), Doubt)


def test_work_goes_on_after_a_death_and_its_log_is_capped():
    def work(item):
        if item == "die":
            isolation.note("so far")
            print("x" * 5_000_000, "the end")
            os.kill(os.getpid(), signal.SIGKILL)
        return item

    with contextlib.closing(isolation.Worker(work)) as worker:
        before, death, after = (worker.ask(item, timeout=60) for item in ["a", "die", "b"])
    assert (before, death.status, death.note, after) == ("a", -signal.SIGKILL, "so far", "b")
    assert len(death.log) == isolation.MAX_LOG and death.log.endswith("the end\n")


def test_a_hang_that_keeps_printing_is_given_up_on():
    def work(item):
        while True:
            print("still here")

    assert isolation.Worker(work).ask(None, timeout=0.5).status is None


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


IN_PADDLE = " (at /paddle/paddle/phi/core/kernel_factory.cc:276)"


@pytest.mark.parametrize(
    ("message", "is_denial"),
    [
        ("(Unavailable) The Op foo_grad doesn't have any grad op." + IN_PADDLE, True),
        ("(Unavailable) The Op foo_grad doesn't have any gradop." + IN_PADDLE, True),
        ("(NotFound) The kernel `foo_double_grad` is not registered." + IN_PADDLE, True),
        ("(InvalidArgument) Foo op grad grad only supports bar." + IN_PADDLE, True),
        ("(InvalidArgument) foo_double_grad only support reduce = 'add' yet" + IN_PADDLE, True),
        ("(NotFound) The kernel `fill` is not registered." + IN_PADDLE, False),
        ("(InvalidArgument) Unable to fill empty grad inputs due to empty GradSlotMeta" + IN_PADDLE, False),
        ("(External) TypeError: gradients in a list are not supported" + IN_PADDLE, False),
        ("(Unimplemented) This gradient is not supported. (at /home/me/my_op.cc:12)", False),
    ],
)
def test_only_paddles_own_word_denies_a_derivative(message, is_denial):
    assert diagnosis.denies_derivative(message) is is_denial
