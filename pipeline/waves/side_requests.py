"""Queue the requests that only check a URL, which wait until the crawl has run out of pages.

Each is a task of a built-in handler. So robots.txt, the pacing and the guard on addresses hold for
it, and --max-pages does not count it.
"""

from __future__ import annotations

import numpy as np
import pyarrow.compute as pc

from pipeline.core import limits, urls
from pipeline.core.events import Event
from pipeline.core.links import LinkPolicy
from pipeline.core.messages import Ids
from pipeline.core.schemas import Row
from pipeline.core.tasks import Task, handler_of
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.ids import as_ids
from pipeline.frontier.states import PENDING, TaskState
from pipeline.store.store import Store


class SideRequests:
    """The tasks of some built-in handlers."""

    def __init__(
        self, store: Store, frontier: Frontier, policy: LinkPolicy, handlers: tuple[str, ...]
    ) -> None:
        self.outside_origins: set[str] = set()  # that are asked for nothing else
        self._store = store
        self._frontier = frontier
        self._policy = policy
        self._handlers = handlers
        self._queued = as_ids([])

    def may_ask(self, url: str) -> bool:
        is_barred = self._frontier.is_excluded(url) or self._frontier.steering.denial(url)
        is_unsafe = self._policy.hazards({url: ("", False)}, {})
        return not (is_barred or is_unsafe) and len(url) <= limits.URL_LENGTH

    def queue(self, tasks: list[Task]) -> None:
        """Queue those of these tasks that have not run, even past --max-pages."""
        frontier = self._frontier
        origins = {urls.origin_of(str(task.url)) for task in tasks}
        self.outside_origins |= {each for each in origins if not frontier.has_origin_in_scope(each)}
        frontier.seed(tasks)
        self._queued = self._in_state(TaskState.WAITING)
        frontier.reopen(self._queued)

    def count_pending(self) -> int:
        """Count the tasks of the last round that have not ended."""
        return self._frontier.count_among(self._queued, *PENDING) if len(self._queued) else 0

    def unasked(self) -> list[Row]:
        """Return the `url`, `task` and reason (`skipped`) of each task that got no request.

        The caller has committed all that has happened.
        """
        frontier = self._frontier
        states = (TaskState.WAITING, TaskState.REFUSED, TaskState.DENIED, TaskState.PURGED)
        ids = self._in_state(*states)
        refusals = self._refusals() if len(ids) else {}
        rows = []
        for task_id, url in zip(ids.tolist(), frontier.urls(ids), strict=True):
            if frontier.state_of(task_id) == TaskState.WAITING:
                reason = frontier.given_up.get(urls.origin_of(url))
            elif frontier.state_of(task_id) == TaskState.REFUSED:
                reason = refusals[task_id]
            else:
                reason = "control has ruled it out"
            if reason:
                rows.append({"url": url, "task": task_id, "skipped": reason})
        return rows

    def _refusals(self) -> dict[int, str]:
        refusals = {}
        for part in self._store.read("events", ["task", "event", "note"]):
            for event in part.filter(pc.field("event") == int(Event.REFUSED)).to_pylist():
                refusals[event["task"]] = event["note"]
        return refusals

    def _in_state(self, *states: TaskState) -> Ids:
        ids = self._frontier.internal_tasks_in(*states)
        is_own = [handler_of(each) in self._handlers for each in self._frontier.encoded_tasks(ids)]
        return ids.compress(np.array(is_own, bool))
