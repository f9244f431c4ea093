"""The default transport: libcurl's multi interface, with kept connections and HTTP/2."""

from __future__ import annotations

import contextlib
import io
import math
import resource
import selectors
import socket
import time
from typing import Any

import certifi
import pycurl

from pipeline.settings import Settings
from pipeline.steps import addresses
from pipeline.steps.fetch.transport import Transfer

_LASTING_FAULTS = {
    pycurl.E_UNSUPPORTED_PROTOCOL,
    pycurl.E_URL_MALFORMAT,
    pycurl.E_PEER_FAILED_VERIFICATION,
    pycurl.E_SSL_CACERT_BADFILE,
}
_EVENTS = {
    pycurl.POLL_IN: selectors.EVENT_READ,
    pycurl.POLL_OUT: selectors.EVENT_WRITE,
    pycurl.POLL_INOUT: selectors.EVENT_READ | selectors.EVENT_WRITE,
}


class _Handle:
    """An easy handle, reused from one plain transfer to the next."""

    def __init__(self, settings: Settings) -> None:
        self.curl = curl = pycurl.Curl()
        self.is_paused = False
        self._head: list[bytes] = []
        self._body = io.BytesIO()
        self._sent: dict[str, str] = {}
        self._opened = self._refused = False
        curl.setopt(pycurl.NOSIGNAL, 1)
        curl.setopt(pycurl.PROTOCOLS, pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS)
        curl.setopt(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_2TLS)
        curl.setopt(pycurl.PATH_AS_IS, 1)
        curl.setopt(pycurl.BUFFERSIZE, 1 << 18)
        curl.setopt(pycurl.TIMEOUT_MS, int(settings.timeout * 1000))
        curl.setopt(pycurl.CAINFO, settings.ca_file or certifi.where())
        # Both are set even when empty, or libcurl would take them from the environment.
        curl.setopt(pycurl.PROXY, settings.proxy or "")
        curl.setopt(pycurl.NOPROXY, "")
        if settings.proxy:
            curl.setopt(pycurl.PROXY_CAINFO, settings.ca_file or certifi.where())
        elif not settings.allow_private:
            curl.setopt(pycurl.OPENSOCKETFUNCTION, self._open_socket)
        curl.setopt(pycurl.HEADERFUNCTION, self._head.append)

    def prepare(self, transfer: Transfer) -> None:
        self.transfer, curl = transfer, self.curl
        self._opened = self._refused = False
        curl.setopt(pycurl.URL, transfer.url)
        if transfer.request_headers != self._sent:
            self._sent = transfer.request_headers
            curl.setopt(
                pycurl.HTTPHEADER, [f"{k}: {v}".encode("latin-1") for k, v in self._sent.items()]
            )
        # libcurl's own limit needs no Python for each chunk, but it keeps nothing of a long body.
        curl.setopt(pycurl.MAXFILESIZE_LARGE, transfer.most_bytes if transfer.job else 0)
        curl.setopt(pycurl.WRITEFUNCTION, self._body.write if transfer.job else self._keep_start)
        curl.setopt(pycurl.PREREQFUNCTION, self._sending if transfer.on_sending else None)
        if transfer.task:
            self._customise(transfer)

    def _customise(self, transfer: Transfer) -> None:
        curl = self.curl
        if transfer.method == "HEAD":
            curl.setopt(pycurl.NOBODY, 1)
            curl.setopt(pycurl.MAXFILESIZE_LARGE, 0)
        elif transfer.method != "GET" or transfer.payload:
            curl.setopt(pycurl.CUSTOMREQUEST, transfer.method)
            if transfer.payload or transfer.method in ("POST", "PUT", "PATCH"):
                curl.setopt(pycurl.POSTFIELDS, transfer.payload or b"")
        curl.setopt(pycurl.TIMEOUT_MS, 0 if transfer.download else int(transfer.timeout * 1000))
        if transfer.download:
            curl.setopt(pycurl.CONNECTTIMEOUT_MS, int(transfer.timeout * 1000))
            curl.setopt(pycurl.LOW_SPEED_LIMIT, 1)
            curl.setopt(pycurl.LOW_SPEED_TIME, math.ceil(transfer.timeout))
            curl.setopt(pycurl.MAXFILESIZE_LARGE, 0)
            curl.setopt(pycurl.WRITEFUNCTION, self._stream)

    def _stream(self, chunk: bytes) -> int:
        download = self.transfer.download
        assert download
        if download.is_wanted is None:  # pycurl answers no question from within a callback
            status = [line for line in self._head if line.startswith(b"HTTP/")][-1].split()[1]
            download.begin(int(status), dict(_header_pairs(self._head)))
        if not download.is_wanted:
            return 0 if download.fault else self._keep_start(chunk)
        if not download.spool.has_room():
            self.is_paused = True
            return pycurl.WRITEFUNC_PAUSE
        download.write(chunk)
        return len(chunk)

    def complete(self, code: int, message: str) -> Transfer:
        transfer = self.transfer
        transfer.status = self.curl.getinfo(pycurl.RESPONSE_CODE) or None
        transfer.take_headers(_header_pairs(self._head))
        transfer.body, self._body = self._body.getvalue(), io.BytesIO()
        self._head.clear()
        del self.transfer
        if (download := transfer.download) and download.is_wanted is None and transfer.status:
            download.begin(transfer.status, transfer.headers)  # no byte of a body has come
        if code == pycurl.E_FILESIZE_EXCEEDED or transfer.too_large:
            transfer.too_large = True
        elif code and self._refused and not self._opened:
            transfer.refused = True
        elif code == pycurl.E_OPERATION_TIMEDOUT:
            transfer.time_out()
        elif code:
            transfer.fail(message or f"curl error {code}", transient=code not in _LASTING_FAULTS)
        return transfer

    def _sending(self, *ends: object) -> int:
        assert self.transfer.on_sending
        self.transfer.on_sending(time.monotonic())
        return pycurl.PREREQFUNC_OK

    def _keep_start(self, chunk: bytes) -> int:
        self._body.write(chunk)
        self.transfer.too_large = self._body.tell() > self.transfer.most_bytes
        return 0 if self.transfer.too_large else len(chunk)

    def _open_socket(self, purpose: int, address: Any) -> socket.socket | int:
        if self.transfer.guarded and not addresses.is_public(address.addr[0]):
            self._refused = True
            return pycurl.SOCKET_BAD
        self._opened = True
        return socket.socket(address.family, address.socktype, address.protocol)


def _header_pairs(lines: list[bytes]) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    for line in map(bytes.decode, lines, ["latin-1"] * len(lines)):
        name, colon, value = line.partition(":")
        if line.startswith("HTTP/"):  # what came before was an interim reply
            pairs = []
        elif line[0] in " \t" and pairs:
            pairs[-1] = pairs[-1][0], f"{pairs[-1][1]} {line.strip()}"
        elif colon and " " not in (name := name.rstrip()):
            pairs.append((name.lower(), value.strip(" \t\r\n")))
    return pairs


class CurlTransport:
    def __init__(self, settings: Settings) -> None:
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        spare = descriptors // 2 if 0 < descriptors < 8192 else 4096
        self.capacity = min(512, spare // 2)
        self._settings = settings
        self._idle: list[_Handle] = []
        self._busy: dict[pycurl.Curl, _Handle] = {}
        self._downloads: set[_Handle] = set()
        self._due = math.inf
        self._selector = selectors.DefaultSelector()
        self._bell, self._button = socket.socketpair()
        self._button.setblocking(False)
        self._selector.register(self._bell, selectors.EVENT_READ)
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, spare)
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch)
        self._multi.setopt(pycurl.M_TIMERFUNCTION, self._set_timer)

    def start(self, transfer: Transfer) -> None:
        handle = self._idle.pop() if self._idle and not transfer.task else _Handle(self._settings)
        if transfer.download:
            self._downloads.add(handle)
        handle.prepare(transfer)
        self._busy[handle.curl] = handle
        self._multi.add_handle(handle.curl)

    def poll(self, seconds: float) -> list[Transfer]:
        multi = self._multi
        for handle in self._downloads:
            download = handle.transfer.download
            if handle.is_paused and download and download.spool.has_room():
                handle.is_paused, seconds = False, 0
                with contextlib.suppress(pycurl.error):  # its end is told below
                    handle.curl.pause(pycurl.PAUSE_CONT)
        for key, _ in self._selector.select(max(0, min(seconds, self._due - time.monotonic()))):
            if key.fileobj is self._bell:
                self._bell.recv(4096)
            else:
                multi.socket_action(key.fd, 0)
        if self._due <= time.monotonic():
            self._due = math.inf
            multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
        _, good, bad = multi.info_read()
        ended = []
        for curl, code, message in [*((curl, 0, "") for curl in good), *bad]:
            multi.remove_handle(curl)
            ended.append((handle := self._busy.pop(curl)).complete(code, message))
            if ended[-1].task:
                self._downloads.discard(handle)
                curl.close()
            else:
                self._idle.append(handle)
        return ended

    def wake(self) -> None:
        with contextlib.suppress(OSError):  # already rung, or closed
            self._button.send(b"!")

    def close(self) -> None:
        for curl in self._busy:
            self._multi.remove_handle(curl)
        for handle in (*self._idle, *self._busy.values()):
            handle.curl.close()
        for part in (self._multi, self._selector, self._bell, self._button):
            part.close()

    def _watch(self, what: int, descriptor: int, multi: Any, data: Any) -> None:
        with contextlib.suppress(KeyError):
            self._selector.unregister(descriptor)
        if what in _EVENTS:
            self._selector.register(descriptor, _EVENTS[what])

    def _set_timer(self, milliseconds: int) -> None:
        self._due = math.inf if milliseconds < 0 else time.monotonic() + milliseconds / 1000
