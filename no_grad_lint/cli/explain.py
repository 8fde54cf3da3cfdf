"""The `explain` command."""

from __future__ import annotations

import click

from no_grad_lint.cli.printing import print_report


@click.command(short_help="Explain a rule, or list the rules.")
@click.argument("rule", required=False)
def explain(rule: str | None) -> None:
    """Explain a rule, given by code or name, or list the rules."""
    from no_grad_lint.check.output.explain import render_rule, render_rule_list
    from no_grad_lint.rules import rule_named

    if rule:
        print_report(render_rule(rule_named(rule)))
    else:
        print_report(render_rule_list())
