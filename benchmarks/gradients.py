"""Times the gradient checker beside its peers, and prints the ratios of the medians.

    python benchmarks/gradients.py PATH/TO/Paddle --python PYTHON --2f94df8 EXE --1beb720 EXE [--only matmul,vary]

PYTHON needs Paddle and PyTorch, and scipy and parameterized for Paddle's tests. Each EXE is the `no-grad-lint` of that
commit, and the one to be timed must be on PATH. The commands take turns, so that a noisy machine slows them alike.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
from pathlib import Path

from run import Command

CLONE = Path(__file__).resolve().parent.parent
RELEASES = ("2f94df8", "1beb720")

# Each comparison's command, its peer, and the ratio that it should stay within.
COMPARISONS = {
    "matmul": ("assert_gradients, 10 by 10 matmul", "torch.autograd.gradcheck", 1.0),
    "local": ("assert_gradients, 10 by 10 matmul, isolate=False", "torch.autograd.gradcheck", 0.5),
    "transformer": ("assert_gradients, TransformerEncoder", "one forward and backward of it", 1000.0),
    "memory": ("memory for 10 million float32 elements", "that input's own", 39.0),
    "jacobian": ("probe --jacobian", "probe --jacobian at 2f94df8", 0.7),
    "vary": ("probe --vary", "probe --vary at 1beb720", 1.5),
}

# A timed program prints the median of its calls, so the imports and the first call do not count.
TIMING = "import statistics, timeit; print(statistics.median(timeit.repeat(check, number=1, repeat={})))"
IMPORTS = "import numpy as np, paddle\nfrom no_grad_lint.gradcheck import assert_gradients\n"
MATMUL = IMPORTS + "x, y = np.random.rand(2, 10, 10)\ncheck = lambda: assert_gradients(paddle.matmul, x, y, {})\n"
ENCODER = f"""{IMPORTS}
paddle.seed(0)
encoder = paddle.nn.TransformerEncoder(paddle.nn.TransformerEncoderLayer(128, 2, 512), 2)
inputs = paddle.rand((2, 4, 128)), paddle.rand((2, 2, 4, 4))
check = lambda: {{}}
"""
TORCH = """
import torch
x, y = (torch.rand(10, 10, dtype=torch.float64, requires_grad=True) for _ in range(2))
check = lambda: torch.autograd.gradcheck(torch.matmul, (x, y))
"""
PEAK_MEMORY = f"""{IMPORTS}
import resource, sys
assert_gradients(paddle.tanh, np.random.rand(10**7).astype("float32"), isolate=False)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
"""
PROGRAMS = {
    "assert_gradients, 10 by 10 matmul": MATMUL.format("") + TIMING.format(21),
    "assert_gradients, 10 by 10 matmul, isolate=False": MATMUL.format("isolate=False") + TIMING.format(21),
    "torch.autograd.gradcheck": TORCH + TIMING.format(21),
    "assert_gradients, TransformerEncoder": ENCODER.format("assert_gradients(encoder, *inputs)") + TIMING.format(3),
    "one forward and backward of it": ENCODER.format("encoder(*inputs).sum().backward()") + TIMING.format(21),
    "memory for 10 million float32 elements": PEAK_MEMORY,
    "that input's own": "print(4 * 10**7 / 1e6)",
}


def time_once(name: str, options: argparse.Namespace) -> float:
    if name in PROGRAMS:
        environment = os.environ | {"PYTHONPATH": str(CLONE)}
        command = [options.python, "-c", PROGRAMS[name]]
        return float(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)
    words, _, commit = name.partition(" at ")
    executable = getattr(options, commit) if commit else "no-grad-lint"
    flag = words.split()[1]
    arguments = ["probe", "test/legacy_test", flag, "--no-cache", "--python", options.python]
    return Command([executable, *arguments], options.tree).run()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tree", type=Path, help="a checkout of Paddle")
    parser.add_argument("--python", required=True, type=os.path.abspath)
    for commit in RELEASES:
        parser.add_argument(f"--{commit}", type=os.path.abspath, metavar="EXE")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", default=",".join(COMPARISONS), help="some of: %(default)s")
    options = parser.parse_args()
    if unknown := set(options.only.split(",")) - COMPARISONS.keys():
        parser.error(f"no such comparison: {', '.join(sorted(unknown))}")
    chosen = [COMPARISONS[name] for name in options.only.split(",")]
    seconds: dict[str, list[float]] = {name: [] for ours, peer, _ in chosen for name in (ours, peer)}
    for commit in RELEASES:
        if getattr(options, commit) is None and any(name.endswith(commit) for name in seconds):
            parser.error(f"give --{commit}, or leave its comparison out with --only")
    for _ in range(options.runs):
        for name, times in seconds.items():
            times.append(time_once(name, options))
    print("| run | median | peer | its median | ratio | budget |\n" + "| --- " * 6 + "|")
    for ours, peer, budget in chosen:
        own, other = (statistics.median(seconds[name]) for name in (ours, peer))
        unit = "MB" if ours.startswith("memory") else "s"
        print(f"| {ours} | {own:.4g} {unit} | {peer} | {other:.4g} {unit} | {own / other:.2f} | {budget} |")


if __name__ == "__main__":
    main()
