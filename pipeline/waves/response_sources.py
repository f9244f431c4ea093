"""Where a job's response comes from, if not, or not wholly, from the network."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from pipeline.core import tasks, urls
from pipeline.core.messages import Extracted, Job, Response
from pipeline.frontier.frontier import Frontier, as_ids
from pipeline.frontier.task_table import TaskState
from pipeline.store.cache import Cache, request_of
from pipeline.store.responses import Entry, StoredResponses, conditions
from pipeline.waves.downloading import Downloading
from pipeline.waves.extracting import Extracting

#: A 304 has these for its own empty body.
_NOT_RENEWED = ("content-length", "content-encoding", "content-type", "transfer-encoding")
_FOLLOWING_SECONDS = 0.3


@dataclass(frozen=True)
class Sources:
    cache: Cache | None = None
    earlier: StoredResponses | None = None  # --since
    own: StoredResponses | None = None  # for `map`, which fetches nothing


class ResponseSources:
    def __init__(
        self, sources: Sources, frontier: Frontier, extracting: Extracting, downloading: Downloading
    ) -> None:
        self.has_answered = False
        self._sources, self._frontier = sources, frontier
        self._extracting, self._downloading = extracting, downloading
        self._distrusted: set[int] = set()  # their handlers have turned down a response
        self._leaders: dict[str, int] = {}  # the task that makes each request for the cache
        self._following: list[int] = []
        self._revalidated: set[int] = set()  # their conditions are from the cache

    def route(self, jobs: list[Job]) -> list[Job]:
        """Serve the jobs that need no request. Returns the others, ready for theirs."""
        sources = self._sources
        if sources == Sources() and not any(" " in job.encoded_task for job in jobs):
            return jobs
        routed = [(job, self._route(job, tasks.decode(job.encoded_task))) for job in jobs]
        if served := [job.id for job, request in routed if request is None]:
            self._frontier.fetched(served)
            self.has_answered |= len(served) > len(self._following)
        while self._following:
            self._frontier.postpone(self._following.pop(), _FOLLOWING_SECONDS)
        return [request for _, request in routed if request]

    def complete(self, response: Response) -> None:
        """Take a response that a worker has deferred to the driver."""
        cache, earlier = self._sources.cache, self._sources.earlier
        entry = earlier.find(tasks.key_of(response.job.encoded_task)) if earlier else None
        if response.status != 304:
            self._downloading.finish(response)
        elif cache and response.job.id in self._revalidated:
            self._extracting.add(lambda: _renewed(cache.response(response.job), response))
        elif earlier is None or entry is None or response.job.offset:
            response.error = "the server says 304 Not Modified, but was not asked that"
            self._extracting.add(lambda: response)
        elif entry["file"]:
            source = functools.partial(earlier.reader.files.open, entry["file"])
            self._downloading.finish(_unchanged(earlier, entry, response), source)
        else:
            self._extracting.add(functools.partial(_unchanged, earlier, entry, response))

    def learn(self, batch: Extracted) -> None:
        self._distrusted.update(job.id for job, _ in batch.postponed)
        self._revalidated.difference_update(batch.ids.tolist() if self._revalidated else ())
        if not (cache := self._sources.cache) or not batch.rows["bodies"].num_rows:
            return
        pages = batch.rows["pages"].select(
            ["task", "status", "fetched_at", "reused", "error", "traceback"]
        )
        by_task = {row["task"]: row for row in pages.to_pylist()}
        bodies, responses = batch.rows["bodies"].drop_columns("dom").to_pylist(), []
        texts = self._frontier.task_table.tasks(as_ids(row["task"] for row in bodies))
        for row, text in zip(bodies, texts, strict=True):
            status, when, reused, error, trace = (
                by_task[row["task"]][name] for name in pages.column_names[1:]
            )
            is_good = 200 <= status < 300 or status in urls.REDIRECTS
            is_good &= bool(trace or not error)  # `Fail` blames the response, and a bug does not
            # A login, or a redirect to itself, is there to set a cookie, which is never kept.
            if row["task"] in batch.changed_cookies:
                is_good &= status < 300 and not tasks.decode(text).method
            if is_good and row["body"] is not None and reused != "cache":
                job, headers = Job(row["task"], row["url"], text), dict(row["headers"])
                responses.append(
                    Response(job, status, headers, row["body"], None, when.timestamp())
                )
        cache.keep(responses)
        for response in responses if self._leaders else ():
            self._leaders.pop(request_of(tasks.decode(response.job.encoded_task)), None)

    def _route(self, job: Job, task: tasks.Task) -> Job | None:
        cache, earlier, own = self._sources.cache, self._sources.earlier, self._sources.own
        key = task.key or job.url
        if own:
            if entry := own.find(key):
                self._extracting.add(functools.partial(own.response, job, entry))
            return None
        if task.url is None:
            self._extracting.add(functools.partial(Response, job))
            return None
        if task.save_as and (resumed := self._downloading.resumed(job)):
            return resumed
        is_again = (job.has_row and not job.for_render) or job.id in self._distrusted
        is_again |= job.id in self._frontier.admission.urgent
        if task.force or is_again or task.handler in tasks.BUILT_IN:
            return job
        cache = None if task.save_as else cache
        if cache and cache.has(task):
            self._extracting.add(functools.partial(cache.response, job))
            return None
        if cache and task.key and not task.method and self._follows(job, task):
            return None
        self._revalidated.discard(job.id)
        if earlier and not task.method and (entry := earlier.find(key)):
            file = entry["file"]
            is_alike = (
                earlier.reader.files.exists(file)
                if file and task.save_as
                else not (file or task.save_as)
            )
            if is_alike and entry["url"] == job.url and 200 <= entry["status"] < 300:
                return job._replace(conditions=conditions(entry) or None)
        if cache and (asking := cache.conditions(task)):
            self._revalidated.add(job.id)
            return job._replace(conditions=asking)
        return job

    def _follows(self, job: Job, task: tasks.Task) -> bool:
        """Tasks with keys of their own may make one request. The others wait for the first."""
        leader = self._leaders.get(request := request_of(task), job.id)
        if leader != job.id and self._frontier.task_table.state[leader] == TaskState.RUNNING:
            self._following.append(job.id)
            return True
        self._leaders[request] = job.id
        return False


def _unchanged(earlier: StoredResponses, entry: Entry, answer: Response) -> Response:
    return _renewed(earlier.response(answer.job, entry), answer)


def _renewed(response: Response, answer: Response) -> Response:
    response.headers |= {k: v for k, v in answer.headers.items() if k not in _NOT_RENEWED}
    response.started_at, response.seconds = answer.started_at, answer.seconds
    response.reused, response.dom = "unchanged", None
    return response
