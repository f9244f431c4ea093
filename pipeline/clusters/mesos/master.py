"""Speak HTTP to the leading Mesos master, as one stream of events and calls beside it."""

from __future__ import annotations

import contextlib
import json
import socket
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
from requests.auth import HTTPBasicAuth

from pipeline.core.errors import InputError, WavecrawlError, root_cause

Message = dict[str, Any]
_HEADERS = {"Content-Type": "application/json", "Accept": "application/json"}
_TIMEOUT_SECONDS = 10.0
_MAX_REDIRECTS = 5


class UnreachableError(WavecrawlError):
    """No master could be reached, which may be transient."""


class Masters:
    """The masters that the user has named. Their URLs are kept without the login."""

    def __init__(self, urls: str | Iterable[str], login: tuple[str, str] | None = None) -> None:
        self.login = login
        self._urls: list[str] = []
        for url in urls.split(",") if isinstance(urls, str) else urls:
            try:
                parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
                port = parts.port or (443 if parts.scheme == "https" else 5050)
            except ValueError:
                parts = urlsplit("")
            name = parts.hostname
            if parts.scheme not in ("http", "https") or not name:
                raise InputError(
                    "name each Mesos master like http://[user:password@]host:5050; "
                    "ZooKeeper is not asked"
                )
            if parts.username and not login:
                self.login = unquote(parts.username), unquote(parts.password or "")
            name = f"[{name}]" if ":" in name else name
            self._urls.append(f"{parts.scheme}://{name}:{port}")
        if not self._urls:
            raise InputError("name at least one Mesos master")

    def subscribe(self, call: Message) -> Stream:
        """Subscribe at the leader, which the first master that answers leads to."""
        errors = []
        for url in self._urls:
            try:
                return self._subscribe_at(url, call)
            except UnreachableError as error:
                errors.append(str(error))
        raise UnreachableError(f"no Mesos master answers ({'; '.join(errors)}); check its address")

    def _subscribe_at(self, url: str, call: Message) -> Stream:
        for _ in range(_MAX_REDIRECTS):
            response = _post(url, call, self.login, {})
            if response.status_code == 200 and "Mesos-Stream-Id" in response.headers:
                return Stream(url, response, self.login)
            with response:
                if response.status_code != 307:
                    raise _refusal(url, response, self.login)
            leader = response.headers.get("Location", "").rpartition("//")[2].partition("/")[0]
            url = f"{urlsplit(url).scheme}://{leader}"
        raise UnreachableError(f"{url}: the masters agree on no leader")


class Stream:
    """One subscription, whose events come in one endless response and whose calls name it."""

    def __init__(
        self, url: str, response: requests.Response, login: tuple[str, str] | None
    ) -> None:
        self.url = url
        self._response, self._login = response, login
        self._headers = {"Mesos-Stream-Id": response.headers["Mesos-Stream-Id"]}
        # requests can neither lift a timeout nor end a read that another thread is blocked in.
        self._socket: socket.socket | None = response.raw.connection.sock
        if self._socket:
            self._socket.settimeout(None)  # silence is judged by the master's heartbeats

    def events(self) -> Iterator[Message]:
        """Yield the events until the stream ends or breaks."""
        with self._response, contextlib.suppress(OSError, ValueError):
            yield from records(self._response.iter_content(None))

    def call(self, call: Message) -> None:
        with _post(self.url, call, self._login, self._headers) as response:
            if response.status_code != 202:
                raise _refusal(self.url, response, self._login)

    def close(self) -> None:
        if self._socket:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


def records(chunks: Iterable[bytes]) -> Iterator[Message]:
    """Yield the messages of a RecordIO stream: each is a byte count, a newline and its bytes."""
    rest = bytearray()
    for chunk in chunks:
        rest += chunk
        while b"\n" in rest:
            start = rest.index(b"\n") + 1
            end = start + int(rest[:start])
            if len(rest) < end:
                break
            yield json.loads(rest[start:end])
            del rest[:end]


def _post(
    url: str, call: Message, login: tuple[str, str] | None, headers: dict[str, str]
) -> requests.Response:
    try:
        return requests.post(
            f"{url}/api/v1/scheduler",
            json.dumps(call),
            headers=_HEADERS | headers,
            auth=HTTPBasicAuth(login[0].encode(), login[1].encode()) if login else None,
            stream=True,
            allow_redirects=False,
            timeout=_TIMEOUT_SECONDS,
            proxies={"http": "", "https": "", "all": ""},
        )
    except requests.RequestException as error:
        cause = root_cause(error)
        raise UnreachableError(f"{url}: {getattr(cause, 'strerror', None) or cause}") from None


def _refusal(
    url: str, response: requests.Response, login: tuple[str, str] | None
) -> WavecrawlError:
    """Return the error that stands for a response other than the expected one."""
    status = response.status_code
    text = ""
    with contextlib.suppress(OSError):
        text = " ".join(next(response.iter_content(300), b"").decode(errors="replace").split())
    if status == 401:
        need = f"refuses the login of {login[0]!r}" if login else "asks for a login"
        return WavecrawlError(f"the Mesos master {url} {need}; check the user and password")
    if status == 400:
        return WavecrawlError(f"the Mesos master {url} refuses a call: {text}")
    return UnreachableError(f"{url}: status {status} {text}".strip())
