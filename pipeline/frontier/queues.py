"""A queue for each origin, and the turn that each gets."""

from __future__ import annotations

import itertools
from array import array
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from pipeline.core.messages import Ids

#: The most tasks of one origin that a worker holds at once.
WIDEST_WINDOW = 600


class OriginQueue:
    """Ids by priority, first come first served within one, at four bytes each."""

    __slots__ = (
        "again",
        "closed",
        "held",
        "least",
        "lined_up",
        "origin",
        "out",
        "waiting",
        "window",
    )

    def __init__(self, origin: str, window: int) -> None:
        self.origin = origin
        self.waiting: dict[int, array[int]] = {}
        self.again: list[int] = []  # tasks that already count towards --max-pages; they go first
        self.out = 0
        self.window = self.least = window
        self.lined_up = False
        self.held = False
        self.closed = False

    def push(self, priority: int, ids: bytes) -> None:
        self.waiting.setdefault(priority, array("I")).frombytes(ids)

    def remove(self, ids: Ids) -> None:
        gone = set(ids.tolist()) if self.again else ()
        self.again = [task for task in self.again if task not in gone]
        lines, self.waiting = self.waiting, {}
        for priority, line in lines.items():
            queued = np.frombuffer(line, np.uint32)
            if len(kept := queued[~np.isin(queued, ids)]):
                self.push(priority, kept.tobytes())

    def pop(self, most: int) -> list[int]:
        taken: list[int] = []
        while self.waiting and len(taken) < most:
            priority = max(self.waiting)
            line, count = self.waiting[priority], most - len(taken)
            taken += line[:count]
            del line[:count]
            if not line:
                del self.waiting[priority]
        return taken


class Queues:
    """Origins take turns, and each has a window of tasks that it may have out."""

    def __init__(self, least_window: Callable[[str], int]) -> None:
        self.all: list[OriginQueue] = []
        self._numbers: dict[str, int] = {}
        self._least_window = least_window
        self._line: deque[OriginQueue] = deque()
        self._starved: dict[OriginQueue, None] = {}  # only --max-pages holds these back

    def number(self, origin: str) -> int:
        number = self._numbers.setdefault(origin, len(self.all))
        if number == len(self.all):
            self.all.append(OriginQueue(origin, self._least_window(origin)))
        return number

    def numbers(self, origins: list[str]) -> Ids:
        for origin in dict.fromkeys(itertools.filterfalse(self._numbers.__contains__, origins)):
            self.number(origin)
        return np.fromiter(map(self._numbers.__getitem__, origins), np.uint32, len(origins))

    def get(self, origin: str) -> OriginQueue | None:
        return self.all[self._numbers[origin]] if origin in self._numbers else None

    def push(self, ids: Ids, origins: Ids, priority: int = 0) -> None:
        for queue, own in self._by_queue(ids, origins):
            queue.push(priority, own)
            self.line_up(queue)

    def remove(self, ids: Ids, origins: Ids) -> None:
        for queue, own in self._by_queue(ids, origins):
            queue.remove(np.frombuffer(own, np.uint32))

    def resize(self) -> None:
        """Ask for each origin's least window again."""
        for queue in self.all:
            queue.window = queue.least = self._least_window(queue.origin)
            self.line_up(queue)

    def line_up(self, queue: OriginQueue) -> None:
        if not queue.lined_up and (queue.again or queue.waiting):
            queue.lined_up = True
            self._line.append(queue)

    def take(self, most: int, max_new: int) -> list[int]:
        """Up to `most` ids, of which up to `max_new` have not been out before."""
        taken: list[int] = []
        if max_new > 0:
            for queue in self._starved:
                self.line_up(queue)
            self._starved.clear()
        while self._line and len(taken) < most:
            queue = self._line.popleft()
            queue.lined_up = False
            room = min(queue.window - queue.out, most - len(taken))
            if room <= 0 or queue.closed:
                continue  # `came_back` lines it up again
            ids, queue.again = queue.again[:room], queue.again[room:]
            if not queue.held:
                new = queue.pop(min(room - len(ids), max_new))
                max_new -= len(new)
                ids += new
            queue.out += len(ids)
            taken += ids
            if queue.waiting and max_new <= 0:
                self._starved[queue] = None
            if len(taken) == most:
                self.line_up(queue)
        return taken

    def has_work(self, max_new: int) -> bool:
        return any(
            not queue.closed and (queue.again or (queue.waiting and max_new > 0))
            for queue in (*self._line, *self._starved)
        )

    def came_back(self, origins: Ids, *, served: bool) -> None:
        """Tasks have left a worker. A window follows the pace at which its origin serves."""
        numbers, counts = np.unique(origins, return_counts=True)
        for number, count in zip(numbers.tolist(), counts.tolist(), strict=True):
            queue = self.all[number]
            queue.out -= count
            if served:
                wanted = min(WIDEST_WINDOW, max(3 * count, queue.window * 3 // 4))
                queue.window = max(queue.least, wanted)
            self.line_up(queue)

    def _by_queue(self, ids: Ids, origins: Ids) -> Iterator[tuple[OriginQueue, bytes]]:
        order = np.argsort(origins, kind="stable")
        data, origins = ids[order].tobytes(), origins[order]
        starts = np.flatnonzero(np.diff(origins.astype(np.int64), prepend=-1))
        edges = [*(4 * starts).tolist(), len(data)]
        for number, start, end in zip(origins[starts].tolist(), edges, edges[1:], strict=False):
            yield self.all[number], data[start:end]
