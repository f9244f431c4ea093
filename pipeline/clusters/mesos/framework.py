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

_TICK_SECONDS = 0.1
_MIN_BACKOFF = 0.25
_MAX_BACKOFF = 15.0
_FIRST_EVENT_SECONDS = 10.0
_MAX_MISSED_HEARTBEATS = 5
_log = logging.getLogger("pipeline.clusters.mesos")


class Framework:
    """A Mesos framework, which gives the master's events to a roster and sends the roster's calls.

    Only its own thread changes the roster; other threads go through `tell`. A subscription that
    breaks is renewed under the same framework id, so that the workers live on.
    """

    def __init__(self, masters: Masters, info: Message, roster: Roster, patience: float) -> None:
        """Subscribe, or raise `WavecrawlError`. `patience` is how long a master may be lost."""
        self.error: str | None = None  # why workers that are wanted do not come
        self.leader = ""
        self._masters = masters
        self._info = info
        self._roster = roster
        self._patience = patience
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._stream: Stream | None = None
        self._is_subscribed = self._is_closing = False
        self._heard_at = self._retry_at = self._lost_at = time.monotonic()
        self._max_silence = _FIRST_EVENT_SECONDS
        self._backoff = _MIN_BACKOFF
        self._connection_error: WavecrawlError | None = None
        while not self._is_subscribed:
            self._step()
            # A master that is being elected answers 503 for a moment.
            waited = time.monotonic() - self._lost_at > min(patience, 5)
            if self._connection_error and (
                waited or not isinstance(self._connection_error, UnreachableError)
            ):
                self._disconnect()
                raise self._connection_error
        self._thread = threading.Thread(target=self._run, name="wavecrawl-mesos", daemon=True)
        self._thread.start()

    def tell(self, change: Callable[[Roster, str], None], name: str) -> None:
        """Have the framework's thread call `change(roster, name)`. Any thread may call this."""
        self._inbox.put(functools.partial(change, self._roster, name))

    def close(self) -> None:
        self._is_closing = True
        self._thread.join()

    def _run(self) -> None:
        try:
            while not self._is_closing:
                self._step()
                self._update_error()
        except Exception as error:
            self.error = f"the Mesos framework has failed: {error!r}"
            _log.exception(self.error)
        finally:
            self._tear_down()

    def _step(self) -> None:
        """Connect if that is due, handle what is in the inbox, and send the roster's calls."""
        try:
            if self._stream is None and time.monotonic() >= self._retry_at:
                self._connect()
            with contextlib.suppress(queue.Empty):
                self._inbox.get(timeout=_TICK_SECONDS)()
            for _ in range(self._inbox.qsize()):
                self._inbox.get()()
            if self._stream and time.monotonic() - self._heard_at > self._max_silence:
                raise UnreachableError(f"the Mesos master {self.leader} has gone silent")
            if self._is_subscribed:
                self._roster.tick()
                while self._roster.calls:
                    self._call(*self._roster.calls.pop(0))
        except WavecrawlError as error:
            self._disconnect()
            self._connection_error = error
            self._retry_at = time.monotonic() + self._backoff
            self._backoff = min(2 * self._backoff, _MAX_BACKOFF)

    def _update_error(self) -> None:
        if self._is_subscribed:
            error = self._roster.error
        elif time.monotonic() - self._lost_at > self._patience:
            error = str(self._connection_error)
        else:
            error = None
        if error and not self.error:
            _log.warning("%s", error)
        self.error = error

    def _connect(self) -> None:
        call: Message = {"type": "SUBSCRIBE", "subscribe": {"framework_info": self._info}}
        if "id" in self._info:
            call["framework_id"] = self._info["id"]
        stream = self._masters.subscribe(call)
        self._stream = stream
        self.leader = stream.url
        self._heard_at = time.monotonic()
        self._max_silence = _FIRST_EVENT_SECONDS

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
        self._stream = None
        self._is_subscribed = False

    def _handle(self, stream: Stream, event: Message | None) -> None:
        """Handle one event of the current stream. None stands for the end of the stream."""
        if stream is not self._stream:
            return
        if event is None:
            raise UnreachableError(f"the Mesos master {self.leader} has ended the subscription")
        self._heard_at = time.monotonic()
        kind = event.get("type", "")
        body = event.get(kind.lower(), {})
        if kind == "SUBSCRIBED":
            self._info["id"] = body["framework_id"]
            self._max_silence = _MAX_MISSED_HEARTBEATS * body.get("heartbeat_interval_seconds", 15)
            self._is_subscribed = True
            self._connection_error = None
            self._backoff = _MIN_BACKOFF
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
        if body:
            call[kind.lower()] = body
        self._stream.call(call)

    def _tear_down(self) -> None:
        """Have Mesos end the tasks. If it cannot be told, it does so after the failover timeout."""
        for _ in range(2):
            try:
                if not self._is_subscribed:
                    self._disconnect()
                    self._connect()
                while not self._is_subscribed:
                    self._inbox.get(timeout=_FIRST_EVENT_SECONDS)()
                self._call("TEARDOWN")
                return
            except (WavecrawlError, queue.Empty) as error:
                reason = str(error)
            finally:
                self._disconnect()
        _log.warning("the Mesos framework is left to lapse: %s", reason)
