"""Connect to a Dask cluster that someone else has started, and leave that cluster as it was.

TLS comes from Dask's own configuration.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from distributed import Client, Security, rpc
from distributed.utils import silence_logging_cmgr

from pipeline.clusters.connection import Connection
from pipeline.clusters.optional import optional
from pipeline.core.errors import InputError, WavecrawlError
from pipeline.core.version_check import require_scheduler

_CONNECT_SECONDS = 10


@contextlib.contextmanager
def existing_cluster(address: str) -> Iterator[Connection]:
    """Connect to the scheduler at `address` for as long as the block runs."""
    try:
        # The calling thread may already run an event loop, as in Jupyter.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _check_protocol(address)).result()
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError, MemoryError) as error:
        reason = str(error).partition("\n")[0] or f"none answers at {address}"
        raise WavecrawlError(f"cannot reach the scheduler: {reason}; check --scheduler") from None
    try:
        yield connection_of(client)
    finally:
        # A client that is trying to reach a lost scheduler logs a traceback as it is closed.
        with contextlib.suppress(OSError), silence_logging_cmgr(logging.CRITICAL):
            client.close(timeout=2)


async def _check_protocol(address: str) -> None:
    """Raise an error unless a scheduler answers at `address` in time.

    A Client would wait for ever on a port that speaks another protocol, such as the dashboard's.
    `ncores` is a handler of Dask's own protocol, which every test of --scheduler calls.
    """
    arguments = Security().get_connection_args("client")
    async with asyncio.timeout(_CONNECT_SECONDS), rpc(address, connection_args=arguments) as peer:
        await peer.ncores()


def connection_of(client: Client) -> Connection:
    """Return a connection through the user's client, once its scheduler has passed the checks."""
    if getattr(client, "status", None) != "running" or client.asynchronous:
        raise InputError("client must be an open distributed.Client that is not asynchronous")
    require_scheduler(client, "pipeline.steps.resident")
    link = None
    with optional("the dashboard"):
        link = client.dashboard_link
    return Connection(client, link, expected_workers=len(client.nthreads()) or 1)
