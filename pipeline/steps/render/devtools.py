"""The DevTools protocol, through pyppeteer. No other module imports that unmaintained package.

It runs over a pipe in place of a WebSocket: no port is opened, and Chromium exits when the
pipe closes, so it cannot outlive its worker even after `kill -9`.
"""

from __future__ import annotations

import asyncio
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


class Channel:
    """Commands to, and events from, the browser or one of its tabs."""

    def __init__(self, peer: Any) -> None:
        self._peer = peer

    @classmethod
    def over(
        cls, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, closed: Callable[[], None]
    ) -> Channel:
        connection = Connection("ws://unused", asyncio.get_running_loop())
        connection._ws = _Pipe(reader, writer)  # before its task first runs and would connect
        connection.setClosedCallback(closed)
        return cls(connection)

    async def call(self, method: str, **params: Any) -> Message:
        try:
            # pyppeteer breaks on the answer to a future that was cancelled.
            answer: Message = await asyncio.shield(self._peer.send(method, params))
        except (NetworkError, ConnectionError) as error:
            raise ProtocolError(str(error)) from None
        return answer

    def tell(self, method: str, **params: Any) -> None:
        """Send a command whose outcome does not matter."""
        try:
            self._peer.send(method, params).add_done_callback(lambda sent: sent.exception())
        except (NetworkError, ConnectionError):
            return

    def on(self, event: str, listener: Callable[[Message], None]) -> None:
        self._peer.on(event, listener)

    async def attach(self, target: str) -> Channel:
        try:
            attaching = self._peer.createSession({"targetId": target, "type": "page"})
            return Channel(await asyncio.shield(attaching))
        except (NetworkError, ConnectionError) as error:
            raise ProtocolError(str(error)) from None
