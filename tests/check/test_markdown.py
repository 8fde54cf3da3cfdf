"""Users' text stays text in Markdown. The tests read each page with a CommonMark parser, as GitHub would."""

import shlex

import pytest
from conftest import EXCLUDES_Y, op_test, whitelist
from markdown_it import MarkdownIt

from no_grad_lint.report.blocks import Code, Heading, Prose, Table
from no_grad_lint.report.markdown import to_markdown


def parse(page):
    return MarkdownIt().enable("table").parse(page)


def shown(page):
    """What a reader sees of each heading, item and cell. Code is put between « and »."""
    lines = []
    for token in parse(page):
        if token.type == "inline":
            assert {child.type for child in token.children} <= {"text", "code_inline"}
            parts = (f"«{part.content}»" if part.type == "code_inline" else part.content for part in token.children)
            lines.append("".join(parts))
    return lines


@pytest.mark.parametrize("fence", ["```", "````", "`" * 9])
def test_a_fence_within_code_does_not_end_its_block(fence):
    code = f'"""\n{fence}\n# @all\n{fence}\n"""'
    block, *rest = parse(to_markdown([Code(code), Heading("After")]))
    assert (block.type, block.info, block.content) == ("fence", "python", f"{code}\n")
    assert [token.content for token in rest if token.type == "inline"] == ["After"]


ODD_NAMES = ["a`b", "a`b`c", "`a`", "a `b` c", "``", "a```b`", "`*b*`", "a|b"]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_a_file_name_is_whole_in_the_table_and_in_a_command_that_runs(project, name):
    project.write({f"{name}.py": op_test(EXCLUDES_Y)})
    lines = shown(project.run(".", "--format", "markdown").out)
    assert f"«{name}.py:11:14»" in lines
    command = lines[-1].removeprefix("Then run: «").removesuffix("»")
    assert shlex.split(command) == ["no-grad-lint", "check", f"{name}.py"]


@pytest.mark.parametrize("output", ["text", "github", "sarif"])
def test_the_command_is_whole_in_the_other_formats(project, output):
    out = project.write({"a`b`.py": op_test(EXCLUDES_Y)}).run(".", "--format", output).out
    assert "Then run: `` no-grad-lint check 'a`b`.py' ``" in out


@pytest.mark.parametrize("name", ODD_NAMES[:-1])
def test_a_whitelist_and_an_op_keep_their_backticks(project, name):
    project.write({"test_a.py": op_test(EXCLUDES_Y, op=name), f"{name}.py": whitelist()})
    lines = shown(project.run("test_a.py", "--whitelist", f"{name}.py", "--format", "markdown").out)
    assert any(line.startswith(f"Whitelist: «{name}.py» (version") for line in lines)
    assert f"«{name}»" in lines
    assert f"«{name}» needs a change or an approval" in lines
    assert f"Or add this line to NOT_CHECK_OP_LIST in «{name}.py»: «'{name}',»" in lines


@pytest.mark.parametrize("name", ODD_NAMES)
def test_an_exempt_use_keeps_its_backticks(project, name):
    project.write({f"{name}.py": op_test(f"self.check_grad(['X'], 'Out', {{{name!r}}})", op="mul")})
    last = shown(project.run(".", "--show-exempt", "--format", "markdown").out)[-1]
    assert last.startswith(f"«{name}.py:11:14»: «mul» passes «{name}» in 1 class")


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ("`Y` is checked in a`b`c/, and `Z` is not", "«Y» is checked in a`b`c/, and «Z» is not"),
        ("`a`b` and `c`", "«a`b» and «c»"),
        ("one ` alone, *and* `` two", "one ` alone, *and* `` two"),
        ("`a|b` or a|b", "«a|b» or a|b"),
    ],
)
def test_backticks_within_a_word_or_without_a_partner_are_text(text, seen):
    assert shown(to_markdown([Prose(text), Table([text], [])])) == [seen, seen]


@pytest.mark.parametrize("command", [["audit", ".", "--all"], ["review", "--base", "main"]])
def test_backticks_at_the_edge_of_a_name_survive_in_the_other_commands(repository, command):
    skipped = "import unittest\n" + op_test(EXCLUDES_Y, op="mul").replace("class ", "@unittest.skip('slow')\nclass ")
    repository.commit({"`a` `b`/test_a.py": skipped, "`a` `b`/test_b.py": op_test(EXCLUDES_Y, op="kron")})
    lines = shown(repository.run(*command, "--format", "markdown").out)
    places = [line for line in lines if "/test_" in line and "tests/" not in line]
    assert places
    assert all("`a` `b`/test_" in line for line in places)


@pytest.mark.parametrize("limit", range(100, 140))
def test_a_page_never_passes_its_limit(limit):
    page = to_markdown([Prose("a dozen long")] * 20, limit)
    assert limit - len("- a dozen long\n") < len(page) <= limit and page.endswith("to see it.\n")
