"""The result of an audit or a comparison."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from pipeline.core.logs import printable

_WIDEST = 100


class Findings(Mapping[str, pd.DataFrame]):
    """DataFrames by name. `notes` are sentences on what could not be checked, and why."""

    def __init__(
        self, tables: dict[str, pd.DataFrame], titles: Mapping[str, str], notes: list[str]
    ) -> None:
        self._tables = {
            name: tables[name].reset_index(drop=True) for name in titles if name in tables
        }
        self._titles, self.notes = titles, notes

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def __repr__(self) -> str:
        return self._text(3)

    def _text(self, most: int) -> str:
        lines = []
        for name, table in self.items():
            lines.append(f"{len(table):>9,}  {self._titles[name]} [{name}]")
            rows = [list(table.columns), *(row.values() for row in self._rows(name, most))]
            cells = [["" if each is None else str(each)[:_WIDEST] for each in row] for row in rows]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            for row in cells if len(table) else ():
                lines.append(printable(f"{'':11}{'  '.join(map(str.ljust, row, widths))}".rstrip()))
            if len(table) > most:
                lines.append(f"{'':11}...")
        return "\n".join([*lines, *(f"Note: {printable(note)}" for note in self.notes)])

    def _rows(self, name: str, most: int | None = None) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = json.loads(self[name][:most].to_json(orient="records"))
        return rows

    def _json(self) -> dict[str, Any]:
        return {**{name: self._rows(name) for name in self}, "notes": self.notes}
