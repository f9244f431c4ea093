"""Serve the control API and its page on loopback, from a thread of the driver's process.

Every request needs the run's token, and one from another host name or origin is refused, so that
no web page in the user's browser can steer the crawl.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import hmac
import json
import logging
import re
import secrets
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http import HTTPStatus
from importlib import resources
from typing import Any

from tornado import httpserver, netutil, web, websocket

from pipeline.control import commands, run_file
from pipeline.control.command_queue import CommandQueue
from pipeline.core import limits
from pipeline.core.errors import FieldError, InputError, WavecrawlError

_LOOPBACK = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?")  # any port, for tunnels
_SCRIPTS = ("elements", "commands", "chart", "hosts", "pages", "ending", "page")
_CONTENT_TYPES = {
    "": "text/html",
    "page.css": "text/css",
    **{f"{name}.js": "text/javascript" for name in _SCRIPTS},
}
_LISTED_AT_ONCE = 100
_FAREWELL_SECONDS = 5.0  # for which the end of a run waits for open pages to take its results
#: A report that the page opens inherits this policy, and needs the nonce and the inline styles.
_POLICY = (
    "default-src 'none'; script-src 'self' 'nonce-{nonce}'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; connect-src 'self'; frame-ancestors 'none'; form-action 'none'"
)
_HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Lookups:
    """What the server asks of the crawl folder. Each may be called from any thread."""

    #: Takes an outcome, a text to look for, the first row and a number of rows.
    pages: Callable[[str, str, int, int], dict[str, Any]]
    why: Callable[[str], str]
    report: Callable[[], str | None]  # its HTML, if this run has written one


@contextlib.contextmanager
def serving(
    command_queue: CommandQueue, lookups: Lookups, port: int, log: logging.Logger
) -> Iterator[run_file.RunInfo]:
    """Serve while the block runs, and then tell open pages how it has ended.

    Port 0 stands for any free one.
    """
    try:
        sockets = netutil.bind_sockets(port, "127.0.0.1")
    except OSError as error:
        message = f"the control page cannot listen on port {port}: {error.strerror}"
        raise WavecrawlError(f"{message}; change --control") from None
    run_info = run_file.RunInfo(
        f"http://127.0.0.1:{sockets[0].getsockname()[1]}", secrets.token_urlsafe(24)
    )
    routes = {
        "/api/view": _View,
        "/api/end": _End,
        "/api/pages": _Pages,
        "/api/why": _Why,
        f"/api/({'|'.join(commands.COMMANDS)})": _Command,
        r"/api/screenshots/(\w+)": _Screenshot,
        f"/({'|'.join(map(re.escape, _CONTENT_TYPES))})": _File,
    }
    ended = asyncio.Event()
    open_pages: set[_End] = set()
    application = web.Application(
        list(routes.items()),
        default_handler_class=_Handler,
        log_function=lambda _: None,  # a URL may hold the token
        command_queue=command_queue,
        token=run_info.token,
        nonce=secrets.token_hex(16),
        log=log,
        lookups=lookups,
        open_pages=open_pages,
    )
    loop = asyncio.new_event_loop()

    async def serve() -> None:
        server = httpserver.HTTPServer(application, max_body_size=limits.COMMAND_BYTES)
        server.add_sockets(sockets)
        await ended.wait()
        server.stop()
        if open_pages:
            messages = _last_messages(command_queue, lookups)
            await asyncio.gather(*[page.say_farewell(messages) for page in open_pages])
        await server.close_all_connections()

    thread = threading.Thread(
        target=lambda: loop.run_until_complete(serve()), name="wavecrawl-control", daemon=True
    )
    thread.start()
    try:
        with command_queue.tracking_run():
            command_queue.page = run_info.page
            yield run_info
    finally:
        loop.call_soon_threadsafe(loop.call_later, 0.01, ended.set)  # after the last answers
        thread.join()
        loop.close()


class _Handler(web.RequestHandler):
    """The base of all handlers, which checks access. By itself it answers unknown paths."""

    @property
    def command_queue(self) -> CommandQueue:
        command_queue: CommandQueue = self.settings["command_queue"]
        return command_queue

    @property
    def lookups(self) -> Lookups:
        lookups: Lookups = self.settings["lookups"]
        return lookups

    def set_default_headers(self) -> None:
        self.set_header("Content-Security-Policy", _POLICY.format(nonce=self.settings["nonce"]))
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def compute_etag(self) -> None:
        return None

    def prepare(self) -> None:
        headers = self.request.headers
        host = headers.get("Host", "")
        given = headers.get("Authorization", "").removeprefix("Bearer ")
        if not given and self.request.method == "GET":
            given = self.get_query_argument("token", "")
        if not _LOOPBACK.fullmatch(host) or headers.get("Origin") not in (None, f"http://{host}"):
            self.refuse(403, "other hosts and origins are refused; use 127.0.0.1 or localhost")
        elif not hmac.compare_digest(given.encode(), self.settings["token"].encode()):
            self.set_header("WWW-Authenticate", "Bearer")
            self.refuse(
                401, "the token is missing or of another run; see `wavecrawl control DIR page`"
            )
        elif type(self) is _Handler:
            self.send_error(404)

    def refuse(self, status: int, error: str, **more: str) -> None:
        self.set_status(status)
        self.finish({"error": error, **more})

    @contextlib.contextmanager
    def refusing_errors(self) -> Iterator[None]:
        try:
            yield
        except FieldError as error:
            self.refuse(400, str(error), field=error.field, problem=error.problem)
        except WavecrawlError as error:
            self.refuse(400 if isinstance(error, InputError) else 409, str(error))

    def write_error(self, status_code: int, **_: Any) -> None:
        self.finish({"error": HTTPStatus(status_code).phrase.lower()})

    def log_exception(self, kind: Any, error: Any, traceback: Any) -> None:
        if not isinstance(error, web.HTTPError):
            self.settings["log"].warning("control failed: %r", error, exc_info=error)


class _View(_Handler):
    def get(self) -> None:
        self.finish(self.command_queue.view)


class _Pages(_Handler):
    async def get(self) -> None:
        outcome = self.get_query_argument("outcome", "problems")
        search = self.get_query_argument("search", "")
        start = self.get_query_argument("start", "0")
        with self.refusing_errors():
            if not re.fullmatch("[0-9]{1,10}", start):
                raise FieldError("start", "must be a whole number")
            query = outcome, search, int(start), _LISTED_AT_ONCE
            self.finish(await asyncio.to_thread(self.lookups.pages, *query))


class _Why(_Handler):
    async def get(self) -> None:
        url = self.get_query_argument("url")
        with self.refusing_errors():
            self.finish({"message": await asyncio.to_thread(self.lookups.why, url)})


class _End(_Handler, websocket.WebSocketHandler):
    """An open page that waits to be told how the run has ended.

    A request that waited would take one of the six connections that a browser allows for a host.
    """

    def open(self, *_: str, **__: str) -> None:
        self._closed = asyncio.Event()
        self.settings["open_pages"].add(self)

    def on_message(self, message: str | bytes) -> None:
        pass

    def on_close(self) -> None:
        self.settings["open_pages"].discard(self)
        self._closed.set()

    async def say_farewell(self, messages: list[dict[str, Any]]) -> None:
        with contextlib.suppress(websocket.WebSocketClosedError, TimeoutError):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                for message in messages:
                    await self.write_message(message)
                self.close()
                await self._closed.wait()


def _last_messages(command_queue: CommandQueue, lookups: Lookups) -> list[dict[str, Any]]:
    """Return all that a page shows after the end and can no longer ask for, the smallest first."""
    messages: list[dict[str, Any]] = [{"view": command_queue.view}]
    with contextlib.suppress(WavecrawlError, OSError):  # a run may end before it has a folder
        messages.append({"pages": lookups.pages("problems", "", 0, 10 * _LISTED_AT_ONCE)})
        messages.append({"report": lookups.report()})
    return messages


class _Command(_Handler):
    async def post(self, name: str) -> None:
        try:
            given = json.loads(self.request.body or b"{}")
        except (ValueError, RecursionError):
            given = None
        with self.refusing_errors():
            if not isinstance(given, dict):
                raise FieldError("body", "must be a JSON object")
            answer = commands.send(self.command_queue, name, given)
            self.finish({"message": await asyncio.wrap_future(answer)})


class _Screenshot(_Handler):
    def get(self, name: str) -> None:
        png = self.command_queue.screenshots.get(name)
        if not png:
            raise web.HTTPError(404)
        self.set_header("Content-Type", "image/png")
        self.finish(png)


class _File(_Handler):
    def get(self, name: str) -> None:
        self.set_header("Content-Type", f"{_CONTENT_TYPES[name]}; charset=utf-8")
        text = _static_file(name or "page.html").replace("@TOKEN@", self.settings["token"])
        self.finish(text.replace("@NONCE@", self.settings["nonce"]))


@functools.cache
def _static_file(name: str) -> str:
    return (resources.files("pipeline.control") / "static" / name).read_text("utf-8")
