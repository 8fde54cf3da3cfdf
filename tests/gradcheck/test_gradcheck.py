"""`assert_gradients`, on the real Paddle: a fault for each trial, and a trap of each kind."""

import json
import re
import sys

import pytest
from conftest import FIXTURES, ROOT
from paddle_python import in_paddle, needs_paddle, plug_in_folder  # noqa: F401

pytestmark = needs_paddle


@pytest.fixture(scope="module")
def cases():
    # glibc's cache of small blocks leaves random words in fresh memory, which a report may name in place of the poison.
    done = in_paddle(FIXTURES / "gradients" / "run_cases.py", GLIBC_TUNABLES="glibc.malloc.tcache_count=0")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_right_gradients_pass_in_silence(cases):
    sound = {name: said for name, said in cases["said"].items() if name.startswith("sound")}
    assert len(sound) > 20 and sound == {name: ["passed", ""] for name in sound}


@pytest.mark.parametrize("takes", ["any", "only", "inside"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_small_error_is_found_in_each_dtype_whatever_the_reference(cases, dtype, takes):
    verdict, report = cases["said"][f"off in {dtype}, {takes}"]
    assert verdict == "failed" and "wrong-gradient: first" in report


@pytest.mark.parametrize(
    ("name", "heading", "detail"),
    [
        ("one element", "wrong-gradient: first", "the gradient at args[0][70, 31] is"),
        ("one float32 element", "wrong-gradient: first", "but differences give"),
        ("faint in float32", "wrong-gradient: first", "but differences give"),
        ("faint in float64", "wrong-gradient: first", "but differences give"),
        ("beside half precision", "wrong-gradient: first", "the gradient at args[0]["),
        ("one term of a float32 mean", "wrong-gradient: first", "but differences give"),
        ("nan beside an infinite output", "wrong-gradient: first", "at x[1] is nan"),
        ("only nan", "wrong-gradient: first", "at x[0, 0] is nan"),
        ("unwritten", "wrong-gradient: first", "e+16"),
        ("attributes", "wrong-gradient: first", "at p['w']["),
        ("deque", "wrong-gradient: first", "at p[0]["),
        ("weight", "wrong-gradient: first", "the gradient at weight["),
        ("weight of a method", "wrong-gradient: first", "weight gets no gradient"),
        ("weight of an argument", "wrong-gradient: first", "the gradient at model.weight["),
        ("frozen weight", "wrong-gradient: frozen (weight)", "the gradient at x["),
        ("mapping", "wrong-gradient: first", "at p['w']["),
        ("read-only mapping", "wrong-gradient: first", "at p['w']["),
        ("named tuple", "wrong-gradient: first", "at p[0]["),
        ("dataclass", "wrong-gradient: first", "at p.w["),
        ("dropout", "wrong-gradient: first", "but differences give"),
        ("tiny", "wrong-gradient: first", "e-30"),
        ("tiny and frozen", "wrong-gradient: frozen (y)", "e-12"),
        ("strided", "wrong-gradient: first", "but differences give"),
        ("nan at a kink", "wrong-gradient: first", "at args[0][1] is nan"),
        ("nan where flat", "wrong-gradient: first", "at x[1] is nan"),
        ("beside a nan output", "wrong-gradient: first", "at x[1] is"),
        ("no backward", "error: first", "NotImplementedError"),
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
        ("einsum", "wrong-gradient: first", "e+127"),  # it is partly never written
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
    ("name", "reason"),
    [
        ("kink", "a kink or a jump, at args[0][0]"),
        ("kink at second order", "a kink"),
        ("symmetric kink", "a kink or a jump, at x[0]"),
        ("tie", "a tie"),
        ("saturated", "a rounding of the inputs"),
        ("ill-conditioned", "inconclusive: first"),
        ("rounding inside", "inconclusive: first"),
        ("large", "a staircase"),
        ("cancelling", "a staircase"),
        ("straight through", "a staircase"),
        ("triangle", "reads one triangle"),
        ("phase", "phase"),
        ("edge", "a slope that is not bounded"),
        ("some nan outputs", "not finite in 1 of 2 outputs"),
        ("closed over a spent graph", "closes over tensors that want a gradient"),
        ("closed over", "closes over tensors that want a gradient"),
        ("closed over at second order", "closes over tensors that want a gradient"),
    ],
)
def test_a_pass_that_left_something_out_says_what(cases, name, reason):
    ending, warning = cases["said"][name]
    assert ending == "passed" and reason in warning


@pytest.mark.parametrize(
    ("name", "derivative", "reason"),
    [
        ("no second", "second derivative", "unsupported: second"),
        ("no graph", "gradient", "no input gets a gradient"),
        ("never finite", "gradient", "no output is finite"),
        ("only kinks", "gradient", "a kink"),
        ("unseeded", "gradient", "randomness"),
    ],
)
def test_verifying_nothing_is_no_pass(cases, name, derivative, reason):
    ending, report = cases["said"][name]
    assert ending == "failed" and report.startswith(f"nothing of the {derivative} of") and reason in report


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("tiny beside large", "args[0] has no element that differences can judge at these values: lost precision"),
        ("lost graph", "out[1] depends on the inputs, but has no graph"),
    ],
)
def test_a_whole_input_or_output_that_is_left_out_is_no_pass(cases, name, reason):
    ending, report = cases["said"][name]
    assert ending == "failed" and reason in report and "To leave it out" in report


def test_the_owner_of_a_model_has_control():
    done = in_paddle(FIXTURES / "gradients" / "control.py")
    assert done.returncode == 0 and "Ran 19 tests" in done.stderr, done.stderr


def test_a_saturated_kernel_is_not_blamed(cases):
    assert [said[0] for name, said in cases["said"].items() if name.startswith("confident")] == ["passed"] * 4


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
        self.assertRaisesRegex(ValueError, "order must be", assert_gradients, paddle.abs, X, order=4)
        self.assertRaisesRegex(TypeError, "the function to check", assert_gradients, X, X)

unittest.main()
"""


def test_under_unittest_a_crash_is_one_failure():
    report = in_paddle("-c", UNDER_UNITTEST).stderr
    assert report.count("Ran 3 tests") == 1 and "FAIL: test_a_crash" in report and "FAILED (failures=1)" in report


def test_what_the_process_did_earlier_fails_no_right_gradient():
    done = in_paddle(FIXTURES / "gradients" / "after_other_work.py")
    assert done.returncode == 0 and "Ran 8 tests" in done.stderr, done.stderr


def test_on_a_device_its_own_gradient_is_judged_and_the_caller_keeps_its_state(plug_in_folder):  # noqa: F811
    done = in_paddle(FIXTURES / "gradients" / "on_device.py", CUSTOM_DEVICE_ROOT=str(plug_in_folder))
    assert done.returncode == 0 and "Ran 6 tests" in done.stderr, done.stderr


HARNESS_THAT_WANTS_A_CHECK = """
    def _check_grad_helper(self):
        type(self).has_check = True

    @classmethod
    def tearDownClass(cls):
        assert cls.has_check
"""


@needs_paddle
@pytest.mark.parametrize(
    ("api", "fault"), [("paddle.dot", None), ("lambda x, y: x * y.detach() + y", "wrong-gradient")]
)
def test_the_replacement_that_a_finding_offers_runs_as_pasted(project, api, fault):
    call = 'self.check_grad(["X"], "Out", {"Y"})'
    source = (
        "import unittest\nimport numpy as np\nimport paddle\nfrom op_test import OpTest\n"
        "class TestDot(OpTest):\n    def setUp(self):\n        self.op_type = 'dot'\n"
        f"        self.python_api = {api}\n        self.inputs = {{'X': np.arange(3.0), 'Y': np.ones(3)}}\n"
        f"    def test_without_y(self):\n        {call}\nunittest.main()\n"
    )
    harness = (ROOT / "examples/op_test.py").read_text() + HARNESS_THAT_WANTS_A_CHECK
    report = project.write({"op_test.py": harness, "test_dot.py": source}).run("test_dot.py").out
    snippet = re.search(r"test_dot.py:11:14, with:\n    (.*)\n    (.*)\n", report).groups()
    project.write({"test_dot.py": source.replace(call, "\n        ".join(snippet))})
    assert project.codes(".") == []
    (op,) = project.run("audit", ".", "--format", "json").json["ops"]
    assert {cell["input"]: cell["status"] for cell in op["cells"]} == {"X": "checked", "Y": "checked"}
    ran = in_paddle("test_dot.py")
    assert (ran.returncode == 0) if fault is None else (fault in ran.stderr), ran.stderr
