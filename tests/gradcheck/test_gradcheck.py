"""`assert_gradients`, on the real Paddle: a fault for each trial, and a trap of each kind."""

import json
import os
import re
import subprocess
import sys

import pytest
from conftest import FIXTURES, ROOT
from paddle_python import PADDLE_PYTHON, needs_paddle

pytestmark = needs_paddle


def in_paddle(*args):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(FIXTURES / "gradients")])}
    # Paddle leaves part of einsum's gradient unwritten, and that memory may hold the right values from an earlier call.
    environment["MALLOC_PERTURB_"] = "165"
    return subprocess.run([PADDLE_PYTHON, "-B", *args], env=environment, capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="module")
def cases():
    done = in_paddle(FIXTURES / "gradients" / "run_cases.py")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    "name",
    [
        "sound",
        "constant output",
        *(f"sound {each}" for each in ("complex", "float32", "in place", "sparse rows", "repeated output", "nested")),
    ],
)
def test_a_right_gradient_passes_in_silence(cases, name):
    assert cases["said"][name] == ["passed", ""]


@pytest.mark.parametrize(
    ("name", "heading", "detail"),
    [
        ("one element", "wrong-gradient: first", "the gradient at args[0][70, 31] is"),
        ("mean output gradient", "wrong-gradient: first", "but differences give"),
        ("shape", "wrong-gradient: first", "has the shape [6], not [2, 3]"),
        ("dtype", "wrong-gradient: first", "has the dtype float32, not float64"),
        ("nan", "wrong-gradient: first", "at args[0][1, 2] is nan"),
        ("absent", "wrong-gradient: first", "y gets no gradient"),
        ("no conjugate", "wrong-gradient: first", "but differences give"),
        ("float32 only", "wrong-gradient: first", "but differences give"),
        ("float32 kernel", "wrong-gradient: first", "but differences give"),
        ("beside a kink", "wrong-gradient: first", "at args[0][3] is 0,"),
        ("frozen value", "wrong-gradient: frozen (args[1])", "but with nothing frozen it is"),
        ("frozen crash", "crash: frozen (args[0])", "Segmentation fault"),
        ("hang", "timeout: first", "no result within 3 s"),
        ("output", "wrong-gradient: output (only out[0] used)", "with zeros for the other outputs"),
        ("second", "wrong-gradient: second", "args[0] gets no gradient"),
        ("second by weights", "wrong-gradient: second", "out@GRAD gets no gradient"),
        ("second frozen", "wrong-gradient: second-frozen (args[1])", "out@GRAD gets no gradient"),
        ("einsum", "wrong-gradient: first", "the gradient at args[1]["),
        ("prod", "wrong-gradient: first", "at x[1] is nan"),
        ("matmul", "error: frozen (x)", "crash: frozen (y)\n    Segmentation fault in phi::MatmulGradKernel"),
        ("unstack", "crash: output (only out[0] used); output (only out[1] used)", "unstack_grad"),
    ],
)
def test_a_fault_is_found_by_its_trial(cases, name, heading, detail):
    verdict, report = cases["said"][name]
    assert (verdict, report.splitlines()[1].strip()) == ("failed", heading)
    assert detail in report


def test_both_values_are_given(cases):
    actual, expected = re.search(r"is (\S+), but differences give (\S+)", cases["said"]["one element"][1]).groups()
    assert float(actual) / float(expected) == pytest.approx(1.01, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "verdict", "reason"),
    [
        ("kink", "inconclusive", "a kink"),
        ("tie", "inconclusive", "a tie"),
        ("random", "inconclusive", "randomness"),
        ("large", "inconclusive", "lost precision"),
        ("cancelling", "inconclusive", "a staircase"),
        ("straight through", "inconclusive", "a staircase"),
        ("triangle", "inconclusive", "reads one triangle"),
        ("phase", "inconclusive", "phase"),
        ("edge", "inconclusive", "the edge of the function's domain"),
        ("float32 sound", "ok", "in float32 only"),
        ("no backward", "unsupported", "no backward"),
        ("no second", "unsupported", "doesn't have any grad op"),
    ],
)
def test_a_trap_passes_with_a_warning(cases, name, verdict, reason):
    ending, warning = cases["said"][name]
    assert ending == "passed" and f"  {verdict}: " in warning and reason in warning


def test_a_function_that_fails_by_itself_is_no_pass(cases):
    verdict, report = cases["said"]["forward"]
    assert verdict == "failed" and "cannot be checked with these arguments: ValueError" in report


def test_nothing_of_the_linter_is_imported(cases):
    packages = {name.partition(".")[0] for name in cases["imported"]} - sys.stdlib_module_names
    assert packages - {"numpy", "paddle"} == {"no_grad_lint"}
    assert {name.split(".")[1] for name in cases["imported"] if name.startswith("no_grad_lint.")} == {"gradcheck"}


UNDER_UNITTEST = """
import unittest, paddle
from layers import CASES, X
from no_grad_lint.gradcheck import assert_gradients

class Test(unittest.TestCase):
    def test_a_crash(self):
        assert_gradients(CASES["frozen crash"][0], X, X)

    def test_b_static_mode_and_keywords(self):
        paddle.enable_static()
        assert_gradients(paddle.sum, x=X, axis=1, order=2)
        self.assertFalse(paddle.in_dynamic_mode())

    def test_c_misuse(self):
        self.assertRaisesRegex(ValueError, "nothing to differentiate", assert_gradients, paddle.abs, [1.0])
        self.assertRaisesRegex(ValueError, "order must be", assert_gradients, paddle.abs, X, order=3)
        self.assertRaisesRegex(TypeError, "the function to check", assert_gradients, X, X)

unittest.main()
"""


def test_under_unittest_a_crash_is_one_failure():
    report = in_paddle("-c", UNDER_UNITTEST).stderr
    assert report.count("Ran 3 tests") == 1 and "FAIL: test_a_crash" in report and "FAILED (failures=1)" in report
