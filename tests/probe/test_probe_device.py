"""`probe --jacobian --device`, on the real Paddle and the plug-in device of `fixtures/device`."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT
from paddle_python import PADDLE_PYTHON, needs_paddle, plug_in_folder  # noqa: F401

pytestmark = needs_paddle

TESTS = """\
import numpy as np
import paddle
from op_test import OpTest

def make(op_type, api, inputs="X", expected=None):
    class Test(OpTest):
        def setUp(self):
            self.op_type, self.python_api = op_type, api
            self.place = paddle.CustomPlace("FakeCPU", 0)
            self.inputs = {name: np.random.rand(10, 12).astype("float32") for name in inputs}
            self.outputs = {"Out": expected(self.inputs["X"])} if expected else None

        def test_grad(self):
            self.check_grad(list(inputs), "Out")

    return Test

def falling_back_regardless(x):
    y = paddle.cos(x)
    if not y.stop_gradient:
        y.register_hook(lambda gradient: paddle.set_flags({"FLAGS_enable_api_kernel_fallback": True}))
    return paddle.sin(y)

TestSin = make("sin", None, expected=np.sin)
TestSquare = make("square", paddle.square)
TestScaled = make("scaled", lambda x: 2 * paddle.square(x))
TestTanh = make("tanh", paddle.tanh)
TestExp = make("exp", paddle.exp)
TestSinh = make("sinh", paddle.sinh)
TestCos = make("cos", paddle.cos)
TestMultiply = make("multiply", paddle.multiply, "XY")
TestListed = make("listed", falling_back_regardless)
TestAtan = make("atan", None, expected=np.cos)
"""


@pytest.fixture(scope="module")
def probe(tmp_path_factory, plug_in_folder):  # noqa: F811
    folder = tmp_path_factory.mktemp("vendor")
    shutil.copytree(ROOT / "examples", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("test_*"))
    (folder / "test_ops.py").write_text(TESTS)

    def run(*args, command=("probe", "test_ops.py", "--jacobian", "--python", PADDLE_PYTHON)):
        line = [sys.executable, "-m", "no_grad_lint", *command, *args, "--no-cache"]
        return subprocess.run(line, cwd=folder, env=run.environment, capture_output=True, text=True, timeout=900)

    run.folder, run.environment = folder, os.environ | {"CUSTOM_DEVICE_ROOT": str(plug_in_folder)}
    return run


@pytest.fixture(scope="module")
def report(probe):
    done = probe("--device", "fakecpu", "--format", "json", "--repro", "found")
    assert done.returncode == 1, done.stderr
    (probe.folder / "report.json").write_text(done.stdout)
    return json.loads(done.stdout)


def verdicts(report, trial):
    rows = [row for row in report["results"] if row["trial"] == trial]
    return {(row["op_type"], row["dtype"], row["input"]): row["verdict"] for row in rows}


def test_each_dtype_that_has_a_kernel_gets_its_own_verdict(report):
    assert {row["device"] for row in report["results"]} == {"FakeCPU"}
    assert verdicts(report, "first") == {
        ("sin", "float32", None): "ok",
        ("sin", "float16", None): "ok",
        ("square", "float32", None): "wrong-gradient",
        ("scaled", "float32", None): "wrong-gradient",
        ("tanh", "float32", None): "ok",
        ("tanh", "float16", None): "wrong-gradient",
        ("exp", "float32", None): "crash",
        ("sinh", "float32", None): "wrong-gradient",
        ("multiply", "float32", None): "ok",
        ("cos", "float32", None): "unsupported",
        ("listed", "float32", None): "unsupported",
    }
    assert verdicts(report, "frozen") == {
        ("multiply", "float32", "X"): "wrong-gradient",
        ("multiply", "float32", "Y"): "ok",
    }


def test_what_falls_back_to_the_cpu_is_never_ok(report):
    reasons = {row["op_type"]: row["reason"] for row in report["left_out"]}
    assert reasons["cos"] == reasons["listed"] == "it has no kernel on FakeCPU for `cos_grad` in float32"
    assert set(verdicts(report, "second").values()) == {"unsupported", "skipped"}


def test_an_op_without_an_api_is_called_only_if_it_gives_what_its_test_expects(report):
    reasons = {row["op_type"]: row["reason"] for row in report["left_out"]}
    assert "no function in `_C_ops` gives what it expects" in reasons["atan"] and "sin" not in reasons


@pytest.mark.parametrize(
    ("op_type", "words"), [("tanh", "Not equal"), ("exp", "Segmentation"), ("multiply", "Not equal")]
)
def test_a_script_names_the_device_and_fails_only_there(probe, report, op_type, words):
    (fault,) = [fault for fault in report["faults"] if fault["op_type"] == op_type]
    script = (probe.folder / fault["script"]).read_text()
    assert "- Device: FakeCPU" in (probe.folder / fault["issue"]).read_text() and len(script) < 1800

    def run(text):
        return subprocess.run([PADDLE_PYTHON, "-c", text], env=probe.environment, capture_output=True, text=True)

    on_device = run(script)
    assert on_device.returncode != 0 and words in on_device.stdout + on_device.stderr
    assert run(script.replace('"FakeCPU"', '"cpu"').replace("float16", "float32")).returncode == 0


def test_the_command_repeats_a_failure_and_a_report_makes_it_known(probe, report):
    (row,) = [row for row in report["results"] if row["op_type"] == "tanh" and "command" in row]
    done = probe("--known", "report.json", command=shlex.split(row["command"])[1:])
    assert done.returncode == 0 and "1 op: 1 accepted as known, 0 verified." in done.stdout
    table = [line.split() for line in done.stdout.splitlines()[:3]]
    assert table == [
        ["op", "classes", "dtype", "first"],
        ["tanh", "1", "of", "1", "float32", "ok"],
        ["float16", "wrong", "gradient"],
    ]
    assert "\nwrong gradient: `tanh` (as written)\n" in probe(command=shlex.split(row["command"])[1:]).stdout


@pytest.mark.parametrize("change", [{"device": "cpu"}, {"dtype": "bfloat16"}], ids=str)
def test_a_failure_elsewhere_does_not_make_one_known(probe, report, change):
    rows = [row | change for row in report["results"]]
    (probe.folder / "other.json").write_text(json.dumps({"results": rows}))
    assert probe("--device", "FakeCPU", "--op", "square", "--trial", "first", "--known", "other.json").returncode == 1


def test_an_unknown_device_is_named_with_those_that_there_are(probe):
    done = probe("--device", "npu")
    assert done.returncode == 2 and "no device `npu`; it has cpu and FakeCPU" in " ".join(done.stderr.split())


def test_variants_and_examples_run_on_the_device_too(probe):
    arguments = ["--api", "paddle.sinh", "paddle.sin", "--vary", "--kind", "values", "--order", "1", "--format", "json"]
    done = probe("--device", "FakeCPU", "--python", PADDLE_PYTHON, command=["probe", *arguments])
    rows = json.loads(done.stdout)["results"]
    varied = {(row["op_type"], row["device"], row["dtype"], row["verdict"]) for row in rows if row["variant"]}
    assert varied >= {("paddle.sin", "FakeCPU", "float32", "ok"), ("paddle.sin", "FakeCPU", "float16", "ok")}
    assert {verdict for *_, verdict in varied} == {"ok"}
    assert done.returncode == 1 and {row["op_type"] for row in rows if "command" in row} == {"paddle.sinh"}


TRAPPING = '''
import paddle

def trapped(*args, **keywords):
    raise OSError("(External) CUDA error(719), unspecified launch failure.")

def sine(x):
    """
    >>> sine(paddle.rand([2, 3]))
    """
    if x.ndim == 0:
        paddle.to_tensor = trapped  # as on a GPU, no call works after this
        trapped()
    return paddle.sin(x)
'''


def test_after_an_error_of_the_device_the_variants_go_on_in_a_new_process(probe):
    (probe.folder / "trapping.py").write_text(TRAPPING)
    command = ("probe", "--api", "trapping.sine", "--vary", "--order", "1", "--python", PADDLE_PYTHON)
    done = probe("--kind", "zero-dim", "--kind", "batch", "--device", "FakeCPU", "--format", "json", command=command)
    report = json.loads(done.stdout)
    assert report["variants"] == {"tried": 2, "refused": 0}  # in float32 and in float16
    assert ["the device stopped working" in crash["detail"] for crash in report["forward_crashes"]] == [True, True]
