"""What version 0.1.0 promised still holds. `fixtures/released.json` is `interface()` of that version."""

import json
import re

import pytest
from conftest import EXCLUDES_Y, FIXTURES, ROOT, WHITELIST, op_test

from no_grad_lint.check import check
from no_grad_lint.model.errors import LintError
from no_grad_lint.project.policy import Options

CONFIG = """\
    [tool.no-grad-lint]
    whitelist = "white_list/no_grad_set_white_list.py"
    approvers = ["@a-login", 1234567, "org/team"]
    required-approvals = 2
    exclude = ["./old/", "!old/test_kept.py"]
    import-roots = ["tests"]
    select = ["NG001", "unknown-input", "ng005", "NG008", "NG009", "NG010"]
    ignore = ["unresolved"]
    strict = true
    exempt-bfloat16 = false
    harness-classes = ["Own"]
    op-definitions = "tests"
    """
STORED_WHITELIST = """\
    from __future__ import annotations
    VERSION = 7
    NO_CHECK_LIST: tuple = ("kron", "lo" "ng")
    NEED_TO_FIX_OP_LIST = ["idle"] + list({"mul"})
    NEED_TO_FIX_OP_LIST += ["old"]
    """
CRASHES = """\
    import os
    import numpy as np
    from op_test import OpTest
    class TestCrash(OpTest):
        def setUp(self):
            self.op_type, self.inputs = "crash", {"X": np.ones(2), "Y": np.ones(2)}
        def forward(self, inputs):
            return inputs["X"] + inputs["Y"]
        def backward(self, wanted):
            return self.inputs if "Y" in wanted else os._exit(3)
        def test_grad(self):
            self.check_grad(["X", "Y"], "Out")
    """
SECOND_ORDER = """\
    import unittest, gradient_checker, paddle
    class TestGrad(unittest.TestCase):
        def test_grad(self):
            x = paddle.static.data("x", [2])
            gradient_checker.double_grad_check([x], paddle.tanh(x))
    """
IGNORED = 'self.check_grad(["X"], "Out", {"Y", "Z"})  # no-grad-lint: ignore[gradient-never-checked, NG004]'


@pytest.fixture
def stored(repository):
    """A change that fills every list of every report."""
    repository.git("checkout", "-q", "main")
    harness = (ROOT / "examples/op_test.py").read_text().replace("no_grad_set_white_list.NOT_CHECK_OP_LIST + ", "")
    repository.write({"tests/op_test.py": harness})
    repository.commit({"pyproject.toml": CONFIG, WHITELIST: STORED_WHITELIST, "tests/test_gone.py": op_test(op="gone")})
    repository.commit({"tests/test_old.py": op_test(EXCLUDES_Y, op="old")})
    repository.git("checkout", "-q", "-B", "change")
    repository.git("rm", "-q", "tests/test_gone.py", "tests/test_old.py")
    (repository.path / "tests/test_link.py").symlink_to("nowhere.py")
    return repository.write(
        {
            WHITELIST: STORED_WHITELIST.replace('"old"', '"new"'),
            "old/test_left_out.py": op_test(EXCLUDES_Y, op="left"),
            "old/test_kept.py": op_test(EXCLUDES_Y, op="kept"),
            "tests/test_new.py": op_test(EXCLUDES_Y, 'self.check_grad(["X"], "Out", set())', op="new"),
            "tests/test_long.py": op_test(IGNORED, op="long", check_all=False),
            "tests/test_broken.py": op_test(EXCLUDES_Y) + "(",
            "tests/test_second.py": SECOND_ORDER,
            "tests/test_crash.py": CRASHES,
        }
    )


def keys(value, path=""):
    """Each key's path, with the type of each value that is not null."""
    if isinstance(value, dict):
        return {found for key, each in value.items() for found in (f"{path}.{key}", *keys(each, f"{path}.{key}"))}
    if isinstance(value, list):
        return {found for each in value for found in keys(each, f"{path}[]")}
    return set() if value is None else {f"{path}: {type(value).__name__}"}


def interface(run):
    arguments = {
        "check": [".", "--show-exempt"],
        "review": ["--base", "main"],
        "audit": [".", "--all"],
        "probe": ["tests/test_crash.py"],
    }
    found = {"rules": re.findall(r"NG\d+ +\S+ +\w+", re.sub(" +", " ", run("explain").out))}
    for command, args in arguments.items():
        usage, ran = run(command, "--help").out, run(command, *args, "--format", "json")
        formats = re.search(r"--format \[(.*?)\]", usage)[1].split("|")
        flags = [*re.findall(r"(?<![\w-])--?[a-z][\w-]*", usage), *(f"--format {each}" for each in formats)]
        leaves = {each for each in keys(ran.json) if ": " in each}
        bare = {each for each in keys(ran.json) if not any(leaf.startswith(each) for leaf in leaves)}
        found[command] = sorted({*flags, *leaves, *bare, f"exit status {ran.status}"})
    return found


def test_commands_flags_rules_and_json_keys(stored):
    now = interface(stored.run)
    released = json.loads((FIXTURES / "released.json").read_text())
    released["rules"].remove("NG008 unresolved warning")  # the changelog has the upgrade step
    released["rules"].append("NG008 unresolved error")
    assert {name: sorted(set(items) - set(now[name])) for name, items in released.items()} == {
        name: [] for name in released
    }


def test_a_stored_config_whitelist_and_ignore_comment(stored):
    report = stored.run(".", "--format", "json").json
    assert [(each["code"], each["path"]) for each in report["findings"]] == [
        ("NG001", "old/test_kept.py"),
        ("NG009", "tests/test_broken.py"),
    ]
    assert report["guidance"][0]["approvers"] == ["a-login", "1234567", "@org/team"]
    assert (report["guidance"][0]["list"], report["whitelist"]["version"]) == ("NO_CHECK_LIST", "7+c3547c41")


def test_the_python_api(stored, tmp_path):
    options = Options(
        whitelist=WHITELIST,
        config="pyproject.toml",
        cache_dir=str(tmp_path),
        select=["NG001"],
        ignore=[],
        exclude=["test_left_out.py"],
        strict=False,
        use_cache=True,
        jobs=1,
    )
    result = check(["old"], options)
    (each,) = result.findings
    assert (each.rule.code, each.severity, each.op_type, result.failed) == ("NG001", "error", "kept", True)
    assert (each.span.path, each.span.line) == (str(stored.path / "old/test_kept.py"), 11)
    assert each.message == "`no_grad_set` must be None: `kept` is not on the whitelist"
    with pytest.raises(LintError):
        check(["missing"])
