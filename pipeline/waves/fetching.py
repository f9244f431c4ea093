"""Waves of fetch futures: jobs go out, and come back through `Extracting` as results."""

from __future__ import annotations

import dataclasses
import functools
import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable

from pipeline.core import limits, urls
from pipeline.core.messages import Extracted, Feed, FetchReport, Job, Outage, Response
from pipeline.core.rules import Rules
from pipeline.core.tasks import NO_URL
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.queues import WIDEST_WINDOW
from pipeline.steps import resident
from pipeline.waves.downloading import Downloading
from pipeline.waves.extracting import Extracting
from pipeline.waves.leases import Leases
from pipeline.waves.outages import Outages
from pipeline.waves.poison_isolation import VERDICT, PoisonIsolation
from pipeline.waves.response_sources import ResponseSources, Sources
from pipeline.waves.worker_pool import WorkerPool, WorkerSession

#: What one worker may hold, from being given a job until its result is here.
_JOBS, _BYTES = 3000, 48 << 20
#: Each result frees jobs for many workers. Sending those at once would take a future for each
#: worker and result, so after a wide wave, jobs gather for the next.
_SECONDS_FOR_EACH_FEED = 0.015
#: --concurrency is shared by as few workers as need be, since a share that one cannot use is lost.
_SHARE = 64


class Fetching:
    def __init__(
        self,
        pool: WorkerPool,
        frontier: Frontier,
        leases: Leases,
        extracting: Extracting,
        downloading: Downloading,
        sources: Sources,
        rules: Rules,
        log: logging.Logger,
        deliver: Callable[[Extracted], None],
    ) -> None:
        self._pool, self._frontier, self._leases = pool, frontier, leases
        self._extracting, self._downloading = extracting, downloading
        self._responses = ResponseSources(sources, frontier, extracting, downloading)
        self._rules, self._log, self._deliver = rules, log, deliver
        self._jobs: defaultdict[WorkerSession, dict[int, Job]] = defaultdict(dict)
        self._exchanges: Counter[WorkerSession] = Counter()
        self._reports: Counter[WorkerSession] = Counter()  # that have been taken in
        self._early: defaultdict[WorkerSession, dict[int, FetchReport]] = defaultdict(dict)
        self._postponed: Counter[int] = Counter()
        self._isolation = PoisonIsolation[Job]()
        self.outages = Outages(rules.settings.outage_wait, time.monotonic)
        self._is_mapping = sources.own is not None
        self._has_ended = self._answered = self._wants_media = False
        self._recalls = 0
        self._confirmed: Counter[WorkerSession] = Counter()  # the last recall that each has obeyed
        self.latest: dict[
            WorkerSession, FetchReport
        ] = {}  # only what it says of transfers in flight
        self._next_wave = 0.0
        extracting.deliver = self._extracted
        pool.on_end.append(self._session_ended)

    def __len__(self) -> int:
        """The jobs that have left the frontier, and are not yet results."""
        elsewhere = len(self._isolation) + len(self._extracting) + len(self._downloading)
        return sum(map(len, self._jobs.values())) + elsewhere

    def held_by(self, session: WorkerSession) -> int:
        return len(self._jobs.get(session, ()))

    @property
    def answered(self) -> bool:
        return self._answered or self._responses.has_answered

    def dispatch(self) -> None:
        sessions, feeds = self._pool.sessions, dict[WorkerSession, Feed]()
        is_held = self._has_ended or self._frontier.admission.steering.paused
        if not is_held and self._pool.is_assembled() and time.monotonic() >= self._next_wave:
            fetchers = self._fetchers()
            # The jobs of a paused host only wait, so they must not keep out the others.
            room = _JOBS * len(fetchers) + WIDEST_WINDOW * len(self._leases.pauses())
            jobs = self._frontier.take(room + len(self._isolation) - len(self))
            jobs = [job for job in jobs if not self._isolation.detains(job.id, job)]
            jobs = self._responses.route([*jobs, *self._isolation.release()])
            feeds, unplaced = self._leases.assign(jobs, fetchers)
            if unplaced:
                self._give_back([job.id for job in unplaced])
            self._next_wave = time.monotonic() + _SECONDS_FOR_EACH_FEED * (len(feeds) - 2)
        for session in sessions:
            if session in feeds:
                self._exchange(session, feeds[session])
            elif not self._exchanges[session] and self._extracting.unparsed(session) < _BYTES:
                self._exchange(session, Feed())
        self._extracting.dispatch()

    def recall(self) -> None:
        """Take back the jobs that have not started, and tell the workers the present orders."""
        self._recalls += 1
        self._give_back([job.id for job in self._isolation.release(everyone=True)])
        for session in self._pool.sessions:
            self._exchange(session, Feed())

    def is_recalled(self) -> bool:
        return all(self._confirmed[session] == self._recalls for session in self._pool.sessions)

    def end(self) -> None:
        """Start nothing more. Transfers under way still end and are delivered."""
        self._has_ended = True
        self._extracting.abandon()
        self.recall()

    def _fetchers(self) -> list[WorkerSession]:
        most = self._rules.orders.pace.concurrency
        return self._pool.sessions[: most and math.ceil(most / _SHARE)]

    def _exchange(self, session: WorkerSession, feed: Feed) -> None:
        orders = self._rules.orders
        feed = dataclasses.replace(
            feed,
            recalls=self._recalls,
            orders=orders if self._confirmed[session] < self._recalls else None,
            share=orders.pace.concurrency and orders.pace.concurrency // len(self._fetchers()),
            # Local workers share one machine, and so its routes.
            can_move=len(self._pool.sessions) > 1 and not self._pool.is_local,
            wants_media=self._wants_media,
        )
        self._jobs[session].update((job.id, job) for job in feed.jobs)
        self._exchanges[session] += 1
        future = self._pool.submit(session, resident.fetch, feed, priority=1)
        self._pool.then(session, future, functools.partial(self._arrived, session))

    def _arrived(self, session: WorkerSession, report: FetchReport) -> None:
        """Two reports of a worker can overtake each other, but the pieces of a file must not."""
        self._exchanges[session] -= 1
        if report.number:
            self._early[session][report.number] = report
        while due := self._early[session].pop(self._reports[session] + 1, None):
            self._reports[session] += 1
            self._reported(session, due)

    def _reported(self, session: WorkerSession, report: FetchReport) -> None:
        frontier, held = self._frontier, self._jobs[session]
        self._answered |= report.answered
        self._confirmed[session] = max(self._confirmed[session], report.recalls)
        self.latest[session] = FetchReport(in_flight=report.in_flight, oldest=report.oldest)
        self._leases.learn(report)
        self._tell(report, held)
        for piece in report.pieces:
            self._downloading.write(held[piece.id], piece)
        for origin, reason in report.given_up.items():
            self._give_up(origin, reason)
        fetched = list(map(held.pop, report.fetched))
        deferred = [response.job.id for response in report.deferred]
        others = [task for task, _ in (*report.retry, *report.refused)]
        self._leases.came_back([*fetched, *map(held.pop, [*others, *deferred, *report.returned])])
        self._isolation.clear(others)
        for task, _ in report.retry:
            frontier.retry(task)
        if report.refused:
            frontier.refuse(report.refused)
        if report.returned:
            self._give_back(report.returned)
        if fetched or deferred:
            frontier.fetched([*report.fetched, *deferred])
        if self.outages:
            self._end_outages([*fetched, *(response.job for response in report.deferred)])
        for origin, outage in report.outages.items():
            self._take_outage(session, origin, outage)
        for response in report.deferred:
            self._responses.complete(response)
        if fetched:
            idle = [each for each in self._pool.sessions if not self._jobs[each]]
            self._extracting.add_fetched(session, fetched, report.size, idle)

    def _take_outage(self, session: WorkerSession, origin: str, outage: Outage) -> None:
        """Try an origin again after a pause and from another worker, or give it up."""
        host, sessions = urls.host_of(origin), self._pool.sessions
        if origin in self._frontier.given_up:
            return
        self._frontier.forgive(origin)
        if outage.witness:
            if origin not in self.outages:
                message = "%s has stopped answering (%s); waiting for it for up to %g s"
                self._log.warning(message, origin, outage.reason, self._rules.settings.outage_wait)
            seconds = self.outages.confirm(origin, outage.reason, session, sessions)
            if seconds is None:
                waited = f"{self.outages.end(origin):,.0f} s (--outage-wait)"
                self._give_up(origin, f"it was down for {waited}, at last with {outage.reason}")
                return self.recall()
            self._pause(host, seconds)
        if self._fetchers() == [
            session
        ]:  # --concurrency leaves the others idle, so they take turns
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
        self._leases.learn(report := FetchReport(pauses={host: seconds}))
        if holder := self._leases.holder_of(host):
            self._exchange(holder, Feed(pauses=report.pauses))

    def _tell(self, report: FetchReport, held: dict[int, Job]) -> None:
        log = self._log
        for notice in report.notices:
            log.warning("%s", notice)
        for host, seconds in report.pauses.items():
            log.log(
                logging.WARNING if seconds >= 10 else logging.INFO,
                "%s is paused for %g s",
                host,
                seconds,
            )
        for host, seconds in report.gaps.items():
            log.info("%s asks for %g s between requests", host, seconds)
        for task, reason in report.retry:
            log.info("%s will be tried again: %s", held[task].url, reason)
        for task, reason in report.refused:
            level = logging.WARNING if task in self._frontier.admission.starts else logging.DEBUG
            log.log(level, "%s is left out: %s", held[task].url, reason)

    def _extracted(self, batch: Extracted) -> None:
        if not (settled := batch.settled()):
            return
        self._isolation.clear(settled)
        self._responses.learn(batch)
        self._wants_media |= batch.wants_media
        for job, seconds in batch.postponed:
            self._postpone(job, seconds)
        self._deliver(batch)

    def _postpone(self, job: Job, seconds: float) -> None:
        if self._is_mapping:
            return self._log.warning("%s is left as it was: its handler asks to retry", job.url)
        self._postponed[job.id] += 1
        if self._postponed[job.id] > limits.POSTPONEMENTS:
            error = f"its handler asked for more than {limits.POSTPONEMENTS} retries, the limit"
            return self._extracting.add(functools.partial(Response, job, error=error))
        self._frontier.postpone(job.id, seconds)
        host = urls.host_of(job.url)
        if job.url != NO_URL and seconds > self._leases.pause_left(host):
            self._tell(FetchReport(pauses={host: seconds}), {})
            self._pause(host, seconds)

    def _give_back(self, tasks: list[int]) -> None:
        self._isolation.came_back(tasks)
        self._frontier.give_back(tasks)

    def _session_ended(self, session: WorkerSession, died: bool) -> None:
        jobs = list(self._jobs.pop(session, {}).values())
        del self._exchanges[session], self._reports[session], self._confirmed[session]
        self.latest.pop(session, None)
        self._early.pop(session, None)
        self._leases.came_back(jobs)
        self._leases.end(session)
        self._frontier.fetched([job.id for job in jobs])
        jobs += self._extracting.take_back(session)
        tasks = [job.id for job in jobs]
        self._isolation.came_back(tasks)
        guilty = self._isolation.blame(tasks) if died else set()
        self._frontier.give_back([task for task in tasks if task not in guilty], fetched=True)
        if guilty:
            from pipeline.steps.extract.batch import extract

            verdicts = [(Response(job, error=VERDICT), None) for job in jobs if job.id in guilty]
            self._deliver(extract(verdicts, self._rules))
