"""What `review` says of the ops and inputs that a change brings."""

import pytest
import yaml
from paddle_tree import BACKWARD, COMPAT, KERNELS, ON_NPU, OPS, backward, check, forward, registration, suite_of
from reviewing import lost, on_main, rest, review, swap

TEST = "test/ops/test_hypot_op.py"
NPU_TEST = "backends/npu/tests/test_hypot_op_npu.py"
HYPOT = {
    OPS: forward("mv", "x") + forward("hypot", "x", "y"),
    BACKWARD: backward("mv", "x") + backward("hypot", "x", "y"),
}
BRINGS_Y = "the change brings `y` of `hypot`, which no check covers"
BRINGS_BOTH = "the change brings `x` and `y` of `hypot`, which no check covers"
ASSERTION = "import numpy as np, paddle\nfrom no_grad_lint.gradcheck import assert_gradients\ndef test_it():\n    {}\n"


@pytest.fixture
def tree(repository):
    on_main(repository, {OPS: forward("mv", "x"), BACKWARD: backward("mv", "x"), COMPAT: "- op : mv\n"})
    return repository


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([check("x")], f"{BRINGS_Y}: add `y` to the inputs of a `check_grad`"),
        ([], f"{BRINGS_BOTH}: add a `check_grad` of `x` and `y` to `TestOp`"),
        (
            [check("x", "y", more=", user_defined_grads=[np.ones(3)]")],
            f"{BRINGS_Y}: add the expected gradient of `y` to `user_defined_grads`",
        ),
        (['self.skipTest("soon")', check("x", "y")], f"{BRINGS_BOTH}: get its check to run, as "),
    ],
)
def test_a_new_op_is_told_what_its_test_lacks(tree, lines, message):
    tree.write(HYPOT | {TEST: suite_of("hypot", "xy", *lines)})
    ((kind, found),) = lost(tree)
    assert (kind, found[: len(message)]) == ("new-unchecked", message)


def test_a_new_op_without_a_test_is_shown_at_its_definition_and_can_be_approved(tree):
    head = tree.commit(HYPOT)
    (loss,) = review(tree)["coverage_lost"]
    assert (loss["path"], loss["line"], loss["op_type"], loss["classes"]) == (OPS, 8, "hypot", [])
    assert loss["inputs"] == [{"op_type": "hypot", "input": name, "backend": None} for name in "xy"]
    assert review(tree, "--gate", "coverage")["status"] == 1
    assert review(tree, "--gate", "coverage", reviews=[rest(head)])["status"] == 0


@pytest.mark.parametrize(("is_moved", "kinds"), [(True, []), (False, ["new-unchecked"])])
def test_an_op_that_moves_in_from_another_yaml_file_is_not_new(tree, is_moved, kinds):
    elsewhere = "paddle/fluid/pir/ops.yaml"
    entry = forward("hypot", "x", "y")
    on_main(tree, {elsewhere: entry})
    tree.write(HYPOT | {elsewhere: "" if is_moved else f"# Still here.\n{entry}"})
    assert [kind for kind, _ in lost(tree)] == kinds


def test_an_approval_does_not_cover_an_input_that_a_later_push_brings(tree):
    approved = tree.commit(HYPOT)
    tree.commit(
        {OPS: forward("mv", "x") + forward("hypot", *"xyz"), BACKWARD: backward("mv", "x") + backward("hypot", *"xyz")}
    )
    assert review(tree, "--gate", "coverage", reviews=[rest(approved)])["status"] == 1


@pytest.mark.parametrize(
    ("dtype", "tolerance", "kinds"), [("float32", 0.1, ["new-loose"]), ("float32", 0.09, []), ("float64", 5, [])]
)
def test_a_first_check_is_judged_by_its_tolerance_in_effect(tree, dtype, tolerance, kinds):
    loose = check("x", "y", more=f", max_relative_error={tolerance}")
    tree.write(HYPOT | {TEST: suite_of("hypot", "xy", loose, dtype=dtype)})
    assert [kind for kind, _ in lost(tree)] == kinds


def test_a_loose_check_beside_a_tight_one_is_no_loss(tree):
    on_main(tree, HYPOT | {TEST: suite_of("hypot", "xy", check("x", "y"))})
    loose = suite_of("hypot", "xy", check("x", "y", more=", max_relative_error=1"), dtype="float32")
    assert lost(tree.write({"test/ops/test_more.py": loose})) == []


def test_an_old_input_whose_first_check_is_loose(tree):
    on_main(tree, HYPOT | {TEST: suite_of("hypot", "xy", dtype="float32")})
    swap(tree, TEST, "self.check_output()", check("x", more=", max_relative_error=0.5"))
    assert [message.partition(":")[0] for _, message in lost(tree)] == [
        "the first check of `x` of `hypot` has a tolerance of 0.5"
    ]


COVERED = {
    "by check_grad": {TEST: suite_of("hypot", "xy", check("x", "y"))},
    "in two files": {
        TEST: suite_of("hypot", "xy", check("x")),
        "test/ops/test_b.py": suite_of("hypot", "xy", check("y")),
    },
    "by assert_gradients": {TEST: ASSERTION.format("assert_gradients(paddle.hypot, np.ones(3), np.ones(3))")},
    "through a lambda": {
        TEST: ASSERTION.format("assert_gradients(lambda x, y: paddle.hypot(x, y), np.ones(3), np.ones(3))")
    },
    "under legacy names": {
        COMPAT: "- op : hypot (hypot_v2)\n  inputs :\n    {x : Left, y : Right}\n",
        TEST: suite_of("hypot_v2", ["Left", "Right"], check("Left", "Right")),
    },
    "an input of integers": {TEST: suite_of("hypot", ["x", "y:int64"], check("x"))},
    "an input without a gradient": {
        BACKWARD: backward("mv", "x") + backward("hypot", "x", "y", gradients="x"),
        TEST: suite_of("hypot", "xy", check("x")),
    },
    "an op without a backward": {
        OPS: forward("mv", "x") + forward("hypot", "x", "y", has_backward=False),
        BACKWARD: backward("mv", "x"),
        TEST: suite_of("hypot", "xy"),
    },
}


@pytest.mark.parametrize("name", COVERED)
def test_a_new_op_that_leaves_no_gradient_unchecked(tree, name):
    assert lost(tree.write(HYPOT | COVERED[name])) == []


def test_an_input_that_an_old_op_gains(tree):
    on_main(tree, {"test/ops/test_mv_op.py": suite_of("mv", "x", check("x"))})
    tree.write({OPS: forward("mv", "x", "bias"), BACKWARD: backward("mv", "x", "bias")})
    assert lost(tree) == [
        (
            "new-unchecked",
            "the change brings `bias` of `mv`, which no check covers: add `bias` to the inputs of a `check_grad`",
        )
    ]


def test_a_renamed_input_is_not_new(tree):
    assert lost(tree.write({OPS: forward("mv", "input"), BACKWARD: backward("mv", "input")})) == []


@pytest.mark.parametrize(
    ("code", "is_new"),
    [("REGISTER_OPERATOR(hypot_grad, Op);", False), ("// hypot_grad", True), ('name = "hypot_grad";', True)],
)
def test_an_op_that_moves_from_cpp_into_the_yaml_is_not_new(tree, code, is_new):
    on_main(tree, {"paddle/fluid/operators/hypot_op.cc": code})
    assert bool(lost(tree.write(HYPOT))) == is_new


def test_an_old_gap_is_not_brought_by_a_test_that_is_edited_moved_or_copied(tree):
    gap = suite_of("hypot", "xy", check("x"))
    on_main(tree, HYPOT | {TEST: gap})
    assert lost(tree.write({"test/ops/test_copy.py": gap})) == []
    (tree.path / "test/ops/test_copy.py").unlink()
    (tree.path / TEST).unlink()
    assert lost(tree.write({"test/old/test_hypot_op.py": gap})) == []


@pytest.mark.parametrize(("inputs", "names"), [("xy", ["y"]), (["x", "y:int32"], [])])
def test_a_new_test_of_an_op_without_a_definition(tree, inputs, names):
    tree.write({TEST: suite_of("hypot", inputs, check("x")), f"{KERNELS}/cpu/mv.cc": registration("mv_grad")})
    assert [loss["subject"] for loss in review(tree)["coverage_lost"]] == names


@pytest.mark.parametrize(
    ("kernel", "messages"),
    [("mv_grad", []), ("hypot_grad", ["the change brings `x` and `y` of `hypot`, which no check for npu covers"])],
)
def test_a_vendor_owes_a_check_only_for_a_gradient_kernel_that_it_has(tree, kernel, messages):
    code = registration(kernel, "npu", "PD_REGISTER_PLUGIN_KERNEL")
    on_main(tree, HYPOT | {TEST: suite_of("hypot", "xy", check("x", "y")), "backends/npu/kernels/all.cc": code})
    tree.write({NPU_TEST: suite_of("hypot", "xy")})
    assert [message.partition(":")[0] for _, message in lost(tree)] == messages


def test_the_cpus_check_says_nothing_of_a_vendors_kernel(tree):
    on_main(
        tree,
        HYPOT | {TEST: suite_of("hypot", "xy", check("x", "y")), f"{KERNELS}/cpu/a.cc": registration("hypot_grad")},
    )
    tree.write({NPU_TEST: suite_of("hypot", "xy", check("x", place=ON_NPU))})
    (loss,) = review(tree)["coverage_lost"]
    assert loss["inputs"] == [{"op_type": "hypot", "input": "y", "backend": "backends/npu/tests"}]


def test_a_renamed_op_is_not_new(tree):
    assert lost(tree.write({OPS: forward("matvec", "x"), BACKWARD: backward("matvec", "x")})) == []


@pytest.mark.parametrize(
    ("outputs", "names"), [("Tensor* dx", []), ("Tensor* dx, Tensor* y_grad", ["y"]), ("A* a, B* b, C* c", ["y, z"])]
)
def test_without_a_definition_a_vendors_kernel_tells_which_inputs_have_a_gradient(repository, outputs, names):
    code = f"void Kernel(const Context& context, const Tensor* y,\n {outputs}) {{}}\n" + registration(
        "hypot_grad", "npu"
    )
    repository.write({"backends/npu/kernels/a.cc": code, NPU_TEST: suite_of("hypot", "xyz", check("x", place=ON_NPU))})
    assert [loss["subject"] for loss in review(repository)["coverage_lost"]] == names


@pytest.mark.parametrize(
    ("op", "dtype", "body", "kinds"),
    [
        ("mv", "float16", "self.check_output()", ["no_need_check_grad"]),
        ("mv", "float32", "self.check_output()", []),
        ("mv", "uint16", "self.check_output()", []),
        ("mv", "int64", "self.check_output()", []),
        ("forward_only", "float16", "self.check_output()", []),
        ("mv", "float16", check("x", place=ON_NPU), []),
    ],
)
def test_a_vendors_new_opt_out_is_a_loss_if_it_leaves_a_dtype_unchecked(repository, op, dtype, body, kinds):
    old_test = suite_of("mv", "x", check("x", place=ON_NPU), dtype="float32")
    on_main(repository, {"backends/npu/kernels/a.cc": registration("mv_grad", "npu"), NPU_TEST: old_test})
    source = suite_of(op, "x", body, dtype=dtype) + "    no_need_check_grad = True\n"
    assert [kind for kind, _ in lost(repository.write({"backends/npu/tests/test_new.py": source}))] == kinds


@pytest.mark.parametrize("keeps_kernel", [False, True])
@pytest.mark.parametrize("is_defined", [False, True])
def test_an_op_that_is_removed_takes_its_tests_with_it(tree, is_defined, keeps_kernel):
    kernel = f"{KERNELS}/cpu/hypot.cc"
    on_main(tree, {TEST: suite_of("hypot", "xy", check("x", "y")), kernel: registration("hypot_grad")})
    if is_defined:
        on_main(tree, HYPOT)
    tree.git("rm", "-q", TEST)
    tree.write(
        {
            OPS: forward("mv", "x"),
            BACKWARD: backward("mv", "x"),
            kernel: registration("hypot_grad" if keeps_kernel else "hypot") + "int x;",
        }
    )
    report = review(tree)
    assert bool(report["coverage_lost"]) == keeps_kernel
    assert (
        "The change removes checks of `hypot`, but leaves no gradient code for them." in report["notes"]
    ) != keeps_kernel


@pytest.mark.parametrize(("dtype", "kinds"), [("float64", ["emptied-test"]), ("int64", [])])
def test_a_new_opt_out_is_a_loss_if_its_test_has_a_gradient(tree, dtype, kinds):
    on_main(tree, {TEST: suite_of("mv", "x", check("x"))})
    more = suite_of("mv", "x", dtype=dtype, name="TestNew") + "    def test_check_grad(self):\n        pass\n"
    assert [kind for kind, _ in lost(tree.write({TEST: suite_of("mv", "x", check("x")) + more}))] == kinds


def test_a_vendors_new_check_that_misses_its_device(tree):
    on_main(tree, HYPOT | {TEST: suite_of("hypot", "xy", check("x", "y"))})
    tree.write({NPU_TEST: suite_of("hypot", "xy", check("x", "y"))})
    assert lost(tree) == []
    assert lost(tree.write({"backends/npu/kernels/a.cc": registration("hypot_grad", "npu")})) == []
    ((_, message),) = lost(tree.write({"backends/npu/tests/op_test.py": "class OpTest:\n    pass\n"}))
    assert message.endswith("no check for npu covers: give the device's place to `check_grad_with_place`")


@pytest.mark.parametrize(("new_files", "is_lost"), [({}, False), (HYPOT, True)])
def test_an_op_that_leaves_the_cpp_is_removed_unless_the_yaml_gets_it(tree, new_files, is_lost):
    operator = "paddle/fluid/operators/hypot_op.cc"
    on_main(tree, {TEST: suite_of("hypot", "xy", check("x", "y")), operator: "REGISTER_OPERATOR(hypot, Op);"})
    tree.git("rm", "-q", TEST, operator)
    assert bool(lost(tree.write(new_files))) == is_lost


def test_a_test_that_moves_on_to_its_ops_successor(repository):
    on_main(repository, {NPU_TEST: suite_of("squeeze", "X", check("X", place=ON_NPU))})
    assert lost(swap(repository, NPU_TEST, '"squeeze"', '"squeeze2"')) == []


def test_a_class_that_opts_out_in_two_ways_is_one_loss(tree):
    on_main(tree, {TEST: suite_of("mv", "x", check("x"))})
    more = "@skip_check_grad_ci('big')\nclass Big(TestOp):\n    def test_it(self):\n        pass\n"
    source = "from op_test import skip_check_grad_ci\n" + suite_of("mv", "x", check("x")) + more
    assert [kind for kind, _ in lost(tree.write({TEST: source}))] == ["skip_check_grad_ci"]


@pytest.mark.parametrize(
    ("more_files", "causes"),
    [({}, ["and likewise 1 more test"]), ({"test/ops/test_b.py": suite_of("fuse_grad", "x")}, [])],
)
def test_a_new_ops_opt_outs_are_one_loss_unless_its_backward_is_tested_as_an_op(tree, more_files, causes):
    marked = "    no_need_check_grad = True\n"
    source = (
        suite_of("fuse", "x")
        + marked
        + f"class Other(TestOp):\n{marked}    def test_grad(self):\n        self.check_grad\n"
    )
    assert [message.partition(", ")[2] for _, message in lost(tree.write({TEST: source} | more_files))] == causes


def test_an_input_of_unknown_dtype_may_be_the_one_whose_gradient_a_kernel_has(repository):
    code = "void Kernel(Tensor* out) {}\n" + registration("hypot_grad", "npu")
    source = suite_of("hypot", "xy", check("x", place=ON_NPU)).replace('np.ones(3, "float64")', "unknown()", 1)
    assert lost(repository.write({"backends/npu/kernels/a.cc": code, NPU_TEST: source})) == []


def test_an_operator_in_cpp_tells_which_inputs_have_a_gradient(tree):
    code = 'this->InputGrad("x"); this->InputGrad("y");\nREGISTER_OPERATOR(hypot, Op);'
    tree.write({"paddle/fluid/operators/hypot_op.cc": code, TEST: suite_of("hypot", "xyz", check("x"))})
    assert [loss["subject"] for loss in review(tree)["coverage_lost"]] == ["y"]


def test_an_opt_out_is_no_loss_where_the_class_checks_the_function(tree):
    lines = [
        "from no_grad_lint.gradcheck import assert_gradients",
        "assert_gradients(paddle.hypot, np.ones(3), np.ones(3))",
    ]
    assert lost(tree.write(HYPOT | {TEST: suite_of("hypot", "xy", *lines) + "    no_need_check_grad = True\n"})) == []


def test_a_device_that_does_not_follow_its_op_into_the_yaml_loses_its_tests(tree):
    operator, test = "paddle/fluid/operators/hypot_op.cc", "test/xpu/test_hypot_op_xpu.py"
    code = "REGISTER_OPERATOR(hypot, Op);\n" + registration("hypot_grad", "XPU")
    on_main(tree, {operator: code, test: suite_of("hypot", "xy", check("x", "y"))})
    tree.git("rm", "-q", operator, test)
    assert lost(tree.write(HYPOT | {f"{KERNELS}/cpu/hypot.cc": registration("hypot_grad")})) == []


@pytest.mark.parametrize("output", ["text", "markdown"])
def test_missing_definitions_are_explained_before_a_loss_that_they_might_rule_out(repository, output):
    def report():
        return repository.run("review", "--base", "main", "--format", output).out

    repository.write({".gitmodules": '[submodule "Paddle"]\n\tpath = Paddle\n'})
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},Paddle")
    repository.write({TEST: suite_of("hypot", "xy", check("x", "y"))})
    assert "No op definitions" not in report()
    repository.write({TEST: suite_of("hypot", "xy", check("x"))})
    assert "`git submodule update --init Paddle`" in report().partition("Coverage lost")[0]
    repository.write(HYPOT)
    assert "Coverage lost" in report() and "No op definitions" not in report()


SPELLINGS = {
    "indented": lambda text: "".join(f"  {line}" for line in text.splitlines(keepends=True)).encode(),
    "quoted": lambda text: text.replace("op : hypot\n", "op: 'hypot'\n").encode(),
    "keys in another order": lambda text: yaml.dump(yaml.safe_load(text)).encode(),
    "flow style": lambda text: yaml.dump(yaml.safe_load(text), default_flow_style=True, width=999).encode(),
    "merged in": lambda text: text.replace("backward : hypot_grad", "<<: {backward: hypot_grad}").encode(),
    "a BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_no_spelling_of_the_yaml_hides_a_new_op(tree, name):
    ((_, message),) = lost(tree.write({path: SPELLINGS[name](text) for path, text in HYPOT.items()}))
    assert message.startswith(BRINGS_BOTH)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"- op : [\n", f"{OPS}:2: the op definitions are not valid YAML"),
        (b"# caf\xe9 !\n", "UTF-8"),
        (b"ops: []", "not a list"),
    ],
)
def test_broken_definitions_stop_a_review_but_not_that_of_their_repair(tree, data, cause):
    ran = tree.write({OPS: data}).run("review", "--base", "main")
    assert ran.status == 2 and cause in ran.err
    on_main(tree, {OPS: data})
    ((_, message),) = lost(tree.write(HYPOT))
    assert message.startswith(BRINGS_BOTH)


def test_a_new_sparse_op_owes_a_check_of_its_own_function(tree):
    sparse = {OPS.replace("/ops.yaml", "/sparse_ops.yaml"): forward("mv", "x")}
    tree.write(sparse | {BACKWARD.replace("/backward", "/sparse_backward"): backward("mv", "x")})
    ((kind, message),) = lost(tree)
    assert kind == "new-unchecked" and "`sparse_mv`" in message and "assert_gradients" in message
    tree.write({"test/ops/test_sparse.py": ASSERTION.format("assert_gradients(paddle.sparse.mv, np.ones(3))")})
    assert not lost(tree)
