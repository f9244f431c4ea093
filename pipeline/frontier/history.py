"""Collect the rows from which a later run rebuilds the frontier. core/events.py has the tables."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64

from pipeline.core.events import EVENTS, TASKS, Event
from pipeline.core.messages import Fingerprints, Ids


class History:
    """Holds the new tasks and events until the next commit takes them."""

    def __init__(self) -> None:
        self._tasks: list[pa.Table] = []
        self._events: list[pa.Table] = []
        self.event_count = 0  # of those that are stored, or drained to be stored
        self.rows_in_snapshot = 0  # the tasks and events that the last snapshot covers
        self._digest = xxh3_64()

    def __bool__(self) -> bool:
        return bool(self._tasks or self._events)

    def note_tasks(self, encoded_tasks: pa.StringArray, keys: Fingerprints) -> None:
        self._tasks.append(pa.table([keys, encoded_tasks], schema=TASKS))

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

    def count_stored(self, events: pa.Table) -> None:
        """Count events as stored, in their order."""
        self.event_count += len(events)
        self._digest.update(events["task"].to_numpy())

    def events_digest(self) -> int:
        """Return a hash that tells the stored events from those of another history."""
        return self._digest.intdigest()

    def drain(self) -> dict[str, list[pa.Table]]:
        for events in self._events:
            self.count_stored(events)
        drained = {"tasks": self._tasks, "events": self._events}
        self._tasks = []
        self._events = []
        return drained
