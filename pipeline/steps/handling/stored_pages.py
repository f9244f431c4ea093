"""A worker's side of the `map` command, which runs handlers on pages that the driver sends."""

from __future__ import annotations

import threading

from pipeline.core.messages import Extracted, Response
from pipeline.core.rules import WorkerSetup
from pipeline.steps.extract.batch import extract
from pipeline.steps.handling.handler_pool import HandlerPool
from pipeline.steps.heartbeat import ExpiredError, Heartbeat

#: The handler process of each `map` that is under way. One that gets no work ends by itself.
_pools: dict[str, tuple[HandlerPool, Heartbeat]] = {}
_lock = threading.Lock()


def handle(name: str, setup: WorkerSetup, responses: list[Response]) -> Extracted:
    """Return the rows that the handlers make of these responses. `name` stands for one `map`."""
    pool, heartbeat = _pool_of(name, setup)
    batch = pool.add(responses)
    results = []
    has_more = True
    while has_more:
        heartbeat.renew()
        ended, has_more = pool.take(batch)
        results += ended
    return extract(results, setup.rules)


def close(name: str) -> None:
    """End the handler process of a `map`, if this worker has started one."""
    with _lock:
        if name in _pools:
            pool, _ = _pools.pop(name)
            pool.close()


def _pool_of(name: str, setup: WorkerSetup) -> tuple[HandlerPool, Heartbeat]:
    assert setup.handlers
    with _lock:
        try:
            _pools[name][1].renew()
        except (KeyError, ExpiredError):
            heartbeat = Heartbeat(lambda: False)
            _pools[name] = HandlerPool(setup.rules, setup.handlers, heartbeat), heartbeat
        return _pools[name]
