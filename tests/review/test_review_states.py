"""`review` in the states in which real checkouts are found."""

import os
import pickle
import shutil

import pytest
from conftest import EXCLUDES_Y, WHITELIST, op_test, whitelist
from reviewing import entries, meanwhile_on_main, on_main, places, rest, review

from no_grad_lint.project.git import Repository
from no_grad_lint.project.trees import GitTree

VIOLATION = op_test(EXCLUDES_Y)
ADDED = whitelist(["kron", "lerp"], ["mul"])
NEW = [("NG001", "tests/test_a.py", 11)]
HEADS = pytest.mark.parametrize("head", [[], ["--head", "HEAD"]])


@pytest.mark.parametrize("flags", [[], ["--sparse-index"]])
def test_a_sparse_checkout(repository, flags):
    on_main(repository, {"xpu/test_kron.py": op_test(EXCLUDES_Y, op="kron")})
    repository.commit({"other/test_b.py": op_test(EXCLUDES_Y, op="dot")})
    repository.git("sparse-checkout", "set", *flags, "tests")
    report = review(repository.write({"tests/test_a.py": VIOLATION}))
    assert not os.path.exists(WHITELIST)
    assert places(report) == [("NG001", "other/test_b.py", 11), *NEW]
    assert (entries(report), report["coverage_lost"], report["whitelist"]["path"]) == ([], [], WHITELIST)


def test_a_merge_in_progress(repository):
    repository.commit({"tests/test_a.py": VIOLATION})
    meanwhile_on_main(
        repository, {WHITELIST: whitelist(["kron", "dot"], ["mul"]), "tests/test_b.py": op_test(EXCLUDES_Y, op="x")}
    )
    repository.git("merge", "--no-commit", "main")
    report = review(repository)
    assert (places(report), entries(report)) == (NEW, [])


def shallow_clone(repository, monkeypatch, depth):
    repository.commit()
    repository.commit({"tests/test_a.py": VIOLATION})
    meanwhile_on_main(repository, {"README": "later"})
    repository.git("clone", "-q", f"--depth={depth}", "--no-single-branch", repository.path.as_uri(), "../clone")
    monkeypatch.chdir("../clone")
    return repository.run("review", "--base", "origin/main", "--format", "json")


def test_a_shallow_clone_that_holds_the_merge_base(repository, monkeypatch):
    on_main(repository, {})
    ran = shallow_clone(repository, monkeypatch, 3)
    assert os.path.exists(".git/shallow") and places(ran.json) == NEW


def test_a_shallow_clone_that_does_not(repository, monkeypatch):
    ran = shallow_clone(repository, monkeypatch, 2)
    assert ran.status == 2 and "git fetch --unshallow" in ran.err


def test_a_shallow_clone_that_holds_only_an_older_common_ancestor(repository, monkeypatch):
    start = repository.git("rev-parse", "HEAD")
    on_main(repository, {WHITELIST: ADDED})
    for _ in range(3):
        repository.commit()
    side = repository.git("commit-tree", "-p", start, "-m", "side", f"{start}^{{tree}}")
    repository.git("merge", "-q", "--no-edit", side)
    repository.git("clone", "-q", "--depth=3", "--no-single-branch", repository.path.as_uri(), "../clone")
    monkeypatch.chdir("../clone")
    meanwhile = repository.run("review", "--base", "origin/main")
    assert meanwhile.status == 2 and "may lack the merge base" in meanwhile.err


@pytest.mark.parametrize("broken", ["import os\n{}", "{}]", "{}EXTRA = load('dot')  # 'lerp'"])
def test_the_repair_of_a_whitelist_adds_nothing_but_what_it_adds(repository, broken):
    sound = whitelist(["kron"], ["mul"])
    on_main(repository, {WHITELIST: broken.format(sound)})
    assert repository.run("review", "--base", "main").status == 2
    report = review(repository.write({WHITELIST: sound}))
    assert (report["status"], entries(report)) == (0, []) and "cannot be read on the base" in report["notes"][0]
    assert entries(review(repository.write({WHITELIST: ADDED}))) == [("lerp", "added")]


def test_the_repair_of_a_config_is_judged_by_its_last_sound_version(repository):
    config = "[tool.no-grad-lint]\napprovers = ['{}']\n"
    on_main(repository, {"pyproject.toml": config.format("keeper")})
    on_main(repository, {"pyproject.toml": config.format("keeper") + "stric = true"})
    assert repository.run("review", "--base", "main").status == 2
    assert review(repository.write({"pyproject.toml": config.format("author")}))["status"] == 0
    assert review(repository.write({WHITELIST: ADDED}))["approval"]["approvers"] == ["keeper"]


def test_the_repair_of_a_config_that_was_never_sound(repository):
    on_main(repository, {"pyproject.toml": "[tool.no-grad-lint"})
    report = review(repository.write({"pyproject.toml": "[tool.no-grad-lint]"}))
    assert report["status"] == 0 and "the defaults decide" in report["notes"][0]


def test_an_untracked_virtual_environment(repository):
    inside = {f"env/lib/{WHITELIST}": ADDED, "env/lib/test_a.py": op_test(EXCLUDES_Y, op="dot"), "env/pyvenv.cfg": ""}
    report = review(repository.write(inside))
    assert (report["status"], report["summary"]["files_changed"]) == (0, 0)


@pytest.mark.parametrize("variables", [{"GIT_DIR": "../.git"}, {"GIT_DIR": "../.git", "GIT_WORK_TREE": ".."}])
def test_a_relative_git_dir(repository, monkeypatch, variables):
    repository.write({"tests/test_a.py": VIOLATION})
    monkeypatch.chdir("tests")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    report = review(repository)
    assert (places(report), entries(report)) == ([("NG001", "test_a.py", 11)], [])


def test_a_git_dir_apart_from_the_checkout(repository, monkeypatch):
    shutil.move(".git", "../store")
    monkeypatch.setenv("GIT_DIR", "../store")
    assert places(review(repository.write({"tests/test_a.py": VIOLATION}))) == NEW


def test_a_file_that_git_is_told_to_take_for_unchanged(repository):
    repository.git("update-index", "--assume-unchanged", WHITELIST)
    assert entries(review(repository.write({WHITELIST: ADDED}))) == [("lerp", "added")]


@HEADS
def test_a_test_that_is_a_link(repository, head):
    os.symlink("../shared/a.txt", "tests/test_a.py")
    os.symlink("test_loop.py", "tests/test_loop.py")
    on_main(repository, {"shared/a.txt": op_test()})
    repository.commit({"shared/a.txt": VIOLATION})
    assert places(review(repository, *head)) == NEW


@HEADS
@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_whitelist_folder_that_is_a_link(repository, head, is_absolute):
    shutil.move("white_list", "lists")
    os.symlink(os.path.abspath("lists") if is_absolute else "lists", "white_list")
    on_main(repository, {".github/CODEOWNERS": "/lists/ @owner"})
    commit = repository.commit({WHITELIST: ADDED})
    report = review(repository, *head, reviews=[rest(commit)])
    assert (entries(report), report["approval"]["granted"]) == ([("lerp", "added")], True)


@pytest.fixture(params=["white_list", "vendored"])
def bumped(repository, request):
    """The change moves a submodule that is, or holds, the whitelist to a commit with one more entry, and uses it."""
    home, name = request.param, os.path.basename(WHITELIST)
    repository.git("rm", "-rq", "white_list")
    repository.git("init", "-q", home)
    if home != "white_list":
        os.mkdir("white_list")
        os.symlink(f"../{home}/{name}", WHITELIST)
    for entries_now, test in ((whitelist(["kron"], ["mul"]), op_test()), (ADDED, VIOLATION)):
        repository.write({f"{home}/{name}": entries_now, "tests/test_a.py": test})
        repository.git("-C", home, "add", "-A")
        repository.git("-C", home, "commit", "-qm", "list")
        repository.git("branch", "-f", "main", "HEAD")
        repository.commit()
    return home


@HEADS
def test_a_whitelist_in_a_submodule_is_compared(repository, bumped, head):
    report = review(repository, *head)
    assert (report["status"], entries(report), report["new_uses"]) == (1, [("lerp", "added")], [])


@HEADS
def test_a_whitelist_in_a_submodule_that_is_not_there_is_an_error(repository, bumped, head):
    shutil.rmtree(bumped)
    os.mkdir(bumped)
    ran = repository.run("review", "--base", "main", *head)
    assert ran.status == 2 and f"the submodule {bumped}" in ran.err


def test_a_commit_can_be_read_by_a_worker_that_is_not_forked(repository):
    files = GitTree(Repository(str(repository.path)), repository.git("rev-parse", "HEAD"))
    committed = files.read(files.path(WHITELIST))
    repository.write({WHITELIST: ADDED})
    assert pickle.loads(pickle.dumps(files)).read(files.path(WHITELIST)) == committed != ADDED.encode()
