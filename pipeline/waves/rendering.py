"""Waves of render futures: documents go out, and screenshots and scripted links come in."""

from __future__ import annotations

import dataclasses
import functools
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable

from pipeline.core import schemas, urls
from pipeline.core.messages import Document, Found, Rendered, RenderReport
from pipeline.core.rules import Rules
from pipeline.frontier.admission import Admission
from pipeline.steps import resident
from pipeline.steps.render.locate import not_found
from pipeline.steps.render.tab_limit import FEWEST
from pipeline.waves.backlog import Backlog
from pipeline.waves.leases import Leases
from pipeline.waves.meter import Meter
from pipeline.waves.poison_isolation import VERDICT, PoisonIsolation
from pipeline.waves.worker_pool import WorkerPool, WorkerSession


def unrendered(task: int, url: str, error: str) -> Rendered:
    return Rendered(task, url, None, None, error, schemas.LINKS.empty_table(), Found.of([]), 0)


class Rendering:
    def __init__(
        self,
        pool: WorkerPool,
        backlog: Backlog,
        leases: Leases,
        rules: Rules,
        log: logging.Logger,
        deliver: Callable[[Rendered, Document], None],
        forgo: Callable[[Document, str], None],
        admission: Admission,
        meter: Meter,
    ) -> None:
        self.fault: str | None = None  # why renders were left owed
        self._pool, self._backlog, self._leases = pool, backlog, leases
        self._rules, self._settings, self._log, self._deliver = rules, rules.settings, log, deliver
        self._forgo = forgo
        self._documents: defaultdict[WorkerSession, dict[int, Document]] = defaultdict(dict)
        self._exchanges: Counter[WorkerSession] = Counter()
        self._tabs: dict[WorkerSession, int] = {}
        self._by_host: Counter[str] = Counter()
        self._isolation = PoisonIsolation[Document]()
        self._broken: str | None = None
        self._named: set[WorkerSession] = set()
        self._admission, self._meter = admission, meter
        self._began: dict[int, float] = {}
        pool.on_end.append(self._session_ended)

    def __len__(self) -> int:
        return len(self._backlog) + self._by_host.total()

    def dispatch(self) -> None:
        if (self._settings.render == "none" and not len(self)) or not self._pool.is_assembled():
            return
        sessions = self._with_browsers()
        parcels: defaultdict[WorkerSession, list[Document]] = defaultdict(list)
        while sessions and not self._admission.steering.paused:
            session = max(sessions, key=self._free_tabs)
            if self._free_tabs(session) <= 0 or not (document := self._next()):
                break
            self._documents[session][document.id] = document
            self._began[document.id] = time.monotonic()
            cookies = self._leases.cookies_for(urls.host_of(document.url))
            parcels[session].append(dataclasses.replace(document, cookies=cookies))
        for session in sessions:
            if session in parcels or (self._documents[session] and not self._exchanges[session]):
                self._exchanges[session] += 1
                parcel = resident.Parcel(documents=parcels[session])
                future = self._pool.submit(session, resident.render, parcel, priority=1)
                self._pool.then(session, future, functools.partial(self._reported, session))

    def in_flight(self, session: WorkerSession) -> list[tuple[str, float]]:
        """The URLs that a worker renders, and for how many seconds."""
        documents, now = self._documents.get(session, {}), time.monotonic()
        return [(each.url, now - self._began[task]) for task, each in documents.items()]

    def abandon(self) -> None:
        """Leave every render that has not started owed, for another run."""
        self._backlog.clear()
        for document in self._isolation.release(everyone=True):
            self._free(document)

    def _with_browsers(self) -> list[WorkerSession]:
        sessions = [session for session in self._pool.sessions if session.has_browser]
        reason = self._broken or not_found(self._settings.browser)
        for session in self._pool.sessions if sessions or not self._pool.is_local else []:
            if not session.has_browser and session not in self._named:
                self._named.add(session)
                self._log.warning("worker %s will not render: %s", session.address, reason)
        if not sessions and len(self):
            if not self.fault:
                self._log.warning("%s; pages are fetched, and a later run renders them", reason)
            self.fault = reason
            for document in self._backlog.clear():
                self._forgo(document, reason)
            self.abandon()
        return sessions

    def _free_tabs(self, session: WorkerSession) -> int:
        return self._tabs.get(session, FEWEST) - len(self._documents[session])

    def _next(self) -> Document | None:
        while not (document := next(self._isolation.release(), None)):
            if not (document := self._backlog.take(self._is_free)):
                break
            self._by_host[urls.host_of(document.url)] += 1
            if not self._isolation.detains(document.id, document):
                break
        return document

    def _is_free(self, host: str) -> bool:
        slots = self._rules.orders.pace.slots_of(host)
        return self._by_host[host] < slots and not self._leases.pause_left(host)

    def _free(self, document: Document) -> None:
        self._by_host -= Counter([urls.host_of(document.url)])
        self._isolation.came_back([document.id])
        self._began.pop(document.id, None)

    def _reported(self, session: WorkerSession, report: RenderReport) -> None:
        self._exchanges[session] -= 1
        self._tabs[session] = report.tabs
        for rendered in report.rendered:
            if document := self._documents[session].pop(rendered.id, None):
                self._meter.rendered(rendered, time.monotonic() - self._began[document.id])
                self._free(document)
                self._isolation.clear([document.id])
                self._deliver(rendered, document)
        if report.broken:
            session.has_browser, self._broken = False, report.broken
            self._take_back(session, died=False)

    def _session_ended(self, session: WorkerSession, died: bool) -> None:
        del self._exchanges[session]
        self._tabs.pop(session, None)
        self._take_back(session, died)

    def _take_back(self, session: WorkerSession, died: bool) -> None:
        documents = self._documents.pop(session, {})
        guilty = self._isolation.blame(documents) if died else set()
        for task, document in documents.items():
            self._free(document)
            if task in guilty:
                self._deliver(unrendered(task, document.url, VERDICT), document)
            else:
                self._backlog.put(document)
