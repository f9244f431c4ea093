"""Waves of extract futures: responses are parsed and handled, on whichever workers have time."""

from __future__ import annotations

import functools
import math
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass

from pipeline.core.messages import Extracted, Job, Response
from pipeline.frontier.frontier import as_ids
from pipeline.steps import resident
from pipeline.waves.worker_pool import Call, WorkerPool, WorkerSession

#: A batch without handlers is parsed elsewhere only if that worker has this much less to do.
_WORTH_MOVING = 1 << 20
#: Of responses that the driver sends: the most in a batch, and batches that a worker has at once.
_REPLIES, _BYTES, _BATCHES = 300, 8 << 20, 2


@dataclass(eq=False)
class _Batch:
    jobs: list[Job]
    size: int
    holder: WorkerSession
    parser: WorkerSession
    call: Call | None = None


class Extracting:
    def __init__(self, pool: WorkerPool, has_handlers: bool) -> None:
        self.deliver: Callable[[Extracted], None] = lambda _: None
        self._pool, self._has_handlers = pool, has_handlers
        self._batches: set[_Batch] = set()
        self._own: deque[Callable[[], Response]] = deque()

    def __len__(self) -> int:
        return len(self._own) + sum(len(batch.jobs) for batch in self._batches)

    def urls(self) -> list[str]:
        """Return the URLs of the responses that workers are parsing or handling."""
        return [job.url for batch in self._batches for job in batch.jobs]

    def unparsed(self, session: WorkerSession) -> int:
        return sum(batch.size for batch in self._batches if batch.parser is session)

    def add(self, load: Callable[[], Response]) -> None:
        """A response that the driver has. It is loaded only when a worker can take it."""
        self._own.append(load)

    def add_fetched(
        self, holder: WorkerSession, jobs: list[Job], size: int, idle: list[WorkerSession]
    ) -> None:
        """Responses that lie on a worker. `idle` are the workers with nothing to fetch."""
        load = {session: self.unparsed(session) for session in (holder, *idle)}
        parsers = [min(load, key=load.__getitem__)]
        if self._has_handlers:  # which may be slow however small the response is
            busy = {batch.parser for batch in self._batches}
            parsers = [session for session in load if session not in busy][: len(jobs)] or parsers
        elif load[holder] - load[parsers[0]] < _WORTH_MOVING:
            parsers = [holder]
        for n, parser in enumerate(parsers):
            share = jobs[n :: len(parsers)]
            responses: object = as_ids(job.id for job in share)
            if parser is not holder:
                responses = self._pool.submit(holder, resident.hand_over, responses, priority=2)
            self._start(
                _Batch(share, size * len(share) // len(jobs) + 1, holder, parser), responses
            )

    def dispatch(self) -> None:
        if not (self._own and self._pool.is_assembled()):
            return
        counts, sessions = Counter(batch.parser for batch in self._batches), self._pool.sessions
        most = min(_REPLIES, math.ceil(len(self._own) / len(sessions)))
        while self._own and counts[session := min(sessions, key=counts.__getitem__)] < _BATCHES:
            responses, size = list[Response](), 0
            while self._own and len(responses) < most and size < _BYTES:
                responses.append(self._own.popleft()())
                size += len(responses[-1].body)
            counts[session] += 1
            batch = _Batch([response.job for response in responses], size, session, session)
            self._start(batch, resident.Parcel(responses))

    def abandon(self) -> None:
        """Leave what has not been sent to another run."""
        self._own.clear()

    def take_back(self, session: WorkerSession) -> list[Job]:
        """The jobs that are lost with this session."""
        jobs = []
        for batch in [batch for batch in self._batches if session in (batch.holder, batch.parser)]:
            assert batch.call
            self._batches.remove(batch)
            self._pool.cancel(batch.parser, batch.call)
            jobs += batch.jobs
        return jobs

    def _start(self, batch: _Batch, responses: object) -> None:
        future = self._pool.submit(batch.parser, resident.extract, responses)
        batch.call = self._pool.then(batch.parser, future, functools.partial(self._ended, batch))
        self._batches.add(batch)

    def _ended(self, batch: _Batch, extracted: Extracted) -> None:
        self._batches.remove(batch)
        if extracted.rest:
            settled = extracted.settled()
            jobs = [job for job in batch.jobs if job.id not in settled]
            size = batch.size * len(jobs) // len(batch.jobs)
            self._start(_Batch(jobs, size, batch.parser, batch.parser), extracted.rest)
        self.deliver(extracted)
