"""Keep a roster subscribed to Mesos, from a thread of its own."""

from __future__ import annotations

import contextlib
import functools
import logging
import queue
import threading
import time
from collections.abc import Callable

from pipeline.clusters.mesos.master import Masters, Message, Stream, UnreachableError
from pipeline.clusters.mesos.roster import Roster
from pipeline.core.errors import WavecrawlError

_TICK, _LONGEST_BACKOFF = 0.1, 15.0
_FIRST_EVENT_SECONDS, _MISSED_HEARTBEATS = 10.0, 5
_log = logging.getLogger("pipeline.clusters")


class Framework:
    def __init__(self, masters: Masters, info: Message, roster: Roster, patience: float) -> None:
        """Returns once subscribed, or raises."""
        self.fault: str | None = None  # why workers that are wanted do not come
        self.leader = ""
        self._masters, self._info, self._roster, self._patience = masters, info, roster, patience
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._stream: Stream | None = None
        self._is_subscribed = self._is_closing = False
        self._heard = self._retry_at = self._lost_at = time.monotonic()
        self._silence, self._backoff = _FIRST_EVENT_SECONDS, 0.25
        self._trouble: WavecrawlError | None = None
        while not self._is_subscribed:
            self._step()
            # A master that is being elected answers 503 for a moment.
            waited = time.monotonic() - self._lost_at > min(patience, 5)
            if self._trouble and (waited or not isinstance(self._trouble, UnreachableError)):
                self._disconnect()
                raise self._trouble
        self._thread = threading.Thread(target=self._run, name="wavecrawl-mesos", daemon=True)
        self._thread.start()

    def tell(self, change: Callable[[Roster, str], None], name: str) -> None:
        """Safe from any thread."""
        self._inbox.put(functools.partial(change, self._roster, name))

    def close(self) -> None:
        self._is_closing = True
        self._thread.join()

    def _run(self) -> None:
        try:
            while not self._is_closing:
                self._step()
                self._judge()
        except Exception as error:
            self.fault = f"the Mesos framework has failed: {error!r}"
            _log.exception(self.fault)
        finally:
            self._tear_down()

    def _step(self) -> None:
        try:
            if self._stream is None and time.monotonic() >= self._retry_at:
                self._connect()
            with contextlib.suppress(queue.Empty):
                self._inbox.get(timeout=_TICK)()
            for _ in range(self._inbox.qsize()):
                self._inbox.get()()
            if self._stream and time.monotonic() - self._heard > self._silence:
                raise UnreachableError(f"the Mesos master {self.leader} has gone silent")
            if self._is_subscribed:
                self._roster.tick()
                while self._roster.calls:
                    self._call(*self._roster.calls.pop(0))
        except WavecrawlError as error:
            self._disconnect()
            self._trouble, self._retry_at = error, time.monotonic() + self._backoff
            self._backoff = min(2 * self._backoff, _LONGEST_BACKOFF)

    def _judge(self) -> None:
        fault = self._roster.fault
        if not self._is_subscribed:
            fault = (
                str(self._trouble) if time.monotonic() - self._lost_at > self._patience else None
            )
        if fault and not self.fault:
            _log.warning("%s", fault)
        self.fault = fault

    def _connect(self) -> None:
        call: Message = {"type": "SUBSCRIBE", "subscribe": {"framework_info": self._info}}
        if "id" in self._info:
            call["framework_id"] = self._info["id"]
        self._stream = stream = self._masters.subscribe(call)
        self.leader, self._heard, self._silence = stream.url, time.monotonic(), _FIRST_EVENT_SECONDS

        def read() -> None:
            for event in stream.events():
                self._inbox.put(functools.partial(self._handle, stream, event))
            self._inbox.put(functools.partial(self._handle, stream, None))

        threading.Thread(target=read, name="wavecrawl-mesos-events", daemon=True).start()

    def _disconnect(self) -> None:
        if self._stream:
            self._stream.close()
        if self._is_subscribed:
            self._lost_at = time.monotonic()
        self._stream, self._is_subscribed = None, False

    def _handle(self, stream: Stream, event: Message | None) -> None:
        if stream is not self._stream:
            return
        if event is None:
            raise UnreachableError(f"the Mesos master {self.leader} has ended the subscription")
        self._heard, kind = time.monotonic(), event.get("type", "")
        body = event.get(kind.lower(), {})
        if kind == "SUBSCRIBED":
            self._info["id"] = body["framework_id"]
            self._silence = _MISSED_HEARTBEATS * body.get("heartbeat_interval_seconds", 15)
            self._is_subscribed, self._trouble, self._backoff = True, None, 0.25
            self._roster.subscribed()
        elif kind == "OFFERS":  # answered at once, so none is held that could be rescinded
            self._roster.offered(body.get("offers", []))
        elif kind == "UPDATE":
            self._roster.updated(body["status"])
        elif kind == "ERROR":
            if "removed" in body.get("message", ""):  # its tasks went with it; begin anew
                self._info.pop("id", None)
            raise WavecrawlError(f"the Mesos master refuses the framework: {body.get('message')}")

    def _call(self, kind: str, body: Message | None = None) -> None:
        assert self._stream
        call = {"type": kind, "framework_id": self._info["id"]}
        self._stream.call(call | ({kind.lower(): body} if body else {}))

    def _tear_down(self) -> None:
        """Mesos ends the tasks. If it cannot be told, it does so after the failover timeout."""
        for _ in range(2):
            try:
                if not self._is_subscribed:
                    self._disconnect()
                    self._connect()
                while not self._is_subscribed:
                    self._inbox.get(timeout=_FIRST_EVENT_SECONDS)()
                return self._call("TEARDOWN")
            except (WavecrawlError, queue.Empty) as error:
                trouble = str(error)
            finally:
                self._disconnect()
        _log.warning("the Mesos framework is left to lapse: %s", trouble)
