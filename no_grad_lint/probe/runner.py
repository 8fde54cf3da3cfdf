"""Runs one test at a time in the user's Python. A script: it uses the standard library alone, of Python 3.8 on.

It reads a job as a line of JSON, forks, and answers with a line of JSON. Forking after `import paddle` saves
that import for each run. When its standard input closes, it kills the running test and exits.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import inspect
import json
import os
import select
import signal
import sys
import tempfile
import time
import traceback
import types
import unittest
from collections.abc import Callable
from typing import Any

# Checks of composite ops and compilers: they are slow, and they do not run the gradient kernel.
SWITCHED_OFF = ("check_prim", "check_prim_pir", "check_cinn", "check_auto_parallel")
NOT_REPEATED = ("self", "place", "inputs_to_check", "output_names", "no_grad_set", *SWITCHED_OFF)


class Loaded(BaseException):
    """Stops a test file where it calls `unittest.main()`."""


class Trial:
    """One run of some tests of one class, with the harness's checks altered as the job asks."""

    def __init__(self, job: dict[str, Any]) -> None:
        self.job = job
        self.state: dict[str, Any] = {"checks": 0}
        self.depth = 0
        self.mismatch: BaseException | None = None

    def note(self, **news: Any) -> None:
        """On disk at once, as the next step may crash."""
        self.state.update(news)
        with open(self.job["result"] + ".tmp", "w") as file:
            json.dump(self.state, file)
        os.replace(self.job["result"] + ".tmp", self.job["result"])

    def run(self) -> None:
        try:
            self.run_tests()
        except unittest.SkipTest as skip:
            self.note(outcome="skipped", detail=str(skip))
        except BaseException as error:
            missing = getattr(error, "name", None) if isinstance(error, ModuleNotFoundError) else None
            self.note(outcome="error", detail=describe(error), missing=missing)

    def run_tests(self) -> None:
        module = self.load_module()
        cls = self.find_class(module)
        self.lift_whitelist()
        self.alter_harness(cls)
        names = [
            name
            for name in unittest.TestLoader().getTestCaseNames(cls)
            if any(
                name == test or (not callable(getattr(cls, test, None)) and name.startswith(test))
                for test in self.job["tests"]
            )
        ]
        if not getattr(cls, "__unittest_skip__", False):
            getattr(module, "setUpModule", lambda: None)()
            cls.setUpClass()  # and no `tearDownClass`: it would miss the tests that are left out
        result = Result(self)
        for name in names:
            cls(name).run(result)
        if "outcome" in self.state:
            return
        if self.state["checks"]:
            self.note(outcome="ok", detail="")
        else:
            self.note(
                outcome="skipped",
                detail=result.skipped[0][1] if result.skipped else "no gradient check runs on this device",
            )

    def load_module(self) -> types.ModuleType:
        """As a script, since tests often call `paddle.enable_static()` just before `unittest.main()`."""

        def stop(*args: Any, **keywords: Any) -> None:
            raise Loaded

        path = self.job["path"]
        sys.path[:0], sys.argv = self.job["import_path"], [path]
        for owner, name in ((unittest, "main"), (unittest.TextTestRunner, "run")):
            setattr(owner, name, stop)
        module = types.ModuleType("__main__")
        module.__file__, module.__package__ = path, self.job["package"]
        sys.modules["__no_grad_lint_runner__"], sys.modules["__main__"] = sys.modules["__main__"], module
        with open(path, "rb") as file, contextlib.suppress(Loaded):
            exec(compile(file.read(), path, "exec", dont_inherit=True), vars(module))
        return module

    def find_class(self, module: types.ModuleType) -> Any:
        """Factories add a suffix that only the run knows, such as a dtype."""
        wanted = self.job["class"]
        for name in (wanted, *(name for name in vars(module) if name.startswith(wanted.rstrip("_") + "_"))):
            if isinstance(found := vars(module).get(name), type):
                return found
        raise unittest.SkipTest(f"the class {wanted} is not made on this device")

    def lift_whitelist(self) -> None:
        for name, module in list(sys.modules.items()):
            if name.rpartition(".")[2] in self.job["whitelist_modules"]:
                for list_name in self.job["lists"]:
                    entries = getattr(module, list_name, None)
                    if isinstance(entries, list):
                        entries.append(self.job["op_type"])  # in place, for `from ... import`
                    elif entries is not None:
                        setattr(module, list_name, [*entries, self.job["op_type"]])

    def alter_harness(self, cls: type) -> None:
        for base in cls.__mro__:
            for name in self.job["checks"] if base.__name__ in self.job["harness_classes"] else ():
                if hasattr(base, name):
                    setattr(base, name, self.intercept(name, getattr(base, name)))

    def intercept(self, name: str, check: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(check)
        def altered(test: Any, *args: Any, **keywords: Any) -> Any:
            if self.depth:  # one check calls another
                return check(test, *args, **keywords)
            arguments = dict(zip(parameter_names(check, self.job["checks"][name]), args))  # noqa: B905
            arguments.update(keywords)
            has_no_place = name == "check_grad" and getattr(test, "_get_places", lambda: True)() == []
            if has_no_place or not self.alter(test, arguments):
                return None
            if "outcome" not in self.state:
                self.note(checks=self.state["checks"] + 1, call=printable(arguments))
            leading = [arguments.pop(each) for each in self.job["checks"][name][:-1]]
            self.depth += 1
            try:
                return check(test, *leading, **arguments)
            except unittest.SkipTest:
                self.note(checks=self.state["checks"] - 1)
                raise
            except AssertionError as error:
                self.mismatch = error  # the test may be expecting it
                raise
            finally:
                self.depth -= 1

        return altered

    def alter(self, test: Any, arguments: dict[str, Any]) -> bool:
        """Change a check's arguments in place. False if this check is not the one to run."""
        if getattr(test, "op_type", None) != self.job["op_type"] or arguments.get("only_check_prim"):
            return False
        arguments.update({name: False for name in SWITCHED_OFF if name in arguments})
        name, action = self.job["input"], self.job["action"]
        if name is None:
            return True
        checked, excluded = list(arguments["inputs_to_check"]), set(arguments.get("no_grad_set") or ())
        expected = arguments.get("user_defined_grads")
        if action == "exclude" and name not in excluded and set(checked) - {name}:
            if expected and name in checked:
                expected = [each for index, each in enumerate(expected) if index != checked.index(name)]
            checked, excluded = [each for each in checked if each != name], excluded | {name}
        elif action == "check" and name in excluded and name not in checked:
            checked, excluded, expected = [*checked, name], excluded - {name}, None
            if arguments.get("user_defined_grad_outputs") is not None:  # numeric gradients know nothing of these
                arguments["user_defined_grad_outputs"] = None
        else:
            return False
        arguments.update(inputs_to_check=checked, no_grad_set=excluded or None)
        if "user_defined_grads" in arguments:
            arguments["user_defined_grads"] = expected
        return True


class Result(unittest.TestResult):
    def __init__(self, trial: Trial) -> None:
        super().__init__()
        self.trial = trial

    def addError(self, test: Any, err: Any) -> None:
        if "outcome" not in self.trial.state:
            outcome, detail = "error", describe(err[1])
            if err[1] is self.trial.mismatch:  # or a refusal, from a harness that keeps its own copy of the whitelist
                outcome = "skipped" if "no_grad_set" in detail else "wrong-gradient"
            self.trial.note(outcome=outcome, detail=detail)

    addFailure = addError

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err is not None:
            self.addError(test, err)


def parameter_names(check: Callable[..., Any], leading: list[str]) -> list[str]:
    """The names of the positional parameters after `self`; the usual ones stand for the first."""
    parameters = list(inspect.signature(check).parameters.values())[1:]
    return [*leading, *[each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD][len(leading) :]]


def printable(arguments: dict[str, Any]) -> dict[str, Any]:
    """What a regression test needs of a call: the literals, and the names of the arguments that are none."""
    literals, others = {}, []
    for name, value in arguments.items():
        if name not in NOT_REPEATED and value is not None:
            try:
                ast.literal_eval(repr(value))
                literals[name] = repr(value)
            except (SyntaxError, ValueError):
                others.append(name)
    return {
        "checked": list(map(str, arguments.get("inputs_to_check", ()))),
        "outputs": repr(arguments.get("output_names")),
        "excluded": sorted(map(str, arguments.get("no_grad_set") or ())),
        "literals": literals,
        "others": others,
    }


def describe(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(type(error), error))[:20_000]


def run_forked(job: dict[str, Any]) -> dict[str, Any]:
    child = os.fork()
    if child == 0:
        try:
            become_trial(job)
        finally:
            os._exit(0)
    try:
        deadline = time.monotonic() + job["timeout"]
        while time.monotonic() < deadline:
            finished, status = os.waitpid(child, os.WNOHANG)
            if finished:
                return {"signal": os.WTERMSIG(status)} if os.WIFSIGNALED(status) else {"status": os.WEXITSTATUS(status)}
            if select.select([sys.stdin], [], [], 0.01)[0]:  # nothing is sent during a run, so the parent is gone
                sys.exit(1)
        return {"timeout": True}
    finally:
        with contextlib.suppress(OSError):
            os.killpg(child, signal.SIGKILL)  # and whatever the test started
        with contextlib.suppress(OSError):
            if os.waitpid(child, os.WNOHANG)[0] == 0:
                os.kill(child, signal.SIGKILL)  # it may not have had its own group yet
                os.waitpid(child, 0)


def become_trial(job: dict[str, Any]) -> None:
    os.setpgid(0, 0)
    os.chdir(job["folder"])
    os.environ["TMPDIR"] = tempfile.tempdir = job["folder"]
    log = os.open(job["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (log, 1), (log, 2)):
        os.dup2(source, target)
    sys.pycache_prefix = job["bytecode"]  # no file is added to the user's tree
    Trial(job).run()


def preload_paddle() -> None:
    """A device's driver does not survive a fork, so with one the script starts again and leaves Paddle to each run."""
    try:
        paddle = importlib.import_module("paddle")
        is_safe = paddle.get_device() == "cpu" and not paddle.is_compiled_with_cuda()
    except Exception:  # a test that needs it will say so
        is_safe = False
    if not is_safe:
        os.execv(sys.executable, [sys.executable, *sys.argv, "--no-preload"])


def main() -> None:
    import resource

    if sys.path and os.path.abspath(sys.path[0]) == os.path.dirname(os.path.abspath(__file__)):
        del sys.path[0]  # the modules beside this one must not shadow the user's
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    answers = int(sys.argv[1])
    if sys.platform == "linux" and "--no-preload" not in sys.argv:
        preload_paddle()
    os.set_inheritable(answers, False)
    for line in iter(sys.stdin.readline, ""):
        os.write(answers, json.dumps(run_forked(json.loads(line))).encode() + b"\n")


if __name__ == "__main__":
    main()
