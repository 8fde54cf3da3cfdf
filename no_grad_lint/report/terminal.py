"""Styled lines, and where they go. rich is imported only when there is a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from no_grad_lint.report.blocks import Block, Code, Heading, Line, Prose, Table
from no_grad_lint.report.safety import inert

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

    from no_grad_lint.model.progress import Progress

_PROGRESS_DELAY = 1.0


def plain(line: Line) -> str:
    return inert("".join(part if isinstance(part, str) else part[0] for part in line)).rstrip()


def show(blocks: Iterable[Block]) -> None:
    """Print to standard output: plain and unwrapped unless it is a terminal."""
    if not sys.stdout.isatty():
        sys.stdout.write("".join(f"{plain(line)}\n" for block in blocks for line in _lines(block)))
        return
    console = _console()
    for block in blocks:
        if isinstance(block, Table):
            console.print(_rich_table(block))
        elif isinstance(block, Prose):
            console.print(_indented(_rich_text([block.text])))
        else:
            for line in _lines(block):
                console.print(_rich_text(line), soft_wrap=True)


def _lines(block: Block) -> list[Line]:
    match block:
        case Heading(text):
            return [[(text, "bold")]]
        case Prose(text):
            return [[f"  {text}"]]
        case Code(text):
            return [[(f"    {line}", "cyan")] for line in text.split("\n")]
        case Table(headers, rows):
            cells = [[plain([cell]) for cell in row] for row in (headers, *rows)]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            return [["  " + "  ".join(map(str.ljust, row, widths))] for row in cells]
    return [block]


def _console(**options: Any) -> Console:
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, **options)


def _rich_text(line: Line) -> Text:
    from rich.text import Text

    return Text.assemble(*(inert(part) if isinstance(part, str) else (inert(part[0]), part[1]) for part in line))


def _rich_table(table: Table) -> Any:
    from rich.table import Table as RichTable

    grid = RichTable(box=None, pad_edge=False, header_style="dim")
    for header in table.headers:
        grid.add_column(_rich_text([header]), overflow="fold")
    for row in table.rows:
        grid.add_row(*(_rich_text([cell]) for cell in row))
    return _indented(grid)


def _indented(content: Any) -> Any:
    from rich.padding import Padding

    return Padding(content, (0, 0, 0, 2), expand=False)


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """A bar on standard error, if that is a terminal, once the work has proved long."""
    due = time.monotonic() + _PROGRESS_DELAY
    bars: list[Any] = []

    def advance(done: int, total: int) -> None:
        if time.monotonic() < due or not sys.stderr.isatty():
            return
        if not bars:
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

            columns = (description, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
            # No refresh thread: workers are forked.
            bar = Progress(
                *columns,
                console=_console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            bars.append(stack.enter_context(bar))
            bar.add_task(description)
        bars[0].update(bars[0].task_ids[0], completed=done, total=total, refresh=True)

    with ExitStack() as stack:
        yield advance
