"""The pages that are owed a render, in a queue for each origin.

A few documents of each queue are in memory. The others are read back from `bodies` when their
turn nears, or fetched again if the crawl keeps no bodies.
"""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa

from pipeline.core import urls
from pipeline.core.messages import Document
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.ids import as_ids
from pipeline.store.parts import of_tasks
from pipeline.waves.committing import Committer

#: So many documents of one origin are kept in memory, and so many bytes of all origins.
_MAX_READY = 64
_MAX_BYTES = 128 << 20
_MAX_REFETCHES = 256
_MAX_LOOKUPS = 4


@dataclass
class _Queue:
    """One origin's documents that are in memory, and the ids of those that are not."""

    ready: deque[Document] = field(default_factory=deque)
    stored: deque[int] = field(default_factory=deque)
    is_loading: bool = False


class RenderBacklog:
    """Gives out documents with the origins taking turns, and bounds the memory that they take."""

    def __init__(self, frontier: Frontier, committer: Committer, keeps_bodies: bool) -> None:
        self.may_refetch = True
        self._frontier = frontier
        self._committer = committer
        self._keeps_bodies = keeps_bodies
        self._queues: defaultdict[str, _Queue] = defaultdict(_Queue)  # in the order of their turns
        self._bytes = 0
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, task_ids: list[int], bodies: pa.Table | None = None) -> None:
        """Queue pages. `bodies` has the rows of those that have just been fetched."""
        if not task_ids:
            return
        ids = as_ids(task_ids)
        fresh = {} if bodies is None else _documents(of_tasks(bodies, ids))
        for task_id, url in zip(task_ids, self._frontier.urls(ids), strict=True):
            queue = self._queues[urls.origin_of(url)]
            has_room = len(queue.ready) < _MAX_READY or not self._keeps_bodies
            if task_id in fresh and has_room and self._bytes < _MAX_BYTES:
                self.put(fresh[task_id])
            else:
                queue.stored.append(task_id)
                self._count += 1

    def put(self, document: Document, *, first: bool = False) -> None:
        """Queue a document that must stay in memory."""
        origin = urls.origin_of(document.url)
        queue = self._queues[origin]
        queue.ready.insert(0 if first else len(queue.ready), document)
        self._bytes += len(document.body)
        self._count += 1
        if (document.for_handler or not self._keeps_bodies) and len(queue.ready) >= _MAX_READY:
            self._frontier.hold(origin, True)  # or its pages would have to be fetched twice

    def take(self, is_free: Callable[[str], bool]) -> Document | None:
        """Return the next document whose host is free, and pass over those that control denies."""
        while document := self._take(is_free):
            if not self._frontier.steering.denial(document.url):
                return document
            if document.for_handler:
                self._frontier.give_back([document.id], was_fetched=True)
            else:
                self._frontier.deny_render(document.id)
        return None

    def clear(self) -> list[Document]:
        """Leave all renders owed for another run, and return those that a handler waits for."""
        ready = (document for queue in self._queues.values() for document in queue.ready)
        awaited = [document for document in ready if document.for_handler]
        for origin in self._queues:
            self._frontier.hold(origin, False)
        self._queues.clear()
        self._bytes = 0
        self._count = 0
        return awaited

    def _take(self, is_free: Callable[[str], bool]) -> Document | None:
        for origin, queue in self._queues.items():
            if len(queue.ready) < _MAX_READY // 4:
                self._load(origin, queue)
            if queue.ready and is_free(urls.host_of(origin)):
                return self._pop(origin, queue)
        return None

    def _pop(self, origin: str, queue: _Queue) -> Document:
        document = queue.ready.popleft()
        self._bytes -= len(document.body)
        self._count -= 1
        if len(queue.ready) < _MAX_READY // 2:
            self._frontier.hold(origin, False)
        self._end_turn(origin)
        return document

    def _end_turn(self, origin: str) -> None:
        queue = self._queues.pop(origin)
        if queue.ready or queue.stored or queue.is_loading:
            self._queues[origin] = queue

    def _load(self, origin: str, queue: _Queue) -> None:
        """Start to read the next stored documents of a queue, unless too much is under way."""
        is_crowded = (
            self._bytes > _MAX_BYTES // 2
            or self._frontier.refetch_count > _MAX_REFETCHES
            or self._committer.lookups >= _MAX_LOOKUPS
        )
        if queue.stored and not queue.is_loading and not is_crowded:
            queue.is_loading = True
            task_ids = [queue.stored.popleft() for _ in range(min(len(queue.stored), _MAX_READY))]
            take_in = functools.partial(self._take_loaded, origin, queue, task_ids)
            self._committer.look_up("bodies", task_ids, take_in)

    def _take_loaded(
        self, origin: str, queue: _Queue, task_ids: list[int], parts: list[pa.Table]
    ) -> None:
        if self._queues.get(origin) is not queue:  # the backlog has been cleared since
            return
        queue.is_loading = False
        self._count -= len(task_ids)
        documents: dict[int, Document] = {}
        for part in parts:
            documents |= _documents(part)
        for task_id in task_ids:
            if task_id in documents:
                self.put(documents[task_id])
            elif self.may_refetch:
                self._frontier.refetch_for_render(task_id)
        self._end_turn(origin)


def _documents(bodies: pa.Table) -> dict[int, Document]:
    return {
        row["task"]: Document(row["task"], row["url"], dict(row["headers"]), row["body"])
        for row in bodies.select(["task", "url", "headers", "body"]).to_pylist()
    }
