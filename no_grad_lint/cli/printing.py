"""Writes reports to standard output, and notes to standard error."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable
from typing import Any

from no_grad_lint.model.errors import LintError
from no_grad_lint.report.blocks import Block, Report
from no_grad_lint.report.safety import escape_controls
from no_grad_lint.report.terminal import print_blocks


def print_report(report: Report) -> None:
    """Print a report to standard output. A closed pipe, as from `head`, is ignored so that the exit status holds."""
    try:
        if isinstance(report, str):
            sys.stdout.write(report)
        else:
            print_blocks(report)
        sys.stdout.flush()
    except BrokenPipeError:
        pass
    except OSError as error:
        reason = error.strerror or str(error)
        raise LintError(f"cannot write the report: {reason.lower()}") from None


def print_notes(lines: Iterable[str]) -> None:
    """Print lines to standard error, so that a patch or a report on standard output stays fit for a program."""
    with contextlib.suppress(BrokenPipeError):
        sys.stderr.write("".join(f"{escape_controls(line)}\n" for line in lines))


def print_in_format(output: str, make_document: Callable[[], dict[str, Any]], blocks: Iterable[Block]) -> None:
    """Print a report in the format that `output` names: the document for JSON, and otherwise the blocks."""
    from no_grad_lint.report.json_format import dumps
    from no_grad_lint.report.markdown import to_markdown

    if output == "json":
        print_report(dumps(make_document()))
    elif output == "markdown":
        print_report(to_markdown(blocks))
    else:
        print_report(blocks)
