"""A MesosCluster that lives as long as one run, and grows with its frontier."""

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

_WORKERS = 4  # without --workers
_PAGES_EACH, _RENDERS_EACH = 200, 8  # this many waiting call for one more worker


@contextlib.contextmanager
def mesos_cluster(settings: Settings, log: logging.Logger) -> Iterator[Connection]:
    assert settings.mesos
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(CLIENT_CONFIG))
        own_log = logging.getLogger("pipeline.clusters")
        own_log.addHandler(quiet := logging.NullHandler())  # the run says these things itself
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
        size, told = 0, False

        def grow(progress: Progress) -> None:
            nonlocal size
            need = progress.waiting / _PAGES_EACH + progress.to_render / _RENDERS_EACH
            if (wanted := min(settings.workers or _WORKERS, math.ceil(need))) > size:
                log.info("Mesos is asked for worker %d", size := wanted)
                cluster.scale(size)

        def tend() -> None:
            nonlocal told
            if (fault := cluster.fault) and not cluster.scheduler_info["workers"]:
                raise WavecrawlError(fault)
            if fault and not told:
                log.warning("going on with fewer workers: %s", fault)
            told = bool(fault)

        def evict(address: str, process: int) -> None:
            """Its task is killed and replaced once the scheduler has let go of it."""
            scheduler: Any = cluster.scheduler
            scheduler.loop.add_callback(scheduler.remove_worker, address, stimulus_id="silent")

        link = dashboard.offer(cluster, settings.dashboard)
        yield Connection(client, link, tend, evict=evict, grow=grow)
