"""This module writes a table or records as CSV or as JSON lines."""

from __future__ import annotations

import base64
import contextlib
import csv
import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from decimal import Decimal
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from pipeline.core import schemas
from pipeline.core.errors import InputError
from pipeline.results.analysis.anchors import read_anchors
from pipeline.results.analysis.audit import audit
from pipeline.results.analysis.checks import CHECKS
from pipeline.results.analysis.checks.site import Site
from pipeline.results.analysis.coverage import warn_of_shortfall
from pipeline.results.analysis.facts import facts_of
from pipeline.results.analysis.seed_outcomes import read_seed_outcomes
from pipeline.store import records
from pipeline.store.parts import read_batches
from pipeline.store.reader import FolderReader

#: A spreadsheet takes a cell that begins so for a formula, even in quotes or after spaces.
_FORMULA = re.compile("[\t\r\n]|[\\s\x00]*[-=+@\uff1d\uff0b\uff0d\uff20]")


def batches(
    reader: FolderReader, site: Callable[[], Site], table: str, form: str
) -> Iterator[pa.Table]:
    """Return a table's rows in batches. There is always one batch, which gives the columns."""
    name = table.removeprefix("records/")
    names = records.names(reader.files)
    if table == "bodies" and form == "csv":
        raise InputError("bodies do not fit in cells; export them as jsonl or warc")
    if table in schemas.PUBLIC:
        return itertools.chain(
            [schemas.PUBLIC[table].empty_table()], read_batches(reader.files, table)
        )
    if table == "seeds" and table not in names:
        return iter([read_seed_outcomes(reader)])
    if table == "anchors":
        return read_anchors(reader)
    if table == "facts" or table in CHECKS:
        frame = facts_of(site()) if table == "facts" else _findings_of(site(), table)
        return iter([pa.Table.from_pandas(frame, preserve_index=False)])
    if name not in names:
        known = [
            *schemas.PUBLIC,
            "seeds",
            "facts",
            "anchors",
            *CHECKS,
            *(f"records/{each}" for each in names),
        ]
        raise InputError(f"there is no table {table!r}, only {', '.join(known)}")
    return _records(reader, name)


def write_csv(tables: Iterator[pa.Table], out: IO[bytes], *, raw: bool = False) -> int:
    """Write a header and the rows, and return the number of rows.

    All text is quoted, so that no cell is split by a program whose separator is the semicolon.
    Unless it is to be `raw`, text that a spreadsheet would take for a formula gets a ``'``.
    """
    cell = _raw_cell if raw else _cell
    count = 0
    for number, table in enumerate(tables):
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        if number == 0:
            writer.writerow(map(cell, table.column_names))
        writer.writerows(map(cell, row.values()) for row in _rows(table))
        out.write(text.getvalue().encode())
        count += len(table)
    return count


def write_lines(tables: Iterator[pa.Table], out: IO[bytes]) -> int:
    """Write each row as a line of JSON, and return the number of rows."""
    return write_objects((row for table in tables for row in _rows(table)), out)


def write_objects(rows: Iterable[dict[str, Any]], out: IO[bytes]) -> int:
    """Write each dict as a line of JSON, and return their number."""
    count = 0
    for row in rows:
        out.write(f"{_json(row)}\n".encode())
        count += 1
    return count


def _findings_of(site: Site, check: str) -> pd.DataFrame:
    findings = audit(site, [check])
    if check not in findings:
        raise InputError(f"{check} cannot be checked in this crawl. {' '.join(site.notes)}".strip())
    warn_of_shortfall(site.reader)
    return findings[check]


def _records(reader: FolderReader, name: str) -> Iterator[pa.Table]:
    with contextlib.closing(records.Table(reader.files, name)) as table:
        yield from table.batches()


def _rows(table: pa.Table) -> list[dict[str, Any]]:
    has_maps = any(pa.types.is_nested(kind) for kind in table.schema.types)
    options = {"maps_as_pydicts": "lossy"} if has_maps else {}
    rows: list[dict[str, Any]] = table.to_pylist(**options)
    return rows


def _cell(value: Any) -> Any:
    raw = _raw_cell(value)
    return f"'{raw}" if isinstance(raw, str) and _FORMULA.match(raw) else raw


def _raw_cell(value: Any) -> Any:
    if value is None or isinstance(value, int | float | Decimal):
        return value
    return _json(value) if isinstance(value, list | dict) else _plain(value)


def _plain(value: object) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, date) else str(value)


def _json(value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=_plain, allow_nan=False)
    except ValueError:  # JSON has no NaN or infinity, so those become null
        return _json(json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None))
