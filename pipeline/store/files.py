"""The few operations on files that a crawl folder needs."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Callable, Iterable
from typing import IO, Protocol, TypeVar

T = TypeVar("T")
Data = bytes | memoryview


class Lock(Protocol):
    def check(self) -> None:
        """Raise if another driver has taken over."""

    def release(self) -> None: ...


class Files(abc.ABC):
    """A folder. Names are relative to it and use forward slashes. Every failure is an OSError."""

    @abc.abstractmethod
    def locate(self, name: str) -> str:
        """A path or URL."""

    @abc.abstractmethod
    def local_path(self, name: str) -> str | None: ...

    @abc.abstractmethod
    def exists(self, name: str) -> bool:
        """Whether there is such a file."""

    @abc.abstractmethod
    def names(self, folder: str = "") -> list[str]: ...

    @abc.abstractmethod
    def read(self, name: str) -> bytes: ...

    @abc.abstractmethod
    def open(self, name: str) -> IO[bytes]: ...

    @abc.abstractmethod
    def make_folder(self, name: str) -> None: ...

    @abc.abstractmethod
    def write(self, name: str, data: Data) -> None:
        """Write a private file, which a crash may leave incomplete."""

    @abc.abstractmethod
    def put(self, name: str, data: Data) -> None:
        """Replace a file in one step, without the lock."""

    @abc.abstractmethod
    def workshop(self) -> str:
        """A local folder for large files in the making, which outlasts the process."""

    @abc.abstractmethod
    def put_file(self, name: str, path: str) -> None:
        """`put` a file from the workshop, durably, and make the folders that its name needs."""

    @abc.abstractmethod
    def move(self, source: str, target: str) -> None:
        """Readers of `target` see the old file or the new one. A crash may leave `source` too."""

    @abc.abstractmethod
    def remove(self, name: str) -> None:
        """Remove a file or a whole folder, if it is there."""

    @abc.abstractmethod
    def sync(self, folders: Iterable[str]) -> None:
        """Make the names in these folders survive a loss of power."""

    @abc.abstractmethod
    def appending(self, name: str) -> contextlib.AbstractContextManager[str]:
        """A local file whose additions reach the file of this name."""

    @abc.abstractmethod
    def lock(self, name: str) -> Lock: ...

    @abc.abstractmethod
    def is_locked(self, name: str) -> bool: ...

    def each(self, operation: Callable[[T], object], items: Iterable[T]) -> None:
        """Run operations whose order does not matter."""
        for item in items:
            operation(item)
