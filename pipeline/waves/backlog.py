"""The pages that owe a render, in a line for each host.

A few documents of each line are in memory. The others are read back from `bodies` when their
turn nears, or fetched again if the crawl keeps no bodies.
"""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa

from pipeline.core import urls
from pipeline.core.messages import Document
from pipeline.frontier.frontier import Frontier, as_ids
from pipeline.store.parts import of_tasks
from pipeline.waves.committing import Committer

_LINE_DOCUMENTS, _MAX_BYTES, _MAX_REFETCHES = 64, 128 << 20, 256


@dataclass
class _Line:
    ready: deque[Document] = field(default_factory=deque)
    stored: deque[int] = field(default_factory=deque)
    loading: bool = False


class Backlog:
    def __init__(self, frontier: Frontier, committer: Committer, keeps_bodies: bool) -> None:
        self.may_refetch = True
        self._frontier, self._committer, self._keeps_bodies = frontier, committer, keeps_bodies
        self._lines: dict[str, _Line] = {}  # by origin, in the order of their turns
        self._size = self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, tasks: list[int], bodies: pa.Table | None = None) -> None:
        """`bodies` has those of them that have just been fetched."""
        if not tasks:
            return
        ids, queues = as_ids(tasks), self._frontier.admission.queues.all
        fresh = {} if bodies is None else _documents(of_tasks(bodies, ids))
        for task, number in zip(tasks, self._frontier.task_table.origin[ids].tolist(), strict=True):
            line = self._line(queues[number].origin)
            has_room = len(line.ready) < _LINE_DOCUMENTS or not self._keeps_bodies
            if task in fresh and has_room and self._size < _MAX_BYTES:
                self.put(fresh[task])
            else:
                line.stored.append(task)
                self._count += 1

    def put(self, document: Document) -> None:
        line = self._line(origin := urls.origin_of(document.url))
        line.ready.append(document)
        self._size += len(document.body)
        self._count += 1
        if (document.for_handler or not self._keeps_bodies) and len(line.ready) >= _LINE_DOCUMENTS:
            self._frontier.hold(origin, True)  # or its pages would have to be fetched twice

    def take(self, is_free: Callable[[str], bool]) -> Document | None:
        """The next document of a host that is free. Hosts take turns."""
        frontier = self._frontier
        while (document := self._take(is_free)) and frontier.admission.steering.denial(
            document.url
        ):
            if document.for_handler:
                frontier.give_back([document.id], fetched=True)
            else:
                frontier.denied_renders.add(document.id)
        return document

    def reconsider(self) -> None:
        """Take in again the pages that control has ceased to deny."""
        frontier, denial = self._frontier, self._frontier.admission.steering.denial
        denied = sorted(frontier.denied_renders)
        pairs = zip(denied, frontier.task_table.urls(as_ids(denied)), strict=True)
        self.add(allowed := [task for task, url in pairs if not denial(url)])
        frontier.denied_renders.difference_update(allowed)

    def _take(self, is_free: Callable[[str], bool]) -> Document | None:
        for origin, line in self._lines.items():
            if len(line.ready) < _LINE_DOCUMENTS // 4:
                self._load(origin, line)
            if line.ready and is_free(urls.host_of(origin)):
                break
        else:
            return None
        document = line.ready.popleft()
        self._size -= len(document.body)
        self._count -= 1
        if len(line.ready) < _LINE_DOCUMENTS // 2:
            self._frontier.hold(origin, False)
        self._requeue(origin)
        return document

    def clear(self) -> list[Document]:
        """Leave these renders owed, for another run. Returns those that a handler waits for."""
        awaited = [each for line in self._lines.values() for each in line.ready if each.for_handler]
        for origin in self._lines:
            self._frontier.hold(origin, False)
        self._lines, self._size, self._count = {}, 0, 0
        return awaited

    def _line(self, origin: str) -> _Line:
        return self._lines.get(origin) or self._lines.setdefault(origin, _Line())

    def _requeue(self, origin: str) -> None:
        line = self._lines.pop(origin)
        if line.ready or line.stored or line.loading:
            self._lines[origin] = line

    def _load(self, origin: str, line: _Line) -> None:
        crowded = self._size > _MAX_BYTES // 2 or self._frontier.refetching > _MAX_REFETCHES
        if line.stored and not line.loading and not crowded and self._committer.lookups < 4:
            line.loading = True
            tasks = [line.stored.popleft() for _ in range(min(len(line.stored), _LINE_DOCUMENTS))]
            self._committer.look_up(
                "bodies", tasks, functools.partial(self._loaded, origin, line, tasks)
            )

    def _loaded(self, origin: str, line: _Line, tasks: list[int], parts: list[pa.Table]) -> None:
        if self._lines.get(origin) is not line:
            return
        line.loading = False
        self._count -= len(tasks)
        documents = {task: each for part in parts for task, each in _documents(part).items()}
        for task in tasks:
            if task in documents:
                self.put(documents[task])
            elif self.may_refetch:
                self._frontier.refetch_for_render(task)
        self._requeue(origin)


def _documents(bodies: pa.Table) -> dict[int, Document]:
    return {
        row["task"]: Document(row["task"], row["url"], dict(row["headers"]), row["body"])
        for row in bodies.drop_columns("dom").to_pylist()
    }
