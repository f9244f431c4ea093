"""Connections for the requests transport that do what libcurl's do.

They refuse private addresses, send a URL as it is stored, pass over a malformed header line,
and can be cut from another thread. Each learns its transfer from the thread that uses it.

Neither urllib3 nor `http.client` has a documented way to do these things, so this module relies on
the names below. tests/steps/fetch/test_library_hooks.py fails if one of them loses its effect.

- urllib3's `HTTPConnection._new_conn` is the only step between resolving a name and TLS.
- Its `pool_classes_by_scheme` and `ConnectionCls` make an adapter, also a user's, use our classes.
- `response_class`, `begin` and `fp` of `http.client` let us mend a head before Python parses it.
"""

from __future__ import annotations

import contextlib
import http.client
import re
import socket
import ssl
import threading
import time
from dataclasses import dataclass
from typing import Any

import urllib3
from requests.adapters import HTTPAdapter
from urllib3.util.ssl_ import create_urllib3_context

from pipeline.core import urls
from pipeline.steps import addresses
from pipeline.steps.fetch.transport import Transfer

#: A header, its continuation, the empty line after the last one, or the end of the stream.
_HEAD_LINE = re.compile(rb"[\w!#$%&'*+.^`|~-]+:|[ \t]|\r?\n|\Z")
#: The start of a status line from 102 to 199.
_INTERIM_STATUS = re.compile(rb"\A(HTTP/\S*\s+)1(?!0[01])\d\d(?=\s)")
_BARE_RETURN = re.compile(rb"\r(?!\n)")
_ESCAPE = re.compile("%([0-9a-fA-F]{2})")
_MAX_BAD_LINES = 100


@dataclass(eq=False)
class Call:
    """A transfer that one thread is carrying out, with the socket by which another can cut it."""

    transfer: Transfer
    is_direct: bool  # no proxy stands between
    sock: socket.socket | None = None
    received: int = 0  # bytes of the body
    is_paused: bool = False

    def cut(self) -> None:
        """Make the thread's read fail, if it has sent its request."""
        sock = self.sock  # the thread may clear it at any moment
        if sock:
            with contextlib.suppress(OSError):
                # An SSLSocket's own `shutdown` would take the TLS state away under the reader.
                socket.socket.shutdown(sock, socket.SHUT_RDWR)


class _Current(threading.local):
    call: Call


#: A thread puts its call here before it sends, since requests passes nothing on to a connection.
current = _Current()


class _HeadReader:
    """Wraps a response's stream while its head is read, and mends what Python would misread.

    Python takes a malformed header line for the end of the headers. It passes over 100 Continue,
    but would take any other interim response, such as 103 Early Hints, for the final one.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._expects_status = True

    def readline(self, max_length: int) -> bytes:
        for _ in range(_MAX_BAD_LINES):
            line: bytes = self._stream.readline(max_length)
            if _HEAD_LINE.match(line) or (self._expects_status and line.startswith(b"HTTP/")):
                break
        is_cut = not (line.endswith(b"\n") or len(line) == max_length or self._expects_status)
        if is_cut and current.call.transfer.url.startswith("https:"):
            raise ConnectionError("the connection was closed in the middle of the headers")
        if self._expects_status:
            line = _INTERIM_STATUS.sub(rb"\g<1>100", line)
        self._expects_status = line in (b"\r\n", b"\n")  # the head may have been an interim one
        return _BARE_RETURN.sub(b" ", line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Response(http.client.HTTPResponse):
    def begin(self) -> None:
        stream = self.fp
        self.fp = _HeadReader(stream)  # type: ignore[assignment]
        super().begin()
        self.fp = stream


class _Connection(urllib3.connection.HTTPConnection):
    response_class = _Response

    def _new_conn(self) -> socket.socket:
        """Open the socket through the address guard. The module's docstring says why here."""
        call = current.call
        if call.is_direct and call.transfer.guarded:
            return addresses.connect(self.host, self.port, guarded=True, timeout=self.timeout)
        return super()._new_conn()  # type: ignore[misc, no-any-return]

    def putrequest(self, method: str, url: str, *args: Any, **options: Any) -> None:
        """Send the URL as it is stored, and not as requests has spelled it anew."""
        stored = current.call.transfer.url
        # A proxy gets the whole URL, and a server only what follows the origin.
        exact = stored.removeprefix(urls.origin_of(stored)) if url.startswith("/") else stored
        # An adapter or an auth plug-in may have changed more than the spelling.
        is_same = _unescaped(exact) == _unescaped(url)
        super().putrequest(method, exact if is_same else url, *args, **options)

    def getresponse(self, **_: Any) -> Any:
        """Note that the request has gone out, and wait for its response.

        urllib3 first tries Python 2's option `buffering`. If that were refused, the TypeError
        would become the root cause of every later error.
        """
        call = current.call
        call.sock = self.sock
        if call.transfer.on_sending:
            call.transfer.on_sending(time.monotonic())
        return super().getresponse()


def _unescaped(target: str) -> str:
    """Return what all spellings of a request's target share: no escapes, and no empty query."""
    plainer = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), target)
    if plainer != target:
        plainer = _unescaped(plainer)
    return plainer.removesuffix("?")


class _SecureConnection(_Connection, urllib3.connection.HTTPSConnection):
    ssl_context: ssl.SSLContext | None
    ssl_version: int | None
    ca_certs: str | None

    def connect(self) -> None:
        """Trust any certificate in --ca-file, as libcurl does, even one that is not a root."""
        if self.ssl_context is None and self.ca_certs and not self.ssl_version:
            self.ssl_context = create_urllib3_context()  # type: ignore[no-untyped-call]
            self.ssl_context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        super().connect()  # type: ignore[no-untyped-call]


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection


class _SecurePool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _SecureConnection


def install(adapter: HTTPAdapter) -> None:
    """Make an adapter, ours or the user's, open these connections."""
    pools = {"http": _Pool, "https": _SecurePool}
    adapter.poolmanager.pool_classes_by_scheme = pools
    original: Any = adapter.proxy_manager_for

    def proxy_manager_for(proxy: str, **options: Any) -> Any:
        manager = original(proxy, **options)
        if not proxy.lower().startswith("socks"):  # those have connections of their own
            manager.pool_classes_by_scheme = pools
        return manager

    adapter.proxy_manager_for = proxy_manager_for  # type: ignore[method-assign]
