"""A LocalCluster that lives as long as one run, and listens on loopback alone."""

from __future__ import annotations

import contextlib
import logging
import socket
from collections.abc import Iterator

import dask
from distributed import Client, LocalCluster

from pipeline.clusters.connection import Connection
from pipeline.clusters.dashboard import LazyDashboard
from pipeline.clusters.workers import LocalWorkers
from pipeline.errors import WavecrawlError

_CONFIG = {
    "distributed.scheduler.work-stealing": False,  # every task is pinned to a worker
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.large-graph-warning-threshold": "2GB",  # documents go to browsers that way
}


@contextlib.contextmanager
def local_cluster(workers: LocalWorkers, dashboard: str) -> Iterator[Connection]:
    shown = dashboard != "off"
    address = _free(dashboard) if shown else "127.0.0.1:0"
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(_CONFIG))
        cluster = stack.enter_context(
            LocalCluster(
                n_workers=0,
                host="127.0.0.1",
                silence_logs=logging.CRITICAL,
                dashboard_address=address,
                scheduler_kwargs={"dashboard": False, "dashboard_address": address},
            )
        )
        if shown:
            LazyDashboard(cluster.scheduler)
        workers.connect(cluster.scheduler_address)
        client = stack.enter_context(Client(cluster, set_as_default=False, direct_to_workers=True))
        stack.callback(workers.close)
        yield Connection(
            client,
            cluster.dashboard_link if shown else None,
            workers.tend,
            workers.count,
            workers.evict,
        )


def _free(address: str) -> str:
    """The address, or if its port is taken, any port on the same interface."""
    name, _, port = address.rpartition(":")
    for choice in (int(port), 0):
        try:
            with socket.create_server((name, choice)) as probe:
                return f"{name}:{probe.getsockname()[1]}"
        except OSError as error:
            reason = error.strerror
    raise WavecrawlError(f"the dashboard cannot listen on {address}: {reason}; change --dashboard")
