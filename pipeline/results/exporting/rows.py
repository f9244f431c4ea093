"""A table as CSV or JSON lines, and the crawl as RENDLER's results."""

from __future__ import annotations

import base64
import contextlib
import csv
import io
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import schemas
from pipeline.core.errors import InputError
from pipeline.store import records
from pipeline.store.parts import read_batches
from pipeline.store.reader import FolderReader

#: A spreadsheet takes such a cell for a formula, even in quotes, and some do after spaces.
_FORMULA = re.compile("[\t\r\n]|[\\s\x00]*[-=+@\uff1d\uff0b\uff0d\uff20]")


def batches(reader: FolderReader, table: str, form: str) -> Iterator[pa.Table]:
    """At least one, for the columns."""
    name, names = table.removeprefix("records/"), records.names(reader.files)
    if table == "bodies" and form == "csv":
        raise InputError("bodies do not fit in cells; export them as jsonl or warc")
    if table in schemas.PUBLIC:
        return itertools.chain(
            [schemas.PUBLIC[table].empty_table()], read_batches(reader.files, table)
        )
    if name not in names:
        known = [*schemas.PUBLIC, *(f"records/{each}" for each in names)]
        raise InputError(f"there is no table {table!r}, only {', '.join(known)}")
    return _records(reader, name)


def write_csv(tables: Iterator[pa.Table], out: IO[bytes]) -> int:
    """All text is quoted, so that no cell is split where a semicolon is the separator."""
    count = 0
    for number, table in enumerate(tables):
        writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([map(_cell, table.column_names)] * (not number))
        writer.writerows(map(_cell, row.values()) for row in _rows(table))
        out.write(text.getvalue().encode())
        count += len(table)
    return count


def write_lines(tables: Iterator[pa.Table], out: IO[bytes]) -> int:
    return _write((row for table in tables for row in _rows(table)), out)


def write_rendler(reader: FolderReader, out: IO[bytes]) -> int:
    return _write(itertools.chain(_crawl_results(reader), _render_results(reader)), out)


def _records(reader: FolderReader, name: str) -> Iterator[pa.Table]:
    with contextlib.closing(records.Table(reader.files, name)) as table:
        yield from table.batches()


def _rows(table: pa.Table) -> list[dict[str, Any]]:
    has_maps = any(pa.types.is_nested(kind) for kind in table.schema.types)
    rows: list[dict[str, Any]] = table.to_pylist(**{"maps_as_pydicts": "lossy"} if has_maps else {})
    return rows


def _cell(value: Any) -> Any:
    if value is None or isinstance(value, int | float | Decimal):
        return value
    text = (
        value
        if isinstance(value, str)
        else _json(value)
        if isinstance(value, list | dict)
        else _plain(value)
    )
    return f"'{text}" if _FORMULA.match(text) else text


def _plain(value: object) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, date) else str(value)


def _json(value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=_plain, allow_nan=False)
    except ValueError:  # JSON has no NaN
        return _json(json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None))


def _write(rows: Iterable[dict[str, Any]], out: IO[bytes]) -> int:
    return sum(bool(out.write(f"{_json(row)}\n".encode())) for row in rows)


def _crawl_results(reader: FolderReader) -> Iterator[dict[str, Any]]:
    """A page's links from its HTML lie together; those from a browser come later."""
    pages = reader.table("pages", ["task", "url", "status", "redirect_to"])
    pages = pages.filter(pc.field("status").is_valid())
    left = {row["task"]: row for row in pages.to_pylist()}
    later = defaultdict(list)
    for part in reader.parts("links", ["task", "target", "found_in"]):
        for link in part.filter(pc.field("found_in") == "dom").to_pylist():
            later[link["task"]].append(link["target"])

    def result(task: int, links: list[str]) -> dict[str, Any]:
        page = left.pop(task)
        links = [*links, *later[task], *filter(None, [page["redirect_to"]])]
        return {"taskId": f"{task:05}", "url": page["url"], "links": links}

    for part in reader.parts("links", ["task", "target", "found_in"]):
        grouped = part.filter(pc.field("found_in") != "dom").group_by("task", use_threads=False)
        for row in grouped.aggregate([("target", "list")]).to_pylist():
            if row["task"] in left:
                yield result(row["task"], row["target_list"])
    yield from (result(task, []) for task in list(left))


def _render_results(reader: FolderReader) -> Iterator[dict[str, Any]]:
    for part in reader.parts("renders", ["task", "url", "screenshot"]):
        for row in part.drop_null().to_pylist():
            place = reader.files.locate(row["screenshot"])
            image = place if "://" in place else Path(place).as_uri()
            yield {"taskId": f"{row['task']:05}", "url": row["url"], "imageUrl": image}
