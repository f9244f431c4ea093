"""Dask's dashboard, loaded when a browser first asks for it: that takes Bokeh most of a second."""

from __future__ import annotations

import functools
import socket
from typing import Any

from distributed import Scheduler, SpecCluster
from distributed.utils import color_of, palette
from tornado.httputil import HTTPServerRequest

from pipeline.clusters import metrics
from pipeline.core.errors import WavecrawlError


def scheduler_options(address: str) -> dict[str, Any]:
    """`address` is the value of --dashboard."""
    listening = "127.0.0.1:0" if address == "off" else _free(address)
    return {"dashboard": False, "dashboard_address": listening}


def offer(cluster: SpecCluster, address: str) -> str | None:
    """Returns the dashboard's URL."""
    if address == "off":
        return None
    scheduler: Any = cluster.scheduler
    scheduler.http_application.add_application(_Loader(scheduler))
    return f"http://{address.rpartition(':')[0]}:{scheduler.http_server.port}/status"


def _free(address: str) -> str:
    """The address, or if its port is taken, any port on the same interface."""
    name, _, port = address.rpartition(":")
    for choice in (int(port), 0):
        try:
            with socket.create_server((name, choice)) as probe:
                return f"{name}:{probe.getsockname()[1]}"
        except OSError as error:
            reason = error.strerror
    raise WavecrawlError(f"the dashboard cannot listen on {address}: {reason}; change --dashboard")


@functools.cache
def _tell_steps_apart() -> None:
    """Dask colours a name by its hash, which makes fetch and extract alike, and too dark."""
    for step, colour in (("fetch", "#6aa7f8"), ("extract", "#f5b041")):
        palette[palette.index(color_of(step, tuple(palette)))] = colour


class _Loader:
    """Stands last among the applications that the scheduler's web server asks for a handler."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def find_handler(self, request: HTTPServerRequest, **options: Any) -> Any:
        from distributed.dashboard.scheduler import connect

        scheduler, application = self._scheduler, self._scheduler.http_application
        application.applications = [app for app in application.applications if app is not self]
        _tell_steps_apart()
        connect(application, scheduler.http_server, scheduler)
        metrics.show_tab(scheduler)
        return application.find_handler(request, **options)
