"""The process that forks local workers and replaces those that die.

Importing once and forking starts any number of workers in the time of one, and needs no
`__main__` guard in the user's script. The scheduler's address comes on standard input. When
that pipe closes, because the driver has ended in whatever way, every process here exits.

On macOS, a forked process may crash in system libraries, as in the look-up of a name. There each
worker is a new Python, which runs this module with its slot.

Each worker has a slot. One that dies is replaced, unless several in a row have died in its slot
before they finished any task. This process exits with 1 when no slot is left.
"""

from __future__ import annotations

import asyncio
import contextlib
import gc
import importlib
import logging
import mmap
import os
import resource
import shutil
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from pipeline.core.exits import describe_exit

_MAX_FAILED_STARTS = 5
_OPEN_FILES = 10240
_PRELOADED = (
    "distributed",
    "pyarrow.compute",
    "pipeline.steps.resident",
    "pipeline.steps.fetch.loop",
    "pipeline.steps.fetch.curl",
    "pipeline.steps.extract.batch",
    "pipeline.steps.extract.finishing",
    "pipeline.store.staging",
)
_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
}


def main(count: int, *, forks: bool) -> None:
    """Wait for the scheduler's address, and keep `count` workers."""
    _set_open_file_limit()
    if forks:
        _preload()
    if address := sys.stdin.readline().strip():
        _keep_workers(address, count, _fork if forks else _spawn)


def _preload() -> None:
    gc.disable()
    for name in _PRELOADED:
        importlib.import_module(name)
    from pipeline.core.startup import settle

    settle()


def _set_open_file_limit() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft = hard if 0 < hard < _OPEN_FILES else _OPEN_FILES
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def _keep_workers(address: str, count: int, launch: Callable[[str, int, int], int]) -> NoReturn:
    # One byte for each slot, shared with the workers, counts the starts since a finished task.
    shared = tempfile.TemporaryFile()  # noqa: SIM115 - held until this process ends
    shared.truncate(count)
    starts = mmap.mmap(shared.fileno(), 0)

    def start(slot: int) -> int:
        starts[slot] += 1
        return launch(address, shared.fileno(), slot)

    slots = {start(slot): slot for slot in range(count)}
    while slots:
        pid, wait_status = os.wait()
        status = os.waitstatus_to_exitcode(wait_status)
        if status == 0:  # only when the driver or the scheduler has gone
            os._exit(0)
        slot = slots.pop(pid)
        if starts[slot] < _MAX_FAILED_STARTS:
            time.sleep(0.1)
            slots[start(slot)] = slot
    print(f"each {describe_exit(status)} before it had finished a task", flush=True)
    os._exit(1)


def _fork(address: str, starts_descriptor: int, slot: int) -> int:
    """Start a worker as a copy of this process, and return its process id."""
    pid = os.fork()
    if pid == 0:
        _be_worker(address, starts_descriptor, slot)
    return pid


def _spawn(address: str, starts_descriptor: int, slot: int) -> int:
    """Start a worker as a new program, and return its process id."""
    os.set_inheritable(starts_descriptor, True)
    command = [sys.executable, "-P", __file__, "worker", address, starts_descriptor, slot]
    return os.posix_spawn(sys.executable, list(map(str, command)), os.environ)


def _be_worker(address: str, starts_descriptor: int, slot: int) -> NoReturn:
    try:
        asyncio.run(_work(address, mmap.mmap(starts_descriptor, 0), slot))
    except Exception:
        traceback.print_exc()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    os._exit(1)


async def _work(address: str, starts: mmap.mmap, slot: int) -> None:
    import dask
    from distributed import Worker, WorkerPlugin

    class NoteFinishedTasks(WorkerPlugin):
        """Tells the fork server that this worker has started well."""

        def transition(self, key: Any, start: str, finish: str, **details: Any) -> None:
            if start == "executing" and finish in ("memory", "error"):
                starts[slot] = 0

    dask.config.set(_CONFIG)
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    # Tasks here are short and their results small; Dask's memory limits would only pause them.
    worker = Worker(
        address,
        nthreads=1,
        host="127.0.0.1",
        dashboard=False,
        dashboard_address="127.0.0.1:0",
        memory_limit=0,
        plugins=(NoteFinishedTasks(),),
    )
    threading.Thread(target=_exit_with_driver, args=(worker.local_directory,), daemon=True).start()
    await worker
    await worker.finished()


def _exit_with_driver(scratch: str) -> NoReturn:
    """Wait until the driver's pipe closes, remove the worker's folder, and exit."""
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(scratch, ignore_errors=True)
    with contextlib.suppress(OSError):
        os.unlink(f"{scratch}.dirlock")  # Dask's lock on the folder
    os._exit(0)


if __name__ == "__main__":
    if sys.argv[1] == "worker":
        _preload()
        _be_worker(sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
    main(int(sys.argv[2]), forks=sys.argv[1] == "fork")
