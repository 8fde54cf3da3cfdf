"""`probe`, on the small OpTest of `examples/` with planted faults. No Paddle is needed."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest
from conftest import ROOT
from markdown_it import MarkdownIt

from no_grad_lint.probe.run import ProbeSettings
from no_grad_lint.probe.run import probe as run_probe
from no_grad_lint.probe.targets import Selection
from no_grad_lint.project.policy import Options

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
    subclass = "class Other(Product): pass\n"  # which must not inherit the new test
    plant(lab, 'gradients["X"] = np.zeros(3)', more=subclass + failure["regression_test"])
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
    assert "1 op: 1 failed, 0 verified.\nFailed: product." in lab.run("probe", "unit").out
    assert "|  |  |  | Y excluded | crash |" in lab.run("probe", "unit", "--format", "markdown").out


def test_backticks_in_a_path_stay_text_in_the_report_and_the_issue(lab):
    plant(lab, "os.abort()")
    os.rename("unit", "`unit`")
    page = lab.run("probe", "`unit`", "--format", "markdown", "--repro", "`found`").out
    (issue,) = (lab.path / "`found`").iterdir()
    test_class = "<code>`unit`/test_product.py::Product</code>"
    assert f"in {test_class}" in MarkdownIt().render(page)
    assert f"<code>`found`/{issue.name}</code>" in MarkdownIt().render(page)
    assert f"Seen in: {test_class}" in MarkdownIt().render(issue.read_text())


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


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP], ids=lambda number: number.name)
def test_an_interrupt_leaves_no_process_and_no_file(lab, number):
    mark, scratch = lab.path.parent / "pids", lab.path.parent / "scratch"
    scratch.mkdir()
    plant(lab, f"open({str(mark)!r}, 'w').write(f'{{os.getpid()}} {{os.getppid()}} '); time.sleep(600)")
    process = subprocess.Popen(
        [sys.executable, "-m", "no_grad_lint", "probe", "unit"],
        env=os.environ | {"TMPDIR": str(scratch)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # CI may run under `nohup`
    )
    while process.poll() is None and not (mark.exists() and mark.read_text()):
        time.sleep(0.02)
    os.killpg(process.pid, number)
    assert (process.wait(timeout=60), list(scratch.iterdir())) == (130, [])
    for pid in mark.read_text().split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


def test_a_skipped_test_gives_way_to_another_of_its_class(lab):
    more = '    @unittest.skip("needs a GPU")\n    def test_a(self): self.check_grad(["X", "Y"], "Out")\n'
    source = KERNEL.format(fault="os.abort()", when='"Y" not in wanted', arguments='["X", "Y"], "Out"')
    lab.write({"unit/test_product.py": source.replace("    def test_grad", more + "    def test_grad")})
    assert verdicts(probe(lab))["Y"] == "crash"


def test_inputs_that_are_checked_one_at_a_time_are_probed(lab):
    plant(lab, "os.abort()", arguments='["Y"], "Out"); self.check_grad(["X"], "Out"')
    assert verdicts(probe(lab)) == {None: "ok", "X": "ok", "Y": "crash"}


@pytest.mark.parametrize("frozen", ["X", "Y"])
def test_an_input_is_excluded_whether_or_not_the_test_checks_it(lab, frozen):
    plant(lab, "os.abort()", when=f"{frozen!r} not in wanted", arguments='["X"], "Out"')
    assert verdicts(probe(lab)) == {None: "ok", "X": "ok", "Y": "ok", frozen: "crash"}


def test_an_input_that_the_test_does_not_check_is_not_blamed_on_the_exclusion(lab):
    ran = probe(plant(lab, 'gradients["Y"] = np.zeros(3)', when="True", arguments='["X"], "Out"'))
    assert (ran.status, verdicts(ran)) == (0, {None: "ok", "X": "inconclusive", "Y": "ok"})


def variant(name, line):
    return f"class {name}(Product):\n    def setUp(self):\n        super().setUp()\n        {line}\n"


def test_one_class_of_each_pattern_is_tried_within_the_budget(lab):
    more = [
        variant("Longer", 'self.inputs = {"X": np.ones(5), "Y": np.ones(5)}'),
        variant("Flagged", 'self.attrs = {"flag": True}'),
        variant("Matrix", 'self.inputs = {"X": np.ones((2, 2)), "Y": np.ones((2, 2))}'),
    ]
    plant(lab, "os.abort()", when='"Y" not in wanted and self.inputs["X"].ndim == 2', more="".join(more))

    def tried(*args):
        report = probe(lab, *args).json
        assert [each["total"] for each in report["classes"]] == [4]
        return {each["class"] for each in report["results"]}, report["classes"][0]["tried"], len(report["faults"])

    assert tried() == ({"Product", "Flagged", "Matrix"}, 3, 1)
    assert tried("--max-classes", "2") == ({"Product", "Matrix"}, 2, 1)
    assert "Tried 4 of 4 classes" in lab.run("probe", "unit", "--all-classes").out


def test_each_op_left_out_has_its_reason(lab):
    more = [
        variant("Unary", 'self.op_type, self.inputs = "unary", {"X": np.ones(3)}'),
        '    def test_grad(self): self.check_grad(["X"], "Out")\n',
        variant("Composite", 'self.op_type = "composite"'),
        '    def test_grad(self): self.check_grad(["X", "Y"], "Out", only_check_prim=True)\n',
        variant("Forward", 'self.op_type = "forward"'),
        "    def test_grad(self): pass\n",
        variant("Device", 'self.op_type = "device"; os.getenv("NO_SUCH_DEVICE") or self.skipTest("needs a GPU")'),
    ]
    reasons = {each["op_type"]: each["reason"] for each in probe(plant(lab, more="".join(more))).json["left_out"]}
    assert "one differentiable input" in reasons.pop("unary") and "`only_check_prim=True`" in reasons.pop("composite")
    assert reasons == {"forward": "no test checks a gradient", "device": "needs a GPU"}
    assert "  device: needs a GPU\n" in lab.run("probe", "unit").out


@pytest.mark.parametrize(("frame", "is_shown"), [("ProductGradKernel", True), ("ProductKernel", False)])
def test_a_test_that_fails_as_written_in_a_gradient_kernel_stands_out(lab, frame, is_shown):
    plant(lab, f'print("0   void phi::{frame}<double>(int)"); os.kill(os.getpid(), 11)', when="True")
    assert probe(lab).json["results"][0]["in_gradient"] is is_shown
    assert (
        f"Tests that fail as written\n  `product` (unit/test_product.py::Product): Segmentation fault in phi::{frame}"
        in lab.run("probe", "unit").out
    )


def test_failures_with_one_cause_are_grouped(lab):
    fault = "os.abort() if type(self) is Product else 1 / 0"
    plant(lab, fault, when="len(wanted) == 1", more=variant("Flagged", 'self.attrs = {"flag": True}'))
    report = probe(lab).json
    assert [[report["results"][index]["class"] for index in each["results"]] for each in report["faults"]] == [
        ["Flagged", "Flagged"],
        ["Product", "Product"],
    ]


def test_only_new_failures_fail_and_the_fixed_are_named(lab):
    lab.write({"known.json": probe(plant(lab, "os.abort()")).out})
    more = variant("Flagged", 'self.attrs = {"flag": True}')
    assert probe(plant(lab, "1 / 0", more=more), "--known", "known.json").status == 0
    ran = probe(plant(lab, "os.abort()", when='"X" not in wanted'), "--known", "known.json")
    assert (ran.status, [each["input"] for each in ran.json["fixed"]]) == (1, ["Y"])
    assert "Fixed\n  `product`: Y excluded\n" in lab.run("probe", "unit", "--known", "known.json").out


def test_a_known_failure_that_passes_only_when_repeated_is_not_fixed(lab):
    lab.write({"known.json": probe(plant(lab, "os.abort()")).out})
    mark = str(lab.path.parent / "failed-once")
    plant(lab, f"os.mkdir({mark!r}); os.abort()", when=f'"Y" not in wanted and not os.path.exists({mark!r})')
    report = probe(lab, "--known", "known.json").json
    last = report["results"][-1]
    assert (last["input"], last["verdict"], last["flaky"]) == ("Y", "ok", True)
    assert report["fixed"] == []


def test_a_class_that_passed_before_is_not_excused_by_another(lab):
    more = variant("Flagged", 'self.attrs = {"flag": True}')
    lab.write({"known.json": probe(plant(lab, "type(self) is Product and os.abort()", more=more)).out})
    assert probe(plant(lab, "os.abort()", more=more), "--known", "known.json").status == 1


def test_a_wrong_value_that_moves_between_classes_is_neither_new_nor_fixed(lab):
    def wrong_in(name):
        when = f'"Y" not in wanted and type(self).__name__ == {name!r}'
        return plant(lab, 'gradients["X"] = np.zeros(3)', when, more=variant("Flagged", 'self.attrs = {"flag": True}'))

    lab.write({"known.json": probe(wrong_in("Product")).out})
    ran = probe(wrong_in("Flagged"), "--known", "known.json")
    assert (ran.status, ran.json["fixed"], [each["known"] for each in ran.json["faults"]]) == (0, [], [True])


def test_a_report_of_the_first_release_is_known(lab):
    row = {"path": "unit/test_product.py", "class": "Product", "op_type": "product", "input": "Y", "action": "exclude"}
    lab.write({"known.json": json.dumps({"results": [row | {"verdict": "crash"}]})})
    assert probe(plant(lab, "os.abort()"), "--known", "known.json").status == 0


def test_shards_part_the_ops(lab):
    plant(lab, more="".join(variant(f"Op{index}", f'self.op_type = "op{index}"') for index in range(3)))
    shards = [probe(lab, "--shard", f"{index}/5") for index in range(1, 6)]
    assert {each.status for each in shards} == {0}
    ops = [[row["op_type"] for row in each.json["classes"]] for each in shards]
    assert sorted(op for each in ops for op in each) == ["op0", "op1", "op2", "product"] and max(map(len, ops)) < 4
    empty_shard = lab.run("probe", "unit", "--shard", f"{ops.index([]) + 1}/5")
    assert empty_shard.out == "Nothing to probe: no op falls in this shard.\n"


def test_without_an_api_the_issue_says_why_there_is_no_script(lab):
    (fault,) = probe(plant(lab, "os.abort()"), "--repro", "found").json["faults"]
    text = (lab.path / fault["issue"]).read_text()
    assert fault["script"] is None and "has no `python_api`" in text and "class ProductWithoutY(Product):" in text


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--shard", "0/2"], "I from 1 to N"),
        (["--order", "1"], "need --jacobian"),
        (["--jacobian", "--order", "1", "--trial", "second"], "needs --order 2"),
        (["--known", "nowhere.json"], "cannot read nowhere.json"),
        (["--known", "unit/test_product.py"], "is not a report"),
        (["--repro", "unit/test_product.py"], "cannot make the folder"),
    ],
)
def test_bad_flags(lab, args, cause):
    ran = plant(lab).run("probe", "unit", *args)
    assert ran.status == 2 and cause in ran.err


def test_repro_replaces_no_file_and_follows_no_link(lab):
    def issue():
        return lab.path / probe(lab, "--repro", "found").json["faults"][0]["issue"]

    plant(lab, 'gradients["X"] = np.zeros(3)')
    first = issue()
    text = first.read_text()
    assert issue() == first
    first.write_text("my notes")
    second = issue()
    assert (first.read_text(), second.read_text()) == ("my notes", text)
    second.unlink()
    second.symlink_to(lab.path / "elsewhere.md")
    assert issue().read_text() == text and not (lab.path / "elsewhere.md").exists()


def test_progress_moves_with_each_class(lab):
    plant(lab, more=variant("Flagged", 'self.attrs = {"flag": True}') + "class Same(Product): pass\n")
    steps = []
    run_probe(["unit"], ProbeSettings(Selection()), Options(), lambda done, total: steps.append((done, total)))
    assert steps[-3:] == [(1, 3), (2, 3), (3, 3)]
