"""Read and write a table as numbered Parquet parts.

A part is added or replaced whole. Parts are never merged, since a reader could then meet doubled
or missing rows. Columns are found by name alone, so a schema may gain one at any position.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.core import parquet
from pipeline.core.errors import WavecrawlError
from pipeline.core.messages import FinishedPart, Ids
from pipeline.core.parquet import BODIES_IN_A_GROUP
from pipeline.store import layout
from pipeline.store.files import Data, Files

T = TypeVar("T")

#: The last part is *open*: it takes further rows until it holds this many bytes, uncompressed.
_OPEN_BYTES = {"bodies": 8 << 20, "archive": 8 << 20, "links": 4 << 20, "resources": 4 << 20}
_OPEN_BYTES_OTHERWISE = 1 << 20
#: Each commit writes an open part anew. On a disk it is closed once its file is over this size, and
#: so many times what the commit has added. In a bucket it is the requests that cost, not the bytes.
_CHEAP_BYTES = 32 << 10
_MAX_REWRITING = 10
_READ_ATTEMPTS = 3  # in a bucket, a part can be replaced between two reads of it


def conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return the columns of `schema`, taken from `rows` by name. One that is missing is null."""
    if rows.schema == schema:
        return rows
    present = set(rows.column_names)
    columns = [
        rows[field.name] if field.name in present else pa.nulls(rows.num_rows, field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def of_tasks(rows: pa.Table, ids: Ids, *, invert: bool = False) -> pa.Table:
    """Return the rows of these tasks or, with `invert`, all the others."""
    return rows.filter(np.isin(rows["task"].to_numpy(), ids, invert=invert))


def read_part(files: Files, table: str, number: int, columns: list[str] | None = None) -> pa.Table:
    """Read one part. A column that was added after the part was written reads as null."""
    schema = layout.SCHEMAS[table]
    if columns:
        schema = pa.schema([schema.field(name) for name in columns])

    def read(file: pq.ParquetFile) -> pa.Table:
        rows = file.read(columns, use_threads=False)  # which passes over unknown names
        return conform(rows, schema)

    return _with_part(files, table, number, read)


def read_finished(files: Files, table: str, part: FinishedPart) -> pa.Table:
    """Return the rows of a part that a worker has made, and that is not yet committed."""
    data = files.read(part.file) if isinstance(part.file, str) else part.file
    rows = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
    return conform(rows, layout.SCHEMAS[table])


def read_parts(files: Files, table: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
    for number in layout.part_numbers(files, table):
        yield read_part(files, table, number, columns)


def read_batches(files: Files, table: str) -> Iterator[pa.Table]:
    """Yield a few hundred rows at a time, which suits a table whose rows are large."""
    for part in read_parts(files, table):
        for start in range(0, len(part), BODIES_IN_A_GROUP):
            yield part.slice(start, BODIES_IN_A_GROUP)


def count_rows(files: Files, table: str, number: int) -> int:
    """Return the number of rows in a part, from its footer."""
    return int(_with_part(files, table, number, lambda file: file.metadata.num_rows))


def lacks_columns(files: Files, table: str, number: int) -> bool:
    """Say whether a part was written before its table had all of today's columns."""
    names = _with_part(files, table, number, lambda file: file.schema_arrow.names)
    return bool(set(layout.SCHEMAS[table].names) - set(names))


def _with_part(files: Files, table: str, number: int, read: Callable[[pq.ParquetFile], T]) -> T:
    """Open a part, and return what `read` makes of it. Raise an error that names a damaged one."""
    name = layout.part_name(table, number)
    for _ in range(_READ_ATTEMPTS):
        try:
            with files.open(name) as file:
                return read(pq.ParquetFile(file, pre_buffer=False))
        except (pa.ArrowInvalid, OSError) as error:
            last_error = error
    is_local = files.local_path(name) is not None
    remedy = "restore it, or use --restart" if is_local else "try again, or restore it"
    raise WavecrawlError(f"{files.locate(name)} cannot be read ({last_error}); {remedy}")


class Parts:
    """Holds the changes to one table in memory, until `changes` hands them to a commit.

    The table always has a part, even if that is empty, so that any reader finds its columns.
    """

    def __init__(self, files: Files, table: str) -> None:
        self._files = files
        self._table = table
        self._schema = layout.SCHEMAS[table]
        self._numbers = layout.part_numbers(files, table)
        self._open_bytes = _OPEN_BYTES.get(table, _OPEN_BYTES_OTHERWISE)
        self._changed: dict[int, pa.Table] = {}
        self._adopted: dict[int, bytes | str] = {}
        self._open_file_size = 0
        self._task_ids: dict[int, Ids] = {}  # of each part that has been searched
        self._open: pa.Table | None = None  # the rows of the last part, while that is open
        self.last_rows = 0  # how many the last part has
        if not self._numbers:
            self._numbers = [0]
            self._open = self._changed[0] = self._schema.empty_table()
        else:
            last = self._read(self._numbers[-1])
            self.last_rows = last.num_rows
            if last.nbytes < self._open_bytes:
                self._open = last

    def __len__(self) -> int:
        return len(self._numbers)

    def rewrite(self, number: int) -> None:
        """Have the next commit store this part again, with all of today's columns."""
        self._put(number, self._read(number))

    def append(self, rows: pa.Table) -> None:
        """Add rows to the open part, or begin a new part with them."""
        if not rows.num_rows:
            return
        if self._open is None:
            self._numbers.append(self._numbers[-1] + 1)
            self._open_file_size = 0
        else:
            rows = pa.concat_tables([self._open, rows])
        self._put(self._numbers[-1], rows)

    def replace(self, ids: Ids, rows: pa.Table) -> None:
        """Put `rows` in place of the rows of these tasks, each in the part that held the old.

        The rest of `rows` is appended.
        """
        for number in self._holding(ids):
            old = self._read(number)
            ids_here = np.intersect1d(old["task"].to_numpy(), ids)
            kept = of_tasks(old, ids_here, invert=True)
            self._put(number, pa.concat_tables([kept, of_tasks(rows, ids_here)]))
            rows = of_tasks(rows, ids_here, invert=True)
        self.append(rows)

    def amend(self, ids: Ids, change: Callable[[pa.Table], pa.Table]) -> None:
        """Apply `change` to each whole part that holds a row of these tasks."""
        for number in self._holding(ids):
            self._put(number, change(self._read(number)))

    def rows_of(self, ids: Ids) -> Iterator[pa.Table]:
        for number in self._holding(ids):
            yield of_tasks(self._read(number), ids)

    def adopt(self, part: FinishedPart) -> None:
        """Add a part that a worker has made. No other change may follow in the same commit."""
        number = self._numbers[-1] + 1
        self._numbers.append(number)
        self._adopted[number] = part.file
        self._task_ids[number] = part.task_ids
        self._open = None
        self.last_rows = part.row_count

    def changes(self) -> Iterator[tuple[str, Data | str]]:
        """Yield each changed part's name, with its bytes or its staged name, and forget it."""
        for number in sorted(self._changed):
            data = parquet.encode(self._table, self._changed.pop(number))
            if number == self._numbers[-1] and self._files.local_path("") is not None:
                self._close_if_costly(len(data))
            yield layout.part_name(self._table, number), data
        for number in sorted(self._adopted):
            yield layout.part_name(self._table, number), self._adopted.pop(number)

    def _close_if_costly(self, file_size: int) -> None:
        if file_size > max(_CHEAP_BYTES, _MAX_REWRITING * (file_size - self._open_file_size)):
            self._open = None
        self._open_file_size = file_size

    def _put(self, number: int, rows: pa.Table) -> None:
        self._changed[number] = rows
        self._task_ids.pop(number, None)
        if number == self._numbers[-1]:
            self.last_rows = rows.num_rows
            self._open = rows.combine_chunks() if rows.nbytes < self._open_bytes else None

    def _read(self, number: int, columns: list[str] | None = None) -> pa.Table:
        if number in self._changed:
            return self._changed[number]
        return read_part(self._files, self._table, number, columns)

    def _holding(self, ids: Ids) -> list[int]:
        """Return the numbers of the parts that hold a row of any of these tasks."""
        if not len(ids):
            return []
        for number in self._numbers:
            if number not in self._task_ids:
                self._task_ids[number] = np.unique(self._read(number, ["task"])["task"].to_numpy())
        wanted = np.sort(ids)
        return [number for number in self._numbers if _overlap(self._task_ids[number], wanted)]


def _overlap(ids: Ids, sorted_ids: Ids) -> bool:
    """Say whether two arrays share an id. For a small part this is far quicker than `np.isin`."""
    return bool((sorted_ids.take(sorted_ids.searchsorted(ids), mode="clip") == ids).any())
