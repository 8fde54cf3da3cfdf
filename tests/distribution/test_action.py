"""The scripts of the GitHub action, with stand-ins for what a runner provides."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml
from conftest import ROOT, WHITELIST, op_test, whitelist
from reviewing import rest

STEPS = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
INSTALL, LIST_REVIEWS, REVIEW = STEPS


def run(step, temp, **given):
    environment = os.environ | dict.fromkeys(step.get("env", ()), "") | {"RUNNER_TEMP": str(temp)} | given
    script = [shutil.which("bash"), "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(script, env=environment, capture_output=True, text=True, check=False)


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def run_review(repository, reviews, **given):
    home = repository.path.parent / "no-grad-lint"
    program(home / "bin/no-grad-lint", f'exec "{sys.executable}" -m no_grad_lint "$@"')
    (home / "reviews.json").write_text(json.dumps(reviews))
    repository.git("update-ref", "refs/remotes/origin/main", "main")
    done = run(REVIEW, home.parent, GITHUB_STEP_SUMMARY=str(home / "summary"), **given)
    return done, (home / "summary").read_text()


def test_nothing_is_interpolated_into_a_shell_line():
    assert not [step["name"] for step in STEPS if "${{" in step["run"]]


@pytest.mark.parametrize(("login", "status", "verdict"), [("owner", 0, "and granted"), ("author", 1, "not granted")])
def test_a_pull_request_is_reviewed(repository, login, status, verdict):
    head = repository.commit({WHITELIST: whitelist(["kron", "outer"], ["mul"])})
    given = {"BASE": "main", "HEAD": head, "PATHS": "tests\nwhite_list\n", "STRICT": "true"}
    done, summary = run_review(repository, [rest(head, login=login)], **given)
    assert done.returncode == status, done.stderr
    assert verdict in done.stdout and verdict in summary


@pytest.mark.parametrize(("gate", "status"), [("", 0), ("whitelists, coverage", 1), ("whitelists\ncoverage\n", 1)])
def test_the_gates_are_an_input(repository, gate, status):
    head = repository.commit({"tests/test_mul.py": op_test(op="mul")})
    assert run_review(repository, [], BASE="main", HEAD=head, GATE=gate)[0].returncode == status


def test_a_merge_queue_is_reviewed_against_what_is_ahead_in_it(repository):
    approved = repository.commit({WHITELIST: whitelist(["kron", "outer"], ["mul"])})
    repository.git("checkout", "-q", "--detach", "main")
    ahead = repository.commit({WHITELIST: whitelist(["kron", "dot"], ["mul"])})
    squashed = repository.commit({WHITELIST: whitelist(["kron", "dot", "outer"], ["mul"])})
    done, _ = run_review(repository, [rest(approved)], QUEUE_BASE=ahead, HEAD=squashed)
    assert done.returncode == 0 and "`outer`: approved by owner" in done.stdout


def test_a_merge_queue_gets_the_reviews_and_commits_of_its_pull_request(repository, tmp_path, monkeypatch):
    head = repository.commit({"README": "changed"})
    repository.git("update-ref", "refs/pull/12/head", head)
    repository.git("clone", "-q", "--single-branch", "-b", "main", repository.path.as_uri(), "../clone")
    monkeypatch.chdir("../clone")
    program(tmp_path / "bin/gh", 'echo "$@"')
    (tmp_path / "no-grad-lint").mkdir()
    given = {"QUEUE_REF": f"refs/heads/gh-readonly-queue/main/pr-12-{'a' * 40}", "GITHUB_REPOSITORY": "o/r"}
    done = run(LIST_REVIEWS, tmp_path, PATH=f"{tmp_path / 'bin'}:{os.environ['PATH']}", **given)
    assert done.returncode == 0, done.stderr
    assert "repos/o/r/pulls/12/reviews" in (tmp_path / "no-grad-lint/reviews.json").read_text()
    assert repository.git("-C", "../clone", "cat-file", "-t", head) == "commit"


@pytest.mark.parametrize(("step", "lack"), [(INSTALL, "Python 3.10 or later"), (LIST_REVIEWS, "needs gh")])
def test_it_says_what_the_runner_lacks(tmp_path, step, lack):
    program(tmp_path / "bin/python3", "exit 1")
    done = run(step, tmp_path, PATH=str(tmp_path / "bin"), RUNNER_TOOL_CACHE=str(tmp_path))
    assert done.returncode == 2 and lack in done.stdout


def test_it_looks_past_a_python_that_is_too_old(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program(tmp_path / "bin/python3", "exit 1")
    program(tmp_path / "Python/3.12.1/x64/bin/python3", 'echo "fit $2 $3"')
    program(tmp_path / "no-grad-lint/bin/python", 'echo "$@"')
    done = run(INSTALL, tmp_path, PATH=str(tmp_path / "bin"), RUNNER_TOOL_CACHE=str(tmp_path), GITHUB_ACTION_PATH="own")
    assert done.stdout.splitlines()[-2:] == ["fit -m venv", "-I -m pip install --quiet own"]
