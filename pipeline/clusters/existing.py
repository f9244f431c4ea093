"""A Dask cluster that someone else started. TLS comes from Dask's own configuration."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from distributed import Client

from pipeline.clusters.connection import Connection
from pipeline.clusters.fitness import scheduler_fault
from pipeline.errors import InputError, WavecrawlError

_CONNECT_SECONDS = 10


@contextlib.contextmanager
def existing_cluster(address: str) -> Iterator[Connection]:
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        reason = str(error).partition("\n")[0]
        raise WavecrawlError(f"cannot reach the scheduler: {reason}; check --scheduler") from None
    try:
        yield connection_of(client)
    finally:
        with contextlib.suppress(OSError):
            client.close(timeout=2)


def connection_of(client: Client) -> Connection:
    if getattr(client, "status", None) != "running" or client.asynchronous:
        raise InputError("client must be an open distributed.Client that is not asynchronous")
    if fault := scheduler_fault(client):
        raise WavecrawlError(f"the scheduler {fault}; install this release there")
    return Connection(client, client.dashboard_link, expected_workers=len(client.nthreads()) or 1)
