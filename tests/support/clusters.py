"""Real `dask scheduler` and `dask worker` processes, on loopback."""

import json
import os
import subprocess
import sys

from tests.support.runs import wait_until

_LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder, *flags, env=None):
        self._folder, self._flags, self._processes = folder, flags, []
        folder.mkdir()
        card = folder / "scheduler.json"
        self.scheduler = self._start(
            [], "scheduler", "--port", "0", "--scheduler-file", card, env=env
        )
        wait_until(lambda: card.exists() and card.read_text().endswith("}"))
        self.address = json.loads(card.read_text())["address"]

    def worker(self, *flags, env=None, before=()):
        return self._start(
            before, "worker", self.address, "--no-nanny", "--nthreads=1", *flags, env=env
        )

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self, before, *words, env):
        command = [*before, sys.executable, "-m", "dask", *words, *_LOCAL, *self._flags]
        settings = os.environ | {"TMPDIR": str(self._folder)} | (env or {})
        self._processes.append(subprocess.Popen(command, cwd=self._folder, env=settings))
        return self._processes[-1]


def python_with(folder, code):
    """The environment of a Python that runs this code first."""
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": str(folder)}
