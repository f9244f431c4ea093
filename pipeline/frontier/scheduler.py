"""Hand out the queued tasks as jobs, and queue again those that come back unfinished."""

from __future__ import annotations

import heapq
import sys
from collections import Counter
from collections.abc import Callable, Iterable

from pipeline.core.backoff import backoff
from pipeline.core.events import Event
from pipeline.core.messages import Ids, Job
from pipeline.frontier.admission import Admission
from pipeline.frontier.ids import as_ids
from pipeline.frontier.states import TaskState
from pipeline.frontier.task_table import Flag


class Scheduler:
    """Keeps the attempts and backoffs of tasks, and the count that makes --max-pages exact.

    A page is counted from when it first goes out. It gives its place back if it leaves the queues
    without a row. A task that is out for its render's body keeps its state and its rows.
    """

    def __init__(
        self, admission: Admission, max_pages: int | None, clock: Callable[[], float]
    ) -> None:
        self.given_up: dict[str, str] = {}  # the reason, by origin
        self.page_count = 0  # pages that have a row, or are on their way to one
        self.for_render: set[int] = set()  # tasks of which only the body is wanted
        self.denied_renders: set[int] = set()  # owed, until control lets their pages in again
        self.purged_while_out: set[int] = set()
        #: Control sets this, after which each job that comes back is judged again.
        self.reviews_returns = False
        self._admission = admission
        self._table = admission.table
        self._queues = admission.queues
        self._max_pages = max_pages or sys.maxsize
        self._clock = clock
        self._attempts: Counter[int] = Counter()
        self._backing_off: list[tuple[float, int]] = []  # a heap of due times and task ids

    @property
    def pages_left(self) -> int:
        return self._max_pages - self.page_count

    def take(self, max_jobs: int) -> list[Job]:
        while self._backing_off and self._backing_off[0][0] <= self._clock():
            _, task_id = heapq.heappop(self._backing_off)
            self.requeue(as_ids([task_id]))
        taken = self._queues.take(max_jobs, self.pages_left)
        if not taken:
            return []
        ids, table = as_ids(taken), self._table
        self._count(ids)
        table.move(ids[table.state[ids] == TaskState.WAITING], TaskState.RUNNING)
        has_rows = table.has(ids, Flag.HAS_ROW).tolist()
        return [
            Job(
                task_id,
                encoded.partition(" ")[0],
                encoded,
                self._attempts.get(task_id, 0),
                has_row,
                for_render=task_id in self.for_render,
                is_start=task_id in self._admission.starts,
            )
            for task_id, encoded, has_row in zip(
                taken, table.encoded_tasks(ids), has_rows, strict=True
            )
        ]

    def is_drained(self) -> bool:
        return not self._backing_off and not self._queues.has_work(self.pages_left)

    def release(self, task_ids: list[int], *, served: bool) -> None:
        """Free the places of these jobs in their origins' windows."""
        self._queues.came_back(self._table.origin[task_ids], served=served)

    def retry(self, task_id: int) -> None:
        self.release([task_id], served=False)
        if self._is_given_up(task_id):
            self.requeue(as_ids([task_id]))
        else:
            self.postpone(task_id, backoff(self._attempts[task_id]))
            self._attempts[task_id] += 1

    def postpone(self, task_id: int, seconds: float) -> None:
        heapq.heappush(self._backing_off, (self._clock() + seconds, task_id))

    def forget_attempts(self, task_ids: Iterable[int]) -> None:
        if self._attempts:
            for task_id in task_ids:
                self._attempts.pop(task_id, None)

    def forget_attempts_on(self, origin: str) -> None:
        number = self._queues.number(origin)
        self.forget_attempts([n for n in self._attempts if self._table.origin[n] == number])

    def refuse(self, refusals: list[tuple[int, str]]) -> None:
        task_ids = [task_id for task_id, _ in refusals]
        self.release(task_ids, served=True)
        reasons = {task_id: why for task_id, why in refusals if task_id not in self.for_render}
        self.for_render.difference_update(task_ids)
        ids = as_ids(reasons)
        self._table.move(ids, TaskState.REFUSED)
        self._uncount(ids)
        self._admission.history.note(ids, Event.REFUSED, list(reasons.values()))
        self._admission.traps.refund(ids)
        self._admission.queue_samples()

    def give_up(self, origin: str, reason: str) -> None:
        queue = self._queues.get(origin)
        if queue is None or queue.is_closed:
            return
        queue.is_closed = True
        self.given_up[origin] = reason
        number = self._queues.number(origin)
        backing_off = self._end_backoff(lambda task_id: self._table.origin[task_id] == number)
        stopped = [*queue.front, *backing_off]
        queue.front = []
        self.requeue(as_ids(stopped))

    def reopen_origin(self, origin: str) -> None:
        """Undo `give_up`."""
        if self.given_up.pop(origin, None) is None:
            return
        number = self._queues.number(origin)
        waiting = self._table.in_state(TaskState.WAITING)
        waiting = waiting[self._table.origin[waiting] == number]
        self.dequeue(waiting)
        self._queues.all[number].is_closed = False
        self._admission.enqueue(waiting)
        for task_id in self._admission.urgent.intersection(waiting.tolist()):
            self.move_to_front(task_id)

    def hold(self, origin: str, is_held: bool) -> None:
        queue = self._queues.get(origin)
        if queue and queue.is_held != is_held:
            queue.is_held = is_held
            self._queues.line_up(queue)

    def dequeue(self, ids: Ids) -> None:
        self._queues.remove(ids, self._table.origin[ids])
        self._uncount(ids)

    def move_to_front(self, task_id: int) -> bool:
        """Move a waiting task to the front, and say whether --max-pages has room for it."""
        ids = as_ids([task_id])
        self.dequeue(ids)
        if self.pages_left > 0:
            self._count(ids)
        self._admission.enqueue(ids)
        return bool(self._table.has(ids, Flag.COUNTED)[0])

    def purge(self, ids: Ids) -> None:
        self.dequeue(ids)
        self._table.move(ids, TaskState.PURGED)
        self._admission.history.note(ids, Event.PURGED)

    def cancel_backoff(self, is_meant: Callable[[int], bool]) -> None:
        """Requeue some of the tasks that wait for another attempt or for a render's body now."""
        queued = [
            task_id
            for task_id in self.for_render
            if is_meant(task_id) and task_id in self._queues.all[self._table.origin[task_id]].front
        ]
        self.dequeue(as_ids(queued))
        self.requeue(as_ids([*queued, *self._end_backoff(is_meant)]))

    def retry_ended(self, ids: Ids) -> None:
        """Run ended tasks again. A later run takes them up if this one does not come to them."""
        self._admission.history.note(ids, Event.REOPENED)
        self.requeue(ids)

    def requeue(self, ids: Ids) -> None:
        """Put tasks that have been out before at the front of their queues."""
        pages = set(ids.tolist()) - self.for_render
        self._table.move(as_ids(pages), TaskState.WAITING)
        barred = self._review(pages, ids) if self.reviews_returns else set()
        for task_id in ids.tolist():
            if task_id in barred or self._is_given_up(task_id):
                self.for_render.discard(task_id)
                self._uncount(as_ids([task_id]))
            else:
                self._admission.enqueue_first(task_id)

    def _review(self, pages: set[int], ids: Ids) -> set[int]:
        """Return those of the returning tasks that control has ruled out meanwhile.

        The tasks that are not among `pages` were out for a render's body.
        """
        self._admission.review(as_ids(pages - self.purged_while_out))
        self.purge(as_ids(pages & self.purged_while_out))
        self.purged_while_out -= pages
        barred = {task_id for task_id in pages if self._table.state[task_id] != TaskState.WAITING}
        for task_id, url in zip(ids.tolist(), self._table.urls(ids), strict=True):
            if task_id not in pages and self._admission.steering.denial(url):
                barred.add(task_id)
                self.denied_renders.add(task_id)
        return barred

    def _is_given_up(self, task_id: int) -> bool:
        return bool(self._queues.all[self._table.origin[task_id]].is_closed)

    def _end_backoff(self, is_meant: Callable[[int], bool]) -> list[int]:
        """Take some tasks out of their backoff, and return them."""
        ended = dict.fromkeys(task_id for _, task_id in self._backing_off if is_meant(task_id))
        self._backing_off = sorted(entry for entry in self._backing_off if entry[1] not in ended)
        return list(ended)

    def _count(self, ids: Ids) -> None:
        new = ids[~self._table.has(ids, Flag.COUNTED | Flag.INTERNAL)]
        self._table.flags[new] |= Flag.COUNTED
        self.page_count += len(new)

    def _uncount(self, ids: Ids) -> None:
        ids = ids[self._table.has(ids, Flag.COUNTED) & ~self._table.has(ids, Flag.HAS_ROW)]
        self._table.flags[ids] &= ~Flag.COUNTED
        self.page_count -= len(ids)
