"""The `check` command."""

from __future__ import annotations

import os
import sys
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from no_grad_lint import __version__
from no_grad_lint.cli.options import FINDING_FORMATS, format_option, paths_argument, project_options, rule_options
from no_grad_lint.cli.printing import print_notes, print_report
from no_grad_lint.report.blocks import decode_report, encode_report
from no_grad_lint.report.terminal import progress_bar
from no_grad_lint.survey.cache.reports import ReportCache

if TYPE_CHECKING:
    from no_grad_lint.check.result import CheckResult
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
    if not (paths or is_hook):
        paths = ("-",) if stdin_filename else (".",)
    paths, overlay = _read_standard_input(paths, stdin_filename)
    exclusive_modes = [since is not None, is_hook, bool(fix or diff or overlay)]
    if exclusive_modes.count(True) > 1:
        raise click.UsageError("--since and --pre-commit go with neither each other, --fix, --diff nor standard input")
    if fix and overlay and not diff:
        raise click.UsageError("--fix cannot write to standard input; use --diff")
    if diff and output != "text":
        raise click.UsageError("--diff prints a patch, so it does not go with --format")
    if quiet and (show_exempt or output not in ("text", "concise")):
        raise click.UsageError("--quiet prints the findings alone, so it does not go with --format or --show-exempt")
    if quiet:
        output = "quiet"

    cache = None
    if flags["use_cache"] and not any(exclusive_modes):
        arguments = (paths, output, show_exempt, sorted(flags.items()))
        cache = ReportCache(flags["cache_dir"], arguments)
        if cached := cache.recall():
            return _print_result(*cached)

    # A cached report needs none of the imports from here on, and they take longer than repeating it.
    if any(exclusive_modes):
        from no_grad_lint.project.policy import Options

        options = Options(overlay=overlay, **flags)
        if fix or diff:
            _fix(paths, options, is_preview=diff)
        result = _run_check(paths, options, since, is_hook=is_hook)
    else:
        result = _run_plain_check(paths, flags)
    if diff:
        return result.failed

    from no_grad_lint.check.output.formats import render_check, stderr_notes

    report = encode_report(render_check(result, output, show_exempt=show_exempt))
    notes = stderr_notes(result, output)
    if cache:
        cache.keep([report, notes, result.failed], result.files)
    return _print_result(report, notes, result.failed)


def _print_result(encoded_report: str | list[Any], notes: list[str], failed: bool) -> int:
    """Print a report and its notes, and return the exit status."""
    print_report(decode_report(encoded_report))
    print_notes(notes)
    return failed


def _run_plain_check(paths: tuple[str, ...], flags: dict[str, Any]) -> CheckResult:
    """Check files as they are on disk. A worker loads the analysis while this process finds out what there is to do."""
    from no_grad_lint.source.files import FileSystem
    from no_grad_lint.survey.worker import Worker

    with closing(Worker(FileSystem())) as worker, progress_bar("Checking") as progress:
        from no_grad_lint.check import check
        from no_grad_lint.project.policy import Options

        return check(paths, Options(**flags), progress, early_worker=worker)


def _run_check(paths: tuple[str, ...], options: Options, since: str | None, *, is_hook: bool) -> CheckResult:
    """Check the paths in full, or only for what is new under `--since` or `--pre-commit`."""
    with progress_bar("Checking") as progress:
        if since is None and not is_hook:
            from no_grad_lint.check import check

            return check(paths, options, progress)
        from no_grad_lint.review.since import check_for_hook, check_since

        if since is None:
            return check_for_hook(paths, os.environ, options, progress)
        return check_since(since, paths, options, progress)


def _read_standard_input(
    paths: tuple[str, ...], stdin_filename: str | None
) -> tuple[tuple[str, ...], dict[str, bytes]]:
    """Return the paths to check, with `-` replaced by the path that standard input stands for, and an overlay.

    The overlay maps that path to the input's content, and is empty if standard input is not among the paths.
    """
    if "-" not in paths:
        if stdin_filename:
            raise click.UsageError("--stdin-filename goes with `-` as a path")
        return paths, {}
    stdin_path = os.path.abspath(stdin_filename or "<stdin>")
    paths = tuple(stdin_path if path == "-" else path for path in paths)
    return paths, {stdin_path: sys.stdin.buffer.read()}


def _fix(paths: tuple[str, ...], options: Options, *, is_preview: bool) -> None:
    """Write the fixes, or print them as a diff, and say what was and was not fixed."""
    from no_grad_lint.check.fix import plan_fixes
    from no_grad_lint.check.output.fixes import describe_fixes
    from no_grad_lint.report.diff import render_diff
    from no_grad_lint.source.writing import write_changes

    with progress_bar("Checking") as progress:
        plan = plan_fixes(paths, options, progress)
    if is_preview:
        print_report(render_diff(plan.changes))
    else:
        write_changes(plan.changes)
    print_notes(describe_fixes(plan, were_written=not is_preview))
