"""The dashboard of a scheduler that Wavecrawl starts itself.

It is loaded when a browser first asks for it, because importing Bokeh would add most of a second
to every run. Dask offers no such delay, so this uses the scheduler's `http_application` and
`http_server`, and `distributed.dashboard.scheduler.connect`, each within `optional`.
"""

from __future__ import annotations

import socket
from typing import Any

from distributed import Scheduler, SpecCluster
from tornado.httputil import HTTPServerRequest

from pipeline.clusters import metrics
from pipeline.clusters.optional import optional
from pipeline.core.errors import WavecrawlError


def scheduler_options(address: str) -> dict[str, Any]:
    """Return the options of a scheduler whose web server listens where --dashboard says."""
    listening = "127.0.0.1:0" if address == "off" else _free_address(address)
    return {"dashboard": False, "dashboard_address": listening}


def offer(cluster: SpecCluster, address: str) -> str | None:
    """Have the dashboard load on its first request. Return its URL, or None if there is none."""
    if address == "off":
        return None
    with optional("the dashboard"):
        scheduler: Any = cluster.scheduler
        scheduler.http_application.add_application(_Loader(scheduler))
        return f"http://{address.rpartition(':')[0]}:{scheduler.http_server.port}/status"
    return None


def _free_address(address: str) -> str:
    """Return `address`, or if its port is taken, a free port on the same interface."""
    host, _, wanted_port = address.rpartition(":")
    for port in (int(wanted_port), 0):
        try:
            with socket.create_server((host, port)) as probe:
                return f"{host}:{probe.getsockname()[1]}"
        except OSError as error:
            reason = error.strerror
    raise WavecrawlError(f"the dashboard cannot listen on {address}: {reason}; change --dashboard")


class _Loader:
    """A stand-in for the dashboard, which replaces itself with the real one when it is asked.

    The scheduler's web server asks it only for paths that none of its own routes serves.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def find_handler(self, request: HTTPServerRequest, **options: Any) -> Any:
        router = self._scheduler.http_application
        router.applications = [each for each in router.applications if each is not self]
        with optional("the dashboard"):
            from distributed.dashboard.scheduler import connect

            connect(router, self._scheduler.http_server, self._scheduler)
        with optional("the dashboard's Crawl tab"):
            metrics.add_tab(self._scheduler)
        return router.find_handler(request, **options)
