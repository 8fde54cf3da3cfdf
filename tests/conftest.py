import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import libcst  # noqa: F401  (forked workers then need not import it for each test)
import pytest

from no_grad_lint import cli
from no_grad_lint.survey.worker import Worker

ROOT = Path(__file__).parent.parent
FIXTURES = Path(__file__).parent / "fixtures"
WHITELIST = "white_list/no_grad_set_white_list.py"

HEADER = "import numpy as np\nimport paddle\nfrom op_test import OpTest\n"
EXCLUDES_Y = 'self.check_grad(["X"], "Out", no_grad_set={"Y"})'


def op_test(*lines, op="lerp", name="TestOp", inputs=("X", "Y"), check_all=True):
    """A test file whose last method, on line 11 and after, holds `lines`."""
    arrays = ", ".join(f'"{each}": np.ones(3)' for each in inputs)
    first = f'self.check_grad({list(inputs)}, "Out")' if check_all else "pass"
    body = textwrap.indent("\n".join(lines or ["pass"]), " " * 8)
    return (
        f"{HEADER}class {name}(OpTest):\n"
        f'    def setUp(self):\n        self.op_type = "{op}"\n        self.inputs = {{{arrays}}}\n'
        f"    def test_all(self):\n        {first}\n"
        f"    def test_it(self):\n{body}\n"
    )


def whitelist(permanent=(), temporary=()):
    return f"NOT_CHECK_OP_LIST = {list(permanent)}\nNEED_TO_FIX_OP_LIST = {list(temporary)}\n"


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Project:
    """A folder that is the working directory, with a whitelist that allows `mul` and `kron`."""

    def __init__(self, path, capsys):
        self.path, self._capsys = path, capsys
        self.write({WHITELIST: whitelist(["kron"], ["mul"])})

    def write(self, files):
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return self

    def run(self, *args):
        self._capsys.readouterr()
        status = cli.run([str(arg) for arg in args])
        return Ran(status, *self._capsys.readouterr())

    def spawn(self, *args, stdin=b"", env=None, **options):
        """As a process of its own, with a deadline, for what only a process shows."""
        command = [sys.executable, "-m", "no_grad_lint", *args]
        done = subprocess.run(
            command, input=stdin, capture_output=True, timeout=120, env=os.environ | (env or {}), **options
        )
        return Ran(done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace"))

    def findings(self, *args):
        ran = self.run("check", *args, "--format", "json")
        assert ran.status in (0, 1), ran.err
        return ran.json["findings"]

    def codes(self, *args):
        return [finding["code"] for finding in self.findings(*args)]

    def git(self, *args):
        settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        done = subprocess.run(["git", *settings, *args], cwd=self.path, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "change")
        return self.git("rev-parse", "HEAD")


@pytest.fixture(scope="session", autouse=True)
def _let_workers_save_their_coverage(pytestconfig):
    """A worker is killed when its work is done, which would lose what was measured in it."""
    kill = Worker.close

    def hang_up(worker):
        worker.connection.close()
        worker._process.join(timeout=5)
        kill(worker)

    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("cov_source", None):
            patch.setattr(Worker, "close", hang_up)
        yield


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    path = tmp_path / "project"
    path.mkdir()
    monkeypatch.chdir(path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path))
    return Project(path, capsys)


@pytest.fixture
def repository(project):
    """A project on the branch `change`, off `main`, where @owner owns the whitelist."""
    project.git("init", "-q", "-b", "main")
    project.commit({".github/CODEOWNERS": f"{WHITELIST} @owner\n", "tests/test_mul.py": op_test(EXCLUDES_Y, op="mul")})
    project.git("checkout", "-q", "-b", "change")
    return project
