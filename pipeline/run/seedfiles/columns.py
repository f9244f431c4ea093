"""Choose the column of a table that holds its URLs."""

from __future__ import annotations

import re
from typing import NamedTuple

from pipeline.core.errors import InputError

_COLUMN_NAMES = ("url", "urls", "address")
#: This is stricter than what a seed may be, so that prices, dates and file names do not match.
_URL = re.compile(
    r"""
    [a-z]+:/
    | (?! [\w.-]+ \. (?:html?|php|aspx?|pdf|jpe?g|png|gif|svg|css|js|txt|xml|csv) $ )
      (?: localhost
        | (?:[\w-]+\.)+ (?:[^\W\d_]{2,}|xn--[\w-]+) \.?
        | \d{1,3} (?:\.\d{1,3}){3}
        | [a-z][\w-]* (?=:\d)
        | \[[\da-f:]+\]
      ) (?::\d+)? (?:[/?\#]|$)
    """,
    re.IGNORECASE | re.VERBOSE,
)


class Row(NamedTuple):
    """The cells of one row of a table, as text."""

    number: int  # of its line in the file, or of its row in the sheet
    cells: list[str]


class Entry(NamedTuple):
    """Text that should be a URL, with its place in words, such as "line 3"."""

    place: str
    text: str
    others: dict[str, str | None] | None = None  # the other cells of its row, by column


def is_url(cell: str) -> bool:
    return bool(_URL.match(cell))


def named_columns(cells: list[str]) -> list[int]:
    """Return the positions of the cells that name a column of URLs."""
    return [position for position, cell in enumerate(cells) if cell.lower() in _COLUMN_NAMES]


def find_header(rows: list[Row]) -> int | None:
    """Return the position of the row above the first URL that names a column URL or Address."""
    for position, row in enumerate(rows):
        if named_columns(row.cells):
            return position
        if any(map(is_url, row.cells)):
            break
    return None


def url_column(rows: list[Row], unit: str) -> list[Entry]:
    """Return the filled cells of the column named URL or Address, or else of the one with URLs.

    `unit` is what a message calls a row. Raises InputError if several columns qualify.
    """
    header = find_header(rows)
    if header is not None:
        body, names = rows[header + 1 :], rows[header].cells
        named = named_columns(names)
        with_urls = [
            n for n in named if any(is_url(entry.text) for entry in _column(body, n, unit))
        ]
        if len(with_urls) > 1:
            raise InputError(
                f"{unit} {rows[header].number} names several columns of URLs; rename all but one"
            )
        if with_urls:
            return _entries(body, with_urls[0], unit, names)
        return _unnamed_column(rows, unit) or _column(body, named[0], unit)
    return _unnamed_column(rows, unit)


def _unnamed_column(rows: list[Row], unit: str) -> list[Entry]:
    """Return the one column that is mostly URLs. The rows above the first URL are titles."""
    first = next((n for n, row in enumerate(rows) if any(map(is_url, row.cells))), len(rows))
    above = next((row.cells for row in reversed(rows[:first]) if any(row.cells)), [])
    rows = rows[first:]
    with_urls: dict[int, list[Entry]] = {}
    mostly_urls: dict[int, list[Entry]] = {}
    for position in range(max((len(row.cells) for row in rows), default=0)):
        column = _column(rows, position, unit)
        count = sum(is_url(entry.text) for entry in column)
        if count and column not in with_urls.values():
            with_urls[position] = column
            if 2 * count > len(column):
                mostly_urls[position] = column
    candidates = mostly_urls or with_urls
    if len(candidates) > 1:
        numbers = " and ".join(str(position + 1) for position in candidates)
        raise InputError(
            f"{unit} {rows[0].number} begins several columns of URLs (columns {numbers}); "
            "call the right one 'URL' in a header"
        )
    is_header = sum(map(bool, above)) > 1  # a title has one cell
    return _entries(rows, min(candidates), unit, above if is_header else []) if candidates else []


def _entries(rows: list[Row], position: int, unit: str, header: list[str]) -> list[Entry]:
    """Return the filled cells of a column, each with the rest of its row."""
    rows = [row for row in rows if position < len(row.cells) and row.cells[position]]
    used = {n for cells in (header, *(row.cells for row in rows)) for n, c in enumerate(cells) if c}
    names: dict[int, str] = {}
    for n in sorted(used - {position}):
        name = " ".join(header[n].split()) if n < len(header) else ""
        is_new = name and name not in names.values()
        names[n] = name if is_new else f"{name} column {n + 1}".strip()
    return [
        Entry(
            f"{unit} {number}",
            cells[position],
            {name: cells[n] or None if n < len(cells) else None for n, name in names.items()},
        )
        for number, cells in rows
    ]


def _column(rows: list[Row], position: int, unit: str) -> list[Entry]:
    return [
        Entry(f"{unit} {number}", cells[position])
        for number, cells in rows
        if position < len(cells) and cells[position]
    ]
