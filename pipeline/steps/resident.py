"""The functions that Dask runs, and what a worker keeps for a driver from one to the next.

`shift` names one spell of one worker's service to one driver. No argument prints its content,
because Dask logs the arguments of a task that fails.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from dataclasses import dataclass, field, replace
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING

from distributed import get_worker, secede

from pipeline.core.messages import (
    Document,
    Extracted,
    Feed,
    FetchReport,
    Ids,
    RenderReport,
    Reply,
    Rules,
)
from pipeline.steps.heartbeat import PATIENCE, Contact, ExpiredError
from pipeline.steps.render.locate import find_browser

if TYPE_CHECKING:
    from pipeline.steps.handling.handler_pool import Crew
    from pipeline.steps.render.loop import RenderLoop


@dataclass(frozen=True)
class Parcel:
    """Replies on their way to another worker, or documents on their way to a browser."""

    replies: list[Reply] = field(default_factory=list, repr=False)
    documents: list[Document] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Greeting:
    process: int
    has_browser: bool


class _Resident:
    def __init__(self, rules: Rules) -> None:
        from pipeline.steps.fetch.loop import FetchLoop

        worker, self._cleanup = get_worker(), contextlib.ExitStack()
        if rules.certificates:  # this machine may not have the driver's file
            file = self._cleanup.enter_context(NamedTemporaryFile(dir=worker.local_directory))  # noqa: SIM115
            file.write(rules.certificates)
            file.flush()
            rules = replace(rules, settings=replace(rules.settings, ca_file=file.name))
        self.rules = rules = replace(rules)  # its orders change, and in one process Dask shares it
        self.contact = Contact(lambda: worker.status.name in ("closing", "closed", "failed"))
        self.replies: dict[int, Reply] = {}  # by job
        self.crew: Crew | None = None
        if rules.handlers:  # before any thread starts, since the user's imports may fail here
            from pipeline.steps.handling import handler_pool

            self.crew = handler_pool.Crew(rules, self.contact)
        self.fetch_loop = FetchLoop(rules, self.contact)
        self.browser = find_browser(rules.settings.browser)
        self._render_loop: RenderLoop | None = None
        self._lock = threading.Lock()

    def render_loop(self) -> RenderLoop:
        from pipeline.steps.render.loop import RenderLoop

        with self._lock:
            if self._render_loop is None:
                assert self.browser
                self._render_loop = RenderLoop(self.rules, self.browser, self.contact)
            return self._render_loop

    def close(self) -> None:
        self.contact.end()
        self.fetch_loop.wake()
        if self.crew:
            self.crew.close()
        if self._render_loop:
            self._render_loop.close()
        self._cleanup.close()


_residents: dict[str, _Resident] = {}


def _resident(shift: str) -> _Resident:
    if (resident := _residents.get(shift)) is None:
        raise ExpiredError
    resident.contact.renew()
    return resident


def greet(shift: str, rules: Rules) -> Greeting:
    """Begin a shift."""
    for ended in [name for name, resident in list(_residents.items()) if resident.contact.ended]:
        dismiss(ended)
    _residents[shift] = resident = _Resident(rules)
    return Greeting(os.getpid(), resident.browser is not None)


def fetch(shift: str, feed: Feed) -> FetchReport:
    resident = _resident(shift)
    secede()  # waiting holds no thread of the worker's pool
    report, replies = resident.fetch_loop.exchange(feed, PATIENCE)
    resident.replies.update(zip(report.fetched, replies, strict=True))
    return report


def hand_over(shift: str, jobs: Ids) -> Parcel:
    return Parcel(list(map(_resident(shift).replies.pop, jobs.tolist())))


def extract(shift: str, batch: Ids | Parcel | str) -> Extracted:
    """Takes jobs whose replies lie here, replies, or the `rest` of an earlier call."""
    from pipeline.steps.extract.batch import extract

    resident = _resident(shift)
    rules, crew, began = resident.rules, resident.crew, time.monotonic()
    if not isinstance(batch, str):
        replies = (batch if isinstance(batch, Parcel) else hand_over(shift, batch)).replies
        if crew is None:
            extracted = extract(((reply, None) for reply in replies), rules)
            return replace(extracted, seconds=time.monotonic() - began)
        batch = crew.add(replies)
    assert crew
    secede()
    ended, has_more = crew.take(batch)
    extracted, rest = extract(ended, rules), batch if has_more else None
    return replace(extracted, rest=rest, seconds=time.monotonic() - began)


def render(shift: str, parcel: Parcel) -> RenderReport:
    resident = _resident(shift)
    secede()
    return resident.render_loop().exchange(parcel.documents, PATIENCE)


def dismiss(shift: str) -> None:
    if resident := _residents.pop(shift, None):
        resident.close()
