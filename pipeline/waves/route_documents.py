"""Answer all the routes of a single-page app with one response for its document."""

from __future__ import annotations

import dataclasses
import functools
from collections import OrderedDict

import pyarrow as pa

from pipeline.core import urls
from pipeline.core.messages import Extracted, Job, Response
from pipeline.core.tasks import Task
from pipeline.frontier.ids import as_ids
from pipeline.frontier.states import TaskState
from pipeline.frontier.view import FrontierView
from pipeline.store.parts import of_tasks
from pipeline.waves.committing import Committer
from pipeline.waves.response_sources import ResponseSource, Stored

_MAX_BYTES = 32 << 20  # of the documents that are held in memory


class RouteDocuments(ResponseSource):
    """Holds the documents of routes. One task fetches each, and the others wait for it.

    That is the document's own task if the crawl has run it, and otherwise its first route.
    """

    def __init__(self, frontier: FrontierView, committer: Committer) -> None:
        self._frontier = frontier
        self._committer = committer
        self._held: OrderedDict[str, Response] = OrderedDict()  # the least recently used first
        self._bytes = 0
        self._fetchers: dict[str, int] = {}  # the task that is fetching each document
        self._looked_up: set[str] = set()
        self._loading: set[str] = set()

    def concerns(self, job: Job) -> bool:
        return urls.is_route(job.url) or job.url in self._held or job.url in self._fetchers

    def answer(self, job: Job, task: Task) -> Stored | None:
        document = urls.document_of(job.url)
        if document not in self._held or not _is_plain_get(task):
            return None
        self._held.move_to_end(document)
        return Stored(functools.partial(dataclasses.replace, self._held[document], job=job))

    def is_coming(self, job: Job, task: Task) -> bool:
        if not _is_plain_get(task):
            return False
        document = urls.document_of(job.url)
        fetcher = self._fetchers.get(document, self._frontier.find(document))
        if fetcher is not None and fetcher != job.id:
            if self._frontier.state_of(fetcher) == TaskState.RUNNING:
                self._fetchers[document] = fetcher
                return True
            if self._frontier.has_ended(fetcher) and document not in self._looked_up:
                self._look_up(document, fetcher)
        if document in self._loading:
            return True
        self._fetchers[document] = job.id
        return False

    def learn(self, batch: Extracted) -> None:
        if not (self._fetchers or self._held):
            return
        for response in batch.to_render:
            if self._is_wanted(response.job.id, response.job.url):
                self._hold(dataclasses.replace(response))
        columns = batch.rows["bodies"].select(["task", "url"]).to_pydict().values()
        for task_id, url in zip(*columns, strict=True):
            if self._is_wanted(task_id, url):
                ids = as_ids([task_id])
                self._hold_rows(*(of_tasks(batch.rows[name], ids) for name in ("pages", "bodies")))

    def _is_wanted(self, task_id: int, url: str) -> bool:
        """Say whether a task has fetched a document, or has fetched a held one anew."""
        document = urls.document_of(url)
        if document not in self._held:
            return self._fetchers.get(document) == task_id
        return self._held[document].job.id == task_id

    def _look_up(self, document: str, task_id: int) -> None:
        def take_bodies(bodies: list[pa.Table]) -> None:
            self._committer.look_up("pages", [task_id], functools.partial(take_pages, bodies))

        def take_pages(bodies: list[pa.Table], pages: list[pa.Table]) -> None:
            self._loading.remove(document)
            if sum(map(len, bodies)) and sum(map(len, pages)):
                self._hold_rows(
                    pa.concat_tables([_needed(each) for each in pages]), pa.concat_tables(bodies)
                )

        self._looked_up.add(document)
        self._loading.add(document)
        self._committer.look_up("bodies", [task_id], take_bodies)

    def _hold_rows(self, pages: pa.Table, bodies: pa.Table) -> None:
        page, body = _needed(pages).to_pylist()[-1], bodies.to_pylist()[-1]
        job = Job(body["task"], body["url"], body["url"])
        response = Response(job, page["status"], dict(body["headers"]), body["body"] or b"")
        response.started_at = page["fetched_at"].timestamp()
        response.reused = page["reused"]
        self._hold(response)

    def _hold(self, response: Response) -> None:
        document = urls.document_of(response.job.url)
        self._fetchers.pop(document, None)
        if old := self._held.pop(document, None):
            self._bytes -= len(old.body)
        if response.has_failed():  # each route has attempts of its own
            return
        response.seconds = 0.0
        self._held[document] = response
        self._bytes += len(response.body)
        while self._bytes > _MAX_BYTES and len(self._held) > 1:
            dropped, oldest = self._held.popitem(last=False)
            self._bytes -= len(oldest.body)
            self._looked_up.discard(dropped)


def _is_plain_get(task: Task) -> bool:
    return not (task.method or task.headers or task.save_as)


def _needed(pages: pa.Table) -> pa.Table:
    return pages.select(["status", "fetched_at", "reused"])
