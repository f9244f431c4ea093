"""A real Mesos master with one agent. `make test-mesos` installs it."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import requests

from benchmarks.sites import free_port

LAUNCHER = Path(__file__).parents[3] / "scripts" / "mesos" / "mesos_local.py"


class Mesos:
    def __init__(self, work, flags, resources):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = [sys.executable, LAUNCHER, f"--prefix={os.environ['MESOS_PREFIX']}"]
        self._command += [f"--work-dir={work}", f"--port={self.port}", f"--resources={resources}"]
        self._command += [f"--flag={name}={value}" for name, value in flags.items()]
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.PIPE, text=True)
        assert self._process.stdout.readline().startswith("READY")

    def restart_agent(self):
        """The master shares the agent's process, and so restarts too."""
        self._process.send_signal(signal.SIGUSR1)
        assert self._process.stdout.readline().startswith("READY")

    def stop(self):
        self._process.terminate()
        self._process.communicate()

    def frameworks(self):
        return self.get("state")["frameworks"]

    def tasks(self):
        tasks = [task for framework in self.frameworks() for task in framework["tasks"]]
        return [task for task in tasks if task["state"] == "TASK_RUNNING"]

    def get(self, path):
        return requests.get(f"{self.url}/{path}", timeout=30).json()

    def workers(self):
        family = psutil.Process(self._process.pid).children(recursive=True)
        found = []
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [process] * ("--no-nanny" in process.cmdline())
        return found


@pytest.fixture
def mesos(tmp_path):
    started = []

    def begin(resources="cpus:3;mem:8192;disk:1024;ports:[31000-31999]", **flags):
        started.append(Mesos(tmp_path / f"mesos{len(started)}", flags, resources))
        return started[-1]

    yield begin
    for each in started:
        each.stop()
