"""Times no-grad-lint beside its peers on a checkout of Paddle, and prints the ratios of the medians.

    python benchmarks/run.py PATH/TO/Paddle [--runs 5] [--only cold,warm]

`no-grad-lint`, `ast-grep`, `ruff` and `git` must be on PATH. The commands take turns, so that a noisy
machine slows them alike. The tree is not changed. Needs Linux or macOS.
"""

from __future__ import annotations

import argparse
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
COPIED = ("test", "paddle/phi/ops/yaml", ".github", "pyproject.toml")

# Each comparison's command, its peer, and the ratio that it should stay within.
COMPARISONS = {
    "cold": ("check, no cache", "ast-grep", 1.0),
    "ruff": ("check, no cache", "ruff", None),
    "warm": ("check, cached", "ast-grep", 0.15),
    "one-file": ("check one file, no cache", "import libcst", 2.5),
    "ten-copies": ("check ten copies, no cache", "check, no cache", 11.0),
    "review": ("review one file, empty cache", "check, no cache", 1.5),
    "audit": ("audit, no cache", "ast-grep", 4.0),
}


@dataclass
class Command:
    args: list[str]
    folder: Path
    before: Callable[[], object] = lambda: None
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


def one_file_review(tree: Path, file: str, scratch: Path) -> Command:
    repository, cache = copy_tree(tree, scratch / "repository"), scratch / "review-cache"
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid", "-c", "gc.auto=0"]
    for step in (["init", "-q"], ["add", "-Af"], ["commit", "-qm", "base"], ["repack", "-adq"]):
        subprocess.run([*git, *step], cwd=repository, check=True)
    with open(repository / file, "a") as changed:
        changed.write("# changed\n")
    args = ["no-grad-lint", "review", "--base", "HEAD", "--cache-dir", str(cache)]
    return Command(args, repository, lambda: shutil.rmtree(cache, ignore_errors=True))


def make_commands(names: set[str], tree: Path, file: str, scratch: Path) -> dict[str, Command]:
    makers: dict[str, Callable[[], Command]] = {
        "ast-grep": lambda: Command(["ast-grep", "scan", "--rule", str(RULE.resolve()), "test"], tree),
        "ruff": lambda: Command(["ruff", "check", "--no-cache", "test"], tree),
        "import libcst": lambda: Command([sys.executable, "-c", "import libcst"], scratch),
        "check, no cache": lambda: Command(["no-grad-lint", "check", "--no-cache", "test"], tree),
        "check, cached": lambda: Command(
            ["no-grad-lint", "check", "--cache-dir", str(scratch / "cache"), "test"], tree
        ),
        "check one file, no cache": lambda: Command(["no-grad-lint", "check", "--no-cache", file], tree),
        "check ten copies, no cache": lambda: ten_copies(tree, scratch),
        "review one file, empty cache": lambda: one_file_review(tree, file, scratch),
        "audit, no cache": lambda: Command(["no-grad-lint", "audit", "--no-cache", "test"], tree),
    }
    return {name: make() for name, make in makers.items() if name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tree", type=Path, help="a checkout of Paddle")
    parser.add_argument("--file", default="test/legacy_test/test_mul_op.py", help="the file for the one-file runs")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", default=",".join(COMPARISONS), help="some of: %(default)s")
    options = parser.parse_args()
    if unknown := set(options.only.split(",")) - COMPARISONS.keys():
        parser.error(f"no such comparison: {', '.join(sorted(unknown))}")
    if not (options.tree / options.file).is_file():
        parser.error(f"{options.tree} has no {options.file}")
    chosen = [COMPARISONS[name] for name in options.only.split(",")]
    with tempfile.TemporaryDirectory() as scratch:
        names = {name for ours, peer, _ in chosen for name in (ours, peer)}
        commands = make_commands(names, options.tree.resolve(), options.file, Path(scratch))
        if "check, cached" in commands:
            commands["check, cached"].run()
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
