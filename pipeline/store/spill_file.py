"""The file in which a frontier keeps what need not stay in memory, such as the text of URLs."""

from __future__ import annotations

import os
import tempfile


class DiskSpillFile:
    """Appends to a file that has no name, so nothing is left of it after a crash."""

    def __init__(self, folder: str | None = None) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - held until `close`
        self._descriptor = self._file.fileno()
        self._size = 0

    def put(self, data: bytes) -> int:
        """Append some bytes, and return their offset."""
        offset = self._size
        rest = memoryview(data)
        while rest:
            written = os.pwrite(self._descriptor, rest, self._size)
            self._size += written
            rest = rest[written:]
        return offset

    def get(self, offset: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, offset)

    def close(self) -> None:
        self._file.close()
