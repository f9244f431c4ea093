"""Await a Dask future in a way that is safe to cancel."""

from __future__ import annotations

import asyncio
from typing import Any

from distributed import Future

_GRACE_SECONDS = 5.0


async def result_of(future: Future[Any]) -> Any:
    """Return the future's result. The caller must release the future, which ends any wait left.

    A Dask client shares one request among all who gather. Cancelling that fails them all, and,
    if it has not been sent yet, every later gather of that client.
    """
    waiting = asyncio.ensure_future(future)
    # Reading the exception keeps asyncio from logging it after a cancelled wait.
    waiting.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
    try:
        return await asyncio.shield(waiting)
    except asyncio.CancelledError:
        if future.done():  # Dask would warn if it were released while its result travels
            await asyncio.wait([waiting], timeout=_GRACE_SECONDS)
        raise
