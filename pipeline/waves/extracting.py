"""Waves of extract futures: replies are parsed and handled, on whichever workers have time."""

from __future__ import annotations

import functools
import math
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass

from pipeline.core.messages import Extracted, Job, Reply
from pipeline.frontier.frontier import as_ids
from pipeline.steps import resident
from pipeline.waves.worker_pool import Call, Shift, Team

#: A batch without handlers is parsed elsewhere only if that worker has this much less to do.
_WORTH_MOVING = 1 << 20
#: Of replies that the driver sends: the most in a batch, and batches that a worker has at once.
_REPLIES, _BYTES, _BATCHES = 300, 8 << 20, 2


@dataclass(eq=False)
class _Batch:
    jobs: list[Job]
    size: int
    holder: Shift
    parser: Shift
    call: Call | None = None


class Extracting:
    def __init__(self, team: Team, has_handlers: bool) -> None:
        self.deliver: Callable[[Extracted], None] = lambda _: None
        self._team, self._has_handlers = team, has_handlers
        self._batches: set[_Batch] = set()
        self._own: deque[Callable[[], Reply]] = deque()

    def __len__(self) -> int:
        return len(self._own) + sum(len(batch.jobs) for batch in self._batches)

    def urls(self) -> list[str]:
        """Return the URLs of the replies that workers are parsing or handling."""
        return [job.url for batch in self._batches for job in batch.jobs]

    def unparsed(self, shift: Shift) -> int:
        return sum(batch.size for batch in self._batches if batch.parser is shift)

    def add(self, load: Callable[[], Reply]) -> None:
        """A reply that the driver has. It is loaded only when a worker can take it."""
        self._own.append(load)

    def add_fetched(self, holder: Shift, jobs: list[Job], size: int, idle: list[Shift]) -> None:
        """Replies that lie on a worker. `idle` are the workers with nothing to fetch."""
        load = {shift: self.unparsed(shift) for shift in (holder, *idle)}
        parsers = [min(load, key=load.__getitem__)]
        if self._has_handlers:  # which may be slow however small the reply is
            busy = {batch.parser for batch in self._batches}
            parsers = [shift for shift in load if shift not in busy][: len(jobs)] or parsers
        elif load[holder] - load[parsers[0]] < _WORTH_MOVING:
            parsers = [holder]
        for n, parser in enumerate(parsers):
            share = jobs[n :: len(parsers)]
            replies: object = as_ids(job.id for job in share)
            if parser is not holder:
                replies = self._team.submit(holder, resident.hand_over, replies, priority=2)
            self._start(_Batch(share, size * len(share) // len(jobs) + 1, holder, parser), replies)

    def dispatch(self) -> None:
        if not (self._own and self._team.is_assembled()):
            return
        counts, shifts = Counter(batch.parser for batch in self._batches), self._team.shifts
        most = min(_REPLIES, math.ceil(len(self._own) / len(shifts)))
        while self._own and counts[shift := min(shifts, key=counts.__getitem__)] < _BATCHES:
            replies, size = list[Reply](), 0
            while self._own and len(replies) < most and size < _BYTES:
                replies.append(self._own.popleft()())
                size += len(replies[-1].body)
            counts[shift] += 1
            batch = _Batch([reply.job for reply in replies], size, shift, shift)
            self._start(batch, resident.Parcel(replies))

    def abandon(self) -> None:
        """Leave what has not been sent to another run."""
        self._own.clear()

    def take_back(self, shift: Shift) -> list[Job]:
        """The jobs that are lost with this shift."""
        jobs = []
        for batch in [batch for batch in self._batches if shift in (batch.holder, batch.parser)]:
            assert batch.call
            self._batches.remove(batch)
            self._team.cancel(batch.parser, batch.call)
            jobs += batch.jobs
        return jobs

    def _start(self, batch: _Batch, replies: object) -> None:
        future = self._team.submit(batch.parser, resident.extract, replies)
        batch.call = self._team.then(batch.parser, future, functools.partial(self._ended, batch))
        self._batches.add(batch)

    def _ended(self, batch: _Batch, extracted: Extracted) -> None:
        self._batches.remove(batch)
        if extracted.rest:
            settled = extracted.settled()
            jobs = [job for job in batch.jobs if job.id not in settled]
            size = batch.size * len(jobs) // len(batch.jobs)
            self._start(_Batch(jobs, size, batch.parser, batch.parser), extracted.rest)
        self.deliver(extracted)
