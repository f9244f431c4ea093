"""Every task that a crawl knows, as numpy columns that are indexed by task id.

The encoded tasks and the edges are far larger than the rest, so they lie in a spill file.
"""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from pipeline.core.messages import Fingerprints, Ids
from pipeline.core.snapshots import Arrays
from pipeline.frontier.seen import ABSENT, Seen
from pipeline.frontier.states import ENDED, TaskState, are_allowed

UNREACHED = np.uint64(0xFFFFFFFFFFFFFFFF)
_TEXT_BYTES = 1 << 22  # only a URL that is far too long to fetch is cut short by this


class SpillFile(Protocol):
    """Holds bytes outside memory. `put` appends them, and returns the offset that `get` takes."""

    def put(self, data: bytes) -> int: ...

    def get(self, offset: int, size: int) -> bytes: ...


class Flag:
    """The bits of `TaskTable.flags`."""

    INTERNAL = np.uint8(1)  # not a page: has no row and is not counted
    HAS_OPTIONS = np.uint8(2)  # more than a URL
    COUNTED = np.uint8(4)  # holds one of --max-pages
    HAS_ROW = np.uint8(8)
    UNSCOPED = np.uint8(16)  # a download, or a task with no URL
    ONLY_LINKED = np.uint8(32)  # no seed, sitemap or handler has named it, so it may be held back


_COLUMNS: dict[str, Any] = {
    "state": np.uint8,
    "flags": np.uint8,
    "origin": np.uint32,
    "rank": np.uint8,
    "family": np.uint32,
    "label": np.uint64,
    "parent": np.uint32,
    "hops": np.uint8,
    "_text": np.uint64,
    "_edges_at": np.uint64,
    "edge_count": np.uint32,
}


class TaskTable:
    """Keeps the columns, and the count of pages in each state. Ids are given out from 0."""

    state: npt.NDArray[np.uint8]
    flags: npt.NDArray[np.uint8]
    origin: Ids  # the number of its queue
    rank: npt.NDArray[np.uint8]  # see plainness.py
    family: Ids  # of a suspect, and otherwise 0; see traps.py
    label: npt.NDArray[np.uint64]  # see paths.py
    parent: Ids
    hops: npt.NDArray[np.uint8]  # the redirects with which its path ends
    edge_count: Ids
    _text: npt.NDArray[np.uint64]  # where it lies, times _TEXT_BYTES, plus its size
    _edges_at: npt.NDArray[np.uint64]

    def __init__(self, spill_file: SpillFile) -> None:
        self.seen = Seen()
        self.counts = np.zeros(len(TaskState), np.int64)  # pages in each state
        self.spill_file = spill_file
        for name, dtype in _COLUMNS.items():
            setattr(self, name, np.zeros(1024, dtype))

    def __len__(self) -> int:
        return len(self.seen)

    def add(
        self, encoded_tasks: pa.StringArray, keys: Fingerprints, flags: npt.NDArray[np.uint8]
    ) -> Ids:
        """Enter new tasks, as UNPLACED."""
        ids = self.seen.add(keys)
        if len(self) > len(self.state):
            for name in _COLUMNS:
                getattr(self, name).resize(len(self) * 33 // 32 + 4096, refcheck=False)
        _, offset_buffer, data = encoded_tasks.buffers()
        offsets = np.frombuffer(offset_buffer, np.int32)[encoded_tasks.offset :][: len(ids) + 1]
        start = self.spill_file.put(data[int(offsets[0]) : int(offsets[-1])].to_pybytes())
        places = (offsets[:-1] - offsets[0]).astype(np.uint64) + np.uint64(start)
        sizes = np.minimum(np.diff(offsets), _TEXT_BYTES - 1).astype(np.uint64)
        self._text[ids] = places * np.uint64(_TEXT_BYTES) + sizes
        self.label[ids] = UNREACHED
        self.parent[ids] = ABSENT
        self.flags[ids] = flags
        self.counts[TaskState.UNPLACED] += np.count_nonzero(flags & Flag.INTERNAL == 0)
        return ids

    def copy_arrays(self) -> Arrays:
        """Return a copy of the columns and the seen set. The families are left to the events."""
        columns = {name: getattr(self, name)[: len(self)].copy() for name in _COLUMNS}
        del columns["family"]
        return columns | self.seen.copy_arrays()

    def restore_arrays(self, arrays: Arrays) -> None:
        """Fill an empty table with the result of `copy_arrays`, which it takes over."""
        self.seen.restore_arrays(arrays)
        for name in _COLUMNS.keys() & arrays.keys():
            setattr(self, name, arrays[name])
        self.family = np.zeros(len(self), np.uint32)
        is_page = self.flags & Flag.INTERNAL == 0
        self.counts = np.bincount(self.state[is_page], minlength=len(TaskState))

    def move(self, ids: Ids, states: TaskState | npt.NDArray[np.uint8]) -> None:
        """Change the state of distinct tasks. A change that states.py forbids is a bug."""
        old = self.state[ids]
        new = np.broadcast_to(np.asarray(states, np.uint8), len(ids))
        is_allowed = are_allowed(old, new)
        if not is_allowed.all():
            # A handler may run again on a stored page whatever has become of its task since.
            is_allowed |= self.has(ids, Flag.HAS_ROW) & np.isin(new, ENDED)
        if not is_allowed.all():
            n = np.argmin(is_allowed)
            change = f"{TaskState(old[n]).name} to {TaskState(new[n]).name}"
            raise AssertionError(f"task {ids[n]} cannot go from {change}")
        self.restore_states(ids, new)

    def restore_states(self, ids: Ids, states: npt.NDArray[np.uint8]) -> None:
        """Set the state of distinct tasks without a check, since a replay skips the steps."""
        pages = ids[~self.has(ids, Flag.INTERNAL)]
        self.counts -= np.bincount(self.state[pages], minlength=len(TaskState))
        self.state[ids] = states
        self.counts += np.bincount(self.state[pages], minlength=len(TaskState))

    def has(self, ids: Ids, flag: np.uint8) -> npt.NDArray[np.bool_]:
        return (self.flags[ids] & flag).astype(np.bool_)

    def in_state(self, *states: TaskState) -> Ids:
        is_wanted = np.isin(list(TaskState), states)
        return np.flatnonzero(is_wanted[self.state[: len(self)]]).astype(np.uint32)

    def encoded_tasks(self, ids: Ids) -> list[str]:
        places = (part.tolist() for part in np.divmod(self._text[ids], np.uint64(_TEXT_BYTES)))
        return list(map(bytes.decode, map(self.spill_file.get, *places)))

    def urls(self, ids: Ids) -> list[str]:
        return [encoded.partition(" ")[0] for encoded in self.encoded_tasks(ids)]

    def url(self, task_id: int) -> str:
        return self.urls(np.array([task_id], np.uint32))[0]

    def edges(self, ids: Ids) -> Ids:
        """Return the packed edges of the tasks in a row. `edge_count` says how many each has."""
        places = self._edges_at[ids].tolist(), (self.edge_count[ids] * 4).tolist()
        return np.frombuffer(b"".join(map(self.spill_file.get, *places)), np.uint32)

    def add_edges(self, ids: Ids, counts: Ids, edges: Ids) -> None:
        """Add to the edges of tasks. A render or a second fetch never takes an edge away."""
        ends = np.cumsum(counts, dtype=np.int64)
        starts = ends - counts
        is_first = np.zeros(len(ids), np.bool_)
        is_first[np.unique(ids, return_index=True)[1]] = True
        is_first &= self.edge_count[ids] == 0
        self._edges_at[ids[is_first]] = self.spill_file.put(edges.tobytes()) + 4 * starts[is_first]
        self.edge_count[ids[is_first]] = counts[is_first]
        for n in np.flatnonzero(~is_first & (counts > 0)):
            joined = np.union1d(self.edges(ids[n : n + 1]), edges[starts[n] : ends[n]])
            self._edges_at[ids[n]] = self.spill_file.put(joined.tobytes())
            self.edge_count[ids[n]] = len(joined)
