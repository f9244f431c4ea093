"""The default transport: libcurl's multi interface, with kept connections and HTTP/2.

libcurl refuses some replies that browsers read, such as one with a header line without a colon,
and has no option to accept them. An origin that sends one is fetched with requests from then on.
"""

from __future__ import annotations

import contextlib
import io
import math
import re
import resource
import selectors
import socket
import time
from typing import Any

import certifi
import pycurl

from pipeline import urls
from pipeline.settings import Settings
from pipeline.steps import addresses
from pipeline.steps.fetch.transport import Transfer, Transport

_LASTING_FAULTS = {
    pycurl.E_UNSUPPORTED_PROTOCOL,
    pycurl.E_URL_MALFORMAT,
    pycurl.E_PEER_FAILED_VERIFICATION,
    pycurl.E_SSL_CACERT_BADFILE,
}
_MALFORMED_REPLY = pycurl.E_FTP_WEIRD_SERVER_REPLY  # for HTTP too, in spite of its name
#: The words of libcurl's versions for a TLS connection that was closed without close_notify.
_ABRUPT_CLOSE = re.compile("unexpected (tls )?eof|closed abruptly", re.IGNORECASE)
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
        self._limit: int | None = None  # of the body; None until the headers have been taken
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
        self._limit = None
        self._opened = self._refused = False
        curl.setopt(pycurl.URL, transfer.url)
        if transfer.request_headers != self._sent:
            self._sent = transfer.request_headers
            curl.setopt(
                pycurl.HTTPHEADER, [f"{k}: {v}".encode("latin-1") for k, v in self._sent.items()]
            )
        # libcurl's own limit needs no Python for each chunk, but it keeps nothing of a long body.
        curl.setopt(pycurl.MAXFILESIZE_LARGE, transfer.most_bytes if transfer.job else 0)
        is_watched = transfer.skips_media or not transfer.job
        curl.setopt(pycurl.WRITEFUNCTION, self._keep_start if is_watched else self._body.write)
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
        if download.is_wanted is None:
            download.begin(self._status(), dict(_header_pairs(self._head)))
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
        if self._limit is None:
            transfer.take_headers(_header_pairs(self._head))
        if code == pycurl.E_RECV_ERROR and _ABRUPT_CLOSE.search(message) and self._ends_at_close():
            code = pycurl.E_OK
        if code == pycurl.E_FILESIZE_EXCEEDED or (code and self._announces_media()):
            transfer.too_large = True
        transfer.body, self._body = self._body.getvalue(), io.BytesIO()
        self._head.clear()
        del self.transfer
        if (download := transfer.download) and download.is_wanted is None and transfer.status:
            download.begin(transfer.status, transfer.headers)  # no byte of a body has come
        if transfer.too_large:
            transfer.exceed_limit()
        elif code and self._refused and not self._opened:
            transfer.refused = True
        elif code == pycurl.E_OPERATION_TIMEDOUT:
            transfer.time_out()
        elif code:
            transfer.fail(message or f"curl error {code}", transient=code not in _LASTING_FAULTS)
        return transfer

    def _status(self) -> int:
        """Read the status from the head, since pycurl answers no question within a callback."""
        return int([line for line in self._head if line.startswith(b"HTTP/")][-1].split()[1][:3])

    def _has_whole_head(self) -> bool:
        return (self.transfer.status or 0) >= 200 and not self._head[-1].strip()

    def _ends_at_close(self) -> bool:
        """Return whether nothing but the end of the connection marks the end of this body."""
        headers = self.transfer.headers
        is_chunked = "chunked" in headers.get("transfer-encoding", "").lower()
        is_http2 = self.curl.getinfo(pycurl.INFO_HTTP_VERSION) == pycurl.CURL_HTTP_VERSION_2_0
        has_framing = is_http2 or is_chunked or "content-length" in headers
        return self._has_whole_head() and not has_framing

    def _announces_media(self) -> bool:
        """Return whether the headers alone show that the body is to be skipped."""
        transfer = self.transfer
        if not (transfer.skips_media and self._has_whole_head()):
            return False
        return transfer.announces_more_than(transfer.body_limit())

    def _sending(self, *ends: object) -> int:
        assert self.transfer.on_sending
        self.transfer.on_sending(time.monotonic())
        return pycurl.PREREQFUNC_OK

    def _keep_start(self, chunk: bytes) -> int:
        """Keep a chunk, and stop the transfer once the body is known to be past its limit."""
        transfer = self.transfer
        if self._limit is None:
            transfer.status = self._status()
            transfer.take_headers(_header_pairs(self._head))
            self._limit = transfer.body_limit(chunk)
            if self._limit < transfer.most_bytes and transfer.announces_more_than(self._limit):
                self._limit = 0
        self._body.write(chunk)
        transfer.too_large = self._body.tell() > self._limit
        return 0 if transfer.too_large else len(chunk)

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
        self._lenient: Transport | None = None
        self._malformed_origins: set[str] = set()  # which `_lenient` fetches from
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
        if self._lenient and urls.origin_of(transfer.url) in self._malformed_origins:
            return self._lenient.start(transfer)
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
        ended = self._lenient.poll(0) if self._lenient else []
        for curl, code, message in [*((curl, 0, "") for curl in good), *bad]:
            multi.remove_handle(curl)
            ended.append((handle := self._busy.pop(curl)).complete(code, message))
            if code == _MALFORMED_REPLY and ended[-1].status and ended[-1].error:
                self._become_lenient(ended[-1])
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
        if self._lenient:
            self._lenient.close()
        for curl in self._busy:
            self._multi.remove_handle(curl)
        for handle in (*self._idle, *self._busy.values()):
            handle.curl.close()
        for part in (self._multi, self._selector, self._bell, self._button):
            part.close()

    def _become_lenient(self, refused: Transfer) -> None:
        """Leave an origin to requests. The caller repeats the request, so that it is paced."""
        if self._lenient is None:
            from pipeline.steps.fetch.sessions import PlainRequestsTransport

            self._lenient = PlainRequestsTransport(self._settings, on_news=self.wake)
        self._malformed_origins.add(urls.origin_of(refused.url))
        refused.status, refused.headers = None, {}  # half a head would be another reply
        refused.needs_repeat = refused.method in ("GET", "HEAD")

    def _watch(self, what: int, descriptor: int, multi: Any, data: Any) -> None:
        with contextlib.suppress(KeyError):
            self._selector.unregister(descriptor)
        if what in _EVENTS:
            self._selector.register(descriptor, _EVENTS[what])

    def _set_timer(self, milliseconds: int) -> None:
        self._due = math.inf if milliseconds < 0 else time.monotonic() + milliseconds / 1000
