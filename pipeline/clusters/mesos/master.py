"""HTTP to the leading Mesos master: one stream of events, and calls beside it."""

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
_SECONDS, _REDIRECTS = 10.0, 5


class UnreachableError(WavecrawlError):
    """Another attempt may end differently."""


class Masters:
    def __init__(self, urls: str | Iterable[str], login: tuple[str, str] | None = None) -> None:
        self.login = login
        self._urls: list[str] = []
        for url in urls.split(",") if isinstance(urls, str) else urls:
            try:
                parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
                port = parts.port or (443 if parts.scheme == "https" else 5050)
            except ValueError:
                parts = urlsplit("")
            if parts.scheme not in ("http", "https") or not (name := parts.hostname):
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
        faults = []
        for url in self._urls:
            try:
                return self._subscribe_at(url, call)
            except UnreachableError as error:
                faults.append(str(error))
        raise UnreachableError(f"no Mesos master answers ({'; '.join(faults)}); check its address")

    def _subscribe_at(self, url: str, call: Message) -> Stream:
        for _ in range(_REDIRECTS):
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
    """One subscription."""

    def __init__(
        self, url: str, response: requests.Response, login: tuple[str, str] | None
    ) -> None:
        self.url = url
        self._response, self._login = response, login
        self._headers = {"Mesos-Stream-Id": response.headers["Mesos-Stream-Id"]}
        self._socket: socket.socket | None = response.raw.connection.sock
        if self._socket:
            self._socket.settimeout(None)  # silence is judged by the master's heartbeats

    def events(self) -> Iterator[Message]:
        """Ends when the stream does, in whatever way."""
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
    """RecordIO: a byte count, a newline and that many bytes, wherever the chunks end."""
    rest = bytearray()
    for chunk in chunks:
        rest += chunk
        while (start := rest.find(b"\n") + 1) and len(rest) >= (end := start + int(rest[:start])):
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
            timeout=_SECONDS,
            proxies={"http": "", "https": "", "all": ""},
        )
    except requests.RequestException as error:
        cause = root_cause(error)
        raise UnreachableError(f"{url}: {getattr(cause, 'strerror', None) or cause}") from None


def _refusal(
    url: str, response: requests.Response, login: tuple[str, str] | None
) -> WavecrawlError:
    status, text = response.status_code, ""
    with contextlib.suppress(OSError):
        text = " ".join(next(response.iter_content(300), b"").decode(errors="replace").split())
    if status == 401:
        need = f"refuses the login of {login[0]!r}" if login else "asks for a login"
        return WavecrawlError(f"the Mesos master {url} {need}; check the user and password")
    if status == 400:
        return WavecrawlError(f"the Mesos master {url} refuses a call: {text}")
    return UnreachableError(f"{url}: status {status} {text}".strip())
