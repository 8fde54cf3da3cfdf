"""The cache may cost time, never an answer."""

import os
import subprocess
import sys
import time

import pytest
from conftest import EXCLUDES_Y, HEADER, WHITELIST, op_test, whitelist

from no_grad_lint.analysis.triage.files import Triage
from no_grad_lint.analysis.triage.scan import Scanner
from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.source.files import FileSystem
from no_grad_lint.survey.job import Settings

CHILD = f"from base import Base\nclass T(Base):\n    def test_y(self): {EXCLUDES_Y}\n"


def base(op):
    return f'{HEADER}class Base(OpTest):\n    op_type = "{op}"\n'


def ops(project):
    return [each["op_type"] for each in project.findings("tests", "--cache-dir", "cache")]


def test_an_unchanged_tree_is_not_parsed_again(project, monkeypatch):
    project.write({"tests/test_a.py": op_test(EXCLUDES_Y)})
    assert ops(project) == ["lerp"]
    monkeypatch.setattr("no_grad_lint.survey.pool.Pool.submit", None)
    assert ops(project) == ["lerp"]
    assert ops(project.write({WHITELIST: whitelist(["lerp"])})) == []
    script = (
        "import sys, no_grad_lint.cli as c; c.run(['tests', '--cache-dir', 'cache']); exit('libcst' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=False).returncode == 0


def test_an_entry_follows_what_the_file_imports(project):
    assert ops(project.write({"tests/test_a.py": CHILD})) == [None, None]
    assert ops(project.write({"lib/base.py": base("aaa")})) == ["aaa"]
    assert ops(project.write({"lib/base.py": base("bbb")})) == ["bbb"]
    assert ops(project.write({"tests/base.py": base("ccc")})) == ["ccc"]
    os.remove("tests/base.py")
    assert ops(project) == ["bbb"]


def test_an_entry_follows_the_settings(project):
    project.write({"tests/test_a.py": CHILD, "tests/base.py": base("aaa")})
    project.write(
        {"tests/base.py": "class Base:\n    op_type = 'aaa'\n    def check_grad(self, a, b, no_grad_set): pass\n"}
    )
    assert ops(project) == [None]
    assert ops(project.write({"pyproject.toml": "[tool.no-grad-lint]\nharness-classes = ['Base']"})) == ["aaa"]


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data.replace(b"lerp", b"kron"), lambda data: b"[]"]
)
def test_a_damaged_entry_is_not_believed(project, damage):
    assert ops(project.write({"tests/test_a.py": op_test(EXCLUDES_Y)})) == ["lerp"]
    for entry in (project.path / "cache").iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert ops(project) == ["lerp"]


def test_a_cache_that_cannot_be_written(project):
    assert ops(project.write({"tests/test_a.py": op_test(EXCLUDES_Y), "cache": "a file"})) == ["lerp"]


def test_two_runs_at_once(project):
    project.write({f"tests/test_{number}.py": op_test(EXCLUDES_Y, op=f"op{number}") for number in range(20)})
    command = [sys.executable, "-m", "no_grad_lint", "tests", "--cache-dir", "cache"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert {run.communicate()[0] for run in runs} == {project.run("tests", "--no-cache").out}


def test_old_entries_are_pruned_and_nothing_else(project):
    old, foreign = f"cache/{'0' * 64}.json", "cache/notes.json"
    project.write({"tests/test_a.py": op_test(EXCLUDES_Y), old: "", foreign: ""})
    for path in (old, foreign):
        os.utime(path, (0, 0))
    ops(project)
    assert (os.path.exists(old), os.path.exists(foreign)) == (False, True)


def seen(project):
    """With the cache outside the project, where writing to it changes nothing."""
    return [each["op_type"] for each in project.findings("tests")]


def settle(project):
    """Let the files grow old enough for their stamps to be trusted, and have the cache take note of them."""
    time.sleep(0.15)
    return seen(project)


def test_a_report_is_given_again_if_nothing_has_changed(project, monkeypatch):
    project.write({"tests/test_a.py": op_test(EXCLUDES_Y)})
    assert settle(project) == settle(project) == ["lerp"]
    first = project.run("tests")
    monkeypatch.setattr("no_grad_lint.check.Surveyor", None)
    assert project.run("tests") == first
    assert "NG001" in first.out and first.status == 1
    assert project.run("tests", "--strict").status == 2  # so that one was not replayed


@pytest.fixture
def many(project):
    """Enough files for their stamps to be stored."""
    project.write({f"tests/other_{number}.py": "" for number in range(30)})
    project.write({"tests/test_a.py": CHILD, "lib/base.py": base("aaa"), ".git/HEAD": ""})
    assert settle(project) == settle(project) == ["aaa"]
    return project


def test_an_edit_of_the_same_size_in_the_same_instant(many, monkeypatch):
    real, frozen = os.stat, os.stat(many.write({"lib/base.py": base("bbb")}).path / "lib/base.py")
    monkeypatch.setattr(time, "time_ns", lambda: frozen.st_ctime_ns)
    monkeypatch.setattr(os, "stat", lambda path, **k: frozen if str(path).endswith("base.py") else real(path, **k))
    assert seen(many) == ["bbb"]
    assert seen(many.write({"lib/base.py": base("ccc")})) == ["ccc"]


def test_an_edit_whose_mtime_is_restored(many):
    before = os.stat("lib/base.py")
    many.write({"lib/base.py": base("bbb")})
    os.utime("lib/base.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert settle(many) == ["bbb"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"tests/base.py": base("bbb")}, ["bbb"]),  # shadows an import
        ({"tests/deep/test_b.py": op_test(EXCLUDES_Y)}, ["lerp", "aaa"]),
        ({WHITELIST: whitelist(["aaa"])}, []),
        ({f"tests/{WHITELIST}": whitelist(["aaa"])}, []),
        ({"pyproject.toml": "[tool.no-grad-lint]\nignore = ['NG001']"}, []),
        ({".gitignore": "test_a.py"}, []),
    ],
)
def test_whatever_bears_on_a_report_ends_its_reuse(many, files, expected):
    assert settle(many.write(files)) == expected


def test_no_cache_writes_nothing(project):
    project.write({"test_a.py": op_test(EXCLUDES_Y)}).run(".", "--no-cache", "--cache-dir", "cache")
    assert not os.path.exists("cache")


@pytest.mark.parametrize("name", ["tests/conftest.py", "conftest.py", "tests/__init__.py", "tests/op_test.py"])
def test_triage_follows_what_runs_before_a_test(project, name):
    project.write({".git/HEAD": "", "tests/test_a.py": op_test(), "tests/helper.py": f"def f(self): {EXCLUDES_Y}"})

    def matters():
        resolver = Settings(str(project.path), (), (), ()).resolver(FileSystem())
        return Triage(resolver, Scanner(resolver.files, (), ())).matters(
            str(project.path / "tests/test_a.py"), Interest.SETS
        )

    assert not matters()
    project.write({name: "import helper"})
    assert matters()


@pytest.mark.parametrize(("body", "matters"), [("pass", False), ("op_type = 'lerp'", True)])
def test_a_helper_that_loads_code_draws_in_only_the_importers_that_set_an_op(project, body, matters):
    helper = "import runpy\ndef load(path): return runpy.run_path(path)\nclass TestBase: pass\n"
    project.write({"helper.py": helper, "test_a.py": f"from helper import TestBase\nclass TestA(TestBase): {body}\n"})
    resolver = Settings(str(project.path), (), (), ()).resolver(FileSystem())
    triage = Triage(resolver, Scanner(resolver.files, (), ()))
    assert not triage.matters(str(project.path / "helper.py"), Interest.SETS)
    assert triage.matters(str(project.path / "test_a.py"), Interest.SETS) is matters
