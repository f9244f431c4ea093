"""The DevTools protocol, through pyppeteer. No other module imports that unmaintained package.

It runs over a pipe in place of a WebSocket: no port is opened, and Chromium exits when the
pipe closes, so it cannot outlive its worker even after `kill -9`.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from pyppeteer.connection import Connection
from pyppeteer.errors import NetworkError

Message = dict[str, Any]


class ProtocolError(Exception):
    """Chromium refused a command, or went away before it answered."""


class _Pipe:
    """The part of a WebSocket that pyppeteer uses. Each message ends with a zero byte."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def __aenter__(self) -> _Pipe:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    async def recv(self) -> str:
        try:
            return (await self._reader.readuntil(b"\0"))[:-1].decode(errors="replace")
        except (asyncio.IncompleteReadError, asyncio.LimitOverrunError) as error:
            raise ConnectionResetError from error

    async def send(self, message: str) -> None:
        if not self._writer.is_closing():
            self._writer.write(message.encode() + b"\0")

    async def close(self) -> None:
        self._writer.close()


class _Connection(Connection):  # type: ignore[misc]
    """Names a tab in each message. pyppeteer would wrap the message in another, as a string,
    which has both sides copy and escape every page and screenshot once more."""

    def __init__(self) -> None:
        super().__init__("ws://unused", asyncio.get_running_loop())
        self.listeners: dict[str, dict[str, Callable[[Message], None]]] = {"": {}}  # by session
        self._addressed: dict[int, str] = {}  # the session of each unanswered command

    def send_to(self, session: str, method: str, params: Message) -> asyncio.Future[Message]:
        answer: asyncio.Future[Message] = self.send(method, params)
        if session:
            self._addressed[number := self._lastId] = session
            answer.add_done_callback(lambda _: self._addressed.pop(number))
        return answer

    async def _async_send(self, message: str, number: int) -> None:
        if session := self._addressed.get(number):
            message = f'{message[:-1]}, "sessionId": "{session}"}}'
        await super()._async_send(message, number)

    def _on_query(self, message: Message) -> None:
        event, params = message.get("method", ""), message.get("params", {})
        if event == "Target.detachedFromTarget":
            self.listeners.pop(params["sessionId"], None)
            for number, session in self._addressed.items():
                if session == params["sessionId"] and number in self._callbacks:
                    self._callbacks.pop(number).set_exception(NetworkError("the tab was closed"))
        elif listener := self.listeners.get(message.get("sessionId", ""), {}).get(event):
            listener(params)


class Channel:
    """Commands to, and events from, the browser or one of its tabs."""

    def __init__(self, connection: _Connection, session: str = "") -> None:
        self._connection, self._session = connection, session

    @classmethod
    def over(
        cls, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, closed: Callable[[], None]
    ) -> Channel:
        connection = _Connection()
        connection._ws = _Pipe(reader, writer)  # before its task first runs and would connect
        connection.setClosedCallback(closed)
        return cls(connection)

    async def call(self, method: str, **params: Any) -> Message:
        try:
            # pyppeteer breaks on the answer to a future that was cancelled.
            return await asyncio.shield(self._connection.send_to(self._session, method, params))
        except (NetworkError, ConnectionError) as error:
            raise ProtocolError(str(error)) from None

    def tell(self, method: str, **params: Any) -> None:
        """Send a command whose outcome does not matter."""
        with contextlib.suppress(NetworkError, ConnectionError):
            sent = self._connection.send_to(self._session, method, params)
            sent.add_done_callback(lambda _: sent.exception())

    def on(self, event: str, listener: Callable[[Message], None]) -> None:
        self._connection.listeners.setdefault(self._session, {})[event] = listener

    async def attach(self, target: str) -> Channel:
        attached = await self.call("Target.attachToTarget", targetId=target, flatten=True)
        return self.of_session(attached["sessionId"])

    def of_session(self, session: str) -> Channel:
        """Return the channel to a target that is attached already."""
        return Channel(self._connection, session)
