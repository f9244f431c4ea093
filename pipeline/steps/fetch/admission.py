"""Decide whether a job that reaches a worker becomes a request."""

from __future__ import annotations

from collections.abc import Callable

from pipeline.core import limits, tasks, urls
from pipeline.core.messages import Job, Response
from pipeline.core.settings import Settings
from pipeline.core.tasks import CHECK, DEFAULT_HANDLER, RESOURCE, SITEMAP, SITEMAP_LIST, Task
from pipeline.steps import addresses
from pipeline.steps.fetch.downloads import Download, Spool
from pipeline.steps.fetch.origins import Origin
from pipeline.steps.fetch.outbox import Outbox
from pipeline.steps.fetch.robots_requests import RobotsRequests
from pipeline.steps.fetch.schedule import Schedule
from pipeline.steps.fetch.transport import Transfer

#: The built-in handlers that have a limit of their own in place of --max-bytes.
_MAX_BYTES: dict[str | None, int] = {
    SITEMAP: limits.SITEMAP_BYTES,
    CHECK: limits.CHECKED_BYTES,
    RESOURCE: limits.RESOURCE_BYTES,
}


class JobAdmission:
    """Puts jobs into the schedule. Where robots.txt is obeyed, a current one must allow each."""

    def __init__(
        self,
        settings: Settings,
        robots: RobotsRequests,
        schedule: Schedule,
        spool: Spool,
        outbox: Outbox,
        clock: Callable[[], float],
    ) -> None:
        self.wants_media = False  # see `Feed.wants_media`
        self._settings = settings
        self._robots = robots
        self._schedule = schedule
        self._spool = spool
        self._outbox = outbox
        self._clock = clock

    def admit(self, job: Job, origin: Origin) -> None:
        """Schedule a job, park it until robots.txt is known, or settle it without a request."""
        handler = tasks.handler_of(job.encoded_task)
        url = urls.document_of(job.url)
        needs_robots = origin.obeys_robots or handler == SITEMAP_LIST
        if origin.is_given_up:
            self._outbox.return_jobs([job])
        elif origin.is_private:
            self._outbox.refuse(job, addresses.REFUSAL)
        elif needs_robots and origin.robots_expiry < self._clock():
            origin.parked.append(job)
            self._robots.ask(origin)
        elif origin.robots and handler == SITEMAP_LIST:
            listed = origin.robots.sitemaps() or [f"{origin.name}/sitemap.xml"]
            self._outbox.deliver(Response(job, status=200, body="\n".join(listed).encode()))
        elif origin.robots and origin.obeys_robots and not origin.robots.allows(url):
            self._outbox.refuse(job, "robots.txt disallows it")
        else:
            self._schedule.add(self._transfer_for(job, handler))

    def admit_parked(self, origin: Origin) -> None:
        """Judge the jobs that have waited for an origin's robots.txt."""
        parked = origin.parked
        origin.parked = []
        for job in parked:
            self.admit(job, origin)

    def _transfer_for(self, job: Job, handler: str | None) -> Transfer:
        max_bytes = _MAX_BYTES.get(handler, self._settings.max_bytes)
        is_plain_url = " " not in job.encoded_task
        task = None if is_plain_url else tasks.decode(job.encoded_task)
        download = Download(job, self._spool) if task and task.save_as else None
        transfer = Transfer(urls.document_of(job.url), job, max_bytes, task, download)
        transfer.skips_media = handler == DEFAULT_HANDLER and self._may_skip_media(job, task)
        return transfer

    def _may_skip_media(self, job: Job, task: Task | None) -> bool:
        """Say whether a page is only behind a link, so that the headers of a video would do."""
        may_be_sitemap = job.is_start and (".gz" in job.url or "sitemap" in job.url.lower())
        if self.wants_media or may_be_sitemap:
            return False
        return task is None or tasks.is_repeatable(task)
