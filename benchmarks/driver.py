"""The driver's own ceiling: real Dask workers whose steps are simulated and cost almost nothing.

The scheduler and the workers share another process, so the figure is pages for each second of
the driver's CPU, with all its threads: what it could do with one core to itself.

Bodies are stored. Those of a small batch have their full size. In a large one they are short, which
spares the workers and is the same to the driver, since it never opens a part that they stage.
"""

import asyncio
import itertools
import logging
import multiprocessing
import threading
import time
from collections import Counter, defaultdict
from multiprocessing.connection import Connection

import numpy as np
from distributed import Client, Scheduler, Worker, secede

import pipeline
from benchmarks.measure import column, expect
from benchmarks.sites import scratch
from benchmarks.synthetic import Web
from pipeline.core import schemas
from pipeline.core.messages import Extracted, Feed, FetchReport, Ids, Job
from pipeline.core.rules import Staging, WorkerSetup
from pipeline.steps import resident
from pipeline.steps.extract.finishing import with_parts

WEB = Web(pages=200_000, hosts=10_000, children=8, others=35)
_waiting: defaultdict[str, list[Job]] = defaultdict(list)
_due: dict[str, float] = {}
_fetched: dict[int, Job] = {}
_reports: Counter[str] = Counter()
_stagings: dict[str, Staging] = {}
_BODY = " ".join(map(str, np.random.default_rng(0).integers(0, 5000, 5200))).encode()  # 25 kB
_LARGE_BATCH = 100  # pages, from which a real worker makes parts
_FULL_REPORT = 1300  # pages, which fill the 32 MB of a real one
_pages, _counting = itertools.count(), threading.Lock()


def greet(session: str, setup: WorkerSetup) -> resident.Greeting:
    assert setup.staging
    _stagings[session] = setup.staging
    return resident.Greeting(0, False)


def fetch(session: str, feed: Feed) -> FetchReport:
    """Like the real loop, it reports a tenth of a second after it has begun to gather."""
    secede()
    with _counting:
        _waiting[session] += feed.jobs
        if not feed.wants_report:
            return FetchReport()
        due = _due.setdefault(session, time.monotonic() + 0.1)
    time.sleep(max(0, due - time.monotonic()))
    with _counting:
        _due.pop(session, None)
        jobs = _waiting[session][:_FULL_REPORT]
        del _waiting[session][:_FULL_REPORT]
        if not jobs:
            return FetchReport()
        _reports[session] += 1
        _fetched.update((job.id, job) for job in jobs)
        return FetchReport(_reports[session], [job.id for job in jobs], answered=True)


def extract(session: str, batch: Ids) -> Extracted:
    with _counting:
        done = min(itertools.islice(_pages, len(batch)))
    results = WEB.results(list(map(_fetched.pop, batch.tolist())), done, with_rows=True)
    is_large = len(batch) >= _LARGE_BATCH
    bodies = {"task": batch, "body": [_BODY[:100] if is_large else _BODY] * len(batch)}
    results.rows["bodies"] = schemas.from_columns(bodies, schemas.BODIES)
    return with_parts(results, ["links", "bodies"] if is_large else [], _stagings[session].write)


def _cluster(workers: int, pipe: Connection) -> None:
    async def serve() -> None:
        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        scheduler = await Scheduler(**local)  # type: ignore[arg-type]
        for _ in range(workers):
            await Worker(scheduler.address, nthreads=1, memory_limit=0, **local)  # type: ignore[arg-type]
        pipe.send(scheduler.address)
        await scheduler.finished()

    logging.disable(logging.CRITICAL)
    resident.greet, resident.fetch, resident.extract = greet, fetch, extract  # type: ignore[assignment]
    asyncio.run(serve())


def measure(workers: int) -> None:
    ours, theirs = multiprocessing.Pipe()
    cluster = multiprocessing.get_context("spawn").Process(target=_cluster, args=(workers, theirs))
    cluster.start()
    try:
        with scratch() as out, Client(ours.recv()) as client:
            seed, began = WEB.urls(np.arange(1))[0].as_py(), time.process_time()
            settings = {"scope": "any", "delay": 0, "per_host": 8, "render": "none", "draw": False}
            pipeline.crawl(seed, client=client, out=out, quiet=True, **settings)  # type: ignore[arg-type]
            seconds = time.process_time() - began
            expect("Wavecrawl", len(column(out, "bodies", "task")), WEB.pages)
    finally:
        cluster.terminate()
    print(
        f"{workers} workers: {WEB.pages / seconds:,.0f} pages for each second of the driver's CPU"
    )


if __name__ == "__main__":
    for count in (4, 16):
        measure(count)
