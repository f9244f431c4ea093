"""Lay the cells of an HTML table out in rows and columns, as a browser does."""

from __future__ import annotations

import re

from pipeline.steps.extract.markup import Element

#: For each row and column, the cell that covers that place, or None.
Grid = list[list[Element]]

_MAX_PLACES = 5_000_000
_MAX_COLUMN_SPAN = 1000  # as in the HTML standard
_NUMBER = re.compile(r"\s*\+?([0-9]{1,9})")


class TableTooLargeError(ValueError):
    """The cells of a table span more places than the limit."""


def grid_of(table: Element) -> Grid:
    """Return the rows of a table, all of one length. Tables within its cells add no rows."""
    groups: dict[Element, list[Element]] = {}
    for row in table.iter("tr"):
        if next(row.iterancestors("table")) is table:
            groups.setdefault(
                next(row.iterancestors("thead", "tbody", "tfoot", "table")), []
            ).append(row)
    order = {"thead": 0, "tfoot": 2}
    rows: list[dict[int, Element]] = []
    room = _MAX_PLACES
    for group in sorted(groups, key=lambda each: order.get(each.tag, 1)):
        own, room = _lay_out(groups[group], room)
        rows += filter(None, own)
    width = max((max(row) + 1 for row in rows), default=0)
    if width * len(rows) > _MAX_PLACES:
        raise _too_large()
    return [[row.get(column) for column in range(width)] for row in rows]


def count_header_rows(grid: Grid) -> int:
    """Count the first rows that name the columns: those of a `thead`, or of `th` cells alone."""
    for number, row in enumerate(grid):
        cells = [cell for cell in row if cell is not None]
        is_in_head = cells[0].getparent().getparent().tag == "thead"
        filled = [cell for cell in cells if len(cell) or (cell.text or "").strip()]
        if not (is_in_head or (filled and all(cell.tag == "th" for cell in filled))):
            return number
    return min(1, len(grid))


def _lay_out(rows: list[Element], room: int) -> tuple[list[dict[int, Element]], int]:
    """Return the cells of one group of rows by their columns, and the places that are left."""
    places: list[dict[int, Element]] = [{} for _ in rows]
    for number, row in enumerate(rows):
        column = 0
        for cell in row.iterchildren("td", "th"):
            while column in places[number]:
                column += 1
            width = min(_span(cell, "colspan") or 1, _MAX_COLUMN_SPAN)
            covered = places[number : number + (_span(cell, "rowspan") or len(rows))]
            room -= width * len(covered)
            if room < 0:
                raise _too_large()
            for each in covered:
                each.update(dict.fromkeys(range(column, column + width), cell))
    return places, room


def _span(cell: Element, name: str) -> int:
    match = _NUMBER.match(cell.get(name, ""))
    return int(match[1]) if match else 1


def _too_large() -> TableTooLargeError:
    return TableTooLargeError(f"a table spans more than {_MAX_PLACES:,} cells, the limit")
