"""A crawl folder, open for reading. It takes no lock and changes nothing."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa

from pipeline.store import journal, layout
from pipeline.store.files import Files
from pipeline.store.parts import read_parts


class Reader:
    def __init__(self, files: Files) -> None:
        layout.check(files, may_be_new=False)
        self.files = files

    def parts(self, table: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
        return read_parts(self.files, table, columns)

    def table(self, table: str, columns: list[str] | None = None) -> pa.Table:
        empty = layout.SCHEMAS[table].empty_table()
        parts = list(self.parts(table, columns))
        return pa.concat_tables(parts) if parts else empty.select(columns or empty.column_names)

    def state(self) -> journal.State:
        state: journal.State = journal.read(self.files)["state"]
        return state

    def is_running(self) -> bool:
        return self.files.is_locked(layout.LOCK)
