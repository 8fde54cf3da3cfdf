"""The `audit` command."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from no_grad_lint.cli.options import format_option, paths_argument, project_options
from no_grad_lint.cli.printing import print_in_format, print_notes, print_report
from no_grad_lint.report.terminal import progress_bar

if TYPE_CHECKING:
    from no_grad_lint.audit.run import AuditResult


@click.command(short_help="Show what is checked, and which entries can go.")
@paths_argument
@format_option("text", "markdown", "json", "html")
@click.option(
    "--op", "ops", metavar="NAME", multiple=True, help="Only this op, with the calls behind each cell. Repeatable."
)
@click.option("--all", "everything", is_flag=True, help="Show everything, not just what needs attention.")
@click.option("--fix", is_flag=True, help="Remove unused and repeated entries, and print the moves that need approval.")
@click.option("--diff", is_flag=True, help="Show what --fix would change.")
@project_options
def audit(
    paths: tuple[str, ...], output: str, ops: tuple[str, ...], everything: bool, fix: bool, diff: bool, **flags: Any
) -> None:
    """Show which gradients the tests really check, and which whitelist entries can go."""
    from no_grad_lint.audit.output.json_format import audit_document
    from no_grad_lint.audit.output.text import render_audit
    from no_grad_lint.audit.run import audit
    from no_grad_lint.project.policy import Options

    if (fix or diff) and output != "text":
        raise click.UsageError("--fix and --diff print a patch, so they do not go with --format")
    with progress_bar("Auditing") as progress:
        result = audit(paths or ["."], Options(**flags), ops, progress, everything=everything or output == "html")
    if fix or diff:
        _prune(result, is_preview=diff)
    elif output == "html":
        from no_grad_lint.audit.output.page import audit_page

        print_report(audit_page(result, paths[0] if paths else "."))
    else:
        blocks = render_audit(result, everything=everything, with_calls=bool(ops))
        print_in_format(output, lambda: audit_document(result), blocks)


def _prune(result: AuditResult, *, is_preview: bool) -> None:
    """Remove the whitelist entries that can go, or print that as a diff, and print the moves that need approval.

    A move takes an entry to the permanent list. A preview prints the moves to standard error, so that its standard
    output is a patch of the removals alone.
    """
    from no_grad_lint.audit.output.pruning import describe_removals, render_moves
    from no_grad_lint.audit.pruning import plan_pruning
    from no_grad_lint.report.diff import render_diff
    from no_grad_lint.source.writing import write_changes

    plans = plan_pruning(result)
    changes = {plan.path: (plan.before, plan.pruned) for plan in plans if plan.pruned != plan.before}
    moves = "".join(map(render_moves, plans))
    if is_preview:
        print_report(render_diff(changes))
        click.echo(moves, nl=False, err=True)
    else:
        write_changes(changes)
        print_report(moves)
    print_notes(describe_removals(plans, were_written=not is_preview))
