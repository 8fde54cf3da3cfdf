"""The commands. Each parses its flags, calls one use case, prints the result and gives the exit status."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable
from typing import Any

import click

from no_grad_lint import __version__
from no_grad_lint.cli.options import format_option, paths_argument, project_options, rule_options
from no_grad_lint.report.terminal import Block, progress_bar, show


def _print(report: str | Iterable[Block]) -> None:
    """A reader that hangs up, as `head` does, changes no verdict."""
    with contextlib.suppress(BrokenPipeError):
        sys.stdout.write(report) if isinstance(report, str) else show(report)


@click.command()
@paths_argument
@format_option("text", "concise", "json")
@rule_options
@click.option("--show-exempt", is_flag=True, help="List the uses that the whitelist or bfloat16 exempts.")
@click.option("--stdin-filename", metavar="PATH", help="The path that `-`, standard input, stands for.")
@project_options
@click.version_option(__version__, prog_name="no-grad-lint", message="%(prog)s %(version)s")
def check(
    paths: tuple[str, ...], output: str, show_exempt: bool, stdin_filename: str | None, **flags: Any
) -> int:
    """Report misuse of no_grad_set in files and folders (default: the current folder)."""
    from no_grad_lint.check import check
    from no_grad_lint.project.policy import Options
    from no_grad_lint.report.formats import render_check

    overlay = {}
    if "-" in paths or (stdin_filename and not paths):
        name = os.path.abspath(stdin_filename or "<stdin>")
        overlay[name] = sys.stdin.buffer.read()
        paths = tuple(name if path == "-" else path for path in paths or "-")
    elif stdin_filename:
        raise click.UsageError("--stdin-filename goes with `-` as a path")
    with progress_bar("Checking") as progress:
        result = check(paths or ["."], Options(overlay=overlay, **flags), progress)
    _print(render_check(result, output, show_exempt=show_exempt))
    return result.failed


@click.command()
@click.argument("rule", required=False)
def explain(rule: str | None) -> None:
    """Explain a rule, given by code or name, or list the rules."""
    from no_grad_lint.report.explain import render_list, render_rule
    from no_grad_lint.rules import rule_named

    _print(render_rule(rule_named(rule)) if rule else render_list())


COMMANDS = [check, explain]
