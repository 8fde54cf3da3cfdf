"""The `check` command: paths, flags, config, the whitelist and the report."""

import shutil
import time

import pytest
from conftest import EXCLUDES_Y, HEADER, WHITELIST, Ran, op_test, whitelist

from no_grad_lint import __version__
from no_grad_lint.check import check
from no_grad_lint.project.policy import Options

VIOLATION = op_test(EXCLUDES_Y)
WARNING = op_test('self.check_grad(["X"], "Out", {"Z"})', op="mul")


def config(*lines):
    return {"pyproject.toml": "\n".join(["[tool.no-grad-lint]", *lines])}


def test_text_report(project):
    project.write({"test_a.py": VIOLATION, "CODEOWNERS": "* @all\nwhite_list/ @one @two  # not @three\n"})
    ran = project.run("test_a.py")
    assert ran.status == 1
    assert ran.out.splitlines()[:-1] == [
        "test_a.py:11:14: error NG001 [no-grad-set-not-none] "
        "`no_grad_set` must be None: `lerp` is not on the whitelist",
        f"  11 |         {EXCLUDES_Y}",
        "     |              ^^^^^^^^^^                           -----",
        "  op: lerp",
        "  class: TestOp",
        "  note: the op is named here: test_a.py:6:24",
        "  help: pass None, or keep this test and ask for `lerp` to be whitelisted: "
        "another test in its folder checks `Y`",
        "",
        "`lerp` needs a change or an approval",
        "  Either pass no_grad_set=None and check every input; that needs no approval.",
        "  Or freeze each input in turn, which needs none either. Replace such a call, as at test_a.py:11:14, with:",
        "    from no_grad_lint.gradcheck import assert_op_gradients",
        "    assert_op_gradients(self, ['X', 'Y'], 'Out')",
        "  For that, install no-grad-lint where the tests run, with `pip install --no-deps`.",
        f"  Or add this line to NOT_CHECK_OP_LIST in {WHITELIST}: `'lerp',`",
        "  Who approves: @one or @two (from CODEOWNERS).",
        "  For the request: `Y` is checked elsewhere in ./, so this is a good candidate for approval.",
        "  Then run: `no-grad-lint check test_a.py`",
        "",
        "1 error in 1 file.",
        "1 check passes a no_grad_set: 0 exempt, 0 unresolved.",
    ]


def test_guidance_comes_once_and_sends_a_hidden_gradient_to_the_temporary_list(project):
    project.write({"test_a.py": op_test(EXCLUDES_Y, EXCLUDES_Y, check_all=False)})
    (guidance,) = project.run(".", "--format", "json").json["guidance"]
    assert (guidance["list"], guidance["excluded"]) == ("NEED_TO_FIX_OP_LIST", {"Y": "not checked elsewhere"})


def test_one_finding_for_all_classes_that_inherit_a_call(project):
    project.write({"test_a.py": VIOLATION, "test_b.py": "from test_a import TestOp\nclass TestChild(TestOp): pass\n"})
    assert [each["classes"] for each in project.findings(".")] == [["TestOp", "TestChild"]]


def test_exempt_uses_are_counted_and_listed(project):
    project.write(
        {"test_a.py": op_test(EXCLUDES_Y, op="mul"), "test_b.py": op_test("self.dtype = np.uint16", EXCLUDES_Y)}
    )
    ran = project.run(".", "--show-exempt")
    assert ran.status == 0
    assert "test_a.py:11:14: exempt [NEED_TO_FIX_OP_LIST] `mul` passes `Y` in 1 class" in ran.out
    assert "2 exempt (1 by NEED_TO_FIX_OP_LIST, 1 by bfloat16)" in ran.out
    assert project.write(config("exempt-bfloat16 = false")).codes(".") == ["NG001"]


@pytest.mark.parametrize(
    ("settings", "flags", "status", "codes"),
    [
        ([], [], 0, ["NG004"]),
        ([], ["--strict"], 1, ["NG004"]),
        (["strict = true"], [], 1, ["NG004"]),
        (["strict = true"], ["--no-strict"], 0, ["NG004"]),
        (['ignore = ["unknown-input"]'], [], 0, []),
        (['ignore = ["NG004"]'], ["--select", "ng001,unknown-input"], 0, ["NG004"]),
        (['select = ["NG001"]'], [], 0, []),
        ([], ["--ignore", "NG004"], 0, []),
        (['exclude = ["old/"]'], [], 0, []),
        (['exclude = ["old/"]'], ["--exclude", "other"], 0, ["NG004"]),
        ([], ["old/test_a.py", "--exclude", "test_*.py"], 0, []),
    ],
)
def test_flags_and_config(project, settings, flags, status, codes):
    ran = project.write({"old/test_a.py": WARNING} | config(*settings)).run(".", *flags, "--format", "json")
    assert (ran.status, [each["code"] for each in ran.json["findings"]]) == (status, codes)


@pytest.mark.parametrize(
    ("files", "args", "cause"),
    [
        ({}, ["missing.py"], "no such file or folder: missing.py"),
        ({}, [".", "--select", "unknown-inputs"], "did you mean `unknown-input`?"),
        ({}, [".", "--whitelist", "missing.py"], "cannot read the whitelist missing.py"),
        ({}, [".", "--config", "missing.toml"], "cannot read the config missing.toml"),
        ({}, [".", "--format", "xml"], "'xml' is not one of"),
        ({}, ["explain", "NG099"], "there is no rule `NG099`"),
        (config("white-list = 'a.py'"), ["."], "did you mean `whitelist`?"),
        (config("cache-dir = 'forged'"), ["."], "has no key `cache-dir`"),
        (config("strict = 'yes'"), ["."], "`strict` must be true or false"),
        (config("gate = ['coverge']"), ["."], '`gate` must be a list of "coverage" and "whitelists"'),
        (config("import-roots = ['gone']"), ["."], "gone, which is not a folder"),
        (config("strict ="), ["."], "is not valid TOML"),
        ({WHITELIST: "\nNOT_CHECK_OP_LIST = load()\n"}, ["."], f"{WHITELIST}:2"),
        ({WHITELIST: "NOT_CHECK_OP_LIST = [\n'a',\n1]\n"}, ["."], f"{WHITELIST}:3"),
        ({WHITELIST: whitelist() + "NOT_CHECK_OP_LIST.append('a')\n"}, ["."], f"{WHITELIST}:3"),
        ({WHITELIST: whitelist() + "alias = NOT_CHECK_OP_LIST\n"}, ["."], f"{WHITELIST}:3"),
        ({WHITELIST: "OPS = []\n"}, ["."], "defines neither"),
    ],
)
def test_the_tool_cannot_do_its_job(project, files, args, cause):
    ran = project.write(files).run(*args)
    assert (ran.status, ran.out) == (2, "")
    assert cause in ran.err


@pytest.mark.parametrize(
    "text",
    [
        "NO_CHECK_LIST = ['lerp']",
        "NOT_CHECK_OP_LIST: list[str] = ('lerp',)\nNEED_TO_FIX_OP_LIST = set()",
        "'''Doc.'''\nNEED_TO_FIX_OP_LIST = {'lerp'}",
        "NEED_TO_FIX_OP_LIST = ['a'] + ['lerp']",
        "NEED_TO_FIX_OP_LIST = []\nNEED_TO_FIX_OP_LIST += ['lerp']",
    ],
)
def test_whitelist_spellings(project, text):
    assert project.write({"test_a.py": VIOLATION, WHITELIST: text}).codes(".") == []


def test_the_whitelist_is_taken_from_flag_then_config_then_nearest_then_bundled(project):
    def used(*flags):
        return project.run("a/b/test_a.py", *flags, "--format", "json").json["whitelist"]["path"]

    near = "a/whitelist/no_grad_set_white_list.py"
    project.write({"a/b/test_a.py": VIOLATION, **dict.fromkeys([near, "configured.py", "flag.py"], whitelist())})
    assert used() == near
    assert project.write(config("whitelist = 'configured.py'")) and used() == "configured.py"
    assert used("--whitelist", "flag.py") == "flag.py"
    project.write(config())
    shutil.rmtree("a/whitelist")
    assert used() == WHITELIST
    shutil.rmtree("white_list")
    assert used().startswith("<bundled>")
    assert "start the project's own whitelist" in project.run(".").out


def test_the_version_follows_the_entries_and_not_their_order(project):
    def version(text):
        return project.write({WHITELIST: text}).run(".", "--format", "json").json["whitelist"]["version"]

    assert version(whitelist(["a", "b"])) == version(whitelist(["b", "a"])) != version(whitelist(["a"], ["b"]))
    assert version(whitelist(["a"]) + "VERSION = '7'").startswith("7+")


def test_each_file_has_its_nearest_whitelist(project):
    project.write({"a/test_a.py": VIOLATION, "b/test_b.py": VIOLATION, f"b/{WHITELIST}": whitelist(["lerp"])})
    assert [each["path"] for each in project.findings(".")] == ["a/test_a.py"]


def test_passing_the_whitelist_checks_the_tests_that_it_governs(project):
    project.write({"deep/test_a.py": op_test(EXCLUDES_Y, op="mul"), WHITELIST: whitelist()})
    assert project.codes(WHITELIST) == ["NG001"]


def test_folders_honour_gitignore_and_named_files_do_not(project):
    names = ("build/test_a.py", "src/test_b.py", "src/test_kept.py")
    project.write(
        dict.fromkeys(names, VIOLATION) | {".gitignore": "build/\n", "src/.gitignore": "test_*\n!test_kept.py\n"}
    )
    assert [each["path"] for each in project.findings(".")] == ["src/test_kept.py"]
    assert project.codes("build/test_a.py") == project.codes("build") == ["NG001"]


def test_nothing_to_check(project):
    ran = project.write({"empty/notes.txt": ""}).run("empty")
    assert (ran.status, ran.out.splitlines()[0]) == (0, "Nothing to check: no Python files found.")


def test_the_first_argument_alone_decides_the_command(project):
    project.write({"explain/test_a.py": VIOLATION})
    assert (project.run("explain").status, project.run("./explain").status) == (0, 1)
    assert project.run("--version").out == f"no-grad-lint {__version__}\n"


def test_standard_input_stands_in_for_the_file(project):
    project.write({"tests/base.py": op_test(), "tests/test_a.py": "syntax error"})
    source = f"from base import TestOp\nclass T(TestOp):\n    def test_y(self): {EXCLUDES_Y}\n"
    ran = project.spawn("-", "--stdin-filename", "tests/test_a.py", stdin=source.encode())
    assert ran.out.startswith("tests/test_a.py:3:28: error NG001")
    assert "def test_y" in ran.out


BASE = HEADER + 'class Base(OpTest):\n    op_type = "{}"\n'


@pytest.mark.parametrize(
    ("imports", "settings", "op"),
    [
        ("from base import Base", [], "near"),
        ("import sys\nsys.path.append('../../far')\nfrom base import Base", [], "far"),
        ("import sys\nsys.path.insert(0, str(Path(__file__).parents[2] / 'far'))\nfrom base import Base", [], "far"),
        ("from base import Base", ["import-roots = ['far']"], "far"),
        ("from far.base import *", [], "far"),
        ("import far.base\nBase = far.base.Base", [], "far"),
        ("from ..shared import base\nBase = base.Base", [], "near"),
        ("try:\n    from absent import Base\nexcept ImportError:\n    from absent2 import Base", [], None),
    ],
)
def test_imports_are_resolved(project, imports, settings, op):
    test = f"{imports}\nclass T(Base):\n    def test_y(self): {EXCLUDES_Y}\n"
    project.write(
        {"a/shared/base.py": BASE.format("near"), "far/base.py": BASE.format("far"), "a/unit/test_a.py": test}
    )
    assert {each["op_type"] for each in project.write(config(*settings)).findings("a/unit")} == {op}


@pytest.mark.parametrize("module", ["tests.op_test", "paddle.fluid.tests.unittests.op_test", "eager_op_test"])
@pytest.mark.parametrize("is_there", [True, False])
def test_the_harness_is_known_by_name(project, module, is_there):
    project.write({"test_a.py": VIOLATION.replace("from op_test", f"from {module}")})
    harness = "import unittest\nclass OpTest(unittest.TestCase):\n    def check_grad(self, *a): run(*a)\n"
    project.write(dict.fromkeys(["tests/op_test.py", "eager_op_test.py"] * is_there, harness))
    assert [(each["code"], each["op_type"]) for each in project.findings(".")] == [("NG001", "lerp")]


def test_more_harness_classes(project):
    own = (
        "import unittest\nclass Own(unittest.TestCase):\n    def check_grad(self, names, out, no_grad_set=None): pass\n"
    )
    project.write({"own.py": own, "test_a.py": VIOLATION.replace("op_test import OpTest", "own import Own as OpTest")})
    assert [(each["code"], "`harness-classes`" in each["message"]) for each in project.findings(".")] == [
        ("NG008", True)
    ]
    assert project.write(config("harness-classes = ['Own']")).codes(".") == ["NG001"]


def test_the_code_is_never_run(project):
    project.write({"test_a.py": "open('ran', 'w')\n" + VIOLATION})
    assert project.codes(".") == ["NG001"]
    assert not (project.path / "ran").exists()


@pytest.mark.parametrize("kind", [str, lambda name: [name], lambda name: (name,)])
def test_the_python_api_takes_names_in_any_sequence(project, kind):
    project.write({"test_a.py": op_test(EXCLUDES_Y, check_all=False), "old/test_b.py": op_test(EXCLUDES_Y)})
    result = check(["."], Options(select=kind("NG001"), exclude=kind("old")))
    assert ([each.rule.code for each in result.findings], result.failed) == (["NG001"], True)


def test_a_misspelled_rule_names_its_setting_and_the_code_meant(project):
    project.write({"pyproject.toml": '[tool.no-grad-lint]\nselect = ["NG1"]\n'})
    assert "in `select`: there is no rule `NG1`; did you mean `NG001`?" in project.run(".").err


@pytest.mark.parametrize("setting", ["select = []", "select = ['NG001']\nignore = ['NG001']"])
def test_no_rule_is_no_clean_bill(project, setting):
    ran = project.write({"test_a.py": VIOLATION} | config(setting)).run(".")
    assert ran.out.startswith("Nothing is checked") and "No findings" not in ran.out
    project.write({"own/test_b.py": op_test(), "own/pyproject.toml": "[tool.no-grad-lint]"})
    assert "Nothing is checked in 1 file" in project.run("test_a.py", "own").out


def test_quiet_prints_the_findings_alone(project):
    assert project.write({"test_a.py": op_test()}).run(".", "--quiet") == Ran(0, "", "")
    ran = project.write({"test_a.py": VIOLATION, "test_b.py": WARNING}).run(".", "-q")
    places = [line.partition(" [")[0] for line in ran.out.splitlines()]
    assert (ran.status, places) == (1, ["test_a.py:11:14: error NG001", "test_b.py:11:14: warning NG004"])


def test_a_cached_check_imports_nothing_heavy(project):
    project.write({"test_a.py": WARNING, ".gitignore": "build/\n"})
    time.sleep(0.15)  # the times of a younger file are not trusted
    project.run(".")
    unmeasured = {"COVERAGE_PROCESS_CONFIG": ""}  # coverage has heavy imports of its own
    imported = project.spawn(".", env={"PYTHONPROFILEIMPORTTIME": "1", **unmeasured}).err
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in imported.splitlines()}
    assert "click" in packages
    assert packages.isdisjoint({"libcst", "rich", "yaml", "codeowners", "multiprocessing", "subprocess"})


def subclass(*lines):
    """A subclass of `TestOp` whose `setUp` holds `lines`. After `VIOLATION`, they are on line 14 and after."""
    body = "".join(f"        {line}\n" for line in lines)
    return f"class TestChild(TestOp):\n    def setUp(self):\n{body}"


def line_that_names_the_op(finding):
    (line,) = (note["line"] for note in finding["related"] if note["message"] == "the op is named here")
    return line


SAME_INPUTS = 'self.inputs = {"X": np.ones(3), "Y": np.ones(3)}'


@pytest.mark.parametrize(
    "set_up",
    [["super().setUp()", 'self.op_type = "outer"'], [SAME_INPUTS, 'self.op_type = "outer"']],
    ids=["after the base's setUp", "in a setUp like the base's"],
)
def test_a_subclass_has_its_op_named_at_its_own_line(project, set_up):
    findings = project.write({"test_a.py": VIOLATION + subclass(*set_up)}).findings(".")
    assert {finding["op_type"]: line_that_names_the_op(finding) for finding in findings} == {"lerp": 6, "outer": 15}


@pytest.mark.parametrize(
    ("set_up", "line"),
    [(["super().setUp()", 'self.op_type = "lerp"'], 15), (['self.op_type = "lerp"', SAME_INPUTS], 14)],
    ids=["after the base's setUp", "in a copy of the base's setUp"],
)
def test_a_subclass_that_repeats_its_bases_op_has_it_named_at_its_own_line(project, set_up, line):
    """The subclass makes a call of its own, since one finding stands for all the classes that inherit a call."""
    source = VIOLATION + subclass(*set_up) + f"    def test_it(self):\n        {EXCLUDES_Y}\n"
    findings = project.write({"test_a.py": source}).findings(".")
    lines = [(finding["classes"], line_that_names_the_op(finding)) for finding in findings]
    assert lines == [(["TestOp"], 6), (["TestChild"], line)]
