"""The requests transport: a thread for each transfer, and the user's session for the seeds."""

from __future__ import annotations

import dataclasses
import math
import pickle
import queue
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
from pipeline.steps.fetch import connections
from pipeline.steps.fetch.connections import Call
from pipeline.steps.fetch.downloads import Download
from pipeline.steps.fetch.transport import Transfer


class PlainRequestsTransport:
    """Fetches with a session of its own. `on_news` is called when `poll` has something to do."""

    capacity = 128

    def __init__(self, settings: Settings, on_news: Callable[[], None] = lambda: None) -> None:
        self._settings = settings
        self._on_news = on_news
        plain = requests.Session()
        plain.trust_env = False
        for scheme in ("http://", "https://"):
            plain.mount(scheme, HTTPAdapter(self.capacity, settings.per_host))
        self._plain = self._fit(plain)
        self._calls: dict[Call, None] = {}
        self._ended: queue.SimpleQueue[Call | None] = queue.SimpleQueue()

    def start(self, transfer: Transfer) -> None:
        deadline = math.inf if transfer.download else time.monotonic() + transfer.timeout
        self._calls[call := Call(transfer, deadline, not self._settings.proxy)] = None
        threading.Thread(target=self._run, args=(call,), daemon=True).start()

    def poll(self, seconds: float) -> list[Transfer]:
        ended = []
        try:
            wait = min([seconds, *(call.deadline - time.monotonic() for call in self._calls)])
            while True:
                call, wait = self._ended.get(timeout=max(wait, 0)), 0
                if call in self._calls:
                    del self._calls[call]
                    ended.append(call.transfer)
        except queue.Empty:
            pass
        # The timeout of requests is for each read, so the total deadline is kept here.
        for call in [call for call in self._calls if call.deadline <= time.monotonic()]:
            del self._calls[call]
            ended.append(transfer := call.transfer)
            call.transfer = dataclasses.replace(transfer, headers={}, set_cookies=[])
            call.cut()
            transfer.time_out()
        return ended

    def wake(self) -> None:
        self._ended.put(None)
        self._on_news()

    def close(self) -> None:
        calls, self._calls = self._calls, {}
        for call in calls:
            call.cut()
        self._plain.close()

    def _session_for(self, url: str) -> requests.Session:
        return self._plain

    def _fit(self, session: requests.Session) -> requests.Session:
        # Cookies are kept by site, in the fetch loop. Redirects are tasks of their own, and
        # without this requests would read their bodies without any limit.
        session.cookies = requests.cookies.RequestsCookieJar(
            DefaultCookiePolicy(allowed_domains=[])
        )
        session.headers.pop("Cookie", None)
        session.get_redirect_target = lambda resp: None  # type: ignore[method-assign]
        if (ca_file := self._settings.ca_file) and session.verify is True:
            session.verify = ca_file
        if proxy := self._settings.proxy:
            session.proxies = {"http": proxy, "https": proxy}
        for adapter in session.adapters.values():
            if isinstance(adapter, HTTPAdapter):
                connections.install(adapter)
        return session

    def _run(self, call: Call) -> None:
        connections.current.call = call
        try:
            self._request(call)
        except connections.PrivateAddressError:
            call.transfer.refused = True
        except Exception as error:  # the user's adapters and plug-ins may raise anything
            cause = root_cause(error)
            if isinstance(cause, TimeoutError):
                call.transfer.time_out()
            else:
                # Before a response that is a bad URL or certificate, and within one a broken chunk.
                lasting = isinstance(cause, ValueError) and call.transfer.status is None
                call.transfer.fail(f"{type(cause).__name__}: {cause}", transient=not lasting)
        finally:
            call.sock = None
            self._ended.put(call)
            self._on_news()

    def _request(self, call: Call) -> None:
        asked, timeout = call.transfer, call.transfer.timeout
        session = self._session_for(asked.url)
        request = session.prepare_request(
            requests.Request(asked.method, asked.url, asked.request_headers, data=asked.payload)
        )
        with session.send(
            request, stream=True, allow_redirects=False, timeout=timeout, proxies=session.proxies
        ) as response:
            raw = response.raw
            call.transfer.status = response.status_code
            pairs = getattr(raw, "headers", response.headers).items()
            call.transfer.take_headers((name.lower(), value.strip(" \t")) for name, value in pairs)
            # urllib3 1.x would decompress without a limit, and accept a body that is cut short.
            raw.decode_content, raw.enforce_content_length = False, True
            if asked.download and asked.download.begin(response.status_code, asked.headers):
                return self._stream(call, raw, asked.download)
            self._read_body(call, raw)

    def _read_body(self, call: Call, raw: Any) -> None:
        """Read up to one byte past the limit. At its deadline `call` gets another transfer."""
        body, limit = bytearray(), call.transfer.body_limit()
        is_refused = call.transfer.job and call.transfer.announces_more_than(limit)
        while not is_refused and len(body) <= limit:
            chunk = raw.read(min(1 << 16, limit + 1 - len(body)))
            if not chunk:
                break
            if not body:
                limit = call.transfer.body_limit(chunk)
            body += chunk
        call.transfer.body = bytes(body)
        if is_refused or len(body) > limit:
            call.transfer.exceed_limit()

    def _stream(self, call: Call, raw: Any, download: Download) -> None:
        while call in self._calls:
            if download.spool.has_room(1):
                if not (chunk := raw.read(1 << 16)):
                    return
                download.write(chunk)
                self.wake()


class RequestsTransport(PlainRequestsTransport):
    """Fetches from the seeds' origins with the user's session, if there is one."""

    def __init__(self, settings: Settings, secrets: Secrets) -> None:
        super().__init__(settings)
        self._users = self._fit(pickle.loads(secrets.session)) if secrets.session else self._plain
        self._users_origins = secrets.session_origins

    def close(self) -> None:
        super().close()
        self._users.close()

    def _session_for(self, url: str) -> requests.Session:
        return self._users if urls.origin_of(url) in self._users_origins else self._plain
