"""Downloads on their way to the driver, which alone has the crawl folder.

A download is one request, however large. Its bytes leave with each report, and the transfer
pauses while too many wait, so this works in constant memory even without Range on the server.
"""

from __future__ import annotations

import re
import threading

from pipeline.core.messages import Headers, Job, Piece

_RIPE_BYTES, _MAX_BYTES = 8 << 20, 16 << 20
_RANGE = re.compile(r"bytes\s+(\d+)-\d+/(\d+|\*)", re.IGNORECASE)


class Spool:
    """What all of a worker's downloads have received since the last report. Safe in any thread."""

    def __init__(self) -> None:
        self._size = 0
        self._chunks: dict[Download, tuple[int, list[bytes]]] = {}  # with where the first lies
        self._changed = threading.Condition()

    def __bool__(self) -> bool:
        return bool(self._chunks)

    def should_be_drained(self) -> bool:
        return self._size >= _RIPE_BYTES

    def has_room(self, patience: float = 0) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self._size < _MAX_BYTES, patience)

    def put(self, download: Download, offset: int, chunk: bytes) -> None:
        with self._changed:
            self._chunks.setdefault(download, (offset, []))[1].append(chunk)
            self._size += len(chunk)

    def drain(self) -> list[Piece]:
        with self._changed:
            chunks, self._chunks, self._size = self._chunks, {}, 0
            self._changed.notify_all()
        return [
            Piece(download.job.id, offset, b"".join(data), download.validator)
            for download, (offset, data) in chunks.items()
        ]


class Download:
    """One attempt. A transport calls `begin` when it has the headers, and then `write`."""

    def __init__(self, job: Job, spool: Spool) -> None:
        self.job, self.spool = job, spool
        self.validator: str | None = None
        self.fault: str | None = None
        self.is_wanted: bool | None = None  # whether the body is the file
        self.size = 0
        self._length: int | None = None

    def begin(self, status: int, headers: Headers) -> bool:
        self.is_wanted = 200 <= status < 300
        etag = headers.get("etag", "W/")
        self.validator = headers.get("last-modified") if etag.startswith("W/") else etag
        if status == 206:
            match, asked = _RANGE.match(headers.get("content-range", "")), self.job.conditions or {}
            is_same = not self.job.offset or self.validator in (None, asked.get("If-Range"))
            if match and int(match[1]) == self.job.offset and is_same:
                self.size, self._length = (
                    self.job.offset,
                    None if match[2] == "*" else int(match[2]),
                )
                self.validator = asked.get("If-Range", self.validator)
            else:
                self._start_over("the server sent another part or version than was asked for")
        elif status == 416 and self.job.offset:
            self._start_over("the server cannot resume it")
        if self.is_wanted:
            self.write(b"")
        return self.is_wanted

    def write(self, chunk: bytes) -> None:
        self.spool.put(self, self.size, chunk)
        self.size += len(chunk)

    def check(self) -> str | None:
        """What is wrong once the transfer has ended. Transports check Content-Length."""
        if self.is_wanted and self._length not in (None, self.size):
            return f"it ended after {self.size:,} of {self._length:,} bytes"
        return self.fault

    def _start_over(self, fault: str) -> None:
        self.fault, self.is_wanted, self.validator = fault, False, None
        self.write(b"")
