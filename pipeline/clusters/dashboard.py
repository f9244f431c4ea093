"""Dask's dashboard, loaded when a browser first asks for it: that takes Bokeh most of a second."""

from __future__ import annotations

from typing import Any

from distributed import Scheduler
from tornado.httputil import HTTPServerRequest


class LazyDashboard:
    """Stands last among the applications that the scheduler's web server asks for a handler."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        scheduler.http_application.add_application(self)  # type: ignore[arg-type]

    def find_handler(self, request: HTTPServerRequest, **options: Any) -> Any:
        from distributed.dashboard.scheduler import connect

        scheduler, application = self._scheduler, self._scheduler.http_application
        application.applications = [app for app in application.applications if app is not self]
        connect(application, scheduler.http_server, scheduler)
        return application.find_handler(request, **options)
