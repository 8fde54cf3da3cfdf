"""Times no-grad-lint beside its peers on a checkout of Paddle, and prints the ratios of the medians.

    python benchmarks/run.py PATH/TO/Paddle [--slim PATH/TO/PaddleSlim] [--runs 5] [--only cold,warm]

`no-grad-lint`, `ast-grep`, `ruff` and `git` must be on PATH. The commands take turns, so that a noisy
machine slows them alike. The tree is not changed. Needs Linux or macOS.
"""

from __future__ import annotations

import argparse
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

RULE = Path(__file__).with_name("ast-grep-rule.yml")
CPP_RULE = Path(__file__).with_name("ast-grep-cpp-rule.yml")
KERNELS = "paddle/phi/kernels"
COPIED = ("test", "paddle/phi/ops/yaml", ".github", "pyproject.toml")

# Each comparison's command, its peer, and the ratio that it should stay within. No process should pass 300 MB.
COMPARISONS = {
    "cold": ("check, no cache", "ast-grep", 0.9),
    "ruff": ("check, no cache", "ruff", None),
    "warm": ("check, nothing changed", "ast-grep", 0.06),
    "edited": ("check, one file changed", "ast-grep", 0.15),
    "one-file": ("check one file, no cache", "import libcst", 2.5),
    "hook": ("hook on one file, cached", "import libcst", 3.0),
    "ten-copies": ("check ten copies, no cache", "check, no cache", 11.0),
    "subclasses": ("check 2,000 subclasses", "check 200 subclasses", 11.0),
    "review": ("review one file, empty cache", "check, no cache", 1.5),
    "audit": ("audit, no cache", "ast-grep", 3.0),
    "kernels": ("check the kernels, no cache", "ast-grep on the kernels", 2.0),
    "slim": ("check PaddleSlim, no cache", "ast-grep on PaddleSlim", None),
}
SETTLING_SECONDS = 3  # neither git nor the cache trusts the times of a file that has only just been written

BASE_CLASS = """\
import numpy as np
from op_test import OpTest

class Base(OpTest):
    def setUp(self):
        self.inputs = {"X": np.ones(3), self.frozen: np.ones(3)}

    def test_grad(self):
        self.check_grad(["X"], "Out", no_grad_set={self.frozen})
"""


@dataclass
class Command:
    args: list[str]
    folder: Path
    before: Callable[[], object] = lambda: None
    is_cached: bool = False  # it gets a first run that is not timed
    seconds: list[float] = field(default_factory=list)
    peak_megabytes: float = 0

    def run(self) -> float:
        self.before()
        start = time.perf_counter()
        process = subprocess.Popen(self.args, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1):
            sys.exit(f"{' '.join(self.args)} exited with {process.returncode}")
        self.peak_megabytes = max(self.peak_megabytes, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
        return elapsed


def copy_tree(tree: Path, target: Path) -> Path:
    target.mkdir(parents=True)
    for name in COPIED:
        if (tree / name).is_dir():
            shutil.copytree(tree / name, target / name, symlinks=True)
        elif (tree / name).exists():
            shutil.copy(tree / name, target / name)
    return target


def ten_copies(tree: Path, scratch: Path) -> Command:
    copies = [copy_tree(tree, scratch / "copies" / str(number)) for number in range(10)]
    return Command(["no-grad-lint", "check", "--no-cache", *(str(copy / "test") for copy in copies)], scratch)


def cached(cache: Path, *args: str) -> list[str]:
    return ["no-grad-lint", *args, "--cache-dir", str(cache)]


def append_comment(path: Path, text: object = "changed") -> None:
    with open(path, "a") as changed:
        changed.write(f"# {text}\n")


def one_file_changed(tree: Path, file: str, scratch: Path) -> Command:
    """Before each run the file gets a content that the cache has not seen."""
    copy, edits = copy_tree(tree, scratch / "edited"), itertools.count()
    args = cached(scratch / "edited-cache", "check", "test")
    return Command(args, copy, lambda: append_comment(copy / file, next(edits)), is_cached=True)


def subclasses(number: int, scratch: Path) -> Command:
    """They share one call, and each has its own op and set."""
    (folder := scratch / f"subclasses-{number}").mkdir()
    classes = (f'\nclass Test{n}(Base):\n    op_type = "op{n}"\n    frozen = "Y{n}"\n' for n in range(number))
    (folder / "test_many.py").write_text(BASE_CLASS + "".join(classes))
    return Command(["no-grad-lint", "check", "--no-cache", "test_many.py"], folder)


def staged_change(tree: Path, file: str, scratch: Path) -> Path:
    """A repository in which one file has changed since the last commit."""
    if not (repository := scratch / "repository").exists():
        copy_tree(tree, repository)
        time.sleep(SETTLING_SECONDS)
        git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid", "-c", "gc.auto=0"]
        for step in (["init", "-q"], ["add", "-Af"], ["commit", "-qm", "base"], ["repack", "-adq"]):
            subprocess.run([*git, *step], cwd=repository, check=True)
        append_comment(repository / file)
        subprocess.run([*git, "add", file], cwd=repository, check=True)
    return repository


def hook(tree: Path, file: str, scratch: Path) -> Command:
    """What pre-commit runs for `no-grad-lint-new`."""
    args = cached(scratch / "hook-cache", "check", "--pre-commit", file)
    return Command(args, staged_change(tree, file, scratch), is_cached=True)


def one_file_review(tree: Path, file: str, scratch: Path) -> Command:
    cache = scratch / "review-cache"
    args = cached(cache, "review", "--base", "HEAD")
    return Command(args, staged_change(tree, file, scratch), lambda: shutil.rmtree(cache, ignore_errors=True))


def make_commands(names: set[str], tree: Path, slim: Path, file: str, scratch: Path) -> dict[str, Command]:
    makers: dict[str, Callable[[], Command]] = {
        "ast-grep": lambda: Command(["ast-grep", "scan", "--rule", str(RULE.resolve()), "test"], tree),
        "ruff": lambda: Command(["ruff", "check", "--no-cache", "test"], tree),
        "import libcst": lambda: Command([sys.executable, "-c", "import libcst"], scratch),
        "check, no cache": lambda: Command(["no-grad-lint", "check", "--no-cache", "test"], tree),
        "check, nothing changed": lambda: Command(cached(scratch / "cache", "check", "test"), tree, is_cached=True),
        "check, one file changed": lambda: one_file_changed(tree, file, scratch),
        "hook on one file, cached": lambda: hook(tree, file, scratch),
        "check 200 subclasses": lambda: subclasses(200, scratch),
        "check 2,000 subclasses": lambda: subclasses(2000, scratch),
        "check one file, no cache": lambda: Command(["no-grad-lint", "check", "--no-cache", file], tree),
        "check ten copies, no cache": lambda: ten_copies(tree, scratch),
        "review one file, empty cache": lambda: one_file_review(tree, file, scratch),
        "audit, no cache": lambda: Command(["no-grad-lint", "audit", "--no-cache", "test"], tree),
        "ast-grep on the kernels": lambda: Command(
            ["ast-grep", "scan", "--rule", str(CPP_RULE.resolve()), KERNELS], tree
        ),
        "check the kernels, no cache": lambda: Command(["no-grad-lint", "check", "--no-cache", KERNELS], tree),
        "ast-grep on PaddleSlim": lambda: Command(["ast-grep", "scan", "--rule", str(RULE.resolve()), "."], slim),
        "check PaddleSlim, no cache": lambda: Command(["no-grad-lint", "check", "--no-cache", "."], slim),
    }
    return {name: make() for name, make in makers.items() if name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tree", type=Path, help="a checkout of Paddle")
    parser.add_argument("--slim", type=Path, help="a checkout of PaddleSlim, which has no op tests, for the row `slim`")
    parser.add_argument("--file", default="test/legacy_test/test_mul_op.py", help="the file for the one-file runs")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", default=",".join(COMPARISONS), help="some of: %(default)s")
    options = parser.parse_args()
    if unknown := set(options.only.split(",")) - COMPARISONS.keys():
        parser.error(f"no such comparison: {', '.join(sorted(unknown))}")
    if not (options.tree / options.file).is_file():
        parser.error(f"{options.tree} has no {options.file}")
    chosen = [COMPARISONS[name] for name in options.only.split(",") if options.slim or name != "slim"]
    with tempfile.TemporaryDirectory() as scratch:
        names = {name for ours, peer, _ in chosen for name in (ours, peer)}
        commands = make_commands(names, options.tree.resolve(), options.slim, options.file, Path(scratch))
        time.sleep(SETTLING_SECONDS)
        for command in commands.values():
            if command.is_cached:
                command.run()
        for _ in range(options.runs):
            for command in commands.values():
                command.seconds.append(command.run())
    print("| run | median | peer | its median | ratio | budget | largest process |\n" + "| --- " * 7 + "|")
    for ours, peer, budget in chosen:
        own, other = (statistics.median(commands[name].seconds) for name in (ours, peer))
        memory = f"{commands[ours].peak_megabytes:.0f} MB"
        print(f"| {ours} | {own:.2f} s | {peer} | {other:.2f} s | {own / other:.2f} | {budget or '-'} | {memory} |")


if __name__ == "__main__":
    main()
