"""The thread that moves transfers between the fetch policy and a transport.

Short Dask tasks feed the loop and drain it. Transfers outlive those tasks, so a slow one holds
back neither the finished pages nor a thread of Dask's.
"""

from __future__ import annotations

import math
import threading
import time
from collections import deque

from pipeline.core.messages import Feed, FetchReport, Response
from pipeline.core.rules import Rules
from pipeline.core.secrets import Secrets
from pipeline.steps.fetch.fetcher import Fetcher
from pipeline.steps.fetch.throttle import Throttle
from pipeline.steps.fetch.transport import Transfer, Transport
from pipeline.steps.heartbeat import Heartbeat

#: The loop looks at its heartbeat at least this often, in seconds.
MAX_POLL = 1.0
#: A report waits this long for more results, unless the loop has nothing more to start.
_LINGER = 0.1
#: A report of either size is sent at once.
_FULL_RESPONSES = 500
_FULL_BYTES = 16 << 20
#: While this much waits to be drained, nothing starts, is decompressed, or grows large.
_MAX_BYTES = 2 * _FULL_BYTES


def _open_transport(rules: Rules, secrets: Secrets) -> Transport:
    """Return the transport that the settings name, and import no other."""
    if rules.settings.transport == "requests":
        from pipeline.steps.fetch.sessions import RequestsTransport

        return RequestsTransport(rules.settings, secrets)
    from pipeline.steps.fetch.curl import CurlTransport

    return CurlTransport(rules.settings)


class FetchLoop:
    """Fetches in a thread of its own, for as long as the heartbeat lasts.

    It starts no request while the heartbeat is fenced. When the heartbeat ends, it closes the
    transport, which cuts the requests in flight.
    """

    def __init__(
        self,
        rules: Rules,
        secrets: Secrets,
        heartbeat: Heartbeat,
        transport: Transport | None = None,
    ) -> None:
        self._heartbeat = heartbeat
        self._clock = heartbeat.clock
        self._transport = transport or _open_transport(rules, secrets)
        self._fetcher = Fetcher(rules, secrets, self._clock)
        self._changed = threading.Condition()  # guards the fetcher and the fields below
        self._report_due: float | None = None  # set once the report has something to say
        self._is_report_ready = False
        self._exchanges = 0  # how many have begun
        self._error: BaseException | None = None
        threading.Thread(target=self._run, name="wavecrawl-fetch", daemon=True).start()

    def exchange(self, feed: Feed, patience: float) -> tuple[FetchReport, list[Response]]:
        """Feed the loop, wait up to `patience` seconds for a report, and return what there is.

        If another exchange begins meanwhile, it takes over the wait, and this one returns nothing.
        """
        with self._changed:
            self._fetcher.feed(feed)
            if not feed.wants_report:
                self._transport.wake()
                return FetchReport(), []
            self._exchanges += 1
            number = self._exchanges
            self._changed.notify_all()
            self._transport.wake()
            self._changed.wait_for(
                lambda: self._is_report_ready or self._exchanges != number, patience
            )
            if self._error:
                raise self._error
            if self._exchanges != number:
                return FetchReport(), []
            self._is_report_ready = False
            self._report_due = None
            report, responses = self._fetcher.take()
            report.is_idle = self._is_idle(until=math.inf)
            if report.pieces or report.size > _MAX_BYTES:  # transfers may wait for room
                self._transport.wake()
            return report, responses

    def wake(self) -> None:
        """Make the loop look at its heartbeat now."""
        self._transport.wake()

    def _run(self) -> None:
        try:
            wait = 0.0
            throttle = Throttle(self._transport)
            ended: deque[Transfer] = deque()
            while not self._heartbeat.ended:
                for transfer in self._transport.poll(wait):
                    transfer.seconds = time.time() - transfer.started_at
                    ended.append(transfer)
                with self._changed:
                    while ended and self._has_room():
                        self._fetcher.ended(ended.popleft())
                    wait = min(self._start_transfers(), self._offer_report())
                    has_room = self._has_room()
                throttle.adjust(has_room=has_room)
        except BaseException as error:  # a panic in an extension module is no Exception
            self._error = error
        finally:
            self._transport.close()
            with self._changed:
                self._is_report_ready = True
                self._changed.notify_all()

    def _has_room(self) -> bool:
        return self._fetcher.report.size <= _MAX_BYTES

    def _is_idle(self, until: float) -> bool:
        schedule = self._fetcher.schedule
        return not schedule.active and schedule.next_turn() >= until

    def _start_transfers(self) -> float:
        """Start every transfer that may start, and return the seconds until the next one may."""
        fetcher, schedule = self._fetcher, self._fetcher.schedule
        if self._heartbeat.is_fenced() or not self._has_room():
            return MAX_POLL
        while len(schedule.active) < min(self._transport.capacity, fetcher.share):
            transfer = fetcher.next_transfer()
            if transfer is None:
                return min(MAX_POLL, schedule.next_turn() - self._clock())
            self._transport.start(transfer)
        return MAX_POLL

    def _offer_report(self) -> float:
        """Wake the waiting exchange if the report is due, and return the seconds until it is."""
        report, spool = self._fetcher.report, self._fetcher.spool
        if self._is_report_ready or not (report.is_worth_sending() or spool):
            return MAX_POLL
        now = self._clock()
        if self._report_due is None:
            self._report_due = now + _LINGER
        is_idle = self._is_idle(self._report_due)
        is_full = len(report.fetched) >= _FULL_RESPONSES or report.size >= _FULL_BYTES
        is_urgent = report.pauses or report.recalls or spool.should_be_drained()
        if is_idle or is_full or is_urgent or self._report_due <= now:
            self._is_report_ready = True
            self._changed.notify_all()
        return self._report_due - now
