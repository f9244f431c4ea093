"""The messages between a worker and its handler process, and the socket that carries them."""

from __future__ import annotations

import pickle
import selectors
import socket
import struct
import threading
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.core.messages import Output, Response
    from pipeline.core.rules import HandlerCode, Rules
    from pipeline.steps.handling.handled import Handled

_LENGTH = struct.Struct("!Q")
_READ_BYTES = 1 << 18


@dataclass(frozen=True)
class Load:
    """Asks the process to load the handlers. It is the worker's first message."""

    rules: Rules
    code: HandlerCode


@dataclass(frozen=True)
class Run:
    """Asks the process to queue a call of the handler for each response, by call id."""

    responses: dict[int, Response] = field(repr=False)


@dataclass(frozen=True)
class Drain:
    """Asks the process to start no further call, because it is about to be replaced."""


@dataclass(frozen=True)
class Started:
    """Announces a call before its handler runs, since the process may then hang or die."""

    call_id: int
    thread_id: int


@dataclass(frozen=True)
class Printed:
    """Carries some output of a call."""

    call_id: int
    output: Output


@dataclass(frozen=True)
class Finished:
    """Carries the result of a call."""

    call_id: int
    handled: Handled


@dataclass(frozen=True)
class Alive:
    """Says for how long since the last heartbeat the process used the CPU or withheld the GIL."""

    busy_seconds: float


def encode(message: object) -> bytes:
    """Return a message as `Channel.send` takes it."""
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(data)) + data


class Channel:
    """One end of a socket pair. Any thread may send, and one thread receives.

    `receive` never waits for the rest of a message, which the other end may be unable to send.
    """

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(True)  # whatever `socket.setdefaulttimeout` was given
        self._socket = connection
        self._selector = selectors.DefaultSelector()
        self._selector.register(connection, selectors.EVENT_READ)
        self._received = bytearray()
        self._sending = threading.Lock()

    def send(self, encoded: bytes) -> None:
        """Send one or more encoded messages."""
        with self._sending:
            self._socket.sendall(encoded)

    def receive(self, timeout: float) -> list[Any]:
        """Return the messages that have arrived, or raise EOFError if the other end has closed."""
        if not self._selector.select(timeout):
            return []
        try:
            data = self._socket.recv(_READ_BYTES)
        except ConnectionResetError:
            data = b""
        if not data:
            raise EOFError
        self._received += data
        messages = []
        while len(self._received) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._received)[0]
            if len(self._received) < end:
                break
            messages.append(pickle.loads(self._received[_LENGTH.size : end]))
            del self._received[:end]
        return messages

    def shut_down(self) -> None:
        """Make a `send` that is blocked in another thread fail."""
        self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._selector.close()
        self._socket.close()
