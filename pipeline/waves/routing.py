"""Decide for each job whether a source answers it or the network must."""

from __future__ import annotations

import functools

from pipeline.core import tasks
from pipeline.core.messages import Extracted, Job, Response
from pipeline.core.tasks import Task
from pipeline.frontier.frontier import Frontier
from pipeline.waves.downloading import DownloadWriter
from pipeline.waves.extracting import ExtractDispatcher
from pipeline.waves.response_sources import ResponseSource, Stored

#: A 304 has these headers for its own empty body, so they do not replace the stored ones.
_NOT_RENEWED = ("content-length", "content-encoding", "content-type", "transfer-encoding")
#: A job whose response another task is fetching is looked at again after this long.
_WAITING_SECONDS = 0.3


class JobRouter:
    """Asks the sources in their order. A task that is run again on purpose passes them all by."""

    def __init__(
        self,
        sources: list[ResponseSource],
        frontier: Frontier,
        extractor: ExtractDispatcher,
        downloads: DownloadWriter,
    ) -> None:
        self.has_answered = False  # some job has needed no request
        self._sources = sources
        self._frontier = frontier
        self._extractor = extractor
        self._downloads = downloads
        self._turned_down: set[int] = set()
        self._validating: dict[int, ResponseSource] = {}  # whose validators each job carries

    def route(self, jobs: list[Job]) -> list[Job]:
        """Serve the jobs that need no request, and return the others, ready for theirs."""
        requests, served = [], []
        for job in jobs:
            sources = [source for source in self._sources if source.concerns(job)]
            if not sources and " " not in job.encoded_task:  # a bare URL, as most are
                requests.append(job)
                continue
            task = tasks.decode(job.encoded_task)
            if not self._may_reuse(job, task):
                sources = []
            if self._answer(job, task, sources):
                self.has_answered = True
                served.append(job.id)
            elif any(source.is_coming(job, task) for source in sources):
                self._frontier.postpone(job.id, _WAITING_SECONDS)
                served.append(job.id)
            else:
                requests.append(self._with_conditions(job, task, sources))
        if served:
            self._frontier.note_fetched(served)
        return requests

    def complete(self, response: Response) -> None:
        """Take a finished download or a 304, which a worker leaves to the driver."""
        source = self._validating.pop(response.job.id, None)
        if response.status != 304:
            self._downloads.finish(response)
        elif source is None:
            response.error = "the server says 304 Not Modified, but was not asked that"
            self._extractor.add(lambda: response)
        else:
            stored = source.unchanged(response.job)
            if stored.open_file:
                self._downloads.finish(_renewed(stored, response), stored.open_file)
            else:
                self._extractor.add(functools.partial(_renewed, stored, response))

    def turn_down(self, task_id: int) -> None:
        """Let no source answer a task from now on, since its response was of no use."""
        self._turned_down.add(task_id)

    def learn(self, batch: Extracted) -> None:
        self._turned_down.update(job.id for job, _ in batch.postponed)
        if self._validating:
            for task_id in batch.ids.tolist():
                self._validating.pop(task_id, None)
        for source in self._sources:
            source.learn(batch)

    def _may_reuse(self, job: Job, task: Task) -> bool:
        is_rerun = (job.has_row and not job.for_render) or job.id in self._turned_down
        is_wanted_fresh = task.force or is_rerun or self._frontier.is_urgent(job.id)
        return not is_wanted_fresh and task.handler not in tasks.BUILT_IN

    def _answer(self, job: Job, task: Task, sources: list[ResponseSource]) -> bool:
        """Send a job to its handler without a request if that is possible, and say whether."""
        if task.url is None:  # it only computes
            self._extractor.add(functools.partial(Response, job))
            return True
        for source in sources:
            if stored := source.answer(job, task):
                self._extractor.add(stored.load)
                return True
        return False

    def _with_conditions(self, job: Job, task: Task, sources: list[ResponseSource]) -> Job:
        self._validating.pop(job.id, None)
        resumed = self._downloads.resumed(job) if task.save_as else None
        if resumed:
            return resumed
        for source in sources:
            if validators := source.validators(job, task):
                self._validating[job.id] = source
                return job._replace(conditions=validators)
        return job


def _renewed(stored: Stored, not_modified: Response) -> Response:
    """Return a stored response with the headers and the times of the 304 that vouches for it."""
    response = stored.load()
    response.headers |= {
        name: value for name, value in not_modified.headers.items() if name not in _NOT_RENEWED
    }
    response.started_at = not_modified.started_at
    response.seconds = not_modified.seconds
    response.reused = "unchanged"
    response.dom = None
    return response
