"""The workers that serve a crawl, and the futures on them, as callbacks in the driver's thread."""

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
from pipeline.core.messages import Rules
from pipeline.core.version_check import worker_fault
from pipeline.replicate import Broadcast
from pipeline.steps import resident
from pipeline.steps.heartbeat import SILENCE, ExpiredError

_ROLL_CALL = 0.5
_SCHEDULER_PATIENCE = 30.0

Call = concurrent.futures.Future[None]


class _LostError(Exception):
    """A step has ended well, but its result did not arrive. The roll call finds out why."""


_CANCELLED = (concurrent.futures.CancelledError, asyncio.CancelledError)
_MISHAPS = (ExpiredError, KilledWorker, _LostError, *_CANCELLED)


@dataclass(eq=False)
class Shift:
    """One spell of a worker's service. When it ends, all that the worker held goes to others."""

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


class Team:
    def __init__(self, connection: Connection, rules: Rules, log: logging.Logger) -> None:
        self.shifts: list[Shift] = []
        #: Told of each shift that ends, and whether its worker died or hung.
        self.on_end: list[Callable[[Shift, bool], None]] = []
        self._connection, self._client, self._log = connection, connection.client, log
        self._rules = Broadcast(self._client, rules)
        self._by_address: dict[str, Shift] = {}  # also those that have not answered yet
        self._unfit: set[str] = set()
        self._last_fault = ""
        self._summons: Future[None] | None = None
        self.is_local = connection.is_local
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._first_ready = float("inf")
        self._roll_call = self._on_loop(self._call_roll())

    def is_assembled(self) -> bool:
        """Hosts are leased for long, so the first wave waits a moment for the other workers."""
        late = time.monotonic() > self._first_ready + 2
        if len(self.shifts) + len(self._unfit) >= self._connection.expected_workers:
            self._first_ready = -float("inf")
        return bool(self.shifts) and (late or self._first_ready < 0)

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
        self, shift: Shift, step: Callable[..., Any], *args: Any, priority: int = 0
    ) -> Future[Any]:
        try:
            future: Future[Any] = self._client.submit(
                step,
                shift.name,
                *args,
                key=f"{step.__name__}-{uuid.uuid4().hex}",
                workers=[shift.address],
                priority=priority,
            )
        except Exception:
            if self._client.status == "running":
                raise
            raise _scheduler_lost() from None
        return future

    def then(self, shift: Shift, future: Future[Any], callback: Callable[[Any], None]) -> Call:
        """Pass the result to `callback`, unless the call is cancelled or the shift ends first."""

        def deliver(result: Any, error: BaseException | None) -> None:
            if call in shift.calls:
                shift.calls.remove(call)
                shift.heard, step = time.monotonic(), str(future.key).partition("-")[0]
                if error is not None:
                    return self._failed(shift, step, error)
                shift.hold(step, future)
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

        shift.calls.add(call := self._on_loop(gather()))
        return call

    def cancel(self, shift: Shift, call: Call) -> None:
        shift.calls.discard(call)
        call.cancel()

    def close(self) -> None:
        """Leave the workers as they were found."""
        self._roll_call.cancel()
        self._summons = None
        self.on_end.clear()
        with contextlib.suppress(WavecrawlError):
            leaving = [self._end(shift, None) for shift in list(self._by_address.values())]
            concurrent.futures.wait(filter(None, leaving), timeout=5)
        self._rules.release()
        self._inbox = queue.SimpleQueue()  # with the futures that undelivered results hold

    def announce(self, topic: str, message: dict[str, Any]) -> None:
        """Leave an event with the scheduler, without waiting."""

        async def send() -> None:
            with contextlib.suppress(Exception):  # the roll call finds out what is wrong
                await self._client.scheduler.log_event(topic=topic, msg=message)  # type: ignore[union-attr]

        self._on_loop(send())

    def _on_loop(self, coroutine: Coroutine[Any, Any, None]) -> Call:
        loop: Any = self._client.loop
        return asyncio.run_coroutine_threadsafe(coroutine, loop.asyncio_loop)

    async def _call_roll(self) -> None:
        while True:
            try:
                present = await self._present(_SCHEDULER_PATIENCE)
            except TimeoutError:
                present = None
                with contextlib.suppress(Exception):  # this process may have been suspended
                    present = await self._present(5)
            except Exception:
                present = None
            self.post(functools.partial(self._take_roll, present))
            await asyncio.sleep(_ROLL_CALL if present and self.is_assembled() else 0.02)

    async def _present(self, patience: float) -> set[str]:
        # Python 3.11's `wait_for` can swallow a cancellation, and the roll call would never end.
        async with asyncio.timeout(patience):
            return set(await self._client.scheduler.ncores())  # type: ignore[union-attr]

    def _take_roll(self, present: set[str] | None) -> None:
        if present is None or self._client.status != "running":
            raise _scheduler_lost()
        self._connection.tend()
        for shift in list(self._by_address.values()):
            if shift.address not in present:
                self._end(shift, "has left")
            elif shift in self.shifts and time.monotonic() - shift.heard > SILENCE:
                self._end(shift, f"has been silent for {SILENCE:g} s")
                self._connection.evict(shift.address, shift.process)
        self._unfit &= present
        if self._unfit and self._unfit == present:
            raise WavecrawlError(
                f"no worker can run the crawl ({self._last_fault}); "
                "each needs this release of Wavecrawl, and whatever the handlers import"
            )
        for address in sorted(present - self._by_address.keys() - self._unfit):
            self._by_address[address] = shift = Shift(address)
            if self.is_local:
                self._greet(shift)
            else:
                shift.calls.add(self._on_loop(self._examine(shift)))
        if present:
            self._summons = None
        elif not (self._summons or self.is_local):  # an adaptive cluster grows only for a task
            self._summons = self._client.submit(time.sleep, 0, key=f"wake-{uuid.uuid4().hex}")

    async def _examine(self, shift: Shift) -> None:
        def conclude(fault: str | None, has_answered: bool = True) -> None:
            shift.calls.clear()
            if self._by_address.get(shift.address) is not shift:
                return
            if not has_answered:  # the next roll call tries again
                del self._by_address[shift.address]
            elif fault:
                self._leave_out(shift, f"worker {shift.address} {fault}")
            else:
                self._greet(shift)

        try:
            self.post(functools.partial(conclude, await worker_fault(self._client, shift.address)))
        except OSError:
            self.post(functools.partial(conclude, None, False))

    def _leave_out(self, shift: Shift, fault: str) -> None:
        self._log.warning("%s; it is left out", fault)
        self._last_fault = fault
        self._unfit.add(shift.address)
        del self._by_address[shift.address]

    def _greet(self, shift: Shift) -> None:
        def ready(greeting: resident.Greeting) -> None:
            shift.latest.pop("greet").release()  # this is no step for the dashboard to show
            shift.has_browser, shift.process = greeting.has_browser, greeting.process
            self.shifts.append(shift)
            self._first_ready = min(self._first_ready, time.monotonic())

        try:
            rules = self._rules.future([shift.address])
        except (OSError, KeyError):  # it left just now; the next roll call tries again
            del self._by_address[shift.address]
            return
        self.then(shift, self.submit(shift, resident.greet, rules), ready)

    def _failed(self, shift: Shift, step: str, error: BaseException) -> None:
        if isinstance(error, _MISHAPS) or self._client.status != "running":
            self._end(shift, None, died=isinstance(error, KilledWorker))
            return
        fault = f"worker {shift.address} failed in {step}: {error!r}"
        self._log.info("%s", fault, exc_info=error)
        if shift in self.shifts:
            raise WavecrawlError(f"{fault}; run the same command to resume")
        self._leave_out(shift, fault)

    def _end(self, shift: Shift, news: str | None, *, died: bool = False) -> Call | None:
        del self._by_address[shift.address]
        for call in list(shift.calls):
            self.cancel(shift, call)
        while shift.latest:
            shift.latest.popitem()[1].release()
        if shift not in self.shifts:
            return None
        self.shifts.remove(shift)
        if news:
            self._log.warning("worker %s %s; its work goes to the others", shift.address, news)
        for listener in self.on_end:
            listener(shift, died or bool(news))
        return None if news else self._on_loop(self._dismiss(self.submit(shift, resident.dismiss)))

    async def _dismiss(self, future: Future[Any]) -> None:
        with contextlib.suppress(Exception):  # a worker that does not hear this expires by itself
            await asyncio.wait_for(result_of(future), 5)
        future.release()


def _scheduler_lost() -> WavecrawlError:
    return WavecrawlError(
        "the Dask scheduler has gone; when it is back, run the same command to resume"
    )
