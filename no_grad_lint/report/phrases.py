"""Words that the reports of all commands share."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterable

from no_grad_lint.model.code_spans import code_span, verbatim
from no_grad_lint.model.facts import Span
from no_grad_lint.source.files import relative

NO_DEFINITIONS = "No op definitions were found"


def place(span: Span) -> str:
    """Return where a span starts, as `path:line:column`."""
    return f"{relative(span.path)}:{span.line}:{span.column}"


def describe_places(spans: Iterable[Span]) -> str:
    """Return the places with each file named once, as in `a.py:3, 9; b.py:5`."""
    lines_by_path: defaultdict[str, dict[str, None]] = defaultdict(dict)  # Each inner dict is an ordered set.
    for span in sorted(spans):
        lines_by_path[relative(span.path)][str(span.line)] = None
    return "; ".join(f"{path}:{', '.join(lines)}" for path, lines in lines_by_path.items())


def some_places(spans: Iterable[Span], most: int = 4) -> str:
    """Return the first few places for a sentence, with a count of the rest."""
    places = sorted(set(spans))
    more = f", and {len(places) - most} more" if len(places) > most else ""
    return verbatim(describe_places(places[:most])) + more


def command_line(arguments: Iterable[str]) -> str:
    """Return a call of no-grad-lint that can be pasted into a shell."""
    return shlex.join(["no-grad-lint", *arguments])


def path_argument(path: str) -> str:
    """Return a path as a command's argument: relative, and not to be mistaken for a flag."""
    name = relative(path)
    return f"./{name}" if name.startswith("-") else name


def how_to_get_definitions(submodule: str | None) -> str:
    """Say how to get the op definitions, given the submodule that would bring them, if there is one."""
    if submodule:
        command = f"git submodule update --init {shlex.quote(relative(submodule))}"
        return f"To get them, run {code_span(command)}."
    return "To get them, set `op-definitions` to the folder `paddle/phi/ops/yaml` of a checkout of Paddle."
