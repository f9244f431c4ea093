"""The cluster on which `audit` and `export` parse stored pages, by --workers or --scheduler."""

from __future__ import annotations

import contextlib
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pipeline.clusters.workers import LocalWorkers
from pipeline.core.errors import InputError

if TYPE_CHECKING:
    from distributed import Client


@contextlib.contextmanager
def client_for(arguments: Namespace) -> Iterator[Client | None]:
    """Yield a client of the cluster that the flags name, or None if they name none."""
    if arguments.workers and arguments.scheduler:
        raise InputError("give only one of --workers and --scheduler")
    if arguments.scheduler:
        from pipeline.clusters.existing import existing_cluster

        with existing_cluster(arguments.scheduler) as connection:
            yield connection.client
    elif arguments.workers:
        with contextlib.closing(LocalWorkers(arguments.workers)) as workers:
            from pipeline.clusters.local import local_cluster

            with local_cluster(workers, "off") as connection:
                yield connection.client
    else:
        yield None
