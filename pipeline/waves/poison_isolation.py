"""Find the task that kills its worker, among the many that the worker held."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from typing import Generic, TypeVar

Work = TypeVar("Work")

#: The suspects that are out at once may weigh this much together.
_CAPACITY = 64
#: A task's weight, by the number of deaths at which it was present. One death proves nothing.
#: After four, a task runs as the only suspect, and a fifth convicts it.
_WEIGHTS = (0, 0, 1, 8, _CAPACITY)
VERDICT = "its worker died or hung each time it was tried"


class PoisonIsolation(Generic[Work]):
    """Lets suspects out in ever smaller sets, so that in the end only the poisonous one fails."""

    def __init__(self) -> None:
        self._deaths: dict[int, int] = {}  # by task id
        self._weights_out: dict[int, int] = {}  # by task id
        self._detained: deque[tuple[int, Work]] = deque()

    def __len__(self) -> int:
        return len(self._detained)

    def blame(self, task_ids: Collection[int]) -> set[int]:
        """Note that these tasks were present at a death, and return those that are convicted."""
        for task_id in task_ids:
            self._deaths[task_id] = self._deaths.get(task_id, 0) + 1
        convicted = {task_id for task_id in task_ids if self._deaths[task_id] >= len(_WEIGHTS)}
        self.clear(convicted)
        return convicted

    def detains(self, task_id: int, work: Work) -> bool:
        """Keep the work of a suspect until `release` gives it back, and say whether it is one."""
        is_suspect = _WEIGHTS[self._deaths.get(task_id, 0)] > 0
        if is_suspect:
            self._detained.append((task_id, work))
        return is_suspect

    def release(self, *, everyone: bool = False) -> Iterator[Work]:
        """Yield the work of as many suspects as may be out now."""
        while self._detained:
            task_id, work = self._detained[0]
            weight = _WEIGHTS[self._deaths[task_id]]
            if sum(self._weights_out.values()) + weight > _CAPACITY and not everyone:
                return
            self._detained.popleft()
            self._weights_out[task_id] = weight
            yield work

    def came_back(self, task_ids: Iterable[int]) -> None:
        """Note that these tasks are no longer out. They stay suspects."""
        if self._weights_out:
            for task_id in task_ids:
                self._weights_out.pop(task_id, None)

    def clear(self, task_ids: Iterable[int]) -> None:
        """Note that these tasks have ended, and so are suspects no more."""
        if self._deaths:
            for task_id in task_ids:
                self._deaths.pop(task_id, None)
                self._weights_out.pop(task_id, None)
