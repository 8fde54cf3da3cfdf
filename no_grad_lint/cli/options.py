"""The flags that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

FINDING_FORMATS = ("text", "concise", "json", "github", "sarif", "markdown")


def _combine(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Return one decorator that does what these would do, written one above the other."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _parse_rule_names(
    context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> tuple[str, ...] | None:
    """Return the rules that a flag names, or None if it is not given, so that the config decides."""
    if not values:
        return None
    names = " ".join(values).replace(",", " ").split()
    if not names and parameter.name == "select":
        raise click.BadParameter("it names no rule")
    return tuple(names)


def format_option(*formats: str) -> Callable[[Command], Command]:
    """Return the `--format` flag with these choices. A command gets its value as `output`."""
    return click.option(
        "--format", "output", type=click.Choice(formats), default="text", show_default=True, help="The report's format."
    )


paths_argument = click.argument("paths", nargs=-1, metavar="[PATH]...")

# A command passes these, and `rule_options`, on to `Options`, so each is named after a field of it.
project_options = _combine(
    click.option("--whitelist", metavar="FILE", help="Use this whitelist instead of the project's."),
    click.option("--config", metavar="FILE", help="Read [tool.no-grad-lint] from this file."),
    click.option(
        "--exclude",
        metavar="PATTERN",
        multiple=True,
        callback=lambda context, parameter, values: values or None,
        help="Leave out the paths that match, in .gitignore syntax. Repeatable.",
    ),
    click.option("--no-cache", "use_cache", flag_value=False, default=True, help="Neither read nor write the cache."),
    click.option("--cache-dir", metavar="FOLDER", help="Keep the cache here instead of in the user's cache folder."),
    click.option(
        "--jobs",
        "-j",
        type=click.IntRange(1),
        metavar="N",
        help="Use at most N processes.  [default: one a core, up to 8]",
    ),
)

rule_options = _combine(
    click.option(
        "--select",
        metavar="RULES",
        multiple=True,
        callback=_parse_rule_names,
        help="Report only these rules: codes or names, with commas between.",
    ),
    click.option(
        "--ignore", metavar="RULES", multiple=True, callback=_parse_rule_names, help="Do not report these rules."
    ),
    click.option("--strict/--no-strict", default=None, help="Fail on warnings too."),
)
