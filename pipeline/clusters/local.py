"""Launch a `LocalCluster` that lives as long as one run, and listens on loopback alone."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator

import dask
from distributed import Client, LocalCluster

from pipeline.clusters import dashboard
from pipeline.clusters.connection import CLIENT_CONFIG, SCHEDULER_CONFIG, Connection
from pipeline.clusters.workers import LocalWorkers


@contextlib.contextmanager
def local_cluster(workers: LocalWorkers, address: str) -> Iterator[Connection]:
    """Start a scheduler and have `workers` join it. `address` is the value of --dashboard."""
    options = dashboard.scheduler_options(address)
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(CLIENT_CONFIG))
        with dask.config.set(SCHEDULER_CONFIG):
            cluster = LocalCluster(
                n_workers=0,
                host="127.0.0.1",
                silence_logs=logging.CRITICAL,
                dashboard_address=options["dashboard_address"],
                scheduler_kwargs=options,
            )
        stack.enter_context(cluster)
        workers.connect(cluster.scheduler_address)
        client = stack.enter_context(Client(cluster, set_as_default=False, direct_to_workers=True))
        stack.callback(workers.close)
        link = dashboard.offer(cluster, address)
        yield Connection(
            client, link, workers.maintain, workers.count, workers.evict, is_local=True
        )
