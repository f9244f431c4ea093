"""The requests transport, which runs each transfer in a thread of its own.

It exists for `session=`, and for the servers whose responses libcurl refuses. It relies on two
undocumented names, `Session.get_redirect_target` and urllib3's `enforce_content_length`; the
comments there say why, and tests/steps/fetch/test_library_hooks.py tests both.
"""

from __future__ import annotations

import dataclasses
import math
import pickle
import queue
import re
import threading
import time
from collections.abc import Callable
from http.cookiejar import DefaultCookiePolicy
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from pipeline.core import urls
from pipeline.core.errors import root_cause
from pipeline.core.secrets import Secrets
from pipeline.core.settings import Settings
from pipeline.steps import addresses
from pipeline.steps.fetch import connections
from pipeline.steps.fetch.connections import Call
from pipeline.steps.fetch.downloads import Download
from pipeline.steps.fetch.transport import Transfer

_CHUNK_BYTES = 1 << 16
_REPORTED_BYTES = 1 << 19  # the fetch loop is woken each time a body has grown by this much
_PAUSED_SECONDS = 0.02  # between two looks at whether a pause is over
#: The words of urllib3 and PySocks for a proxy that cannot be reached, or that refuses us.
_PROXY_FAULT = re.compile(
    r"connect to proxy\W+NewConnectionError|Tunnel connection failed: 40[17]|SOCKS5 authentication"
    r"|SOCKS.*Failed to establish a new connection: \[Errno"
)


class PlainRequestsTransport:
    """Fetches with a session of its own, which holds no secret.

    `on_wake` is called, from any thread, whenever `poll` has something to do.
    """

    capacity = 128

    def __init__(self, settings: Settings, on_wake: Callable[[], None] = lambda: None) -> None:
        self._settings = settings
        self._on_wake = on_wake
        session = requests.Session()
        session.trust_env = False
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(self.capacity, settings.per_host))
        self._own_session = self._configure(session)
        self._calls: dict[Call, None] = {}  # those in flight
        self._ended: queue.SimpleQueue[Call | None] = queue.SimpleQueue()

    def start(self, transfer: Transfer) -> None:
        transfer.deadline = math.inf if transfer.download else time.monotonic() + transfer.timeout
        call = Call(transfer, is_direct=not transfer.proxy)
        self._calls[call] = None
        threading.Thread(target=self._run, args=(call,), daemon=True).start()

    def poll(self, seconds: float) -> list[Transfer]:
        ended = []
        try:
            deadlines = (call.transfer.deadline for call in self._calls)
            wait = min(seconds, min(deadlines, default=math.inf) - time.monotonic())
            while True:
                call = self._ended.get(timeout=max(wait, 0))
                wait = 0
                if call in self._calls:  # or it is a wake-up, or has timed out before
                    del self._calls[call]
                    ended.append(call.transfer)
        except queue.Empty:
            pass
        # The timeout of requests is for each read, so the total deadline is kept here.
        for call in [call for call in self._calls if call.transfer.deadline <= time.monotonic()]:
            del self._calls[call]
            transfer = call.transfer
            ended.append(transfer)
            # The thread may go on for a moment, so it gets a copy to write to.
            call.transfer = dataclasses.replace(transfer, headers={}, set_cookies=[])
            call.cut()
            transfer.time_out()
        return ended

    def received(self, min_bytes: int) -> dict[Transfer, int]:
        return {call.transfer: call.received for call in self._calls if call.received > min_bytes}

    def pause(self, transfer: Transfer) -> None:
        self._call_of(transfer).is_paused = True

    def resume(self, transfer: Transfer) -> None:
        self._call_of(transfer).is_paused = False

    def wake(self) -> None:
        self._ended.put(None)
        self._on_wake()

    def close(self) -> None:
        calls = self._calls
        self._calls = {}
        for call in calls:
            call.cut()
        self._own_session.close()

    def _call_of(self, transfer: Transfer) -> Call:
        return next(call for call in self._calls if call.transfer is transfer)

    def _session_for(self, url: str) -> requests.Session:
        return self._own_session

    def _configure(self, session: requests.Session) -> requests.Session:
        """Make a session keep to the crawl's settings, and return it."""
        # Cookies are kept by site in the fetch loop, so the session's jar must accept none.
        session.cookies = requests.cookies.RequestsCookieJar(
            DefaultCookiePolicy(allowed_domains=[])
        )
        session.headers.pop("Cookie", None)
        # Even when it follows no redirect, requests would read the body of one without any limit.
        session.get_redirect_target = lambda resp: None  # type: ignore[method-assign]
        ca_file = self._settings.ca_file
        if ca_file and session.verify is True:
            session.verify = ca_file
        for adapter in session.adapters.values():
            if isinstance(adapter, HTTPAdapter):
                connections.install(adapter)
        return session

    def _run(self, call: Call) -> None:
        connections.current.call = call
        try:
            self._request(call)
        except addresses.PrivateAddressError:
            call.transfer.refused = True
        except Exception as error:  # the user's adapters and plug-ins may raise anything
            cause = root_cause(error)
            call.transfer.is_proxy_broken = bool(
                call.transfer.proxy and _PROXY_FAULT.search(str(error))
            )
            if isinstance(cause, TimeoutError):
                call.transfer.time_out()
            else:
                # A ValueError means a bad URL or certificate, but after the head a broken chunk.
                is_permanent = isinstance(cause, ValueError) and call.transfer.status is None
                call.transfer.fail(f"{type(cause).__name__}: {cause}", transient=not is_permanent)
        finally:
            call.sock = None
            self._ended.put(call)
            self._on_wake()

    def _request(self, call: Call) -> None:
        asked = call.transfer  # at its deadline, `call` gets a copy in its place
        timeout = asked.timeout
        session = self._session_for(asked.url)
        request = session.prepare_request(
            requests.Request(asked.method, asked.url, asked.request_headers, data=asked.payload)
        )
        proxies = dict.fromkeys(("http", "https"), asked.proxy) if asked.proxy else session.proxies
        with session.send(
            request, stream=True, allow_redirects=False, timeout=timeout, proxies=proxies
        ) as response:
            raw = response.raw
            call.transfer.status = response.status_code
            pairs = getattr(raw, "headers", response.headers).items()
            call.transfer.take_headers((name.lower(), value.strip(" \t")) for name, value in pairs)
            # urllib3 1.x would decompress without a limit, and accept a body that is cut short.
            raw.decode_content = False
            raw.enforce_content_length = True
            if asked.download and asked.download.begin(response.status_code, asked.headers):
                self._stream(call, raw, asked.download)
            else:
                self._read_body(call, raw)

    def _read_body(self, call: Call, raw: Any) -> None:
        """Read a body up to one byte past its limit."""
        body = bytearray()
        limit = call.transfer.body_limit()
        is_announced_too_long = call.transfer.job and call.transfer.announces_more_than(limit)
        while not is_announced_too_long and len(body) <= limit:
            chunk = raw.read(min(_CHUNK_BYTES, limit + 1 - len(body)))
            if not chunk:
                break
            if not body:
                limit = call.transfer.body_limit(chunk)
            body += chunk
            self._note_progress(call, len(body))
        call.transfer.body = bytes(body)
        if is_announced_too_long or len(body) > limit:
            call.transfer.exceed_limit()

    def _note_progress(self, call: Call, received: int) -> None:
        """Let the fetch loop see a body grow, and wait for as long as it has paused that."""
        if received // _REPORTED_BYTES > call.received // _REPORTED_BYTES:
            self.wake()
        call.received = received
        while call.is_paused and call in self._calls:
            time.sleep(_PAUSED_SECONDS)

    def _stream(self, call: Call, raw: Any, download: Download) -> None:
        """Pass a download's body to the spool, as fast as that is drained."""
        while call in self._calls:
            if download.spool.has_room(patience=1):
                chunk = raw.read(_CHUNK_BYTES)
                if not chunk:
                    return
                download.write(chunk)
                self.wake()


class RequestsTransport(PlainRequestsTransport):
    """Fetches from the seeds' origins with the user's session, if there is one."""

    def __init__(self, settings: Settings, secrets: Secrets) -> None:
        super().__init__(settings)
        self._user_session = self._own_session
        if secrets.session:
            self._user_session = self._configure(pickle.loads(secrets.session))
        self._user_origins = secrets.session_origins

    def close(self) -> None:
        super().close()
        self._user_session.close()

    def _session_for(self, url: str) -> requests.Session:
        return (
            self._user_session if urls.origin_of(url) in self._user_origins else self._own_session
        )
