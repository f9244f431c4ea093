"""The driver's handle on the local worker processes.

This module imports nothing heavy, so that the workers can be started before the driver's own
imports and load beside them.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile

from pipeline.core.errors import WavecrawlError

_MAX_FAILED_STARTS = 3
#: fork_server.py says why macOS differs.
START_METHOD = "spawn" if sys.platform == "darwin" else "fork"


def core_count() -> int:
    """Return the number of cores that this process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


class LocalWorkers:
    """A fork server and its workers, in a process group that `close` ends as a whole."""

    def __init__(self, count: int | None) -> None:
        self.count = count or core_count()
        self._address = ""
        self._failed_starts = 0
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - held until `close`
        self._fork_server = self._spawn()

    def connect(self, address: str) -> None:
        """Tell the workers the scheduler's address."""
        self._address = address
        assert self._fork_server.stdin
        with contextlib.suppress(BrokenPipeError):  # `maintain` finds out why
            self._fork_server.stdin.write(f"{address}\n".encode())

    def maintain(self) -> None:
        """Start the workers again if their fork server has gone."""
        if self._fork_server.poll() is None:
            return
        if self._fork_server.returncode >= 0:  # a negative status means that it was killed
            self._failed_starts += 1
        self._stop()
        if self._failed_starts >= _MAX_FAILED_STARTS:
            self._output.seek(0)
            last = self._output.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise WavecrawlError(f"the local workers do not start: {last or 'they gave no reason'}")
        self._fork_server = self._spawn()
        self.connect(self._address)

    def evict(self, address: str, pid: int) -> None:
        """Kill a worker that has hung. The fork server then replaces it."""
        with contextlib.suppress(ProcessLookupError):
            if os.getpgid(pid) == self._fork_server.pid:  # the id is still one of ours
                os.kill(pid, signal.SIGKILL)

    def close(self) -> None:
        self._stop()
        self._output.close()

    def _spawn(self) -> subprocess.Popen[bytes]:
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        module = "pipeline.clusters.fork_server"
        return subprocess.Popen(
            [sys.executable, "-P", "-m", module, START_METHOD, str(self.count)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=self._output,
            env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the driver, which drains them
        )

    def _stop(self) -> None:
        assert self._fork_server.stdin
        self._fork_server.stdin.close()
        if self._address:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._fork_server.wait(1)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._fork_server.pid, signal.SIGKILL)
        self._fork_server.wait()
