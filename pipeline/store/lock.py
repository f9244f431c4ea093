"""Keep a second driver out of a crawl folder on a disk."""

from __future__ import annotations

import fcntl
import os
import time

from pipeline.core.errors import WavecrawlError

_PATIENCE = 0.3  # `is_held` takes the lock for an instant


def in_use(folder: str, holder: str) -> WavecrawlError:
    """Return the error for a folder that another driver holds."""
    return WavecrawlError(
        f"{folder} is in use by process {holder}; wait for it, or choose another --out"
    )


class FileLock:
    """Holds an `flock`, which the system frees however the process ends."""

    def __init__(self, path: str, folder: str) -> None:
        self._file = open(path, "a+")  # noqa: SIM115 - held until `release`
        deadline = time.monotonic() + _PATIENCE
        while not _take(self._file.fileno(), fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                with self._file:
                    self._file.seek(0)
                    raise in_use(folder, self._file.read().strip())
            time.sleep(0.02)
        os.ftruncate(self._file.fileno(), 0)
        os.write(self._file.fileno(), b"%d\n" % os.getpid())

    def check(self) -> None:
        """Do nothing, since no other driver can take this lock away."""

    def release(self) -> None:
        self._file.close()


def is_held(path: str) -> bool:
    """Say whether some driver holds the lock."""
    try:
        with open(path) as file:
            return not _take(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _take(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
