"""Waves of render futures: documents go out, and screenshots and scripted links come in."""

from __future__ import annotations

import dataclasses
import functools
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable

from pipeline.core import schemas, urls
from pipeline.core.messages import Document, Found, Rendered, RenderReport, Rules
from pipeline.frontier.admission import Catalog
from pipeline.steps import resident
from pipeline.steps.render.locate import not_found
from pipeline.steps.render.tab_limit import FEWEST
from pipeline.waves.backlog import Backlog
from pipeline.waves.leases import Leases
from pipeline.waves.meter import Meter
from pipeline.waves.poison_isolation import VERDICT, Suspects
from pipeline.waves.worker_pool import Shift, Team


def unrendered(task: int, url: str, error: str) -> Rendered:
    return Rendered(task, url, None, None, error, schemas.LINKS.empty_table(), Found.of([]), 0)


class Rendering:
    def __init__(
        self,
        team: Team,
        backlog: Backlog,
        leases: Leases,
        rules: Rules,
        log: logging.Logger,
        deliver: Callable[[Rendered, Document], None],
        forgo: Callable[[Document, str], None],
        catalog: Catalog,
        meter: Meter,
    ) -> None:
        self.fault: str | None = None  # why renders were left owed
        self._team, self._backlog, self._leases = team, backlog, leases
        self._rules, self._settings, self._log, self._deliver = rules, rules.settings, log, deliver
        self._forgo = forgo
        self._documents: defaultdict[Shift, dict[int, Document]] = defaultdict(dict)
        self._exchanges: Counter[Shift] = Counter()
        self._tabs: dict[Shift, int] = {}
        self._by_host: Counter[str] = Counter()
        self._suspects = Suspects[Document]()
        self._broken: str | None = None
        self._named: set[Shift] = set()
        self._catalog, self._meter = catalog, meter
        self._began: dict[int, float] = {}
        team.on_end.append(self._shift_ended)

    def __len__(self) -> int:
        return len(self._backlog) + self._by_host.total()

    def dispatch(self) -> None:
        if (self._settings.render == "none" and not len(self)) or not self._team.is_assembled():
            return
        shifts = self._with_browsers()
        parcels: defaultdict[Shift, list[Document]] = defaultdict(list)
        while shifts and not self._catalog.steering.paused:
            shift = max(shifts, key=self._free_tabs)
            if self._free_tabs(shift) <= 0 or not (document := self._next()):
                break
            self._documents[shift][document.id] = document
            self._began[document.id] = time.monotonic()
            cookies = self._leases.cookies_for(urls.host_of(document.url))
            parcels[shift].append(dataclasses.replace(document, cookies=cookies))
        for shift in shifts:
            if shift in parcels or (self._documents[shift] and not self._exchanges[shift]):
                self._exchanges[shift] += 1
                parcel = resident.Parcel(documents=parcels[shift])
                future = self._team.submit(shift, resident.render, parcel, priority=1)
                self._team.then(shift, future, functools.partial(self._reported, shift))

    def in_flight(self, shift: Shift) -> list[tuple[str, float]]:
        """The URLs that a worker renders, and for how many seconds."""
        documents, now = self._documents.get(shift, {}), time.monotonic()
        return [(each.url, now - self._began[task]) for task, each in documents.items()]

    def abandon(self) -> None:
        """Leave every render that has not started owed, for another run."""
        self._backlog.clear()
        for document in self._suspects.release(everyone=True):
            self._free(document)

    def _with_browsers(self) -> list[Shift]:
        shifts = [shift for shift in self._team.shifts if shift.has_browser]
        reason = self._broken or not_found(self._settings.browser)
        for shift in self._team.shifts if shifts or not self._team.is_local else []:
            if not shift.has_browser and shift not in self._named:
                self._named.add(shift)
                self._log.warning("worker %s will not render: %s", shift.address, reason)
        if not shifts and len(self):
            if not self.fault:
                self._log.warning("%s; pages are fetched, and a later run renders them", reason)
            self.fault = reason
            for document in self._backlog.clear():
                self._forgo(document, reason)
            self.abandon()
        return shifts

    def _free_tabs(self, shift: Shift) -> int:
        return self._tabs.get(shift, FEWEST) - len(self._documents[shift])

    def _next(self) -> Document | None:
        while not (document := next(self._suspects.release(), None)):
            if not (document := self._backlog.take(self._is_free)):
                break
            self._by_host[urls.host_of(document.url)] += 1
            if not self._suspects.detains(document.id, document):
                break
        return document

    def _is_free(self, host: str) -> bool:
        slots = self._rules.orders.pace.slots_of(host)
        return self._by_host[host] < slots and not self._leases.pause_left(host)

    def _free(self, document: Document) -> None:
        self._by_host -= Counter([urls.host_of(document.url)])
        self._suspects.came_back([document.id])
        self._began.pop(document.id, None)

    def _reported(self, shift: Shift, report: RenderReport) -> None:
        self._exchanges[shift] -= 1
        self._tabs[shift] = report.tabs
        for rendered in report.rendered:
            if document := self._documents[shift].pop(rendered.id, None):
                self._meter.rendered(rendered, time.monotonic() - self._began[document.id])
                self._free(document)
                self._suspects.clear([document.id])
                self._deliver(rendered, document)
        if report.broken:
            shift.has_browser, self._broken = False, report.broken
            self._take_back(shift, died=False)

    def _shift_ended(self, shift: Shift, died: bool) -> None:
        del self._exchanges[shift]
        self._tabs.pop(shift, None)
        self._take_back(shift, died)

    def _take_back(self, shift: Shift, died: bool) -> None:
        documents = self._documents.pop(shift, {})
        guilty = self._suspects.blame(documents) if died else set()
        for task, document in documents.items():
            self._free(document)
            if task in guilty:
                self._deliver(unrendered(task, document.url, VERDICT), document)
            else:
                self._backlog.put(document)
