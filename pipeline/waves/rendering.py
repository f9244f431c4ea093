"""Send documents to the workers' browsers in waves, and take in screenshots and scripted links."""

from __future__ import annotations

import dataclasses
import functools
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from pipeline.core import schemas, urls
from pipeline.core.messages import Document, Found, Rendered, RenderReport
from pipeline.core.rules import Rules
from pipeline.frontier.view import FrontierView
from pipeline.steps import resident
from pipeline.steps.render.locate import not_found
from pipeline.steps.render.slots import RenderSlots
from pipeline.steps.render.tab_limit import MIN_TABS
from pipeline.waves.backlog import RenderBacklog
from pipeline.waves.leases import Leases
from pipeline.waves.meter import Meter
from pipeline.waves.poison_isolation import VERDICT, PoisonIsolation
from pipeline.waves.worker_pool import WorkerPool, WorkerSession


def failed_render(task_id: int, url: str, error: str) -> Rendered:
    """Return the result of a render that no browser has made."""
    return Rendered(
        id=task_id,
        url=url,
        title=None,
        screenshot=None,
        error=error,
        links=schemas.LINKS.empty_table(),
        found=Found.of([]),
        new_links=0,
    )


@dataclass
class _RenderLoad:
    """What the driver knows of one worker's browser."""

    documents: dict[int, Document] = field(default_factory=dict)  # that it holds, by task id
    tabs: int = MIN_TABS  # how many it wants at once
    open_exchanges: int = 0

    def free_tabs(self) -> int:
        return self.tabs - len(self.documents)


class RenderDispatcher:
    """Keeps the browsers busy within each host's slots.

    Each document passes through `prepare` as it goes out. It then goes to `deliver` with its
    render, or back to the backlog if its worker is lost. If no worker has a browser, those that a
    handler waits for go to `forgo`.
    """

    def __init__(
        self,
        pool: WorkerPool,
        frontier: FrontierView,
        backlog: RenderBacklog,
        leases: Leases,
        rules: Rules,
        log: logging.Logger,
        meter: Meter,
        prepare: Callable[[Document], Document],
        deliver: Callable[[Rendered, Document], None],
        forgo: Callable[[Document, str], None],
    ) -> None:
        self.browser_error: str | None = None  # why renders were left owed
        self.is_held = False  # no new document goes out
        self._pool = pool
        self._frontier = frontier
        self._backlog = backlog
        self._prepare = prepare
        self._settings = rules.settings
        self._log = log
        self._meter = meter
        self._deliver = deliver
        self._forgo = forgo
        self._loads: defaultdict[WorkerSession, _RenderLoad] = defaultdict(_RenderLoad)
        self._leases = leases
        self._slots = RenderSlots(rules, lambda host: leases.pause_left(host) > 0)
        self._isolation = PoisonIsolation[Document]()
        self._launch_error: str | None = None  # of the last browser that did not start
        self._reported_browserless: set[WorkerSession] = set()
        self._began: dict[int, float] = {}  # by task id
        pool.on_end.append(self._end_session)

    def __len__(self) -> int:
        """Count the renders that wait or are under way."""
        return len(self._backlog) + len(self._slots)

    def dispatch(self) -> None:
        if (self._settings.render == "none" and not len(self)) or not self._pool.is_assembled():
            return
        sessions = self._sessions_with_browsers()
        given = {} if self.is_held or self._frontier.steering.paused else self._hand_out(sessions)
        for session in sessions:
            load = self._loads[session]
            if session in given or (load.documents and not load.open_exchanges):
                load.open_exchanges += 1
                parcel = resident.Parcel(documents=given.get(session, []))
                future = self._pool.submit(session, resident.render, parcel, priority=1)
                self._pool.then(session, future, functools.partial(self._take_report, session))

    def in_flight(self, session: WorkerSession) -> list[tuple[str, float]]:
        """Return the URLs that a worker renders, each with the seconds that it has taken."""
        documents = self._loads[session].documents.values()
        return [(each.url, time.monotonic() - self._began[each.id]) for each in documents]

    def abandon(self) -> None:
        """Leave every render that has not started owed, for another run."""
        self._backlog.clear()
        for document in self._isolation.release(everyone=True):
            self._release(document)

    def _sessions_with_browsers(self) -> list[WorkerSession]:
        """Return the workers that can render. If there is none, give up the renders that wait."""
        sessions = [session for session in self._pool.sessions if session.has_browser]
        reason = self._launch_error or not_found(self._settings.browser)
        if sessions or not self._pool.is_local:  # local workers all lack the same browser
            for session in self._pool.sessions:
                if not session.has_browser and session not in self._reported_browserless:
                    self._reported_browserless.add(session)
                    self._log.warning("worker %s will not render: %s", session.address, reason)
        if not sessions and len(self):
            if not self.browser_error:
                self._log.warning("%s; pages are fetched, and a later run renders them", reason)
            self.browser_error = reason
            for document in self._backlog.clear():
                self._forgo(document, reason)
            self.abandon()
        return sessions

    def _hand_out(self, sessions: list[WorkerSession]) -> dict[WorkerSession, list[Document]]:
        """Fill the free tabs, always those of the worker that has the most."""
        given: dict[WorkerSession, list[Document]] = {}
        while sessions:
            session = max(sessions, key=lambda each: self._loads[each].free_tabs())
            document = self._next_document() if self._loads[session].free_tabs() > 0 else None
            if document is None:
                break
            proxy = self._leases.proxies.get(urls.site_of(urls.host_of(document.url)))
            document = self._prepare(dataclasses.replace(document, proxy=proxy))
            self._loads[session].documents[document.id] = document
            self._began[document.id] = time.monotonic()
            given.setdefault(session, []).append(document)
        return given

    def _next_document(self) -> Document | None:
        while True:
            if suspect := next(self._isolation.release(), None):
                return suspect
            document = self._backlog.take(self._slots.is_free)
            if document is None:
                return None
            self._slots.take(document.url)
            if not self._isolation.detains(document.id, document):
                return document

    def _release(self, document: Document) -> None:
        self._slots.release(document.url)
        self._isolation.came_back([document.id])
        self._began.pop(document.id, None)

    def _take_report(self, session: WorkerSession, report: RenderReport) -> None:
        load = self._loads[session]
        load.open_exchanges -= 1
        load.tabs = report.tabs
        for rendered in report.rendered:
            if document := load.documents.pop(rendered.id, None):
                self._meter.add_render(rendered, time.monotonic() - self._began[document.id])
                self._release(document)
                self._isolation.clear([document.id])
                self._deliver(rendered, document)
        if report.start_error:
            session.has_browser = False
            self._launch_error = report.start_error
            self._take_back(load, has_died=False)

    def _end_session(self, session: WorkerSession, has_died: bool) -> None:
        self._take_back(self._loads.pop(session, _RenderLoad()), has_died)

    def _take_back(self, load: _RenderLoad, has_died: bool) -> None:
        documents = load.documents
        load.documents = {}
        poisonous = self._isolation.blame(documents) if has_died else set()
        for document in documents.values():
            self._release(document)
            if document.id in poisonous:
                self._deliver(failed_render(document.id, document.url, VERDICT), document)
            else:
                self._backlog.put(document)
