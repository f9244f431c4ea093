"""The frontier's durable record: the tasks that it met, and what happened to them.

Replaying both tables rebuilds a frontier. A task's id is its row number in `tasks`.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from pipeline.model import Fingerprints, Ids

TASKS = pa.schema([("fingerprint", pa.uint64()), ("task", pa.string())])
EVENTS = pa.schema(
    [
        ("task", pa.uint32()),
        ("event", pa.uint8()),
        ("note", pa.string()),
        ("value", pa.uint64()),
        ("edges", pa.list_(pa.uint32())),
    ]
)


class Event(enum.IntEnum):
    """The values are stored."""

    SEED = 0  # note: the URL
    LANDING = 1  # a seed's redirect led here; note: the URL; value: the length of its section, if
    # only that is in scope
    DONE = 2  # value: the page's group
    FAILED = 3
    REFUSED = 4  # note: why
    REOPENED = 5  # has a row, but is to be fetched again
    RENDERED = 6  # value and edges: the links that only the browser saw
    PICTURED = 7  # rendered for the picture alone
    RENDER_FAILED = 8
    SKIPPED = 9
    PURGED = 10  # taken out of its queue by control
    ADDED = 11  # put at the front by control; value: 1 if that made it a seed
    LINKED = 12  # edges: its nofollow links, which a later run has chosen to follow


class History:
    """Collects what the next commit must hold."""

    def __init__(self) -> None:
        self._tasks: list[pa.Table] = []
        self._events: list[pa.Table] = []

    def __bool__(self) -> bool:
        return bool(self._tasks or self._events)

    def met(self, tasks: pa.StringArray, keys: Fingerprints) -> None:
        self._tasks.append(pa.table([keys, tasks], schema=TASKS))

    def note(
        self,
        ids: Ids,
        events: Event | Sequence[int],
        notes: Sequence[str] | None = None,
        values: Fingerprints | None = None,
        edges: tuple[Ids, Ids] | None = None,
    ) -> None:
        """Record one event for each task. `edges` is a count for each, and the packed edges."""
        if not len(ids):
            return
        counts, packed = edges or (np.zeros(len(ids), np.uint32), ids[:0])
        offsets = np.concatenate(([0], np.cumsum(counts))).astype(np.int32)
        columns = [
            ids,
            np.broadcast_to(np.asarray(events, np.uint8), len(ids)).copy(),
            pa.array(notes, pa.string()) if notes else pa.nulls(len(ids), pa.string()),
            np.zeros(len(ids), np.uint64) if values is None else values,
            pa.ListArray.from_arrays(offsets, packed),
        ]
        self._events.append(pa.table(columns, schema=EVENTS))

    def drain(self) -> dict[str, list[pa.Table]]:
        drained = {"tasks": self._tasks, "events": self._events}
        self._tasks, self._events = [], []
        return drained
