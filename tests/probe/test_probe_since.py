"""`probe --since`, on the small OpTest of `examples/`."""

import pytest
from conftest import ROOT
from paddle_python import PADDLE_PYTHON, needs_paddle
from paddle_tree import BACKWARD, KERNELS, OPS, backward, forward, registration
from reviewing import on_main, swap

CLASS = """
class {name}(OpTest):
    def setUp(self):
        self.op_type = "{op}"
        self.inputs = {{"X": np.arange(3.0), "Y": np.arange(3.0) + {offset}}}
    def forward(self, inputs):
        return inputs["X"] * inputs["Y"]
    def backward(self, wanted):
        return {{"X": self.inputs["Y"], "Y": self.inputs["X"]}}
    def test_grad(self):
        self.check_grad(["X", "Y"], "Out")
"""
HEADER = "import numpy as np\nfrom op_test import OpTest\nOFFSET = 2\n"
SHARED = "unit/test_two.py"


@pytest.fixture
def tree(repository):
    repository.git("rm", "-q", "tests/test_mul.py")
    on_main(
        repository,
        {
            "unit/op_test.py": (ROOT / "examples/op_test.py").read_bytes(),
            "unit/shapes.py": "SIZE = 3\n",
            "unit/test_one.py": "import shapes\n" + HEADER + CLASS.format(name="One", op="one", offset=1),
            SHARED: HEADER
            + CLASS.format(name="Two", op="two", offset="OFFSET")
            + CLASS.format(name="Three", op="three", offset=3),
            OPS: forward("one", "x", "y") + forward("two", "x", "y"),
            BACKWARD: backward("one", "x", "y") + backward("two", "x", "y"),
            f"{KERNELS}/cpu/one.cc": f'#include "{KERNELS}/one.h"\n' + registration("one_grad"),
            f"{KERNELS}/cpu/two.cc": registration("two"),
            f"{KERNELS}/xpu/two.cc": registration("two_grad", "XPU"),
            f"{KERNELS}/one.h": "int scale = 1;\n",
        },
    )
    return repository


def probed(tree, *args):
    ran = tree.run("probe", "--since", "main", "--format", "json", *args)
    assert ran.status == 0, ran.err
    return sorted({result["op_type"] for result in ran.json["results"]})


@pytest.mark.parametrize(
    ("path", "old", "new", "ops"),
    [
        (f"{KERNELS}/one.h", "1", "2", ["one"]),
        (f"{KERNELS}/cpu/two.cc", "float, ", "", ["two"]),
        (f"{KERNELS}/xpu/two.cc", "float, ", "", []),
        (BACKWARD, "func : two_grad", "func : other_grad", ["two"]),
        (OPS, "- op : two", "# why\n- op : two", []),
        (SHARED, "+ 3", "+ 4", ["three"]),
        (SHARED, "OFFSET = 2", "OFFSET = 5", ["two"]),
        (SHARED, "OFFSET = 2", "OFFSET = 2\nnp.random.seed(0)", ["three", "two"]),
        ("unit/shapes.py", "3", "4", ["one"]),
    ],
)
def test_the_ops_that_an_edit_bears_on(tree, path, old, new, ops):
    assert probed(swap(tree, path, old, new)) == ops


def test_paths_and_ops_narrow_it(tree):
    swap(swap(tree, "unit/shapes.py", "3", "4"), SHARED, "+ 3", "+ 4")
    assert (probed(tree, SHARED), probed(tree, "--op", "one")) == (["three"], ["one"])


def test_a_fault_fails_it(tree):
    swap(tree, "unit/test_one.py", "        return {", '        assert "Y" in wanted\n        return {')
    assert tree.run("probe", "--since", "main").status == 1


def test_with_nothing_to_probe_it_passes_and_says_so(tree):
    ran = tree.run("probe", "--since", "main", "--jacobian", "--python", "no-such-python")
    assert (ran.status, "Nothing to probe" in ran.out) == (0, True)


def test_a_changed_kernel_without_a_test_is_no_pass_unless_it_is_known(tree):
    tree.write({f"{KERNELS}/cpu/new.cc": registration("fresh_grad")})
    ran = tree.run("probe", "--since", "main")
    assert (ran.status, "fresh: it has no gradient test to probe" in ran.out) == (2, True)
    tree.write({"known.json": tree.run("probe", "--since", "main", "--format", "json").out})
    assert tree.run("probe", "--since", "main", "--known", "known.json").status == 0


@pytest.mark.parametrize(("backend", "device"), [("GPU", "gpu"), ("GPUDNN", "gpu"), ("XPU", "xpu")])
@pytest.mark.parametrize("flags", [[], ["--jacobian"]])
def test_a_kernel_of_another_device_is_never_ok(tree, backend, device, flags):
    tree.write({f"{KERNELS}/{backend.lower()}/one.cc": registration("one_grad", backend)})
    ran = tree.run("probe", "--since", "main", *flags)
    assert ran.status == 0 and f"`one`: it needs `--jacobian --device {device}`" in ran.out
    assert "1 op: 0 verified, 1 not verified." in ran.out


def test_a_changed_test_that_cannot_be_parsed_is_no_pass(tree):
    ran = swap(tree, SHARED, "OFFSET = 2", "OFFSET = (").run("probe", "--since", "main")
    assert (ran.status, SHARED in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("args", "error"),
    [
        ([], "give the tests to probe"),
        (["--since", "nowhere"], "unknown revision"),
        (["--since", "main", "--api"], "--api"),
    ],
)
def test_bad_usage(tree, args, error):
    ran = tree.run("probe", *args)
    assert (ran.status, error in ran.err) == (2, True)


RULE = "paddle/fluid/prim/api/composite_backward.h"


def test_a_changed_composite_rule_is_not_verified_by_its_kernel(tree):
    on_main(tree, {RULE: "void one_grad(const Tensor& x) { scale(x, 1); }\n"})
    ran = swap(tree, RULE, "1", "2").run("probe", "--since", "main")
    assert "`one`: in dynamic mode, it needs `--jacobian`" in ran.out and "1 verified, 1 not verified" in ran.out


COMPOSED = """
import numpy as np
import paddle
from op_test import OpTest

def one(x):
    return 2 * x + x.detach() if paddle.base.core._is_eager_prim_enabled() else 3 * x

class One(OpTest):
    def setUp(self):
        self.op_type, self.python_api = "one", one
        self.inputs = {"X": np.arange(3.0)}
    def test_grad(self):
        self.check_grad(["X"], "Out")
"""


@needs_paddle
def test_a_changed_composite_rule_is_switched_on_and_a_changed_kernel_does_not_switch_it(tree):
    on_main(tree, {RULE: "void one_grad(const Tensor& x) { scale(x, 1); }\n", "unit/test_one.py": COMPOSED})
    arguments = ["probe", "--since", "main", "--jacobian", "--python", PADDLE_PYTHON]
    assert swap(tree, f"{KERNELS}/one.h", "1", "2").run(*arguments).status == 0
    ran = swap(tree, RULE, "1", "2").run(*arguments)
    assert ran.status == 1 and "[composite: its rules are on]" in ran.out


@needs_paddle
def test_a_rule_of_static_mode_is_not_verified_in_dynamic_mode(tree):
    rule = RULE.replace("/prim/", "/primitive/")
    refusing = COMPOSED.replace(
        "    return 2 * x + x.detach() if", "    assert paddle.in_dynamic_mode()\n    return 3 * x if"
    )
    on_main(tree, {rule: "void one_grad(const Tensor& x) { scale(x, 1); }\n", "unit/test_one.py": refusing})
    ran = swap(tree, rule, "1", "2").run("probe", "--since", "main", "--jacobian", "--python", PADDLE_PYTHON)
    assert ran.status == 2 and "`one`: in static mode, no variant" in ran.out
