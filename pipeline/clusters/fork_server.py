"""The process that forks local workers and replaces those that die.

Importing once and forking starts any number of workers in the time of one, and needs no
`__main__` guard in the user's script. The scheduler's address comes on standard input. When
that pipe closes, because the driver has ended in whatever way, every process here exits.

A worker that dies is replaced, unless several in a row have died in its place before they finished
any task. This process exits with 1 when no place is left.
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
import threading
import time
import traceback
from typing import Any, NoReturn

from pipeline.core.exits import describe_exit

_MAX_FAILED_STARTS = 5
_PRELOADED = (
    "distributed",
    "pyarrow.compute",
    "pipeline.steps.resident",
    "pipeline.steps.fetch.loop",
    "pipeline.steps.fetch.curl",
    "pipeline.steps.extract.batch",
)
_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
}


def main(count: int) -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 < hard < 10240 else 10240, hard))
    gc.disable()
    for name in _PRELOADED:
        importlib.import_module(name)
    from pipeline.core.startup import settle

    settle()
    if not (address := sys.stdin.readline().strip()):
        return
    _keep_workers(address, count)


def _keep_workers(address: str, count: int) -> NoReturn:
    starts = mmap.mmap(-1, count)  # for each place: the starts since a task was finished there
    places = {_fork(address, starts, place): place for place in range(count)}
    while places:
        process, waited = os.wait()
        status = os.waitstatus_to_exitcode(waited)
        if status == 0:  # only when the driver or the scheduler has gone
            os._exit(0)
        place = places.pop(process)
        if starts[place] < _MAX_FAILED_STARTS:
            time.sleep(0.1)
            places[_fork(address, starts, place)] = place
    print(f"each {describe_exit(status)} before it had finished a task", flush=True)
    os._exit(1)


def _fork(address: str, starts: mmap.mmap, place: int) -> int:
    starts[place] += 1
    process = os.fork()
    if process == 0:
        try:
            asyncio.run(_work(address, starts, place))
        except Exception:
            traceback.print_exc()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    return process


async def _work(address: str, starts: mmap.mmap, place: int) -> None:
    import dask
    from distributed import Worker, WorkerPlugin

    class NoteFinishedTasks(WorkerPlugin):
        def transition(self, key: Any, start: str, finish: str, **details: Any) -> None:
            if start == "executing" and finish in ("memory", "error"):
                starts[place] = 0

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
    threading.Thread(target=_leave_with_driver, args=(worker.local_directory,), daemon=True).start()
    await worker
    await worker.finished()


def _leave_with_driver(scratch: str) -> NoReturn:
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(scratch, ignore_errors=True)
    with contextlib.suppress(OSError):
        os.unlink(f"{scratch}.dirlock")
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
