"""Classes whose tests are alike share one evaluation of them. `fixtures/shapes/families.txt` has those that are not."""

import pytest
from conftest import op_test

from no_grad_lint.analysis.analyzer.file import analyze
from no_grad_lint.analysis.frameworks.runner import Runner
from no_grad_lint.analysis.interpreter.values import Instance
from no_grad_lint.model.naming import PytestNames
from no_grad_lint.paddle.harness import TEST_ATTRIBUTES
from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.imports import Resolver

FAMILY = """
import numpy as np
from op_test import OpTest
class Base(OpTest):
    shape, kind, attrs = (2, 3), "float32", {"axis": 0}
    def setUp(self):
        self.op_type = "lerp"
        self.inputs = {"X": np.ones(self.shape, self.kind), "Y": np.ones(self.shape, self.kind)}
    def test_grad(self):
        self.check_grad(["X"], "Out", {"Y"})
class Wide(Base):
    shape, attrs = (2, 30), {"axis": 1}
class Half(Base):
    kind = "float16"
class Brain(Base):
    attrs = {"axis": 0, "mkldnn_data_type": "bfloat16"}
"""


def facts_of(project, text):
    project.write({"test_a.py": text})
    return analyze(
        str(project.path / "test_a.py"), Resolver(FileSystem(), str(project.path)), (), (), PytestNames(), True
    )


def test_only_classes_that_differ_in_nothing_that_is_read_share_their_checks(project):
    checks = {cls.name: cls.checks[0] for cls in facts_of(project, FAMILY).classes}
    assert checks["Wide"] is checks["Base"]
    assert [checks[name].setting.dtype for name in ("Base", "Half", "Brain")] == ["float32", "float16", "bfloat16"]


@pytest.mark.parametrize(
    "call",
    [
        'self.check_grad(["X"], "Out", {"Y"})',
        'self.check_grad_with_place(paddle.CPUPlace(), ["X"], "Out")',
        "self.check_output()",
        'self.try_call_once("float32"); self.is_bfloat16_op(); self._check_grad_helper()',
    ],
)
def test_the_table_lists_all_that_the_harness_reads_off_a_test(project, monkeypatch, call):
    read, run_each = set(), Runner._run_each

    class Watched(dict):
        def get(self, name, default=None):
            read.add(name)
            return super().get(name, default)

    def watching(runner, test, *rest):
        assert type(test) is Instance
        test.data = Watched(test.data)
        return run_each(runner, test, *rest)

    monkeypatch.setattr(Runner, "_run_each", watching)
    facts_of(project, op_test(call, check_all=False))
    assert "dtype" in read
    assert {name for name in read if f".{name}(" not in call} <= {*TEST_ATTRIBUTES, "attrs", "test_all", "test_it"}


def test_what_a_property_gives_one_test_is_not_remembered_for_the_next(project):
    text = op_test('self.check_grad(["X"], "Out", {"Y"})') + (
        "    @property\n    def output_dtype(self):\n"
        '        return np.uint16 if self._testMethodName == "test_all" else None\n'
    )
    assert [(x.test, x.bfloat16) for x in facts_of(project, text).classes[0].checks] == [
        ("test_all", True),
        ("test_it", False),
    ]


def test_a_skipped_class_does_not_share_the_checks_of_one_that_runs(project):
    text = f"import unittest\n{FAMILY}@unittest.skip('slow')\nclass Skipped(Base): pass\n"
    obstacles = {cls.name: cls.checks[0].setting.obstacle for cls in facts_of(project, text).classes}
    assert (obstacles["Wide"], obstacles["Skipped"].text) == (None, "`Skipped` is skipped")
