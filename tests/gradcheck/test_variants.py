"""`assert_gradients(..., vary=True)`, on the real Paddle: a fault that only one kind finds, for each kind."""

import json
import re

import pytest
from conftest import FIXTURES, ROOT
from paddle_python import in_paddle, needs_paddle

pytestmark = needs_paddle

DOCUMENTED = re.findall(r"(?m)^\|[^|]*\| `([a-z-]+)` \|", (ROOT / "docs/trials.md").read_text())


@pytest.fixture(scope="module")
def said():
    done = in_paddle(FIXTURES / "gradients" / "varied.py")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def failing_kinds(said, name):
    return set(re.findall(r"(?m)^  ([a-z-]+): .* \(shapes: ", said[name][1]))


def test_the_docs_list_every_kind():
    done = in_paddle("-c", "from no_grad_lint.gradcheck.variants.table import KINDS; print(*KINDS)")
    assert done.stdout.split() == DOCUMENTED


@pytest.mark.parametrize("kind", DOCUMENTED)
def test_each_kind_finds_its_fault(said, kind):
    (name,) = [name for name in said if kind in name.split() and set(name.split()) <= set(DOCUMENTED)]
    assert said[name][0] == "failed" and kind in failing_kinds(said, name)


def test_the_failure_names_the_change_and_the_shapes(said):
    assert (
        "  batch: a leading axis of size 2 is added (shapes: args[0] [2, 2, 3])\n    wrong-gradient" in said["batch"][1]
    )


@pytest.mark.parametrize(
    "name",
    ["a domain", "ties", "an averaged gradient", "kinks in many elements", "an invalid call", "a layer"],
)
def test_what_is_no_fault_passes_in_silence(said, name):
    assert said[name] == ["passed", ""]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("an overwritten update", "repeated-index"),
        ("a completed basis", "flag"),
        ("a hard choice", "flag"),
        ("a triangular factor", "equal"),
        ("a triangular factor", "flag"),
    ],
)
def test_a_convention_is_no_fault(said, name, kind):
    assert "as given" in said[name][1] or said[name][0] == "passed"
    assert kind not in failing_kinds(said, name)


@pytest.mark.parametrize("name", ["a gradient divided by no count", "a mask that the backward forgets"])
def test_a_flag_excuses_nothing_by_itself(said, name):
    assert "flag" in failing_kinds(said, name)


def test_a_crash_in_the_forward_only_warns(said):
    ending, warning = said["a crash in the forward"]
    assert ending == "passed" and "the forward of the variant `empty: size 2 becomes 0` fails: Segmentation" in warning


@pytest.mark.parametrize(
    ("name", "change"), [("counted from the end", "axis=-2"), ("counted from the start", "axis=1")]
)
def test_an_axis_is_also_counted_from_its_other_end(said, name, change):
    assert f"  axis: {change} (shapes: " in said[name][1]


def test_sparse_tensors_third_derivatives_and_corner_cases():
    done = in_paddle(FIXTURES / "gradients" / "reach.py")
    assert done.returncode == 0, done.stderr
    said = json.loads(done.stdout)
    wanted = {name: "passes" if name.startswith("passes: ") else name for name in said}
    unmet = {name: said[name] for name in said if wanted[name] not in said[name].replace("passes as given", "")}
    assert len(said) > 20 and not unmet
