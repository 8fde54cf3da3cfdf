"""A small stand-in for Paddle's OpTest: it compares Paddle's gradients with finite differences."""

import unittest

import numpy as np
from white_list import no_grad_set_white_list


class OpTest(unittest.TestCase):
    def forward(self, inputs):
        import paddle

        return self.python_api(*map(paddle.to_tensor, inputs.values())).numpy()

    def backward(self, wanted):
        """The gradients of the output's sum, for the inputs that are wanted."""
        import paddle

        tensors = {name: paddle.to_tensor(x, stop_gradient=name not in wanted) for name, x in self.inputs.items()}
        self.python_api(*tensors.values()).sum().backward()
        return {name: tensors[name].grad.numpy() for name in wanted}

    def numeric_gradient(self, name, delta=1e-6):
        gradient = np.zeros_like(self.inputs[name])
        for index in np.ndindex(gradient.shape):
            step = np.zeros_like(gradient)
            step[index] = delta
            above, below = (self.forward({**self.inputs, name: self.inputs[name] + d}).sum() for d in (step, -step))
            gradient[index] = (above - below) / (2 * delta)
        return gradient

    def check_grad(self, inputs_to_check, output_names, no_grad_set=None, user_defined_grads=None):
        allowed = no_grad_set_white_list.NOT_CHECK_OP_LIST + no_grad_set_white_list.NEED_TO_FIX_OP_LIST
        if no_grad_set is not None and self.op_type not in allowed:
            raise AssertionError(f"{self.op_type} may not pass a no_grad_set")
        analytic = self.backward([name for name in self.inputs if name not in (no_grad_set or ())])
        expected = user_defined_grads or [self.numeric_gradient(name) for name in inputs_to_check]
        for name, gradient in zip(inputs_to_check, expected, strict=True):
            error = np.abs(analytic[name] - gradient).max()
            self.assertLess(error, 1e-5, f"the gradient of {name} is wrong")
