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
from collections.abc import Iterator
from http import HTTPStatus
from importlib import resources
from typing import Any

from tornado import httpserver, netutil, web

from pipeline.control import commands, run_file
from pipeline.control.command_queue import CommandQueue
from pipeline.core import limits
from pipeline.core.errors import FieldError, WavecrawlError

_LOOPBACK = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?")  # any port, for tunnels
_CONTENT_TYPES = {
    "": "text/html",
    "page.js": "text/javascript",
    "chart.js": "text/javascript",
    "page.css": "text/css",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; frame-ancestors 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@contextlib.contextmanager
def serving(command_queue: CommandQueue, port: int, log: logging.Logger) -> Iterator[None]:
    """Serve while the block runs. Port 0 stands for any free one."""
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
        f"/api/({'|'.join(commands.COMMANDS)})": _Command,
        r"/api/screenshots/(\w+)": _Screenshot,
        f"/({'|'.join(map(re.escape, _CONTENT_TYPES))})": _File,
    }
    application = web.Application(
        list(routes.items()),
        default_handler_class=_Handler,
        log_function=lambda _: None,  # a URL may hold the token
        command_queue=command_queue,
        token=run_info.token,
        log=log,
    )
    loop = asyncio.new_event_loop()
    ended = asyncio.Event()

    async def serve() -> None:
        server = httpserver.HTTPServer(application, max_body_size=limits.COMMAND_BYTES)
        server.add_sockets(sockets)
        await ended.wait()
        server.stop()
        await server.close_all_connections()

    thread = threading.Thread(
        target=lambda: loop.run_until_complete(serve()), name="wavecrawl-control", daemon=True
    )
    thread.start()
    try:
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(run_file.posted(command_queue.view["folder"], run_info))
            except OSError as error:
                log.warning("`control` will not find this run: %s; set XDG_STATE_HOME", error)
            command_queue.page = run_info.page
            yield
    finally:
        command_queue.close()
        loop.call_soon_threadsafe(loop.call_later, 0.01, ended.set)  # after the last answers
        thread.join()
        loop.close()


class _Handler(web.RequestHandler):
    """The base of all handlers, which checks access. By itself it answers unknown paths."""

    @property
    def command_queue(self) -> CommandQueue:
        command_queue: CommandQueue = self.settings["command_queue"]
        return command_queue

    def set_default_headers(self) -> None:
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

    def write_error(self, status_code: int, **_: Any) -> None:
        self.finish({"error": HTTPStatus(status_code).phrase.lower()})

    def log_exception(self, kind: Any, error: Any, traceback: Any) -> None:
        if not isinstance(error, web.HTTPError):
            self.settings["log"].warning("control failed: %r", error, exc_info=error)


class _View(_Handler):
    def get(self) -> None:
        self.finish(self.command_queue.view)


class _Command(_Handler):
    async def post(self, name: str) -> None:
        try:
            given = json.loads(self.request.body or b"{}")
        except (ValueError, RecursionError):
            given = None
        try:
            if not isinstance(given, dict):
                raise FieldError("body", "must be a JSON object")
            answer = commands.send(self.command_queue, name, given)
            self.finish({"message": await asyncio.wrap_future(answer)})
        except FieldError as error:
            self.refuse(400, str(error), field=error.field)
        except WavecrawlError as error:
            self.refuse(409, str(error))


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
        self.finish(_static_file(name or "page.html").replace("@TOKEN@", self.settings["token"]))


@functools.cache
def _static_file(name: str) -> str:
    return (resources.files("pipeline.control") / "static" / name).read_text("utf-8")
