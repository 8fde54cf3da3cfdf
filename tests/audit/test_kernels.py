"""The gradient kernels that `audit` finds unchecked."""

import pytest
from paddle_tree import BACKWARD, KERNELS, ON_NPU, OPS, backward, check, forward, registration, suite_of

NPU = "backends/npu"


@pytest.fixture
def vendor(project):
    names = ["add", "add_grad", "abs_grad", "cos_grad", "exp_grad", "sin_grad", "sgd_dense_param_sparse_grad"]
    code = "".join(registration(name, "npu", "PD_REGISTER_PLUGIN_KERNEL") for name in names)
    project.git("init", "-q")
    return project.write(
        {
            f"{NPU}/kernels/all.cc": code + "#if 0\n" + registration("tan_grad", "npu") + "#endif\n",
            f"{NPU}/tests/test_add.py": suite_of("elementwise_add", "X", check("X", place=ON_NPU)),
            f"{NPU}/tests/test_abs.py": suite_of("abs", "X"),
            f"{NPU}/tests/test_cos.py": suite_of("cos", "X", check("X")),
            f"{NPU}/tests/test_exp.py": suite_of("exp", "X", check("X", place=ON_NPU)),
            f"{NPU}/tools/disable_ut_npu": "test_exp\n",
            "backends/mlu/tests/test_sin.py": suite_of("sin", "X", check("X", place=ON_NPU)),
        }
    )


def unchecked(project, *args):
    backends = project.run("audit", *args, "--format", "json").json["kernels"]
    return {(kernels["backend"], row["kernel"]): row["status"] for kernels in backends for row in kernels["unchecked"]}


def test_each_unchecked_kernel_has_its_reason(vendor):
    assert unchecked(vendor, "backends") == {
        ("npu", "abs_grad"): "no-check",
        ("npu", "cos_grad"): "other-device",
        ("npu", "exp_grad"): "not-run",
        ("npu", "sin_grad"): "no-test",
    }
    assert "4 of 5" in vendor.run("audit", "backends").out


def test_an_op_can_be_named_by_its_kernel_alone(vendor):
    assert unchecked(vendor, NPU, "--op", "sin") == {("npu", "sin_grad"): "no-test"}


def test_nothing_is_said_of_a_backend_whose_tests_were_not_all_audited(vendor):
    assert unchecked(vendor, f"{NPU}/tests/test_cos.py") == {}


def test_the_definitions_tell_which_op_runs_a_kernel(project):
    project.git("init", "-q")
    project.write(
        {
            OPS: forward("fold", "x"),
            BACKWARD: backward("fold", "x", kernel="scatter_grad"),
            f"{KERNELS}/a.cc": registration("scatter_grad") + registration("scatter_grad", "XPU"),
            "test/ops/test_fold.py": suite_of("fold", "X", check("X")),
            "test/xpu/test_other.py": suite_of("other", "X", check("X")),
        }
    )
    assert unchecked(project, "test") == {("XPU", "scatter_grad"): "no-test"}


SPARSE_TEST = """\
import unittest
import numpy as np
import paddle

class TestSparse(unittest.TestCase):
    def test_it(self):
        x = paddle.rand([2, 2]).to_sparse_coo(2)
        x.stop_gradient = False
        paddle.sparse.sin(x).backward()
        np.testing.assert_allclose(x.grad.numpy(), 1)
        getattr(x, "helper")(paddle.sparse.tan)
"""


def test_a_sparse_kernel_is_judged_apart_from_its_dense_namesake(project):
    ops = ("sin", "cos", "tan")
    project.git("init", "-q")
    project.write(
        {
            OPS: forward("cos", "x"),
            BACKWARD: backward("cos", "x"),
            OPS.replace("/ops.yaml", "/sparse_ops.yaml"): "".join(forward(op, "x") for op in ops),
            BACKWARD.replace("/backward", "/sparse_backward"): "".join(
                backward(op, "x", kernel=f"{op}_coo_grad{{sparse_coo -> sparse_coo}}") for op in ops
            ),
            f"{KERNELS}/cpu/a.cc": registration("cos_grad"),
            f"{KERNELS}/sparse/cpu/a.cc": "".join(registration(f"{op}_coo_grad") for op in ops),
            "test/ops/test_cos.py": suite_of("cos", "X", check("X")),
            "test/ops/test_sparse.py": SPARSE_TEST,
        }
    )
    assert unchecked(project, "test") == {("CPU", "cos_coo_grad"): "no-test"}
