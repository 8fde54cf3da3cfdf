"""`audit` says only what is true of the tests as they really run."""

import pytest
from conftest import EXCLUDES_Y, op_test
from reviewing import on_main, review

CMAKE = """\
    file(GLOB TEST_OPS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "test_*.py")
    string(REPLACE ".py" "" TEST_OPS "${TEST_OPS}")
    list(REMOVE_ITEM TEST_OPS test_a)
    """
YAML = "paddle/phi/ops/yaml"


def audit(project, files, *flags):
    return project.write(files).run("audit", ".", "--format", "json", *flags).json


def cells(report, op="lerp"):
    return {cell["input"]: cell for each in report["ops"] if each["op_type"] == op for cell in each["cells"]}


def states(report, op="lerp"):
    return {name: cell["status"] for name, cell in cells(report, op).items()}


def xpu_test(dtype, name="test_check_grad"):
    return f"""\
        import numpy as np
        from op_test_xpu import XPUOpTest
        class TestOp(XPUOpTest):
            def setUp(self):
                self.op_type, self.inputs = "lerp", {{"X": np.ones(3, np.float32), "Y": np.ones(3, np.float32)}}
                {dtype}
            def test_check_output(self):
                self.check_output()
            def {name}(self):
                self.check_grad(["X"], "Out")
                self.check_grad(["Y"], "Out")
        """


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (xpu_test("self.dtype = np.float32"), None),
        (xpu_test("self.dtype = np.dtype('float32')"), None),
        (xpu_test("self.dtype = self.chosen_by_the_device"), None),
        (xpu_test("pass", "test_grad_after_the_output"), None),
        (xpu_test("pass"), "is not set"),
        (xpu_test("self.dtype = 'float32'"), 'the string "float32"'),
        (xpu_test("self.dtype = 'float32'", "test_grad_after_the_output"), 'the string "float32"'),
        (xpu_test("self.dtype = np.float64"), "does not check float64"),
        (xpu_test("self.dtype = float"), "is not a numpy type"),
    ],
    ids=range(9),
)
def test_an_xpu_check_needs_a_numpy_dtype(project, source, cause):
    report = audit(project, {"test_a.py": source})
    assert set(states(report).values()) == {"never-checked" if cause else "checked"}
    assert [cause in each["message"] for each in report["never_run"]] == ([True, True] if cause else [])


def test_only_the_imported_classes_of_a_dropped_file_run(project):
    other = op_test(op="dot", name="TestDot")
    files = {"CMakeLists.txt": CMAKE, "test_a.py": op_test() + other, "test_b.py": "from test_a import TestOp\n"}
    report = audit(project, files)
    assert (states(report)["Y"], states(report, "dot")["Y"]) == ("checked", "never-checked")
    assert [each["classes"] for each in report["never_run"]] == [["TestDot"]]


def test_review_sees_the_loss_of_the_import_that_ran_a_class(repository):
    files = {"ops/CMakeLists.txt": CMAKE, "ops/test_a.py": op_test(), "ops/test_b.py": "from test_a import TestOp\n"}
    on_main(repository, files)
    report = review(repository.write({"ops/test_b.py": "import test_a\n"}))
    assert [each["cause"] for each in report["coverage_lost"]] == ["CMake drops `test_a`"]


def test_tests_that_do_not_run_come_first_and_the_entry_is_not_blamed(project):
    files = {"CMakeLists.txt": CMAKE, "test_a.py": op_test(EXCLUDES_Y, op="mul"), "test_b.py": ""}
    report = audit(project, files | {"test_c.py": op_test(EXCLUDES_Y, op="kron", check_all=False)})
    assert {each["op_type"]: each["status"] for each in report["whitelist_entries"]} == {
        "kron": "hides-gradient",
        "mul": "not-run",
    }
    assert [(each["op_type"], each["message"]) for each in report["ops_not_run"]] == [("mul", "CMake drops `test_a`")]
    assert project.run("audit", ".").out.split("\n\n")[1].startswith("Gradient tests that do not run")


@pytest.mark.parametrize(
    ("lines", "idle_lines"),
    [
        (["self.check_grad(['X'], 'Out')", "return", "self.check_grad(self.rest, 'Out')"], [13]),
        (
            [
                "if self.op_type == 'x':",
                "    self.check_grad(['X'], 'Out')",
                "else:",
                "    self.check_grad(['X'], 'Out')",
            ],
            [],
        ),
        (["if self.op_type == 'x':", "    self.check_grad(['X'], 'Out')", "else:", "    self.helper()"], []),
        (["if self.op_type == 'x':", "    self.check_grad(['Y'], 'Out')", "else:", "    self.helper()"], [12]),
        (["if self.op_type == 'x':", "    self.check_grad(['X'], 'Out')", "self.helper"], [12, 15]),
    ],
    ids=["after a return", "the other arm", "a helper in the other arm", "another input", "no other arm"],
)
def test_only_tests_that_check_less_than_they_seem_to_are_listed(project, lines, idle_lines):
    helper = "    def helper(self):\n        self.check_grad(['X'], 'Out')\n" if "helper" in lines[-1] else ""
    assert [each["line"] for each in audit(project, {"test_a.py": op_test(*lines) + helper})["never_run"]] == idle_lines


def test_a_skip_that_a_helper_makes_is_shown_at_the_test(project):
    source = "from skips import always\n" + op_test().replace("class TestOp", "@always()\nclass TestOp")
    files = {"skips.py": "import unittest\ndef always(): return unittest.skip('')\n", "test_a.py": source}
    assert [each["path"] for each in audit(project, files)["never_run"]] == ["test_a.py"]


@pytest.mark.parametrize("op", ["step", "lerp_grad"])
def test_an_op_without_a_backward_has_nothing_to_check(project, op):
    files = {
        f"{YAML}/ops.yaml": "- op : step_\n  args : (Tensor x, Tensor y)\n",
        "test_a.py": op_test(op=op, check_all=False),
    }
    assert set(states(audit(project, files, "--all"), op).values()) == {"not-differentiable"}


def test_an_op_that_is_defined_twice_with_different_inputs(project):
    files = {"test_a.py": op_test('self.check_grad(["X"], "Out")', check_all=False)}
    for folder, inputs in ((YAML, "Tensor x"), (f"{YAML}/legacy", "Tensor x, Tensor y")):
        files[f"{folder}/ops.yaml"] = f"- op : lerp\n  args : ({inputs})\n  backward : lerp_grad\n"
        files[f"{folder}/backward.yaml"] = (
            f"- backward_op : lerp_grad\n  forward : lerp ({inputs}) -> Tensor(out)\n  output : Tensor(x_grad)\n"
        )
    assert states(audit(project, files)) == {"X": "checked", "Y": "not-differentiable"}


def test_a_test_of_the_backward_op_may_check_the_gradients(project):
    files = {"test_a.py": op_test(check_all=False), "test_b.py": op_test(op="lerp_grad", check_all=False)}
    assert set(states(audit(project, files)).values()) == {"unknown"}


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("grad_check([x, y], paddle.lerp(x, y))", ["checked", "checked"]),
        ("grad_check([x, y], self.untraced(x, y))", ["checked", "checked"]),
        ("grad_check([x], paddle.lerp(x, y))", ["checked", "never-checked"]),
        ("grad_check([self.some_tensor], paddle.lerp(x, y))", ["unknown", "unknown"]),
        ("grad_check([x, y], paddle.dot(x, y))", ["never-checked", "never-checked"]),
        ("grad_check([x, y], paddle.sparse.lerp(x, y))", ["never-checked", "never-checked"]),
        ("grad_check([x, y], paddle.lerp(x, y), raise_exception=False)", ["never-checked", "never-checked"]),
        ("double_grad_check([x, y], paddle.lerp(x, y))", ["never-checked", "never-checked"]),
    ],
)
def test_gradient_checker_counts_at_the_first_order(project, call, expected):
    data = "x, y = paddle.static.data('x', [3]), paddle.static.data('y', [3])"
    source = "import gradient_checker\n" + op_test(data, f"gradient_checker.{call}", check_all=False)
    assert list(states(audit(project, {"test_a.py": source})).values()) == expected
    skipped = "import unittest\n" + source.replace("    def test_it", "    @unittest.skip('')\n    def test_it")
    assert set(states(audit(project, {"test_a.py": skipped})).values()) == {"never-checked"}


@pytest.mark.parametrize(
    ("options", "state"),
    [
        ("trials=['first'], isolate=False", "checked"),
        ("known=['frozen (X): crash']", "checked"),
        ("trials=['frozen']", "never-checked"),
        ("known=['first: wrong gradient of Y']", "never-checked"),
    ],
)
def test_an_assertion_that_accepts_a_wrong_gradient_does_not_count(project, options, state):
    source = op_test(f"assert_op_gradients(self, ['X', 'Y'], 'Out', {options})", check_all=False)
    files = {"test_a.py": f"from no_grad_lint.gradcheck import assert_op_gradients\n{source}"}
    assert set(states(audit(project, files)).values()) == {state}


TODAYS_HARNESS = """\
    import os, unittest
    import paddle
    class OpTest(unittest.TestCase): pass
    def is_custom_device():
        kinds = paddle.device.get_all_custom_device_type()
        return bool(kinds and paddle.is_compiled_with_custom_device(kinds[0]))
    def get_device_place():
        if paddle.is_compiled_with_cuda():
            return paddle.CUDAPlace(0)
        return paddle.CustomPlace("any", 0) if is_custom_device() else paddle.CPUPlace()
    def get_places():
        wants_the_cpu = os.environ.get("BOTH", "0") == "1" or not paddle.is_compiled_with_cuda()
        places = [paddle.CPUPlace()] if wants_the_cpu else []
        if paddle.is_compiled_with_cuda() or is_custom_device():
            places.append(get_device_place())
        return places
    """
AT_THE_PLACE = "self.check_grad_with_place(get_device_place(), ['X'], 'Out')"


def devices(project, lines):
    from no_grad_lint.analysis.triage.signs import Interest
    from no_grad_lint.project.policy import Options
    from no_grad_lint.survey.gather import survey

    imports = "from op_test import get_device_place, get_places, is_custom_device\n"
    project.write({"test_a.py": imports + op_test(*lines, check_all=False)})
    (facts,) = survey(["test_a.py"], Options(), Interest.CHECKS).facts.values()
    settings = [check.setting for check in facts.classes[0].checks]
    assert not any(setting.conditions for setting in settings)
    return {device for setting in settings for device in setting.devices}


@pytest.mark.parametrize("harness", [{}, {"op_test.py": TODAYS_HARNESS}], ids=["by table", "from source"])
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([AT_THE_PLACE], {"cpu", "gpu", "custom"}),
        (["if is_custom_device():", "    " + AT_THE_PLACE], {"custom"}),
        (["if paddle.is_compiled_with_cuda() or is_custom_device():", "    " + AT_THE_PLACE], {"gpu", "custom"}),
        (
            ["for place in get_places():", "    self.check_grad_with_place(place, ['X'], 'Out')"],
            {"cpu", "gpu", "custom"},
        ),
    ],
    ids=["get_device_place", "is_custom_device", "any device", "get_places"],
)
def test_the_helpers_that_choose_a_device(project, harness, lines, expected):
    assert devices(project.write(harness), lines) == expected


def test_a_projects_own_helper_is_evaluated(project):
    project.write({"op_test.py": TODAYS_HARNESS + "def get_device_place(): return paddle.XPUPlace(0)\n"})
    assert devices(project, [AT_THE_PLACE]) == {"xpu"}
