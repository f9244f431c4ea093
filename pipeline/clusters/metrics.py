"""A crawl on its scheduler's web server: the dashboard's Crawl tab, and counters in /metrics.

The driver leaves a sample each second as a scheduler event, and both read those.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import time
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from distributed import Client, Scheduler

from pipeline.core.progress import View

TOPIC = "wavecrawl"
_FRESH_SECONDS = 60.0
_COUNTERS = {
    "pages": "Tasks that have got a row in this run",
    "bytes": "Bytes of the bodies fetched in this run, after decompression",
    "errors": "Tasks that have failed in this run",
    "renders": "Pages given to a browser in this run",
}

#: In a scheduler's process: the folders of the crawls that each scheduler serves.
_crawls: WeakKeyDictionary[Scheduler, set[str]] = WeakKeyDictionary()


def sample_of(view: View) -> dict[str, Any]:
    kept = ("folder", "state", "counts", "totals", "rate", "requests")
    return {name: view[name] for name in kept}


def samples(scheduler: Scheduler) -> tuple[tuple[float, dict[str, Any]], ...]:
    return scheduler.get_events(TOPIC)


@contextlib.contextmanager
def mounted(client: Client, folder: str) -> Iterator[None]:
    client.run_on_scheduler(_mount, folder)
    try:
        yield
    finally:
        with contextlib.suppress(Exception):
            if client.status == "running":
                client.sync(_leave, client, folder)


async def _leave(client: Any, folder: str) -> None:
    with contextlib.suppress(Exception):  # the scheduler may have gone
        await asyncio.wait_for(client.run_on_scheduler(_unmount, folder), 3)


def _mount(folder: str, dask_scheduler: Scheduler) -> None:
    _crawls.setdefault(dask_scheduler, set()).add(folder)
    _register()
    show_tab(dask_scheduler)


def _unmount(folder: str, dask_scheduler: Scheduler) -> None:
    """With the last crawl, the tab goes too."""
    (folders := _crawls.get(dask_scheduler, set())).discard(folder)
    show_tab(dask_scheduler, wanted=bool(folders))


def show_tab(scheduler: Scheduler, *, wanted: bool = True) -> None:
    """Does nothing until the scheduler has a dashboard."""
    applications = scheduler.http_application.applications
    if any(hasattr(application, "app_paths") for application in applications):
        from pipeline.clusters import tab

        tab.add(scheduler) if wanted else tab.remove(scheduler)


@functools.cache
def _register() -> None:
    from prometheus_client import REGISTRY

    REGISTRY.register(_Collector())


class _Collector:
    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        latest = {
            sample["folder"]: sample
            for scheduler, folders in list(_crawls.items())
            for moment, sample in samples(scheduler)
            if sample["folder"] in folders and moment > time.time() - _FRESH_SECONDS
        }
        for name, about in _COUNTERS.items():
            counter = CounterMetricFamily(f"wavecrawl_{name}", about, labels=["crawl"])
            for folder, sample in latest.items():
                counter.add_metric([folder], sample["totals"][name])
            yield counter
        tasks = GaugeMetricFamily("wavecrawl_tasks", "Tasks by state", labels=["crawl", "state"])
        requests = GaugeMetricFamily("wavecrawl_requests", "Requests in flight", labels=["crawl"])
        for folder, sample in latest.items():
            requests.add_metric([folder], sample["requests"])
            for state, count in sample["counts"].items():
                tasks.add_metric([folder, state], count)
        yield from (tasks, requests)
