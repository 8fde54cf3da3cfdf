"""Pieces of a small tree in the layout of Paddle and of its vendors."""

OPS = "paddle/phi/ops/yaml/ops.yaml"
BACKWARD = "paddle/phi/ops/yaml/backward.yaml"
COMPAT = "paddle/phi/ops/yaml/op_compat.yaml"
KERNELS = "paddle/phi/kernels"
ON_NPU = 'paddle.CustomPlace("npu", 0)'


def forward(op, *inputs, has_backward=True):
    arguments = ", ".join(f"Tensor {name}" for name in inputs)
    entry = f"- op : {op}\n  args : ({arguments})\n  output : Tensor(out)\n  kernel :\n    func : {op}\n"
    return entry + (f"  backward : {op}_grad\n\n" if has_backward else "\n")


def backward(op, *inputs, gradients=None, kernel=None):
    arguments = ", ".join(f"Tensor {name}" for name in inputs)
    outputs = ", ".join(f"Tensor({name}_grad)" for name in gradients or inputs)
    return (
        f"- backward_op : {op}_grad\n  forward : {op} ({arguments}) -> Tensor(out)\n"
        f"  args : ({arguments}, Tensor out_grad)\n  output : {outputs}\n"
        f"  kernel :\n    func : {kernel or op + '_grad'}\n\n"
    )


def registration(name, backend="CPU", macro="PD_REGISTER_KERNEL"):
    return f"{macro}({name},\n    {backend}, ALL_LAYOUT, phi::Kernel, float, double, phi::float16) {{}}\n\n"


def suite_of(op, inputs, *lines, dtype="float64", name="TestOp"):
    """A test file whose one test, on line 10 and after, holds `lines`. An input may be `name:dtype`."""
    arrays = []
    for spelling in inputs:
        input_name, _, own_dtype = spelling.partition(":")
        arrays.append(f'"{input_name}": np.ones(3, "{own_dtype or dtype}")')
    body = "".join(f"        {line}\n" for line in lines or ["self.check_output()"])
    return (
        "import unittest\nimport numpy as np\nimport paddle\nfrom op_test import OpTest\n"
        f'class {name}(OpTest):\n    def setUp(self):\n        self.op_type = "{op}"\n'
        f"        self.inputs = {{{', '.join(arrays)}}}\n    def test_it(self):\n{body}"
    )


def check(*names, place=None, more=""):
    if place:
        return f'self.check_grad_with_place({place}, {list(names)}, "Out"{more})'
    return f'self.check_grad({list(names)}, "Out"{more})'
