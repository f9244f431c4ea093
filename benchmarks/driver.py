"""The driver's own ceiling: real Dask workers whose steps are simulated and cost almost nothing.

The scheduler and the workers share another process, so the figure is pages for each second of
the driver's CPU, with all its threads: what it could do with one core to itself.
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
from pipeline.core.messages import Extracted, Feed, FetchReport, Ids, Job
from pipeline.core.rules import WorkerSetup
from pipeline.steps import resident

WEB = Web(pages=200_000, hosts=10_000, children=8, others=35)
_waiting: defaultdict[str, list[Job]] = defaultdict(list)
_due: dict[str, float] = {}
_fetched: dict[int, Job] = {}
_reports: Counter[str] = Counter()
_pages, _counting = itertools.count(), threading.Lock()


def greet(session: str, setup: WorkerSetup) -> resident.Greeting:
    return resident.Greeting(0, False)


def fetch(session: str, feed: Feed) -> FetchReport:
    """Like the real loop, it reports a tenth of a second after it has begun to gather."""
    secede()
    with _counting:
        _waiting[session] += feed.jobs
        due = _due.setdefault(session, time.monotonic() + 0.1)
    time.sleep(max(0, due - time.monotonic()))
    with _counting:
        _due.pop(session, None)
        if not (jobs := _waiting.pop(session, [])):
            return FetchReport()
        _reports[session] += 1
        _fetched.update((job.id, job) for job in jobs)
        return FetchReport(_reports[session], [job.id for job in jobs], answered=True)


def extract(session: str, batch: Ids) -> Extracted:
    with _counting:
        done = min(itertools.islice(_pages, len(batch)))
    return WEB.results(list(map(_fetched.pop, batch.tolist())), done, with_rows=True)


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
            expect("Wavecrawl", len(column(out, "pages", "url")), WEB.pages)
    finally:
        cluster.terminate()
    print(
        f"{workers} workers: {WEB.pages / seconds:,.0f} pages for each second of the driver's CPU"
    )


if __name__ == "__main__":
    for count in (4, 16):
        measure(count)
