"""How each op of a probe ends, and the exit status that follows. No Paddle is needed."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from test_probe import KERNEL, lab, plant, probe  # noqa: F401

from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.gradcheck.trials import Trial
from no_grad_lint.probe.known import Known
from no_grad_lint.probe.results import Run
from no_grad_lint.probe.targets import ApiTarget

WRONG, CRASH = 'gradients["X"] = np.zeros(3)', "os.abort()"
SKIP = 'self.skipTest("needs a GPU")'


def other(fault="pass", when="True", prefix=""):
    """A second file, with the op `other`."""
    source = KERNEL.format(fault=fault, when=when, arguments='["X", "Y"], "Out"').replace("product", "other")
    return {"unit/test_other.py": prefix + source}


def account(ran):
    return ran.status, {entry["name"]: entry["status"] for entry in ran.json["account"]}


def remember(project, *args):
    return project.write({"known.json": probe(project, *args).out})


ENDINGS = {
    "wrong as written": (other(WRONG), 1, {"other": "failed"}),
    "crashes as written": (other(CRASH), 1, {"other": "failed"}),
    "raises as written": (other("1 / 0"), 0, {"other": "unverified"}),
    "skipped": (other(SKIP), 0, {"other": "unverified"}),
    "skipped on import": (other(prefix="import unittest\nraise unittest.SkipTest\n"), 0, None),
    "no import": (other(prefix="import absent\n"), 2, {"other": "unverified", "unit/test_other.py": "unverified"}),
    "no parse": (other(prefix="def broken(:\n"), 2, {"unit/test_other.py": "unverified"}),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_a_sound_op_hides_no_other_ending_and_a_report_accepts_its_own(lab, name):  # noqa: F811
    files, status, entries = ENDINGS[name]
    found_status, found = account(probe(plant(lab).write(files)))
    assert (found_status, found.pop("product")) == (status, "verified")
    assert entries is None or found == entries
    assert probe(remember(lab), "--known", "known.json").status == 0


def test_an_op_that_is_named_must_be_verified(lab):  # noqa: F811
    plant(lab).write(other(SKIP))
    both = ("--op", "product", "--op", "other")
    ran = lab.run("probe", "unit", *both)
    assert ran.status == 2 and "2 ops: 1 verified, 1 not verified.\nAsked for, but not verified: other." in ran.out
    assert account(probe(remember(lab), *both, "--known", "known.json")) == (
        0,
        {"other": "accepted", "product": "verified"},
    )
    assert account(probe(lab, "--known", "known.json")) == (0, {"other": "unverified", "product": "verified"})


def test_a_run_that_verifies_nothing_is_no_pass(lab):  # noqa: F811
    ran = probe(plant(lab, SKIP, when="True"))
    assert (ran.status, "nothing was verified" in ran.err) == (2, True)
    assert probe(remember(lab), "--known", "known.json").status == 0


def test_a_shard_may_be_idle_but_not_broken(lab):  # noqa: F811
    assert probe(plant(lab, SKIP, when="True"), "--shard", "1/1").status == 0
    assert probe(plant(lab, "1 / 0", when="True"), "--shard", "1/1").status == 2


@pytest.mark.parametrize("when", ["True", '"Y" not in wanted'], ids=["as written", "excluded"])
@pytest.mark.parametrize(("before", "after", "status"), [(WRONG, CRASH, 1), (CRASH, WRONG, 0), (WRONG, WRONG, 0)])
def test_a_known_wrong_value_does_not_cover_a_crash(lab, when, before, after, status):  # noqa: F811
    remember(plant(lab, before, when))
    assert probe(plant(lab, after, when), "--known", "known.json").status == status


def test_an_op_that_is_no_longer_verified_fails(lab):  # noqa: F811
    remember(plant(lab).write(other())).write(other(SKIP))
    assert account(probe(lab, "--known", "known.json")) == (1, {"other": "failed", "product": "verified"})
    assert "`other`: it was verified in the known report" in lab.run("probe", "unit", "--known", "known.json").out
    assert probe(lab, "--known", "known.json", "--op", "product").status == 0


@pytest.mark.parametrize("files", [other(WRONG), other(CRASH), other(prefix="import absent\n")])
def test_a_released_report_accepts_what_it_lists_as_failing_as_written(lab, files):  # noqa: F811
    """Those reports had one row for such a class, which did not say how it failed."""
    row = {"path": "unit/test_other.py", "class": "Product", "op_type": "other", "input": None, "action": None}
    row |= {"verdict": "baseline-failed", "detail": "", "flaky": False, "kernel": None, "in_gradient": False}
    plant(lab).write(files | {"known.json": json.dumps({"results": [row]})})
    assert probe(lab, "--known", "known.json").status == 0


def test_an_interrupt_keeps_the_finished_classes(lab):  # noqa: F811
    mark = lab.path.parent / "waiting"
    slow = f"class Slow(Product):\n    def backward(self, wanted):\n        open({str(mark)!r}, 'w'), time.sleep(600)\n"
    plant(lab, CRASH, more=slow)
    process = subprocess.Popen(
        [sys.executable, "-m", "no_grad_lint", "probe", "unit", "--all-classes", "--format", "json"],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # CI may run in the background
    )
    while process.poll() is None and not mark.exists():
        time.sleep(0.02)
    os.kill(process.pid, signal.SIGINT)
    report = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, report["partial"]) == (130, "the probe was interrupted")
    assert [row["verdict"] for row in report["results"]] == ["ok", "ok", "crash"]


def test_a_folder_for_scripts_that_goes_away_does_not_cost_the_report(lab):  # noqa: F811
    folder = str(lab.path / "found")
    plant(lab, f"os.path.isdir({folder!r}) and (os.rmdir({folder!r}), open({folder!r}, 'w')); {CRASH}")
    ran = lab.run("probe", "unit", "--repro", "found")
    assert ran.status == 2 and "Y excluded  crash" in ran.out
    assert "Partial report, as the files for --repro were not written" in ran.out


@pytest.mark.parametrize(("cause", "is_known"), [("ValueError in phi::Rnn", True), ("IndexError in phi::Rnn", False)])
def test_other_frozen_inputs_that_meet_a_known_error_are_known(tmp_path, cause, is_known):
    report = {"results": [], "faults": [{"op_type": "rnn", "cause": "ValueError in phi::Rnn", "results": []}]}
    (tmp_path / "known.json").write_text(json.dumps(report))
    outcome, trial = Outcome("error", "", cause, "phi::Rnn"), Trial("frozen", 1, ("a", "b"))
    run = Run(ApiTarget("rnn.py", "rnn"), "example", outcome, trial=trial)
    assert Known([str(tmp_path / "known.json")]).covers(run) is is_known
