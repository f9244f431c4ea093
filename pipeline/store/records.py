"""Turn the records that handlers have yielded into one table for each name.

Records with the same key are merged. A table's schema and order follow from its records alone, and
not from when their responses came.
"""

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

_BATCH_ROWS = 50_000
_BATCH_BYTES = 16 << 20
_PART = "part-00000000.parquet"  # a table in `records/` has only one


def names(files: Files) -> list[str]:
    """Return the names under which the folder has records."""
    parts = read_parts(files, "records", ["name"])
    return sorted({name for part in parts for name in pc.unique(part["name"]).to_pylist()})


class Table:
    """Merges the records of one name. It sorts them on disk, so memory does not grow."""

    def __init__(self, files: Files, name: str) -> None:
        self._database = sqlite3.connect("")  # a temporary file, which no crash leaves behind
        self._database.execute("create table records (key, task_key, fields)")
        for part in read_parts(files, "records"):
            columns = part.filter(pc.field("name") == name).select(["key", "order", "fields"])
            rows = zip(*(column.to_pylist() for column in columns), strict=True)
            self._database.executemany("insert into records values (?, ?, ?)", rows)
        self._database.execute("create index sorted on records (key, task_key)")
        self._unmergeable: dict[str, str] = {}  # the first clash within a key, by field
        self._clashed: set[str] = set()  # the fields of the present key that hold a clash
        self._column = Column(is_record=True)
        for record, task_key, _ in self._merged():
            self._column.see(record, task_key)
        self.schema = pa.schema(list(self._column.arrow_type()))
        self.clashes = [
            f"in the records {name!r}, {clash}; it is stored as text"
            for clash in (*self._unmergeable.values(), *self._column.clashes())
        ]

    def batches(self) -> Iterator[pa.Table]:
        """Yield the merged records, in tables of bounded size that all have `schema`."""
        rows = []
        size = 0
        for record, _, length in self._merged():
            rows.append(self._column.fit(record))
            size += length
            if size > _BATCH_BYTES or len(rows) == _BATCH_ROWS:
                yield pa.Table.from_pylist(rows, self.schema)
                rows = []
                size = 0
        if rows:
            yield pa.Table.from_pylist(rows, self.schema)

    def close(self) -> None:
        self._database.close()

    def _merged(self) -> Iterator[tuple[dict[str, Any], str, int]]:
        """Yield each merged record, with the key of a task that made it, and its size.

        The order is that of the records' keys, then of the tasks' keys, then of yielding.
        """
        rows = self._database.execute("select * from records order by key, task_key, rowid")
        for key, of_one_key in itertools.groupby(rows, lambda row: row[0]):
            record: dict[str, Any] = {}
            size = 0
            self._clashed.clear()
            for _, task_key, fields in of_one_key:
                if key is None:
                    yield values.loads(fields), task_key, len(fields)
                else:
                    record = self._merge(record, values.loads(fields), "", key)
                    size += len(fields)
            if key is not None:
                yield record | values.loads(key), task_key, size

    def _merge(self, old: Any, new: Any, path: str, key: str) -> Any:
        """Merge two values of the field at `path`, which is like ".price.amount".

        Dicts merge by name, lists are joined, and of other values the new one wins. Values of
        different kinds are both kept, as text.
        """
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
    """Write `records/`, each table in one step. Return their sizes, and the clashes of types."""
    counts = dict.fromkeys(names(files), 0)
    clashes = []
    for name in counts:
        path = os.path.join(files.scratch_folder(), "records")
        with contextlib.closing(Table(files, name)) as table:
            with pq.ParquetWriter(path, table.schema, compression="zstd") as writer:
                for batch in table.batches():
                    writer.write_table(batch)
                    counts[name] += batch.num_rows
            clashes += table.clashes
        files.put_file(f"{layout.RECORDS}/{name}/{_PART}", path)
    for gone in set(files.names(layout.RECORDS)) - counts.keys():
        if files.exists(f"{layout.RECORDS}/{gone}/{_PART}"):
            files.remove(f"{layout.RECORDS}/{gone}")
    return counts, clashes
