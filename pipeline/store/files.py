"""The few operations on files that a crawl folder needs. disk.py and bucket.py provide them."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Callable, Iterable
from typing import IO, Protocol, TypeVar

T = TypeVar("T")
Data = bytes | memoryview


class Lock(Protocol):
    """Gives one driver the right to write a folder."""

    def check(self) -> None:
        """Raise if another driver has taken over."""

    def release(self) -> None: ...


class Files(abc.ABC):
    """Stands for a folder. Names are relative and use forward slashes. Failures are OSErrors."""

    @abc.abstractmethod
    def locate(self, name: str) -> str:
        """Return the full path or URL of a file."""

    @abc.abstractmethod
    def local_path(self, name: str) -> str | None:
        """Return the path of a file on this machine, or None if the folder lies elsewhere."""

    @abc.abstractmethod
    def identity(self) -> str:
        """Return who this process is to the folder, without a request. It holds no secret."""

    @abc.abstractmethod
    def exists(self, name: str) -> bool:
        """Say whether there is such a file."""

    @abc.abstractmethod
    def names(self, folder: str = "") -> list[str]:
        """Return the sorted names in a folder. A folder that is missing has none."""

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
    def scratch_folder(self) -> str:
        """Return a local folder for large unfinished files, which outlasts the process."""

    @abc.abstractmethod
    def put_file(self, name: str, path: str) -> None:
        """Move a file from the scratch folder into place durably, in one step, with its folders."""

    @abc.abstractmethod
    def move(self, source: str, target: str) -> None:
        """Replace `target` with `source` in one step. `source` may remain until `tidy_up`."""

    def tidy_up(self) -> None:  # noqa: B027 - most folders have nothing to do
        """Remove the files that `move` has left behind."""

    @abc.abstractmethod
    def remove(self, name: str) -> None:
        """Remove a file or a whole folder, if it is there."""

    @abc.abstractmethod
    def sync(self, folders: Iterable[str]) -> None:
        """Make the names in these folders survive a loss of power."""

    @abc.abstractmethod
    def appending(self, name: str) -> contextlib.AbstractContextManager[str]:
        """Give the path of a local file, whose additions reach the file of this name."""

    @abc.abstractmethod
    def lock(self, name: str) -> Lock:
        """Take the lock of this name. Raise WavecrawlError if another driver holds it."""

    @abc.abstractmethod
    def is_locked(self, name: str) -> bool: ...

    def each(self, operation: Callable[[T], object], items: Iterable[T]) -> None:
        """Run operations whose order does not matter."""
        for item in items:
            operation(item)
