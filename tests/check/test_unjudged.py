"""No set passes that could not be judged: NG008 is an error wherever a test that may run may pass one."""

import subprocess
import sys

import pytest
from conftest import EXCLUDES_Y, HEADER, op_test
from reviewing import on_main, rest, review

UNKNOWN = 'self.check_grad(["X"], "Out", no_grad_set=vendor.frozen())'
SILENCED = UNKNOWN + "  # no-grad-lint: ignore[NG008]"
IMPORTS = "import unittest, pytest, vendor\n"


def verdicts(project, files):
    return [(each["code"], each["severity"]) for each in project.write(files).findings(".")]


def decorated(decorator, call=UNKNOWN):
    return IMPORTS + op_test(call).replace("    def test_it", f"    {decorator}\n    def test_it")


@pytest.mark.parametrize(
    "source",
    [
        IMPORTS + op_test(UNKNOWN),
        IMPORTS + op_test("if vendor.is_old():", "    " + EXCLUDES_Y),
        IMPORTS + op_test('vendor.retry(self.check_grad)(["X"], "Out", {"Y"})', check_all=False),
        op_test(EXCLUDES_Y).replace("from op_test import", "from vendor import Base as"),
        decorated("@unittest.skipIf(vendor.is_old(), '')"),
        decorated("@unittest.expectedFailure"),
        decorated("@unittest.skip('')") + "class TestAgain(TestOp):\n    def test_it(self): " + UNKNOWN,
    ],
    ids=["value", "branch", "wrapper", "base", "conditional skip", "expected failure", "another call"],
)
def test_an_error_where_a_test_may_run(project, source):
    assert ("NG008", "error") in verdicts(project, {"test_a.py": source})
    assert project.run(".").status == 1


def test_a_skipped_class_does_not_excuse_its_running_base(project):
    skipped = "@unittest.skip('')\nclass TestA(Mixin, OpTest): pass\nclass TestB(Mixin, OpTest): pass\n"
    source = IMPORTS + op_test(UNKNOWN).replace("TestOp(OpTest)", "Mixin") + skipped
    assert verdicts(project, {"test_a.py": source}) == [("NG008", "error")]


@pytest.mark.parametrize(
    "source",
    [
        decorated("@unittest.skip('')"),
        decorated("@pytest.mark.skip", EXCLUDES_Y),
        decorated("@unittest.skip('')", 'vendor.retry(lambda: self.check_grad(["X"], "Out", {"Y"}))'),
        op_test(EXCLUDES_Y).replace("TestOp(OpTest)", "Mixin"),
        f"def make(parent):\n    class TestOp(parent):\n        def test_it(self): {EXCLUDES_Y}\n",
    ],
    ids=["skip", "pytest's skip", "skipped wrapper", "mixin", "factory"],
)
def test_a_warning_where_no_test_reaches_the_call(project, source):
    assert verdicts(project, {"test_a.py": source}) == [("NG008", "warning")]
    assert project.run(".").status == 0


def test_a_listed_op_may_pass_what_it_likes(project):
    assert verdicts(project, {"test_a.py": IMPORTS + op_test(UNKNOWN, op="mul")}) == []


@pytest.mark.parametrize(
    ("op", "expected"), [("self.op_type = 'lerp'", ["error"]), ("self.op_type = 'mul'", []), ("pass", ["warning"])]
)
def test_a_method_that_is_only_named_like_the_harnesss(project, op, expected):
    source = f"""\
        import unittest
        class TestOwn(unittest.TestCase):
            def check_grad(self, names, output, no_grad_set=None): pass
            def test_it(self):
                {op}
                {EXCLUDES_Y}
        """
    assert [severity for _, severity in verdicts(project, {"test_a.py": source})] == expected


LOADERS = {
    "run_path": "import runpy\nBase = runpy.run_path(PATH)['TestOp']",
    "run_module": "from runpy import run_module\nBase = run_module('test_base').get('TestOp')",
    "spec": "from importlib import util\nspec = util.spec_from_file_location('m', PATH)\n"
    "module = util.module_from_spec(spec)\nspec.loader.exec_module(module)\nBase = module.TestOp",
    "loader": "import importlib.machinery as m\nBase = m.SourceFileLoader('m', PATH).load_module().TestOp",
    "computed name": "import importlib\nBase = getattr(importlib.import_module(PATH[:-3].strip(os.sep)), 'TestOp')",
    "globals": "import runpy\nglobals().update(runpy.run_path(PATH))\nBase = TestOp",
    "sys.modules": "import runpy, sys\nsys.modules['up'] = runpy.run_path(PATH)\nfrom up import TestOp as Base",
    "exec": "exec(open(PATH).read())\nBase = TestOp",
    "helper": "from loading import load\nBase = load(PATH)['TestOp']",
}


@pytest.mark.parametrize("loader", LOADERS.values(), ids=LOADERS)
def test_a_base_that_is_loaded_by_its_path(project, loader):
    child = "class TestLerp(Base):\n    def setUp(self):\n        super().setUp()\n        self.op_type = 'lerp'\n"
    files = {
        "test_base.py": op_test(EXCLUDES_Y, op="mul"),
        "loading.py": "import runpy\ndef load(path): return runpy.run_path(path)\n",
        "test_a.py": f"import os\nPATH = os.path.join(os.path.dirname(__file__), 'test_base.py')\n{loader}\n{child}",
    }
    assert set(verdicts(project, files)) == {("NG008", "error")}
    assert project.run("audit", ".", "--fix").status == 2


def test_a_helper_that_is_loaded_by_its_path(project):
    source = "import runpy\nHELPERS = runpy.run_path('helpers.py')\n" + op_test("HELPERS['freeze'](self)")
    assert verdicts(project, {"test_a.py": source}) == [("NG008", "error")]


@pytest.mark.parametrize(
    "source",
    [
        "for op_type in ['relu']:\n    exec(open(op_type).read())\n",
        "import runpy\nSHAPE = runpy.run_path('shapes.py')['SHAPE']\n" + op_test(),
        "import runpy\nclass Net(runpy.run_path('net.py')['Net']): pass\nclass TestNet: pass",
        "import os, helper\nclass TestA:\n    def test_a(self): eval(os.getenv('shape'))\n",
    ],
    ids=["a tool", "data", "a model's base", "eval beside a helper of the harness"],
)
def test_loading_that_cannot_bear_on_an_op_test(project, source):
    helper = "from op_test import convert_float_to_uint16\nfrom white_list import no_grad_set_white_list\n"
    assert ("NG008", "error") not in verdicts(project, {"test_a.py": source, "helper.py": helper})


DRIVER = f"""{HEADER}class Op(OpTest):
    op_type = "lerp"
class CheckOp:
    def check_frozen(self):
        Op().check_grad(["X"], "Out", no_grad_set={{"Y"}})
"""
SETTINGS = {
    "pytest.ini": "[pytest]\npython_classes = Check\npython_functions =\n    test\n    *_frozen\n",
    ".pytest.ini": "\ufeff[pytest]\r\npython_classes: Check*\r\npython_functions = check_\r\n",
    "tox.ini": "[pytest]\naddopts = -q -o python_classes=Check -o 'python_functions=test check_'\n",
    "setup.cfg": "[tool:pytest]\npython_classes = Check\npython_functions = check_\n",
    "pyproject.toml": "[tool.pytest.ini_options]\npython_classes = ['Check']\npython_functions = 'test check_'\n",
    "pytest.toml": "[pytest]\npython_classes = ['Check']\npython_functions = ['check_']\n",
}


@pytest.mark.parametrize(("name", "text"), SETTINGS.items(), ids=SETTINGS)
def test_the_names_that_pytest_is_told_to_collect(project, name, text):
    assert verdicts(project, {"tests/test_a.py": DRIVER}) == [("NG008", "warning")]
    assert verdicts(project, {name: text}) == [("NG001", "error")]


def test_pytest_agrees_on_what_it_collects(project):
    """It leaves a `TestCase` to unittest's loader, so such a method is unresolved and not a sure violation."""
    harness = "import unittest\nclass OpTest(unittest.TestCase): pass\n"
    source = DRIVER.replace("import paddle\n", "") + f"class TestOp(Op):\n    def check_frozen(self): {EXCLUDES_Y}\n"
    files = {"pytest.ini": SETTINGS["pytest.ini"], "op_test.py": harness, "test_a.py": source}
    assert verdicts(project, files) == [("NG001", "error"), ("NG008", "error")]
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-p", "no:cacheprovider"]
    collected = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "CheckOp::check_frozen" in collected and "TestOp::check_frozen" not in collected


def test_a_helper_that_the_pattern_matches_is_reported_once(project):
    source = op_test("self.check_frozen()") + f"    def check_frozen(self): {EXCLUDES_Y}\n"
    assert verdicts(project, {"pytest.ini": SETTINGS["pytest.ini"], "test_a.py": source}) == [("NG001", "error")]


@pytest.mark.parametrize(
    ("data", "cause"),
    [("[pytest]\npython_functions = a\n".encode("utf-16"), "not UTF-8"), (b"python_functions = a\n", "no section")],
)
def test_settings_that_cannot_be_read(project, data, cause):
    ran = project.write({"pytest.ini": data, "test_a.py": ""}).run(".")
    assert ran.status == 2 and "pytest.ini" in ran.err and cause in ran.err


def test_new_settings_bring_findings_in_untouched_files(repository):
    on_main(repository, {"tests/test_a.py": DRIVER})
    report = review(repository.write({"pytest.ini": SETTINGS["pytest.ini"]}))
    assert [each["code"] for each in report["findings"]] == ["NG001"]


def test_a_comment_that_silences_the_error_needs_approval(repository):
    head = repository.commit({"tests/test_a.py": IMPORTS + op_test(SILENCED)})
    report = review(repository)
    assert (report["status"], report["findings"], [each["line"] for each in report["silenced"]]) == (1, [], [12])
    assert review(repository, reviews=[rest(head, login="author")])["status"] == 1
    assert review(repository, reviews=[rest(head)])["status"] == 0
    repository.commit({"tests/test_b.py": op_test()})
    assert review(repository, reviews=[rest(head)])["status"] == 0
    repository.commit({"tests/test_b.py": IMPORTS + op_test(SILENCED, op="other")})
    assert review(repository, reviews=[rest(head)])["status"] == 1


@pytest.mark.parametrize("output", ["text", "markdown", "github", "sarif"])
def test_each_format_names_the_silenced_error(repository, output):
    repository.write({"tests/test_a.py": IMPORTS + op_test(SILENCED)})
    assert "A comment silences this error" in repository.run("review", "--base", "main", "--format", output).out


def test_since_announces_that_approval(repository):
    ran = repository.write({"tests/test_a.py": IMPORTS + op_test(SILENCED)}).run("--since", "main")
    assert ran.status == 0 and "silences NG008 at tests/test_a.py:12 will need approval" in ran.out


@pytest.mark.parametrize(
    ("before", "after", "is_needed"),
    [
        (op_test(UNKNOWN), op_test(SILENCED), True),
        (op_test(SILENCED, op="mul"), op_test(SILENCED), True),
        (decorated("@unittest.skip('')", SILENCED), op_test(SILENCED), True),
        (op_test(SILENCED), op_test("pass", SILENCED), False),
        (op_test(), decorated("@unittest.skip('')", SILENCED), False),
    ],
    ids=["an old error", "an old comment", "no longer skipped", "moved", "only a warning"],
)
def test_only_a_newly_silenced_error_needs_approval(repository, before, after, is_needed):
    on_main(repository, {"tests/test_a.py": IMPORTS + before})
    report = review(repository.write({"tests/test_a.py": IMPORTS + after}))
    assert report["approval"]["needed"] == is_needed


def test_a_silenced_error_is_not_counted_as_fixed(repository):
    on_main(repository, {"tests/test_a.py": IMPORTS + op_test(UNKNOWN)})
    assert review(repository.write({"tests/test_a.py": IMPORTS + op_test(SILENCED)}))["summary"]["fixed"] == 0


def test_a_comment_on_a_loaded_base_stands_only_for_the_ops_so_far(repository):
    source = (
        "import runpy\nclass TestA(runpy.run_path('a.py')['A']):  # no-grad-lint: ignore[NG008]\n    op_type = 'a'\n"
    )
    on_main(repository, {"tests/test_a.py": source})
    assert review(repository.write({"tests/test_a.py": source + "    shape = 3\n"}))["status"] == 0
    assert review(repository.write({"tests/test_a.py": source.replace("'a'", "'b'")}))["status"] == 1


@pytest.mark.parametrize(
    "builder",
    [
        "def load_tests(loader, tests, pattern):\n    tests.addTest(TestOp('frozen_y'))\n    return tests\n",
        "if __name__ == '__main__':\n    unittest.defaultTestLoader.testMethodPrefix = 'frozen'\n    unittest.main()\n",
    ],
)
def test_a_method_that_a_suite_built_by_hand_may_run(project, builder):
    source = IMPORTS + op_test(EXCLUDES_Y).replace("test_it", "frozen_y")
    assert verdicts(project, {"test_a.py": source}) == []
    assert verdicts(project, {"test_a.py": source + builder}) == [("NG008", "error")]


def test_pytest_looks_inside_a_test_class(project):
    nested = "class TestOuter:\n  class TestInner:\n    def test_frozen"
    source = DRIVER.replace("class CheckOp:\n    def check_frozen", nested)
    assert verdicts(project, {"test_a.py": source}) == [("NG001", "error")]


def test_a_base_that_the_builtin_imports_by_name(project):
    child = "class TestLerp(__import__('test_base').TestOp):\n    def setUp(self): self.op_type = 'lerp'\n"
    assert verdicts(project, {"test_base.py": op_test(EXCLUDES_Y, op="mul"), "test_a.py": child}) == [
        ("NG001", "error")
    ]


def test_a_helper_under_the_name_of_a_check_is_no_crash(project):
    text = (
        "import unittest\n"
        "def compare(self, inputs, output, no_grad_set=None): pass\n"
        "class TestOp(unittest.TestCase):\n"
        "    op_type = 'lerp'\n"
        "    check_grad = compare\n"
        f"    def test_it(self): {EXCLUDES_Y}\n"
    )
    assert verdicts(project, {"test_a.py": text}) == [("NG008", "error")]


@pytest.mark.parametrize("hook", ["setUpClass", "setup_class"])
def test_a_class_hook_that_a_limit_cuts_off_may_have_changed_the_set(project, hook):
    text = op_test('self.check_grad(["X"], "Out", OPTIONS.get("frozen"))') + (
        f"    @classmethod\n    def {hook}(cls):\n"
        "        for _ in range(900):\n" + "            cls.size = 1\n" * 100 + '        OPTIONS["frozen"] = {"Y"}\n'
        "OPTIONS = {}\n"
    )
    assert verdicts(project, {"test_a.py": text}) in ([("NG008", "error")], [("NG001", "error")])


@pytest.mark.parametrize(
    ("call", "codes"), [("__import__('a.b')", ["NG001"]), ("__import__('a.b', fromlist=['c'])", [])]
)
def test_the_builtin_import_gives_the_top_package(project, call, codes):
    text = op_test(f'self.check_grad(["X"], "Out", {call}.FROZEN)')
    project.write({"a/__init__.py": "FROZEN = {'Y'}", "a/b.py": "FROZEN = None", "test_a.py": text})
    assert project.codes(".") == codes


def test_an_empty_attribute_name_is_no_crash(project):
    assert project.write({"test_a.py": op_test('getattr([], "", None)', EXCLUDES_Y)}).codes(".") == ["NG001"]


def test_a_harness_hook_that_uses_its_class_runs_for_each_class(project):
    harness = (
        "import unittest\n"
        "class Notes: pass\n"
        "class OpTest(unittest.TestCase):\n"
        "    @classmethod\n"
        "    def setUpClass(cls):\n"
        "        Notes._frozen = getattr(cls, 'frozen', None)\n"
        "    def check_grad(self, inputs, output, no_grad_set=None): pass\n"
    )
    text = op_test('self.check_grad(["X"], "Out", Notes._frozen)') + "    frozen = {'Y'}\nfrom op_test import Notes\n"
    assert project.write({"op_test.py": harness, "test_a.py": text}).codes("test_a.py") == ["NG001"]


def test_a_helper_under_the_name_of_a_check_may_get_its_set_by_position(project):
    text = (
        "import unittest\n"
        "def compare(self, inputs, output, frozen=None): pass\n"
        "class TestOp(unittest.TestCase):\n"
        "    op_type = 'lerp'\n"
        "    check_grad = compare\n"
        "    def test_it(self): self.check_grad(['X'], 'Out', {'Y'})\n"
    )
    assert verdicts(project, {"test_a.py": text}) == [("NG008", "error")]
