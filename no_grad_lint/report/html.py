"""Fills in the templates of the HTML pages. Each page holds its own style and script, and may load nothing else."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from no_grad_lint import __version__
from no_grad_lint.model.code_spans import split_code_spans
from no_grad_lint.report.blocks import Block, Code, Heading, Prose, Table, unstyled
from no_grad_lint.report.safety import escape_controls


class Level(NamedTuple):
    """One of the states that the cells of a grid can have. Its symbol says the same as its colour."""

    name: str
    symbol: str
    tone: str  # a class of `page.css`
    meaning: str


@dataclass(frozen=True)
class GridCell:
    """A cell of a grid, which opens to show its `details`."""

    level: Level
    label: str  # a word or two beside the symbol
    summary: str
    details: list[str]
    links: dict[str, str] = field(default_factory=dict)  # the text of each link, by the id that it leads to


@dataclass(frozen=True)
class GridRow:
    names: tuple[str, ...]  # such as an op and an input
    cells: dict[str, GridCell]  # by column
    level: Level  # of the row as a whole
    is_optional: bool = False  # it is hidden until asked for


@dataclass(frozen=True)
class Grid:
    """A table that the reader can search, filter and sort."""

    headings: tuple[str, ...]  # of the rows' names
    columns: list[str]
    rows: list[GridRow]
    levels: list[Level]  # the worst first

    @property
    def levels_in_use(self) -> list[Level]:
        used = {cell.level for row in self.rows for cell in row.cells.values()}
        return [level for level in self.levels if level in used]


class Section(NamedTuple):
    title: str
    blocks: list[Block]


def sections_of(blocks: Iterable[Block]) -> list[Section]:
    """Cut blocks into sections, one at each heading. The first block must be one."""
    sections: list[Section] = []
    for block in blocks:
        if isinstance(block, Heading):
            sections.append(Section(block.text, []))
        elif block:
            sections[-1].blocks.append(block)
    return sections


def render_page(template: str, **values: Any) -> str:
    """Fill in a template, which is named by its path in the package. The result is ASCII, to suit any console."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("no_grad_lint", ""),
        autoescape=True,
        finalize=_without_controls,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(code_spans=split_code_spans, unstyled=unstyled)
    environment.tests.update(code=_is(Code), prose=_is(Prose), table=_is(Table))
    style = _asset("page.css")
    script = _asset("page.js")
    policy = f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}"
    page = environment.get_template(template).render(
        values, style=style, script=script, policy=policy, version=__version__
    )
    return page.encode("ascii", "xmlcharrefreplace").decode() + "\n"


def _is(block_type: type) -> Any:
    return lambda block: isinstance(block, block_type)


def _without_controls(value: Any) -> Any:
    """Keep users' text from reordering the page or acting on a log that the page is printed to."""
    if type(value) is str:  # What a macro has rendered is of a subclass, and has been through here.
        return "\n".join(map(escape_controls, value.split("\n")))
    return value


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="ascii")


def _hash_source(text: str) -> str:
    """Return what a content security policy names an inline style or script by."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
