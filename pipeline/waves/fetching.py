"""Send jobs to the workers' fetch loops in waves, and take in what they report."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from pipeline.core import limits, urls
from pipeline.core.logins import Denial
from pipeline.core.messages import Extracted, Feed, FetchReport, Headers, Job, Outage, Response
from pipeline.core.rules import Rules
from pipeline.core.tasks import NO_URL
from pipeline.frontier.frontier import WIDEST_WINDOW, Frontier
from pipeline.steps import resident
from pipeline.waves.downloading import DownloadWriter
from pipeline.waves.extracting import ExtractDispatcher
from pipeline.waves.leases import Leases
from pipeline.waves.outages import Outages
from pipeline.waves.poison_isolation import VERDICT, PoisonIsolation
from pipeline.waves.routing import JobRouter
from pipeline.waves.worker_pool import WorkerPool, WorkerSession

#: What one worker may hold, from being given a job until its result is here.
_MAX_JOBS = 3000
_MAX_BYTES = 32 << 20
_MAX_BYTES_WITH_HANDLERS = 128 << 20  # so that a slow one with a huge page holds up no other
#: Each result frees jobs for many workers. Sending those at once would take a future for each
#: worker and result, so after a wide wave, jobs gather for the next.
_SECONDS_FOR_EACH_FEED = 0.015
#: --concurrency is shared by as few workers as need be, since a share that one cannot use is lost.
_REQUESTS_PER_WORKER = 64
#: A worker from which no report is wanted is left alone for this long.
_IDLE_SECONDS = 0.5
#: A shorter pause goes only to the log.
_NOTEWORTHY_PAUSE = 10.0


@dataclass
class FetchLoad:
    """What the driver knows of one worker's fetch loop."""

    jobs: dict[int, Job] = field(default_factory=dict)  # that it holds, by task id
    requests: int = 0  # in flight at its last report
    oldest: list[tuple[str, float]] = field(default_factory=list)  # of those: URL and seconds
    open_exchanges: int = 0
    reports_taken: int = 0
    early_reports: dict[int, FetchReport] = field(default_factory=dict)  # by number
    last_recall: int = 0  # that it has obeyed
    last_answer: float = -math.inf


class FetchDispatcher:
    """Accounts for every job from when it leaves the frontier until it is a result.

    A worker's `fetch` futures follow one another, and are also its heartbeat. When a worker is
    lost, all its jobs go back to the frontier.
    """

    def __init__(
        self,
        pool: WorkerPool,
        frontier: Frontier,
        leases: Leases,
        extractor: ExtractDispatcher,
        downloads: DownloadWriter,
        router: JobRouter,
        rules: Rules,
        log: logging.Logger,
        deliver: Callable[[Extracted], None],
    ) -> None:
        self.outages = Outages(rules.settings.outage_wait, time.monotonic)
        self.is_held = False  # no new job goes out
        self.login_headers: dict[str, Headers] = {}  # by origin; a recall sends them
        #: Whether robots.txt allows each URL that control has just added. A recall finds out.
        self.robots_verdicts: dict[str, bool | None] = {}
        #: This takes over the job of each response that shows the crawl to be logged out.
        self.on_denial: Callable[[Response, Denial], None] = lambda response, denial: None
        self.on_answers: Callable[[list[int]], None] = lambda task_ids: None  # of all the others
        self._pool = pool
        self._frontier = frontier
        self._leases = leases
        self._extractor = extractor
        self._downloads = downloads
        self._router = router
        self._rules = rules
        self._log = log
        self._deliver = deliver
        self._loads: defaultdict[WorkerSession, FetchLoad] = defaultdict(FetchLoad)
        self._postponements: Counter[int] = Counter()
        self._isolation = PoisonIsolation[Job]()
        self._has_ended = False
        self._has_server_answered = False
        self._wants_media = False
        self._recalls = 0
        self._feed_numbers = itertools.count(1)
        self._next_wave = 0.0
        extractor.deliver = self._take_results
        pool.on_end.append(self._take_back)

    def __len__(self) -> int:
        """Count the jobs that have left the frontier, and are not yet results."""
        elsewhere = len(self._isolation) + len(self._extractor) + len(self._downloads)
        return self.count_at_workers() + elsewhere

    def count_at_workers(self) -> int:
        """Count the jobs that a fetch loop has not yet reported on."""
        return sum(len(load.jobs) for load in self._loads.values())

    def load_of(self, session: WorkerSession) -> FetchLoad:
        return self._loads[session]

    @property
    def has_answered(self) -> bool:
        """Whether any job has had a response, from a server or from a source."""
        return self._has_server_answered or self._router.has_answered

    def dispatch(self) -> None:
        is_held = self.is_held or self._has_ended or self._frontier.steering.paused
        is_due = self._pool.is_assembled() and time.monotonic() >= self._next_wave
        feeds = self._next_feeds() if is_due and not is_held else {}
        for session in self._pool.sessions:
            if session in feeds:
                self._exchange(session, feeds[session])
            elif self._needs_exchange(session):
                self._exchange(session, Feed())
        for session, feed in self._leases.end_idle().items():
            self._exchange(session, feed)
        self._extractor.dispatch()

    def recall(self) -> None:
        """Take back the jobs that have not started, and tell the workers the present orders."""
        self._recalls += 1
        self._give_back([job.id for job in self._isolation.release(everyone=True)])
        for session in self._pool.sessions:
            self._exchange(session, Feed())

    def is_recalled(self) -> bool:
        """Say whether every worker has obeyed the last recall."""
        return all(self._loads[each].last_recall == self._recalls for each in self._pool.sessions)

    def end(self) -> None:
        """Start nothing more. Transfers under way still end and are delivered."""
        self._has_ended = True
        self._extractor.abandon()
        self.recall()

    def _needs_exchange(self, session: WorkerSession) -> bool:
        """Say whether a worker that gets no jobs now must be sent a feed all the same."""
        load = self._loads[session]
        is_awaited = bool(load.jobs) or load.last_recall < self._recalls
        is_due = time.monotonic() > load.last_answer + _IDLE_SECONDS  # as its heartbeat
        return not load.open_exchanges and (is_due or (is_awaited and self._wants_report(session)))

    def _wants_report(self, session: WorkerSession) -> bool:
        return self._loads[session].last_recall < self._recalls or not self._is_swamped(session)

    def _is_swamped(self, session: WorkerSession) -> bool:
        """Say whether a worker's next responses could not be parsed yet.

        Its report then grows meanwhile, and a large batch costs far less for each page.
        """
        max_bytes = _MAX_BYTES_WITH_HANDLERS if self._rules.has_handlers else _MAX_BYTES
        is_full = self._extractor.unparsed_bytes(session) >= max_bytes
        return is_full or self._extractor.are_busy([session, *self._idle_sessions()])

    def _idle_sessions(self) -> list[WorkerSession]:
        return [each for each in self._pool.sessions if not self._loads[each].jobs]

    def _next_feeds(self) -> dict[WorkerSession, Feed]:
        fetchers = self._fetchers()
        # The jobs of a paused host only wait, so they must not keep out the others.
        room = _MAX_JOBS * len(fetchers) + WIDEST_WINDOW * len(self._leases.pauses())
        jobs = self._frontier.take(room + len(self._isolation) - len(self))
        jobs = [job for job in jobs if not self._isolation.detains(job.id, job)]
        jobs = self._router.route([*jobs, *self._isolation.release()])
        feeds, unplaced = self._leases.assign(jobs, fetchers)
        if unplaced:
            self._give_back([job.id for job in unplaced])
        self._next_wave = time.monotonic() + _SECONDS_FOR_EACH_FEED * (len(feeds) - 2)
        return feeds

    def _fetchers(self) -> list[WorkerSession]:
        concurrency = self._rules.orders.pace.concurrency
        if concurrency is None:
            return list(self._pool.sessions)
        return self._pool.sessions[: math.ceil(concurrency / _REQUESTS_PER_WORKER)]

    def _exchange(self, session: WorkerSession, feed: Feed) -> None:
        """Send a worker a feed, which it answers with a report."""
        orders = self._rules.orders
        concurrency = orders.pace.concurrency
        load = self._loads[session]
        feed = dataclasses.replace(
            feed,
            number=next(self._feed_numbers),
            recalls=self._recalls,
            orders=orders if load.last_recall < self._recalls else None,
            login_headers=self.login_headers if load.last_recall < self._recalls else {},
            added_urls=list(self.robots_verdicts),
            login_urls=self._rules.login_urls,
            share=concurrency // len(self._fetchers()) if concurrency else None,
            # Local workers share one machine, and so its routes.
            can_move=len(self._pool.sessions) > 1 and not self._pool.is_local,
            wants_media=self._wants_media,
            wants_report=self._wants_report(session),
        )
        load.jobs.update((job.id, job) for job in feed.jobs)
        load.open_exchanges += 1
        future = self._pool.submit(session, resident.fetch, feed, priority=1)
        self._pool.then(session, future, functools.partial(self._take_in_order, session))

    def _take_in_order(self, session: WorkerSession, report: FetchReport) -> None:
        """Take reports by their numbers. They can overtake each other, but a file's pieces not."""
        load = self._loads[session]
        load.open_exchanges -= 1
        load.last_answer = time.monotonic()
        if report.number:
            load.early_reports[report.number] = report
        while load.reports_taken + 1 in load.early_reports:
            load.reports_taken += 1
            self._take_report(session, load.early_reports.pop(load.reports_taken))

    def _take_report(self, session: WorkerSession, report: FetchReport) -> None:
        load = self._loads[session]
        load.last_recall = max(load.last_recall, report.recalls)
        load.requests = report.in_flight
        load.oldest = report.oldest
        self._has_server_answered |= report.answered
        self._leases.learn(report)
        self.robots_verdicts |= report.allowed
        self._log_report(report, load.jobs)
        for piece in report.pieces:
            self._downloads.write(load.jobs[piece.id], piece)
        for origin, reason in report.given_up.items():
            self._give_up(origin, reason)

        fetched = [load.jobs.pop(task_id) for task_id in report.fetched]
        deferred = [load.jobs.pop(response.job.id) for response in report.deferred]
        deferred += [load.jobs.pop(response.job.id) for response, _ in report.denied]
        unanswered = [task_id for task_id, _ in (*report.retry, *report.refused)]
        others = [load.jobs.pop(task_id) for task_id in (*unanswered, *report.returned)]
        self._leases.came_back([*fetched, *deferred, *others])
        self._isolation.clear(unanswered)
        self._tell_frontier(report)
        if self.outages:
            self._end_outages([*fetched, *deferred])
        for origin, outage in report.outages.items():
            self._take_outage(session, origin, outage)

        for response in report.deferred:
            self._router.complete(response)
        self.on_answers([*report.fetched, *(response.job.id for response in report.deferred)])
        for response, denial in report.denied:
            self._isolation.clear([response.job.id])
            self.on_denial(response, denial)
        if report.extracted:
            self._extractor.add_extracted(session, fetched, report.extracted)
        elif fetched:
            self._extractor.add_fetched(session, fetched, report.size, self._idle_sessions())

    def _tell_frontier(self, report: FetchReport) -> None:
        for task_id, _ in report.retry:
            self._frontier.retry(task_id)
        if report.refused:
            self._frontier.refuse(report.refused)
        if report.returned:
            self._give_back(report.returned)
        deferred = [response.job.id for response in report.deferred]
        deferred += [response.job.id for response, _ in report.denied]
        if report.fetched or deferred:
            self._frontier.note_fetched([*report.fetched, *deferred])

    def _take_outage(self, session: WorkerSession, origin: str, outage: Outage) -> None:
        """Try an origin again after a pause and from another worker, or give it up."""
        host = urls.host_of(origin)
        sessions = self._pool.sessions
        if origin in self._frontier.given_up:
            return
        self._frontier.refund_attempts(origin)
        if outage.probe_url:
            if origin not in self.outages:
                message = "%s has stopped answering (%s); waiting for it for up to %g s"
                self._log.warning(message, origin, outage.reason, self._rules.settings.outage_wait)
            seconds = self.outages.confirm(origin, outage.reason, session, sessions)
            if seconds is None:
                waited = f"{self.outages.end(origin):,.0f} s (--outage-wait)"
                self._give_up(origin, f"it was down for {waited}, at last with {outage.reason}")
                self.recall()
                return
            self._pause(host, seconds)
        if self._fetchers() == [session]:
            # --concurrency leaves the other workers idle, so they take turns at being the first.
            sessions.append(sessions.pop(0))
        if self._leases.move_away(host, session, sessions):
            self.recall()

    def _end_outages(self, answered: list[Job]) -> None:
        for origin in {urls.origin_of(job.url) for job in answered}:
            if origin in self.outages:
                self._log.warning("%s answers again after %.0f s", origin, self.outages.end(origin))

    def _give_up(self, origin: str, reason: str) -> None:
        self._log.warning("gave up on %s: %s", origin, reason)
        self._frontier.give_up(origin, reason)
        if origin in self.outages:
            self.outages.end(origin)

    def _pause(self, host: str, seconds: float) -> None:
        self._leases.pause(host, seconds)
        if holder := self._leases.holder_of(host):
            self._exchange(holder, Feed(pauses={host: seconds}))

    def _log_report(self, report: FetchReport, jobs: dict[int, Job]) -> None:
        for notice in report.notices:
            self._log.warning("%s", notice)
        for host, seconds in report.pauses.items():
            self._log_pause(host, seconds)
        for host, seconds in report.gaps.items():
            self._log.info("%s asks for %g s between requests", host, seconds)
        for task_id, reason in report.retry:
            self._log.info("%s will be tried again: %s", jobs[task_id].url, reason)
        for task_id, reason in report.refused:
            level = logging.WARNING if task_id in self._frontier.starts else logging.DEBUG
            self._log.log(level, "%s is left out: %s", jobs[task_id].url, reason)

    def _log_pause(self, host: str, seconds: float) -> None:
        level = logging.WARNING if seconds >= _NOTEWORTHY_PAUSE else logging.INFO
        self._log.log(level, "%s is paused for %g s", host, seconds)

    def _take_results(self, batch: Extracted) -> None:
        settled = batch.settled()
        if not settled:
            return
        self._isolation.clear(settled)
        self._router.learn(batch)
        self._wants_media |= batch.wants_media
        for job, seconds in batch.postponed:
            self._postpone(job, seconds)
        self._deliver(batch)

    def _postpone(self, job: Job, seconds: float) -> None:
        """Run a job again later, and pause its host meanwhile, as its handler has asked."""
        self._postponements[job.id] += 1
        if self._postponements[job.id] > limits.POSTPONEMENTS:
            error = f"its handler asked for more than {limits.POSTPONEMENTS} retries, the limit"
            self._extractor.add(functools.partial(Response, job, error=error))
            return
        self._frontier.postpone(job.id, seconds)
        host = urls.host_of(job.url)
        if job.url != NO_URL and seconds > self._leases.pause_left(host):
            self._log_pause(host, seconds)
            self._pause(host, seconds)

    def _give_back(self, task_ids: list[int]) -> None:
        self._isolation.came_back(task_ids)
        self._frontier.give_back(task_ids)

    def _take_back(self, session: WorkerSession, has_died: bool) -> None:
        """Queue again all that a worker held, but fail the tasks that keep killing workers."""
        jobs = list(self._loads.pop(session, FetchLoad()).jobs.values())
        self._leases.came_back(jobs)
        self._leases.end(session)
        self._frontier.note_fetched([job.id for job in jobs])
        jobs += self._extractor.take_back(session)
        task_ids = [job.id for job in jobs]
        self._isolation.came_back(task_ids)
        poisonous = self._isolation.blame(task_ids) if has_died else set()
        self._frontier.give_back([n for n in task_ids if n not in poisonous], was_fetched=True)
        if poisonous:
            from pipeline.steps.extract.batch import extract

            failures = [(Response(job, error=VERDICT), None) for job in jobs if job.id in poisonous]
            self._deliver(extract(failures, self._rules))
