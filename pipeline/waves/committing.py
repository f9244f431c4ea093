"""Gather results into commits, and make them durable while the crawl goes on."""

from __future__ import annotations

import functools
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pipeline.core import schemas
from pipeline.core.messages import FinishedPart, Ids
from pipeline.core.snapshots import Snapshot
from pipeline.core.state import CrawlState
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.ids import as_ids
from pipeline.store import snapshot_file
from pipeline.store.parts import of_tasks, read_finished
from pipeline.store.store import Commit, Store

INTERVAL = 0.7
#: A commit starts early at the first size. At the second, the driver waits for the one before.
_FULL_BYTES = 24 << 20
_MAX_BYTES = 64 << 20
#: A better path to a stored page rewrites its part, so corrections are gathered: they may take
#: this share of the time, and the journal lists those that are outstanding.
_CORRECTING_SHARE = 0.03
_MAX_STALE = 50_000
_PATHS = pa.schema([schemas.PAGES.field(name) for name in ("task", "depth", "parent")])


class Committer:
    """Commits rows together with the frontier's history, so that the two always agree.

    The store is written by one thread, which this owns, and one commit at a time. `state` gives
    the crawl's state as a commit starts, `post` runs a callback in the driver's thread, and
    `note_duration` is told how many seconds each commit took.
    """

    def __init__(
        self,
        store: Store,
        frontier: Frontier,
        state: Callable[[], CrawlState],
        post: Callable[[Callable[[], None]], None],
        note_duration: Callable[[float], None],
    ) -> None:
        self.lookups = 0  # under way
        self.added = Counter[str]()  # the rows that this run has added, by table
        self._store = store
        self._frontier = frontier
        self._state = state
        self._post = post
        self._note_duration = note_duration
        self._thread = ThreadPoolExecutor(1, "wavecrawl-commit")
        self._snapshot_thread = ThreadPoolExecutor(1, "wavecrawl-snapshot")
        self._snapshot: Future[None] | None = None
        self._commit = Commit()
        self._bytes = 0
        self._link_count = store.state.totals.links
        self._running: Future[None] | None = None
        self._last_start = 0.0
        self._next_correction = 0.0
        frontier.mark_stale(store.state.stale)

    def add(self, table: str, rows: pa.Table) -> None:
        if rows.num_rows:
            self.added[table] += rows.num_rows
            self._commit.rows[table].append(rows)
            self._bytes += rows.get_total_buffer_size()

    def add_part(self, table: str, part: FinishedPart) -> None:
        """Add rows as the file that a worker has made, unless they must go where old ones are."""
        if part.holds_any(as_ids(self._commit.replaced[table])):
            self.add(table, self.rows_in(table, part))
            return
        self.added[table] += part.row_count
        self._commit.parts[table].append(part)
        self._bytes += len(part.file)

    def rows_in(self, table: str, part: FinishedPart) -> pa.Table:
        return read_finished(self._store.files, table, part)

    def add_file(self, name: str, data: bytes) -> None:
        self._commit.files[name] = data
        self._bytes += len(data)

    def retitle(self, task_id: int, title: str) -> None:
        """Change the title in a page's row, committed or not."""
        self._commit.titles[task_id] = title

    def forget(self, table: str, task_ids: list[int]) -> None:
        """Remove the rows that these tasks have so far, committed or not."""
        parts, ids = self._commit.parts[table], as_ids(task_ids)
        self._commit.rows[table] += [self.rows_in(table, p) for p in parts if p.holds_any(ids)]
        parts[:] = [part for part in parts if not part.holds_any(ids)]
        self._commit.forget(table, task_ids)

    def tick(self, *, has_changes: bool = False) -> None:
        """Start a commit if it is time. `has_changes` asks for one even without new results."""
        if self._running and (self._running.done() or self._bytes > _MAX_BYTES):
            self._wait()
        is_due = time.monotonic() > self._last_start + INTERVAL or self._bytes > _FULL_BYTES
        if is_due and not self._running and (has_changes or self._frontier.has_history()):
            self._start(final=False)

    def flush(self, *, final: bool = True) -> None:
        """Commit everything, with all corrections if it is `final`, and wait for that."""
        self._wait()
        self._start(final=final)
        self._wait()

    def look_up(
        self, table: str, task_ids: list[int], then: Callable[[list[pa.Table]], None]
    ) -> None:
        """Find the rows of tasks, committed or not, without holding up the driver."""
        ids = as_ids(task_ids)
        pending = [of_tasks(rows, ids) for rows in self._commit.rows[table]]
        parts = [part for part in self._commit.parts[table] if part.holds_any(ids)]

        def find() -> list[pa.Table]:  # this runs before the commit that moves those parts
            finished = (of_tasks(self.rows_in(table, part), ids) for part in parts)
            return [*self._store.rows_of(table, ids), *finished]

        def deliver(found: Future[list[pa.Table]]) -> None:
            self.lookups -= 1
            then([*found.result(), *pending])

        self.lookups += 1
        found = self._thread.submit(find)
        found.add_done_callback(lambda _: self._post(functools.partial(deliver, found)))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._snapshot_thread.shutdown()

    def _wait(self) -> None:
        if self._running:
            self._running.result()  # a failed commit stays, so that no other can follow it
            self._running = None

    def _start(self, *, final: bool) -> None:
        commit, frontier = self._commit, self._frontier
        self._commit = Commit()
        self._bytes = 0
        self._last_start = time.monotonic()
        commit.rows.update(frontier.take_history())
        if commit.rows["pages"]:
            commit.rows["pages"] = [self._with_paths(pa.concat_tables(commit.rows["pages"]))]
        is_time = final or self._last_start > self._next_correction
        if frontier.stale and (is_time or len(frontier.stale) > _MAX_STALE):
            stale = np.sort(as_ids(frontier.stale))
            commit.paths = self._paths(stale)
            frontier.unmark_stale(stale.tolist())
        commit.state = replace(self._state(), stale=list(frontier.stale))
        self._running = self._thread.submit(self._write, commit)
        if final or not self._snapshot or self._snapshot.done():
            snapshot = frontier.take_snapshot(is_ending=final)
            if snapshot:
                write = functools.partial(self._write_snapshot, self._running, snapshot)
                self._snapshot = self._snapshot_thread.submit(write)

    def _write_snapshot(self, commit: Future[None], snapshot: Snapshot) -> None:
        commit.result()  # a snapshot must not be ahead of the tables
        snapshot_file.write(self._store.files, snapshot)

    def _write(self, commit: Commit) -> None:
        began = time.monotonic()
        replaced = self._store.rows_of("links", as_ids(commit.replaced["links"]))
        self._link_count += sum(map(len, commit.rows["links"])) - sum(map(len, replaced))
        self._link_count += sum(part.row_count for part in commit.parts["links"])
        totals = replace(commit.state.totals, links=self._link_count)
        commit.state = replace(commit.state, totals=totals)
        self._store.commit(commit)
        seconds = time.monotonic() - began
        self._note_duration(seconds)
        if commit.paths is not None:
            self._next_correction = began + seconds / _CORRECTING_SHARE

    def _with_paths(self, pages: pa.Table) -> pa.Table:
        """Complete the rows that workers have made with the depth and parent known by now."""
        ids = pages["task"].to_numpy()
        self._frontier.unmark_stale(ids.tolist())
        paths = self._paths(ids)
        columns = [
            paths[name] if name in _PATHS.names else pages[name] for name in schemas.PAGES.names
        ]
        return pa.table(columns, schema=schemas.PAGES)

    def _paths(self, ids: Ids) -> pa.Table:
        depths = self._frontier.depths(ids)
        return pa.table([ids, depths, self._frontier.parents(ids)], schema=_PATHS)
