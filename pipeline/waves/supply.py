"""Where a job's reply comes from, if not, or not wholly, from the network."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from pipeline import tasks, urls
from pipeline.frontier.frontier import Frontier, as_ids
from pipeline.model import Extracted, Job, Reply
from pipeline.store.cache import Cache
from pipeline.store.replies import Entry, StoredReplies, conditions
from pipeline.waves.downloading import Downloading
from pipeline.waves.extracting import Extracting

#: A 304 has these for its own empty body.
_NOT_RENEWED = ("content-length", "content-encoding", "content-type", "transfer-encoding")


@dataclass(frozen=True)
class Sources:
    cache: Cache | None = None
    earlier: StoredReplies | None = None  # --since
    own: StoredReplies | None = None  # for `map`, which fetches nothing


class Supply:
    def __init__(
        self, sources: Sources, frontier: Frontier, extracting: Extracting, downloading: Downloading
    ) -> None:
        self.has_answered = False
        self._sources, self._frontier = sources, frontier
        self._extracting, self._downloading = extracting, downloading
        self._distrusted: set[int] = set()  # their handlers have turned down a reply

    def route(self, jobs: list[Job]) -> list[Job]:
        """Serve the jobs that need no request. Returns the others, ready for theirs."""
        sources = self._sources
        if sources == Sources() and not any(" " in job.task for job in jobs):
            return jobs
        routed = [(job, self._route(job, tasks.decode(job.task))) for job in jobs]
        if served := [job.id for job, request in routed if request is None]:
            self._frontier.fetched(served)
            self.has_answered = True
        return [request for _, request in routed if request]

    def complete(self, reply: Reply) -> None:
        """Take a reply that a worker has deferred to the driver."""
        earlier = self._sources.earlier
        entry = earlier.find(tasks.key_of(reply.job.task)) if earlier else None
        if reply.status != 304:
            self._downloading.finish(reply)
        elif earlier is None or entry is None or reply.job.offset:
            reply.error = "the server says 304 Not Modified, but was not asked that"
            self._extracting.add(lambda: reply)
        elif entry["file"]:
            source = functools.partial(earlier.reader.files.open, entry["file"])
            self._downloading.finish(_unchanged(earlier, entry, reply), source)
        else:
            self._extracting.add(functools.partial(_unchanged, earlier, entry, reply))

    def learn(self, batch: Extracted) -> None:
        self._distrusted.update(job.id for job, _ in batch.postponed)
        if not (cache := self._sources.cache) or not batch.rows["bodies"].num_rows:
            return
        pages = batch.rows["pages"].select(["task", "status", "fetched_at", "reused"])
        by_task = {row["task"]: row for row in pages.to_pylist()}
        bodies, replies = batch.rows["bodies"].drop_columns("dom").to_pylist(), []
        texts = self._frontier.ledger.tasks(as_ids(row["task"] for row in bodies))
        for row, text in zip(bodies, texts, strict=True):
            status, when, reused = (by_task[row["task"]][name] for name in pages.column_names[1:])
            is_good = 200 <= status < 300 or status in urls.REDIRECTS
            # A login, or a redirect to itself, is there to set a cookie, which is never kept.
            if row["task"] in batch.changed_cookies:
                is_good &= status < 300 and not tasks.decode(text).method
            if is_good and row["body"] is not None and reused != "cache":
                job, headers = Job(row["task"], row["url"], text), dict(row["headers"])
                replies.append(Reply(job, status, headers, row["body"], None, when.timestamp()))
        cache.keep(replies)

    def _route(self, job: Job, task: tasks.Task) -> Job | None:
        cache, earlier, own = self._sources.cache, self._sources.earlier, self._sources.own
        key = task.key or job.url
        if own:
            if entry := own.find(key):
                self._extracting.add(functools.partial(own.reply, job, entry))
            return None
        if task.url is None:
            self._extracting.add(functools.partial(Reply, job))
            return None
        if task.save_as and (resumed := self._downloading.resumed(job)):
            return resumed
        is_again = (job.has_row and not job.for_render) or job.id in self._distrusted
        is_again |= job.id in self._frontier.catalog.urgent
        if task.force or is_again or task.handler in (tasks.SITEMAP, tasks.SITEMAP_LIST):
            return job
        if cache and not task.save_as and cache.has(task):
            self._extracting.add(functools.partial(cache.reply, job))
            return None
        if earlier and not task.method and (entry := earlier.find(key)):
            file = entry["file"]
            is_alike = (
                earlier.reader.files.exists(file)
                if file and task.save_as
                else not (file or task.save_as)
            )
            if is_alike and entry["url"] == job.url and 200 <= entry["status"] < 300:
                return job._replace(conditions=conditions(entry) or None)
        return job


def _unchanged(earlier: StoredReplies, entry: Entry, answer: Reply) -> Reply:
    reply = earlier.reply(answer.job, entry)
    reply.headers |= {k: v for k, v in answer.headers.items() if k not in _NOT_RENEWED}
    reply.started_at, reply.seconds = answer.started_at, answer.seconds
    reply.reused, reply.dom = "unchanged", None
    return reply
