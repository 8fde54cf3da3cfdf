"""A comparison by hand counts as the weakest kind of check, in every command."""

import textwrap

import pytest
from conftest import EXCLUDES_Y, op_test
from paddle_tree import BACKWARD, KERNELS, ON_NPU, OPS, backward, check, forward, registration, suite_of
from reviewing import lost, on_main, review, swap

TEST, OP_TEST = "test/ops/test_hypot.py", "test/ops/test_hypot_op.py"
HYPOT = {OPS: forward("hypot", "x", "y"), BACKWARD: backward("hypot", "x", "y")}
COMPARES = "paddle.hypot(x, y).backward()\nnp.testing.assert_allclose(x.grad, 0.6)\nself.assertEqual(y.grad, 0.8)"


def by_hand(body=COMPARES, helpers="", decorator=""):
    return (
        f"import unittest\nimport numpy as np\nimport paddle\n{helpers}\nclass TestHand(unittest.TestCase):\n"
        f"    {decorator}\n    def test_it(self):\n        x, y = paddle.rand([3]), paddle.rand([3])\n"
        f"{textwrap.indent(body, ' ' * 8)}\n"
    )


@pytest.fixture
def tree(repository):
    on_main(repository, {OPS: forward("mv", "x"), BACKWARD: backward("mv", "x")})
    return repository


COUNTS = {
    "backward": by_hand(),
    "through a loss": by_hand("(paddle.hypot(x, y) * 2).sum().backward()\nassert (x.grad.numpy() == 1).all()"),
    "grad": by_hand("dx, dy = paddle.grad([paddle.hypot(x, y)], [x, y])\nself.assertTrue(np.allclose(dx.numpy(), 1))"),
    "static": by_hand(
        "grads = paddle.static.gradients(paddle.hypot(x, y), [x, y])\n"
        "for found in paddle.static.Executor().run(fetch_list=grads):\n    np.testing.assert_allclose(found, 1)"
    ),
    "returned by a helper": by_hand(
        "self.assertEqual(run(x, y)[1], 1)",
        "from paddle import hypot as h\ndef run(a, b):\n    h(a, b).backward()\n    return [a, a.grad.numpy()]",
    ),
    "asserted by a helper": by_hand(
        "paddle.hypot(x, y).backward()\nfound = []\nfound.append(x.gradient())\nverify(found)",
        "def verify(values):\n    assert [value for value in values] == [1]",
    ),
    "after a cast": by_hand(COMPARES.replace(".backward", ".astype('float32').sum().backward")),
    "kept on the test": by_hand("paddle.hypot(x, y).backward()\nself.found = x.grad\nself.assertEqual(self.found, 1)"),
}
DOES_NOT_COUNT = {
    "nothing asserted": by_hand("paddle.hypot(x, y).backward()\nprint(x.grad)"),
    "the output asserted": by_hand("out = paddle.hypot(x, y)\nout.backward()\nfound = x.grad\nassert out.shape == [3]"),
    "another function": by_hand("paddle.hypot(x, y)\npaddle.add(x, y).backward()\nassert x.grad == 1"),
    "detached": by_hand("z = paddle.hypot(x, y).detach()\npaddle.exp(z).backward()\nassert z.grad == 1"),
    "a sparse namesake": by_hand(COMPARES.replace("paddle.", "paddle.sparse.")),
    "skipped": by_hand(decorator='@unittest.skip("slow")'),
    "after a return": by_hand(f"return\n{COMPARES}"),
    "asserted after a return": by_hand(COMPARES.replace("()\n", "()\nreturn\n")),
    "asserted to be None": by_hand("paddle.hypot(x, y).backward()\nself.assertIsNone(x.grad)"),
    "asserted if there is one": by_hand(
        "paddle.hypot(x, y).backward()\nif x.grad is not None:\n    assert x.grad == 1"
    ),
    "another call's asserted": by_hand("paddle.hypot(x, y).backward()\nassert paddle.grad(paddle.exp(x), x) == 1"),
    "no test": by_hand().replace("test_it", "helper"),
    "expected to raise": by_hand("with self.assertRaises(ValueError):\n" + textwrap.indent(COMPARES, "    ")),
}


@pytest.mark.parametrize("name", COUNTS)
def test_a_new_op_that_is_compared_by_hand_gets_a_note(tree, name):
    report = review(tree.write(HYPOT | {TEST: COUNTS[name]}))
    assert report["coverage_lost"] == []
    assert report["notes"][0].startswith(f"A new gradient of `hypot` is at most compared by hand, at {TEST}:")


@pytest.mark.parametrize("name", DOES_NOT_COUNT)
def test_what_is_no_comparison(tree, name):
    assert [kind for kind, _ in lost(tree.write(HYPOT | {TEST: DOES_NOT_COUNT[name]}))] == ["new-unchecked"]


@pytest.mark.parametrize(
    ("source", "called", "is_covered"),
    [
        ("def norm2(x, y):\n    return _C_ops.hypot(x, y)\n", "norm2", True),
        ("def _run(x, y):\n    return _C_ops.hypot(x, y)\ndef norm2(x, y):\n    return _run(x, y)\n", "norm2", True),
        ("def norm2(x, y):\n    return _C_ops.add(x, y)\n", "norm2", False),
        ("def hypot(x, y):\n    return _C_ops.sqrt(x * x + y * y)\n", "hypot", False),
        ("def hypot(x, y):\n    return _C_ops.hypot(x, y)\ndef loss(x, y):\n    _C_ops.hypot(x, y)\n", "loss", False),
    ],
)
def test_an_ops_function_is_found_in_paddles_source(tree, source, called, is_covered):
    tree.write(HYPOT | {"python/paddle/math.py": source, TEST: by_hand(COMPARES.replace("hypot", called))})
    assert (lost(tree) == []) == is_covered


@pytest.mark.parametrize(
    ("source", "is_covered"),
    [
        ("__all__ = ['hypot']\nfrom paddle._C_ops import hypot\n", True),
        ("__all__ = ['hypot']\ndef hypot(x, y):\n    return generate('hypot')(x, y)\n", True),
        ("__all__ = ['hypot']\ndef hypot(x, y):\n    return _C_ops.sqrt(x * x + y * y)\n", False),
        ("__all__ = ['loss']\n", False),
    ],
)
def test_a_public_function_of_the_ops_name_need_not_show_its_call(tree, source, is_covered):
    caller = "def loss(x, y):\n    return _C_ops.hypot(x, y)\n"
    tree.write(HYPOT | {"python/paddle/__init__.py": source, "python/paddle/loss.py": caller, TEST: by_hand()})
    assert (lost(tree) == []) == is_covered


def test_beside_check_grad_it_counts_only_for_the_inputs_that_it_looks_at(tree):
    tree.write(HYPOT | {OP_TEST: suite_of("hypot", "xy", check("x")), TEST: COUNTS["through a loss"]})
    assert [loss["subject"] for loss in review(tree)["coverage_lost"]] == ["y"]
    report = review(tree.write({TEST: by_hand()}))
    assert (report["coverage_lost"], len(report["notes"])) == ([], 1)


def test_an_old_test_has_not_compared_a_new_gradient(tree):
    on_main(tree, {TEST: by_hand()})
    assert [kind for kind, _ in lost(tree.write(HYPOT))] == ["new-unchecked"]


def test_it_does_not_make_up_for_check_grad(tree):
    on_main(tree, HYPOT | {TEST: by_hand(), OP_TEST: suite_of("hypot", "xy", check("x", "y"))})
    ((kind, message),) = lost(swap(tree, OP_TEST, check("x", "y"), "self.check_output()"))
    assert kind == "check-removed" and message.startswith("`x` and `y` of `hypot` are now only compared by hand")


@pytest.mark.parametrize(
    ("others", "is_lost"),
    [
        ({}, True),
        ({OP_TEST: suite_of("hypot", "xy", check("x", "y"))}, False),
        ({OP_TEST: suite_of("hypot", "xy", check("x"))}, True),
        ({"test/more/test_b.py": by_hand()}, False),
    ],
)
def test_its_removal_is_a_loss_only_if_nothing_else_checks_an_input(tree, others, is_lost):
    on_main(tree, HYPOT | {TEST: by_hand()} | others)
    (tree.path / TEST).unlink()
    expected = "the comparison by hand of the gradient of `paddle.hypot` is lost: the change removes it from `TestHand`"
    assert lost(tree) == [("check-removed", expected)] * is_lost


def test_audit_says_what_it_is(project):
    project.write(HYPOT | {OP_TEST: suite_of("hypot", "xy"), f"{KERNELS}/cpu/a.cc": registration("hypot_grad")})

    def audit():
        report = project.run("audit", ".", "--format", "json").json
        cells = [(cell["status"], cell["kind"]) for cell in report["ops"][0]["cells"]]
        return cells, len(report["kernels"][0]["unchecked"]), report["higher_order"]

    assert audit() == ([("never-checked", None)] * 2, 1, [])
    project.write({TEST: by_hand()})
    assert audit() == ([("checked", "by-hand")] * 2, 0, [])
    assert f"is compared by hand at {TEST}:" in project.run("audit", ".", "--op", "hypot").out
    project.write({TEST: COUNTS["through a loss"]})  # which looks at one gradient of the two
    assert audit() == ([("checked", "by-hand"), ("never-checked", None)], 0, [])


def test_the_advice_on_a_set_says_what_it_is(project):
    project.write({OP_TEST: op_test(EXCLUDES_Y, op="hypot", check_all=False), TEST: by_hand()})
    (guidance,) = project.run(OP_TEST, "--format", "json").json["guidance"]
    assert guidance["evidence"] == "`Y` is only compared by hand in test/ops/"


@pytest.mark.parametrize(("asserted", "unchecked"), [("found", []), ("1", ["hypot_grad"])])
def test_gradients_that_come_from_the_harness(project, asserted, unchecked):
    lines = [f"found = self._get_gradient(['x', 'y'], {ON_NPU}, 'Out', None)", f"self._assert_is_close({asserted}, 1)"]
    project.write({"backends/npu/kernels/a.cc": registration("hypot_grad", "npu")})
    project.write({"backends/npu/tests/test_a.py": suite_of("hypot", "xy", *lines)})
    (kernels,) = project.run("audit", ".", "--format", "json").json["kernels"]
    assert [each["kernel"] for each in kernels["unchecked"]] == unchecked
