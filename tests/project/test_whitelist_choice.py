"""A test is judged by the whitelist that its harness imports, in `check`, `review` and `audit --fix` alike."""

import os
import shutil
import time

import pytest
from conftest import EXCLUDES_Y, WHITELIST, op_test, whitelist
from reviewing import entries, meanwhile_on_main, on_main, rest, review

OWN = "core/allowed/no_grad_set_white_list.py"
HARNESS = (
    "import unittest\nfrom allowed import no_grad_set_white_list as lists\nclass OpTest(unittest.TestCase): pass\n"
)
TEST = "plugin/test_a.py"


@pytest.fixture
def tree(repository):
    """The harness imports a whitelist that no search from a test's folder finds. It lists `lerp` and `idle`."""
    shutil.rmtree("white_list")
    shutil.rmtree("tests")
    files = {OWN: whitelist(["lerp", "idle"]), "core/op_test.py": HARNESS, TEST: op_test(EXCLUDES_Y)}
    repository.commit()
    repository.git("branch", "-f", "main")
    on_main(repository, files | {".github/CODEOWNERS": "core/ @owner\n"})
    return repository


def errors(project, *paths):
    return [(each["code"], each["op_type"]) for each in project.findings(*paths) if each["severity"] == "error"]


def test_the_import_wins_over_the_bundled_whitelist(tree):
    assert errors(tree, ".") == []
    assert tree.run(".", "--format", "json").json["whitelists"][0]["path"] == OWN
    assert errors(tree.write({TEST: op_test(EXCLUDES_Y, op="dot")}), ".") == [("NG001", "dot")]


def test_the_import_wins_over_the_nearest_whitelist(tree):
    tree.write({f"plugin/{WHITELIST}": whitelist(["dot"]), "plugin/test_b.py": op_test(EXCLUDES_Y, op="dot")})
    assert errors(tree, "plugin") == [("NG001", "dot")]


def test_a_named_whitelist_wins_over_the_import(tree):
    assert errors(tree.write({"own.py": whitelist()}), "plugin", "--whitelist", "own.py") == [("NG001", "lerp")]


def test_the_harness_may_lie_behind_a_base_class(tree):
    child = "from test_a import TestOp as Base\nclass TestDot(Base):\n    def setUp(self): self.op_type = 'dot'\n"
    assert errors(tree.write({"other/test_b.py": child}), "other") == [("NG001", "dot")]


@pytest.mark.parametrize(
    ("folder", "edit"),
    [("mine", "sys.path.insert(0, 'mine')"), ("mine", "MINE = 'mine'\nsys.path.insert(0, MINE)"), ("plugin", "")],
)
def test_a_folder_that_comes_first_for_the_test_decides_the_import(tree, folder, edit):
    tree.write({f"{folder}/allowed/no_grad_set_white_list.py": whitelist()})
    tree.write({TEST: f"import sys\n{edit}\n" + op_test(EXCLUDES_Y)})
    assert errors(tree, "plugin") == [("NG001", "lerp")]
    assert errors(tree.write({"core/allowed/__init__.py": ""}), "plugin") == []  # a real package wins over a folder


def test_where_two_harnesses_are_as_near_their_whitelists_have_to_agree(tree):
    other = "more/allowed/no_grad_set_white_list.py"
    tree.write({"more/op_test.py": HARNESS, other: whitelist(["lerp", "dot", "idle"])})
    tree.write({f"plugin/test_{op}.py": op_test(EXCLUDES_Y, op=op) for op in ("dot", "mv")})
    assert errors(tree, "plugin") == [("NG008", "dot"), ("NG001", "mv")]
    assert tree.run("audit", ".", "--fix").status == 0
    assert (tree.path / other).read_text() == whitelist(["lerp", "dot"])


def test_fix_keeps_the_entry_of_a_class_that_is_imported_under_another_harness(tree):
    other = "more/allowed/no_grad_set_white_list.py"
    os.rename(TEST, "core/test_a.py")
    tree.write(
        {"more/op_test.py": HARNESS, other: whitelist(["lerp", "idle"]), "more/test_b.py": "from test_a import *"}
    )
    assert tree.run("audit", ".", "--fix").status == 0
    assert (tree.path / other).read_text() == whitelist(["lerp"])


def test_lists_in_the_harness_itself_do_not_give_way_to_the_bundled_ones(tree):
    shutil.rmtree("core/allowed")
    tree.write({"core/op_test.py": whitelist() + HARNESS, TEST: op_test(EXCLUDES_Y, op="dot")})
    assert errors(tree, "plugin") == [("NG008", "dot")]


def test_the_whitelist_may_have_another_name(tree):
    os.rename(OWN, "core/allowed/ops.py")
    tree.write({"core/op_test.py": HARNESS.replace("no_grad_set_white_list", "ops")})
    tree.write({"plugin/test_b.py": op_test(EXCLUDES_Y, op="dot")})
    assert errors(tree, ".") == [("NG001", "dot")]
    assert [each["path"] for each in tree.run(".", "--format", "json").json["whitelists"]] == ["core/allowed/ops.py"]


def test_a_harness_of_the_config_is_followed(tree):
    os.rename("core/op_test.py", "core/base.py")
    tree.write({"core/base.py": HARNESS.replace("OpTest", "Own")})
    tree.write({"pyproject.toml": "[tool.no-grad-lint]\nharness-classes = ['Own']"})
    tree.write({TEST: op_test(EXCLUDES_Y, op="dot").replace("from op_test import", "from base import Own as")})
    assert errors(tree, ".") == [("NG001", "dot")]


def test_a_set_that_is_tied_to_no_whitelist_is_unresolved(tree):
    os.remove("core/op_test.py")
    assert errors(tree, ".") == [("NG008", "lerp")]
    ran = tree.run("audit", ".", "--fix")
    assert (ran.status, (tree.path / OWN).read_text()) == (2, whitelist(["lerp", "idle"]))
    assert "plugin/test_a.py:11" in ran.err


def test_two_harnesses_that_disagree_tie_a_test_to_neither(tree):
    tree.write({"second/xpu_op_test.py": HARNESS, "second/allowed/no_grad_set_white_list.py": whitelist()})
    assert errors(tree.write({TEST: op_test(EXCLUDES_Y) + "import xpu_op_test\n"}), "plugin") == [("NG008", "lerp")]


def test_the_bundled_whitelist_serves_where_the_repository_has_none(tree):
    shutil.rmtree("core/allowed")
    assert errors(tree.write({TEST: op_test(EXCLUDES_Y, op="dot")}), ".") == []


def test_a_whitelist_as_a_path_stands_for_the_tests_that_import_it(tree):
    assert errors(tree.write({OWN: whitelist()}), OWN) == [("NG001", "lerp")]


def test_fix_keeps_what_a_test_elsewhere_needs(tree):
    assert tree.run("audit", "core", "--fix").status == 2
    assert tree.run("audit", ".", "--fix").status == 0
    assert (tree.path / OWN).read_text() == whitelist(["lerp"])


def test_fix_keeps_an_entry_in_the_whitelist_beside_a_test_too(tree):
    """Python finds that one first if the test is started from its own folder."""
    beside = f"plugin/{WHITELIST}"
    assert (
        tree.write({beside: whitelist(["lerp", "idle"]), "plugin/notes.py": ""}).run("audit", ".", "--fix").status == 0
    )
    assert (tree.path / beside).read_text() == whitelist(["lerp"])


def test_an_addition_to_the_imported_whitelist_needs_approval(tree):
    head = tree.commit({OWN: whitelist(["lerp", "idle", "dot"]), "plugin/test_b.py": op_test(EXCLUDES_Y, op="dot")})
    report = review(tree)
    assert (report["status"], entries(report), report["findings"]) == (1, [("dot", "added")], [])
    assert review(tree, reviews=[rest(head)])["status"] == 0


@pytest.mark.parametrize(
    "files",
    [
        {"core/op_test.py": HARNESS.replace("from allowed", "from mine")},
        {"mine/op_test.py": HARNESS.replace("from allowed ", ""), "mine/test_b.py": op_test(EXCLUDES_Y, op="dot")},
    ],
    ids=["the harness turns to it", "a new harness brings it"],
)
def test_putting_another_whitelist_in_effect_needs_approval(tree, files):
    on_main(tree, {"mine/no_grad_set_white_list.py": whitelist(["lerp", "idle", "dot"])})
    report = review(tree.write(files))
    assert report["status"] == 1 and ("dot", "added") in entries(report)


def test_a_new_test_and_a_renamed_folder_need_no_approval(tree):
    assert review(tree.write({"new/test_b.py": op_test(EXCLUDES_Y)}))["status"] == 0
    os.rename("core/allowed", "core/lists")
    report = review(tree.write({"core/op_test.py": HARNESS.replace("allowed", "lists")}))
    assert (report["status"], entries(report)) == (0, [])


def test_a_new_test_cannot_use_an_entry_that_the_base_has_since_removed(tree):
    meanwhile_on_main(tree, {OWN: whitelist(["lerp"])})
    report = review(tree.write({"new/test_b.py": op_test(EXCLUDES_Y, op="idle")}))
    assert [(each["code"], each["op_type"]) for each in report["findings"]] == [("NG001", "idle")]


def test_a_sparse_checkout_follows_the_import_outside_its_cone(tree):
    tree.commit({"plugin/test_b.py": op_test(EXCLUDES_Y, op="dot")})
    tree.git("sparse-checkout", "set", "plugin")
    assert not os.path.exists("core") and errors(tree, ".") == [("NG001", "dot")]


def test_a_cached_pass_ends_when_a_whitelist_arrives_outside_the_cone(repository):
    repository.git("rm", "-q", WHITELIST)
    repository.commit()
    repository.git("checkout", "-qb", "later")
    repository.commit({WHITELIST: whitelist()})
    repository.git("checkout", "-q", "change")
    repository.git("sparse-checkout", "set", "tests")
    time.sleep(0.2)  # the cache does not trust younger files
    assert [repository.run("tests").status for _ in range(2)] == [0, 0]
    repository.git("merge", "-q", "later")
    assert repository.run("tests").status == 1


def test_a_sparse_checkout_finds_a_base_class_outside_its_cone(tree):
    child = "from test_a import TestOp\nclass TestDot(TestOp):\n    def setUp(self): self.op_type = 'dot'\n"
    tree.commit({"other/test_b.py": child})
    tree.git("sparse-checkout", "set", "other")
    report = tree.run(".", "--format", "json").json
    assert (report["summary"]["files"], [each["op_type"] for each in report["findings"]]) == (1, ["dot"])


def test_an_addition_to_a_whitelist_of_another_name_needs_approval(tree):
    os.rename(OWN, "core/allowed/ops.py")
    tree.commit({"core/op_test.py": HARNESS.replace("no_grad_set_white_list", "ops")})
    tree.git("branch", "-f", "main")
    report = review(tree.write({"core/allowed/ops.py": whitelist(["lerp", "idle", "dot"])}))
    assert (report["status"], entries(report)) == (1, [("dot", "added")])
