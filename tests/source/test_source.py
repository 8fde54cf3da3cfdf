"""Positions, the coverage of node types, and triage."""

import textwrap

import libcst as cst
import pytest
from conftest import EXCLUDES_Y, FIXTURES, ROOT, op_test
from libcst.metadata import MetadataWrapper, PositionProvider

from no_grad_lint.analysis.analyzer.syntax import nodes_of
from no_grad_lint.analysis.interpreter.assembly import HANDLERS
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.bodies import module_body
from no_grad_lint.analysis.lowered.statements import Lowering
from no_grad_lint.analysis.triage.calls import might_pass_a_set, without_modelled_checks
from no_grad_lint.analysis.triage.imports import imported_modules
from no_grad_lint.source.lexing import code_of
from no_grad_lint.source.skeleton import skeleton_of
from no_grad_lint.source.text import Unreadable

SAMPLES = [*sorted(FIXTURES.glob("executable/*.py")), ROOT / "no_grad_lint/analysis/interpreter/statements.py"]


def calls_in(text):
    found = nodes_of(module_body("/a.py", text.encode()), lambda text: True)
    return [site for site, _ in found if type(site.node) is form.Call and type(site.node.at) is cst.Call]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_positions_agree_with_libcst(path, newline):
    text = f"名 = ('字', f(1))\n{path.read_text()}".replace("\n", newline)
    official = MetadataWrapper(cst.parse_module(text)).resolve(PositionProvider)
    expected = {
        (at.start.line, at.start.column + 1, at.end.line, at.end.column + 1)
        for node, at in official.items()
        if isinstance(node, cst.Call)
    }
    assert len(expected) > 10
    assert {(x.line, x.column, x.end_line, x.end_column) for x in (site.span for site in calls_in(text))} == expected


def test_equal_statements_share_their_nodes_and_keep_their_places():
    first, second = calls_in("# licence\ndef f():\n    g('x')\n\n\ndef h():\n    # note\n    g('x')\n")
    assert first.node is second.node
    assert [(each.span.line, each.span.column, each.name_span.end_column) for each in (first, second)] == [
        (3, 5, 6),
        (8, 5, 6),
    ]


@pytest.mark.parametrize(
    "body",
    [
        'x = """\nat the margin\n"""\n    y = (\n1)',
        "x = 1 + \\\n2\n# at the margin\n    y = '#(' # )",
        "x = f'{d['(']}'\n    y = 2",
        "x = 1\n\f\n    y = 2",
        "if x:\n        x = 1\n    # between\n    else: x = 2\n    elsewhere = 2",
    ],
)
def test_a_body_ends_where_python_ends_it(body):
    function, _ = module_body("/a.py", f"def f(\n    a,\n):\n    {body}\nz = 3\n".encode()).statements
    assert len(function.node.body.statements) == 2


def test_every_kind_of_libcst_node_is_lowered():
    bases = (cst.BaseExpression, cst.BaseSmallStatement, cst.BaseStatement)
    kinds = {
        kind
        for name, kind in vars(cst).items()
        if isinstance(kind, type) and issubclass(kind, bases) and not name.startswith("Base")
    }
    assert kinds - Lowering.EXPRESSIONS.keys() - Lowering.STATEMENTS.keys() == set()


def test_a_kind_of_node_that_is_not_known_is_not_passed_over(monkeypatch):
    monkeypatch.delitem(Lowering.STATEMENTS, cst.Assert)
    with pytest.raises(Unreadable, match=r"does not know \(Assert\)"):
        _ = module_body("/a.py", b"assert not_seen_before").statements


def test_every_kind_of_lowered_node_has_a_handler():
    kinds = {*form.Expression.__subclasses__(), *form.Statement.__subclasses__()}
    assert {kind.__name__ for kind in kinds} - {kind.__name__ for kind in HANDLERS} == {"Placed"}


@pytest.mark.parametrize(
    ("code", "might"),
    [
        ("self.check_grad(['X', 'Y'], 'Out')", False),
        ("self.check_grad(['X'], 'Out', atol=f(1, 2), rtol=2 * 3,)", False),
        ("self.check_grad(['X'], 'a, b',  # c, d\n)", False),
        ("self.check_grad_with_place(place, ['X'], 'Out')", False),
        ("def check_grad(self, a, b, c): skip('check_grad is slow')", False),
        ("append_backward(loss, no_grad_set=names)", False),
        ("self.check_grad(['X'], 'Out', frozen)", True),
        ("self.check_grad(['X'], 'Out', a == b)", True),
        ("self.check_grad(['X'], 'Out', lambda a=1: a)", True),
        ("self . check_grad (\n  *args)", True),
        ("self.check_grad(['X'], 'Out', atol=1, **options)", True),
        ("self.get_grad_with_place(place, ['X'], 'Out', frozen)", True),
        ("check = self.check_grad", True),
        ("getattr(self, 'check_grad')", True),
        ("self.check_grad(['X'], 'Out'", True),
        ("""self.check_grad([f'{d[")"]}'], f'{d[')']}', frozen)""", True),
    ],
)
def test_triage_of_calls(code, might):
    assert might_pass_a_set(code.encode()) is might


@pytest.mark.parametrize(
    "code",
    [
        "import base",
        "import os, base as b",
        "if x: import base",
        "x = 1; from base import A",
        "from base import (  # )\n A)",
        "from \\\n base \\\n import A",
        "from base import*",
        "importlib.import_module('base')",
        "# taken from the docs\nfrom base import A",
        "yield from items\nimport base",
    ],
)
def test_triage_sees_imports(code):
    assert "base" in [module for module, _ in imported_modules(code.encode())]


def test_paddles_own_package_is_not_evaluated_around_its_tests(project):
    tests = "paddle/python/paddle/fluid/tests"  # as in older trees, in a checkout that is itself called paddle
    library = {"paddle/python/paddle/__init__.py": "def broken(:", "paddle/python/paddle/helper.py": "def broken(:"}
    project.write({".git/HEAD": "", **library, f"{tests}/test_a.py": op_test(EXCLUDES_Y) + "import helper\n"})
    assert project.codes(tests) == ["NG001"]


def test_a_comment_does_not_end_a_method_of_the_table():
    method = "    def check_grad(self, a, b, c):\n# at the margin\n        self.check_grad_with_place(p, a, b, c)\n"
    helper = "    def check_half(self):\n        self.check_grad(['X'], 'Out', {'Y'})\n"
    assert not might_pass_a_set(without_modelled_checks(f"import os\nclass OpTest:\n{method}".encode()).encode())
    assert might_pass_a_set(without_modelled_checks(f"import os\nclass OpTest:\n{method}{helper}".encode()).encode())


def test_statements_that_differ_in_their_words_share_a_parse_and_keep_their_own():
    first, second = calls_in('g(size, 1, \'x\')\nlonger(n, 0.25e-3, """a\nb""")\n')
    assert first.node.at is second.node.at
    assert [(each.node.name, [*(arg.value for arg in each.node.args[1:])]) for each in (first, second)] == [
        ("g", [1, "x"]),
        ("longer", [0.00025, "a\nb"]),
    ]
    assert (second.span.line, second.name_span.end_column, second.span.end_line, second.span.end_column) == (2, 7, 3, 6)


@pytest.mark.parametrize(
    "code",
    [
        "[1for x in y]",
        "1 if x else .5",
        "1..real + 0x1e+5 + 1_0e-2j",
        "x in'a' or f'{y!r:3} 1' + r'\\d' 'z'",
        "n0O1 + a + 0O0",
        "é + e\u0301",
        "lambda match, type=_: case",
    ],
)
def test_a_skeleton_with_its_words_is_the_statement(code):
    text, words = skeleton_of(code)

    class Respell(cst.CSTTransformer):
        def on_leave(self, original, updated):
            word = words.get(getattr(updated, "value", None))
            return cst.parse_expression(word) if word else updated

    assert cst.parse_expression(text).visit(Respell()).deep_equals(cst.parse_expression(code))


def test_a_number_may_touch_a_keyword(project):
    project.write({"test_a.py": op_test('self.check_grad(["X"], "Out", {"Y"}if 5 == (1if 0else 5)else None)')})
    assert project.codes(".") == ["NG001"]


def test_valid_python_that_libcst_rejects_is_reported_as_such(project):
    (finding,) = project.write({"test_a.py": op_test("size = 1 if 0 else.5", EXCLUDES_Y)}).findings(".")
    assert finding["code"] == "NG009"
    assert "libcst rejects its syntax: Must have at least one space after 'else'" in finding["message"]


@pytest.mark.parametrize(
    "code",
    [
        "def f():\n        a = 1\n    b = 2\n",
        "def f():\n    a = 1\n        b = 2\n",
        "def f():\n    if a:\n    b = 2\n",
        "def f():\n    a = = 1\n",
        "class C:\n    def f(self):\n        return )(\n",
        "def f():\n    def g():\n        a b\n",
        "def f():\n",
    ],
)
def test_a_syntax_error_in_code_that_is_not_evaluated_is_reported(project, code):
    project.write({"test_a.py": op_test(EXCLUDES_Y, op="mul") + code})
    assert project.codes(".") == ["NG009"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ('"""check_grad"""\nx = "# a"  # b\n', '""\nx = "# a"  \n'),
        ("def f():  # c\n    '''a\n    b'''\n    g('''kept''')\n", "def f():  \n    \"\"\n    g('''kept''')\n"),
        ('run(\n"""kept""")\ny = {1: """kept"""}', None),
        ("x = 1  # no-grad-lint: ignore[NG004]\n", None),
        ('f"{x["#"]}"; self.check_grad(a, b, c)  # in doubt\n', None),
        ("x = '''unclosed # \n", None),
    ],
)
def test_code_is_told_from_comments_and_docstrings(text, code):
    assert code_of(text.encode()).decode() == (code or text)


@pytest.mark.parametrize("form", ["# {}\n", '"""\n{}\n"""\n'])
@pytest.mark.parametrize(
    "remark",
    [EXCLUDES_Y, "from test_mul import TestOp", "sys.path.insert(0, 'other')", "class T(OpTest): gradient_checker"],
)
def test_a_remark_draws_no_file_into_a_report(project, form, remark):
    files = {
        "test_mul.py": "from names import OP\n" + op_test(EXCLUDES_Y).replace('"lerp"', "OP"),
        "names.py": "OP = 'mul'\n",
        "other/names.py": "OP = 'lerp'\n",
        "test_plain.py": "import os, op_test\nshape = eval(os.getenv('shape'))\n",
        "test_broken.py": "def broken(:\n",
    }
    reports = []
    for tail in ("", form.format(remark)):
        project.write(
            {name: f"{text}def last():\n{textwrap.indent(tail, '    ')}    pass\n" for name, text in files.items()}
        )
        reports.append([project.run(command, ".", "--format", "json").json for command in ("check", "audit")])
    assert [call["op_type"] for call in reports[0][1]["calls"]] == ["mul", "mul"]
    assert reports[1] == reports[0]
