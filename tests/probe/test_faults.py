"""Which failures are one fault."""

import itertools
import random

import pytest

from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.gradcheck.trials import FIRST, Trial
from no_grad_lint.probe.faults import group_faults
from no_grad_lint.probe.output.failures import describe_subject
from no_grad_lint.probe.repro import scripts_for
from no_grad_lint.probe.results import Run
from no_grad_lint.probe.runner.messages import EXAMPLE, Drafts, SampleChoice
from no_grad_lint.probe.targets import ApiTarget

WRONG = Outcome("wrong-gradient", cause="a wrong gradient")
CRASH = Outcome("crash", cause="Segmentation fault in phi::Grad", kernel="phi::Grad")
ERROR = Outcome("error", cause="IndexError in phi::Scatter", kernel="phi::Scatter")
FROZEN = Trial("frozen", 1, frozen=("x",))
OUTPUT = Trial("output", 1, used="out[0]")


def run(outcome, variant=None, trial=FIRST, dtype="float64", op="op"):
    sample = SampleChoice(EXAMPLE, ("x",), variant=variant)
    return Run(ApiTarget("a.py", op), "example", outcome, trial=trial, sample=sample, dtype=dtype)


ONE_FAULT = {
    "a stray read": [run(CRASH, "zero-dim: 0-D"), run(ERROR, "zero-dim: 0-D")],
    "zeros": [run(WRONG, "zeros: x has some zeros"), run(WRONG, "zero-row: x has a row of zeros")],
    "complex numbers": [run(WRONG, dtype="complex64"), run(WRONG, "complex: the inputs are complex")],
    "a flag beside another": [run(WRONG, "flag: a=True"), run(WRONG, "pair: b=False, a=True")],
    "a choice under composite rules": [
        run(WRONG, "choice: m='x'"),
        run(WRONG, "composite: its rules are on, and m='x'"),
    ],
    "a frozen input at any values": [run(WRONG, "small: tiny", FROZEN), run(WRONG, "large: huge", FROZEN)],
    "an index from the class": [run(WRONG, "optional: padding_idx=9"), run(WRONG, "optional: padding_idx=10")],
    "every dtype": [run(CRASH), run(ERROR, dtype="complex128")],
    "static mode": [run(WRONG, "static: it"), run(WRONG, "composite: its rules are on, under paddle.jit.to_static")],
    "one kernel": [run(CRASH, trial=FROZEN), run(CRASH, trial=OUTPUT)],
}
TWO_FAULTS = {
    "a zero and complex numbers": [run(WRONG, "zeros: x has some zeros"), run(WRONG, "complex: complex")],
    "two signs": [run(WRONG, "choice: p=inf"), run(WRONG, "choice: p=-inf")],
    "two flags": [run(WRONG, "flag: a=True"), run(WRONG, "flag: b=True")],
    "a crash and a wrong value": [run(CRASH, trial=FROZEN), run(WRONG, trial=FROZEN)],
    "the rules of two modes": [
        run(WRONG, "composite: its rules are on"),
        run(WRONG, "composite: its rules are on, under paddle.jit.to_static"),
    ],
    "a crash and an error in Python": [run(CRASH), run(Outcome("error", cause="KeyError: 'x'"))],
    "two ops": [run(CRASH), run(CRASH, op="other")],
}


@pytest.mark.parametrize("name", [*ONE_FAULT, *TWO_FAULTS])
def test_failures_are_grouped_by_their_cause(name):
    assert len({fault.id for fault in group_faults((ONE_FAULT | TWO_FAULTS)[name])}) == (1 if name in ONE_FAULT else 2)


@pytest.mark.parametrize("seed", range(20))
def test_each_failure_is_in_one_fault_whose_id_does_not_depend_on_the_order(seed):
    generator = random.Random(seed)
    runs = generator.sample(list(itertools.chain(*ONE_FAULT.values(), *TWO_FAULTS.values())), 10)
    faults = group_faults(runs)
    assert sorted(map(id, runs)) == sorted(id(each) for fault in faults for each in fault.runs)
    assert len({fault.id for fault in faults}) == len(faults)
    generator.shuffle(runs)
    assert {fault.id: set(fault.runs) for fault in group_faults(runs)} == {it.id: set(it.runs) for it in faults}


def test_an_id_outlasts_the_way_in_which_a_stray_read_fails():
    assert [group_faults([each])[0].id for each in ONE_FAULT["a stray read"]] == ["op--zero-dim--first--fails"] * 2


def test_a_fault_that_gains_a_trigger_still_answers_to_its_old_id():
    old, new = run(CRASH, "zero-dim: 0-D"), run(CRASH, "empty: size 2 becomes 0")
    ((before,), (after,)) = group_faults([old]), group_faults([old, new])
    assert before.id in after.other_ids


def test_a_title_names_what_sets_it_off():
    assert describe_subject(run(CRASH, "empty: size 2 becomes 0", FROZEN)) == "`op` (empty: size 2 becomes 0; x frozen)"


def test_a_script_is_sought_for_the_new_failure_and_not_the_known_one():
    old, new = ONE_FAULT["zeros"]
    asked = []

    class Session:
        def ask(self, request):
            asked.append(request.sample)
            return Drafts([], "none")

    class Known:
        def covers(self, run):
            return run is old

    assert (scripts_for([old, new], Session(), Known()), asked) == ({new: "none"}, [new.sample])
