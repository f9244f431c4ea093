"""Carry out one transfer at a time on an easy handle of libcurl's. curl.py runs many of these."""

from __future__ import annotations

import io
import math
import re
import socket
import time
from typing import Any

import certifi
import pycurl

from pipeline.core import limits
from pipeline.core.settings import Settings
from pipeline.steps import addresses
from pipeline.steps.fetch.content_types import SNIFFED_BYTES
from pipeline.steps.fetch.transport import Transfer

_PERMANENT_ERRORS = {
    pycurl.E_UNSUPPORTED_PROTOCOL,
    pycurl.E_URL_MALFORMAT,
    pycurl.E_PEER_FAILED_VERIFICATION,
    pycurl.E_SSL_CACERT_BADFILE,
}
#: The words of libcurl's versions for a TLS connection that was closed without close_notify.
_ABRUPT_CLOSE = re.compile("unexpected (tls )?eof|closed abruptly", re.IGNORECASE)
_SOCKS_REFUSAL = re.compile("rejected by the SOCKS|authentication method", re.IGNORECASE)


class Handle:
    """An easy handle of libcurl's, which is reused from one plain transfer to the next."""

    def __init__(self, settings: Settings) -> None:
        self.curl = curl = pycurl.Curl()
        self.is_paused = False
        self._head: list[bytes] = []
        self.body = io.BytesIO()
        self._has_taken_head = False
        self._request_headers: dict[str, str] = {}  # as libcurl has them
        self._has_opened_socket = False
        self._has_refused_address = False
        curl.setopt(pycurl.NOSIGNAL, 1)
        curl.setopt(pycurl.PROTOCOLS, pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS)
        curl.setopt(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_2TLS)
        curl.setopt(pycurl.PATH_AS_IS, 1)
        curl.setopt(pycurl.BUFFERSIZE, 1 << 18)
        curl.setopt(pycurl.CAINFO, settings.ca_file or certifi.where())
        # Both are set even when empty, or libcurl would take them from the environment.
        curl.setopt(pycurl.PROXY, "")
        curl.setopt(pycurl.NOPROXY, "")
        if settings.proxy:
            curl.setopt(pycurl.PROXY_CAINFO, settings.ca_file or certifi.where())
        elif not settings.allow_private:
            curl.setopt(pycurl.OPENSOCKETFUNCTION, self._open_socket)
        curl.setopt(pycurl.HEADERFUNCTION, self._head.append)

    def prepare(self, transfer: Transfer) -> None:
        """Set the handle up for its next transfer."""
        self.transfer = transfer
        self._has_taken_head = False
        self._has_opened_socket = False
        self._has_refused_address = False
        curl = self.curl
        curl.setopt(pycurl.URL, transfer.url)
        if transfer.proxy:
            curl.setopt(pycurl.PROXY, transfer.proxy)
        headers = transfer.request_headers
        if headers != self._request_headers:
            self._request_headers = headers
            lines = [f"{name}: {value}".encode("latin-1") for name, value in headers.items()]
            curl.setopt(pycurl.HTTPHEADER, lines)
        # libcurl's own limit needs no Python for each chunk, but it keeps nothing of a long body.
        curl.setopt(pycurl.MAXFILESIZE_LARGE, transfer.max_bytes if transfer.job else 0)
        curl.setopt(pycurl.WRITEFUNCTION, self.body.write if transfer.job else self._keep_start)
        curl.setopt(pycurl.PREREQFUNCTION, self._sending if transfer.on_sending else None)
        if transfer.task:
            self._customise(transfer)

    def _customise(self, transfer: Transfer) -> None:
        """Apply a task's own method, body or download. Such a handle is not reused."""
        curl = self.curl
        if transfer.method == "HEAD":
            curl.setopt(pycurl.NOBODY, 1)
            curl.setopt(pycurl.MAXFILESIZE_LARGE, 0)
        elif transfer.method != "GET" or transfer.payload:
            curl.setopt(pycurl.CUSTOMREQUEST, transfer.method)
            if transfer.payload or transfer.method in ("POST", "PUT", "PATCH"):
                curl.setopt(pycurl.POSTFIELDS, transfer.payload or b"")
        if transfer.download:
            curl.setopt(pycurl.CONNECTTIMEOUT_MS, int(transfer.timeout * 1000))
            curl.setopt(pycurl.LOW_SPEED_LIMIT, 1)
            curl.setopt(pycurl.LOW_SPEED_TIME, math.ceil(transfer.timeout))
            curl.setopt(pycurl.MAXFILESIZE_LARGE, 0)
            curl.setopt(pycurl.WRITEFUNCTION, self._stream)

    def _stream(self, chunk: bytes) -> int:
        """Pass a chunk of a download to the spool. Returning 0 makes libcurl abort."""
        download = self.transfer.download
        assert download
        if download.is_wanted is None:  # `getinfo` cannot be called from within a callback
            status = [line for line in self._head if line.startswith(b"HTTP/")][-1].split()[1]
            download.begin(int(status), dict(_header_pairs(self._head)))
        if not download.is_wanted:
            return 0 if download.error else self._keep_start(chunk)
        if not download.spool.has_room():
            self.is_paused = True
            return pycurl.WRITEFUNC_PAUSE
        download.write(chunk)
        return len(chunk)

    def wants_more(self) -> bool | None:
        """Return whether the rest of the body is wanted, or None if that is not yet known."""
        if not (self._has_taken_head or self._has_whole_head()):
            return None
        self._take_head()
        transfer = self.transfer
        size = self.body.tell()
        with self.body.getbuffer() as body:
            limit = transfer.body_limit(bytes(body[:SNIFFED_BYTES]))
        if size > limit or transfer.announces_more_than(limit):
            return False
        return True if size and limit == transfer.max_bytes else None

    def complete(self, code: int, message: str) -> Transfer:
        """Fill in the transfer from libcurl's result, and return it."""
        transfer = self.transfer
        self._take_head()
        if code == pycurl.E_RECV_ERROR and _ABRUPT_CLOSE.search(message) and self._ends_at_close():
            code = pycurl.E_OK
        may_be_long = bool(code) or self.body.tell() > limits.CHECKED_BYTES
        is_unwanted = transfer.skips_media and may_be_long and self.wants_more() is False
        transfer.too_large |= is_unwanted or code == pycurl.E_FILESIZE_EXCEEDED
        transfer.body = self.body.getvalue()
        self.body.close()  # libcurl holds it until the handle is used again
        self.body = io.BytesIO()
        self._head.clear()
        del self.transfer
        download = transfer.download
        if download and download.is_wanted is None and transfer.status:
            download.begin(transfer.status, transfer.headers)  # no byte of a body has come
        if transfer.too_large:
            transfer.exceed_limit()
        elif code and self._has_refused_address and not self._has_opened_socket:
            transfer.refused = True
        elif code == pycurl.E_OPERATION_TIMEDOUT:
            transfer.time_out()
        elif code:
            transfer.fail(message or f"curl error {code}", transient=code not in _PERMANENT_ERRORS)
        if code and transfer.proxy and not transfer.status:
            transfer.is_proxy_broken = self._blames_proxy(code, message)
        return transfer

    def _blames_proxy(self, code: int, message: str) -> bool:
        """Say whether a proxy could not be reached or has refused us, whatever the site is."""
        if tunnel_status := self.curl.getinfo(pycurl.HTTP_CONNECTCODE):
            return tunnel_status in (401, 407)  # Tinyproxy sends the first
        is_unreachable = code in (pycurl.E_COULDNT_RESOLVE_PROXY, pycurl.E_COULDNT_CONNECT)
        return is_unreachable or bool(_SOCKS_REFUSAL.search(message))

    def _has_whole_head(self) -> bool:
        if not self._head or self._head[-1].strip():
            return False
        status: int = self.curl.getinfo(pycurl.RESPONSE_CODE)
        return status >= 200  # or the head was an interim one, or a proxy's

    def _take_head(self) -> None:
        if not self._has_taken_head:
            self._has_taken_head = True
            self.transfer.status = self.curl.getinfo(pycurl.RESPONSE_CODE) or None
            self.transfer.take_headers(_header_pairs(self._head))

    def _ends_at_close(self) -> bool:
        """Return whether nothing but the end of the connection marks the end of this body."""
        headers = self.transfer.headers
        is_chunked = "chunked" in headers.get("transfer-encoding", "").lower()
        is_http2 = self.curl.getinfo(pycurl.INFO_HTTP_VERSION) == pycurl.CURL_HTTP_VERSION_2_0
        has_framing = is_http2 or is_chunked or "content-length" in headers
        return self._has_whole_head() and not has_framing

    def _sending(self, *ends: object) -> int:
        assert self.transfer.on_sending
        self.transfer.on_sending(time.monotonic())
        return pycurl.PREREQFUNC_OK

    def _keep_start(self, chunk: bytes) -> int:
        """Keep a chunk of the body, and make libcurl abort once that is past its limit."""
        self.body.write(chunk)
        self.transfer.too_large = self.body.tell() > self.transfer.max_bytes
        return 0 if self.transfer.too_large else len(chunk)

    def _open_socket(self, purpose: int, address: Any) -> socket.socket | int:
        """Apply the address guard to an address that libcurl has resolved."""
        if self.transfer.guarded and not addresses.is_public(address.addr[0]):
            self._has_refused_address = True
            return pycurl.SOCKET_BAD
        self._has_opened_socket = True
        return socket.socket(address.family, address.socktype, address.protocol)


def _header_pairs(lines: list[bytes]) -> list[tuple[str, str]]:
    """Return the headers of the last head in `lines`, with their names in lower case."""
    pairs: list[tuple[str, str]] = []
    for raw_line in lines:
        line = raw_line.decode("latin-1")
        name, colon, value = line.partition(":")
        name = name.rstrip()
        if line.startswith("HTTP/"):  # what came before was an interim response
            pairs = []
        elif line[0] in " \t" and pairs:  # it continues the line before
            name, value = pairs.pop()
            pairs.append((name, f"{value} {line.strip()}"))
        elif colon and " " not in name:
            pairs.append((name.lower(), value.strip(" \t\r\n")))
    return pairs
