"""The `audit` command, and what op definitions tell."""

import re

import pytest
from conftest import EXCLUDES_Y, WHITELIST, op_test, whitelist

from no_grad_lint.paddle.op_definitions import OpDefinitions
from no_grad_lint.source.files import FileSystem

DEFINITIONS = {
    "paddle/phi/ops/yaml/op_compat.yaml": """\
        - op : loss (old_loss)
          inputs :
            {x : X, label : Y}

        - op : legacy_mul (mul)

        - op : mul (mul_v2)
        """,
    "paddle/phi/ops/yaml/ops.yaml": """\
        - op : loss
          args : (Tensor x, Tensor label, str reduction = "mean")
          backward : loss_grad

        - op : legacy_mul
          args : (Tensor x, Tensor y)
          backward : legacy_mul_grad

        - op : mul
          args : (Tensor x, Tensor y)
          backward : loss_grad

        - op : argmax
          args : (Tensor x, Tensor y)
        """,
    "paddle/phi/ops/yaml/backward.yaml": """\
        - backward_op : loss_grad
          forward : loss (Tensor input, Tensor label, str reduction) -> Tensor(out)
          output : Tensor(input_grad)

        - backward_op : legacy_mul_grad
          forward : legacy_mul (Tensor x, Tensor y) -> Tensor(out)
          output : Tensor(x_grad), Tensor(y_grad)
        """,
}


def audit(project, *args):
    ran = project.run("audit", *args, "--format", "json")
    assert ran.status == 0, ran.err
    return ran.json


@pytest.fixture
def tree(project):
    hides = {"check_all": False}
    return project.write(
        DEFINITIONS
        | {
            WHITELIST: whitelist(["kron", "idle"], ["mul", "old_loss", "letters", "vague", "idle", "kron2", "kron2"]),
            "cpu/test_kron.py": op_test(EXCLUDES_Y, op="kron"),
            "xpu/test_kron.py": op_test('self.check_grad(["X"], "Out")', op="kron", **hides),
            "cpu/test_mul.py": op_test(EXCLUDES_Y, op="mul", **hides),
            "cpu/test_loss.py": op_test(EXCLUDES_Y, op="old_loss", **hides),
            "cpu/test_letters.py": op_test('self.check_grad(["X"], "Out", set("Other"))', op="letters"),
            "cpu/test_vague.py": op_test('self.check_grad(paddle.names(), "Out", paddle.names())', op="vague", **hides),
            "cpu/test_lerp.py": op_test(),
            "cpu/test_argmax.py": op_test(op="argmax", **hides),
            "cpu/test_forward.py": op_test(op="forward", **hides),
        }
    )


def test_entry_statuses(tree):
    entries = {each["op_type"]: each for each in audit(tree, ".")["whitelist_entries"]}
    assert {op: each["status"] for op, each in entries.items()} == {
        "idle": "unused",
        "kron": "complementary",
        "kron2": "unused",
        "letters": "no-effect",
        "mul": "hides-gradient",
        "old_loss": "non-differentiable",
        "vague": "unknown",
    }
    assert (entries["mul"]["next_step"], entries["idle"]["next_step"]) == (
        "add a test that checks `Y` in cpu/",
        "remove it",
    )
    assert [op for op, each in entries.items() if each["duplicate"]] == ["kron2"]
    assert [op for op, each in entries.items() if each["on_both_lists"]] == ["idle"]


def test_a_set_whose_op_is_unknown_keeps_an_entry_from_being_called_unused(project):
    project.write({"test_a.py": op_test("self.op_type = paddle.name()", EXCLUDES_Y)})
    assert {each["status"] for each in audit(project, ".")["whitelist_entries"]} == {"unknown"}


def test_matrix(tree):
    report = audit(tree, ".", "--all")
    cells = {
        (op["op_type"], cell["backend"]): (cell["status"], len(cell["excluded_at"]))
        for op in report["ops"]
        for cell in op["cells"]
        if cell["input"] == "Y"
    }
    assert cells == {
        ("argmax", "cpu"): ("not-differentiable", 0),
        ("forward", "cpu"): ("never-checked", 0),
        ("kron", "cpu"): ("checked", 1),
        ("kron", "xpu"): ("never-checked", 0),
        ("lerp", "cpu"): ("checked", 0),
        ("letters", "cpu"): ("checked", 0),
        ("mul", "cpu"): ("never-checked", 1),
        ("old_loss", "cpu"): ("not-differentiable", 1),
        ("vague", "cpu"): ("unknown", 0),
    }
    assert report["probe_candidates"] == ["lerp", "letters"]


def test_calls_say_unknown_rather_than_guess(tree):
    rows = audit(tree, ".", "--op", "vague", "--op", "lerp")["calls"]
    assert [(row["line"], row["inputs"], row["checked"], row["no_grad_set"]) for row in rows] == [
        (9, ["X", "Y"], ["X", "Y"], None),
        (11, ["X", "Y"], "unknown", "unknown"),
    ]


def test_check_knows_the_definitions_too(tree):
    assert [each["op_type"] for each in tree.findings(".", "--select", "NG005")] == ["mul"]


def test_partial_paths_are_called_out(tree):
    assert "`unused` proves nothing" in tree.run("audit", "xpu").out
    assert "proves nothing" not in tree.run("audit", "cpu", "xpu").out


def test_an_exclusion_that_makes_the_audit_partial_is_named(tree):
    tree.write({"pyproject.toml": '[tool.no-grad-lint]\nexclude = ["cpu/"]\n'})
    assert "audit `.` with `--exclude ''`" in tree.run("audit", ".").out
    assert "proves nothing" not in tree.run("audit", ".", "--exclude", "").out


def test_views(tree):
    assert "`Y` in cpu is excluded at cpu/test_kron.py:11" in tree.run("audit", ".", "--op", "kron").out
    page = tree.run("audit", ".", "--all", "--format", "markdown").out
    assert re.search(r"\| Y \| checked, excluded \| float.*\| never checked \|", page, re.DOTALL)
    ran = tree.run("audit", ".", "--op", "krone")
    assert ran.status == 2 and "did you mean `kron`?" in ran.err


def test_dodges(project):
    source = op_test('self.check_grad(["X"], "Out", only_check_prim=True)') + (
        "@skip_check_grad_ci(reason='')\n"
        "class TestChild(TestOp):\n"
        "    def test_all(self):\n        'Slow.'\n        return\n"
        "    def test_output(self): pass\n"
        "    def helper(self):\n        self.__class__.no_need_check_grad = True\n"
    )
    dodges = audit(project.write({"test_a.py": source}), ".")["dodges"]
    assert [(each["kind"], each["line"], each["op_types"]) for each in dodges] == [
        ("only_check_prim", 11, ["lerp"]),
        ("skip_check_grad_ci", 12, ["lerp"]),
        ("emptied-test", 14, ["lerp"]),
        ("no_need_check_grad", 19, ["lerp"]),
    ]


def test_higher_order_checks(project):
    source = """\
        import unittest
        import gradient_checker
        import paddle
        import paddle.nn.functional as F
        def scoped(function):
            return lambda *args: function(*args)
        class TestGrad(unittest.TestCase):
            @scoped
            def run_on(self, place):
                x, y = paddle.static.data("x", [2]), paddle.static.data(name="y", shape=[2])
                gradient_checker.double_grad_check([x, y], paddle.add(x, y), place=place)
                gradient_checker.triple_grad_check_for_dygraph(self.wrapper, x, y=F.relu(x)[0])
                gradient_checker.grad_check([x], paddle.nn.Tanh()(x))
            def test_grad(self):
                self.run_on(paddle.CPUPlace())
        def never_called(x, y):
            gradient_checker.double_grad_check(x, y)
        """
    checks = audit(project.write({"test_a.py": source}), ".")["higher_order"]
    assert [(each["order"], each["api"], each["inputs"]) for each in checks] == [
        (2, "paddle.add", ["x", "y"]),
        (3, "paddle.nn.functional.relu", ["x"]),
        (1, "paddle.nn.Tanh", ["x"]),
        (2, "unknown", "unknown"),
    ]


@pytest.mark.parametrize("value", ["2024-13-45", "0x" + "9" * 5000, "!!int x", "="])
def test_a_value_in_the_definitions_need_not_make_sense(tree, value):
    name = "paddle/phi/ops/yaml/ops.yaml"
    tree.write({name: DEFINITIONS[name].replace("backward :", f"since : {value}\n          backward :")})
    assert [each["op_type"] for each in tree.findings(".", "--select", "NG005")] == ["mul"]


def test_a_list_input_is_checked_only_if_each_part_is(project):
    def cell(*checked):
        parts = 'self.inputs = {"X": [("x0", np.ones(3)), ("x1", np.ones(3))]}'
        source = op_test(parts, *(f"self.check_grad({each}, 'Out')" for each in checked), check_all=False)
        (op,) = audit(project.write({"test_a.py": source}), ".")["ops"]
        return op["cells"][0]["status"], op["cells"][0]["unchecked_parts"], op["partly_checked"]

    assert cell(["x0"], ["x1"]) == cell(["x0", "x1"]) == ("checked", [], [])
    assert cell(["x0"]) == ("partly-checked", ["x1"], ["X"])
    assert "part of X" in project.run("audit", ".").out


def test_stored_answers_follow_the_definitions(tree):
    class Store(dict):
        def get(self, key):
            return super().get(repr(key))

        def put(self, key, value):
            self[repr(key)] = value

    def answer():
        return OpDefinitions(str(tree.path / "paddle/phi/ops/yaml"), FileSystem(), store).has_gradient("mul", "Y")

    store, name = Store(), "paddle/phi/ops/yaml/backward.yaml"
    assert (answer(), answer(), len(store)) == (True, True, 1)
    tree.write({name: DEFINITIONS[name].replace(", Tensor(y_grad)", "")})
    assert answer() is False
