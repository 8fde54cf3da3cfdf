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
