"""The places other than the network from which a job's response can come.

To add one, write a subclass of `ResponseSource` and list it in `open_sources`. A job that no source
answers goes to the network, with the validators of the first source that has any.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

from pipeline.core import tasks, urls
from pipeline.core.links import is_login_url
from pipeline.core.messages import Extracted, Headers, Job, Response
from pipeline.core.settings import Settings
from pipeline.core.tasks import Task
from pipeline.frontier.ids import as_ids
from pipeline.frontier.states import TaskState
from pipeline.frontier.view import FrontierView
from pipeline.store.cache import Cache, request_of
from pipeline.store.responses import StoredResponses, conditions


@dataclass(frozen=True)
class Stored:
    """A response that a source holds. It is loaded only when a worker can take it."""

    load: Callable[[], Response]
    open_file: Callable[[], IO[bytes]] | None = None  # for a download, in place of a body


class ResponseSource:
    """One place that holds responses. A subclass overrides what it has to offer."""

    def concerns(self, job: Job) -> bool:
        """Say whether the other methods need to be asked about a job. This must be quick."""
        return True

    def answer(self, job: Job, task: Task) -> Stored | None:
        """Return the response to a job, if it is good without asking the server."""
        return None

    def is_coming(self, job: Job, task: Task) -> bool:
        """Say whether the job should wait, since this source will soon be able to answer it."""
        return False

    def validators(self, job: Job, task: Task) -> Headers | None:
        """Return the request headers that ask the server whether a held response is still good."""
        return None

    def unchanged(self, job: Job) -> Stored:
        """Return the held response, after the server has answered those validators with 304."""
        raise NotImplementedError

    def learn(self, batch: Extracted) -> None:
        """Take note of a batch of results."""


class EarlierCrawl(ResponseSource):
    """The crawl of --since, whose pages and downloads are used if the server vouches for them."""

    def __init__(self, stored: StoredResponses) -> None:
        self._stored = stored

    def validators(self, job: Job, task: Task) -> Headers | None:
        entry = None if task.method else self._stored.find(task.key or job.url)
        if entry is None or entry["url"] != job.url or not 200 <= entry["status"] < 300:
            return None
        if task.save_as:
            is_usable = entry["file"] and self._stored.reader.files.exists(entry["file"])
        else:
            is_usable = not entry["file"]
        return conditions(entry) if is_usable else None

    def unchanged(self, job: Job) -> Stored:
        entry = self._stored.find(tasks.key_of(job.encoded_task))
        assert entry
        load = functools.partial(self._stored.response, job, entry)
        if entry["file"]:
            return Stored(load, functools.partial(self._stored.reader.files.open, entry["file"]))
        return Stored(load)


class CachedResponses(ResponseSource):
    """The cache of --cache. It also lets tasks with different keys share one request."""

    def __init__(self, cache: Cache, frontier: FrontierView) -> None:
        self._cache = cache
        self._frontier = frontier
        self._requesters: dict[str, int] = {}  # the task that is making each request

    def answer(self, job: Job, task: Task) -> Stored | None:
        return self.unchanged(job) if not task.save_as and self._cache.has(task) else None

    def is_coming(self, job: Job, task: Task) -> bool:
        if task.save_as or task.method or not task.key:
            return False
        request = request_of(task)
        requester = self._requesters.get(request, job.id)
        if requester != job.id and self._frontier.state_of(requester) == TaskState.RUNNING:
            return True
        self._requesters[request] = job.id
        return False

    def validators(self, job: Job, task: Task) -> Headers | None:
        return None if task.save_as else self._cache.conditions(task)

    def unchanged(self, job: Job) -> Stored:
        return Stored(functools.partial(self._cache.response, job))

    def learn(self, batch: Extracted) -> None:
        if not batch.rows["bodies"].num_rows:
            return
        responses = self._worth_keeping(batch)
        self._cache.keep(responses)
        if self._requesters:
            for response in responses:
                self._requesters.pop(request_of(tasks.decode(response.job.encoded_task)), None)

    def _worth_keeping(self, batch: Extracted) -> list[Response]:
        columns = ["task", "status", "fetched_at", "reused", "error", "traceback", "redirect_to"]
        pages = {row["task"]: row for row in batch.rows["pages"].select(columns).to_pylist()}
        bodies = batch.rows["bodies"].select(["task", "url", "headers", "body"]).to_pylist()
        encoded_tasks = self._frontier.encoded_tasks(as_ids(row["task"] for row in bodies))
        responses = []
        for row, encoded in zip(bodies, encoded_tasks, strict=True):
            page = pages[row["task"]]
            status = page["status"]
            if row["body"] is None or page["reused"] == "cache":
                continue
            if not (200 <= status < 300 or status in urls.REDIRECTS):
                continue
            if (
                page["error"] and not page["traceback"]
            ):  # `Fail` blames the response; a bug does not
                continue
            if page["redirect_to"] and is_login_url(page["redirect_to"]):
                continue
            # A login, or a redirect to itself, is there to set a cookie, which is never kept.
            has_set_cookie = row["task"] in batch.changed_cookies
            if has_set_cookie and (status >= 300 or tasks.decode(encoded).method):
                continue
            job = Job(row["task"], row["url"], encoded)
            response = Response(job, status, dict(row["headers"]), row["body"])
            response.started_at = page["fetched_at"].timestamp()
            responses.append(response)
        return responses


def open_sources(
    settings: Settings,
    earlier: StoredResponses | None,
    stack: contextlib.ExitStack,
) -> Callable[[FrontierView], list[ResponseSource]]:
    """Open the sources that the settings name, and return a function that lists them in order.

    They are opened before the frontier exists, so that a bad one is refused before any change.
    """
    cache = None
    if settings.cache:
        cache = stack.enter_context(contextlib.closing(Cache(settings.cache, settings)))

    def listed(frontier: FrontierView) -> list[ResponseSource]:
        sources: list[ResponseSource] = []
        if earlier:
            sources.append(EarlierCrawl(earlier))
        if cache:
            sources.append(CachedResponses(cache, frontier))
        return sources

    return listed
