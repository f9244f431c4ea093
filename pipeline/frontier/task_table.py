"""Every task that a crawl knows, as columns indexed by id. Text and edges lie on a spill file."""

from __future__ import annotations

import enum
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from pipeline.core.messages import Fingerprints, Ids
from pipeline.frontier.seen import ABSENT, Seen

UNREACHED = np.uint64(0xFFFFFFFFFFFFFFFF)
_TEXT_BYTES = 1 << 22  # only a URL that is far too long to fetch is cut short by this


class SpillFile(Protocol):
    """Append-only bytes that need not stay in memory."""

    def put(self, data: bytes) -> int: ...

    def get(self, offset: int, size: int) -> bytes: ...


class TaskState(enum.IntEnum):
    UNPLACED = 0  # passes every rule on its URL; its depth decides next
    WAITING = 1
    RUNNING = 2  # with a worker, or between two attempts
    DONE = 3
    FAILED = 4
    REFUSED = 5  # by robots.txt or for its address
    OUT_OF_SCOPE = 6
    EXCLUDED = 7
    TOO_LONG = 8
    REPEATS = 9
    TOO_DEEP = 10
    TOO_MANY_HOPS = 11
    SKIPPED = 12  # by its handler
    DENIED = 13  # by control: a rule, or a disabled host
    UNFOLLOWED = 14  # met while control had link following off
    PURGED = 15


class Flag:
    INTERNAL = np.uint8(1)  # not a page: has no row and is not counted
    RICH = np.uint8(2)  # more than a URL
    COUNTED = np.uint8(4)  # holds one of --max-pages
    HAS_ROW = np.uint8(8)
    UNSCOPED = np.uint8(16)  # a download, or a task with no URL


_COLUMNS: dict[str, Any] = {
    "state": np.uint8,
    "flags": np.uint8,
    "origin": np.uint32,
    "label": np.uint64,
    "parent": np.uint32,
    "hops": np.uint8,
    "_text": np.uint64,
    "_edges_at": np.uint64,
    "edge_count": np.uint32,
}


class TaskTable:
    state: npt.NDArray[np.uint8]
    flags: npt.NDArray[np.uint8]
    origin: Ids
    label: npt.NDArray[np.uint64]  # see paths.py
    parent: Ids
    hops: npt.NDArray[np.uint8]  # the redirects with which its path ends
    edge_count: Ids
    _text: npt.NDArray[np.uint64]  # where it lies, times _TEXT_BYTES, plus its size
    _edges_at: npt.NDArray[np.uint64]

    def __init__(self, spill_file: SpillFile) -> None:
        self.seen = Seen()
        self.counts = np.zeros(len(TaskState), np.int64)  # pages in each state
        self._spill_file = spill_file
        for name, dtype in _COLUMNS.items():
            setattr(self, name, np.zeros(1024, dtype))

    def __len__(self) -> int:
        return len(self.seen)

    def add(self, tasks: pa.StringArray, keys: Fingerprints, flags: npt.NDArray[np.uint8]) -> Ids:
        """Enter new tasks, as UNPLACED."""
        ids = self.seen.add(keys)
        if len(self) > len(self.state):
            for name in _COLUMNS:
                getattr(self, name).resize(len(self) * 33 // 32 + 4096, refcheck=False)
        _, offset_buffer, data = tasks.buffers()
        offsets = np.frombuffer(offset_buffer, np.int32)[tasks.offset :][: len(tasks) + 1]
        start = self._spill_file.put(data[int(offsets[0]) : int(offsets[-1])].to_pybytes())
        places = (offsets[:-1] - offsets[0]).astype(np.uint64) + np.uint64(start)
        sizes = np.minimum(np.diff(offsets), _TEXT_BYTES - 1).astype(np.uint64)
        self._text[ids] = places * np.uint64(_TEXT_BYTES) + sizes
        self.label[ids], self.parent[ids], self.flags[ids] = UNREACHED, ABSENT, flags
        self.counts[TaskState.UNPLACED] += np.count_nonzero(flags & Flag.INTERNAL == 0)
        return ids

    def move(self, ids: Ids, states: TaskState | npt.NDArray[np.uint8]) -> None:
        """Change the state of distinct tasks."""
        pages = ids[~self.has(ids, Flag.INTERNAL)]
        self.counts -= np.bincount(self.state[pages], minlength=len(TaskState))
        self.state[ids] = states
        self.counts += np.bincount(self.state[pages], minlength=len(TaskState))

    def has(self, ids: Ids, flag: np.uint8) -> npt.NDArray[np.bool_]:
        return (self.flags[ids] & flag).astype(np.bool_)

    def in_state(self, *states: TaskState) -> Ids:
        is_wanted = np.isin(list(TaskState), states)
        return np.flatnonzero(is_wanted[self.state[: len(self)]]).astype(np.uint32)

    def tasks(self, ids: Ids) -> list[str]:
        places = (part.tolist() for part in np.divmod(self._text[ids], np.uint64(_TEXT_BYTES)))
        return list(map(bytes.decode, map(self._spill_file.get, *places)))

    def urls(self, ids: Ids) -> list[str]:
        return [task.partition(" ")[0] for task in self.tasks(ids)]

    def edges(self, ids: Ids) -> Ids:
        """The packed edges of the tasks, one after another; `edge_count` says how many each."""
        places = self._edges_at[ids].tolist(), (self.edge_count[ids] * 4).tolist()
        return np.frombuffer(b"".join(map(self._spill_file.get, *places)), np.uint32)

    def add_edges(self, ids: Ids, counts: Ids, edges: Ids) -> None:
        """Edges only accumulate: a render or a second fetch never takes a path away."""
        ends = np.cumsum(counts, dtype=np.int64)
        starts = ends - counts
        first = np.zeros(len(ids), np.bool_)
        first[np.unique(ids, return_index=True)[1]] = True
        first &= self.edge_count[ids] == 0
        self._edges_at[ids[first]] = self._spill_file.put(edges.tobytes()) + 4 * starts[first]
        self.edge_count[ids[first]] = counts[first]
        for n in np.flatnonzero(~first & (counts > 0)):
            joined = np.union1d(self.edges(ids[n : n + 1]), edges[starts[n] : ends[n]])
            self._edges_at[ids[n]] = self._spill_file.put(joined.tobytes())
            self.edge_count[ids[n]] = len(joined)
