"""Records what Paddle's tests really pass to the gradient checks. This EXECUTES the tests.

    PYTHON_WITH_PADDLE benchmarks/record.py PATH/TO/Paddle > recording.jsonl

The checks are replaced, so no kernel runs and a CPU build will do. Each file runs twice, with every device reported
present and then absent, and with its skips lifted. A row is one distinct call. The tree is not changed. Needs Linux.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import inspect
import json
import os
import re
import signal
import sys
import tempfile
import traceback
import unittest
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import paddle
from paddle.base import core

CHECKS = ("check_grad", "check_grad_with_place", "get_grad_with_place")
HARNESSES = {"op_test": "OpTest", "op_test_xpu": "XPUOpTest"}
IMPORT = re.compile(r"\n *(?:from|import) .*")
DEVICE_QUERIES = (
    "is_compiled_with_cuda",
    "is_compiled_with_xpu",
    "is_float16_supported",
    "is_bfloat16_supported",
    "supports_bfloat16",
)


def files_that_may_check(tests: Path) -> list[Path]:
    """Those that name a check, or import a module that does."""
    texts = {path: path.read_text(errors="replace") for path in sorted(tests.rglob("*.py"))}
    imports = {path: set(re.findall(r"\w+", " ".join(IMPORT.findall(text)))) for path, text in texts.items()}
    new = {path for path, text in texts.items() if path.stem not in HARNESSES and any(each in text for each in CHECKS)}
    found = set()
    while new:
        found |= new
        stems = {path.stem for path in new}
        new = {path for path in texts.keys() - found if not imports[path].isdisjoint(stems)}
    return sorted(path for path in found if path.name.startswith("test_"))


def returning(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


def pretend_devices(are_present: bool) -> None:
    class Place(core.CPUPlace):
        def __init__(self, *args: Any) -> None:
            super().__init__()

    replacements = dict.fromkeys(DEVICE_QUERIES, returning(are_present)) | {
        "CUDAPlace": Place,
        "XPUPlace": Place,
        "XPUVersion": argparse.Namespace(XPU1=1, XPU2=2, XPU3=3),
        "get_xpu_device_version": returning(3 if are_present else 2),
        "get_xpu_device_op_list": returning({}),
        "get_cuda_device_count": returning(0),  # so that seeding has no generator to set
        "get_xpu_device_count": returning(0),
        "cudnn_version": returning(90000),
        "get_device_capability": returning((9, 0)),
    }
    for module in (paddle, paddle.base, paddle.device, paddle.device.cuda, core):
        vars(module).update(replacements)


def lift_skips() -> None:
    unittest.skip = unittest.skipIf = unittest.skipUnless = returning(lambda item: item)
    unittest.TestCase.skipTest = returning(None)


def replace_checks(tree: Path, is_xpu: bool, output: IO[str]) -> type:
    """Returns `OpTest`."""
    if is_xpu:
        importlib.import_module("get_test_cover_info").get_xpu_op_support_types = returning(["float32"])
    # Some tests work out the expected gradients with these before they call the check.
    importlib.import_module("op_test").get_numeric_gradient = returning(np.zeros(1))
    importlib.import_module("testsuite").create_op = returning(None)
    names = list(HARNESSES)[: 1 + is_xpu]
    classes = [getattr(importlib.import_module(module), HARNESSES[module]) for module in names]
    for cls in classes:
        for name, method in list(vars(cls).items()):
            if name in CHECKS:
                setattr(cls, name, recorder(inspect.signature(method), tree, output))
            elif name.startswith(("check_output", "check_inplace")):
                setattr(cls, name, returning(None))
    return classes[0]


def recorder(signature: inspect.Signature, tree: Path, output: IO[str]) -> Callable[..., None]:
    def names(value: Any) -> Any:
        if isinstance(value, (list, tuple, set, frozenset)):
            return sorted(map(str, value))
        return value if value is None or isinstance(value, str) else type(value).__name__

    def record(test: Any, *args: Any, **kwargs: Any) -> None:
        arguments = signature.bind_partial(test, *args).arguments | kwargs
        with contextlib.suppress(AttributeError):
            test._check_grad_helper()  # which infers the dtype, unless the test has declared a half one
        frames = [each for each in traceback.extract_stack()[::-1] if Path(each.filename).is_relative_to(tree / "test")]
        row = {
            "stack": [f"{Path(each.filename).relative_to(tree)}:{each.lineno}" for each in frames],
            "op_type": getattr(test, "op_type", None),
            "inputs": sorted(getattr(test, "inputs", ())),
            "checked": names(arguments.get("inputs_to_check")),
            "no_grad_set": names(arguments.get("no_grad_set")),
            "bfloat16": bool(test.is_bfloat16_op()),
        }
        print(json.dumps(row), file=output, flush=True)

    return record


def op_tests(suite: unittest.TestSuite, op_test: type) -> Iterator[unittest.TestCase]:
    """Less those that only check outputs, whose `setUp` would take half of the time."""
    for each in suite:
        if isinstance(each, unittest.TestSuite):
            yield from op_tests(each, op_test)
        elif isinstance(each, op_test):
            name = each.id().rpartition(".")[2]
            code = getattr(getattr(each, name, None), "__code__", None)
            if "output" not in name or code is None or any("grad" in word for word in code.co_names):
                yield each


def run_file(path: Path, tree: Path, has_devices: bool, output: IO[str]) -> None:
    folders = path.parent, tree / "test/legacy_test", tree / "test", tree / "test/deprecated/legacy_test"
    sys.path[:0] = map(str, folders)
    sys.path += map(str, sorted(each for each in (tree / "test").iterdir() if each.is_dir()))
    np.random.seed(0)
    pretend_devices(has_devices)
    lift_skips()
    op_test = replace_checks(tree, "xpu" in path.relative_to(tree).parts, output)
    suite = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(path.stem))
    unittest.TestSuite(op_tests(suite, op_test)).run(unittest.TestResult())


def in_a_child(work: Callable[[], None], seconds: int) -> str | None:
    """Why the work did not finish, if it did not. Forking spares each file the import of Paddle."""
    with tempfile.TemporaryDirectory() as scratch:
        error = Path(scratch, "error")
        if not (child := os.fork()):
            try:
                os.chdir(scratch)
                for descriptor in (1, 2):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
                signal.alarm(seconds)
                work()
            except BaseException as raised:
                error.write_text(repr(raised)[:200])
            finally:
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status:
            return signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return error.read_text() if error.exists() else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tree", type=Path, help="a checkout of Paddle")
    parser.add_argument("--match", default="", help="only the files whose paths match this regular expression")
    parser.add_argument("--timeout", type=int, default=300, help="seconds for each run of a file")
    options = parser.parse_args()
    tree, seen = options.tree.resolve(), set()
    sys.dont_write_bytecode = True
    if not (paths := [each for each in files_that_may_check(tree / "test") if re.search(options.match, str(each))]):
        parser.error(f"no test in {tree / 'test'} checks a gradient")
    for path in paths:
        for has_devices in (True, False):
            with tempfile.TemporaryFile("w+") as rows:
                if problem := in_a_child(partial(run_file, path, tree, has_devices, rows), options.timeout):
                    devices = "with" if has_devices else "without"
                    print(f"{path.relative_to(tree)}, {devices} devices: {problem}", file=sys.stderr)
                rows.seek(0)
                new = [row for row in dict.fromkeys(rows) if row not in seen]
            seen.update(new)
            print(*new, sep="", end="", flush=True)
    print(f"{len(seen):,} distinct calls in {len(paths):,} files.", file=sys.stderr)


if __name__ == "__main__":
    main()
