"""`probe`, on the small OpTest of `examples/`: with planted faults, and once with the real Paddle."""

import importlib.util
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest
from conftest import ROOT

KERNEL = """\
import os, time, unittest
import numpy as np
from op_test import OpTest

class Product(OpTest):
    def setUp(self):
        self.op_type = "product"
        self.inputs = {{"X": np.arange(3.0), "Y": np.arange(3.0) + 2}}

    def forward(self, inputs):
        return inputs["X"] * inputs["Y"]

    def backward(self, wanted):
        gradients = {{"X": self.inputs["Y"], "Y": self.inputs["X"]}}
        if {when}:
            {fault}
        return gradients

    def test_grad(self):
        self.check_grad({arguments})
"""


@pytest.fixture
def lab(project):
    """The harness lies where no `PYTHONPATH` leads."""
    (project.path / "harness").mkdir()
    shutil.copy(ROOT / "examples" / "op_test.py", "harness")
    return project


def plant(lab, fault="pass", when='"Y" not in wanted', arguments='["X", "Y"], "Out"', more=""):
    return lab.write({"unit/test_product.py": KERNEL.format(fault=fault, when=when, arguments=arguments) + more})


def verdicts(ran):
    return {each["input"]: each["verdict"] for each in ran.json["results"]}


def probe(lab, *args):
    return lab.run("probe", "unit", "--format", "json", *args)


def test_a_sound_kernel_passes_and_no_file_is_touched(lab, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    plant(lab, 'open("litter", "w").close()')
    before = sorted(lab.path.rglob("*"))
    ran = probe(lab)
    assert (ran.status, verdicts(ran)) == (0, {None: "ok", "X": "ok", "Y": "ok"})
    assert sorted(lab.path.rglob("*")) == before


@pytest.mark.parametrize(
    ("fault", "verdict", "cause"),
    [
        ('gradients["X"] = np.zeros(3)', "wrong-gradient", "the gradient of X is wrong"),
        ('raise ValueError("null tensor")', "error", "ValueError: null tensor"),
        ("os.kill(os.getpid(), 11)", "crash", "Segmentation fault"),
        ("os._exit(3)", "crash", "status 3"),
        ("time.sleep(600)", "timeout", "within 3 s"),
    ],
)
def test_planted_faults(lab, fault, verdict, cause):
    ran = probe(plant(lab, fault), "--timeout", "3" if verdict == "timeout" else "60")
    assert (ran.status, verdicts(ran)) == (1, {None: "ok", "X": "ok", "Y": verdict})
    assert cause in ran.json["results"][-1]["detail"]


def test_a_flaky_failure_is_told_apart(lab):
    mark = str(lab.path.parent / "failed-once")
    ran = probe(
        plant(lab, f"os.mkdir({mark!r}); os.abort()", when=f'"Y" not in wanted and not os.path.exists({mark!r})')
    )
    assert (ran.status, [each["flaky"] for each in ran.json["results"]]) == (0, [False, False, True])


def test_the_command_and_the_regression_test_reproduce_the_failure(lab):
    failure = probe(plant(lab, 'gradients["X"] = np.zeros(3)')).json["results"][-1]
    assert "add `'product',` to NOT_CHECK_OP_LIST" in failure["approval"]
    assert verdicts(lab.run(*shlex.split(failure["command"])[1:], "--format", "json")) == {
        None: "ok",
        "Y": "wrong-gradient",
    }
    pasted = "".join(f"    {line}\n" for line in failure["regression_test"].splitlines())
    plant(lab, 'gradients["X"] = np.zeros(3)', more=pasted)
    lab.write({"white_list/no_grad_set_white_list.py": "NOT_CHECK_OP_LIST = ['product']\nNEED_TO_FIX_OP_LIST = []"})
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(["harness", "."])}
    done = subprocess.run(
        [sys.executable, "-m", "unittest", "unit/test_product.py"],
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert "FAIL: test_check_grad_without_y" in done.stderr and "failures=1" in done.stderr


def test_given_gradients_follow_the_inputs(lab):
    arguments = '["X", "Y"], "Out", user_defined_grads=[self.inputs["Y"], self.inputs["X"]]'
    assert set(verdicts(probe(plant(lab, arguments=arguments))).values()) == {"ok"}


def test_a_hidden_gradient_is_checked(lab):
    ran = probe(plant(lab, 'gradients["Y"] = np.zeros(3)', when="True", arguments='["X"], "Out", {"Y"}'))
    assert [(each["action"], each["verdict"]) for each in ran.json["results"]] == [
        (None, "ok"),
        ("check", "wrong-gradient"),
    ]


def test_a_failing_baseline_is_no_finding(lab):
    ran = probe(plant(lab, 'gradients["X"] = np.zeros(3)', when="True"))
    assert (ran.status, verdicts(ran)) == (2, {None: "baseline-failed"})
    assert "nothing could be probed" in ran.err


def test_a_skipped_class_gives_way_to_the_next(lab):
    plant(
        lab,
        'self.skipTest("needs a GPU")',
        when='type(self).__name__ == "Product"',
        more="class Second(Product): pass\n",
    )
    assert {each["class"] for each in probe(lab).json["results"]} == {"Second"}
    everything = probe(lab, "--all-classes").json["results"]
    assert [(each["class"], each["verdict"]) for each in everything[:2]] == [("Product", "skipped"), ("Second", "ok")]


def test_reports(lab):
    plant(lab, "os.abort()")
    assert "1 of 1 probed op failed: product." in lab.run("probe", "unit").out
    assert "|  |  | Y excluded | crash |" in lab.run("probe", "unit", "--format", "markdown").out


def test_what_is_missing_is_named(lab):
    def cause(*args):
        ran = lab.run("probe", "unit", *args)
        assert ran.status == 2
        return ran.err

    plant(lab)
    assert "there is no Python at nowhere" in cause("--python", "nowhere")
    assert "did not run the tests" in cause("--python", "false")
    assert "did you mean `product`?" in cause("--op", "products")
    os.remove("harness/op_test.py")
    assert "imports the harness `op_test`" in cause()
    lab.write({"unit/op_test.py": "raise ModuleNotFoundError(name='paddle')"})
    assert "pip install paddlepaddle" in cause()


def test_ctrl_c_leaves_no_process(lab):
    mark = lab.path.parent / "pids"
    plant(lab, f"open({str(mark)!r}, 'w').write(f'{{os.getpid()}} {{os.getppid()}} '); time.sleep(600)")
    process = subprocess.Popen([sys.executable, "-m", "no_grad_lint", "probe", "unit"], start_new_session=True)
    while process.poll() is None and not (mark.exists() and mark.read_text()):
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(timeout=60) == 130
    for pid in mark.read_text().split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


def test_the_examples_on_the_real_paddle(project):
    python = os.environ.get("PADDLE_PYTHON") or (importlib.util.find_spec("paddle") and sys.executable)
    if not python:
        pytest.skip("needs the paddlepaddle==3.0.0 wheel: install it, or set PADDLE_PYTHON to a Python that has it")
    ran = project.run("probe", ROOT / "examples", "--python", python, "--format", "json")
    found = {(each["op_type"], each["verdict"]) for each in ran.json["results"] if each["input"]}
    assert (ran.status, found) == (1, {("cross", "crash"), ("dot", "ok"), ("kron", "ok")})


def test_a_skipped_test_gives_way_to_another_of_its_class(lab):
    more = '    @unittest.skip("needs a GPU")\n    def test_a(self): self.check_grad(["X", "Y"], "Out")\n'
    source = KERNEL.format(fault="os.abort()", when='"Y" not in wanted', arguments='["X", "Y"], "Out"')
    lab.write({"unit/test_product.py": source.replace("    def test_grad", more + "    def test_grad")})
    assert verdicts(probe(lab))["Y"] == "crash"


def test_inputs_that_are_checked_one_at_a_time_are_probed(lab):
    plant(lab, "os.abort()", arguments='["Y"], "Out"); self.check_grad(["X"], "Out"')
    assert verdicts(probe(lab)) == {None: "ok", "X": "ok", "Y": "crash"}
