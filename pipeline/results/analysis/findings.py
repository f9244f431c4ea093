"""`Findings` holds the result of an audit or of a comparison, and turns it into text or JSON."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd

from pipeline.core.logs import printable

_MAX_CELL_WIDTH = 100
_INDENT = " " * 11  # as wide as a table's count


@dataclass(frozen=True)
class About:
    """What a reader needs to know of one table. A comparison's tables have only a title."""

    title: str
    severity: str | None = None
    advice: str = ""
    #: How many pages the check could not look at, by a reason that continues "3 pages".
    unseen: dict[str, int] = field(default_factory=dict)

    def unseen_sentence(self) -> str:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.unseen.items())
        return f"Pages that it could not look at: {reasons}." if reasons else ""


class Findings(Mapping[str, pd.DataFrame]):
    """A mapping of names to DataFrames, in the order of `about`.

    A table that could not be made is absent, so an empty table always means that nothing was found.
    `notes` are sentences on what could not be checked, and why.
    """

    def __init__(
        self, tables: dict[str, pd.DataFrame], about: Mapping[str, About], notes: list[str]
    ) -> None:
        self._tables = {
            name: tables[name].reset_index(drop=True) for name in about if name in tables
        }
        self.about = {name: about[name] for name in self._tables}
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
            about = self.about[name]
            severity = f", {about.severity}" if about.severity and len(table) else ""
            lines.append(f"{len(table):>9,}  {about.title} [{name}]{severity}")
            if len(table):
                shown = self[name][:max_rows].dropna(axis="columns", how="all").columns
                rows = [[row[str(c)] for c in shown] for row in self.rows(name, max_rows)]
                lines += _aligned([shown, *rows])
            more = "..." if len(table) > max_rows else ""
            sentences = (more, about.advice if len(table) else "", about.unseen_sentence())
            lines += [_INDENT + printable(each) for each in sentences if each]
        return "\n".join([*lines, *(f"Note: {printable(note)}" for note in self.notes)])

    def rows(self, name: str, max_rows: int | None = None) -> list[dict[str, Any]]:
        """Return the first rows of a table as dicts, with only such values as JSON has."""
        rows: list[dict[str, Any]] = json.loads(self[name][:max_rows].to_json(orient="records"))
        return rows

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        checks = [
            {"name": name, "count": len(self[name]), **asdict(about)}
            for name, about in self.about.items()
            if about.severity
        ]
        tables = {name: self.rows(name) for name in self}
        return {**tables, **({"checks": checks} if checks else {}), "notes": self.notes}


def _aligned(rows: list[Iterable[object]]) -> list[str]:
    """Return one indented line for each row, with the cells padded into columns."""
    cells = [
        ["" if value is None else str(value)[:_MAX_CELL_WIDTH] for value in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = ("  ".join(map(str.ljust, row, widths)) for row in cells)
    return [printable((_INDENT + line).rstrip()) for line in padded]
