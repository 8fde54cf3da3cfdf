"""The commands. Each parses its flags, calls one use case, prints the result and gives the exit status."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from collections.abc import Callable, Iterable
from typing import IO, TYPE_CHECKING, Any

import click

from no_grad_lint import __version__
from no_grad_lint.cli.options import format_option, paths_argument, project_options, rule_options
from no_grad_lint.model.errors import LintError
from no_grad_lint.report.blocks import Block, Report
from no_grad_lint.report.safety import inert
from no_grad_lint.report.terminal import progress_bar, show

if TYPE_CHECKING:
    from no_grad_lint.project.policy import Options


_FINDING_FORMATS = ("text", "concise", "json", "github", "sarif", "markdown")


def _print(report: Report) -> None:
    """A reader that hangs up, as `head` does, changes no verdict."""
    with contextlib.suppress(BrokenPipeError):
        if isinstance(report, str):
            sys.stdout.write(report)
        else:
            show(report)


def _print_as(output: str, document: Callable[[], dict[str, Any]], blocks: Iterable[Block]) -> None:
    from no_grad_lint.report.json_format import dumps
    from no_grad_lint.report.markdown import to_markdown

    _print(dumps(document()) if output == "json" else to_markdown(blocks) if output == "markdown" else blocks)


@click.command(short_help="Report misuse of no_grad_set.")
@paths_argument
@format_option(*_FINDING_FORMATS)
@rule_options
@click.option("--fix", is_flag=True, help='Rewrite set("Filter") and ("Filter") as {"Filter"}, where that is safe.')
@click.option("--diff", is_flag=True, help="Show what --fix would change, in place of the report.")
@click.option("--show-exempt", is_flag=True, help="List the uses that the whitelist or bfloat16 exempts.")
@click.option("--stdin-filename", metavar="PATH", help="The path that `-`, standard input, stands for.")
@project_options
@click.version_option(__version__, prog_name="no-grad-lint", message="%(prog)s %(version)s")
def check(
    paths: tuple[str, ...],
    output: str,
    fix: bool,
    diff: bool,
    show_exempt: bool,
    stdin_filename: str | None,
    **flags: Any,
) -> int:
    """Report misuse of no_grad_set in files and folders (default: the current folder)."""
    from no_grad_lint.check import check
    from no_grad_lint.project.policy import Options
    from no_grad_lint.report.formats import render_check

    paths, overlay = _with_standard_input(paths, stdin_filename)
    if fix and overlay and not diff:
        raise click.UsageError("--fix cannot write to standard input; use --diff")
    if diff and output != "text":
        raise click.UsageError("--diff prints a patch, so it does not go with --format")
    options = Options(overlay=overlay, **flags)
    if fix or diff:
        _fix(paths, options, is_preview=diff)
    with progress_bar("Checking") as progress:
        result = check(paths, options, progress)
    if not diff:
        _print(render_check(result, output, show_exempt=show_exempt))
    return result.failed


def _with_standard_input(paths: tuple[str, ...], name: str | None) -> tuple[tuple[str, ...], dict[str, bytes]]:
    if "-" not in paths and (paths or not name):
        if name:
            raise click.UsageError("--stdin-filename goes with `-` as a path")
        return paths or (".",), {}
    name = os.path.abspath(name or "<stdin>")
    return tuple(name if path == "-" else path for path in paths or "-"), {name: sys.stdin.buffer.read()}


def _fix(paths: tuple[str, ...], options: Options, *, is_preview: bool) -> None:
    """The notes go to standard error, so that the diff or the report stays fit for a program."""
    from no_grad_lint.fix import plan_fixes, write_fixes
    from no_grad_lint.report.fixes import describe_fixes, render_diff

    with progress_bar("Checking") as progress:
        plan = plan_fixes(paths, options, progress)
    if is_preview:
        _print(render_diff(plan))
    else:
        write_fixes(plan)
    for line in describe_fixes(plan, were_written=not is_preview):
        click.echo(inert(line), err=True)


@click.command(short_help="Report what a change does, and gate it on approval.")
@paths_argument
@click.option("--base", required=True, metavar="REV", help="The branch that the change is to be merged into.")
@click.option("--head", metavar="REV", help="Review this commit instead of the working tree.")
@click.option("--reviews", type=click.File("rb"), metavar="FILE|-", help="The pull request's reviews, as JSON from gh.")
@format_option(*_FINDING_FORMATS)
@rule_options
@project_options
def review(
    paths: tuple[str, ...], base: str, head: str | None, reviews: IO[bytes] | None, output: str, **flags: Any
) -> int:
    """Report what a change does to gradient checking, and fail until its whitelist entries are approved."""
    from no_grad_lint.project.policy import Options
    from no_grad_lint.report.review import render_review
    from no_grad_lint.review import review
    from no_grad_lint.review.reviews import parse_reviews

    parsed = parse_reviews(reviews.read()) if reviews else None
    with progress_bar("Reviewing") as progress:
        result = review(base, head, paths, parsed, Options(**flags), progress)
    _print(render_review(result, output))
    return result.failed


@click.command(short_help="Show what is checked, and which entries can go.")
@paths_argument
@format_option("text", "markdown", "json")
@click.option(
    "--op", "ops", metavar="NAME", multiple=True, help="Only this op, with the calls behind each cell. Repeatable."
)
@click.option("--all", "everything", is_flag=True, help="Show everything, not just what needs attention.")
@project_options
def audit(paths: tuple[str, ...], output: str, ops: tuple[str, ...], everything: bool, **flags: Any) -> None:
    """Show which gradients the tests really check, and which whitelist entries can go."""
    from no_grad_lint.audit import audit
    from no_grad_lint.project.policy import Options
    from no_grad_lint.report.audit_json import audit_document
    from no_grad_lint.report.audit_text import render_audit

    with progress_bar("Auditing") as progress:
        result = audit(paths or ["."], Options(**flags), ops, progress, everything=everything)
    _print_as(output, lambda: audit_document(result), render_audit(result, everything=everything, with_calls=bool(ops)))


@click.command(short_help="EXECUTE the tests with each input excluded in turn.")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@format_option("text", "markdown", "json")
@click.option("--python", metavar="EXE", help="The Python that has Paddle.  [default: no-grad-lint's own]")
@click.option("--op", "ops", metavar="NAME", multiple=True, help="Only this op. Repeatable.")
@click.option("--class", "classes", metavar="NAME", multiple=True, help="Only this test class. Repeatable.")
@click.option("--input", "inputs", metavar="NAME", multiple=True, help="Only this input. Repeatable.")
@click.option("--all-classes", is_flag=True, help="Every class, not one for each op in each file.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=60,
    show_default=True,
    metavar="S",
    help="Seconds for each run.",
)
@project_options
def probe(paths: tuple[str, ...], output: str, python: str | None, timeout: float, **flags: Any) -> int:
    """Run the tests with each input excluded in turn, to find bugs in gradient kernels.

    This command, alone, EXECUTES the tests and all that they import. Use it only on code that you trust.
    """
    from no_grad_lint.probe import probe
    from no_grad_lint.probe.plan import Selection
    from no_grad_lint.project.policy import Options
    from no_grad_lint.report.probe import probe_document, render_probe

    if math.isnan(timeout):
        raise click.BadParameter("it is not a number", param_hint="--timeout")
    selection = Selection(*(flags.pop(name) for name in ("ops", "classes", "inputs", "all_classes")))
    with progress_bar("Probing") as progress:
        result = probe(paths, selection, python, timeout, Options(**flags), progress)
    _print_as(output, lambda: probe_document(result), render_probe(result))
    if result.is_empty:
        raise LintError("nothing could be probed: every test was skipped or failed as written; the report says why")
    return bool(result.failures)


@click.command(short_help="Explain a rule, or list the rules.")
@click.argument("rule", required=False)
def explain(rule: str | None) -> None:
    """Explain a rule, given by code or name, or list the rules."""
    from no_grad_lint.report.explain import render_list, render_rule
    from no_grad_lint.rules import rule_named

    _print(render_rule(rule_named(rule)) if rule else render_list())


COMMANDS = [check, review, audit, probe, explain]
