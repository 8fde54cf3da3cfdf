"""Small projects that are both linted and really run, many at a time."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

from conftest import FIXTURES, WHITELIST, whitelist

from no_grad_lint import cli
from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.project.policy import Options
from no_grad_lint.survey.gather import survey

RECORDER = FIXTURES / "recorder"
HARNESS = (RECORDER / "op_test.py").read_text()


class Call(NamedTuple):
    """A check that was really made."""

    cls: str | None
    op: str | None
    inputs: tuple[str, ...] | None
    checked: tuple[str, ...]
    no_grad_set: tuple[str, ...] | None
    lines: tuple[int, ...]  # of the calls in test_x.py that led to it


class Run(NamedTuple):
    calls: set[Call]
    failure: str | None  # the runner's report, unless all tests passed


class Batch:
    """Each project has a folder of its own, the recording harness and an empty whitelist.

    It is given as its files, or as the text of its `test_x.py`. All answers are by the name of the project.
    """

    def __init__(self, root, projects):
        self.root, self.names = root, list(projects)
        for name, files in projects.items():
            own = files if isinstance(files, dict) else {"test_x.py": files}
            (root / name / ".git").mkdir(parents=True, exist_ok=True)
            for path, text in {"op_test.py": HARNESS, WHITELIST: whitelist(), **own}.items():
                (root / name / path).parent.mkdir(exist_ok=True)
                (root / name / path).write_bytes(text if isinstance(text, bytes) else text.encode())

    def run(self, devices=(), with_pytest=()):
        jobs = "".join(f"{'pytest' if name in with_pytest else 'unittest'} {self.root / name}\n" for name in self.names)
        command = [sys.executable, RECORDER / "recording.py", *devices]
        done = subprocess.run(command, input=jobs, capture_output=True, text=True, timeout=600)
        records = [json.loads(line) for line in done.stdout.splitlines()]
        assert len(records) == len(self.names), done.stderr
        return {
            name: Run({Call(*map(_hashable, call)) for call in record["calls"]}, record["failure"])
            for name, record in zip(self.names, records, strict=True)
        }

    def findings(self):
        with redirect_stdout(out := io.StringIO()):
            status = cli.run(["check", *self._folders(), "--no-cache", "--format", "json"])
        assert status in (0, 1)
        found = {name: [] for name in self.names}
        for each in json.loads(out.getvalue())["findings"]:
            found[self._name_of(each["path"])].append(each)
        return found

    def facts(self):
        """Those of each `test_x.py`, as `audit` gets them from the workers."""
        paths = [str(self.root / name / "test_x.py") for name in self.names]
        facts = survey(paths, Options(use_cache=False), Interest.ANY).facts
        return {name: facts[path] for name, path in zip(self.names, paths, strict=True)}

    def _folders(self):
        return [str(self.root / name) for name in self.names]

    def _name_of(self, path):
        return Path(path).resolve().relative_to(self.root.resolve()).parts[0]


def _hashable(value):
    return tuple(value) if isinstance(value, list) else value
