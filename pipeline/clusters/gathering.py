"""Awaiting a future in a way that is safe to cancel."""

from __future__ import annotations

import asyncio
from typing import Any

from distributed import Future

_GRACE = 5.0


async def result_of(future: Future[Any]) -> Any:
    """Release the future afterwards, which ends whatever still waits for it.

    A Dask client shares one request among all who gather. Cancelling that fails them all, and,
    if it has not been sent yet, every later gather of that client.
    """
    waiting = asyncio.ensure_future(future)
    waiting.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
    try:
        return await asyncio.shield(waiting)
    except asyncio.CancelledError:
        if future.done():  # released on its way, Dask would warn of a missing result
            await asyncio.wait([waiting], timeout=_GRACE)
        raise
