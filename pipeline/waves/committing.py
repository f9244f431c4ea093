"""Gather results into commits, and make them durable while the crawl goes on."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pipeline.core import schemas
from pipeline.core.messages import Ids
from pipeline.core.state import CrawlState
from pipeline.frontier.frontier import Frontier, as_ids
from pipeline.store.parts import of_tasks
from pipeline.store.store import Commit, Store
from pipeline.waves.meter import Meter

INTERVAL = 0.7
#: A commit starts early at the first size. At the second, the driver waits for the one before.
_FULL_BYTES, _MAX_BYTES = 24 << 20, 64 << 20
#: A better path to a stored page rewrites its part, so corrections are gathered: they may take
#: this share of the time, and the journal lists those that are outstanding.
_CORRECTING_SHARE, _MAX_STALE = 0.03, 50_000


class Committer:
    """The store is touched by one thread, which this owns."""

    def __init__(
        self,
        store: Store,
        frontier: Frontier,
        describe: Callable[[], CrawlState],
        post: Callable[[Callable[[], None]], None],
        meter: Meter,
    ) -> None:
        self.lookups = 0
        self._meter, self._links = meter, store.state.totals.links
        self._store, self._frontier, self._describe, self._post = store, frontier, describe, post
        self._thread = ThreadPoolExecutor(1, "wavecrawl-commit")
        self._commit, self._size = Commit(), 0
        self._running: Future[None] | None = None
        self._last_start = self._next_correction = 0.0
        frontier.admission.stale.update(store.state.stale)

    def add(self, table: str, rows: pa.Table) -> None:
        if rows.num_rows:
            self._commit.rows[table].append(rows)
            self._size += rows.get_total_buffer_size()

    def add_file(self, name: str, data: bytes) -> None:
        self._commit.files[name] = data
        self._size += len(data)

    def forget(self, table: str, tasks: list[int]) -> None:
        self._commit.forget(table, tasks)

    def tick(self, *, has_changes: bool) -> None:
        if self._running and (self._running.done() or self._size > _MAX_BYTES):
            self._finish()
        due = time.monotonic() > self._last_start + INTERVAL or self._size > _FULL_BYTES
        if due and not self._running and (has_changes or self._frontier.admission.history):
            self._start(final=False)

    def flush(self, *, final: bool = True) -> None:
        """Commit everything, if `final` with all corrections, and wait for it."""
        self._finish()
        self._start(final=final)
        self._finish()

    def look_up(self, table: str, tasks: list[int], then: Callable[[list[pa.Table]], None]) -> None:
        """Find the rows of tasks, committed or not, without holding up the driver."""
        pending = [of_tasks(rows, as_ids(tasks)) for rows in self._commit.rows[table]]

        def done(found: Future[list[pa.Table]]) -> None:
            self.lookups -= 1
            then([*found.result(), *pending])

        self.lookups += 1
        found = self._thread.submit(lambda: list(self._store.rows_of(table, as_ids(tasks))))
        found.add_done_callback(lambda _: self._post(functools.partial(done, found)))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _finish(self) -> None:
        if self._running:
            self._running.result()  # a failed commit stays, so that no other can follow it
            self._running = None

    def _start(self, *, final: bool) -> None:
        commit, self._commit, self._size = self._commit, Commit(), 0
        stale, self._last_start = self._frontier.admission.stale, time.monotonic()
        commit.rows.update(self._frontier.admission.history.drain())
        if commit.rows["pages"]:
            pages = pa.concat_tables(commit.rows["pages"])
            ids = pages["task"].to_numpy()
            stale.difference_update(ids.tolist())
            columns = [*pages.columns, *self._paths(ids).columns[1:]]
            commit.rows["pages"] = [pa.table(columns, schema=schemas.PAGES)]
        if stale and (final or len(stale) > _MAX_STALE or self._last_start > self._next_correction):
            commit.paths = self._paths(np.sort(as_ids(stale)))
            stale.clear()
        commit.state = replace(self._describe(), stale=list(stale))
        self._running = self._thread.submit(self._write, commit)

    def _write(self, commit: Commit) -> None:
        began = time.monotonic()
        replaced = self._store.rows_of("links", as_ids(commit.replaced["links"]))
        self._links += sum(map(len, commit.rows["links"])) - sum(map(len, replaced))
        commit.state = replace(commit.state, totals=replace(commit.state.totals, links=self._links))
        self._store.commit(commit)
        self._meter.took("commit", time.monotonic() - began)
        if commit.paths is not None:
            self._next_correction = began + (time.monotonic() - began) / _CORRECTING_SHARE

    def _paths(self, ids: Ids) -> pa.Table:
        schema = pa.schema(list(schemas.PAGES)[-3:])
        return pa.table([ids, *self._frontier.paths_of(ids)], schema=schema)
