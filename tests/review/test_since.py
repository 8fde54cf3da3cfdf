"""`check --since`, and the hook `no-grad-lint-new`."""

import shlex

import pytest
import yaml
from conftest import EXCLUDES_Y, ROOT, WHITELIST, op_test, whitelist

OLD = op_test(EXCLUDES_Y, op="old")
NEW = op_test(EXCLUDES_Y)


@pytest.fixture
def tree(repository):
    """`main` has an old error."""
    repository.git("checkout", "-q", "main")
    repository.commit({"tests/test_old.py": OLD})
    repository.git("checkout", "-q", "-B", "change")
    return repository


def hook(project, *files):
    hooks = {each["id"]: each for each in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())}
    return project.run(*shlex.split(hooks["no-grad-lint-new"]["entry"])[1:], *files)


def stage(project, files):
    project.write(files).git("add", *files)
    return hook(project, *files)


def test_only_what_is_new_is_reported_and_the_old_is_counted(tree):
    tree.commit({"tests/test_new.py": NEW})
    ran = tree.run("check", "--since", "main")
    assert ran.status == 1 and "test_old" not in ran.out
    assert "1 new error since main (1 source file changed).\n1 old finding not shown.\n" in ran.out
    assert "Then run: `no-grad-lint check --since main tests/test_new.py`" in ran.out


def test_an_old_finding_that_moves_is_not_new(tree):
    ran = tree.write({"tests/test_old.py": "# a line\n" + OLD}).run("check", "--since", "main")
    assert (ran.status, ran.out.splitlines()[0]) == (0, "No new findings since main (1 source file changed).")


def test_no_change_is_no_pass_of_the_tree(tree):
    ran = tree.run("check", "--since", "main")
    assert ran.status == 0
    assert ran.out.startswith("Nothing to compare: no source file has changed since main.\n1 old finding not shown.")


def test_a_new_entry_passes_and_is_said_to_need_approval(tree):
    tree.write({"tests/test_new.py": NEW, WHITELIST: whitelist(["kron", "lerp"], ["mul"])})
    ran = tree.run("check", "--since", "main")
    assert ran.status == 0
    assert "Putting `lerp` on NOT_CHECK_OP_LIST will need approval. Who approves: @owner" in ran.out
    since = tree.run("check", "--since", "main", "--format", "json").json["since"]
    entry = {"op_type": "lerp", "list": "NOT_CHECK_OP_LIST", "approvers": ["owner"], "refused": False}
    assert (since["old"], since["new_entries"]) == (1, [entry])


@pytest.mark.parametrize("flags", [[], ["--quiet"], ["--format", "sarif"], ["--format", "github"]])
def test_an_entry_on_the_closed_list_fails(tree, flags):
    base = tree.commit({"pyproject.toml": "[tool.no-grad-lint]\nclose-need-to-fix = true\n"})
    ran = tree.write({WHITELIST: whitelist(["kron"], ["mul", "lerp"])}).run("check", "--since", base, *flags)
    assert ran.status == 1 and "`lerp` cannot go on NEED_TO_FIX_OP_LIST" in ran.out + ran.err


@pytest.mark.parametrize(("args", "cause"), [(["nowhere"], "unknown revision"), (["main", "--fix"], "--fix")])
def test_what_since_cannot_do(tree, args, cause):
    ran = tree.run("check", "--since", *args)
    assert ran.status == 2 and cause in ran.err


def test_the_hook_stops_a_new_violation_until_it_has_its_line(tree):
    assert stage(tree, {"tests/test_new.py": NEW}).status == 1
    ran = stage(tree, {"tests/test_new.py": NEW, WHITELIST: whitelist(["kron", "lerp"], ["mul"])})
    assert ran.status == 0 and "will need approval" in ran.out and "test_old" not in ran.out


def test_the_hook_sees_what_a_commit_does_to_other_files(tree):
    ran = stage(tree, {WHITELIST: whitelist(["kron"])})
    assert ran.status == 1 and ran.out.startswith("tests/test_mul.py:11:14: error NG001")


def test_an_untracked_file_is_no_part_of_the_commit(tree):
    assert stage(tree.write({"tests/test_draft.py": NEW}), {"tests/test_old.py": OLD + "# more\n"}).status == 0


def test_the_hook_takes_the_range_that_pre_commit_names(tree, monkeypatch):
    first, second = tree.commit({"tests/test_new.py": NEW}), tree.commit({"tests/test_old.py": OLD + "# more\n"})
    monkeypatch.setenv("PRE_COMMIT_TO_REF", second)
    for start, status in (("main", 1), (first, 0)):
        monkeypatch.setenv("PRE_COMMIT_FROM_REF", start)
        assert hook(tree, "tests/test_old.py").status == status


@pytest.mark.parametrize("staged", [{}, {"tests/test_mul.py": "# emptied\n"}])
def test_without_a_change_to_compare_the_hook_checks_in_full(tree, staged):
    tree.write(staged).git("add", "-A")
    ran = hook(tree, "tests/test_mul.py", "tests/test_old.py")
    assert ran.status == 1 and "old findings are reported too" in ran.out


def test_the_first_commit_has_nothing_old(project):
    project.git("init", "-q")
    assert stage(project, {"test_new.py": NEW}).status == 1


def test_a_merge_does_not_bring_the_other_branchs_findings(tree):
    tree.commit({"tests/test_new.py": NEW})
    tree.git("checkout", "-q", "main")
    tree.git("merge", "-q", "--no-ff", "--no-commit", "change")
    assert hook(tree, "tests/test_new.py").status == 0


def test_the_hook_runs_for_a_commit_without_python_files(tree):
    hooks = {each["id"]: each for each in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())}
    assert hooks["no-grad-lint-new"]["always_run"]
    tree.write({"README.md": "words"}).git("add", "README.md")
    ran = hook(tree)
    assert ran.status == 0 and "test_old" not in ran.out


def test_the_hook_sees_the_whitelist_go(tree):
    tree.commit({WHITELIST: whitelist(["kron", "own"], ["mul"]), "tests/test_own.py": NEW.replace("lerp", "own")})
    tree.git("rm", "-q", WHITELIST)
    ran = hook(tree)
    assert ran.status == 1 and "tests/test_own.py" in ran.out


def test_the_hook_sees_the_config_break(tree):
    tree.write({"pyproject.toml": "[tool.no-grad-lint]\nwhitelsit = 'a.py'\n"}).git("add", "pyproject.toml")
    ran = hook(tree)
    assert ran.status == 2 and "whitelsit" in ran.err
