"""Edges of the coverage model: each test stands on one side of a limit or of a condition that others only pass by."""

import pytest
from paddle_tree import BACKWARD, KERNELS, OPS, backward, check, forward, registration, suite_of
from reviewing import lost, on_main, review, swap

from no_grad_lint.review.coverage.impact import describe_inputs

TEST, HARNESS = "ops/test_mv_op.py", "ops/op_test.py"
ASSERTS = "from no_grad_lint.gradcheck import assert_gradients, assert_op_gradients\n"


def audit(project):
    return project.run("audit", ".", "--format", "json").json


@pytest.mark.parametrize("count", range(1, 12))
def test_a_list_of_ops_names_or_counts_each_and_never_counts_just_one(count):
    phrase = describe_inputs((f"op{number}", "X") for number in range(count))
    counted = int(phrase.partition("inputs of ")[2].partition(" ")[0] or 0)
    assert phrase.count("`X`") + counted == count and counted != 1


def test_another_import_in_the_harness_is_gated(repository):
    source = "from numpy import allclose as close\nclass OpTest:\n    def check_grad(self, *args):\n        close(1)\n"
    on_main(repository, {HARNESS: source, TEST: suite_of("mv", "X", check("X"))})
    assert [kind for kind, _ in lost(swap(repository, HARNESS, "allclose", "isfinite"))] == ["harness-changed"]


def test_each_input_that_is_no_longer_excluded_is_reported(repository):
    def suite(*frozen):
        calls = [check("X", more=f", no_grad_set={{{name!r}}}") for name in frozen]
        return suite_of("mul", "XYZ", check(*"XYZ"), *calls)

    on_main(repository, {TEST: suite("Y", "Z")})
    ((kind, message),) = lost(repository.write({TEST: suite("Y")}))
    assert kind == "no-longer-excluded" and "`Z`" in message


def test_a_class_that_stops_being_an_op_test_is_shown_at_its_line(repository):
    narrower = suite_of("mv", "X", check("X"), dtype="float32", name="Narrower")
    on_main(repository, {TEST: suite_of("mv", "X", check("X")), "ops/test_mv_too.py": narrower})
    repository.write({TEST: suite_of("mv", "X", "pass").replace("(OpTest)", "(unittest.TestCase)")})
    (loss,) = review(repository)["coverage_lost"]
    assert ("no longer a base" in loss["message"], loss["line"]) == (True, 5)


def test_a_function_that_checks_two_inputs_is_not_replaced_by_a_check_of_one(repository):
    call = "assert_gradients(paddle.mv, np.ones(3), np.ones(3))"
    by_function = f"{ASSERTS}import numpy as np, paddle\ndef test_it():\n    {call}\n"
    on_main(repository, {OPS: forward("mv", "x", "y"), BACKWARD: backward("mv", "x", "y"), TEST: by_function})
    assert lost(repository.write({TEST: suite_of("mv", "xy", check("x"))})) != []
    assert lost(repository.write({TEST: suite_of("mv", "xy", check("x", "y"))})) == []


def test_an_assertion_in_the_class_covers_what_its_set_excludes(project):
    excludes = check("X", more=", no_grad_set={'Y'}")
    project.write({TEST: ASSERTS + suite_of("mul", "XY", excludes)})
    without = project.run("check", ".", "--format", "json").json["findings"]
    project.write({TEST: ASSERTS + suite_of("mul", "XY", excludes, "assert_op_gradients(self, ['X', 'Y'], 'Out')")})
    with_it = project.run("check", ".", "--format", "json").json["findings"]
    assert ([finding["code"] for finding in without], with_it) == (["NG005"], [])


def test_a_test_reaches_the_kernel_of_its_python_api_in_some_modes(project):
    def unchecked(flags):
        lines = ["self.python_api = paddle.fresh", check("X", more=flags)]
        project.write({f"{KERNELS}/cpu/a.cc": registration("fresh_grad"), TEST: suite_of("legacy", "X", *lines)})
        return [each["kernel"] for backend in audit(project)["kernels"] for each in backend["unchecked"]]

    assert (unchecked(", check_pir=True"), unchecked(", check_dygraph=False")) == ([], ["fresh_grad"])


def test_a_kernel_that_two_ops_share_goes_by_the_one_that_it_is_named_after(project):
    definitions = {
        OPS: forward("mv", "x") + forward("zeta", "x"),
        BACKWARD: backward("mv", "x") + backward("zeta", "x", kernel="mv_grad"),
    }
    project.write(definitions | {f"{KERNELS}/cpu/a.cc": registration("mv_grad"), TEST: suite_of("mv", "X")})
    assert [each["op_type"] for backend in audit(project)["kernels"] for each in backend["unchecked"]] == ["mv"]


def test_a_folder_of_functions_alone_has_its_own_cell(project):
    by_function = f"{ASSERTS}import numpy as np, paddle\ndef test_it():\n    assert_gradients(paddle.mv, np.ones(3))\n"
    project.write({OPS: forward("mv", "x"), TEST: suite_of("mv", "X", check("X")), "api/test_mv.py": by_function})
    (op,) = audit(project)["ops"]
    assert {cell["backend"]: cell["kind"] for cell in op["cells"]} == {"api": "assert_gradients", "ops": "check_grad"}


def test_a_tolerance_that_float64_overrides_is_no_loss(repository):
    on_main(repository, {TEST: suite_of("mv", "X", check("X"), dtype="float32")})
    assert lost(repository.write({TEST: suite_of("mv", "X", check("X", more=", max_relative_error=0.05"))})) == []


def test_a_new_name_for_the_only_output_is_no_loss(repository):
    on_main(repository, {TEST: suite_of("mv", "X", check("X"))})
    assert lost(swap(repository, TEST, '"Out"', '"Result"')) == []


def test_only_the_new_entry_of_a_disable_list_is_reported(repository):
    listed = "backends/npu/tests/ignore.txt"
    on_main(repository, {"backends/npu/tests/test_mv.py": suite_of("mv", "X", check("X")), listed: "test_old_op\n"})
    ((_, message),) = lost(repository.write({listed: "test_old_op\ntest_new_op\n"}))
    assert "test_new_op" in message and "test_old_op" not in message


def test_a_comparison_by_hand_may_go_with_its_ops_gradient(repository):
    compares = "import paddle\ndef test_it():\n    x = paddle.rand([3])\n    paddle.mv(x).backward()\n    assert x.grad"
    on_main(repository, {OPS: forward("mv", "x"), BACKWARD: backward("mv", "x"), TEST: compares})
    assert lost(repository.write({TEST: "import paddle\n"})) != []
    assert lost(repository.write({OPS: forward("mv", "x", has_backward=False), BACKWARD: "[]\n"})) == []


def test_a_check_of_one_member_is_of_the_only_list(project):
    lines = ["self.inputs['X'] = [(f'x{n}', np.ones(3)) for n in range(size())]"]
    project.write({TEST: suite_of("concat", "X", *lines, check("x0"))})
    (op,) = audit(project)["ops"]
    assert [cell["input"] for cell in op["cells"]] == ["X"] and op["cells"][0]["checked_at"]
