"""Send replicated data from the client to the workers, and free it there when it is unused."""

from __future__ import annotations

import abc
import asyncio
import contextlib
import threading
import uuid
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from distributed import Client, Future

from pipeline.core.errors import InputError
from pipeline.replication import holding


class Claim:
    """A name under which workers may hold data, until it is freed or no longer referred to."""

    def __init__(self, client: Client) -> None:
        self.token = uuid.uuid4().hex
        self._client = client
        self._finalizer = weakref.finalize(self, _free_soon, client, self.token)

    def free(self) -> None:
        if self._finalizer.detach() and self._client.status == "running":
            self._client.run(holding.free, self.token, on_error="ignore")


def _free_soon(client: Any, token: str) -> None:
    """Free data without waiting, since the garbage collector may run in the client's own thread."""

    async def free() -> None:
        with contextlib.suppress(Exception):
            await client.run(holding.free, token, on_error="ignore", asynchronous=True)

    if client.status == "running":
        with contextlib.suppress(RuntimeError):  # its loop has closed
            client.loop.asyncio_loop.call_soon_threadsafe(lambda: asyncio.ensure_future(free()))


def scatter(client: Client, value: object, workers: list[str]) -> Future[Any]:
    """Copy a value to each of these workers, and return its future."""
    # With a hashed key, a new scatter would race with the release of an old one.
    futures: list[Future[Any]] = client.scatter(
        [value], workers, broadcast=True, hash=False, timeout=2
    )
    return futures[0]


class Deployed(Sequence[Any]):
    """A base for data that is sent as it is, and not as a tuple of its elements."""

    @abc.abstractmethod
    def load(self) -> object:
        """Read the data, if that has not been done. This is called before the data is sent."""


class Shipment:
    """A shipment is deployed data, which the client keeps for workers that come later."""

    def __init__(self, client: Client, data: Iterable[Any]) -> None:
        self.claim = Claim(client)
        self._client, self._data = client, data
        self.is_compact = isinstance(data, Deployed)
        self.send_error: Exception | None = None  # the last transient one
        self._sent = False
        self._read_error: Exception | None = None
        self._lock = threading.Lock()

    def send(self, *, again: bool) -> None:
        """Give the data to every worker that lacks it. Without `again`, do so only once."""
        client = self._client
        with self._lock:
            if self._sent and not again:
                return
            token = self.claim.token
            cargo = holding.Cargo(self._read())
            answers = client.run(holding.holds, token, on_error="return")
            lacking = [worker for worker, answer in answers.items() if answer is False]
            if lacking:
                try:
                    future = scatter(client, cargo, lacking)
                    client.run(holding.hold, token, future.key, workers=lacking, on_error="ignore")
                    future.release()
                except (OSError, KeyError) as error:
                    # As when a worker leaves: a batch finds no data, and this is called again.
                    self.send_error = error
                except TypeError as error:
                    reason = error.__cause__ or error
                    raise InputError(f"the data cannot be sent to the workers: {reason}") from error
            self._sent = True

    def recall(self) -> None:
        """Free the data on the workers. The next job has it sent again."""
        with self._lock:
            old = self.claim
            self.claim = Claim(self._client)
            self._sent = False
            old.free()

    def _read(self) -> Iterable[Any]:
        if self._read_error:  # what is left of a generator that failed is not the data
            raise self._read_error
        if isinstance(self._data, Deployed):
            self._data.load()
        elif not isinstance(self._data, tuple | range | np.ndarray):
            try:
                self._data = tuple(self._data)
            except Exception as error:
                self._read_error = error
                raise
        return self._data
