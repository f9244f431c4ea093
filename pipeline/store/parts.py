"""One table as numbered Parquet parts. A part is added or replaced whole, never merged."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.core.errors import WavecrawlError
from pipeline.core.messages import Ids
from pipeline.store import layout
from pipeline.store.files import Files

T = TypeVar("T")

#: The last part takes further rows until it holds this many bytes, uncompressed.
_OPEN_BYTES = {"bodies": 8 << 20, "links": 4 << 20}
_OPEN_BYTES_OTHERWISE = 1 << 20
BODIES_IN_A_GROUP = 256
_DICTIONARY_COLUMNS = [
    "source",
    "target",
    "found_in",
    "content_type",
    "error",
    "parent",
    "note",
    "handler",
    "reused",
    "unsafe",
    "name",
]


def read_part(files: Files, table: str, number: int, columns: list[str] | None = None) -> pa.Table:
    """Read one part. A column that was added after the part was written reads as null."""
    schema = layout.SCHEMAS[table]

    def read(file: pq.ParquetFile) -> pa.Table:
        rows = file.read(columns, use_threads=False)  # which passes over unknown names
        wanted = columns or schema.names
        for name in wanted:
            if name not in rows.column_names:
                field = schema.field(name)
                rows = rows.append_column(field, pa.nulls(file.metadata.num_rows, field.type))
        return rows.select(wanted)

    return _with_part(files, layout.part_name(table, number), read)


def count_rows(files: Files, table: str, number: int) -> int:
    """Return the number of rows in a part, from its footer."""
    return int(_with_part(files, layout.part_name(table, number), lambda f: f.metadata.num_rows))


def lacks_columns(files: Files, table: str, number: int) -> bool:
    """Say whether a part was written before its table had all of today's columns."""
    names = _with_part(files, layout.part_name(table, number), lambda f: f.schema_arrow.names)
    return bool(set(layout.SCHEMAS[table].names) - set(names))


def _with_part(files: Files, name: str, read: Callable[[pq.ParquetFile], T]) -> T:
    for _ in range(3):  # in a bucket, a part can be replaced between two reads of it
        try:
            with files.open(name) as file:
                return read(pq.ParquetFile(file, pre_buffer=False))
        except (pa.ArrowInvalid, OSError) as error:
            fault = error
    remedy = (
        "restore it, or use --restart" if files.local_path(name) else "try again, or restore it"
    )
    raise WavecrawlError(f"{files.locate(name)} cannot be read ({fault}); {remedy}")


def read_parts(files: Files, table: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
    for number in layout.part_numbers(files, table):
        yield read_part(files, table, number, columns)


def read_batches(files: Files, table: str) -> Iterator[pa.Table]:
    """A few hundred rows at a time, for a table whose rows are large."""
    for part in read_parts(files, table):
        yield from (
            part.slice(at, BODIES_IN_A_GROUP) for at in range(0, len(part), BODIES_IN_A_GROUP)
        )


def of_tasks(rows: pa.Table, ids: Ids, *, invert: bool = False) -> pa.Table:
    return rows.filter(np.isin(rows["task"].to_numpy(), ids, invert=invert))


class Parts:
    """Changes gather in memory until `changes` hands them to a commit."""

    def __init__(self, files: Files, table: str) -> None:
        self._files, self._table = files, table
        self._numbers = layout.part_numbers(files, table)
        self._open_bytes = _OPEN_BYTES.get(table, _OPEN_BYTES_OTHERWISE)
        self._changed: dict[int, pa.Table] = {}
        self._tasks: dict[int, Ids] = {}  # of each part that has been searched
        self._open: pa.Table | None = None
        self.last_rows = 0
        if not self._numbers:  # an empty part gives readers the columns
            self._numbers = [0]
            self._open = self._changed[0] = layout.SCHEMAS[table].empty_table()
        else:
            last = self._read(self._numbers[-1])
            self.last_rows = last.num_rows
            if last.nbytes < self._open_bytes:
                self._open = last.cast(layout.SCHEMAS[table])

    def __len__(self) -> int:
        return len(self._numbers)

    def rewrite(self, number: int) -> None:
        """Have the next commit store this part again, with all of today's columns."""
        self._put(number, self._read(number).cast(layout.SCHEMAS[self._table]))

    def append(self, rows: pa.Table) -> None:
        if not rows.num_rows:
            return
        if self._open is None:
            self._numbers.append(self._numbers[-1] + 1)
        else:
            rows = pa.concat_tables([self._open, rows])
        self._put(self._numbers[-1], rows)

    def replace(self, ids: Ids, rows: pa.Table) -> None:
        """Put `rows` in place of the rows of these tasks, each in the part that held the old."""
        for number in self._holding(ids):
            old = self._read(number)
            here = np.intersect1d(old["task"].to_numpy(), ids)
            kept = of_tasks(old, here, invert=True).cast(rows.schema)
            self._put(number, pa.concat_tables([kept, of_tasks(rows, here)]))
            rows = of_tasks(rows, here, invert=True)
        self.append(rows)

    def amend(self, ids: Ids, change: Callable[[pa.Table], pa.Table]) -> None:
        for number in self._holding(ids):
            self._put(number, change(self._read(number)))

    def rows_of(self, ids: Ids) -> Iterator[pa.Table]:
        for number in self._holding(ids):
            yield of_tasks(self._read(number), ids)

    def changes(self) -> Iterator[tuple[str, memoryview]]:
        for number in sorted(self._changed):
            sink = pa.BufferOutputStream()
            pq.write_table(
                self._changed.pop(number),
                sink,
                compression="zstd",
                use_dictionary=_DICTIONARY_COLUMNS,
                write_statistics=["task", "status", "depth", "fetched_at"],
                row_group_size=BODIES_IN_A_GROUP if self._table == "bodies" else None,
            )
            yield layout.part_name(self._table, number), memoryview(sink.getvalue())

    def _put(self, number: int, rows: pa.Table) -> None:
        self._changed[number] = rows
        self._tasks.pop(number, None)
        if number == self._numbers[-1]:
            self.last_rows = rows.num_rows
            self._open = rows.combine_chunks() if rows.nbytes < self._open_bytes else None

    def _read(self, number: int, columns: list[str] | None = None) -> pa.Table:
        if number in self._changed:
            return self._changed[number]
        return read_part(self._files, self._table, number, columns)

    def _holding(self, ids: Ids) -> list[int]:
        if not len(ids):
            return []
        for number in self._numbers:
            if number not in self._tasks:
                self._tasks[number] = np.unique(self._read(number, ["task"])["task"].to_numpy())
        return [number for number in self._numbers if np.isin(ids, self._tasks[number]).any()]
