"""Waves of fetch and extract futures: jobs go out, and batches of results come in."""

from __future__ import annotations

import functools
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from pipeline.frontier.frontier import Frontier
from pipeline.frontier.queues import WIDEST_WINDOW
from pipeline.model import Extracted, Feed, FetchReport, Job, Reply
from pipeline.settings import Settings
from pipeline.steps import resident
from pipeline.waves.leases import Leases
from pipeline.waves.suspects import VERDICT, Suspects
from pipeline.waves.team import Call, Shift, Team

#: What one worker may hold, from being given a job until its result is here.
_JOBS, _BYTES = 3000, 48 << 20
#: A batch is parsed elsewhere only if that worker has this much less to do.
_WORTH_MOVING = 1 << 20
#: Each result frees jobs for many workers. Sending those at once would take a future for each
#: worker and result, so after a wide wave, jobs gather for the next.
_SECONDS_FOR_EACH_FEED = 0.015


@dataclass(eq=False)
class _Batch:
    jobs: list[Job]
    size: int
    holder: Shift
    parser: Shift
    call: Call | None = None


class Fetching:
    def __init__(
        self,
        team: Team,
        frontier: Frontier,
        leases: Leases,
        settings: Settings,
        log: logging.Logger,
        deliver: Callable[[Extracted], None],
    ) -> None:
        self.answered = False
        self.out = 0  # jobs taken from the frontier and not yet back in it
        self._team, self._frontier, self._leases = team, frontier, leases
        self._settings, self._log, self._deliver = settings, log, deliver
        self._jobs: defaultdict[Shift, dict[int, Job]] = defaultdict(dict)
        self._exchanges: Counter[Shift] = Counter()
        self._batches: set[_Batch] = set()
        self._suspects = Suspects[Job]()
        self._recalled = False
        self._next_wave = 0.0
        team.on_end.append(self._shift_ended)

    def dispatch(self) -> None:
        shifts, feeds = self._team.shifts, dict[Shift, Feed]()
        if not self._recalled and self._team.is_assembled() and time.monotonic() >= self._next_wave:
            # The jobs of a paused host only wait, so they must not keep out the others.
            room = _JOBS * len(shifts) + WIDEST_WINDOW * len(self._leases.pauses())
            jobs = self._frontier.take(room + len(self._suspects) - self.out)
            self.out += len(jobs)
            jobs = [job for job in jobs if not self._suspects.detains(job.id, job)]
            feeds = self._leases.assign([*jobs, *self._suspects.release()], shifts)
            self._next_wave = time.monotonic() + _SECONDS_FOR_EACH_FEED * (len(feeds) - 2)
        for shift in shifts:
            if shift in feeds:
                self._exchange(shift, feeds[shift])
            elif not self._exchanges[shift] and self._unparsed(shift) < _BYTES:
                self._exchange(shift, Feed())

    def recall(self) -> None:
        """Start nothing more. Transfers under way still end and are delivered."""
        self._recalled = True
        self._give_back([job.id for job in self._suspects.release(everyone=True)])
        for shift in self._team.shifts:
            self._exchange(shift, Feed(recall=True))

    def _exchange(self, shift: Shift, feed: Feed) -> None:
        self._jobs[shift].update((job.id, job) for job in feed.jobs)
        self._exchanges[shift] += 1
        future = self._team.submit(shift, resident.fetch, feed, priority=1)
        self._team.then(shift, future, functools.partial(self._reported, shift))

    def _reported(self, shift: Shift, report: FetchReport) -> None:
        self._exchanges[shift] -= 1
        frontier, held = self._frontier, self._jobs[shift]
        self.answered |= report.answered
        self._leases.learn(report)
        self._tell(report, held)
        for origin, reason in report.given_up.items():
            frontier.give_up(origin, reason)
        fetched = list(map(held.pop, report.fetched))
        others = [task for task, _ in (*report.retry, *report.refused)]
        self._leases.came_back([*fetched, *map(held.pop, [*others, *report.returned])])
        self._suspects.clear(others)
        self.out -= len(others)
        for task, _ in report.retry:
            frontier.retry(task)
        if report.refused:
            frontier.refuse(report.refused)
        if report.returned:
            self._give_back(report.returned)
        if fetched:
            frontier.fetched(report.fetched)
            self._extract(_Batch(fetched, report.size, shift, shift), report.batch)

    def _tell(self, report: FetchReport, held: dict[int, Job]) -> None:
        log = self._log
        for notice in report.notices:
            log.warning("%s", notice)
        for origin, reason in report.given_up.items():
            log.warning("gave up on %s: %s", origin, reason)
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
            level = logging.WARNING if task in self._frontier.catalog.starts else logging.DEBUG
            log.log(level, "%s is left out: %s", held[task].url, reason)

    def _extract(self, batch: _Batch, number: int) -> None:
        team, load = self._team, Counter[Shift]()
        for other in self._batches:
            load[other.parser] += other.size
        idlest = min(team.shifts, key=load.__getitem__)
        replies: object = number
        if load[batch.holder] - load[idlest] >= _WORTH_MOVING and not self._jobs[idlest]:
            batch.parser = idlest
            replies = team.submit(batch.holder, resident.hand_over, number, priority=2)
        future = team.submit(batch.parser, resident.extract, replies)
        batch.call = team.then(batch.parser, future, functools.partial(self._extracted, batch))
        self._batches.add(batch)

    def _extracted(self, batch: _Batch, extracted: Extracted) -> None:
        self._batches.remove(batch)
        self._suspects.clear(job.id for job in batch.jobs)
        self.out -= len(batch.jobs)
        self._deliver(extracted)

    def _unparsed(self, shift: Shift) -> int:
        return sum(batch.size for batch in self._batches if batch.parser is shift)

    def _give_back(self, tasks: list[int]) -> None:
        self._suspects.came_back(tasks)
        self.out -= len(tasks)
        self._frontier.give_back(tasks)

    def _shift_ended(self, shift: Shift, died: bool) -> None:
        jobs = list(self._jobs.pop(shift, {}).values())
        del self._exchanges[shift]
        self._leases.came_back(jobs)
        self._leases.end(shift)
        self._frontier.fetched([job.id for job in jobs])
        for batch in [batch for batch in self._batches if shift in (batch.holder, batch.parser)]:
            assert batch.call
            self._batches.remove(batch)
            self._team.cancel(batch.parser, batch.call)
            jobs += batch.jobs
        tasks = [job.id for job in jobs]
        self.out -= len(tasks)
        self._suspects.came_back(tasks)
        guilty = self._suspects.blame(tasks) if died else set()
        self._frontier.give_back([task for task in tasks if task not in guilty], fetched=True)
        if guilty:
            from pipeline.steps.extract.batch import extract

            replies = [Reply(job, error=VERDICT) for job in jobs if job.id in guilty]
            self._deliver(extract(replies, self._settings))
