"""Keep a queue of waiting tasks for each origin, and let the origins take turns."""

from __future__ import annotations

import itertools
from array import array
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from pipeline.core.messages import Ids

#: The most tasks of one origin that a worker holds at once.
WIDEST_WINDOW = 600


@dataclass(slots=True, eq=False)
class OriginQueue:
    """The waiting tasks of one origin, by priority and then in order of arrival."""

    origin: str
    #: How many of its tasks may be out at once, and the least that this may shrink to.
    window: int
    min_window: int
    out: int = 0
    waiting: dict[int, array[int]] = field(default_factory=dict)  # by priority; 4 bytes for a task
    #: The tasks that already count towards --max-pages. They go before all others.
    front: list[int] = field(default_factory=list)
    is_lined_up: bool = False  # it has a place among the turns
    is_held: bool = False  # only its front is given out
    is_closed: bool = False  # its origin was given up

    def push(self, priority: int, ids: bytes) -> None:
        self.waiting.setdefault(priority, array("I")).frombytes(ids)

    def remove(self, ids: Ids) -> None:
        gone = set(ids.tolist()) if self.front else ()
        self.front = [task_id for task_id in self.front if task_id not in gone]
        lines = self.waiting
        self.waiting = {}
        for priority, line in lines.items():
            queued = np.frombuffer(line, np.uint32)
            kept = queued[~np.isin(queued, ids)]
            if len(kept):
                self.push(priority, kept.tobytes())

    def pop(self, max_tasks: int) -> list[int]:
        taken: list[int] = []
        while self.waiting and len(taken) < max_tasks:
            priority = max(self.waiting)
            line = self.waiting[priority]
            count = max_tasks - len(taken)
            taken += line[:count]
            del line[:count]
            if not line:
                del self.waiting[priority]
        return taken


class Queues:
    """Gives out tasks so that no origin starves another, and none has more out than its window.

    Each origin has a number, which is its place in `all`.
    """

    def __init__(self, min_window: Callable[[str], int]) -> None:
        self.all: list[OriginQueue] = []
        self._numbers: dict[str, int] = {}
        self._min_window = min_window
        self._turns: deque[OriginQueue] = deque()
        self._starved: dict[OriginQueue, None] = {}  # only --max-pages holds these back

    def number(self, origin: str) -> int:
        """Return the number of an origin, and give it a queue if it is new."""
        number = self._numbers.setdefault(origin, len(self.all))
        if number == len(self.all):
            window = self._min_window(origin)
            self.all.append(OriginQueue(origin, window, min_window=window))
        return number

    def numbers(self, origins: list[str]) -> Ids:
        for origin in dict.fromkeys(itertools.filterfalse(self._numbers.__contains__, origins)):
            self.number(origin)
        return np.fromiter(map(self._numbers.__getitem__, origins), np.uint32, len(origins))

    def get(self, origin: str) -> OriginQueue | None:
        return self.all[self._numbers[origin]] if origin in self._numbers else None

    def origins_of(self, host: str) -> list[str]:
        """Return the origins of a host that have a queue."""
        return [each for each in (f"http://{host}", f"https://{host}") if each in self._numbers]

    def push(self, ids: Ids, origins: Ids, priority: int = 0) -> None:
        for queue, own in self._by_queue(ids, origins):
            queue.push(priority, own)
            self.line_up(queue)

    def remove(self, ids: Ids, origins: Ids) -> None:
        for queue, own in self._by_queue(ids, origins):
            queue.remove(np.frombuffer(own, np.uint32))

    def resize(self) -> None:
        """Start each origin's window afresh, after the pace has changed."""
        for queue in self.all:
            queue.window = queue.min_window = self._min_window(queue.origin)
            self.line_up(queue)

    def line_up(self, queue: OriginQueue) -> None:
        """Give a queue a turn, unless it has one or is empty."""
        if not queue.is_lined_up and (queue.front or queue.waiting):
            queue.is_lined_up = True
            self._turns.append(queue)

    def take(self, max_tasks: int, max_new: int) -> list[int]:
        """Return up to `max_tasks` ids, of which up to `max_new` have not been out before."""
        taken: list[int] = []
        if max_new > 0:
            for queue in self._starved:
                self.line_up(queue)
            self._starved.clear()
        while self._turns and len(taken) < max_tasks:
            queue = self._turns.popleft()
            queue.is_lined_up = False
            room = min(queue.window - queue.out, max_tasks - len(taken))
            if room <= 0 or queue.is_closed:
                continue  # `came_back` lines it up again
            ids = queue.front[:room]
            del queue.front[:room]
            if not queue.is_held:
                new = queue.pop(min(room - len(ids), max_new))
                max_new -= len(new)
                ids += new
            queue.out += len(ids)
            taken += ids
            if queue.waiting and max_new <= 0:
                self._starved[queue] = None
            if len(taken) == max_tasks:
                self.line_up(queue)
        return taken

    def has_work(self, max_new: int) -> bool:
        return any(
            not queue.is_closed and (queue.front or (queue.waiting and max_new > 0))
            for queue in (*self._turns, *self._starved)
        )

    def came_back(self, origins: Ids, *, served: bool) -> None:
        """Note that tasks have left a worker. A window follows the pace at which it is served."""
        numbers, counts = np.unique(origins, return_counts=True)
        for number, count in zip(numbers.tolist(), counts.tolist(), strict=True):
            queue = self.all[number]
            queue.out -= count
            if served:
                wanted = min(WIDEST_WINDOW, max(3 * count, queue.window * 3 // 4))
                queue.window = max(queue.min_window, wanted)
            self.line_up(queue)

    def _by_queue(self, ids: Ids, origins: Ids) -> Iterator[tuple[OriginQueue, bytes]]:
        """Yield each queue that these tasks belong to, with its share of the ids as bytes."""
        # This is a stable argsort, but several times as fast.
        places = np.arange(len(ids), dtype=np.uint64)
        order = np.sort(origins.astype(np.uint64) << np.uint64(32) | places).astype(np.uint32)
        data, origins = ids[order].tobytes(), origins[order]
        starts = np.flatnonzero(np.diff(origins.astype(np.int64), prepend=-1))
        bounds = [*(4 * starts).tolist(), len(data)]
        for number, start, end in zip(origins[starts].tolist(), bounds, bounds[1:], strict=False):
            yield self.all[number], data[start:end]
