"""Launch a `MesosCluster` that lives as long as one run, and grows with its frontier."""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Iterator
from typing import Any

import dask
from distributed import Client

from pipeline.clusters import dashboard
from pipeline.clusters.connection import CLIENT_CONFIG, SCHEDULER_CONFIG, Connection
from pipeline.clusters.mesos.cluster import MesosCluster
from pipeline.core.errors import WavecrawlError
from pipeline.core.progress import Progress
from pipeline.core.settings import Settings

_DEFAULT_MAX_WORKERS = 4
#: One more worker is asked for whenever this many pages, or this many renders, are waiting.
_PAGES_PER_WORKER = 200
_RENDERS_PER_WORKER = 8


@contextlib.contextmanager
def mesos_cluster(settings: Settings, log: logging.Logger) -> Iterator[Connection]:
    """Start a cluster without workers, which the driver's calls of `grow` then ask for."""
    assert settings.mesos
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(CLIENT_CONFIG))
        # The run logs the framework's errors itself, so Python need not print them as well.
        own_log = logging.getLogger("pipeline.clusters.mesos")
        quiet = logging.NullHandler()
        own_log.addHandler(quiet)
        stack.callback(own_log.removeHandler, quiet)
        with dask.config.set(SCHEDULER_CONFIG):
            cluster = MesosCluster(
                settings.mesos,
                settings.mesos_cpus,
                settings.mesos_memory,
                role=settings.mesos_role,
                worker_command=settings.mesos_command,
                image=settings.mesos_image,
                timeout=settings.mesos_wait,
                scheduler_options=dashboard.scheduler_options(settings.dashboard),
                silence_logs=logging.CRITICAL,
            )
        stack.enter_context(cluster)
        client = stack.enter_context(Client(cluster, set_as_default=False))
        size = 0
        has_warned = False

        def grow(progress: Progress) -> None:
            nonlocal size
            need = progress.waiting / _PAGES_PER_WORKER + progress.to_render / _RENDERS_PER_WORKER
            wanted = min(settings.workers or _DEFAULT_MAX_WORKERS, math.ceil(need))
            if wanted > size:
                size = wanted
                log.info("Mesos is asked for worker %d", size)
                cluster.scale(size)

        def maintain() -> None:
            nonlocal has_warned
            error = cluster.fault
            if error and not cluster.scheduler_info["workers"]:
                raise WavecrawlError(error)
            if error and not has_warned:
                log.warning("going on with fewer workers: %s", error)
            has_warned = bool(error)

        def evict(address: str, pid: int) -> None:
            """Have the scheduler drop a worker. The roster then kills and replaces its task.

            Dask's public calls would wait for the worker, which has hung.
            tests/clusters/test_dask_internals.py checks this internal one.
            """
            scheduler: Any = cluster.scheduler
            scheduler.loop.add_callback(scheduler.remove_worker, address, stimulus_id="silent")

        link = dashboard.offer(cluster, settings.dashboard)
        yield Connection(client, link, maintain, evict=evict, grow=grow)
