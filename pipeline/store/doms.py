"""Find the DOMs that a crawl folder holds, without having them all in memory."""

from __future__ import annotations

import functools

import numpy as np
import pyarrow as pa

from pipeline.core.schemas import Row
from pipeline.store.parts import of_tasks, read_part
from pipeline.store.reader import FolderReader


class StoredDoms:
    """Indexes the table `doms` by task. A part is read only when one of its rows is wanted."""

    def __init__(self, reader: FolderReader) -> None:
        self._files = reader.files
        self._part = functools.lru_cache(maxsize=32)(self._read_part)
        self._places: dict[int, tuple[int, int]] = {}  # the part and the row
        for number in reader.part_numbers("doms"):
            task_ids = read_part(reader.files, "doms", number, ["task"])["task"].to_pylist()
            self._places |= {task_id: (number, row) for row, task_id in enumerate(task_ids)}

    def __contains__(self, task_id: int) -> bool:
        return task_id in self._places

    def find(self, task_id: int) -> Row | None:
        """Return the row of a task, or None if it has no stored DOM."""
        if task_id not in self._places:
            return None
        number, place = self._places[task_id]
        part = self._part(number)
        if place >= len(part) or part["task"][place].as_py() != task_id:
            return self._search(part, task_id)
        row: Row = part.slice(place, 1).to_pylist()[0]
        return row

    def _search(self, part: pa.Table, task_id: int) -> Row | None:
        """Find a row that has moved, since a running crawl has rendered a page again."""
        rows = of_tasks(part, np.array([task_id], np.uint32)).to_pylist()
        return rows[0] if rows else None

    def _read_part(self, number: int) -> pa.Table:
        return read_part(self._files, "doms", number)
