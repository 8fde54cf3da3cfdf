"""In a vendor's repository, each backend gets its own harness or the shared one, and never a neighbour's."""

import pytest

from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.path_edits import path_edits
from no_grad_lint.survey.job import Settings


def resolve(project, module, importer):
    resolver = Settings(str(project.path), (), (), ()).resolver(FileSystem())
    found = resolver.find(module, str(project.path / importer))
    return found and found.removeprefix(f"{project.path}/")


@pytest.mark.parametrize("parent", ["backends", "vendors"])
@pytest.mark.parametrize("module", ["op_test", "tests.op_test"])
def test_the_shared_harness_wins_over_a_neighbours(project, parent, module):
    test = f"{parent}/b/tests/unittests/test_x.py"
    project.write({f"{parent}/a/tests/op_test.py": "", test: ""})
    assert resolve(project, module, test) is None
    project.write({"python/tests/op_test.py": ""})
    assert resolve(project, module, test) == "python/tests/op_test.py"
    project.write({f"{parent}/b/tests/op_test.py": ""})
    assert resolve(project, module, test) == f"{parent}/b/tests/op_test.py"


def test_a_neighbours_helper_is_the_last_resort(project):
    test = "backends/b/tests/test_x.py"
    project.write({"backends/a/tests/utils.py": "", "python/tests/other.py": "", test: ""})
    assert resolve(project, "utils", test) == "backends/a/tests/utils.py"
    (project.path / "python/tests/utils.py").symlink_to("../../Paddle/utils.py")
    assert resolve(project, "utils", test) is None


def test_the_folders_of_one_test_tree_share_a_harness(project):
    project.write({"test/legacy_test/op_test.py": "", "test/xpu/test_x.py": ""})
    assert resolve(project, "op_test", "test/xpu/test_x.py") == "test/legacy_test/op_test.py"


@pytest.mark.parametrize(
    ("code", "edits"),
    [
        ('sys.path[:0] = ["a", join(HERE, "b", "c")]', [("insert", "b/c"), ("insert", "a")]),
        ('sys.path = ["a"] + sys.path', [("insert", "a")]),
        ('sys.path += ["a", "b"]', [("append", "a"), ("append", "b")]),
        ('sys.path.extend(["a"])', [("append", "a")]),
    ],
)
def test_folders_added_as_a_list(code, edits):
    assert path_edits(code.encode()) == edits
