"""Downloads on their way to the driver, which alone has the crawl folder.

A download is one request, however large. Its bytes leave with each report, and the transfer
pauses while too many wait, so this works in constant memory even without Range on the server.
"""

from __future__ import annotations

import re
import threading

from pipeline.core.messages import Headers, Job, Piece

#: The spool asks to be drained at the first size, and downloads pause at the second.
_DRAIN_BYTES = 8 << 20
_MAX_BYTES = 16 << 20
_RANGE = re.compile(r"bytes\s+(\d+)-\d+/(\d+|\*)", re.IGNORECASE)


class Spool:
    """Holds what a worker's downloads have received since the last report. It is thread-safe."""

    def __init__(self) -> None:
        self._size = 0
        self._chunks: dict[Download, tuple[int, list[bytes]]] = {}  # with the offset of the first
        self._changed = threading.Condition()

    def __bool__(self) -> bool:
        return bool(self._chunks)

    def should_be_drained(self) -> bool:
        return self._size >= _DRAIN_BYTES

    def has_room(self, patience: float = 0) -> bool:
        """Say whether more may be put, after waiting up to `patience` seconds for that."""
        with self._changed:
            return self._changed.wait_for(lambda: self._size < _MAX_BYTES, patience)

    def put(self, download: Download, offset: int, chunk: bytes) -> None:
        with self._changed:
            self._chunks.setdefault(download, (offset, []))[1].append(chunk)
            self._size += len(chunk)

    def drain(self) -> list[Piece]:
        """Empty the spool, and return one piece for each download that has added to it."""
        with self._changed:
            chunks = self._chunks
            self._chunks = {}
            self._size = 0
            self._changed.notify_all()
        return [
            Piece(download.job.id, offset, b"".join(data), download.validator)
            for download, (offset, data) in chunks.items()
        ]


class Download:
    """One attempt at a download. A transport calls `begin` with the headers, and then `write`."""

    def __init__(self, job: Job, spool: Spool) -> None:
        self.job = job
        self.spool = spool
        self.validator: str | None = None  # names the file's version, for a resume's If-Range
        self.error: str | None = None
        self.is_wanted: bool | None = None  # whether the body is the file; None before `begin`
        self.size = 0  # with what the driver had before
        self._length: int | None = None  # of the whole file, if Content-Range gave it

    def begin(self, status: int, headers: Headers) -> bool:
        """Take the response's head, and return whether its body belongs to the file."""
        self.is_wanted = 200 <= status < 300
        etag = headers.get("etag", "W/")
        self.validator = headers.get("last-modified") if etag.startswith("W/") else etag
        if status == 206:
            match = _RANGE.match(headers.get("content-range", ""))
            asked = self.job.conditions or {}
            is_same = not self.job.offset or self.validator in (None, asked.get("If-Range"))
            if match and int(match[1]) == self.job.offset and is_same:
                self.size = self.job.offset
                self._length = None if match[2] == "*" else int(match[2])
                self.validator = asked.get("If-Range", self.validator)
            else:
                self._start_over("the server sent another part or version than was asked for")
        elif status == 416 and self.job.offset:
            self._start_over("the server cannot resume it")
        if self.is_wanted:
            self.write(b"")  # so that an empty file reaches the driver too
        return self.is_wanted

    def write(self, chunk: bytes) -> None:
        self.spool.put(self, self.size, chunk)
        self.size += len(chunk)

    def check(self) -> str | None:
        """Return what is wrong with an ended download, beyond what the transport checks."""
        if self.is_wanted and self._length not in (None, self.size):
            return f"it ended after {self.size:,} of {self._length:,} bytes"
        return self.error

    def _start_over(self, error: str) -> None:
        """Fail this attempt, and make the driver drop the part of the file that it has."""
        self.error = error
        self.is_wanted = False
        self.validator = None
        self.write(b"")
