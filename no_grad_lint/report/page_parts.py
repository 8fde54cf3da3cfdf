"""What the HTML pages are made of: a grid, and lists. The reader narrows all of them with one set of filters."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

# A value for each filter, such as a backend and a level. A thing passes if one of its cases has all that is chosen,
# so a filter for which it has no value hides it.
Case = Mapping[str, str]

COLUMN = "in"  # the filters that the grid itself goes by
LEVEL = "level"


def page_id(*parts: str) -> str:
    """Return an id that names the same thing on every page, and that reads well in an address."""
    words = (re.findall(r"[\w.]+", part.replace("=-", "=minus ")) for part in parts)
    return "--".join(map("-".join, words))


class Level(NamedTuple):
    """One of the states that the cells of a grid can have. Its symbol says the same as its colour."""

    name: str
    symbol: str
    tone: str  # a class of `page.css`
    meaning: str


class Filter(NamedTuple):
    key: str  # in a `Case`, and in the address
    label: str
    values: Sequence[str]


@dataclass(frozen=True)
class GridCell:
    """A cell of a grid, which opens to show its `details`."""

    level: Level
    label: str  # a word or two beside the symbol
    summary: str
    details: list[str]
    cases: Sequence[Case]
    links: Mapping[str, str] = field(default_factory=dict)  # the text of each link, by the id that it leads to


@dataclass(frozen=True)
class GridRow:
    names: tuple[str, ...]  # an op, and perhaps its input or its dtype
    cells: dict[str, GridCell]  # by column
    is_optional: bool = False  # it is hidden until asked for

    @property
    def id(self) -> str:
        return page_id(*self.names)


@dataclass(frozen=True)
class Grid:
    """A table that the reader can sort. A row's *overall* level is that of one of its cells in the chosen columns."""

    heading: str  # of the rows' names
    columns: Mapping[str, str]  # what each means
    rows: list[GridRow]
    levels: list[Level]  # the worst first
    precedence: list[Level]  # the first of these that a row has is its overall level
    key: Mapping[str, str]  # what its other headings and marks mean

    @property
    def levels_in_use(self) -> list[Level]:
        used = {case[LEVEL] for row in self.rows for cell in row.cells.values() for case in cell.cases}
        return [level for level in self.levels if level.name in used]

    def filters(self, column_label: str) -> list[Filter]:
        levels = [level.name for level in self.levels_in_use]
        return [Filter(LEVEL, "Level", levels), Filter(COLUMN, column_label, list(self.columns))]


def overall(row: GridRow, precedence: Sequence[Level]) -> Level:
    return min((cell.level for cell in row.cells.values()), key=precedence.index)


class Item(NamedTuple):
    """A row of a list."""

    names: tuple[str, ...]  # what a search finds it by; the first stands for it in a preview
    cells: Sequence[str]
    cases: Sequence[Case] = ()
    row: str = ""  # the id of a row of the grid, if it is shown only while that row has one of the list's `overall`


@dataclass(frozen=True)
class ItemList:
    """A folded table, with a count of the items that pass the filters."""

    id: str
    title: str
    advice: str  # what to do about them
    headings: Sequence[str]
    items: list[Item]
    overall: Sequence[Level] = ()


def cases_of(columns: Iterable[str], level: Level) -> list[Case]:
    return [{COLUMN: column, LEVEL: level.name} for column in columns] or [{LEVEL: level.name}]
