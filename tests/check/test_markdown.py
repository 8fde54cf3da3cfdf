"""Users' text stays text in Markdown. The tests read each page with a CommonMark parser, as GitHub would."""

import pytest
from markdown_it import MarkdownIt

from no_grad_lint.report.blocks import Code, Heading
from no_grad_lint.report.markdown import to_markdown


def parse(page):
    return MarkdownIt().enable("table").parse(page)


@pytest.mark.parametrize("fence", ["```", "````", "`" * 9])
def test_a_fence_within_code_does_not_end_its_block(fence):
    code = f'"""\n{fence}\n# @all\n{fence}\n"""'
    block, *rest = parse(to_markdown([Code(code), Heading("After")]))
    assert (block.type, block.info, block.content) == ("fence", "python", f"{code}\n")
    assert [token.content for token in rest if token.type == "inline"] == ["After"]
