"""What `review` says of edits to calls of `gradient_checker` and `assert_gradients`."""

import pytest
from paddle_tree import check, suite_of
from reviewing import lost, on_main, review, swap

TEST = "ops/test_second.py"
DOUBLE = "gradient_checker.double_grad_check([x], paddle.tanh(x), place=place)"
ASSERTION = "assert_gradients(paddle.exp, np.ones(3), order=2)"
SOURCE = f"""import os, unittest
import numpy as np
import decorator_helper, elsewhere, gradient_checker, paddle
from no_grad_lint.gradcheck import assert_gradients

class TestTanh(unittest.TestCase):
    def func(self, place):
        x = paddle.static.data("x", [4], "float64")
        {DOUBLE}
    def test_tanh(self):
        places = [paddle.CPUPlace()]
        if paddle.is_compiled_with_cuda():
            places.append(paddle.CUDAPlace(0))
        for place in places:
            self.func(place)

def test_exp():
    {ASSERTION}
"""
TANH = "the check of the second derivative of `paddle.tanh` is"
EXP = "the check of the second derivative of `paddle.exp` is"
METHOD = "    def test_tanh"

WEAKENINGS = {
    "deleted": (DOUBLE, "pass", "check-removed", f"{TANH} lost: the change removes it from `TestTanh`"),
    "skipped": (METHOD, f'    @unittest.skip("slow")\n{METHOD}', "not-run", f"{TANH} lost: `test_tanh` is skipped"),
    "no test": (METHOD, "    def tanh", "not-run", f"{TANH} lost: no test gets to `double_grad_check`"),
    "cannot fail": ("=place)", "=place, raise_exception=False)", "not-run", f"{TANH} lost: `raise_exception=False`"),
    "rtol": ("=place)", "=place, rtol=1.0)", "looser-tolerance", f"{TANH} weaker: `rtol` goes from 0.001 to 1"),
    "atol by position": (
        "place=place)",
        "None, None, place, None, 1e-6, 0.5)",
        "looser-tolerance",
        f"{TANH} weaker: `atol`",
    ),
    "first order": ("double_grad_check", "grad_check", "lower-order", f"{TANH} weaker: the order goes from 2 to 1"),
    "device": ("[paddle.CPUPlace()]", "[]", "device-lost", f"{TANH} weaker: the CPU is now left out"),
    "condition": (METHOD, f'    @unittest.skipIf(os.name == "nt", "")\n{METHOD}', "conditional", f"{TANH} weaker"),
    "another function": (
        "paddle.tanh",
        "paddle.sin",
        "check-removed",
        f"{TANH} lost: the change removes it from `TestTanh`",
    ),
    "pinned to the CPU": (
        "=place)",
        "=paddle.CPUPlace())",
        "device-lost",
        f"{TANH} weaker: a GPU is now left out",
    ),
    "needs a GPU": (
        METHOD,
        f'    @unittest.skipIf(not paddle.is_compiled_with_cuda(), "")\n{METHOD}',
        "device-lost",
        TANH,
    ),
    "not followed": (
        "    def func",
        "    @elsewhere.wrap\n    def func",
        "conditional",
        f"{TANH} weaker: `double_grad_check` is in code",
    ),
    "assertion deleted": (ASSERTION, "pass", "check-removed", f"{EXP} lost"),
    "assertion's order": (", order=2", "", "lower-order", f"{EXP} weaker: the order goes from 2 to 1"),
    "assertion caught": (
        ASSERTION,
        f"try:\n        {ASSERTION}\n    except AssertionError:\n        pass",
        "not-run",
        EXP,
    ),
}
HARMLESS = {
    "renamed class": ("TestTanh", "TestSecond"),
    "Paddle's decorator": ("    def func", "    @decorator_helper.prog_scope()\n    def func"),
    "renamed test": ("test_exp", "test_exponential"),
    "tighter": ("=place)", "=place, rtol=1e-6)"),
    "a larger step": ("=place)", "=place, eps=0.1)"),
    "higher order": ("double_grad", "triple_grad"),
    "another module": ("paddle.tanh", "paddle.nn.functional.tanh"),
    "our checker": (DOUBLE, "assert_gradients(paddle.tanh, np.ones(4), order=2)"),
    "the CPU only without a GPU": (
        "places = [paddle.CPUPlace()]",
        'places = []\n        if os.getenv("BOTH") or not paddle.is_compiled_with_cuda():\n'
        "            places.append(paddle.CPUPlace())",
    ),
}


@pytest.fixture
def checks(repository):
    on_main(repository, {TEST: SOURCE})
    return repository


@pytest.mark.parametrize("name", WEAKENINGS)
def test_a_weakening_is_one_loss(checks, name):
    old, new, kind, start = WEAKENINGS[name]
    assert [(found, message[: len(start)]) for found, message in lost(swap(checks, TEST, old, new))] == [(kind, start)]


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_edit(checks, name):
    assert lost(swap(checks, TEST, *HARMLESS[name])) == []


def test_a_file_is_followed_when_it_moves_and_missed_when_it_goes(checks):
    checks.git("mv", TEST, "ops/test_moved.py")
    assert lost(checks) == []
    checks.git("rm", "-qf", "ops/test_moved.py")
    assert [(loss["path"], loss["in_base"]) for loss in review(checks)["coverage_lost"]] == [(TEST, True)]


def test_another_functions_check_does_not_make_up_for_one(checks):
    swap(checks, TEST, "paddle.exp", "paddle.sin")
    assert lost(swap(checks, TEST, "test_exp", "test_sin")) == [
        ("check-removed", f"{EXP} lost: the change removes it from `test_exp`")
    ]


def test_an_input_that_is_no_longer_varied(checks):
    on_main(checks, {TEST: SOURCE.replace("[x]", "[x, paddle.ones([4], 'float64')]")})
    assert lost(swap(checks, TEST, "paddle.ones([4], 'float64')", "x")) == [
        ("check-removed", f"{TANH} lost: it now varies 1 of its 2 inputs in `TestTanh`")
    ]


def test_a_call_that_is_not_followed_is_missed_when_it_goes(checks):
    on_main(checks, {TEST: SOURCE.replace("    def func", "    @elsewhere.wrap\n    def func")})
    assert lost(swap(checks, TEST, "TestTanh", "TestOther")) == []
    assert [kind for kind, _ in lost(swap(checks, TEST, DOUBLE, "pass"))] == ["check-removed"]


def test_audit_says_why_a_call_does_not_count(project):
    project.write({TEST: SOURCE.replace(METHOD, f'    @unittest.skip("slow")\n{METHOD}')})
    (group,) = project.run("audit", "ops", "--format", "json").json["never_run"]
    assert (group["message"], group["classes"]) == ("`test_tanh` is skipped", ["TestTanh"])


def test_cmake_drops_them_too(checks):
    cmake = 'file(GLOB OPS "test_*.py")\n'
    on_main(checks, {"ops/CMakeLists.txt": cmake, "ops/test_other.py": ""})
    checks.write({"ops/CMakeLists.txt": cmake + "list(REMOVE_ITEM OPS test_second.py)\n"})
    assert [kind for kind, _ in lost(checks)] == ["not-run"]


@pytest.mark.parametrize(
    ("call", "replacement", "is_lost"),
    [
        (check("X"), "assert_gradients(paddle.sin, np.ones(3))", False),
        (check("X"), "assert_op_gradients(self, ['X'], 'Out')", False),
        (check("X"), "assert_gradients(paddle.cos, np.ones(3))", True),
        (check("X"), "assert_gradients(paddle.sin, np.ones(3, 'float32'))", True),
        (check("X", more=", check_pir=True"), "assert_gradients(paddle.sin, np.ones(3))", True),
        ("gradient_checker.grad_check([x], paddle.sin(x))", check("X"), False),
        ("gradient_checker.grad_check([x], paddle.cos(x))", check("X"), True),
        ("gradient_checker.double_grad_check([x], paddle.sin(x))", check("X"), True),
    ],
)
def test_one_kind_of_check_may_take_the_place_of_another(checks, call, replacement, is_lost):
    imports = "import gradient_checker\nfrom no_grad_lint.gradcheck import assert_gradients, assert_op_gradients\n"
    tensor = "x = paddle.static.data('x', [3], 'float64')"
    on_main(checks, {"ops/test_sin_op.py": imports + suite_of("sin", "X", tensor, call)})
    assert bool(lost(swap(checks, "ops/test_sin_op.py", call, replacement))) == is_lost


def test_audit_counts_assert_gradients(project):
    project.write({TEST: SOURCE, "ops/test_exp_op.py": suite_of("exp", "X")})
    report = project.run("audit", "ops", "--format", "json").json
    assert [(call["function"], call["order"], call["api"]) for call in report["higher_order"]] == [
        ("double_grad_check", 2, "paddle.tanh"),
        ("assert_gradients", 2, "paddle.exp"),
    ]
    assert [cell["status"] for cell in report["ops"][0]["cells"]] == ["checked"]


def test_audit_counts_assert_op_gradients_for_the_inputs_that_it_names(project):
    source = suite_of("dot", "XY", check("X")).replace(check("X"), "assert_op_gradients(self, ['X'], 'Out')")
    project.write({"ops/test_dot_op.py": f"from no_grad_lint.gradcheck import assert_op_gradients\n{source}"})
    (op,) = project.run("audit", "ops", "--format", "json").json["ops"]
    assert [cell["status"] == "checked" for cell in op["cells"]] == [True, False]
