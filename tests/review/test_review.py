"""`review` on temporary repositories: what a change brings."""

import os

import pytest
from conftest import EXCLUDES_Y, WHITELIST, op_test, whitelist
from reviewing import entries, meanwhile_on_main, on_main, places, review

from no_grad_lint.review.findings import new_findings

VIOLATION = op_test(EXCLUDES_Y)


def losses(report):
    return [(each["kind"], each["subject"]) for each in report["coverage_lost"]]


def test_only_new_findings_are_reported(repository):
    on_main(repository, {"tests/test_old.py": VIOLATION, "tests/test_fixed.py": op_test(EXCLUDES_Y, op="outer")})
    repository.write(
        {
            "tests/test_old.py": op_test('self.check_grad(["Y"], "Out", {"X"})', EXCLUDES_Y),
            "tests/test_fixed.py": op_test(op="outer"),
        }
    )
    report = review(repository)
    assert (report["status"], places(report), report["summary"]["fixed"]) == (
        1,
        [("NG001", "tests/test_old.py", 11)],
        1,
    )


def test_moved_renamed_and_reformatted_findings_are_not_new(repository):
    on_main(repository, {"tests/test_old.py": VIOLATION})
    os.remove("tests/test_old.py")
    moved = "# moved\n\n" + VIOLATION.replace('no_grad_set={"Y"})', "\n no_grad_set={'Y'},  # why\n)")
    report = review(repository.write({"other/test_new.py": moved}))
    assert (report["status"], places(report), report["summary"]["fixed"], losses(report)) == (0, [], 0, [])


def test_a_copy_of_an_old_finding_is_new(repository):
    on_main(repository, {"tests/test_old.py": VIOLATION})
    assert places(review(repository.write({"tests/test_a.py": VIOLATION}))) == [("NG001", "tests/test_a.py", 11)]


def test_untouched_files_count_when_their_base_changes(repository):
    child = f"from base import TestOp\nclass T(TestOp):\n    def test_y(self): {EXCLUDES_Y}\n"
    on_main(repository, {"tests/base.py": op_test(op="mul"), "tests/test_child.py": child})
    assert places(review(repository.write({"tests/base.py": op_test()}))) == [("NG001", "tests/test_child.py", 3)]
    os.remove("tests/base.py")
    assert places(review(repository)) == [("NG008", "tests/test_child.py", 2), ("NG008", "tests/test_child.py", 3)]


def test_untouched_files_count_when_their_entry_is_removed(repository):
    report = review(repository.write({WHITELIST: whitelist(["kron"])}))
    assert (places(report), report["approval"]["needed"]) == ([("NG001", "tests/test_mul.py", 11)], False)


def test_the_comparison_is_with_the_merge_base(repository):
    repository.git("checkout", "-q", "main")
    repository.commit({WHITELIST: whitelist()})
    repository.git("checkout", "-q", "change")
    assert review(repository)["whitelist_changes"] == []


def test_a_head_revision_is_read_without_touching_the_checkout(repository):
    head = repository.commit({"tests/test_a.py": VIOLATION})
    repository.git("checkout", "-q", "main")
    repository.write({"tests/test_mul.py": "dirty"})
    index = (repository.path / ".git/index").read_bytes()
    ran = repository.run("review", "--base", "main", "--head", head)
    assert ran.out.startswith("tests/test_a.py:11:14: error NG001") and EXCLUDES_Y in ran.out
    assert f"in {WHITELIST}" in ran.out and "(from .github/CODEOWNERS)" in ran.out
    assert (repository.path / ".git/index").read_bytes() == index
    assert repository.git("status", "--short") == "M tests/test_mul.py"


def test_paths_narrow_the_review(repository):
    repository.write({"tests/test_a.py": VIOLATION, "other/test_b.py": VIOLATION})
    assert places(review(repository, "other")) == [("NG001", "other/test_b.py", 11)]


@pytest.mark.parametrize("head", [[], ["--head", "HEAD"]])
def test_an_excluded_folder_is_left_out_on_both_sides(repository, head):
    repository.commit({"tests/test_mul.py": op_test(EXCLUDES_Y, op="lerp")})
    report = review(repository, "--exclude", "tests/", *head)
    assert (report["status"], places(report), losses(report)) == (0, [], [])


def test_the_summary_counts_only_the_sets_that_the_change_brings(repository):
    repository.write({"tests/test_mul.py": op_test(EXCLUDES_Y, EXCLUDES_Y.replace('{"Y"}', "set()"), op="mul")})
    summary = review(repository)["summary"]
    assert (summary["checks_with_set"], summary["exempt"]) == (1, {"NEED_TO_FIX_OP_LIST": 1})


def test_a_change_cannot_switch_a_rule_off_or_hide_a_file(repository):
    repository.commit({"tests/test_a.py": VIOLATION})
    repository.commit(
        {"pyproject.toml": "[tool.no-grad-lint]\nignore = ['NG001']\nexclude = ['tests']", ".gitignore": "tests/"}
    )
    report = review(repository)
    assert places(report) == [("NG001", "tests/test_a.py", 11)]
    assert report["notes"] == ["This change edits pyproject.toml. The base's approvers and rules decide this review."]


def test_whitelist_changes_come_with_evidence(repository):
    letters = 'self.check_grad(["X"], "Out", set("Other"))'
    repository.write({WHITELIST: whitelist(["mul", "lerp"], ["idle"]), "xpu/test_a.py": op_test(EXCLUDES_Y, letters)})
    changes = {each["op_type"]: each for each in review(repository)["whitelist_changes"]}
    assert {op: (each["change"], each["needs_approval"], each["status"]) for op, each in changes.items()} == {
        "idle": ("added", True, "unused"),
        "kron": ("removed", False, "unused"),
        "lerp": ("added", True, "complementary"),
        "mul": ("moved", True, "complementary"),
    }
    assert (changes["lerp"]["tests"], changes["lerp"]["backends"]) == (["xpu/test_a.py"], ["xpu"])
    assert changes["lerp"]["evidence"] == "`Y` is checked elsewhere in xpu/; 1 of 2 uses excludes nothing"


def test_new_uses_and_lost_coverage_inform_and_do_not_fail(repository):
    on_main(repository, {"tests/test_a.py": op_test()})
    more = (
        "class TestEmpty(TestOp):\n    def test_all(self): pass\n"
        "from op_test import skip_check_grad_ci\n"
        "@skip_check_grad_ci(reason='')\nclass TestSkipped(TestOp):\n    no_need_check_grad = True\n"
    )
    new_use = 'self.check_grad(["Y"], "Out", {"X", "Z"})  # no-grad-lint: ignore[NG004]'
    fewer = op_test('self.check_grad(["X"], "Out")', check_all=False)
    report = review(
        repository.write({"tests/test_mul.py": op_test(new_use, op="mul") + more, "tests/test_a.py": fewer})
    )
    assert report["status"] == 0
    assert losses(report) == [
        ("no-longer-checked", "Y"),
        ("no-longer-excluded", "Y"),
        ("emptied-test", "TestEmpty.test_all"),
        ("skip_check_grad_ci", "TestSkipped"),
        ("no_need_check_grad", "TestSkipped"),
        ("ignore-comment", "`NG004`"),
    ]
    assert [(each["op_type"], each["no_grad_set"]) for each in report["new_uses"]] == [("mul", ["X", "Z"])]


def test_coverage_that_an_untouched_file_keeps_is_not_lost(repository):
    on_main(repository, {"tests/test_more.py": op_test(EXCLUDES_Y, op="mul")})
    os.remove("tests/test_mul.py")
    assert losses(review(repository)) == []


def test_no_repository(project):
    ran = project.run("review", "--base", "main")
    assert ran.status == 2 and "run it inside a clone" in ran.err


@pytest.mark.parametrize("args", [["--base", "nope"], ["--base", "main", "--head", "--all"]])
def test_unknown_revision(repository, args):
    ran = repository.run("review", *args)
    assert ran.status == 2 and "git fetch" in ran.err


def test_an_error_in_a_commit_names_the_commit(repository):
    head = repository.commit({WHITELIST: "NOT_CHECK_OP_LIST = load()"})
    ran = repository.run("review", "--base", "main", "--head", head)
    assert ran.status == 2 and f"at {head[:10]}: cannot read the whitelist at {WHITELIST}:1" in ran.err


def test_the_same_call_in_another_class_and_file_is_new(repository):
    on_main(repository, {"tests/test_old.py": VIOLATION})
    report = review(
        repository.write({"tests/test_old.py": op_test(), "xpu/test_a.py": op_test(EXCLUDES_Y, name="Other")})
    )
    assert (places(report), report["summary"]["fixed"]) == ([("NG001", "xpu/test_a.py", 11)], 1)


def test_an_entry_that_the_base_has_removed_is_not_there_to_use(repository):
    repository.commit({"tests/test_kron.py": op_test(EXCLUDES_Y, op="kron")})
    meanwhile_on_main(repository, {WHITELIST: whitelist()})
    report = review(repository)
    assert (places(report), entries(report)) == ([("NG001", "tests/test_kron.py", 11)], [])


def test_an_entry_that_the_base_has_added_is_there_to_use(repository):
    repository.commit({"tests/test_a.py": VIOLATION})
    meanwhile_on_main(repository, {WHITELIST: whitelist(["kron", "lerp"], ["mul"])})
    report = review(repository)
    assert (report["status"], [each["op_type"] for each in report["new_uses"]]) == (0, ["lerp"])


def test_the_edits_of_a_change_are_made_to_the_bases_whitelist(repository):
    repository.commit({WHITELIST: whitelist(["mul", "lerp", "dot"])})
    meanwhile_on_main(repository, {WHITELIST: whitelist(["kron", "lerp", "outer"])})
    assert sorted(entries(review(repository))) == [("dot", "added"), ("kron", "removed"), ("mul", "added")]


def test_a_wider_set_is_a_new_violation_and_a_narrower_one_is_not(repository):
    narrow, wide = (op_test(EXCLUDES_Y.replace('"Y"', names), inputs="XYZ") for names in ('"Y"', '"Y", "Z"'))
    on_main(repository, {"tests/test_a.py": narrow, "tests/test_b.py": wide.replace("lerp", "dot")})
    report = review(repository.write({"tests/test_a.py": wide, "tests/test_b.py": narrow.replace("lerp", "dot")}))
    assert (places(report), report["summary"]["fixed"]) == ([("NG001", "tests/test_a.py", 11)], 0)


def test_an_edit_to_a_file_that_was_unreadable_is_not_passed(repository):
    broken, also_broken = f"{VIOLATION}def (\n", f"{op_test()}def (\n"
    on_main(repository, {"tests/test_a.py": broken, "tests/test_b.py": also_broken})
    repository.git("mv", "tests/test_a.py", "tests/test_moved.py")
    assert review(repository)["status"] == 0
    report = review(repository.write({"tests/test_moved.py": broken + "x = 1", "tests/test_b.py": also_broken + "x"}))
    assert [each[:2] for each in places(report)] == [("NG009", "tests/test_moved.py")]
    assert losses(report) == [("unreadable", "tests/test_b.py")]


def test_the_riskiest_entry_comes_first(repository):
    ops = ["a", "b", "z"]
    tests = {f"tests/test_{op}.py": op_test(EXCLUDES_Y, op=op, check_all=op != "z") for op in ops}
    on_main(repository, tests | {WHITELIST: whitelist(["_gone"], ["mul", *ops])})
    report = review(repository.write({WHITELIST: whitelist(ops, ["mul"])}))
    assert [op for op, _ in entries(report)] == ["z", "a", "b", "_gone"]


def test_new_findings_counts_the_old_and_may_leave_out_untracked_files(repository):
    on_main(repository, {"tests/test_a.py": VIOLATION})
    repository.write({"tests/test_a.py": VIOLATION + "# edited", "tests/test_b.py": op_test(EXCLUDES_Y, op="dot")})
    found = [new_findings("HEAD", untracked=each) for each in (True, False)]
    assert [(len(each.check.findings), each.old_count) for each in found] == [(1, 1), (0, 1)]


def test_new_findings_leaves_out_what_a_merge_brings(repository):
    repository.commit({"README": "apart"})
    meanwhile_on_main(repository, {"tests/test_a.py": VIOLATION, WHITELIST: whitelist(["kron", "dot"], ["mul"])})
    repository.git("merge", "--no-commit", "main")
    found = new_findings("HEAD")
    assert (found.check.findings, found.check.failed) == ([], False)
    assert not any(entry.needs_approval for entry in found.whitelist_changes)
    repository.write({"tests/test_b.py": op_test(EXCLUDES_Y, op="outer", name="Own")})
    found = new_findings("HEAD")
    assert ([each.op_type for each in found.check.findings], found.check.failed) == (["outer"], True)


@pytest.mark.parametrize("statement", ["from . import TestOp", "from shared import TestOp"])
def test_untouched_files_count_when_their_package_changes(repository, statement):
    child = f"{statement}\nclass T(TestOp):\n    def test_y(self): {EXCLUDES_Y}\n"
    home = "shared" if "." in statement else "tests"
    on_main(repository, {"shared/__init__.py": op_test(op="mul"), f"{home}/test_child.py": child})
    report = review(repository.write({"shared/__init__.py": op_test()}))
    assert places(report) == [("NG001", f"{home}/test_child.py", 3)]


@pytest.mark.parametrize(("home", "judged"), [("python/paddle", 0), ("python/paddle/tests", 2), ("python/other", 2)])
def test_an_edit_to_paddle_itself_affects_no_test(repository, home, judged):
    files = {"python/paddle/__init__.py": "", f"{home}/helper.py": "", "tests/test_a.py": f"import helper\n{VIOLATION}"}
    on_main(repository, files)
    assert review(repository.write({f"{home}/helper.py": "amp_white_list = []"}))["summary"]["files"] == judged
