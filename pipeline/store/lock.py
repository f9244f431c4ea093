"""One driver for each crawl folder. The system frees the lock however its holder ends."""

from __future__ import annotations

import fcntl
import os
import time

from pipeline.errors import WavecrawlError
from pipeline.store import layout
from pipeline.store.files import Files

_PATIENCE = 0.3  # `is_held` takes the lock for an instant


class Lock:
    def __init__(self, files: Files) -> None:
        self._file = open(files.locate(layout.LOCK), "a+")  # noqa: SIM115 - held until `release`
        deadline = time.monotonic() + _PATIENCE
        while not _take(self._file.fileno(), fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                with self._file:
                    holder = files.read(layout.LOCK).decode().strip()
                raise WavecrawlError(
                    f"{files} is in use by process {holder}; wait for it, or choose another --out"
                )
            time.sleep(0.02)
        os.ftruncate(self._file.fileno(), 0)
        os.write(self._file.fileno(), b"%d\n" % os.getpid())

    def release(self) -> None:
        self._file.close()


def is_held(files: Files) -> bool:
    try:
        with open(files.locate(layout.LOCK)) as file:
            return not _take(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _take(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
