"""The functions that Dask runs on a worker, and the state that stays there between them.

A *session* is one worker's service to one driver, from `greet` to `dismiss`. Each call renews the
session's heartbeat, or raises ExpiredError if that has ended. No argument prints its content,
because Dask logs the arguments of a task that fails.

The steps are imported where they are first used, since the driver imports this module too.
"""

from __future__ import annotations

import contextlib
import copy
import multiprocessing
import os
import threading
import time
from dataclasses import dataclass, field, replace
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING

import numpy as np
from distributed import Status, get_worker, secede

from pipeline.core.logins import Login, LoginError, SiteSession
from pipeline.core.messages import (
    Document,
    Extracted,
    Feed,
    FetchReport,
    Ids,
    RenderReport,
    Response,
)
from pipeline.core.packing import Packed
from pipeline.core.rules import WorkerSetup
from pipeline.core.secrets import redact
from pipeline.steps.heartbeat import PATIENCE, ExpiredError, Heartbeat
from pipeline.steps.render.locate import find_browsers

if TYPE_CHECKING:
    from pipeline.steps.extract.batch import Result
    from pipeline.steps.handling.handler_pool import HandlerPool
    from pipeline.steps.login_check import Answer, Question
    from pipeline.steps.render.loop import RenderLoop

#: A lone response of up to this size is extracted by the task that has fetched it.
_SMALL_BYTES = 256 << 10
_LEAVING = (Status.closing, Status.closed, Status.failed)


@dataclass(frozen=True)
class Parcel(Packed):
    """Carries responses to another worker, or documents to a browser, without printing them."""

    responses: list[Response] = field(default_factory=list, repr=False)
    documents: list[Document] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Greeting:
    """Tells the driver about a worker whose session has begun."""

    process: int  # its id
    has_browser: bool


class _Resident:
    """Holds the loops, the handlers' processes and the fetched responses of one session."""

    def __init__(self, setup: WorkerSetup) -> None:
        from pipeline.steps.fetch.loop import FetchLoop

        worker = get_worker()
        self._cleanup = contextlib.ExitStack()
        self.secrets = setup.secrets
        self.staging = copy.copy(setup.staging)
        # A copy, because its orders change, and workers in one process share what Dask sends.
        self.rules = rules = replace(setup.rules)
        if setup.certificates:  # this machine may not have the driver's file
            file = self._cleanup.enter_context(NamedTemporaryFile(dir=worker.local_directory))  # noqa: SIM115
            file.write(setup.certificates)
            file.flush()
            rules.settings = replace(rules.settings, ca_file=file.name)
        self.heartbeat = Heartbeat(lambda: worker.status in _LEAVING)
        self.responses: dict[int, Response] = {}  # by job id, until they are extracted
        self.handler_pool: HandlerPool | None = None
        if setup.handlers:  # before any thread starts, since the user's imports may fail here
            from pipeline.steps.handling import handler_pool

            self.handler_pool = handler_pool.HandlerPool(rules, setup.handlers, self.heartbeat)
        self.fetch_loop = FetchLoop(rules, setup.secrets, self.heartbeat)
        self.browsers = find_browsers(rules.settings.browser)
        self._render_loop: RenderLoop | None = None
        self._lock = threading.Lock()

    def render_loop(self) -> RenderLoop:
        """Return the render loop, which starts on first use."""
        from pipeline.steps.render.loop import RenderLoop

        with self._lock:
            if self._render_loop is None:
                self._render_loop = RenderLoop(
                    self.rules, self.secrets, self.browsers, self.heartbeat
                )
            return self._render_loop

    def rows_of(self, results: list[Result]) -> Extracted:
        """Extract a batch, and make parts of its bulky tables."""
        from pipeline.steps.extract import batch, finishing

        extracted = batch.extract(results, self.rules)
        responses = [response for response, _ in results]
        if tables := finishing.bulky_tables(extracted, responses, self.rules.settings):
            return finishing.with_parts(extracted, tables, self._stage)
        return extracted

    def _stage(self, data: memoryview) -> str | None:
        _leave_the_pool()
        return self.staging.write(data) if self.staging else None

    def close(self) -> None:
        self.heartbeat.end()
        self.fetch_loop.wake()
        if self.handler_pool:
            self.handler_pool.close()
        if self._render_loop:
            self._render_loop.close()
        self._cleanup.close()


_residents: dict[str, _Resident] = {}
_thread = threading.local()


def _resident(session: str) -> _Resident:
    """Renew a session's heartbeat, and return its state."""
    resident = _residents.get(session)
    if resident is None:
        raise ExpiredError
    resident.heartbeat.renew()
    return resident


def _leave_the_pool() -> None:
    """Let the worker start another task while this one waits. A second call does nothing."""
    if not getattr(_thread, "has_left", False):
        _thread.has_left = True  # Dask ends such a thread with its task
        secede()


def greet(session: str, setup: WorkerSetup) -> Greeting:
    """Begin a session, and clear away those that have ended."""
    for name, resident in list(_residents.items()):
        if resident.heartbeat.ended:
            dismiss(name)
    _leave_process_group_of(setup.driver_process)
    _residents[session] = resident = _Resident(setup)
    return Greeting(os.getpid(), bool(resident.browsers))


def _leave_process_group_of(driver_process: int) -> None:
    """Keep an interrupt from this worker, if it is of a `LocalCluster` in the driver's process.

    Jupyter and terminals interrupt a whole process group, and Dask's workers then exit for good.
    They still exit with their parent.
    """
    parent = multiprocessing.parent_process()
    if parent and parent.pid == driver_process and os.getpgrp() != os.getpid():
        os.setpgid(0, 0)


def fetch(session: str, feed: Feed) -> FetchReport:
    """Feed the fetch loop, and return its report. The responses stay on this worker.

    Where each page is found only on the one before, a second future would double its time.
    """
    resident = _resident(session)
    _leave_the_pool()
    report, responses = resident.fetch_loop.exchange(feed, PATIENCE)
    resident.responses.update(zip(report.fetched, responses, strict=True))
    if report.is_idle and len(responses) == 1 and report.size <= _SMALL_BYTES:
        report.extracted = extract(session, np.array(report.fetched, np.uint32))
    return report


def hand_over(session: str, jobs: Ids) -> Parcel:
    """Return the responses to these jobs, which this worker then holds no longer."""
    responses = _resident(session).responses
    return Parcel([responses.pop(job_id) for job_id in jobs.tolist()])


def extract(session: str, batch: Ids | Parcel | str) -> Extracted:
    """Turn responses into rows and new tasks, through the user's handlers if there are any.

    `batch` is the ids of jobs whose responses lie here, or a parcel of responses, or the
    `pending_batch` that an earlier call returned because some handlers were still running.
    """
    resident = _resident(session)
    handler_pool = resident.handler_pool
    began = time.monotonic()
    if not isinstance(batch, str):
        parcel = batch if isinstance(batch, Parcel) else hand_over(session, batch)
        responses = parcel.responses
        if handler_pool is None:
            extracted = resident.rows_of([(response, None) for response in responses])
            return replace(extracted, seconds=time.monotonic() - began)
        batch = handler_pool.add(responses)
    assert handler_pool
    _leave_the_pool()
    ended, has_more = handler_pool.take(batch)
    extracted = resident.rows_of(ended)
    pending_batch = batch if has_more else None
    return replace(extracted, pending_batch=pending_batch, seconds=time.monotonic() - began)


def render(session: str, parcel: Parcel) -> RenderReport:
    """Give documents to the browser, and return what it has finished."""
    resident = _resident(session)
    _leave_the_pool()
    return resident.render_loop().exchange(parcel.documents, PATIENCE)


def log_in(session: str, login: Login) -> SiteSession | str:
    """Log in with the browser. Return the site's session, or why there is none."""
    resident = _resident(session)
    _leave_the_pool()
    try:
        return resident.render_loop().log_in(login)
    except LoginError as error:
        return redact(str(error), filter(None, [login.password]))


def check_login(session: str, question: Question) -> Answer:
    from pipeline.steps.login_check import ask

    resident = _resident(session)
    _leave_the_pool()
    return ask(question, resident.rules, resident.secrets)


def dismiss(session: str) -> None:
    """End a session, if this worker still has it."""
    if resident := _residents.pop(session, None):
        resident.close()
