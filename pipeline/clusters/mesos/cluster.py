"""`MesosCluster` is a Dask cluster whose scheduler runs here and whose workers are Mesos tasks."""

from __future__ import annotations

import asyncio
import getpass
import itertools
import math
import shlex
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from dask.utils import parse_bytes
from distributed import Scheduler, SpecCluster
from distributed.deploy.cluster import Cluster
from distributed.deploy.spec import ProcessInterface
from distributed.utils import get_ip

from pipeline.clusters.mesos.framework import Framework
from pipeline.clusters.mesos.master import Masters, Message
from pipeline.clusters.mesos.offers import Needs
from pipeline.clusters.mesos.roster import Roster
from pipeline.core.errors import InputError, WavecrawlError

#: How long Mesos keeps the tasks of a framework that it has lost.
_FAILOVER_SECONDS = 300
#: How long a worker looks for its scheduler before it exits.
_DEATH_SECONDS = 60
#: Without the last, Mesos offers nothing from an agent that has GPUs. No worker takes a GPU.
_CAPABILITIES = ("MULTI_ROLE", "PARTITION_AWARE", "GPU_RESOURCES")


class _Worker(ProcessInterface):
    """A worker as `SpecCluster` sees it. `start` does not wait, since the cluster is locked."""

    def __init__(self, scheduler: str, name: str, framework: Framework, **_: Any) -> None:
        super().__init__()
        self._name, self._framework = name, framework

    async def start(self) -> None:
        self._framework.tell(Roster.want, self._name)
        await super().start()

    async def close(self) -> None:
        self._framework.tell(Roster.drop, self._name)
        await super().close()


class MesosCluster(SpecCluster):
    """Run Dask workers on Mesos. Use `scale` or `adapt` to get some, and `close` to end them.

    Parameters
    ----------
    master_url
        ``http(s)://[user:password@]host:port``; several as a list or joined by commas.
    cpus, memory
        For each worker. It has a thread for each cpu, and at least one.
    ports
        The lowest and highest port that a worker may take from an offer; by default any.
    role, user, name
        The framework's Mesos role, the Unix user of its tasks (by default yours), and its name.
    auth
        Principal and secret, for Basic authentication.
    worker_command
        What stands for ``dask worker``. By default that, with an image; else this Python's.
    image, containerizer
        A Docker image for the workers, and whether "mesos" or "docker" runs it.
    env
        Environment variables for the workers. Whoever can see the tasks can read them.
    host
        Where the scheduler listens. By default this machine's address toward the master.
    scheduler_options
        For `distributed.Scheduler`. The dashboard is on loopback unless they say otherwise.
    timeout
        Seconds without a master, a fitting offer or a started worker, until that is reported.
    **options
        For `distributed.SpecCluster`, such as `security` and `asynchronous`.

    Raises
    ------
    WavecrawlError
        No master answers, or it refuses the login or the role.

    Examples
    --------
    >>> with MesosCluster("http://mesos:5050", cpus=2, memory="4GiB") as cluster:
    ...     cluster.adapt(maximum=20)
    ...     client = cluster.get_client()
    """

    def __init__(
        self,
        master_url: str | Iterable[str],
        cpus: float = 1,
        memory: str | int = "1GiB",
        *,
        ports: tuple[int, int] = (1, 65535),
        role: str = "*",
        user: str | None = None,
        name: str = "wavecrawl",
        auth: tuple[str, str] | None = None,
        worker_command: str | Sequence[str] | None = None,
        image: str | None = None,
        containerizer: str = "mesos",
        env: Mapping[str, str] | None = None,
        host: str | None = None,
        scheduler_options: Mapping[str, Any] | None = None,
        timeout: float = 60,
        **options: Any,
    ) -> None:
        masters = Masters(master_url, auth)
        needs = _needs(cpus, memory, ports)
        self._sizes = {"nthreads": max(1, int(cpus)), "memory_limit": int(needs.mebibytes * 2**20)}
        self._command = _command(worker_command, image)
        self._container = _container(image, containerizer)
        self._env = [{"name": key, "value": str(value)} for key, value in (env or {}).items()]
        self._numbers = itertools.count()
        info: Message = {
            "name": name,
            "user": user or getpass.getuser(),
            "roles": [role],
            "failover_timeout": _FAILOVER_SECONDS,
            "checkpoint": True,  # or an agent that restarts would kill its workers
            "capabilities": [{"type": name} for name in _CAPABILITIES],
        }
        if masters.login:
            info["principal"] = masters.login[0]
        self._roster = Roster(needs, role, self._describe, timeout, time.monotonic)
        framework = Framework(masters, info, self._roster, timeout)
        self._framework = framework
        try:
            leader = urlsplit(framework.leader)
            scheduler = {
                "host": host or get_ip(str(leader.hostname), leader.port or 5050),
                "port": 0,
                "dashboard_address": "127.0.0.1:8787",
                "security": options.get("security"),
                **(scheduler_options or {}),
            }
            super().__init__(
                scheduler={"cls": Scheduler, "options": scheduler},
                worker={"cls": _Worker, "options": {"framework": framework, **self._sizes}},
                name=name,
                **options,
            )
        except BaseException:
            framework.close()
            raise

    @property
    def fault(self) -> str | None:
        """The reason why wanted workers do not come, or None. `wait_for_workers` raises it."""
        return self._framework.error

    def _describe(self, name: str, host: str, port: int) -> Message:
        """Return the fields of a TaskInfo that run the named worker on this host and port."""
        scheduler: Any = self.scheduler
        flags = {
            "name": name,
            "host": host,
            "worker-port": port,
            "nthreads": self._sizes["nthreads"],
            "memory-limit": self._sizes["memory_limit"],
            "death-timeout": _DEATH_SECONDS,
            "dashboard-address": "127.0.0.1:0",
            "local-directory": ".",  # the sandbox, which Mesos clears away
        }
        self._roster.scheduler = scheduler.contact_address or scheduler.address
        words = [*self._command, self._roster.scheduler]
        words += ["--no-nanny", "--no-dashboard", *(f"--{k}={v}" for k, v in flags.items())]
        # Through a shell, because the two containerizers disagree on what `arguments` holds.
        command = {"value": f"exec {shlex.join(words)}", "environment": {"variables": self._env}}
        return {"command": command, **self._container}

    # The methods below override private ones of SpecCluster, which has no public way to name
    # workers, to replace lost ones, or to act as it waits and closes.
    # tests/clusters/test_dask_internals.py fails if Dask stops calling them in this way.

    def _new_worker_name(self, worker_number: int) -> str:
        return f"worker-{next(self._numbers)}"  # never that of one which may still be closing

    def _update_worker_status(self, op: str, msg: Any) -> None:
        """Tell the roster of the change, so that it replaces a worker that Dask has lost."""
        if op == "add":
            for worker in msg["workers"].values():
                self._framework.tell(Roster.joined, worker["name"])
        elif op == "remove" and msg in self.scheduler_info["workers"]:
            self._framework.tell(Roster.left, self.scheduler_info["workers"][msg]["name"])
        Cluster._update_worker_status(self, op, msg)

    async def _wait_for_workers(self, n_workers: int = 0, timeout: float | None = None) -> None:
        waiting = asyncio.ensure_future(super()._wait_for_workers(n_workers, timeout))
        while not waiting.done():
            await asyncio.wait([waiting], timeout=0.1)
            error = self.fault
            if error and not waiting.done():
                waiting.cancel()
                raise WavecrawlError(error)
        waiting.result()

    async def _close(self) -> None:
        try:
            await super()._close()
        finally:
            self._framework.close()


def _needs(cpus: float, memory: str | int, ports: tuple[int, int]) -> Needs:
    try:
        mebibytes = math.ceil(parse_bytes(memory) / 2**20)
    except (ValueError, TypeError):
        mebibytes = 0
    if mebibytes < 32:
        raise InputError(f"memory must be a size of at least 32MiB, such as '2GiB', not {memory!r}")
    if not isinstance(cpus, int | float) or not 0.01 <= cpus < math.inf:
        raise InputError(f"cpus must be a number of at least 0.01, not {cpus!r}")
    if len(ports) != 2 or not 0 < ports[0] <= ports[1] < 65536:
        raise InputError(f"ports must be the lowest and the highest port, not {ports!r}")
    return Needs(cpus, mebibytes, range(ports[0], ports[1] + 1))


def _command(given: str | Sequence[str] | None, image: str | None) -> list[str]:
    try:
        words = shlex.split(given) if isinstance(given, str) else list(given or ())
    except ValueError as error:
        raise InputError(f"the worker command cannot be read: {error}") from None
    return words or (["dask", "worker"] if image else [sys.executable, "-m", "dask", "worker"])


def _container(image: str | None, containerizer: str) -> Message:
    kinds = {
        "mesos": {"image": {"type": "DOCKER", "docker": {"name": image}}},
        "docker": {"image": image, "network": "HOST"},
    }
    if containerizer not in kinds:
        raise InputError(f"containerizer must be 'mesos' or 'docker', not {containerizer!r}")
    container = {"type": containerizer.upper(), containerizer: kinds[containerizer]}
    return {"container": container} if image else {}
