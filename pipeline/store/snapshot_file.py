"""Keep the snapshot of a frontier in one local file, which is replaced whole or not at all.

The file has a line of JSON, then each array, and then the frontier's spill file. One that is
missing, cut short or of another history is passed over, and the resume replays everything.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from pipeline.core.snapshots import Arrays, Coverage, Snapshot
from pipeline.store import layout
from pipeline.store.files import Files
from pipeline.store.parts import count_rows, read_part
from pipeline.store.spill_file import DiskSpillFile

_COPIED_AT_ONCE = 8 << 20
_MAX_HEAD_BYTES = 1 << 16


def write(files: Files, snapshot: Snapshot) -> None:
    """Store a snapshot of what is committed. If there is no room for it, the last one stays."""
    path = _path(files)
    draft = f"{path}.draft"
    shapes = {name: [array.dtype.str, len(array)] for name, array in snapshot.arrays.items()}
    head = {"coverage": snapshot.coverage, "arrays": shapes, "spilled": snapshot.spill_size}
    try:
        with open(draft, "wb") as file:
            file.write(json.dumps(head).encode() + b"\n")
            for array in snapshot.arrays.values():
                file.write(array.data)
            for offset in range(0, snapshot.spill_size, _COPIED_AT_ONCE):
                size = min(_COPIED_AT_ONCE, snapshot.spill_size - offset)
                file.write(snapshot.read_spilled(offset, size))
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(draft)


@contextlib.contextmanager
def opened(files: Files, spill_file: DiskSpillFile) -> Iterator[SnapshotFile | None]:
    """Yield the folder's snapshot for a frontier with this empty spill file, if it has one."""
    with contextlib.ExitStack() as stack:
        try:
            found = SnapshotFile(files, stack.enter_context(open(_path(files), "rb")), spill_file)
        except (OSError, ValueError, TypeError, LookupError):
            found = None
        yield found


class SnapshotFile:
    """A `StoredSnapshot`. Making one raises ValueError if the file does not fit the folder."""

    def __init__(self, files: Files, file: BinaryIO, spill_file: DiskSpillFile) -> None:
        head = json.loads(file.readline(_MAX_HEAD_BYTES))
        self.coverage = Coverage(*head["coverage"])
        self._files = files
        self._file = file
        self._spill_file = spill_file
        self._shapes = {name: (np.dtype(kind), n) for name, (kind, n) in head["arrays"].items()}
        self._spill_size: int = head["spilled"]
        size = file.tell() + sum(kind.itemsize * n for kind, n in self._shapes.values())
        if os.fstat(file.fileno()).st_size != size + self._spill_size:
            raise ValueError("the snapshot is cut short")
        self._last_part, self._rows_covered = self._find_last_task()
        keys = read_part(files, "tasks", self._last_part, ["fingerprint"])["fingerprint"]
        if keys[self._rows_covered - 1].as_py() != self.coverage.last_fingerprint:
            raise ValueError("the snapshot is of another crawl")

    def load(self) -> Arrays:
        arrays = {
            name: np.fromfile(self._file, kind, n) for name, (kind, n) in self._shapes.items()
        }
        self._spill_file.begin_with(self._file, self._spill_size)
        return arrays

    def later_tasks(self) -> Iterator[pa.Table]:
        for number in layout.part_numbers(self._files, "tasks"):
            if number >= self._last_part:
                part = read_part(self._files, "tasks", number)
                yield part.slice(self._rows_covered if number == self._last_part else 0)

    def _find_last_task(self) -> tuple[int, int]:
        """Return the part with the snapshot's last task, and how many of its rows are covered."""
        left = self.coverage.task_count
        for number in layout.part_numbers(self._files, "tasks"):
            count = count_rows(self._files, "tasks", number)
            if count >= left:
                return number, left
            left -= count
        raise ValueError("the snapshot has more tasks than the crawl")


def _path(files: Files) -> str:
    """Return the file's path. For a bucket it lies on this machine, with unfinished downloads."""
    return files.local_path(layout.SNAPSHOT) or os.path.join(files.scratch_folder(), "snapshot")
