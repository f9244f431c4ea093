"""The DevTools protocol, through pyppeteer. No other module imports that unmaintained package.

It runs over a pipe in place of a WebSocket: no port is opened, and Chromium exits when the
pipe closes, so it cannot outlive its worker even after `kill -9`.

pyppeteer has no public way to use a pipe or flat sessions, so `_Connection` uses five of its
private names. The version is pinned, and `test_devtools.py` fails if any of them changes.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from pyppeteer.connection import Connection
from pyppeteer.errors import NetworkError

#: The parameters of a command or an event, or the result of a command.
Message = dict[str, Any]
Listener = Callable[[Message], None]


class ProtocolError(Exception):
    """Chromium refused a command, or went away before it answered."""


class _Pipe:
    """The part of a WebSocket that pyppeteer uses. Each message ends with a zero byte."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.WriteTransport) -> None:
        self._reader = reader
        self._writer = writer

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
    """pyppeteer's connection, over a pipe and with flat sessions.

    A session stands for a tab, a frame or a worker, and "" for the browser. With flat sessions,
    each message names its own. pyppeteer would wrap the message in another, as a string, so that
    both sides copy and escape every page and screenshot once more.
    """

    def __init__(self, pipe: _Pipe) -> None:
        super().__init__("ws://unused", asyncio.get_running_loop())
        # pyppeteer connects by entering `_ws`, in a task that has not run yet.
        self._ws = pipe
        self.listeners: dict[str, dict[str, Listener]] = {"": {}}  # by session, then by event
        self._session_of: dict[int, str] = {}  # by the id of each unanswered command

    def send_to(self, session: str, method: str, params: Message) -> asyncio.Future[Message]:
        answer: asyncio.Future[Message] = self.send(method, params)
        if session:
            command_id = self._lastId  # `send` does not return the id that it has given
            self._session_of[command_id] = session
            answer.add_done_callback(lambda _: self._session_of.pop(command_id))
        return answer

    async def _async_send(self, message: str, command_id: int) -> None:
        """Add the session to a command's JSON. pyppeteer calls this to write each command."""
        if session := self._session_of.get(command_id):
            message = f'{message[:-1]}, "sessionId": "{session}"}}'
        await super()._async_send(message, command_id)

    def _on_query(self, message: Message) -> None:
        """Pass an event to its listener. pyppeteer calls this, and would drop the session."""
        event, params = message.get("method", ""), message.get("params", {})
        if event == "Target.detachedFromTarget":
            self._end_session(params["sessionId"])
        elif listener := self.listeners.get(message.get("sessionId", ""), {}).get(event):
            listener(params)

    def _end_session(self, ended: str) -> None:
        """Fail the unanswered commands of a session, since Chromium will never answer them."""
        self.listeners.pop(ended, None)
        for command_id, session in self._session_of.items():
            # A future must leave pyppeteer's `_callbacks`, or it is failed again on closing.
            if session == ended and command_id in self._callbacks:
                self._callbacks.pop(command_id).set_exception(NetworkError("the tab was closed"))


class Channel:
    """Carries commands to, and events from, the browser or one of its tabs, frames or workers."""

    def __init__(self, connection: _Connection, session: str = "") -> None:
        self._connection = connection
        self._session = session

    @classmethod
    def over(
        cls,
        reader: asyncio.StreamReader,
        writer: asyncio.WriteTransport,
        on_close: Callable[[], None],
    ) -> Channel:
        """Return the channel to the browser at the other end of two pipes."""
        connection = _Connection(_Pipe(reader, writer))
        connection.setClosedCallback(on_close)
        return cls(connection)

    async def call(self, method: str, **params: Any) -> Message:
        """Send a command, and return its result or raise ProtocolError."""
        try:
            # pyppeteer breaks on the answer to a future that was cancelled.
            return await asyncio.shield(self._connection.send_to(self._session, method, params))
        except (NetworkError, ConnectionError) as error:
            raise ProtocolError(str(error)) from None

    def tell(self, method: str, **params: Any) -> None:
        """Send a command whose outcome does not matter."""
        with contextlib.suppress(NetworkError, ConnectionError):
            sent = self._connection.send_to(self._session, method, params)
            sent.add_done_callback(lambda _: sent.exception())  # or asyncio would log it

    def on(self, event: str, listener: Listener) -> None:
        """Set the one listener for an event of this channel."""
        self._connection.listeners.setdefault(self._session, {})[event] = listener

    async def attach(self, target: str) -> Channel:
        """Attach to a target, such as a tab, and return the channel to it."""
        attached = await self.call("Target.attachToTarget", targetId=target, flatten=True)
        return self.of_session(attached["sessionId"])

    def of_session(self, session: str) -> Channel:
        """Return the channel to a target that is attached already."""
        return Channel(self._connection, session)
