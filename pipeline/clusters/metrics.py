"""Show a crawl on its scheduler's web server, as the dashboard's Crawl tab and in /metrics.

The driver logs a sample each second as a scheduler event, and both the tab and the Prometheus
counters read those events. A function that takes a scheduler runs in the scheduler's process.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

from distributed import Client, Scheduler

from pipeline.clusters.optional import optional
from pipeline.core.progress import View
from pipeline.core.state import Outcome

TOPIC = "wavecrawl"
#: A crawl whose last sample is older than this has died, and is no longer counted.
_FRESH_SECONDS = 60.0
_UNMOUNT_SECONDS = 3.0
_COUNTERS = {
    "pages": "Tasks that have got a row in this run",
    "bytes": "Bytes of the bodies fetched in this run, after decompression",
    "errors": "Tasks that have failed in this run",
    "renders": "Pages given to a browser in this run",
}

#: In a scheduler's process: the folders of the crawls that each scheduler serves.
_crawls: WeakKeyDictionary[Scheduler, set[str]] = WeakKeyDictionary()


def sample_of(view: View) -> dict[str, Any]:
    """Return the members of the view that the tab and the counters need."""
    names = ("folder", "state", "counts", "totals", "rate", "requests")
    return {name: view[name] for name in names}


@contextlib.contextmanager
def mounted(client: Client, view: Callable[[], View]) -> Iterator[Callable[[str], None]]:
    """Show a crawl on the client's scheduler while the block runs, if possible.

    Tell the function that this yields how the crawl has ended, unless it does so by an error.
    """
    folder = view()["folder"]
    states = [Outcome.ERROR.value]
    with optional("the Prometheus counters"):
        client.run_on_scheduler(_mount, folder)
    with optional("the dashboard's Crawl tab"):
        client.run_on_scheduler(add_tab)
    try:
        yield states.append
    finally:
        with contextlib.suppress(Exception):  # the scheduler may have gone
            if client.status == "running":
                last = sample_of(view()) | {"state": states[-1], "has_ended": True}
                client.sync(_ask_to_unmount, client, last)


def add_tab(dask_scheduler: Scheduler) -> None:
    """Add the Crawl tab, unless the scheduler has no dashboard or has not loaded it yet."""
    if _has_dashboard(dask_scheduler):
        from pipeline.clusters import tab  # which imports Bokeh

        tab.add(dask_scheduler, _samples)


def _has_dashboard(scheduler: Scheduler) -> bool:
    """Say whether a Bokeh server is among the scheduler's web applications."""
    return any(hasattr(each, "app_paths") for each in scheduler.http_application.applications)


def _samples(scheduler: Scheduler) -> tuple[tuple[float, dict[str, Any]], ...]:
    return scheduler.get_events(TOPIC)


def _mount(folder: str, dask_scheduler: Scheduler) -> None:
    _crawls.setdefault(dask_scheduler, set()).add(folder)
    _register_collector()


async def _ask_to_unmount(client: Any, last_sample: dict[str, Any]) -> None:
    with contextlib.suppress(Exception):
        await asyncio.wait_for(client.run_on_scheduler(_unmount, last_sample), _UNMOUNT_SECONDS)


async def _unmount(last_sample: dict[str, Any], dask_scheduler: Scheduler) -> None:
    """Show a crawl's end and forget it. Remove the tab if that was the scheduler's last crawl."""
    dask_scheduler.log_event(TOPIC, last_sample)
    folders = _crawls.get(dask_scheduler, set())
    folders.discard(last_sample["folder"])
    if _has_dashboard(dask_scheduler):
        from pipeline.clusters import tab

        await tab.wait_for_update(dask_scheduler)
        if not folders:
            tab.remove(dask_scheduler)


@functools.cache
def _register_collector() -> None:
    from prometheus_client import REGISTRY

    REGISTRY.register(_Collector())


class _Collector:
    """A Prometheus collector that reports the latest sample of each running crawl."""

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        latest = {}
        for scheduler, folders in list(_crawls.items()):
            for moment, sample in _samples(scheduler):
                if sample["folder"] in folders and moment > time.time() - _FRESH_SECONDS:
                    latest[sample["folder"]] = sample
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
                if state not in ("running", "rendered"):  # those are among the others
                    tasks.add_metric([folder, state], count)
        yield from (tasks, requests)
