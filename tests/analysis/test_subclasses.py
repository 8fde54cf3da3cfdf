"""Classes that inherit the same tests are each evaluated with their own attributes."""

from conftest import op_test

from no_grad_lint.analysis.analyzer.file import analyze
from no_grad_lint.analysis.triage.files import Libraries
from no_grad_lint.model.naming import PytestNames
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
        str(project.path / "test_a.py"),
        Resolver(FileSystem(), str(project.path)),
        (),
        (),
        PytestNames(),
        True,
        Libraries(),
    )


def test_each_subclass_has_the_dtype_that_its_own_attributes_give(project):
    dtypes = {cls.name: cls.checks[0].setting.dtype for cls in facts_of(project, FAMILY).classes}
    assert dtypes == {"Base": "float32", "Wide": "float32", "Half": "float16", "Brain": "bfloat16"}


def test_what_a_property_gives_one_test_is_not_remembered_for_the_next(project):
    text = op_test('self.check_grad(["X"], "Out", {"Y"})') + (
        "    @property\n    def output_dtype(self):\n"
        '        return np.uint16 if self._testMethodName == "test_all" else None\n'
    )
    assert [(x.test, x.bfloat16) for x in facts_of(project, text).classes[0].checks] == [
        ("test_all", True),
        ("test_it", False),
    ]


def test_a_skipped_class_does_not_affect_its_siblings(project):
    text = f"import unittest\n{FAMILY}@unittest.skip('slow')\nclass Skipped(Base): pass\n"
    obstacles = {cls.name: cls.checks[0].setting.obstacle for cls in facts_of(project, text).classes}
    assert (obstacles["Wide"], obstacles["Skipped"].text) == (None, "`Skipped` is skipped")


def test_a_subclass_that_differs_only_in_where_it_names_the_op_keeps_its_own_place(project):
    text = FAMILY + 'class Again(Base):\n    def setUp(self):\n        super().setUp()\n        self.op_type = "lerp"\n'
    lines = {cls.name: cls.checks[0].op_origin.line for cls in facts_of(project, text).classes}
    assert (lines["Base"], lines["Wide"], lines["Again"]) == (7, 7, 20)


def test_arange_takes_its_dtype_by_position_too(project):
    text = FAMILY.replace("np.ones(self.shape, self.kind)", "np.arange(0, 6, 1, self.kind)")
    dtypes = {cls.name: cls.checks[0].setting.dtype for cls in facts_of(project, text).classes}
    assert (dtypes["Base"], dtypes["Half"]) == ("float32", "float16")
