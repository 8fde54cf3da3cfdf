"""Chooses the format of a check's result."""

from __future__ import annotations

from no_grad_lint.check.output.github import finding_annotations
from no_grad_lint.check.output.json_format import check_document
from no_grad_lint.check.output.markdown import markdown_blocks
from no_grad_lint.check.output.sarif import sarif_document
from no_grad_lint.check.output.summary import pending_approval_lines, refusal_lines, summary_lines
from no_grad_lint.check.output.text import render_findings, text_blocks
from no_grad_lint.check.result import CheckResult
from no_grad_lint.report import github
from no_grad_lint.report.blocks import Report
from no_grad_lint.report.json_format import dumps
from no_grad_lint.report.markdown import MAX_COMMENT_CHARACTERS, to_markdown


def render_check(result: CheckResult, output: str, *, show_exempt: bool = False) -> Report:
    """Return the report in the format that `--format` names, or in the format "quiet"."""
    if output == "quiet":
        return [line for line in render_findings(result, concise=True) if line]
    if output == "github":
        return github.log(finding_annotations(result), summary_lines(result))
    if output == "markdown":
        return to_markdown(markdown_blocks(result, show_exempt=show_exempt), MAX_COMMENT_CHARACTERS)
    if output == "sarif":
        return dumps(sarif_document(result))
    if output == "json":
        return dumps(check_document(result, show_exempt=show_exempt))
    return text_blocks(result, concise=output == "concise", show_exempt=show_exempt)


def stderr_notes(result: CheckResult, output: str) -> list[str]:
    """Return the lines on refused and unapproved whitelist entries, if the format has no summary to hold them."""
    if output in ("quiet", "sarif"):
        return [*refusal_lines(result), *pending_approval_lines(result)]
    return []
