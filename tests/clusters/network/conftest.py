"""Machines that are network namespaces on one switch. This needs root, and Linux."""

import contextlib
import ctypes
import os
import secrets
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.runs import kill

_CLONE_NEWNET = 0x40000000


def ip(*words):
    subprocess.run(["ip", *words], check=True)


class Network:
    """Nothing leads out of it, and the machine's own network is not changed."""

    def __init__(self):
        self.addresses = {}
        self._prefix, self._names, self._processes = f"wavecrawl-{secrets.token_hex(3)}", [], []
        self._add_namespace("switch")
        self.ip("switch", "link", "add", "name", "hub", "up", "type", "bridge")

    def add(self, name):
        """Add a machine, and return its address."""
        self._add_namespace(name)
        address = self.addresses[name] = f"10.77.0.{len(self.addresses) + 1}"
        peer = ["peer", "name", "eth0", "netns", f"{self._prefix}-{name}"]
        self.ip("switch", "link", "add", "name", name, "up", "master", "hub", "type", "veth", *peer)
        self.ip(name, "address", "add", f"{address}/24", "dev", "eth0")
        self.ip(name, "link", "set", "eth0", "up")
        return address

    def ip(self, name, *words):
        ip("-n", f"{self._prefix}-{name}", *words)

    def plug(self, name, *, is_in):
        """Unplug a machine from the switch, or plug it in again. No side is told."""
        self.ip(
            "switch", "link", "set", "dev", name, *(["master", "hub"] if is_in else ["nomaster"])
        )

    def start(self, name, command, mounts="true", **options):
        """Start a process on a machine, after a shell command whose mounts only it sees."""
        shell = ["sh", "-c", f'{mounts} && exec "$@"', "sh", *map(str, command)]
        words = ["ip", "netns", "exec", f"{self._prefix}-{name}", *shell]
        self._processes.append(subprocess.Popen(words, stdin=subprocess.DEVNULL, **options))
        return self._processes[-1]

    def call(self, name, function):
        """Call a function in a thread on a machine. The sockets that it opens stay there."""

        def enter_and_call():
            with open(f"/run/netns/{self._prefix}-{name}") as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
                    raise OSError(os.strerror(ctypes.get_errno()))
            return function()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(enter_and_call).result()

    def close(self):
        for process in self._processes:
            if process.poll() is None:
                with contextlib.suppress(psutil.NoSuchProcess):
                    kill(psutil.Process(process.pid).children(recursive=True))
                process.kill()
                process.wait()
        for name in self._names:
            ip("netns", "delete", f"{self._prefix}-{name}")

    def _add_namespace(self, name):
        ip("netns", "add", f"{self._prefix}-{name}")
        self._names.append(name)
        self.ip(name, "link", "set", "lo", "up")


@pytest.fixture
def network():
    with contextlib.closing(Network()) as made:
        yield made
