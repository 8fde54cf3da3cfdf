"""The `review` command."""

from __future__ import annotations

from typing import IO, Any

import click

from no_grad_lint.cli.options import FINDING_FORMATS, format_option, paths_argument, project_options, rule_options
from no_grad_lint.cli.printing import print_report
from no_grad_lint.report.terminal import progress_bar


@click.command(short_help="Report what a change does, and gate it on approval.")
@paths_argument
@click.option("--base", required=True, metavar="REV", help="The branch that the change is to be merged into.")
@click.option("--head", metavar="REV", help="Review this commit instead of the working tree.")
@click.option("--reviews", type=click.File("rb"), metavar="FILE|-", help="The pull request's reviews, as JSON from gh.")
@click.option(
    "--gate",
    "gates",
    type=click.Choice(["coverage", "whitelists"]),
    multiple=True,
    help="Require approval of lost coverage, or of new entries in the other whitelists. Repeatable.",
)
@format_option(*FINDING_FORMATS)
@rule_options
@project_options
def review(
    paths: tuple[str, ...],
    base: str,
    head: str | None,
    reviews: IO[bytes] | None,
    gates: tuple[str, ...],
    output: str,
    **flags: Any,
) -> int:
    """Report what a change does to gradient checking, and fail until its whitelist entries are approved."""
    from no_grad_lint.project.policy import Options
    from no_grad_lint.review.output.formats import render_review
    from no_grad_lint.review.reviews import parse_reviews
    from no_grad_lint.review.run import review

    parsed_reviews = parse_reviews(reviews.read()) if reviews else None
    with progress_bar("Reviewing") as progress:
        result = review(base, head, paths, parsed_reviews, Options(**flags), progress, gates)
    print_report(render_review(result, output))
    return result.failed
