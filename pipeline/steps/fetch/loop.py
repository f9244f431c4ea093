"""The resident fetch loop. Short Dask tasks feed and drain it; transfers outlive them."""

from __future__ import annotations

import threading
import time

from pipeline.core.messages import Feed, FetchReport, Response
from pipeline.core.rules import Rules
from pipeline.core.secrets import Secrets
from pipeline.steps.fetch.fetcher import Fetcher
from pipeline.steps.fetch.transport import Transport
from pipeline.steps.heartbeat import Heartbeat

#: Results wait this long for company, unless the loop has nothing more to start.
_LINGER = 0.1
_FULL_REPLIES, _FULL_BYTES = 500, 16 << 20
#: Nothing starts while this much waits to be drained.
_MAX_BYTES = 4 * _FULL_BYTES


def _transport(rules: Rules, secrets: Secrets) -> Transport:
    if rules.settings.transport == "requests":
        from pipeline.steps.fetch.sessions import RequestsTransport

        return RequestsTransport(rules.settings, secrets)
    from pipeline.steps.fetch.curl import CurlTransport

    return CurlTransport(rules.settings)


class FetchLoop:
    def __init__(self, rules: Rules, secrets: Secrets, heartbeat: Heartbeat) -> None:
        self._heartbeat = heartbeat
        self._transport = _transport(rules, secrets)
        self._fetcher = Fetcher(rules, secrets, time.monotonic)
        self._changed = threading.Condition()  # guards the fetcher and all below
        self._news_since: float | None = None
        self._ripe = False
        self._drains = 0
        self._fault: BaseException | None = None
        threading.Thread(target=self._run, name="wavecrawl-fetch", daemon=True).start()

    def exchange(self, feed: Feed, patience: float) -> tuple[FetchReport, list[Response]]:
        """Feed the loop, then wait for news, or until another exchange takes over the wait."""
        with self._changed:
            self._fetcher.feed(feed)
            self._drains = turn = self._drains + 1
            self._changed.notify_all()
            self._transport.wake()
            self._changed.wait_for(lambda: self._ripe or self._drains != turn, patience)
            if self._fault:
                raise self._fault
            if self._drains != turn:
                return FetchReport(), []
            self._ripe, self._news_since = False, None
            taken = self._fetcher.take()
            if taken[0].pieces:  # downloads may be paused for want of room
                self._transport.wake()
            return taken

    def wake(self) -> None:
        self._transport.wake()

    def _run(self) -> None:
        try:
            wait = 0.0
            while not self._heartbeat.ended:
                ended = self._transport.poll(wait)
                with self._changed:
                    for transfer in ended:
                        self._fetcher.ended(transfer)
                    wait = min(self._start_transfers(), self._announce())
        except BaseException as fault:  # a panic in an extension module is no Exception
            self._fault = fault
        finally:
            self._transport.close()
            with self._changed:
                self._ripe = True
                self._changed.notify_all()

    def _start_transfers(self) -> float:
        """Returns how long it is until the next one may start."""
        fetcher, schedule = self._fetcher, self._fetcher.schedule
        if self._heartbeat.is_fenced() or fetcher.report.size > _MAX_BYTES:
            return 1.0
        while len(schedule.active) < min(self._transport.capacity, fetcher.share):
            if not (transfer := fetcher.next_transfer()):
                return min(1.0, schedule.next_turn() - time.monotonic())
            self._transport.start(transfer)
        return 1.0

    def _announce(self) -> float:
        """Returns how long it is until the news that waits is ripe."""
        report, schedule, now = self._fetcher.report, self._fetcher.schedule, time.monotonic()
        if self._ripe or not (report.is_worth_sending() or self._fetcher.spool):
            return 1.0
        self._news_since = self._news_since or now
        due = self._news_since + _LINGER
        idle = not schedule.active and schedule.next_turn() > due
        full = len(report.fetched) >= _FULL_REPLIES or report.size >= _FULL_BYTES
        is_urgent = report.pauses or report.recalls
        if idle or full or self._fetcher.spool.is_ripe() or is_urgent or due <= now:
            self._ripe = True
            self._changed.notify_all()
        return due - now
