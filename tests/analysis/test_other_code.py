"""Code that cannot lead to an op test's check is not evaluated, and gives no finding."""

import random

import pytest
from conftest import EXCLUDES_Y, op_test

from no_grad_lint.analysis.analyzer.file import analyze
from no_grad_lint.analysis.interpreter.budget import BUDGET, STEPS_PER_FILE
from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.project.policy import Options
from no_grad_lint.survey.gather import Surveyor

# What libraries do that is no sign of a gradient check.
HABITS = {
    "minimize": "def fit(optimizer, kind, frozen):\n    getattr(optimizer, kind).minimize(1, no_grad_set=frozen)\n",
    "import_module": "import importlib\ndef plugin(name):\n    return importlib.import_module(name)\n",
    "a computed method": "def validate(model, kind):\n    getattr(model, 'check_' + kind)()\n",
    "scipy's check_grad": "import scipy\ndef slope(f, g, x):\n    scipy.check_grad(f, g, x, direction='all')\n",
    "a longer name": "def _check_grad_type(grad): pass\n",
    "an op type": "class Node:\n    def __init__(self, kind):\n        self.op_type = kind\n",
    "exec": "def configure(text):\n    exec(text)\n",
    "an example in a string": f"HELP = {op_test(EXCLUDES_Y)!r}\n",
    "the whitelist's path": "PATH = 'white_list/no_grad_set_white_list.py'\n",
    "another OpTest": "import chainer\nclass OpTest(chainer.FunctionTest): pass\n",
}
PLAIN_TEST = "import unittest\nimport lib\nclass TestLib(unittest.TestCase):\n    def test_it(self): lib.run(self)\n"


def library(size, first=""):
    """A package whose modules import each other."""
    module = "import lib\ndef f(x):\n    return lib.m0.f(x)\n"
    files = {f"lib/m{number}.py": module for number in range(size)}
    files["lib/m0.py"] += first
    return files | {"lib/__init__.py": "".join(f"from . import m{number}\n" for number in range(size))}


def files_that_matter(interest):
    surveyor = Surveyor(Options(use_cache=False))
    found = surveyor.discover(["."]).files
    return [path for path, policy in found.items() if surveyor.triage(policy).matters(path, interest)]


def steps_of(project, name):
    surveyor = Surveyor(Options(use_cache=False))
    ((path, policy),) = surveyor.discover([name]).files.items()
    triage = surveyor.triage(policy)
    facts = analyze(path, triage.resolver, (), (), policy.pytest_names, True, triage.libraries_of(path))
    assert facts.classes
    return STEPS_PER_FILE - BUDGET.left


@pytest.mark.parametrize("seed", range(20))
def test_no_mix_of_a_librarys_habits_makes_a_file_matter(project, seed):
    habits = random.Random(seed).sample(sorted(HABITS), 4)
    modules = {f"lib/m{number}.py": HABITS[habit] for number, habit in enumerate(habits)}
    project.write({".git/HEAD": "", **library(4), **modules, "conftest.py": "import lib", "test_a.py": PLAIN_TEST})
    assert files_that_matter(Interest.TESTS) == []


def test_a_loader_in_a_test_without_an_op_does_not_matter(project):
    project.write({"test_a.py": HABITS["import_module"] + "class TestA(plugin('a').Base): pass\n"})
    assert files_that_matter(Interest.TESTS) == []


def test_a_harness_without_gradient_checks_is_another_projects(project):
    harness = "import unittest\nclass OpTest(unittest.TestCase):\n    def check_outputs(self): pass\n"
    test = "from op_test import OpTest\nclass TestA(OpTest):\n    def test_it(self): exec(self.text)\n"
    project.write({"op_test.py": harness, "test_a.py": test})
    assert files_that_matter(Interest.TESTS) == []


@pytest.mark.parametrize("habit", ["minimize", "import_module", "a computed method"])
@pytest.mark.parametrize("importer", ["test_a.py", "conftest.py", "helper.py"])
@pytest.mark.parametrize("call", [EXCLUDES_Y, 'self.check_grad(["X"], "Out", vendor.frozen())'], ids=["known", "not"])
def test_steps_do_not_grow_with_a_library_that_is_merely_imported(project, habit, importer, call):
    files = {".git/HEAD": "", "test_a.py": "import helper, vendor\n" + op_test(call), "helper.py": ""}
    files[importer] = "import lib\n" + files.get(importer, "")
    steps = [steps_of(project.write(files | library(size, HABITS[habit])), "test_a.py") for size in (3, 30, 300)]
    assert steps[0] >= steps[1] == steps[2]


def test_nor_with_one_that_only_computes_the_expected_outputs(project):
    test = "import lib\n" + op_test("self.outputs = {'Out': lib.m1.f(3)}", EXCLUDES_Y)
    steps = [steps_of(project.write({"test_a.py": test} | library(size)), "test_a.py") for size in (30, 300)]
    assert steps[0] == steps[1]


@pytest.mark.parametrize(
    ("code", "lines", "codes"),
    [
        ("FROZEN = {'Y'}", ['self.check_grad(["X"], "Out", lib.m0.FROZEN)'], ["NG001"]),
        ("FROZEN = None", ['self.check_grad(["X"], "Out", lib.m0.FROZEN)'], []),
        ("def run(test, *args): test.check_grad(*args)", ['lib.m0.run(self, ["X"], "Out", {"Y"})'], ["NG001"]),
        ("import config\nconfig.FROZEN = {'Y'}", ['self.check_grad(["X"], "Out", config.FROZEN)'], ["NG001"]),
    ],
    ids=["a set", "None", "a check", "another module's variable"],
)
def test_a_library_is_evaluated_where_a_finding_depends_on_it(project, code, lines, codes):
    files = {"test_a.py": "import config\nimport lib\n" + op_test(*lines), "config.py": "FROZEN = None"}
    assert project.write(files | library(30, code)).codes("test_a.py") == codes


def test_so_is_one_that_a_conftest_hands_the_harness_to(project):
    freeze = "def freeze(cls):\n    real = cls.check_grad\n    cls.check_grad = lambda t, a, b: real(t, a, b, {'Y'})\n"
    conftest = "import lib\nfrom op_test import OpTest\nlib.m0.freeze(OpTest)\n"
    project.write({"conftest.py": conftest, "test_a.py": op_test()} | library(30, freeze))
    assert "NG001" in project.codes("test_a.py")


def test_a_base_from_a_module_whose_name_is_computed(project):
    heir = "import importlib\nOP = 'a'\nclass TestB(importlib.import_module(f'test_{OP}_op').TestOp): frozen = {'Y'}\n"
    base = op_test('self.check_grad(["X"], "Out", self.frozen)') + "    frozen = None\n"
    assert project.write({"test_a_op.py": base, "test_b.py": heir}).codes("test_b.py") == ["NG001"]


def test_a_fixture_is_heeded_though_its_module_imports_a_library(project):
    fixture = "import lib, pytest\n@pytest.fixture(autouse=True)\ndef freeze(request): request.cls.frozen = {'Y'}\n"
    test = op_test('self.check_grad(["X"], "Out", self.frozen)') + "    frozen = None\n"
    project.write({"conftest.py": "from fixtures import *", "fixtures.py": fixture, "test_a.py": test} | library(30))
    assert project.codes("test_a.py") == ["NG008"]


def test_a_library_that_gains_an_op_test_is_not_hidden_by_the_cache(project):
    project.write({"test_a.py": "import lib\n" + op_test('self.check_grad(["X"], "Out", None)')} | library(30))
    assert project.codes("test_a.py") == []
    patch = "from op_test import OpTest\nreal = OpTest.check_grad\n"
    patch += "OpTest.check_grad = lambda self, a, b, c=None: real(self, a, b, {'Y'})\n"
    assert "NG001" in project.write({"lib/m7.py": patch}).codes("test_a.py")


SOLVER = """\
from some_library.testing import NumericTest
class TestSolver(NumericTest):
    def test_slope(self):
        self.check_grad({})
"""


@pytest.mark.parametrize("beside", ["", op_test()], ids=["alone", "beside an op test"])
@pytest.mark.parametrize("arguments", ["lambda x: x, [1.0], 1e-6", "self.f, self.g, self.x", "*self.case"])
def test_another_librarys_check_grad(project, beside, arguments):
    assert project.write({"test_a.py": beside + SOLVER.format(arguments)}).codes(".") == []


@pytest.mark.parametrize(
    "arguments",
    [
        '["X"], "Out", self.frozen',
        "self.a, self.b, no_grad_set=self.frozen",
        "list(self.inputs), self.out, set(self.frozen)",
        "inputs_to_check=self.a, **self.options",
    ],
)
def test_the_same_call_with_something_of_an_op_test(project, arguments):
    assert set(project.write({"test_a.py": SOLVER.format(arguments)}).codes(".")) == {"NG008"}


LOOP = "for _ in range(900):\n    self.name = 'a'\n    "
HEAVY = {
    "escapes": LOOP + "vendor.run(self, TABLE)",
    "containers": LOOP + "list(zip(TABLE, TABLE))",
    "branches": LOOP + "if vendor.flag: self.size = _",
}


@pytest.mark.parametrize("work", HEAVY.values(), ids=HEAVY)
def test_a_file_that_uses_up_its_steps_is_reported(project, monkeypatch, work):
    monkeypatch.setattr("no_grad_lint.analysis.interpreter.budget.STEPS_PER_FILE", 50_000)
    source = "import vendor\nTABLE = [[] for _ in range(100)]\n" + op_test(*work.split("\n"), EXCLUDES_Y)
    (finding,) = project.write({"test_a.py": source + "class TestAgain(TestOp): pass\n"}).findings(".")
    assert finding["code"] == "NG009" and "the limit of 8,000,000 steps" in finding["message"]


def test_imports_are_charged_to_the_importer(project, monkeypatch):
    monkeypatch.setattr("no_grad_lint.analysis.interpreter.budget.STEPS_PER_FILE", 50_000)
    files = {"test_a.py": "import helper\n" + op_test(EXCLUDES_Y), "helper.py": "def f():\n" + "    x = 1\n" * 5000}
    assert project.write(files).codes("test_a.py") == ["NG009"]
