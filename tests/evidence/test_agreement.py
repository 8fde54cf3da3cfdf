"""Seeded properties: all reports agree on what is checked, and `review` on what is weaker."""

import random
from typing import NamedTuple

import pytest
from conftest import WHITELIST, whitelist
from paddle_tree import BACKWARD, KERNELS, ON_NPU, OPS, backward, forward, registration
from reviewing import lost, on_main, review

HEADER = """import os, unittest
import numpy as np
import gradient_checker, paddle
from no_grad_lint.gradcheck import assert_gradients
from op_test import OpTest
"""
GUARDS = {"always": "", "sometimes": "@unittest.skipIf(os.getenv('CI'), '')\n", "never": "@unittest.skip('')\n"}
FOLDERS = {"test/ops": "CPU", "backends/npu/tests": "npu"}
DEFINITIONS = {OPS: forward("dot", "x", "y"), BACKWARD: backward("dot", "x", "y")}


class Spec(NamedTuple):
    """One test class with one check of `dot`."""

    kind: str
    inputs: str
    dtype: str
    tolerance: float
    guard: str
    order: int = 1

    def source(self, name, folder):
        place = ON_NPU if "npu" in folder else "paddle.CPUPlace()"
        tensors = ", ".join(self.inputs)
        checker = {1: "grad_check", 2: "double_grad_check"}[self.order]
        lines = {
            "check_grad": [
                f"self.check_grad_with_place({place}, {list(self.inputs)}, 'Out', max_relative_error={self.tolerance})"
            ],
            "checker": [
                f"gradient_checker.{checker}([{tensors}], paddle.dot(x, y), place={place}, rtol={self.tolerance})"
            ],
            "assertion": ["assert_gradients(paddle.dot, x, y)"],
            "by hand": ["paddle.dot(x, y).backward()", "self.assertEqual([x.grad, y.grad], 1)"],
        }[self.kind]
        lines.insert(0, f"x, y = (paddle.static.data(name, [3], '{self.dtype}') for name in ('x', 'y'))")
        body = "".join(f"        {line}\n" for line in lines)
        if self.kind != "check_grad":
            return f"{GUARDS[self.guard]}class {name}(unittest.TestCase):\n    def test_it(self):\n{body}"
        return f"{GUARDS[self.guard]}class {name}(OpTest):\n{set_up(self.dtype)}    def test_it(self):\n{body}"

    def compares(self, name):
        return (
            self.guard != "never" and self.order == 1 and (name in self.inputs or self.kind in ("assertion", "by hand"))
        )


def set_up(dtype):
    array = f"np.ones(3, '{dtype}')"
    return f"    def setUp(self):\n        self.op_type = 'dot'\n        self.inputs = {{'x': {array}, 'y': {array}}}\n"


def random_spec(choices, kinds=("check_grad", "check_grad", "checker", "assertion", "by hand")):
    kind = choices.choice(kinds)
    return Spec(
        kind=kind,
        inputs=choices.choice(["x", "y", "xy"]),
        dtype=choices.choice(["float16", "float32", "float64"]),
        tolerance=choices.choice([0.002, 0.02, 0.2]),
        guard=choices.choice(list(GUARDS)),
        order=choices.choice([1, 2]) if kind == "checker" else 1,
    )


def files_of(specs, folder):
    """Each test is in a file of its own, so that a command has to go and find it."""
    return {
        f"{folder}/test_{index}.py": HEADER + spec.source(f"Test{index}", folder) for index, spec in enumerate(specs)
    }


@pytest.mark.parametrize("seed", range(40))
def test_every_command_and_section_says_the_same_of_an_input(repository, seed):
    choices = random.Random(seed)
    folder = choices.choice(list(FOLDERS))
    specs = [random_spec(choices) for _ in range(choices.randint(0, 3))]
    is_checked = any(spec.compares("y") for spec in specs)
    expected = "checked elsewhere" if is_checked else "not checked elsewhere"
    test = f"{folder}/test_set.py"
    call = "self.check_grad(['x'], 'Out', no_grad_set={'y'})"
    files = files_of(specs, folder) | {
        test: f"{HEADER}class TestSet(OpTest):\n{set_up('float32')}    def test_it(self):\n        {call}\n"
    }
    on_main(repository, DEFINITIONS | files)

    (guidance,) = repository.run(test, "--format", "json").json["guidance"]
    assert guidance["excluded"] == {"y": expected}, specs
    (entry,) = review(repository.write({WHITELIST: whitelist(["kron", "dot"], ["mul"])}))["whitelist_changes"]
    assert entry["excluded"] == {"y": expected}, specs
    report = repository.run("audit", folder, "--op", "dot", "--format", "json").json
    (audited,) = report["whitelist_entries"]
    assert (audited["excluded"], audited["evidence"]) == (entry["excluded"], entry["evidence"]), specs
    assert (audited["status"] == "hides-gradient") != is_checked, specs
    (op,) = report["ops"]
    assert [cell["status"] for cell in op["cells"]] == ["checked", "checked" if is_checked else "never-checked"], specs
    assert op["never_checked"] == ([] if is_checked else ["y"]), specs


@pytest.mark.parametrize("seed", range(40))
def test_audit_and_review_say_the_same_of_a_kernel(repository, seed):
    choices = random.Random(seed)
    folder = choices.choice(list(FOLDERS))
    specs = [random_spec(choices, ("check_grad", "checker", "by hand")) for _ in range(choices.randint(1, 3))]
    source = f"{KERNELS}/cpu/dot.cc" if folder == "test/ops" else "backends/npu/kernels/dot.cc"
    code = "".join(registration(name, FOLDERS[folder]) for name in ("dot_grad", "dot_double_grad"))
    forward_test = (
        f"{HEADER}class TestOut(OpTest):\n{set_up('float32')}    def test_it(self):\n        self.check_output()\n"
    )
    on_main(repository, DEFINITIONS | files_of(specs, folder) | {source: code, f"{folder}/test_out.py": forward_test})

    running = {spec.order for spec in specs if spec.guard != "never"}
    unchecked = {name for order, name in ((1, "dot_grad"), (2, "dot_double_grad")) if order not in running}
    (kernels,) = repository.run("audit", ".", "--format", "json").json["kernels"]
    audited = {each["kernel"]: each["status"] for each in kernels["unchecked"]}
    edits = review(repository.write({source: code + "int more;"}))["kernel_changes"]
    assert audited == {edit["kernels"][0]: edit["status"] for edit in edits if edit["status"] != "checked"}, specs
    assert audited.keys() == unchecked, specs


def stronger(spec, choices):
    """Return the same check, made stronger in one way if there is one."""
    options = [
        spec._replace(tolerance=spec.tolerance / 2),
        spec._replace(inputs="xy"),
        spec._replace(guard="always"),
        spec._replace(guard="sometimes" if spec.guard == "never" else spec.guard),
        spec._replace(dtype="float64" if spec.dtype == "float32" else spec.dtype),
    ]
    if spec.kind == "by hand":
        options += [spec._replace(kind=kind, inputs="xy") for kind in ("check_grad", "checker", "assertion")]
    return choices.choice(options)


@pytest.mark.parametrize("seed", range(60))
def test_a_check_that_is_made_stronger_is_never_a_loss(repository, seed):
    choices = random.Random(seed)
    folder = choices.choice(list(FOLDERS))
    before = [Spec("check_grad", "xy", "float64", 0.002, "always"), *(random_spec(choices) for _ in range(3))]
    after = [stronger(stronger(spec, choices), choices) for spec in before] + [random_spec(choices)]
    on_main(repository, DEFINITIONS | files_of(before, folder))
    assert lost(repository.write(files_of(after, folder))) == [], (before, after)


def weaker(spec):
    """Yield the same check, made weaker in each way, with the kind of loss that this is."""
    yield "not-run", spec._replace(guard="never")
    yield "conditional", spec._replace(guard="sometimes")
    yield "dtype-lost", spec._replace(dtype="float16")
    yield "dtype-lost", spec._replace(dtype="float32") if spec.dtype == "float64" else spec._replace(dtype="float16")
    yield "check-removed", spec._replace(kind="by hand")
    if spec.kind != "assertion":
        yield "check-removed", spec._replace(inputs="x")
    if spec.kind == "checker" or (spec.kind == "check_grad" and spec.dtype == "float32"):
        yield "looser-tolerance", spec._replace(tolerance=0.05)


@pytest.mark.parametrize("seed", range(60))
def test_every_kind_of_check_is_weakened_alike_and_the_reverse_loses_nothing(repository, seed):
    choices = random.Random(seed)
    folder = choices.choice(list(FOLDERS))
    kind = choices.choice(["check_grad", "checker", "assertion"])
    strong = Spec(kind, "xy", choices.choice(["float32", "float64"]), 0.002, "always")
    expected, weak = choices.choice(list(weaker(strong)))
    on_main(repository, DEFINITIONS | files_of([strong], folder))
    repository.commit(files_of([weak], folder))
    kinds = {found for found, _ in lost(repository)}
    assert kinds and kinds <= {expected, "no-longer-checked", "not-run" if weak.kind != kind else expected}, weak

    repository.commit(files_of([strong], folder))
    assert lost(repository) == [], weak
    if weak.dtype != "float16":  # which has a kernel of its own, so that no dtype is stronger
        undone = repository.run("review", "--base", "HEAD^", "--format", "json").json
        assert undone["coverage_lost"] == [], weak
