"""Values that every worker holds, sent over the wire once for each worker."""

from __future__ import annotations

import threading
from typing import Generic, TypeVar

from distributed import Client, Future

T = TypeVar("T")


class Broadcast(Generic[T]):
    """A value to pass to tasks as `broadcast.future()`.

    A worker that joins later copies it from a peer when a task first needs it. If every
    holder has died, it is scattered again.
    """

    def __init__(self, client: Client, value: T) -> None:
        self._client, self._value = client, value
        self._future: Future[T] | None = None
        self._lock = threading.Lock()

    def future(self) -> Future[T]:
        with self._lock:
            if self._future is None or self._future.status != "finished":
                # With a hashed key, a new scatter would race with the release of the old one.
                [self._future] = self._client.scatter([self._value], broadcast=True, hash=False)
            return self._future

    def release(self) -> None:
        with self._lock:
            self._future = None
