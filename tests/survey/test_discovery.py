"""Which files are checked, and under which project's rules."""

import os
import random

import pytest
from conftest import EXCLUDES_Y, WHITELIST, op_test, whitelist

from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.walk import Walker

VIOLATION = op_test(EXCLUDES_Y)
FOLDERS = ["", "a/", "b/", "a/a/", "a/b/", "a/b/a/", "b/a.py/", "[a]/"]
NAMES = ["ab.py", "b.py", "-.py", "é.py", "!.py", "#.py", "a b.py"]
SEGMENTS = [
    *("a", "b", "a", "b", "*", "*", "**", "**", "***", "*.py", "b.py", "a*", "?", "?.py", "??.py", "**.py", "a.py"),
    *("[ab]", "[!a]*", "[^b].py", "[a-b]*", "[b-a]*", "[]-]*", "[a-]*", "[[:alpha:]]*", "[[:no:]]*", "[a", "[]", "[!]"),
    *(r"\[a]", r"\!.py", r"\#.py", "#.py", "é.py", r"a\ b.py", "b.py ", r"b.py\ ", "b.py\\", "b.py\r", ""),
]


def walked(project):
    top = str(project.path)
    return sorted(os.path.relpath(path, top) for path in Walker(FileSystem(), top).python_files(top))


def paths(project, *args):
    return [each["path"] for each in project.findings(*args)]


def test_gitignore_patterns_agree_with_git(project):
    def line():
        segments = "/".join(chance.choices(SEGMENTS, k=chance.choice([1, 1, 1, 2, 2, 3])))
        return chance.choice(["", "", "!"]) + chance.choice(["", "", "/"]) + segments + chance.choice(["", "", "/"])

    chance, counts = random.Random(0), set()
    project.write({folder + name: "" for folder in FOLDERS for name in NAMES}).git("init", "-q")
    for _ in range(400):
        rules = {f"{folder}.gitignore": "\n".join(line() for _ in range(4)).encode() for folder in ("", "a/")}
        listed = project.write(rules).git("ls-files", "-z", "--others", "--exclude-per-directory=.gitignore", "*.py")
        expected = sorted(filter(None, listed.split("\0")))
        assert walked(project) == expected, rules
        counts.add(len(expected))
    assert len(counts) > 20


def test_a_tracked_file_is_checked_even_if_it_is_ignored(repository):
    tracked = ["build/deep/test_a.py", "build_test.py"]
    repository.commit(dict.fromkeys(tracked, VIOLATION))
    repository.write(dict.fromkeys(["build/deep/test_b.py", "build/c/test_c.py", "build_other.py"], VIOLATION))
    repository.write({".gitignore": "build*\n", "build/.gitignore": "!test_*\n"})
    assert paths(repository, ".") == tracked


def test_ignored_files_stay_out_where_git_is_missing(repository):
    repository.write({".gitignore": "build/\n", "build/test_a.py": VIOLATION})
    ran = repository.spawn(".", env={"PATH": ""})
    assert (ran.status, ran.err) == (0, "")


@pytest.mark.parametrize(
    ("patterns", "left"),
    [
        (["old"], ["test_a.py"]),
        (["old/**/test_b.py"], ["old/test_c.py", "test_a.py"]),
        (["*", "!*/", "!test_b.py"], ["old/deep/test_b.py"]),
        (["*.py", "!old/"], []),
        (["old/", "!old/test_c.py"], ["old/test_c.py", "test_a.py"]),
        (["!test_c.py", "./old/"], ["test_a.py"]),
    ],
)
def test_exclude_treats_folders_and_named_files_alike(project, patterns, left):
    names = ["old/deep/test_b.py", "old/test_c.py", "test_a.py"]
    project.write(dict.fromkeys(names, VIOLATION))
    flags = [f"--exclude={pattern}" for pattern in patterns]
    assert paths(project, ".", *flags) == paths(project, *names, *flags) == left


@pytest.mark.parametrize("path", ["link", "link/test_a.py", "-"])
def test_a_linked_folder_has_its_own_projects_whitelist(project, monkeypatch, path):
    project.write({"unit/test_a.py": VIOLATION, WHITELIST: whitelist(["lerp"])})
    (project.path.parent / "other").mkdir()
    monkeypatch.chdir(project.path.parent / "other")
    os.symlink(project.path / "unit", "link")
    flags = ["--stdin-filename", "link/test_new.py"] * (path == "-")
    report = project.spawn("check", path, *flags, "--format", "json", stdin=VIOLATION.encode()).json
    assert (report["whitelist"]["path"], report["findings"]) == (f"../project/{WHITELIST}", [])
    assert report["summary"]["exempt"] == {"NOT_CHECK_OP_LIST": 1}


def test_a_link_that_changes_no_rules_keeps_its_name(project):
    os.symlink(project.write({"unit/test_a.py": VIOLATION}).path / "unit", "link")
    assert paths(project, "link") == ["link/test_a.py"]


def test_a_sparse_checkout_has_the_projects_whitelist_config_and_owners(repository):
    repository.commit({"tests/test_a.py": VIOLATION, "pyproject.toml": "[tool.no-grad-lint]\nrequired-approvals = 2\n"})
    whole = repository.run("tests").out
    repository.git("sparse-checkout", "set", "--no-cone", "/tests/")
    assert sorted(os.listdir()) == [".git", "tests"]
    assert repository.run("tests").out == whole
    assert "2 of @owner" in whole and f"Whitelist: {WHITELIST}" in whole


def test_a_whitelist_that_the_clone_lacks_is_an_error(repository):
    blob = repository.git("rev-parse", f"HEAD:{WHITELIST}")
    repository.git("sparse-checkout", "set", "tests")
    os.remove(f".git/objects/{blob[:2]}/{blob[2:]}")
    ran = repository.run("tests")
    assert ran.status == 2 and "git sparse-checkout add white_list" in ran.err
