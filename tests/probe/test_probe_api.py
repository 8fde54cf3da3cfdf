"""`probe --api` on classes, on examples in unusable dtypes and to third order, on the real Paddle."""

import json
import subprocess
import sys

import pytest
from paddle_python import PADDLE_PYTHON, needs_paddle

pytestmark = needs_paddle

MODULE = '''\
import paddle


class Tripling(paddle.autograd.PyLayer):
    """
    >>> Tripling.apply(paddle.rand([3]))
    """

    forward = staticmethod(lambda context, x: x * 3)
    backward = staticmethod(lambda context, gradient: gradient * 4)


class Scaling(paddle.nn.Layer):
    """
    >>> from models import Scaling
    >>> size = 3
    >>> unrelated = paddle.rand([5])
    >>> scaling = Scaling(size)
    >>> scaling(paddle.rand([2, size]))
    """

    def __init__(self, size):
        super().__init__()
        self.weight = self.create_parameter([size])

    def forward(self, x):
        return x * (3 * self.weight if self.training else Tripling.apply(self.weight))


class Bell:
    """
    >>> bell = Bell(0.5, scale=2.0)
    >>> bell.density(paddle.rand([3]))
    >>> bell.variance
    """

    def __init__(self, loc, scale):
        self.loc, self.scale = loc, scale

    def density(self, value):
        return paddle.erf(value * self.loc) * self.scale

    @property
    def variance(self):
        return self.scale * self.scale.detach()

    def unused(self):
        return self.loc


class Holder(paddle.nn.Layer):
    """
    >>> Holder(2)
    """

    def __init__(self, size, bias=True):
        super().__init__()

    def forward(self, left, right):
        return left


def picking(x, index):
    """
    >>> picking(paddle.to_tensor([1, 2, 3]), paddle.to_tensor([2, 0]))
    """
    return paddle.gather(x, index)


def halved(x):
    """
    >>> halved(paddle.erf(paddle.ones([3], dtype="bfloat16")))
    """
    return paddle.erf(x)


def bits(x):
    """
    >>> bits(paddle.to_tensor([1, 2]))
    """
    return paddle.bitwise_not(x)


def compacting(x):
    """
    >>> compacting(paddle.to_tensor([[0.0, 2.0], [3.0, 0.0]]).to_sparse_coo(2))
    """
    return Tripling.apply(x.to_dense()).to_sparse_coo(2)


def spending(x):
    """
    >>> spending(paddle.rand([3]))
    """
    return paddle.nn.functional.cross_entropy(x[None], paddle.to_tensor([1]))


class Squaring(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(context, gradient):
        return 2 * gradient * context.saved_tensor()[0].detach()


class Cubing(paddle.autograd.PyLayer):
    """
    >>> Cubing.apply(paddle.rand([3]))
    """

    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(context, gradient):
        return 3 * gradient * Squaring.apply(*context.saved_tensor())
'''


def probe(folder, *args):
    command = [sys.executable, "-m", "no_grad_lint", "probe", "--api", *args, "--python", PADDLE_PYTHON]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    (folder / "models.py").write_text(MODULE)
    return folder


@pytest.fixture(scope="module")
def report(folder):
    kinds = ["--vary", "--kind", "mode", "--kind", "again"]
    done = probe(folder, "models", "--order", "3", *kinds, "--format", "json", "--repro", "found")
    assert done.returncode == 1, done.stderr
    return json.loads(done.stdout)


def test_each_kind_of_class_is_tried(report):
    assert {entry["name"].removeprefix("models."): entry["status"] for entry in report["account"]} == {
        "Tripling": "failed",
        "Scaling": "failed",
        "Bell.density": "verified",
        "Bell.variance": "failed",
        "Bell.unused": "unverified",
        "Holder": "unverified",
        "Squaring": "unverified",
        "Cubing": "failed",
        "picking": "verified",
        "halved": "verified",
        "bits": "unverified",
        "compacting": "failed",
        "spending": "failed",
    }


def test_parameters_and_the_constructors_numbers_are_inputs(report):
    frozen = {(row["op_type"], row["input"]) for row in report["results"] if row["trial"] == "frozen"}
    assert {("models.Scaling", "weight"), ("models.Bell.density", "loc"), ("models.Bell.density", "scale")} <= frozen


def test_what_was_not_tried_has_its_reason_and_its_line(report):
    assert {row["op_type"]: (row["reason"], row["assertion"]) for row in report["left_out"]} == {
        "models.Bell.unused": (
            "neither its own example nor its class's uses it",
            "assert_gradients(lambda loc, scale: models.Bell(loc, scale).unused(), loc, scale)",
        ),
        "models.Holder": ("its example calls no instance of it", "assert_gradients(models.Holder(size), left, right)"),
        "models.Squaring": ("its docstring has no example", "assert_gradients(models.Squaring.apply, x)"),
        "models.bits": (
            "its example gives it only integers, and with floats it fails or returns none",
            "assert_gradients(models.bits, x)",
        ),
    }


@pytest.mark.parametrize(
    ("name", "wrong", "right"),
    [
        ("Scaling", "gradient * 4", "gradient * 3"),
        ("Bell.variance", ".detach()", ""),
        ("compacting", "gradient * 4", "gradient * 3"),
        ("Cubing", "[0].detach()", "[0]"),
    ],
)
def test_a_script_fails_until_the_fault_is_mended(folder, report, name, wrong, right):
    (script,) = [(folder / it["script"]).read_text() for it in report["faults"] if it["op_type"] == f"models.{name}"]
    assert "unrelated" not in script.partition("def make_layer")[2]
    for text, status in ((script, 1), (script.replace(wrong, right), 0)):
        done = subprocess.run([PADDLE_PYTHON, "-c", text], capture_output=True, text=True)
        assert (done.returncode, "AssertionError" in done.stderr) == (status, bool(status)), done.stderr


def test_a_second_backward_has_a_script(folder, report):
    (script,) = [(folder / it["script"]).read_text() for it in report["faults"] if it["op_type"] == "models.spending"]
    assert "retain_graph=True" in script


def test_a_column_that_is_unsupported_throughout_is_shown_only_if_it_is_asked_for(folder):
    default, chosen = (probe(folder, "models.halved", *flags).stdout for flags in ([], ["--order", "2"]))
    assert (default.split("\n")[0].split(), chosen.split("\n")[0].split()) == (
        ["function", "first"],
        ["function", "first", "second", "second-frozen"],
    )
