"""Turn committed records into tables: merged by key, under one schema, in one order."""

from __future__ import annotations

import contextlib
import itertools
import os
import sqlite3
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.core import values
from pipeline.store import layout
from pipeline.store.columns import Column, as_text, kind_of
from pipeline.store.files import Files
from pipeline.store.parts import read_parts

_BATCH_ROWS, _BATCH_BYTES = 50_000, 16 << 20


def names(files: Files) -> list[str]:
    parts = read_parts(files, "records", ["name"])
    return sorted({name for part in parts for name in pc.unique(part["name"]).to_pylist()})


class Table:
    """The records of one name. They are sorted on disk, so memory does not grow with them."""

    def __init__(self, files: Files, name: str) -> None:
        self._database = sqlite3.connect("")  # a temporary file, which no crash leaves behind
        self._database.execute("create table records (key, task, fields)")
        for part in read_parts(files, "records"):
            columns = part.filter(pc.field("name") == name).select(["key", "order", "fields"])
            rows = zip(*(column.to_pylist() for column in columns), strict=True)
            self._database.executemany("insert into records values (?, ?, ?)", rows)
        self._database.execute("create index sorted on records (key, task)")
        self._unmergeable: dict[str, str] = {}  # the first clash within a key, by field
        self._clashed: set[str] = set()  # the fields of the present key that hold a clash
        self._column = Column(is_record=True)
        for record, task, _ in self._merged():
            self._column.see(record, task)
        self.schema = pa.schema(list(self._column.arrow_type()))
        self.clashes = [
            f"in the records {name!r}, {clash}; it is stored as text"
            for clash in (*self._unmergeable.values(), *self._column.clashes())
        ]

    def batches(self) -> Iterator[pa.Table]:
        rows, size = [], 0
        for record, _, length in self._merged():
            rows.append(self._column.fit(record))
            if (size := size + length) > _BATCH_BYTES or len(rows) == _BATCH_ROWS:
                yield pa.Table.from_pylist(rows, self.schema)
                rows, size = [], 0
        if rows:
            yield pa.Table.from_pylist(rows, self.schema)

    def close(self) -> None:
        self._database.close()

    def _merged(self) -> Iterator[tuple[dict[str, Any], str, int]]:
        """Each record, a task that made it, and its size. The order is that of the keys, then of
        the tasks' keys, then of yielding, so it does not depend on when responses came."""
        rows = self._database.execute("select * from records order by key, task, rowid")
        for key, alike in itertools.groupby(rows, lambda row: row[0]):
            record, size = dict[str, Any](), 0
            self._clashed.clear()
            for _, task, fields in alike:
                if key is None:
                    yield values.loads(fields), task, len(fields)
                else:
                    record = self._merge(record, values.loads(fields), "", key)
                    size += len(fields)
            if key is not None:
                yield record | values.loads(key), task, size

    def _merge(self, old: Any, new: Any, path: str, key: str) -> Any:
        if old is None or new is None:
            return old if new is None else new
        if kind_of(old) != kind_of(new) or path in self._clashed:
            self._clashed.add(path)
            clash = f"the field {path[1:]!r} is {kind_of(old)} and {kind_of(new)} for {key}"
            self._unmergeable.setdefault(path, clash)
            return as_text([old, new])
        if isinstance(old, dict):
            for name, value in new.items():
                old[name] = self._merge(old.get(name), value, f"{path}.{name}", key)
        elif isinstance(old, list):
            old += new
        return old if isinstance(old, dict | list) else new


def publish(files: Files) -> tuple[dict[str, int], list[str]]:
    """Write `records/`, each table in one step. Returns their sizes, and the clashes of types."""
    counts, clashes = dict.fromkeys(names(files), 0), []
    for name in counts:
        path = os.path.join(files.workshop(), "records")
        with contextlib.closing(Table(files, name)) as table:
            with pq.ParquetWriter(path, table.schema, compression="zstd") as writer:
                for batch in table.batches():
                    writer.write_table(batch)
                    counts[name] += batch.num_rows
            clashes += table.clashes
        files.put_file(f"{layout.RECORDS}/{name}/part-00000000.parquet", path)
    for gone in set(files.names(layout.RECORDS)) - counts.keys():
        if files.exists(f"{layout.RECORDS}/{gone}/part-00000000.parquet"):
            files.remove(f"{layout.RECORDS}/{gone}")
    return counts, clashes
