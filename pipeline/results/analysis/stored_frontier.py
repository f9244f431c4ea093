"""Rebuild the frontier of a crawl folder as its last commit has it, and change nothing."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Iterator

import pyarrow as pa

from pipeline.core.rules import HostRule
from pipeline.core.state import CrawlState
from pipeline.frontier.frontier import Frontier
from pipeline.store import snapshot_file
from pipeline.store.reader import FolderReader
from pipeline.store.spill_file import DiskSpillFile


@contextlib.contextmanager
def stored_frontier(
    reader: FolderReader, state: CrawlState, *, places_all: bool = True
) -> Iterator[Frontier]:
    """Yield the frontier. `places_all` is as for `Frontier.restore`. The crawl may be running."""
    with (
        contextlib.closing(DiskSpillFile()) as spill_file,
        snapshot_file.opened(reader.files, spill_file) as snapshot,
    ):
        # Events are read first: a running crawl may add tasks meanwhile, but never takes one away.
        events = list(reader.parts("events", ["task", "event", "note", "value"]))

        def read(table: str, columns: list[str]) -> Iterable[pa.Table]:
            if table != "events":
                return reader.parts(table, columns)
            if "edges" not in columns:
                return (part.select(columns) for part in events)
            # The edges are most of the table, and a snapshot often makes them needless.
            pairs = zip(events, reader.parts(table, columns), strict=False)
            return (part.slice(0, len(earlier)) for earlier, part in pairs)

        hosts = dict.fromkeys(state.hosts, HostRule())
        settings = state.last_settings()
        guards_login = state.link_policy.has_login and not state.has_handlers
        frontier = Frontier(
            settings, spill_file, time.monotonic, hosts, state.steering, guards_login=guards_login
        )
        frontier.restore(read, snapshot=snapshot, places_all=places_all)
        yield frontier
