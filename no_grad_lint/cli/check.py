"""The `check` command."""

from __future__ import annotations

import os
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

from no_grad_lint import __version__
from no_grad_lint.cli.options import FINDING_FORMATS, format_option, paths_argument, project_options, rule_options
from no_grad_lint.cli.printing import print_notes, print_report
from no_grad_lint.report.terminal import progress_bar

if TYPE_CHECKING:
    from no_grad_lint.check import CheckResult
    from no_grad_lint.project.policy import Options


@click.command(short_help="Report misuse of no_grad_set.")
@paths_argument
@format_option(*FINDING_FORMATS)
@rule_options
@click.option("--since", metavar="REV", help="Report only what the working tree brings since it left this revision.")
@click.option("--pre-commit", "is_hook", is_flag=True, help="Report only what the commit or range at hand brings.")
@click.option("--fix", is_flag=True, help='Rewrite set("Filter") and ("Filter") as {"Filter"}, where that is safe.')
@click.option("--diff", is_flag=True, help="Show what --fix would change, in place of the report.")
@click.option("--show-exempt", is_flag=True, help="List the uses that the whitelist or bfloat16 exempts.")
@click.option("--quiet", "-q", is_flag=True, help="Print the findings alone, one to a line, for an editor.")
@click.option("--stdin-filename", metavar="PATH", help="The path that `-`, standard input, stands for.")
@project_options
@click.version_option(__version__, prog_name="no-grad-lint", message="%(prog)s %(version)s")
def check(
    paths: tuple[str, ...],
    output: str,
    since: str | None,
    is_hook: bool,
    fix: bool,
    diff: bool,
    show_exempt: bool,
    quiet: bool,
    stdin_filename: str | None,
    **flags: Any,
) -> int:
    """Report misuse of no_grad_set in files and folders (default: the current folder)."""
    from no_grad_lint.cli.receipts import Outcome, Receipts

    paths, overlay = _with_standard_input(paths, stdin_filename)
    if (since is not None) + is_hook + bool(fix or diff or overlay) > 1:
        raise click.UsageError("--since and --pre-commit go with neither each other, --fix, --diff nor standard input")
    if fix and overlay and not diff:
        raise click.UsageError("--fix cannot write to standard input; use --diff")
    if diff and output != "text":
        raise click.UsageError("--diff prints a patch, so it does not go with --format")
    if quiet and (show_exempt or output not in ("text", "concise")):
        raise click.UsageError("--quiet prints the findings alone, so it does not go with --format or --show-exempt")
    is_plain = since is None and not (is_hook or fix or diff or overlay)
    is_repeatable = flags["use_cache"] and is_plain
    receipts = Receipts(flags["cache_dir"], (paths, output, show_exempt, quiet, sorted(flags.items())))
    if not (is_repeatable and (outcome := receipts.recall())):
        from no_grad_lint.survey.pool import worker_started_ahead

        with worker_started_ahead() if is_plain else nullcontext():
            from no_grad_lint.project.policy import Options
            from no_grad_lint.report.formats import render_check
            from no_grad_lint.report.phrases import approvals_ahead, refusals

            options = Options(overlay=overlay, **flags)
            if fix or diff:
                _fix(paths, options, is_preview=diff)
            result = _run(paths, options, since, is_hook)
        report = "" if diff else render_check(result, "quiet" if quiet else output, show_exempt=show_exempt)
        has_no_place = quiet or output == "sarif"
        notes = [*refusals(result), *approvals_ahead(result)] if has_no_place else []
        outcome = Outcome(report if isinstance(report, str) else list(report), notes, result.failed)
        if is_repeatable:
            receipts.keep(outcome, result.files)
    print_report(outcome.report)
    print_notes(outcome.notes)
    return outcome.failed


def _run(paths: tuple[str, ...], options: Options, since: str | None, is_hook: bool) -> CheckResult:
    with progress_bar("Checking") as progress:
        if since is None and not is_hook:
            from no_grad_lint.check import check

            return check(paths, options, progress)
        from no_grad_lint.since import check_for_hook, check_since

        if since is None:
            return check_for_hook(paths, os.environ, options, progress)
        return check_since(since, paths, options, progress)


def _with_standard_input(paths: tuple[str, ...], name: str | None) -> tuple[tuple[str, ...], dict[str, bytes]]:
    if "-" not in paths and (paths or not name):
        if name:
            raise click.UsageError("--stdin-filename goes with `-` as a path")
        return paths or (".",), {}
    name = os.path.abspath(name or "<stdin>")
    return tuple(name if path == "-" else path for path in paths or "-"), {name: sys.stdin.buffer.read()}


def _fix(paths: tuple[str, ...], options: Options, *, is_preview: bool) -> None:
    from no_grad_lint.fix import plan_fixes
    from no_grad_lint.report.fixes import describe_fixes, render_diff
    from no_grad_lint.source.writing import write_changes

    with progress_bar("Checking") as progress:
        plan = plan_fixes(paths, options, progress)
    if is_preview:
        print_report(render_diff(plan.changes))
    else:
        write_changes(plan.changes)
    print_notes(describe_fixes(plan, were_written=not is_preview))
