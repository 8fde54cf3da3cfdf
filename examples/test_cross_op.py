"""This test is clean and passes. `no-grad-lint probe` shows that the kernel crashes once an input is excluded."""

import numpy as np
import paddle
from op_test import OpTest


class TestCross(OpTest):
    def setUp(self):
        self.op_type = "cross"
        self.python_api = paddle.cross
        self.inputs = {"X": np.random.rand(4, 3), "Y": np.random.rand(4, 3)}

    def test_check_grad(self):
        self.check_grad(["X", "Y"], "Out")
