"""Keep track of the workers that serve a crawl, and turn their futures into callbacks."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import functools
import logging
import queue
import time
import uuid
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from distributed import Future, KilledWorker

from pipeline.clusters.connection import Connection
from pipeline.clusters.gathering import result_of
from pipeline.core.errors import WavecrawlError
from pipeline.core.rules import WorkerSetup
from pipeline.core.version_check import worker_error
from pipeline.replicate import Broadcast
from pipeline.steps import resident
from pipeline.steps.heartbeat import SILENCE, ExpiredError

_POLL_SECONDS = 0.5
_ASSEMBLY_SECONDS = 2.0
_SCHEDULER_PATIENCE = 30.0

Call = concurrent.futures.Future[None]


class _LostError(Exception):
    """A step has ended well, but its result did not arrive. The poll finds out why."""


_CANCELLED = (concurrent.futures.CancelledError, asyncio.CancelledError)
_LOST_WORKER_ERRORS = (ExpiredError, KilledWorker, _LostError, *_CANCELLED)


@dataclass(eq=False)
class WorkerSession:
    """The time for which one worker serves a run. When it ends, all it held goes to others."""

    address: str
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    heard: float = field(default_factory=time.monotonic)
    has_browser: bool = False
    process: int = 0
    calls: set[Call] = field(default_factory=set)
    #: The last future of each step. Dask's progress bars show a step only while one is held.
    latest: dict[str, Future[Any]] = field(default_factory=dict)

    def hold(self, step: str, future: Future[Any]) -> None:
        if earlier := self.latest.pop(step, None):
            earlier.release()
        self.latest[step] = future


class WorkerPool:
    """Greets each worker that joins, and ends the session of each that leaves or falls silent.

    Futures are awaited in Dask's thread. Their results run as callbacks in the driver's, within
    `wait`, and never after their session has ended.
    """

    def __init__(self, connection: Connection, setup: WorkerSetup, log: logging.Logger) -> None:
        self.sessions: list[WorkerSession] = []
        #: Told of each session that ends, and whether its worker died or hung.
        self.on_end: list[Callable[[WorkerSession, bool], None]] = []
        self._connection = connection
        self._client = connection.client
        self._log = log
        self._setup = Broadcast(self._client, setup)
        self._by_address: dict[str, WorkerSession] = {}  # also those that have not answered yet
        self._left_out: set[str] = set()
        self._last_problem = ""
        self._wake_up: Future[None] | None = None
        self.is_local = connection.is_local
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._first_greeting: float | None = None
        self._were_all_present = False
        self._polling = self._on_loop(self._poll_workers())

    def is_assembled(self) -> bool:
        """Say whether work may start. It only reads, so Dask's thread may ask too.

        A site stays with its first worker, so the first wave waits a moment for all workers.
        """
        if not self.sessions or self._first_greeting is None:
            return False
        return self._were_all_present or time.monotonic() > self._first_greeting + _ASSEMBLY_SECONDS

    def post(self, callback: Callable[[], None] = lambda: None) -> None:
        """Have `wait` run a callback. Safe from any thread, and from a signal handler."""
        self._inbox.put(callback)

    def wait(self, seconds: float) -> None:
        """Run the callbacks that are due, waiting up to `seconds` for the first."""
        with contextlib.suppress(queue.Empty):
            self._inbox.get(timeout=max(0, seconds))()
        for _ in range(self._inbox.qsize()):
            self._inbox.get()()

    def submit(
        self, session: WorkerSession, step: Callable[..., Any], *args: Any, priority: int = 0
    ) -> Future[Any]:
        try:
            future: Future[Any] = self._client.submit(
                step,
                session.name,
                *args,
                key=f"{step.__name__}-{uuid.uuid4().hex}",
                workers=[session.address],
                priority=priority,
            )
        except Exception:
            if self._client.status == "running":
                raise
            raise _scheduler_lost() from None
        return future

    def then(
        self, session: WorkerSession, future: Future[Any], callback: Callable[[Any], None]
    ) -> Call:
        """Pass the result to `callback`, unless the call is cancelled or the session ends first."""

        def deliver(result: Any, error: BaseException | None) -> None:
            if call in session.calls:
                session.calls.remove(call)
                session.heard = time.monotonic()
                step = str(future.key).partition("-")[0]
                if error is not None:
                    self._failed(session, step, error)
                    return
                session.hold(step, future)
                callback(result)
            else:
                future.release()

        async def gather() -> None:
            try:
                result = await result_of(future)
            except BaseException as error:  # a cancellation or a panic is no Exception
                is_lost = isinstance(error, OSError) and future.status != "error"
                future.release()
                self.post(functools.partial(deliver, None, _LostError() if is_lost else error))
            else:
                self.post(functools.partial(deliver, result, None))

        call = self._on_loop(gather())
        session.calls.add(call)
        return call

    def cancel(self, session: WorkerSession, call: Call) -> None:
        session.calls.discard(call)
        call.cancel()

    def close(self) -> None:
        """Leave the workers as they were found."""
        self._polling.cancel()
        self._wake_up = None
        self.on_end.clear()
        with contextlib.suppress(WavecrawlError):
            leaving = [self._end(session, None) for session in list(self._by_address.values())]
            concurrent.futures.wait(filter(None, leaving), timeout=5)
        self._setup.release()
        self._inbox = queue.SimpleQueue()  # with the futures that undelivered results hold

    def announce(self, topic: str, message: dict[str, Any]) -> None:
        """Leave an event with the scheduler, without waiting."""

        async def send() -> None:
            with contextlib.suppress(Exception):  # the poll finds out what is wrong
                await self._client.scheduler.log_event(topic=topic, msg=message)  # type: ignore[union-attr]

        self._on_loop(send())

    def _on_loop(self, coroutine: Coroutine[Any, Any, None]) -> Call:
        loop: Any = self._client.loop
        return asyncio.run_coroutine_threadsafe(coroutine, loop.asyncio_loop)

    async def _poll_workers(self) -> None:
        """Ask the scheduler again and again which workers it has. This runs in Dask's thread."""
        while True:
            try:
                present = await self._present(_SCHEDULER_PATIENCE)
            except TimeoutError:
                present = None
                with contextlib.suppress(Exception):  # this process may have been suspended
                    present = await self._present(5)
            except Exception:
                present = None
            self.post(functools.partial(self._update_workers, present))
            await asyncio.sleep(_POLL_SECONDS if present and self.is_assembled() else 0.02)

    async def _present(self, patience: float) -> set[str]:
        # Python 3.11's `wait_for` can swallow a cancellation, and the poll would never end.
        async with asyncio.timeout(patience):
            return set(await self._client.scheduler.ncores())  # type: ignore[union-attr]

    def _update_workers(self, present: set[str] | None) -> None:
        """End the sessions of the workers that have gone or hung, and greet the new ones."""
        if present is None or self._client.status != "running":
            raise _scheduler_lost()
        self._connection.maintain()
        for session in list(self._by_address.values()):
            if session.address not in present:
                self._end(session, "has left")
            elif session in self.sessions and time.monotonic() - session.heard > SILENCE:
                self._end(session, f"has been silent for {SILENCE:g} s")
                self._connection.evict(session.address, session.process)
        self._left_out &= present
        if self._left_out and self._left_out == present:
            raise WavecrawlError(
                f"no worker can run the crawl ({self._last_problem}); "
                "each needs this release of Wavecrawl, and whatever the handlers import"
            )
        for address in sorted(present - self._by_address.keys() - self._left_out):
            self._by_address[address] = session = WorkerSession(address)
            if self.is_local:
                self._greet(session)
            else:
                session.calls.add(self._on_loop(self._examine(session)))
        if present:
            self._wake_up = None
        elif not (self._wake_up or self.is_local):  # an adaptive cluster grows only for a task
            self._wake_up = self._client.submit(time.sleep, 0, key=f"wake-{uuid.uuid4().hex}")

    async def _examine(self, session: WorkerSession) -> None:
        def conclude(problem: str | None, has_answered: bool = True) -> None:
            session.calls.clear()
            if self._by_address.get(session.address) is not session:
                return
            if not has_answered:  # the next poll tries again
                del self._by_address[session.address]
            elif problem:
                self._leave_out(session, f"worker {session.address} {problem}")
            else:
                self._greet(session)

        try:
            self.post(
                functools.partial(conclude, await worker_error(self._client, session.address))
            )
        except OSError:
            self.post(functools.partial(conclude, None, False))

    def _leave_out(self, session: WorkerSession, problem: str) -> None:
        self._log.warning("%s; it is left out", problem)
        self._last_problem = problem
        self._left_out.add(session.address)
        self._note_who_is_present()
        del self._by_address[session.address]

    def _note_who_is_present(self) -> None:
        if len(self.sessions) + len(self._left_out) >= self._connection.expected_workers:
            self._were_all_present = True

    def _greet(self, session: WorkerSession) -> None:
        def ready(greeting: resident.Greeting) -> None:
            session.latest.pop("greet").release()  # this is no step for the dashboard to show
            session.has_browser = greeting.has_browser
            session.process = greeting.process
            self.sessions.append(session)
            self._first_greeting = self._first_greeting or time.monotonic()
            self._note_who_is_present()

        try:
            setup = self._setup.future([session.address])
        except (OSError, KeyError):  # it left just now; the next poll tries again
            del self._by_address[session.address]
            return
        self.then(session, self.submit(session, resident.greet, setup), ready)

    def _failed(self, session: WorkerSession, step: str, error: BaseException) -> None:
        if isinstance(error, _LOST_WORKER_ERRORS) or self._client.status != "running":
            self._end(session, None, has_died=isinstance(error, KilledWorker))
            return
        problem = f"worker {session.address} failed in {step}: {error!r}"
        self._log.info("%s", problem, exc_info=error)
        if session in self.sessions:
            raise WavecrawlError(f"{problem}; run the same command to resume")
        self._leave_out(session, problem)

    def _end(
        self, session: WorkerSession, notice: str | None, *, has_died: bool = False
    ) -> Call | None:
        del self._by_address[session.address]
        for call in list(session.calls):
            self.cancel(session, call)
        while session.latest:
            session.latest.popitem()[1].release()
        if session not in self.sessions:
            return None
        self.sessions.remove(session)
        if notice:
            self._log.warning("worker %s %s; its work goes to the others", session.address, notice)
        for listener in self.on_end:
            listener(session, has_died or bool(notice))
        return (
            None if notice else self._on_loop(self._dismiss(self.submit(session, resident.dismiss)))
        )

    async def _dismiss(self, future: Future[Any]) -> None:
        with contextlib.suppress(Exception):  # a worker that does not hear this expires by itself
            await asyncio.wait_for(result_of(future), 5)
        future.release()


def _scheduler_lost() -> WavecrawlError:
    return WavecrawlError(
        "the Dask scheduler has gone; when it is back, run the same command to resume"
    )
