"""`Findings` holds the result of an audit or of a comparison, and turns it into text or JSON."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from pipeline.core.logs import printable

_MAX_CELL_WIDTH = 100
_INDENT = " " * 11  # as wide as a table's count


class Findings(Mapping[str, pd.DataFrame]):
    """A mapping of names to DataFrames, in the order of `titles`.

    A table that could not be made is absent, so an empty table always means that nothing was found.
    `notes` are sentences on what could not be checked, and why.
    """

    def __init__(
        self, tables: dict[str, pd.DataFrame], titles: Mapping[str, str], notes: list[str]
    ) -> None:
        self._tables = {
            name: tables[name].reset_index(drop=True) for name in titles if name in tables
        }
        self._titles = titles
        self.notes = notes

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def __repr__(self) -> str:
        return self.to_text(3)

    def to_text(self, max_rows: int) -> str:
        """Return what the commands print: each table's count and first rows, then the notes."""
        lines = []
        for name, table in self.items():
            lines.append(f"{len(table):>9,}  {self._titles[name]} [{name}]")
            if len(table):
                rows = [row.values() for row in self.rows(name, max_rows)]
                lines += _aligned([table.columns, *rows])
            if len(table) > max_rows:
                lines.append(f"{_INDENT}...")
        return "\n".join([*lines, *(f"Note: {printable(note)}" for note in self.notes)])

    def rows(self, name: str, max_rows: int | None = None) -> list[dict[str, Any]]:
        """Return the first rows of a table as dicts, with only such values as JSON has."""
        rows: list[dict[str, Any]] = json.loads(self[name][:max_rows].to_json(orient="records"))
        return rows

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {**{name: self.rows(name) for name in self}, "notes": self.notes}


def _aligned(rows: list[Iterable[object]]) -> list[str]:
    """Return one indented line for each row, with the cells padded into columns."""
    cells = [
        ["" if value is None else str(value)[:_MAX_CELL_WIDTH] for value in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = ("  ".join(map(str.ljust, row, widths)) for row in cells)
    return [printable((_INDENT + line).rstrip()) for line in padded]
