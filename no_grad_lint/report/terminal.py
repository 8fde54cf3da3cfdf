"""Prints blocks and progress bars. rich is slow to import, so it is imported only when there is a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from no_grad_lint.report.blocks import Block, Code, Heading, Line, Prose, Table, unstyled
from no_grad_lint.report.safety import escape_controls

if TYPE_CHECKING:
    import rich.progress
    from rich.console import Console, RenderableType
    from rich.text import Text

    from no_grad_lint.model.progress import Progress

_PROGRESS_DELAY = 1.0  # seconds


def print_blocks(blocks: Iterable[Block]) -> None:
    """Print blocks to standard output: styled if it is a terminal, and otherwise plain and unwrapped."""
    if sys.stdout.isatty():
        _print_styled(blocks)
    else:
        _print_plain(blocks)


def _print_plain(blocks: Iterable[Block]) -> None:
    lines = []
    for block in blocks:
        for line in _lay_out(block):
            lines.append(f"{_plain_text(line)}\n")
    sys.stdout.write("".join(lines))


def _print_styled(blocks: Iterable[Block]) -> None:
    console = _console()
    for block in blocks:
        if isinstance(block, Table):
            console.print(_indented(_rich_table(block)))
        elif isinstance(block, Prose):
            console.print(_indented(_rich_text([block.text])))
        else:
            for line in _lay_out(block):
                console.print(_rich_text(line), soft_wrap=True)


def _lay_out(block: Block) -> list[Line]:
    """Return a block as lines, none of them wrapped."""
    match block:
        case Heading(text):
            return [[(text, "bold")]]
        case Prose(text):
            return [[f"  {text}"]]
        case Code(text):
            return [[(f"    {line}", "cyan")] for line in text.split("\n")]
        case Table():
            return _lay_out_table(block)
    return [block]


def _lay_out_table(table: Table) -> list[Line]:
    rows = []
    for row in (table.headers, *table.rows):
        rows.append([_plain_text([cell]) for cell in row])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [["  " + "  ".join(map(str.ljust, row, widths))] for row in rows]


def _plain_text(line: Line) -> str:
    return escape_controls("".join(map(unstyled, line))).rstrip()


def _console(*, stderr: bool = False) -> Console:
    """Return a console that finds no markup in the text that it prints."""
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, stderr=stderr)


def _rich_text(line: Line) -> Text:
    from rich.text import Text

    rich_text = Text()
    for part in line:
        if isinstance(part, str):
            rich_text.append(escape_controls(part))
        else:
            text, style = part
            rich_text.append(escape_controls(text), style)
    return rich_text


def _rich_table(table: Table) -> RenderableType:
    from rich.table import Table as RichTable

    rich_table = RichTable(box=None, pad_edge=False, header_style="dim")
    for header in table.headers:
        rich_table.add_column(_rich_text([header]), overflow="fold")
    for row in table.rows:
        rich_table.add_row(*(_rich_text([cell]) for cell in row))
    return rich_table


def _indented(content: RenderableType) -> RenderableType:
    from rich.padding import Padding

    return Padding(content, (0, 0, 0, 2), expand=False)


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """Yield a progress callback. It draws a bar on standard error, if that is a terminal, after a short delay."""
    show_at = time.monotonic() + _PROGRESS_DELAY
    bar: rich.progress.Progress | None = None

    def advance(done: int, total: int) -> None:
        nonlocal bar
        if time.monotonic() < show_at or not sys.stderr.isatty():
            return
        if bar is None:
            bar = stack.enter_context(_rich_progress(description))
            bar.add_task(description)
        bar.update(bar.task_ids[0], completed=done, total=total, refresh=True)

    with ExitStack() as stack:
        yield advance


def _rich_progress(description: str) -> rich.progress.Progress:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    return Progress(
        description,
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=_console(stderr=True),
        auto_refresh=False,  # that would start a thread, and workers are forked
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
