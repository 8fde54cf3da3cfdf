"""`probe --jacobian` and `--repro`, on the real Paddle and the small OpTest of `examples/`."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT
from paddle_python import PADDLE_PYTHON, needs_paddle

pytestmark = needs_paddle

TESTS = """\
import numpy as np
import paddle
from op_test import OpTest

FACTOR = 2

class Square(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(context, gradient):
        return FACTOR * context.saved_tensor()[0].detach() * gradient

class Doubling(paddle.autograd.PyLayer):
    forward = staticmethod(lambda context, x: x * 3)
    backward = staticmethod(lambda context, gradient: gradient * 2)

def cross_wrapper(x, y):
    return paddle._C_ops.cross(x, y, 1)

def make(op_type, api, checked=None, outputs=None, grads=None, **shapes):
    class Test(OpTest):
        def setUp(self):
            self.op_type, self.python_api = op_type, api
            self.inputs = {name: np.random.rand(*shape) for name, shape in shapes.items()}
            self.outputs = outputs

        def test_grad(self):
            self.check_grad(checked or ["X"], "Out", user_defined_grads=grads)

    return Test

TestCross = make("cross", cross_wrapper, X=(40, 3), Y=(40, 3))
TestSquare = make("square", Square.apply, X=(30, 50))
TestUnstack = make("unstack", lambda x: paddle.unstack(x), X=(2, 9))
TestShift = make("shift", lambda x, y: x + (2 * y if x.stop_gradient else y), ["X", "Y"], X=(5,), Y=(5,))
TestSample = make("sample", paddle.nn.functional.grid_sample, ["X", "Grid"], X=(1, 1, 3, 3), Grid=(1, 2, 2, 2))
TestTanh = make("tanh", paddle.tanh, X=(5,))
TestLabel = make("label", lambda x, label: x * label.detach(), X=(5,), Label=(5,))
TestAuxiliary = make("auxiliary", lambda x: (x.exp(), Doubling.apply(x)), outputs={"Out": 0, "Aux": 0}, X=(5,))
TestDesigned = make("designed", Doubling.apply, grads=[np.full(5, 2 / 5)], X=(5,))
TestUndesigned = make("undesigned", Doubling.apply, grads=[np.full(5, 3 / 5)], X=(5,))
TestBroken = make("broken", paddle.matmul, X=(2, 3), Y=(2, 3))
TestLegacy = make("legacy", None, X=(5,))
"""


def run(folder, *args):
    command = [sys.executable, "-m", "no_grad_lint", *args, "--no-cache"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tree")
    shutil.copytree(ROOT / "examples", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("test_*"))
    (folder / "test_ops.py").write_text(TESTS)
    (folder / "paddle/phi/kernels/cpu").mkdir(parents=True)
    (folder / "paddle/phi/kernels/cross_grad_kernel.h").write_text("void CrossGradKernel(int x);\nnamespace a {}\n")
    (folder / "paddle/phi/kernels/cpu/cross_grad_kernel.cc").write_text("void CrossGradKernel(int x) {}\n")
    return folder


def probe(tree, *args):
    return run(tree, "probe", "test_ops.py", "--jacobian", "--python", PADDLE_PYTHON, *args)


@pytest.fixture(scope="module")
def report(tree):
    done = probe(tree, "--format", "json", "--repro", "found")
    assert done.returncode == 1, done.stderr
    (tree / "report.json").write_text(done.stdout)
    return json.loads(done.stdout)


def failures(report):
    return {(each["op_type"], each["trial"], each["verdict"]) for each in report["results"] if "command" in each}


def fault(report, op_type):
    return next(each for each in report["faults"] if each["op_type"] == op_type)


def test_the_faults_are_found_and_nothing_else(report):
    assert failures(report) == {
        ("cross", "frozen", "crash"),
        ("sample", "frozen", "crash"),
        ("shift", "frozen", "wrong-gradient"),
        ("square", "second", "wrong-gradient"),
        ("undesigned", "first", "wrong-gradient"),
        ("unstack", "output", "crash"),
    }
    assert [(each["op_type"], len(each["results"])) for each in report["faults"]] == [
        ("cross", 2),
        ("sample", 1),
        ("shift", 1),
        ("square", 1),
        ("undesigned", 1),
        ("unstack", 2),
    ]


def test_what_a_test_does_not_mean_to_differentiate_is_left_alone(report):
    first = {each["op_type"]: each["verdict"] for each in report["results"] if each["trial"] == "first"}
    assert [first[op] for op in ("tanh", "label", "auxiliary", "designed")] == ["ok", "ok", "ok", "inconclusive"]


def test_ops_left_out_have_their_reasons(report):
    reasons = {each["op_type"]: each["reason"] for each in report["left_out"]}
    assert reasons.pop("broken").startswith("it fails as written: ValueError")
    assert reasons == {"legacy": "its test has no `python_api`"}


@pytest.mark.parametrize(
    ("op_type", "words"),
    [("cross", "Segmentation"), ("sample", "Segmentation"), ("square", "x gets no"), ("shift", "Not equal")],
)
def test_a_script_is_small_and_fails_by_itself(tree, report, tmp_path, op_type, words):
    script = (tree / fault(report, op_type)["script"]).read_text()
    assert len(script) < 1800 and "_C_ops" not in script
    (tmp_path / "alone.py").write_text(script)
    done = subprocess.run([PADDLE_PYTHON, tmp_path / "alone.py"], capture_output=True, text=True)
    assert done.returncode != 0 and words in done.stdout + done.stderr


def test_a_script_and_its_regression_test_pass_once_the_fault_is_mended(tree, report):
    found = fault(report, "square")
    test = report["results"][found["results"][0]]["regression_test"]
    mended = ((tree / found["script"]).read_text() + test + "unittest.main()").replace(".detach()", "")
    done = subprocess.run([PADDLE_PYTHON, "-I", "-c", mended], capture_output=True, text=True)
    assert done.returncode == 0 and "Ran 1 test" in done.stderr


def test_the_issue_has_the_version_the_kernel_and_its_source(tree, report):
    text = (tree / fault(report, "cross")["issue"]).read_text()
    assert f"- Paddle: {report['paddle']}\n- Kernel: `phi::CrossGradKernel`\n" in text
    assert "- Source: `paddle/phi/kernels/cpu/cross_grad_kernel.cc`\n" in text
    assert "out = paddle.cross(x, y, axis=1)" in text


def test_the_command_repeats_one_trial(tree, report):
    command = report["results"][fault(report, "square")["results"][0]]["command"]
    again = json.loads(run(tree, *shlex.split(command)[1:], "--format", "json").stdout)
    assert [(each["trial"], each["verdict"]) for each in again["results"]] == [("second", "wrong-gradient")]


def test_order_one_and_known_failures(tree, report):
    done = probe(tree, "--op", "square", "--op", "shift", "--order", "1", "--known", "report.json")
    assert done.returncode == 0 and "2 ops: 1 accepted as known, 1 verified." in done.stdout
    assert done.stdout.splitlines()[0].split() == ["op", "classes", "first", "frozen"]


def test_plain_probe_on_the_examples(tmp_path):
    done = run(tmp_path, "probe", ROOT / "examples", "--python", PADDLE_PYTHON, "--format", "json", "--repro", "found")
    found = {(each["op_type"], each["verdict"]) for each in json.loads(done.stdout)["results"] if each["input"]}
    assert (done.returncode, found) == (1, {("cross", "crash"), ("dot", "ok"), ("kron", "ok")})
    assert sorted(os.listdir(tmp_path / "found")) == ["cross-exclude-crash.md", "cross-exclude-crash.py"]
