"""The requests transport: a thread for each transfer, and the user's session for the seeds."""

from __future__ import annotations

import dataclasses
import math
import pickle
import queue
import threading
import time
from http.cookiejar import DefaultCookiePolicy
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from pipeline import urls
from pipeline.errors import root_cause
from pipeline.model import Rules
from pipeline.steps.fetch import connections
from pipeline.steps.fetch.connections import Call
from pipeline.steps.fetch.downloads import Download
from pipeline.steps.fetch.transport import Transfer


class RequestsTransport:
    capacity = 128

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        plain = requests.Session()
        plain.trust_env = False
        for scheme in ("http://", "https://"):
            plain.mount(scheme, HTTPAdapter(self.capacity, rules.settings.per_host))
        self._plain = self._fit(plain)
        self._users = self._fit(pickle.loads(rules.session)) if rules.session else plain
        self._calls: dict[Call, None] = {}
        self._ended: queue.SimpleQueue[Call | None] = queue.SimpleQueue()

    def start(self, transfer: Transfer) -> None:
        deadline = math.inf if transfer.download else time.monotonic() + transfer.timeout
        self._calls[call := Call(transfer, deadline, not self._rules.settings.proxy)] = None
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

    def close(self) -> None:
        calls, self._calls = self._calls, {}
        for call in calls:
            call.cut()
        self._plain.close()
        self._users.close()

    def _fit(self, session: requests.Session) -> requests.Session:
        # Cookies are kept by site, in the fetch loop. Redirects are tasks of their own, and
        # without this requests would read their bodies without any limit.
        session.cookies = requests.cookies.RequestsCookieJar(
            DefaultCookiePolicy(allowed_domains=[])
        )
        session.get_redirect_target = lambda resp: None  # type: ignore[method-assign]
        if (ca_file := self._rules.settings.ca_file) and session.verify is True:
            session.verify = ca_file
        if proxy := self._rules.settings.proxy:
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
                lasting = isinstance(cause, ValueError)  # a bad URL or certificate
                call.transfer.fail(f"{type(cause).__name__}: {cause}", transient=not lasting)
        finally:
            call.sock = None
            self._ended.put(call)

    def _request(self, call: Call) -> None:
        asked, timeout = call.transfer, call.transfer.timeout
        is_users = urls.origin_of(asked.url) in self._rules.session_origins
        session = self._users if is_users else self._plain
        request = session.prepare_request(
            requests.Request(asked.method, asked.url, asked.request_headers, data=asked.payload)
        )
        with session.send(
            request, stream=True, allow_redirects=False, timeout=timeout, proxies=session.proxies
        ) as response:
            raw, most = response.raw, call.transfer.most_bytes
            call.transfer.status = response.status_code
            pairs = getattr(raw, "headers", response.headers).items()
            call.transfer.take_headers((name.lower(), value.strip(" \t")) for name, value in pairs)
            # urllib3 1.x would decompress without a limit, and accept a body that is cut short.
            raw.decode_content, raw.enforce_content_length = False, True
            if asked.download and asked.download.begin(response.status_code, asked.headers):
                return self._stream(call, raw, asked.download)
            if call.transfer.job and (getattr(raw, "length_remaining", 0) or 0) > most:
                call.transfer.too_large = True
                return
            body = bytearray()
            while len(body) <= most and (chunk := raw.read(1 << 16)):
                body += chunk
            call.transfer.body, call.transfer.too_large = bytes(body), len(body) > most

    def _stream(self, call: Call, raw: Any, download: Download) -> None:
        while call in self._calls:
            if download.spool.has_room(1):
                if not (chunk := raw.read(1 << 16)):
                    return
                download.write(chunk)
                self.wake()
