"""kron is on the whitelist, so it may exclude inputs. `TestDot` inherits those calls, and dot is not."""

import numpy as np
import paddle
from op_test import OpTest


class TestKron(OpTest):
    def setUp(self):
        self.init_op()
        self.inputs = {"X": np.random.rand(5), "Y": np.random.rand(5)}

    def init_op(self):
        self.op_type = "kron"
        self.python_api = paddle.kron

    def test_check_grad(self):
        self.check_grad(["X", "Y"], "Out")

    def test_check_grad_without_y(self):
        self.check_grad(["X"], "Out", {"Y"})


class TestDot(TestKron):
    def init_op(self):
        self.op_type = "dot"
        self.python_api = paddle.dot
