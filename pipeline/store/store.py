"""A crawl folder, open for writing."""

from __future__ import annotations

import itertools
import json
import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from pipeline import schemas
from pipeline.errors import InputError
from pipeline.model import Ids
from pipeline.store import layout
from pipeline.store.files import Files
from pipeline.store.journal import Journal, State
from pipeline.store.parts import Parts, of_tasks, read_parts


@dataclass
class Commit:
    """Everything that becomes durable in one step."""

    rows: defaultdict[str, list[pa.Table]] = field(default_factory=lambda: defaultdict(list))
    replaced: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    paths: pa.Table | None = None  # a new depth and parent for stored pages, sorted by task
    files: dict[str, bytes] = field(default_factory=dict)
    state: State = field(default_factory=dict)

    def forget(self, table: str, tasks: list[int]) -> None:
        """These tasks' rows so far give way to the ones added next."""
        self.replaced[table].update(tasks)
        ids = np.array(tasks, np.uint32)
        self.rows[table] = [of_tasks(rows, ids, invert=True) for rows in self.rows[table]]


class Store:
    """After a commit has failed, the only thing left to do is `close`."""

    def __init__(self, files: Files, *, restart: bool = False) -> None:
        self.files = files
        layout.check(files, may_be_new=True)
        try:
            files.make_folder(layout.STAGED)
            self._lock = files.lock(layout.LOCK)
        except OSError as error:
            raise InputError(f"cannot write to {files}: {error.strerror}") from None
        try:
            self._prepare(restart)
        except BaseException:
            self.close()
            raise

    @property
    def state(self) -> State:
        return self._journal.state

    def commit(self, commit: Commit) -> None:
        for table, parts in self._tables.items():
            rows = pa.concat_tables(commit.rows[table] or [layout.SCHEMAS[table].empty_table()])
            parts.replace(np.fromiter(commit.replaced[table], np.uint32), rows)
        if (paths := commit.paths) is not None:
            ids = paths["task"].to_numpy()
            self._tables["pages"].amend(ids, lambda pages: _with_paths(pages, paths))
        changes = (parts.changes() for parts in self._tables.values())
        try:
            self._journal.commit(itertools.chain(commit.files.items(), *changes), commit.state)
        except FileNotFoundError:  # as when another driver has cleared away what was staged
            self._lock.check()
            raise

    def read(self, table: str, columns: list[str]) -> Iterator[pa.Table]:
        return read_parts(self.files, table, columns)

    def rows_of(self, table: str, ids: Ids) -> Iterator[pa.Table]:
        return self._tables[table].rows_of(ids)

    def close(self) -> None:
        self._lock.release()

    def _prepare(self, restart: bool) -> None:
        files = self.files
        if not files.exists(layout.MARKER):
            marker = json.dumps({"wavecrawl_format": layout.FORMAT}).encode() + b"\n"
            files.write(f"{layout.STAGED}/marker", marker)
            files.move(f"{layout.STAGED}/marker", layout.MARKER)
        if restart:
            files.write(layout.WIPING, b"")
        folders = [*map(layout.folder_of, layout.SCHEMAS), layout.SCREENSHOTS]
        if files.exists(layout.WIPING):  # a wipe that was cut short is finished, not resumed
            shutil.rmtree(files.workshop())
            made = (layout.LOG, *layout.PICTURES, layout.MEDIA, layout.RECORDS)
            for name in (layout.JOURNAL, *made, *folders, layout.WIPING):
                files.remove(name)
        for folder in folders:
            files.make_folder(folder)
        files.sync(["", layout.PRIVATE])
        self._journal = Journal(files, self._lock)
        self._tables = {table: Parts(files, table) for table in layout.SCHEMAS}


def _with_paths(pages: pa.Table, paths: pa.Table) -> pa.Table:
    tasks, moved = pages["task"].to_numpy(), paths["task"].to_numpy()
    at = np.minimum(np.searchsorted(moved, tasks), len(moved) - 1)
    source = np.where(moved[at] == tasks, len(tasks) + at, np.arange(len(tasks)))
    for name in ("depth", "parent"):
        column = pa.chunked_array(pages[name].chunks + paths[name].chunks).take(source)
        pages = pages.set_column(schemas.PAGES.get_field_index(name), name, column)
    return pages
