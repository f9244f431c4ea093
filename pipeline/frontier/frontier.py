"""The frontier: results in, jobs out."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from pipeline.core.backoff import backoff
from pipeline.core.events import Event
from pipeline.core.messages import Edge, Extracted, Found, Ids, Job
from pipeline.core.rules import HostRule
from pipeline.core.settings import Settings
from pipeline.core.tasks import decode, is_repeatable, name_of
from pipeline.frontier import paths
from pipeline.frontier.admission import Admission
from pipeline.frontier.cycles import Cycles
from pipeline.frontier.seen import ABSENT
from pipeline.frontier.task_table import Flag, SpillFile, TaskState


def as_ids(ids: Iterable[int]) -> Ids:
    return np.fromiter(ids, np.uint32)


class Frontier:
    """Each job that `take` gives out comes back once, through `finish`, `retry`, `refuse` or
    `give_back`. Before `finish`, `fetched` says that it has left its host."""

    def __init__(
        self,
        settings: Settings,
        spill_file: SpillFile,
        clock: Callable[[], float],
        hosts: dict[str, HostRule] | None = None,
    ) -> None:
        self.admission = Admission(settings, spill_file, hosts or {})
        self.task_table = self.admission.task_table
        self.cycles = Cycles()
        self.given_up: dict[str, str] = {}  # reason, by origin
        self.counted = 0  # pages that have a row or are on their way to one
        self._max_pages = settings.max_pages or 2**62
        self._clock = clock
        self._queues = self.admission.queues
        self._attempts: Counter[int] = Counter()
        self._backing_off: list[tuple[float, int]] = []
        self._for_render: set[int] = set()
        self._last_answered: dict[int, int] = {}  # a task, by the number of its origin
        #: Set by control, after which a job that comes back is judged again.
        self.may_be_outdated = False
        self.denied_renders: set[int] = set()  # owed, until control lets their pages in again
        self.doomed: set[int] = set()  # were out when their host was purged

    def take(self, most: int) -> list[Job]:
        while self._backing_off and self._backing_off[0][0] <= self._clock():
            self._requeue(as_ids([heapq.heappop(self._backing_off)[1]]))
        taken = self._queues.take(most, self._max_pages - self.counted)
        if not taken:
            return []
        ids, task_table = as_ids(taken), self.task_table
        new = ids[~task_table.has(ids, Flag.COUNTED | Flag.INTERNAL)]
        task_table.flags[new] |= Flag.COUNTED
        self.counted += len(new)
        task_table.move(ids[task_table.state[ids] == TaskState.WAITING], TaskState.RUNNING)
        attempts, for_render, starts = self._attempts, self._for_render, self.admission.starts
        with_row = task_table.has(ids, Flag.HAS_ROW).tolist()
        return [
            Job(
                n,
                task.partition(" ")[0],
                task,
                attempts.get(n, 0),
                has_row,
                for_render=n in for_render,
                is_start=n in starts,
            )
            for n, task, has_row in zip(taken, task_table.tasks(ids), with_row, strict=True)
        ]

    def is_drained(self) -> bool:
        """With no job out, whether `take` will never give another."""
        return not self._backing_off and not self._queues.has_work(self._max_pages - self.counted)

    @property
    def refetching(self) -> int:
        return len(self._for_render)

    @property
    def at_page_limit(self) -> bool:
        return self.counted >= self._max_pages

    def fetched(self, ids: list[int]) -> None:
        self._queues.came_back(self.task_table.origin[ids], served=True)

    def retry(self, task: int) -> None:
        self._queues.came_back(self.task_table.origin[[task]], served=False)
        if self._queues.all[self.task_table.origin[task]].closed:
            return self._requeue(as_ids([task]))
        due = self._clock() + backoff(self._attempts[task])
        self._attempts[task] += 1
        heapq.heappush(self._backing_off, (due, task))

    def forgive(self, origin: str) -> None:
        """An origin is down, so its tasks get back the attempts that they have used."""
        number, origins = self._queues.number(origin), self.task_table.origin
        for task in [task for task in self._attempts if origins[task] == number]:
            del self._attempts[task]

    def note_answered(self, ids: Ids) -> None:
        """Remember one of these tasks for each of their origins, for `witness_of`."""
        ids = ids[~self.task_table.has(ids, Flag.INTERNAL | Flag.UNSCOPED)]
        self._last_answered.update(
            zip(self.task_table.origin[ids].tolist(), ids.tolist(), strict=True)
        )

    def witness_of(self, origin: str) -> str | None:
        """Return a URL by which to test whether an origin is up, if it has ever answered."""
        task = (
            self._last_answered.get(self._queues.number(origin))
            if self._queues.get(origin)
            else None
        )
        if task is None:
            return None
        [text] = self.task_table.tasks(as_ids([task]))
        answered = decode(text)
        return answered.url if is_repeatable(answered) else f"{origin}/robots.txt"

    def postpone(self, task: int, seconds: float) -> None:
        """For a job that has been fetched. No attempt is used."""
        heapq.heappush(self._backing_off, (self._clock() + seconds, task))

    def reopen(self, ids: Ids) -> None:
        """Run tasks again in this run. Until they end, their rows stand."""
        self._requeue(ids)

    def retry_ended(self, ids: Ids) -> None:
        """Like `reopen`, but a later run also takes them up if this one does not come to them."""
        self.admission.history.note(ids, Event.REOPENED)
        self._requeue(ids)

    def link(self, sources: Ids, found: Found) -> None:
        """Follow further links of pages that are stored."""
        edges = found.counts, self.admission.connect(sources, found)
        self.admission.history.note(sources, Event.LINKED, edges=edges)

    def has_ended(self, task: int) -> bool:
        return self.task_table.state[task] in (TaskState.DONE, TaskState.FAILED, TaskState.SKIPPED)

    def give_back(self, ids: list[int], *, fetched: bool = False) -> None:
        """Jobs that came to nothing through no fault of theirs. No attempt is used."""
        if not fetched:
            self._queues.came_back(self.task_table.origin[ids], served=False)
        self._requeue(as_ids(ids))

    def refuse(self, refusals: list[tuple[int, str]]) -> None:
        self.fetched([task for task, _ in refusals])
        reasons = {task: why for task, why in refusals if task not in self._for_render}
        self._for_render.difference_update(task for task, _ in refusals)
        ids = as_ids(reasons)
        self.task_table.move(ids, TaskState.REFUSED)
        self._uncount(ids)
        self.admission.history.note(ids, Event.REFUSED, list(reasons.values()))

    def give_up(self, origin: str, reason: str) -> None:
        """Leave an origin's tasks waiting for another run."""
        queue = self._queues.get(origin)
        if queue is None or queue.closed:
            return
        queue.closed = True
        self.given_up[origin] = reason
        origins, number = self.task_table.origin, self._queues.number(origin)
        stopped = [*queue.again, *self._end_backoff(lambda task: origins[task] == number)]
        queue.again = []
        self._requeue(as_ids(stopped))

    def reopen_origin(self, origin: str) -> None:
        """Undo `give_up`."""
        if self.given_up.pop(origin, None) is not None:
            number, waiting = (
                self._queues.number(origin),
                self.task_table.in_state(TaskState.WAITING),
            )
            self.dequeue(waiting := waiting[self.task_table.origin[waiting] == number])
            self._queues.all[number].closed = False
            self.admission.enqueue(waiting)
            for task in self.admission.urgent.intersection(waiting.tolist()):
                self.move_to_front(task)

    def dequeue(self, ids: Ids) -> None:
        self._queues.remove(ids, self.task_table.origin[ids])
        self._uncount(ids)

    def move_to_front(self, task: int) -> bool:
        """Move a waiting task to the front, unless the crawl is at its limit of pages."""
        self.dequeue(ids := as_ids([task]))
        if not (self.at_page_limit or self.task_table.has(ids, Flag.COUNTED | Flag.INTERNAL)[0]):
            self.task_table.flags[task] |= Flag.COUNTED
            self.counted += 1
        self.admission.enqueue(ids)
        return bool(self.task_table.has(ids, Flag.COUNTED)[0])

    def purge(self, ids: Ids) -> None:
        self.dequeue(ids)
        self.task_table.move(ids, TaskState.PURGED)
        self.admission.history.note(ids, Event.PURGED)

    def cancel_backoff(self, is_due: Callable[[int], bool]) -> None:
        """Requeue these now, of the tasks that wait for another attempt or for a render's body."""
        queues, origins = self._queues.all, self.task_table.origin
        queued = [n for n in self._for_render if is_due(n) and n in queues[origins[n]].again]
        self.dequeue(as_ids(queued))
        self._requeue(as_ids([*queued, *self._end_backoff(is_due)]))

    def hold(self, origin: str, held: bool) -> None:
        """While held, an origin starts no new task."""
        if (queue := self._queues.get(origin)) and queue.held != held:
            queue.held = held
            self._queues.line_up(queue)

    def refetch_for_render(self, task: int) -> None:
        self._for_render.add(task)
        self._requeue(as_ids([task]))

    def finish(self, batch: Extracted) -> list[int]:
        """Take in a batch of results. Returns the tasks whose earlier rows these replace."""
        task_table, ids = self.task_table, batch.ids
        self._for_render.difference_update(response.job.id for response in batch.refetched)
        if self._attempts:
            for task in [*ids.tolist(), *(response.job.id for response in batch.refetched)]:
                self._attempts.pop(task, None)
        for marked in filter(None, (self.admission.urgent, self.doomed)):
            marked.difference_update(ids.tolist())
        replaced: list[int] = ids[task_table.has(ids, Flag.HAS_ROW)].tolist()
        for task in replaced:
            self.cycles.forget(task)
        ends = [np.isin(ids, batch.skipped), batch.failed]
        states = np.select(ends, [TaskState.SKIPPED, TaskState.FAILED], TaskState.DONE)
        task_table.move(ids, states.astype(np.uint8))
        self.note_answered(ids[states == TaskState.DONE])
        edges = self.admission.connect(ids, batch.found)
        events = np.select(ends, [Event.SKIPPED, Event.FAILED], Event.DONE).tolist()
        self.admission.history.note(ids, events, None, batch.groups, (batch.found.counts, edges))
        task_table.flags[ids[~task_table.has(ids, Flag.INTERNAL)]] |= Flag.HAS_ROW
        self._follow_redirects(batch, edges)
        return replaced

    def rendered(
        self, task: int, event: Event, found: Found | None = None, new_links: int = 0
    ) -> None:
        """Note a render, and follow the links that it found."""
        ids = as_ids([task])
        edges = (found.counts, self.admission.connect(ids, found)) if found else None
        self.admission.history.note(ids, event, None, np.array([new_links], np.uint64), edges)

    def paths_of(self, ids: Ids) -> tuple[list[int], list[str | None]]:
        """Each task's depth and its parent's URL (or, lacking one, key), as known now."""
        parents = self.task_table.parent[ids]
        distinct = np.unique(parents[parents != ABSENT])
        texts = self.task_table.tasks(distinct)
        names = dict(zip(distinct.tolist(), map(name_of, texts), strict=True))
        return paths.depth(self.task_table, ids).tolist(), list(map(names.get, parents.tolist()))

    def _follow_redirects(self, batch: Extracted, edges: Ids) -> None:
        hop = batch.found.kinds == Edge.HOP
        sources = np.repeat(batch.ids, batch.found.counts)[hop]
        of_pages = ~self.task_table.has(sources, Flag.INTERNAL)
        pairs = zip(sources[of_pages].tolist(), paths.targets(edges[hop][of_pages]), strict=True)
        landed = []
        for source, target in pairs:
            if source in self.admission.starts:
                landed.append(source)
            again = self.cycles.follow_again(source, target, source in batch.changed_cookies)
            if again and self.task_table.state[target] == TaskState.DONE:
                self.retry_ended(as_ids([target]))
        self.admission.land(landed)

    def _requeue(self, ids: Ids) -> None:
        """Put tasks that have been out before at the front of their queues."""
        pages = set(ids.tolist()) - self._for_render
        self.task_table.move(as_ids(pages), TaskState.WAITING)
        barred = self._review(pages, ids) if self.may_be_outdated else ()
        for task in ids.tolist():
            if task in barred or self._queues.all[self.task_table.origin[task]].closed:
                self._for_render.discard(task)
                self._uncount(as_ids([task]))
            else:
                self.admission.enqueue_first(task)

    def _review(self, pages: set[int], ids: Ids) -> set[int]:
        """Which of the tasks that come back control has ruled out meanwhile."""
        self.admission.review(as_ids(pages - self.doomed))
        self.purge(as_ids(pages & self.doomed))
        self.doomed -= pages
        denial = self.admission.steering.denial
        barred = {
            task
            for task, url in zip(ids.tolist(), self.task_table.urls(ids), strict=True)
            if (self.task_table.state[task] != TaskState.WAITING if task in pages else denial(url))
        }
        self.denied_renders |= barred - pages
        return barred

    def _end_backoff(self, is_due: Callable[[int], bool]) -> list[int]:
        due = {task: None for _, task in self._backing_off if is_due(task)}
        self._backing_off = sorted(entry for entry in self._backing_off if entry[1] not in due)
        return list(due)

    def _uncount(self, ids: Ids) -> None:
        ids = ids[self.task_table.has(ids, Flag.COUNTED) & ~self.task_table.has(ids, Flag.HAS_ROW)]
        self.task_table.flags[ids] &= ~Flag.COUNTED
        self.counted -= len(ids)
