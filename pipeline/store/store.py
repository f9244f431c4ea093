"""Write a crawl folder, one commit at a time. journal.py makes each commit all or nothing."""

from __future__ import annotations

import itertools
import json
import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.errors import InputError
from pipeline.core.messages import FinishedPart, Ids
from pipeline.core.state import CrawlState
from pipeline.store import inventory, layout
from pipeline.store.files import Data, Files
from pipeline.store.journal import Extent, Journal
from pipeline.store.parts import Parts, conform, lacks_columns, of_tasks, read_part, read_parts

_PARTS_IN_AN_UPGRADE = 16  # that one commit rewrites, and so holds in memory


@dataclass
class Commit:
    """Gathers everything that becomes durable in one step."""

    #: The new rows, by table. Their columns may be in any order, and one that is left out is null.
    rows: defaultdict[str, list[pa.Table]] = field(default_factory=lambda: defaultdict(list))
    #: Further new rows, as files. None of their tasks is among the `replaced`.
    parts: defaultdict[str, list[FinishedPart]] = field(default_factory=lambda: defaultdict(list))
    #: The ids of the tasks whose stored rows give way to the new ones, by table.
    replaced: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    #: A new `depth` and `parent` for some stored pages, sorted by `task`.
    paths: pa.Table | None = None
    #: The titles that the browser has shown, by task. They replace those in `pages`.
    titles: dict[int, str] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)  # such as screenshots, by name
    state: CrawlState = field(default_factory=CrawlState)

    def forget(self, table: str, tasks: list[int]) -> None:
        """Drop the rows that these tasks have so far, both stored ones and those gathered here."""
        self.replaced[table].update(tasks)
        if table == "pages" and self.titles:
            for task_id in tasks:
                self.titles.pop(task_id, None)
        ids = np.array(tasks, np.uint32)
        self.rows[table] = [of_tasks(rows, ids, invert=True) for rows in self.rows[table]]


class Store:
    """The one writer of a crawl folder.

    Opening it takes the lock and checks the folder, but changes no data: `begin` does that.
    After a commit has failed, the only thing left to do is `close`.
    """

    def __init__(self, files: Files, *, restart: bool = False) -> None:
        self.files = files
        self._format = layout.check(files, may_be_new=True)
        try:
            files.make_folder(layout.STAGED)
            self._lock = files.lock(layout.LOCK)
        except OSError as error:
            raise InputError(f"cannot write to {files}: {error.strerror}") from None
        self.state = CrawlState()  # of the last commit
        try:
            # A wipe that was cut short is finished, not resumed.
            self._wipes = restart or files.exists(layout.WIPING)
            if not self._wipes:
                self._journal = Journal(files, self._lock)
                self.state = self._journal.state
                inventory.check_folder(files)
        except BaseException:
            self.close()
            raise

    def begin(self) -> None:
        """Make the folder ready for commits: wipe it if that was asked, or bring it up to date."""
        files = self.files
        folders = [*map(layout.folder_of, layout.SCHEMAS), layout.SCREENSHOTS]
        if self._wipes:
            files.write(layout.WIPING, b"")
        if self._format != layout.FORMAT:
            marker = json.dumps({"wavecrawl_format": layout.FORMAT}).encode() + b"\n"
            files.write(f"{layout.STAGED}/marker", marker)
            files.move(f"{layout.STAGED}/marker", layout.MARKER)
            files.tidy_up()
        if self._wipes:
            shutil.rmtree(files.scratch_folder())
            outputs = (layout.LOG, *layout.PICTURES, layout.MEDIA, layout.RECORDS)
            inputs = (layout.REDIRECT_MAP, layout.SEED_TABLE)
            for name in (
                layout.JOURNAL,
                layout.SNAPSHOT,
                *inputs,
                *outputs,
                *folders,
                layout.WIPING,
            ):
                files.remove(name)
            self._journal = Journal(files, self._lock)
        for folder in folders:
            files.make_folder(folder)
        files.sync(["", layout.PRIVATE])
        self._tables = {table: Parts(files, table) for table in layout.SCHEMAS}
        self._add_new_columns()
        self._add_new_tables()

    def commit(self, commit: Commit) -> None:
        """Make all of a commit durable, or none of it."""
        for table, parts in self._tables.items():
            rows = _joined(table, commit.rows[table])
            parts.replace(np.fromiter(commit.replaced[table], np.uint32), rows)
        if commit.paths is not None:
            self._amend_pages(commit.paths)
        if commit.titles:
            ids = sorted(commit.titles)
            titles = [commit.titles[task_id] for task_id in ids]
            self._amend_pages(pa.table({"task": pa.array(ids, pa.uint32()), "title": titles}))
        for table, finished in commit.parts.items():
            for part in finished:
                self._tables[table].adopt(part)
        changes = (parts.changes() for parts in self._tables.values())
        contents = itertools.chain[tuple[str, Data | str]](commit.files.items(), *changes)
        extents = {
            table: Extent(parts=len(parts), last_rows=parts.last_rows)
            for table, parts in self._tables.items()
        }
        try:
            self._journal.commit(contents, commit.state, extents)
        except FileNotFoundError:  # as when another driver has cleared away what was staged
            self._lock.check()
            raise
        self.state = commit.state

    def read(self, table: str, columns: list[str]) -> Iterator[pa.Table]:
        """Yield some columns of a table, part by part."""
        return read_parts(self.files, table, columns)

    def rows_where(
        self, table: str, columns: list[str], condition: pc.Expression
    ) -> Iterator[pa.Table]:
        """Yield the rows that meet a condition on some columns, and read no other part whole."""
        for number in layout.part_numbers(self.files, table):
            if len(read_part(self.files, table, number, columns).filter(condition)):
                yield read_part(self.files, table, number).filter(condition)

    def rows_of(self, table: str, ids: Ids) -> Iterator[pa.Table]:
        """Yield the stored rows of these tasks, part by part."""
        return self._tables[table].rows_of(ids)

    def close(self) -> None:
        self._lock.release()

    def _amend_pages(self, values: pa.Table) -> None:
        ids = values["task"].to_numpy()
        self._tables["pages"].amend(ids, lambda pages: _with_values(pages, values))

    def _add_new_columns(self) -> None:
        """Rewrite the parts of an earlier release, since Parquet readers want one schema.

        The first part goes last, so it alone tells whether an upgrade was completed.
        """
        for table, parts in self._tables.items():
            numbers = layout.part_numbers(self.files, table)
            if numbers and lacks_columns(self.files, table, numbers[0]):
                for number in reversed(numbers):
                    parts.rewrite(number)
                    if number % _PARTS_IN_AN_UPGRADE == 0:
                        self.commit(Commit(state=self.state))

    def _add_new_tables(self) -> None:
        """Commit an empty part for each table that an earlier release did not have."""
        if self.state.is_new:  # the first commit will do that
            return
        if not all(layout.part_numbers(self.files, table) for table in self._tables):
            self.commit(Commit(state=self.state))


def _joined(table: str, batches: list[pa.Table]) -> pa.Table:
    """Join batches of new rows under their table's schema."""
    schema = layout.SCHEMAS[table]
    for rows in batches:
        if rows.schema != schema and not set(rows.column_names) <= set(schema.names):
            unknown = ", ".join(name for name in rows.column_names if name not in schema.names)
            raise ValueError(f"the schema of {table} lacks {unknown}; see core/schemas.py")
    return pa.concat_tables([conform(rows, schema) for rows in batches] or [schema.empty_table()])


def _with_values(pages: pa.Table, values: pa.Table) -> pa.Table:
    """Return a part of `pages` with new `values`, which are sorted by task, in some rows."""
    task_ids = pages["task"].to_numpy()
    moved_ids = values["task"].to_numpy()
    at = np.minimum(np.searchsorted(moved_ids, task_ids), len(moved_ids) - 1)
    # The old and the new values are put end to end, and each row takes one of the two.
    source = np.where(moved_ids[at] == task_ids, len(pages) + at, np.arange(len(pages)))
    for name in values.drop_columns("task").column_names:
        column = pa.chunked_array(pages[name].chunks + values[name].chunks).take(source)
        pages = pages.set_column(pages.schema.get_field_index(name), pages.field(name), column)
    return pages
