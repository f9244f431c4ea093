"""Read a crawl folder, even while a crawl writes it. This takes no lock and changes nothing."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa

from pipeline.core.state import CrawlState
from pipeline.store import inventory, journal, layout
from pipeline.store.files import Files
from pipeline.store.parts import read_parts


class FolderReader:
    """Reads the tables and the state of one folder.

    A table that the folder's release did not have reads as empty, and such a column as null.
    Reading a table that has lost a part raises InputError.
    """

    def __init__(self, files: Files) -> None:
        layout.check(files, may_be_new=False)
        self.files = files

    def check(self) -> None:
        """Raise InputError if any part of a table, or the record of the crawl, is missing."""
        inventory.check_journal(self.files)
        inventory.check_tables(self.files, layout.SCHEMAS)

    def part_numbers(self, table: str) -> list[int]:
        inventory.check_tables(self.files, [table])
        return layout.part_numbers(self.files, table)

    def parts(self, table: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
        inventory.check_tables(self.files, [table])
        return read_parts(self.files, table, columns)

    def table(self, table: str, columns: list[str] | None = None) -> pa.Table:
        """Read a whole table, or some of its columns, into memory."""
        empty = layout.SCHEMAS[table].empty_table()
        parts = list(self.parts(table, columns))
        return pa.concat_tables(parts) if parts else empty.select(columns or empty.column_names)

    def state(self) -> CrawlState:
        """Return the state of the last commit."""
        return journal.read(self.files).state

    def is_running(self) -> bool:
        return self.files.is_locked(layout.LOCK)
