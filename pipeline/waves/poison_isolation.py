"""Find the task that kills its worker, among the many that the worker held."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")

#: How much of the cluster's room for suspects a task takes, by the deaths it was present at.
#: One death proves nothing. After four, a task runs as the only suspect; a fifth convicts it.
_ROOM = 64
_WEIGHTS = (0, 0, 1, 8, _ROOM)
VERDICT = "its worker died or hung each time it was tried"


class PoisonIsolation(Generic[T]):
    def __init__(self) -> None:
        self._deaths: dict[int, int] = {}
        self._out: dict[int, int] = {}
        self._held: deque[tuple[int, T]] = deque()

    def __len__(self) -> int:
        return len(self._held)

    def blame(self, tasks: Iterable[int]) -> set[int]:
        """Returns the tasks that are now convicted."""
        for task in (tasks := list(tasks)):
            self._deaths[task] = self._deaths.get(task, 0) + 1
        guilty = {task for task in tasks if self._deaths[task] >= len(_WEIGHTS)}
        self.clear(guilty)
        return guilty

    def detains(self, task: int, work: T) -> bool:
        """True if the work must wait until `release` gives it back."""
        if detained := bool(_WEIGHTS[self._deaths.get(task, 0)]):
            self._held.append((task, work))
        return detained

    def release(self, *, everyone: bool = False) -> Iterator[T]:
        while self._held:
            weight = _WEIGHTS[self._deaths[self._held[0][0]]]
            if sum(self._out.values()) + weight > _ROOM and not everyone:
                return
            task, work = self._held.popleft()
            self._out[task] = weight
            yield work

    def came_back(self, tasks: Iterable[int]) -> None:
        if self._out:
            for task in tasks:
                self._out.pop(task, None)

    def clear(self, tasks: Iterable[int]) -> None:
        if self._deaths:
            for task in tasks:
                self._deaths.pop(task, None)
                self._out.pop(task, None)
