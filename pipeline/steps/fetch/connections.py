"""Connections for the requests transport that do what libcurl's do.

They refuse private addresses, send a URL as it is stored, pass over a malformed header line,
and can be cut from another thread. Each learns its transfer from the thread that uses it.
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

from pipeline.steps import addresses
from pipeline.steps.fetch.transport import Transfer

_HEAD_LINE = re.compile(rb"[\w!#$%&'*+.^`|~-]+:|[ \t]|\r?\n|\Z")
_BARE_RETURN = re.compile(rb"\r(?!\n)")
_MAX_BAD_LINES = 100


@dataclass(eq=False)
class Call:
    transfer: Transfer
    deadline: float
    direct: bool  # no proxy stands between
    sock: socket.socket | None = None

    def cut(self) -> None:
        if sock := self.sock:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)


class Current(threading.local):
    call: Call


current = Current()


class PrivateAddressError(Exception):
    """Not an OSError, so that urllib3 lets it through."""


class _Head:
    """Python takes a malformed header line for the end of the headers, so leave such lines out."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._expects_status = True

    def readline(self, most: int) -> Any:
        for _ in range(_MAX_BAD_LINES):
            line = self._stream.readline(most)
            if _HEAD_LINE.match(line) or (self._expects_status and line.startswith(b"HTTP/")):
                break
        is_cut = not (line.endswith(b"\n") or len(line) == most or self._expects_status)
        if is_cut and current.call.transfer.url.startswith("https:"):
            raise ConnectionError("the connection was closed in the middle of the headers")
        self._expects_status = line in (b"\r\n", b"\n")  # the head may have been an interim one
        return _BARE_RETURN.sub(b" ", line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Response(http.client.HTTPResponse):
    def begin(self) -> None:
        stream, self.fp = self.fp, _Head(self.fp)  # type: ignore[assignment]
        super().begin()
        self.fp = stream

    def _read_status(self) -> tuple[str, int, str]:
        """Python passes over 100 Continue, but would take 103 Early Hints for the response."""
        version, status, reason = super()._read_status()  # type: ignore[misc]
        return version, 100 if 101 < status < 200 else status, reason


class _Connection(urllib3.connection.HTTPConnection):
    response_class = _Response

    def _new_conn(self) -> socket.socket:
        call = current.call
        if not (call.direct and call.transfer.guarded):
            return super()._new_conn()  # type: ignore[misc, no-any-return]
        found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        fault: Exception = PrivateAddressError()
        for address in filter(addresses.is_public, (str(entry[4][0]) for entry in found)):
            try:
                return socket.create_connection((address, self.port), self.timeout)
            except OSError as error:
                fault = error
        raise fault

    def putrequest(self, method: str, url: str, *args: Any, **options: Any) -> None:
        stored = current.call.transfer.url
        exact = stored[stored.index("/", 8) :] if url.startswith("/") else stored
        # An adapter or an auth plug-in may have changed more than the spelling.
        same = _loosely(exact) == _loosely(url)
        super().putrequest(method, exact if same else url, *args, **options)

    def getresponse(self, **_: Any) -> Any:  # a refused `buffering` would mask later errors
        current.call.sock = self.sock
        if on_sending := current.call.transfer.on_sending:
            on_sending(time.monotonic())
        return super().getresponse()


def _loosely(target: str) -> str:
    unescaped = re.sub("%([0-9a-fA-F]{2})", lambda match: chr(int(match[1], 16)), target)
    return (unescaped if unescaped == target else _loosely(unescaped)).removesuffix("?")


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
    plain: Any = adapter.proxy_manager_for

    def proxy_manager_for(proxy: str, **options: Any) -> Any:
        manager = plain(proxy, **options)
        if not proxy.lower().startswith("socks"):  # those have connections of their own
            manager.pool_classes_by_scheme = pools
        return manager

    adapter.proxy_manager_for = proxy_manager_for  # type: ignore[method-assign]
