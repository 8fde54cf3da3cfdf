"""`probe --vary` and `probe --api`, on the real Paddle."""

import json
import shlex
import shutil
import socket
import subprocess
import sys

import pytest
from conftest import ROOT
from paddle_python import PADDLE_PYTHON, needs_paddle

pytestmark = needs_paddle

TESTS = """\
import os
import numpy as np
import paddle
from op_test import OpTest

class Dense(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        context.is_dense = x.is_contiguous()
        return x * 3

    @staticmethod
    def backward(context, gradient):
        return gradient * (3 if context.is_dense else 4)

def fragile(x):
    return os.abort() if x.ndim == 0 else x * 2

def make(op_type, api, **shapes):
    class Test(OpTest):
        def setUp(self):
            self.op_type, self.python_api = op_type, api
            self.inputs = {name: np.random.rand(*shape) + 0.5 for name, shape in shapes.items()}

        def test_grad(self):
            self.check_grad(list(shapes), "Out")

    return Test

TestProd = make("prod", paddle.prod, X=(3, 4))
TestDense = make("dense", Dense.apply, X=(3, 4))
TestCross = make("cross", paddle.cross, X=(4, 3), Y=(4, 3))
TestFragile = make("fragile", fragile, X=(3,))
TestLog = make("log", paddle.log, X=(3,))
"""

MODULE = '''\
import socket
import paddle
from paddle import tanh

class Halving(paddle.autograd.PyLayer):
    forward = staticmethod(lambda context, x: x * 2)
    backward = staticmethod(lambda context, gradient: gradient * 1)

def double(x):
    """
    >>> from ops import double as twice
    >>> # doctest: +SKIP('a directive that only Paddle knows')
    >>> twice(paddle.to_tensor([1, 2]))
    >>> for size in [3]:
    ...     twice(paddle.rand([size]))
    """
    return Halving.apply(x)

def partly_nan(x):
    """
    >>> partly_nan(paddle.to_tensor([1.0, float("nan")]))
    """
    return Halving.apply(x)

def loss(x, label):
    """
    ```python
    loss(paddle.rand([3]), paddle.rand([3]))
    ```
    """
    return (x * label.detach()).sum()

def product(x):
    """Examples:
        .. code-block:: python

            product(paddle.to_tensor([2.0, 3.0, 4.0]))
    """
    return paddle.prod(x)

def download(x):
    """
    >>> size = socket.create_connection(("127.0.0.1", PORT)) and 3
    >>> download(paddle.rand([size]))
    """
    return x * 2

def bare(x):
    return x

def _private(x):
    """>>> _private(paddle.rand([2]))"""
    return Halving.apply(x)
'''


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tree")
    shutil.copytree(ROOT / "examples", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("test_*"))
    (folder / "test_ops.py").write_text(TESTS)
    return folder


def run(folder, *args):
    command = [sys.executable, "-m", "no_grad_lint", *args, "--no-cache"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)


def probe(tree, *args):
    return run(tree, "probe", *args, "--python", PADDLE_PYTHON)


def failures(report):
    return {(row["op_type"], (row["variant"] or "").partition(":")[0]) for row in report["results"] if "command" in row}


@pytest.fixture(scope="module")
def report(tree):
    done = probe(tree, "test_ops.py", "--vary", "--order", "1", "--format", "json", "--repro", "found")
    assert done.returncode == 1, done.stderr
    (tree / "report.json").write_text(done.stdout)
    return json.loads(done.stdout)


def test_variants_find_faults_but_do_not_repeat_those_of_the_call_as_written(report):
    assert failures(report) == {
        ("prod", "zeros"),
        ("prod", "zero-row"),
        ("prod", "complex"),
        ("dense", "strided"),
        ("cross", ""),
    }


def test_refusals_are_counted_and_a_crash_in_the_forward_is_listed_apart(report):
    assert report["variants"]["tried"] > 50 and report["variants"]["refused"] > 3
    crashes = [(row["op_type"], row["variant"]) for row in report["forward_crashes"]]
    assert crashes == [("fragile", "zero-dim: every tensor is 0-D")]


@pytest.mark.parametrize("op_type", ["prod", "dense"])
def test_a_variants_script_fails_by_itself(tree, report, op_type):
    scripts = [tree / fault["script"] for fault in report["faults"] if fault["op_type"] == op_type]
    assert ["complex" in script.read_text() for script in scripts] == {"prod": [True, False], "dense": [False]}[op_type]
    for script in scripts:
        assert "AssertionError" in subprocess.run([PADDLE_PYTHON, script], capture_output=True, text=True).stderr


def test_the_command_repeats_one_kind_and_a_report_makes_it_known(tree, report):
    row = next(row for row in report["results"] if row["op_type"] == "prod" and "command" in row)
    again = run(tree, *shlex.split(row["command"])[1:], "--known", "report.json", "--format", "json")
    assert (again.returncode, failures(json.loads(again.stdout))) == (0, {("prod", "zeros")})


def test_a_failure_in_one_variant_does_not_excuse_another(tree, report):
    rows = [row for row in report["results"] if not (row["variant"] or "").startswith("zeros")]
    (tree / "other.json").write_text(json.dumps({"results": rows}))
    assert (
        probe(tree, "test_ops.py", "--op", "prod", "--vary", "--kind", "values", "--known", "other.json").returncode
        == 1
    )


def test_an_unknown_kind_is_named_with_those_that_there_are(tree):
    done = probe(tree, "test_ops.py", "--vary", "--kind", "tiny")
    assert done.returncode == 2 and "no kind of variant `tiny`" in done.stderr and "zero-row" in done.stderr


def test_a_users_module_is_probed_through_its_examples_with_no_network(tree):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        (tree / "ops.py").write_text(MODULE.replace("PORT", str(server.getsockname()[1])))
        done = probe(tree, "--api", "ops", "--vary", "--kind", "zeros", "--format", "json", "--repro", "found")
        with pytest.raises(BlockingIOError):
            server.accept()
    report = json.loads(done.stdout)
    assert (done.returncode, failures(report)) == (
        1,
        {("ops.double", ""), ("ops.partly_nan", ""), ("ops.product", "zeros")},
    )
    scripts = {fault["op_type"]: (tree / fault["script"]).read_text() for fault in report["faults"]}
    mended = scripts["ops.partly_nan"].replace("gradient * 1", "gradient * 2")
    assert subprocess.run([PADDLE_PYTHON, "-c", mended], capture_output=True).returncode == 0
    assert report["no_gradient"] == [{"op_type": "ops.loss", "inputs": ["label"]}]
    assert {row["op_type"]: row["reason"] for row in report["left_out"]} == {
        "ops.Halving": "its docstring has no example",
        "ops.bare": "its docstring has no example",
        "ops.download": "its example fails: PermissionError: examples run with no network",
    }


def test_a_function_of_paddles_needs_no_tests(tmp_path):
    done = probe(tmp_path, "--api", "paddle.cross", "paddle.tanh")
    assert done.returncode == 1 and "2 functions: 1 failed, 1 verified.\nFailed: paddle.cross." in done.stdout
    assert "no-grad-lint probe --api paddle.cross --trial frozen" in done.stdout
    table = [line.split()[:3] for line in done.stdout.splitlines()[:3]]
    assert table == [["function", "first", "frozen"], ["paddle.cross", "ok", "crash"], ["paddle.tanh", "ok", "-"]]


@pytest.mark.parametrize(("name", "cause"), [("paddle.nothing", "has no attribute"), ("paddle.pi", "no function")])
def test_a_name_that_is_no_function_or_module_is_an_error(tmp_path, name, cause):
    done = probe(tmp_path, "--api", name)
    assert done.returncode == 2 and f"`{name}`" in done.stderr and cause in done.stderr
