"""The file in which a frontier keeps what need not stay in memory, such as the text of URLs."""

from __future__ import annotations

import os
import tempfile
from typing import BinaryIO


class DiskSpillFile:
    """Appends to a file that has no name, so nothing is left of it after a crash."""

    def __init__(self, folder: str | None = None) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - held until `close`
        self._descriptor = self._file.fileno()
        self._size = 0
        #: The first `_base_size` bytes lie in another file, from `_base_start` on.
        self._base: int | None = None
        self._base_start = 0
        self._base_size = 0

    def begin_with(self, file: BinaryIO, size: int) -> None:
        """Take the next bytes of a file that never changes as the first, without copying them."""
        self._base = os.dup(file.fileno())
        self._base_start = file.tell()
        self._base_size = self._size = size

    def put(self, data: bytes) -> int:
        """Append some bytes, and return their offset."""
        offset = self._size
        rest = memoryview(data)
        while rest:
            written = os.pwrite(self._descriptor, rest, self._size - self._base_size)
            self._size += written
            rest = rest[written:]
        return offset

    def get(self, offset: int, size: int) -> bytes:
        if self._base is None or offset >= self._base_size:
            return os.pread(self._descriptor, size, offset - self._base_size)
        start = os.pread(self._base, min(size, self._base_size - offset), self._base_start + offset)
        if offset + size <= self._base_size:
            return start
        return start + os.pread(self._descriptor, size - len(start), 0)

    def close(self) -> None:
        self._file.close()
        if self._base is not None:
            os.close(self._base)
            self._base = None
