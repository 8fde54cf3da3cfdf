"""Only a check that runs counts, for `audit`, NG005 and the guidance alike."""

import pytest
from conftest import EXCLUDES_Y, op_test

CHECKS_BOTH = "self.check_grad(['X', 'Y'], \"Out\")"
SOURCE = "import unittest\n" + op_test(EXCLUDES_Y, op="mul")
CMAKE = """\
    file(GLOB TEST_OPS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "test_*.py")
    string(REPLACE ".py" "" TEST_OPS "${TEST_OPS}")
    list(REMOVE_ITEM TEST_OPS test_b)
    foreach(TEST_OP ${TEST_OPS})
      py_test_modules(${TEST_OP} MODULES ${TEST_OP})
    endforeach()
    """


def audit(project):
    return project.run("audit", ".", "--op", "mul", "--format", "json").json


def cell(report, name="Y"):
    return next(each for each in report["ops"][0]["cells"] if each["input"] == name)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("    def test_all", "    @unittest.skip('slow')\n    def test_all"),
        ("    def test_all", "    @unittest.expectedFailure\n    def test_all"),
        (CHECKS_BOTH, CHECKS_BOTH.replace(")", ", only_check_prim=True)")),
        (CHECKS_BOTH, f"return\n        {CHECKS_BOTH}"),
        ("def test_all", "def off_test_all"),
    ],
    ids=["skipped", "expected to fail", "only_check_prim", "after a return", "renamed"],
)
def test_a_check_that_never_runs_checks_nothing(project, old, new):
    assert project.write({"test_a.py": SOURCE}).codes(".") == [] == audit(project)["never_run"]
    source = SOURCE.replace(old, new)
    report = audit(project.write({"test_a.py": source}))
    assert (cell(report)["status"], report["whitelist_entries"][0]["status"]) == ("never-checked", "hides-gradient")
    (listed,) = project.run("audit", ".", "--format", "json").json["never_run"]
    assert "['X', 'Y']" in source.splitlines()[listed["calls"][0]["line"] - 1]
    assert project.codes(".") == ["NG005"]
    guidance = project.write({"test_a.py": source.replace("mul", "lerp")}).run(".", "--format", "json").json["guidance"]
    assert guidance[0]["list"] == "NEED_TO_FIX_OP_LIST"


def test_a_skipped_call_is_still_listed_and_not_passed_in_silence(project):
    source = SOURCE.replace("class ", "@unittest.skip('slow')\nclass ")
    report = audit(project.write({"test_a.py": source}))
    assert [each["checked"] for each in report["calls"]] == [["X", "Y"], ["X"]]
    assert "to run: " in report["whitelist_entries"][0]["next_step"]
    assert project.codes(".") == []
    assert project.write({"test_a.py": source.replace("mul", "lerp")}).codes(".") == ["NG008"]


def test_a_set_under_only_check_prim_needs_the_whitelist(project):
    source = op_test(EXCLUDES_Y.replace(")", ", only_check_prim=True)"))
    assert project.write({"test_a.py": source}).codes(".") == ["NG001"]


def test_a_file_that_cmake_drops_checks_nothing(project):
    project.write({"test_a.py": op_test(EXCLUDES_Y, op="mul", check_all=False), "test_b.py": op_test(op="mul")})
    assert cell(audit(project))["status"] == "checked"
    report = audit(project.write({"CMakeLists.txt": CMAKE}))
    assert report["whitelist_entries"][0]["next_step"] == "get a test of `Y` to run: CMake drops `test_b`"
    assert [(each["path"], each["line"], each["op_types"]) for each in report["never_run"]] == [
        ("CMakeLists.txt", 3, ["mul"])
    ]


def test_a_cell_shows_its_best_check_and_loose_ones_are_listed(project):
    def test_file(dtype, names, tolerance):
        source = op_test(f"self.check_grad({names}, 'Out', max_relative_error={tolerance})", op="mul", check_all=False)
        return source.replace("np.ones(3)", f"np.ones(3).astype('{dtype}')")

    project.write(
        {
            "test_a.py": test_file("float64", ["X"], 0.5),  # the harness overrules this tolerance
            "test_b.py": test_file("float32", ["X", "Y"], 0.1),
            "test_c.py": test_file("float32", ["X", "Y"], 0.09),
        }
    )
    report = audit(project)
    best = [(cell(report, name)["dtype"], cell(report, name)["tolerance"]) for name in "XY"]
    assert best == [("float64", 1e-7), ("float32", 0.09)]
    assert [(each["path"], each["tolerance"]) for each in report["loose_tolerances"]] == [("test_b.py", 0.1)]
    text = project.run("audit", ".").out
    assert "checked  float32, 0.09" in text and "Tolerances of 0.1 or more: 1 call" in text


def test_a_check_that_was_not_followed_is_no_proof_of_none(project):
    source = op_test(f"paddle.later(lambda: {CHECKS_BOTH})", op="mul", check_all=False)
    report = audit(project.write({"test_a.py": source}))
    assert cell(report)["status"] == "unknown"
    assert [each["line"] for each in report["problems"]] == [11]


def test_a_test_that_needs_a_gpu_is_not_listed_for_its_other_branch(project):
    source = op_test(f"if paddle.is_compiled_with_cuda():\n    {CHECKS_BOTH}\nelse:\n    {CHECKS_BOTH}", op="mul")
    skip = "import unittest\n@unittest.skipIf(not paddle.is_compiled_with_cuda(), '')\nclass "
    report = audit(project.write({"test_a.py": source.replace("class ", skip)}))
    assert (report["never_run"], cell(report)["devices"]) == ([], ["gpu"])


def test_a_skipped_check_is_listed_although_its_test_makes_another(project):
    source = op_test(CHECKS_BOTH, CHECKS_BOTH.replace(")", ", only_check_prim=True)"), op="mul")
    assert [each["line"] for each in audit(project.write({"test_a.py": source}))["never_run"]] == [12]


def with_dtype(expression, tolerance=0.005):
    source = op_test(f"self.check_grad(['X', 'Y'], 'Out', max_relative_error={tolerance})", op="mul", check_all=False)
    return "import os, unittest\n" + source.replace("np.ones(3)", f"np.ones(3).astype({expression})")


def test_a_grade_comes_from_a_check_that_always_runs_or_else_names_its_condition(project):
    guarded = with_dtype("'float64'").replace("class ", "@unittest.skipUnless(os.getenv('ALL'), '')\nclass ")
    best = cell(audit(project.write({"test_a.py": guarded})))
    assert (best["dtype"], [each["line"] for each in best["conditions"]]) == ("float64", [5])
    assert "float64, 1e-07, conditional" in project.run("audit", ".").out
    assert (
        "Each of its checks runs only under a condition. Its best" in project.run("audit", ".", "--format", "html").out
    )
    best = cell(audit(project.write({"test_b.py": with_dtype("'float32'")})))
    assert (best["dtype"], best["conditions"]) == ("float32", [])


def test_a_class_that_runs_only_through_another_folder_has_that_folders_condition(project):
    top = "add_subdirectory(ops)\nif(WITH_ONEDNN)\nadd_subdirectory(more)\nendif()"
    project.write({"CMakeLists.txt": top, "ops/CMakeLists.txt": CMAKE, "more/CMakeLists.txt": CMAKE})
    project.write({"ops/test_b.py": with_dtype("'float64'"), "more/test_c.py": "from test_b import TestOp"})
    (condition,) = cell(audit(project))["conditions"]
    assert (
        condition["message"] == "it runs through `more/test_c.py`, and CMake adds the folder `more` only in some builds"
    )
    best = cell(audit(project.write({"ops/test_b.py": "", "more/test_c.py": with_dtype("'float64'")})))
    assert best["conditions"] == []


def test_a_tolerance_that_holds_only_in_some_builds_comes_last(project):
    choice = "self.dtype = 'float32' if paddle.is_compiled_with_rocm() else 'float64'; self.inputs"
    on_rocm = with_dtype("self.dtype", 1.0).replace("self.inputs", choice)
    found = audit(project.write({"test_a.py": on_rocm, "test_b.py": with_dtype("'float32'", 0.2)}))["loose_tolerances"]
    assert [(each["tolerance"], (each["condition"] or {}).get("message")) for each in found] == [
        (0.2, None),
        (1.0, "the check hangs on `is_compiled_with_rocm`"),
    ]


def test_a_test_for_big_shapes_on_an_xpu_needs_its_environment_variable(project):
    source = with_dtype("'float64'").replace("class ", "@check_run_big_shape_test()\nclass ")
    project.write({"test_a.py": f"from get_test_cover_info import check_run_big_shape_test\n{source}"})
    assert [each["message"] for each in cell(audit(project))["conditions"]] == ["`TestOp` is skipped under a condition"]
