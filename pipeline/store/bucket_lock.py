"""Keep a second driver out of a crawl folder in a bucket, where there is no `flock`.

Each driver creates the next of a row of numbered files, which only one can do, and rewrites it
while it lives. It has lost the folder as soon as a higher number exists.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import threading
import time
from collections.abc import Callable
from typing import Any

import psutil

from pipeline.core.errors import WavecrawlError
from pipeline.store.files import Files
from pipeline.store.lock import in_use

#: The holder rewrites its file this often, in seconds, and counts as dead after the second time.
_RENEWAL_INTERVAL = 2.0
_SILENCE = 15.0


class Lease:
    """Holds the lock from its creation until `release`, unless another driver takes it over.

    Creating it raises if another driver lives, and may wait for a while to find that out.
    """

    def __init__(self, files: Files, folder: str, create: Callable[[str, bytes], None]) -> None:
        self._files = files
        self._folder = folder
        number, holder = _latest(files, folder)
        if holder and not _is_known_dead(holder):
            deadline = time.monotonic() + _SILENCE  # by our clock, since the other's may be off
            while holder and time.monotonic() < deadline:
                time.sleep(_RENEWAL_INTERVAL / 4)
                before = holder
                number, holder = _latest(files, folder)
                if holder and holder != before:
                    raise in_use(str(files), "{process} on {host}".format_map(holder))
        self._number = number + 1
        self._name = f"{folder}/{self._number}"
        try:
            create(self._name, _holder_record())
        except FileExistsError:
            raise in_use(str(files), "that started at the same moment") from None
        self.check()
        for old in _numbers(files, folder):
            if old < self._number:
                files.remove(f"{folder}/{old}")
        self._released = threading.Event()
        self._thread = threading.Thread(target=self._keep_renewing, daemon=True)
        self._thread.start()

    def check(self) -> None:
        """Raise if another driver has taken over."""
        if max(_numbers(self._files, self._folder), default=0) != self._number:
            raise WavecrawlError(f"another run has taken over {self._files}, so this one stops")

    def release(self) -> None:
        self._released.set()
        self._thread.join()
        with contextlib.suppress(OSError):  # it lapses by itself
            self._files.write(self._name, b"null")

    def _keep_renewing(self) -> None:
        while not self._released.wait(_RENEWAL_INTERVAL):
            with contextlib.suppress(OSError):
                self._files.write(self._name, _holder_record())


def is_held(files: Files, folder: str) -> bool:
    """Say whether some driver seems to hold the lock."""
    _, holder = _latest(files, folder)
    return bool(holder and not _is_known_dead(holder) and time.time() - holder["time"] < _SILENCE)


def _numbers(files: Files, folder: str) -> list[int]:
    return [int(name) for name in files.names(folder) if name.isdigit()]


def _latest(files: Files, folder: str) -> tuple[int, Any]:
    """Return the highest number, and its holder's record or None if it has been released."""
    number = max(_numbers(files, folder), default=0)
    try:
        return number, json.loads(files.read(f"{folder}/{number}"))
    except FileNotFoundError:
        return number, None


def _machine() -> str:
    """Name the space in which this process's id is valid. Containers may share a host name."""
    space = os.stat("/proc/self/ns/pid").st_ino if os.path.exists("/proc/self/ns/pid") else 0
    return f"{socket.gethostname()} {psutil.boot_time():.0f} {space}"


def _holder_record() -> bytes:
    """Return the content of this driver's file, which differs at each renewal."""
    who = {"host": socket.gethostname(), "machine": _machine(), "process": os.getpid()}
    return json.dumps(who | {"time": time.time()}).encode()


def _is_known_dead(holder: dict[str, Any]) -> bool:
    return holder["machine"] == _machine() and not psutil.pid_exists(holder["process"])
