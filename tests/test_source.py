"""Positions, the coverage of node types, and triage."""

import libcst as cst
import pytest
from conftest import EXCLUDES_Y, FIXTURES, ROOT, op_test
from libcst.metadata import MetadataWrapper, PositionProvider

from no_grad_lint.analyzer.file import Analysis
from no_grad_lint.interpreter import HANDLERS
from no_grad_lint.paddle.call_scan import might_pass_a_set
from no_grad_lint.source.files import Files
from no_grad_lint.source.import_scan import imported_modules
from no_grad_lint.source.nodes import walk
from no_grad_lint.source.positions import Positions
from no_grad_lint.source.syntax import parse
from no_grad_lint.survey.job import Settings

SAMPLES = [*sorted(FIXTURES.glob("executable/*.py")), ROOT / "no_grad_lint" / "interpreter" / "statements.py"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_positions_agree_with_libcst(path, newline):
    tree = cst.parse_module(f"名 = ('字', 1)\n{path.read_text()}".replace("\n", newline))
    official, ours = MetadataWrapper(tree, unsafe_skip_copy=True).resolve(PositionProvider), Positions(tree)
    nodes = [
        node for node in walk(tree) if isinstance(node, (cst.Name, cst.Call, cst.SimpleString, cst.Set, cst.Tuple))
    ]
    assert len(nodes) > 100
    for node in nodes:
        start, end = official[node].start, official[node].end
        assert ours.of(node) == (start.line, start.column + 1, end.line, end.column + 1)


def test_a_body_that_is_parsed_apart_keeps_its_place_in_the_file():
    outline = parse(
        "/a.py",
        b"# licence\n\nclass A:\n    def f(self):\n        # note\n        return g('x')\n\n\nclass B(A): pass\n",
    )
    first, second = outline.statements
    piece, body = outline.body_of(first.body.body[0])
    call = next(node for node in walk(body) if isinstance(node, cst.Call))
    spans = [piece.span(call), piece.span(call.args[0].value), outline.name_span(second)]
    assert [(each.line, each.column, each.end_column) for each in spans] == [(6, 16, 22), (6, 18, 21), (9, 7, 8)]


@pytest.mark.parametrize(
    "body",
    [
        'x = """\nat the margin\n"""\n    y = (\n1)',
        "x = 1 + \\\n2\n# at the margin\n    y = '#(' # )",
        "x = f'{d['(']}'\n    y = 2",
        "x = 1\n\f\n    y = 2",
    ],
)
def test_a_body_ends_where_python_ends_it(body):
    outline = parse("/a.py", f"def f(\n    a,\n):\n    {body}\nz = 3\n".encode())
    function, _ = outline.statements
    assert len(outline.body_of(function)[1].body) == 2


def test_every_kind_of_expression_and_statement_has_a_handler():
    bases = (cst.BaseExpression, cst.BaseSmallStatement, cst.BaseStatement, cst.BaseSuite)
    kinds = {
        kind
        for name, kind in vars(cst).items()
        if isinstance(kind, type) and issubclass(kind, bases) and not name.startswith("Base")
    }
    read_by_their_parent = {cst.StarredElement}
    assert {kind.__name__ for kind in kinds - HANDLERS.keys() - read_by_their_parent} == set()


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


def test_a_worker_does_not_use_trees_that_its_parent_parsed(project):
    project.write({"test_a.py": op_test(EXCLUDES_Y)})
    resolver = Settings(str(project.path), (), (), ()).resolver(Files())
    Analysis(resolver, (), (), is_thorough=False).run(str(project.path / "test_a.py"))
    project.write({"test_b.py": op_test(EXCLUDES_Y)})
    assert project.codes("test_b.py") == ["NG001"]
