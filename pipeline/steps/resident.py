"""The functions that Dask runs, and what a worker keeps for a driver from one to the next.

`session` names one spell of one worker's service to one driver. No argument prints its content,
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
    Response,
)
from pipeline.core.rules import WorkerSetup
from pipeline.steps.heartbeat import PATIENCE, ExpiredError, Heartbeat
from pipeline.steps.render.locate import find_browser

if TYPE_CHECKING:
    from pipeline.steps.handling.handler_pool import HandlerPool
    from pipeline.steps.render.loop import RenderLoop


@dataclass(frozen=True)
class Parcel:
    """Responses on their way to another worker, or documents on their way to a browser."""

    responses: list[Response] = field(default_factory=list, repr=False)
    documents: list[Document] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Greeting:
    process: int
    has_browser: bool


class _Resident:
    def __init__(self, setup: WorkerSetup) -> None:
        from pipeline.steps.fetch.loop import FetchLoop

        worker, self._cleanup = get_worker(), contextlib.ExitStack()
        rules, self._secrets = setup.rules, setup.secrets
        if setup.certificates:  # this machine may not have the driver's file
            file = self._cleanup.enter_context(NamedTemporaryFile(dir=worker.local_directory))  # noqa: SIM115
            file.write(setup.certificates)
            file.flush()
            rules = replace(rules, settings=replace(rules.settings, ca_file=file.name))
        self.rules = rules = replace(rules)  # its orders change, and in one process Dask shares it
        self.heartbeat = Heartbeat(lambda: worker.status.name in ("closing", "closed", "failed"))
        self.responses: dict[int, Response] = {}  # by job
        self.handler_pool: HandlerPool | None = None
        if setup.handlers:  # before any thread starts, since the user's imports may fail here
            from pipeline.steps.handling import handler_pool

            self.handler_pool = handler_pool.HandlerPool(rules, setup.handlers, self.heartbeat)
        self.fetch_loop = FetchLoop(rules, setup.secrets, self.heartbeat)
        self.browser = find_browser(rules.settings.browser)
        self._render_loop: RenderLoop | None = None
        self._lock = threading.Lock()

    def render_loop(self) -> RenderLoop:
        from pipeline.steps.render.loop import RenderLoop

        with self._lock:
            if self._render_loop is None:
                assert self.browser
                self._render_loop = RenderLoop(
                    self.rules, self._secrets, self.browser, self.heartbeat
                )
            return self._render_loop

    def close(self) -> None:
        self.heartbeat.end()
        self.fetch_loop.wake()
        if self.handler_pool:
            self.handler_pool.close()
        if self._render_loop:
            self._render_loop.close()
        self._cleanup.close()


_residents: dict[str, _Resident] = {}


def _resident(session: str) -> _Resident:
    if (resident := _residents.get(session)) is None:
        raise ExpiredError
    resident.heartbeat.renew()
    return resident


def greet(session: str, setup: WorkerSetup) -> Greeting:
    """Begin a session."""
    for ended in [name for name, resident in list(_residents.items()) if resident.heartbeat.ended]:
        dismiss(ended)
    _residents[session] = resident = _Resident(setup)
    return Greeting(os.getpid(), resident.browser is not None)


def fetch(session: str, feed: Feed) -> FetchReport:
    resident = _resident(session)
    secede()  # waiting holds no thread of the worker's pool
    report, responses = resident.fetch_loop.exchange(feed, PATIENCE)
    resident.responses.update(zip(report.fetched, responses, strict=True))
    return report


def hand_over(session: str, jobs: Ids) -> Parcel:
    return Parcel(list(map(_resident(session).responses.pop, jobs.tolist())))


def extract(session: str, batch: Ids | Parcel | str) -> Extracted:
    """Takes jobs whose responses lie here, responses, or the `rest` of an earlier call."""
    from pipeline.steps.extract.batch import extract

    resident = _resident(session)
    rules, handler_pool, began = resident.rules, resident.handler_pool, time.monotonic()
    if not isinstance(batch, str):
        responses = (batch if isinstance(batch, Parcel) else hand_over(session, batch)).responses
        if handler_pool is None:
            extracted = extract(((response, None) for response in responses), rules)
            return replace(extracted, seconds=time.monotonic() - began)
        batch = handler_pool.add(responses)
    assert handler_pool
    secede()
    ended, has_more = handler_pool.take(batch)
    extracted, rest = extract(ended, rules), batch if has_more else None
    return replace(extracted, rest=rest, seconds=time.monotonic() - began)


def render(session: str, parcel: Parcel) -> RenderReport:
    resident = _resident(session)
    secede()
    return resident.render_loop().exchange(parcel.documents, PATIENCE)


def dismiss(session: str) -> None:
    if resident := _residents.pop(session, None):
        resident.close()
