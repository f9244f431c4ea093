"""The default transport: libcurl's multi interface, with kept connections and HTTP/2.

libcurl refuses some responses that browsers read, such as one with a header line without a colon,
and has no option to accept them. An origin that sends one is fetched with requests from then on.
"""

from __future__ import annotations

import contextlib
import functools
import math
import resource
import selectors
import socket
import time
from typing import Any

import pycurl

from pipeline.core import urls
from pipeline.core.settings import Settings
from pipeline.steps.fetch.curl_handle import Handle
from pipeline.steps.fetch.transport import Transfer, Transport

_MALFORMED_RESPONSE = pycurl.E_FTP_WEIRD_SERVER_REPLY  # for HTTP too, in spite of its name
#: A multi handle resolves at most 20 names at once, and pycurl cannot raise that. So the hosts are
#: shared among several.
_MULTI_HANDLES = 8
_LONG_READ_SECONDS = 0.001
_MAX_BYTES_OF_A_POLL = 8 << 20
_EVENTS = {
    pycurl.POLL_IN: selectors.EVENT_READ,
    pycurl.POLL_OUT: selectors.EVENT_WRITE,
    pycurl.POLL_INOUT: selectors.EVENT_READ | selectors.EVENT_WRITE,
}


class CurlTransport:
    """Runs many transfers in the one thread that calls `poll`. See `Transport` for the contract.

    It keeps the deadlines itself, since libcurl's own would run on while a transfer is paused.
    """

    def __init__(self, settings: Settings) -> None:
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        spare = descriptors // 2 if 0 < descriptors < 8192 else 4096
        self.capacity = min(512, spare // 2)
        self._settings = settings
        self._idle: list[Handle] = []
        self._busy: dict[pycurl.Curl, Handle] = {}
        self._downloads: set[Handle] = set()
        self._undecided: set[Handle] = set()  # their bodies may yet be skipped
        self._lenient: Transport | None = None
        self._malformed_origins: set[str] = set()  # which `_lenient` fetches from
        self._timers: dict[pycurl.CurlMulti, float] = {}  # when each of libcurl's runs out
        self._next_deadline = math.inf  # no transfer's is earlier
        self._selector = selectors.DefaultSelector()
        self._watched: set[int] = set()  # the descriptors of libcurl's that the selector has
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_writer.setblocking(False)
        self._selector.register(self._wake_reader, selectors.EVENT_READ)
        self._multis = [self._new_multi(spare // _MULTI_HANDLES) for _ in range(_MULTI_HANDLES)]

    def start(self, transfer: Transfer) -> None:
        if self._lenient and urls.origin_of(transfer.url) in self._malformed_origins:
            self._lenient.start(transfer)
            return
        handle = self._idle.pop() if self._idle and not transfer.task else Handle(self._settings)
        if transfer.download:
            self._downloads.add(handle)
        else:
            transfer.deadline = time.monotonic() + transfer.timeout
            self._next_deadline = min(self._next_deadline, transfer.deadline)
            if transfer.skips_media:
                self._undecided.add(handle)
        handle.prepare(transfer)
        self._busy[handle.curl] = handle
        self._multi_of(transfer).add_handle(handle.curl)

    def poll(self, seconds: float) -> list[Transfer]:
        active = self._continue_downloads()
        due = min([self._next_deadline, *self._timers.values()])
        wait = 0 if active else max(0, min(seconds, due - time.monotonic()))
        active |= self._serve_sockets(wait)
        now = time.monotonic()
        for multi in [multi for multi, timer in self._timers.items() if timer <= now]:
            del self._timers[multi]
            multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
            active.add(multi)
        ended = self._lenient.poll(0) if self._lenient else []
        for multi in active:
            _, succeeded, failed = multi.info_read()
            ended += [self._end(curl, pycurl.E_OK, "") for curl in succeeded]
            ended += [self._end(*failure) for failure in failed]
        return ended + self._cut_media() + self._cut_overdue(now)

    def received(self, min_bytes: int) -> dict[Transfer, int]:
        sizes = self._lenient.received(min_bytes) if self._lenient else {}
        for handle in self._busy.values():
            if handle.body.tell() > min_bytes:
                sizes[handle.transfer] = handle.body.tell()
        return sizes

    def pause(self, transfer: Transfer) -> None:
        if handle := self._handle_of(transfer):
            _set_pause(handle, pycurl.PAUSE_RECV)
        elif self._lenient:
            self._lenient.pause(transfer)

    def resume(self, transfer: Transfer) -> None:
        if handle := self._handle_of(transfer):
            _set_pause(handle, pycurl.PAUSE_CONT)
            self._next_deadline = min(self._next_deadline, transfer.deadline)
            self._timers[self._multi_of(transfer)] = 0
        elif self._lenient:
            self._lenient.resume(transfer)

    def wake(self) -> None:
        with contextlib.suppress(OSError):  # it is full of wake-ups, or closed
            self._wake_writer.send(b"!")

    def close(self) -> None:
        if self._lenient:
            self._lenient.close()
        for curl, handle in self._busy.items():
            self._multi_of(handle.transfer).remove_handle(curl)
        for handle in (*self._idle, *self._busy.values()):
            handle.curl.close()
        for multi in self._multis:
            multi.close()
        for part in (self._selector, self._wake_reader, self._wake_writer):
            part.close()

    def _serve_sockets(self, wait: float) -> set[pycurl.CurlMulti]:
        """Serve the sockets that become ready, and return their multi handles.

        On a fast link, each may bring megabytes. The rest then wait until the throttle has looked.
        """
        active = set()
        max_bytes = math.inf
        for key, _ in self._selector.select(wait):
            if key.fileobj is self._wake_reader:
                self._wake_reader.recv(4096)
                continue
            began = time.monotonic()
            key.data.socket_action(key.fd, 0)
            active.add(key.data)
            if time.monotonic() - began > _LONG_READ_SECONDS:
                held = sum(handle.body.tell() for handle in self._busy.values())
                max_bytes = min(max_bytes, held + _MAX_BYTES_OF_A_POLL)
                if held > max_bytes:
                    break
        return active

    def _new_multi(self, max_connections: int) -> pycurl.CurlMulti:
        multi = pycurl.CurlMulti()
        multi.setopt(pycurl.M_MAXCONNECTS, max_connections)
        multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch)
        multi.setopt(pycurl.M_TIMERFUNCTION, functools.partial(self._set_timer, multi))
        return multi

    def _multi_of(self, transfer: Transfer) -> pycurl.CurlMulti:
        return self._multis[hash(urls.host_of(transfer.url)) % _MULTI_HANDLES]

    def _handle_of(self, transfer: Transfer) -> Handle | None:
        return next((each for each in self._busy.values() if each.transfer is transfer), None)

    def _continue_downloads(self) -> set[pycurl.CurlMulti]:
        """Resume the downloads that have room again, and return their multi handles."""
        multis = set()
        for handle in self._downloads:
            download = handle.transfer.download
            if handle.is_paused and download and download.spool.has_room():
                handle.is_paused = False
                _set_pause(handle, pycurl.PAUSE_CONT)
                multis.add(self._multi_of(handle.transfer))
        return multis

    def _cut_overdue(self, now: float) -> list[Transfer]:
        if now < self._next_deadline:
            return []
        overdue = [curl for curl, each in self._busy.items() if each.transfer.deadline <= now]
        cut = [self._end(curl, pycurl.E_OPERATION_TIMEDOUT, "") for curl in overdue]
        deadlines = (handle.transfer.deadline for handle in self._busy.values())
        self._next_deadline = min(deadlines, default=math.inf)
        return cut

    def _end(self, curl: pycurl.Curl, code: int, message: str) -> Transfer:
        handle = self._busy.pop(curl)
        self._multi_of(handle.transfer).remove_handle(curl)
        self._undecided.discard(handle)
        transfer = handle.complete(code, message)
        if code == _MALFORMED_RESPONSE and transfer.status and transfer.error:
            self._become_lenient(transfer)
        if transfer.task:
            self._downloads.discard(handle)
            curl.close()
        else:
            self._idle.append(handle)
        return transfer

    def _cut_media(self) -> list[Transfer]:
        """End the transfers whose bodies are not wanted.

        This is done between polls and not in a callback, so that no Python runs for each chunk.
        """
        cut = []
        for handle in list(self._undecided):
            wants_more = handle.wants_more()
            if wants_more:
                self._undecided.remove(handle)
            elif wants_more is False:
                cut.append(self._end(handle.curl, pycurl.E_FILESIZE_EXCEEDED, ""))
        return cut

    def _become_lenient(self, refused: Transfer) -> None:
        """Leave an origin to requests. The caller repeats the request, so that it is paced."""
        if self._lenient is None:
            from pipeline.steps.fetch.sessions import PlainRequestsTransport

            self._lenient = PlainRequestsTransport(self._settings, on_wake=self.wake)
        self._malformed_origins.add(urls.origin_of(refused.url))
        refused.status, refused.headers = None, {}  # half a head would be another response
        refused.needs_repeat = refused.method in ("GET", "HEAD")

    def _watch(self, what: int, descriptor: int, multi: Any, data: Any) -> None:
        """Watch a socket for the events that libcurl now asks for."""
        if descriptor in self._watched:
            self._watched.remove(descriptor)
            self._selector.unregister(descriptor)
        if what in _EVENTS:
            self._selector.register(descriptor, _EVENTS[what], multi)
            self._watched.add(descriptor)

    def _set_timer(self, multi: pycurl.CurlMulti, milliseconds: int) -> None:
        self._timers[multi] = (
            math.inf if milliseconds < 0 else time.monotonic() + milliseconds / 1000
        )


def _set_pause(handle: Handle, mask: int) -> None:
    with contextlib.suppress(pycurl.error):  # `info_read` reports the failure
        handle.curl.pause(mask)
