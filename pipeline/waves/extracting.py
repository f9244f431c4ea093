"""Have responses parsed and handled in waves, on whichever workers have time."""

from __future__ import annotations

import functools
import math
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass

from pipeline.core.messages import Extracted, Job, Response
from pipeline.frontier.ids import as_ids
from pipeline.steps import resident
from pipeline.waves.worker_pool import Call, WorkerPool, WorkerSession

#: Fewer bytes than this are parsed where they lie, unless they are for handlers.
_WORTH_MOVING = 1 << 20
#: These bound the batches that the driver sends, and the number that one worker has at once.
_MAX_RESPONSES = 300
_MAX_BYTES = 8 << 20
_MAX_BATCHES = 2


@dataclass(eq=False)
class _Batch:
    """Responses that one `extract` future is working on."""

    jobs: list[Job]
    size: int  # in bytes
    holder: WorkerSession  # where they lay
    parser: WorkerSession
    call: Call | None = None


class ExtractDispatcher:
    """Sends each response to a worker, and each batch of results to `deliver`.

    A fetched response stays on its worker unless another has nothing to fetch. The driver has
    responses of its own from the cache, an earlier crawl, a download or a render.
    """

    def __init__(self, pool: WorkerPool, has_handlers: bool) -> None:
        self.deliver: Callable[[Extracted], None] = lambda _: None
        self._pool = pool
        self._has_handlers = has_handlers
        self._batches: set[_Batch] = set()
        self._unsent: deque[Callable[[], Response]] = deque()

    def __len__(self) -> int:
        return len(self._unsent) + sum(len(batch.jobs) for batch in self._batches)

    def urls(self) -> list[str]:
        """Return the URLs of the responses that workers are parsing or handling."""
        return [job.url for batch in self._batches for job in batch.jobs]

    def unparsed_bytes(self, session: WorkerSession) -> int:
        return sum(batch.size for batch in self._batches if batch.parser is session)

    def are_busy(self, sessions: list[WorkerSession]) -> bool:
        """Say whether these workers all have a further batch waiting for the one that they parse.

        A handler may be slow and use no CPU, so its batch never counts.
        """
        counts = Counter(batch.parser for batch in self._batches)
        return not self._has_handlers and all(counts[each] >= _MAX_BATCHES for each in sessions)

    def add(self, load: Callable[[], Response]) -> None:
        """Queue a response that the driver has. It is loaded only when a worker can take it."""
        self._unsent.append(load)

    def add_fetched(
        self, holder: WorkerSession, jobs: list[Job], size: int, idle: list[WorkerSession]
    ) -> None:
        """Start on responses that lie on a worker. `idle` are those with nothing to fetch."""
        parsers = self._choose_parsers(holder, size, idle)[: len(jobs)]
        for n, parser in enumerate(parsers):
            share = jobs[n :: len(parsers)]
            responses: object = as_ids(job.id for job in share)
            if parser is not holder:
                responses = self._pool.submit(holder, resident.hand_over, responses, priority=2)
            batch = _Batch(share, size * len(share) // len(jobs) + 1, holder, parser)
            self._start(batch, responses)

    def add_extracted(self, holder: WorkerSession, jobs: list[Job], extracted: Extracted) -> None:
        """Take the results that have come with a fetch report."""
        self._batches.add(batch := _Batch(jobs, 0, holder, holder))
        self._take_results(batch, extracted)

    def dispatch(self) -> None:
        """Send the driver's own responses to the workers that have room."""
        if not (self._unsent and self._pool.is_assembled()):
            return
        sessions = self._pool.sessions
        batch_counts = Counter(batch.parser for batch in self._batches)
        max_responses = min(_MAX_RESPONSES, math.ceil(len(self._unsent) / len(sessions)))
        while self._unsent:
            session = min(sessions, key=lambda each: batch_counts[each])
            if batch_counts[session] >= _MAX_BATCHES:
                return
            responses: list[Response] = []
            size = 0
            while self._unsent and len(responses) < max_responses and size < _MAX_BYTES:
                load = self._unsent.popleft()
                responses.append(load())
                size += len(responses[-1].body)
            batch_counts[session] += 1
            batch = _Batch([response.job for response in responses], size, session, session)
            self._start(batch, resident.Parcel(responses))

    def abandon(self) -> None:
        """Leave what has not been sent to another run."""
        self._unsent.clear()

    def take_back(self, session: WorkerSession) -> list[Job]:
        """Return the jobs that are lost with a worker, and wait for them no longer."""
        jobs = []
        for batch in [batch for batch in self._batches if session in (batch.holder, batch.parser)]:
            assert batch.call
            self._batches.remove(batch)
            self._pool.cancel(batch.parser, batch.call)
            jobs += batch.jobs
        return jobs

    def _choose_parsers(
        self, holder: WorkerSession, size: int, idle: list[WorkerSession]
    ) -> list[WorkerSession]:
        loads = {session: self.unparsed_bytes(session) for session in (holder, *idle)}
        least_loaded = min(loads, key=lambda session: loads[session])
        if self._has_handlers:  # which may be slow however small the response is
            busy = {batch.parser for batch in self._batches}
            return [session for session in loads if session not in busy] or [least_loaded]
        if size < _WORTH_MOVING and loads[holder] < _WORTH_MOVING:
            return [holder]
        # Parsing holds the GIL that the holder's fetch loop needs, so the others come first.
        free = [each for each in loads if each is not holder and loads[each] <= size]
        return sorted(free, key=loads.__getitem__)[: size // _WORTH_MOVING + 1] or [least_loaded]

    def _start(self, batch: _Batch, responses: object) -> None:
        future = self._pool.submit(batch.parser, resident.extract, responses)
        take_in = functools.partial(self._take_results, batch)
        batch.call = self._pool.then(batch.parser, future, take_in)
        self._batches.add(batch)

    def _take_results(self, batch: _Batch, extracted: Extracted) -> None:
        self._batches.remove(batch)
        if extracted.pending_batch:  # some of its handlers are still running
            settled = extracted.settled()
            jobs = [job for job in batch.jobs if job.id not in settled]
            size = batch.size * len(jobs) // len(batch.jobs)
            self._start(_Batch(jobs, size, batch.parser, batch.parser), extracted.pending_batch)
        self.deliver(extracted)
