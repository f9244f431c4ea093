"""The `map` command, which gives a crawl's stored pages to their handlers again.

Nothing is fetched or rendered. Each page's row and records are replaced, and the tasks that it now
yields wait for the next run.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import time
import uuid
from collections.abc import Callable

import numpy as np
import pyarrow.compute as pc

from pipeline.clusters.workers import LocalWorkers
from pipeline.core.errors import InputError
from pipeline.core.logs import RunLog
from pipeline.core.messages import Extracted
from pipeline.core.progress import Progress
from pipeline.core.rules import HostRule
from pipeline.core.state import CrawlState, Outcome
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.states import TaskState
from pipeline.results.analysis.mapping import map_batches
from pipeline.results.crawl import Crawl
from pipeline.run import ending, opening
from pipeline.run.console import Console
from pipeline.run.credentials import make_setup
from pipeline.run.plan import Plan
from pipeline.steps.handling import stored_pages
from pipeline.store.locations import files_at
from pipeline.store.parts import of_tasks
from pipeline.store.reader import FolderReader
from pipeline.store.responses import StoredResponses
from pipeline.store.store import Store
from pipeline.waves.committing import Committer
from pipeline.waves.results import log_batch


def run(plan: Plan, should_stop: Callable[[], bool], workers: LocalWorkers | None) -> Crawl:
    """Run the plan's handlers on the local `workers`, or else where the settings say."""
    began = time.monotonic()
    files = files_at(plan.out)
    console = Console(plan.settings)
    log = RunLog(plan.settings.verbose, console)
    with opening.explained_errors(files), contextlib.ExitStack() as stack:
        store = stack.enter_context(contextlib.closing(Store(files)))
        spill_file = opening.begin(store, log, stack)
        stored = StoredResponses(FolderReader(files))
        if not len(stored.entries):
            raise InputError(f"{files} holds no body; was it crawled with --no-bodies?")
        hosts = dict.fromkeys(store.state.hosts, HostRule())
        hosts |= plan.handlers._hosts if plan.handlers else {}
        frontier = Frontier(plan.settings, spill_file, time.monotonic, hosts, store.state.steering)
        setup = make_setup(plan, frontier.restore(store.read), frontier.orders(), None)
        name = uuid.uuid4().hex
        step = functools.partial(stored_pages.handle, name, setup)

        with (
            opening.connect(plan, workers, None, log) as connection,
            contextlib.closing(_Writer(store, frontier, log)) as writer,
        ):
            pages = stored.pages()
            for batches in map_batches(connection, stored, pages, step, should_stop):
                for batch in batches:
                    writer.add(batch)
                console.show(writer.progress(len(pages)))
            console.end_progress()
            with contextlib.suppress(OSError):  # or the processes end by themselves, a while later
                connection.client.run(stored_pages.close, name, on_error="ignore")
            writer.conclude(was_stopped=should_stop())

        clashes = ending.publish_records(store, log)
        if not should_stop():
            ending.call_end_hook(plan)
    return ending.summarise(plan, console, time.monotonic() - began, clashes)


class _Writer:
    """Commits the handlers' new results, and changes nothing of how the crawl goes on."""

    def __init__(self, store: Store, frontier: Frontier, log: logging.Logger) -> None:
        self._frontier = frontier
        self._log = log
        self._state = dataclasses.replace(store.state, outcome=Outcome.RUNNING, records={})
        self._count = 0
        self._committer = Committer(
            store, frontier, self._current_state, lambda callback: callback(), lambda _: None
        )
        parts = store.read("links", ["task"])
        #: The pages whose links are stored. Like their bodies, those stay as they are.
        self._linked = np.unique(np.concatenate([pc.unique(part["task"]) for part in parts]))

    def add(self, batch: Extracted) -> None:
        replaced = self._frontier.finish(batch)
        for table, rows in batch.rows.items():
            if table == "links":
                self._committer.add(table, of_tasks(rows, self._linked, invert=True))
            elif table != "bodies" and replaced:
                self._committer.forget(table, replaced)
                self._committer.add(table, rows)
        for job, _ in batch.postponed:
            self._log.warning("%s is left as it was: its handler asks to retry", job.url)
        if batch.has_read_links:
            self._state = dataclasses.replace(self._state, has_read_links=True)
        self._count += len(batch.settled())
        log_batch(self._log, batch)
        self._committer.tick()

    def progress(self, total: int) -> Progress:
        return Progress(
            phase="mapping",
            done=self._count,
            failed=self._frontier.count(TaskState.FAILED),
            waiting=total - self._count,
            rendered=0,
            to_render=0,
            pages_this_run=self._count,
            pauses={},
        )

    def conclude(self, *, was_stopped: bool) -> None:
        if was_stopped:
            outcome = Outcome.INTERRUPTED
        elif self._state.shortfall:
            outcome = Outcome.INCOMPLETE
        elif self._frontier.count(TaskState.WAITING):
            outcome = Outcome.MAPPED
        else:
            outcome = Outcome.FINISHED
        self._state = dataclasses.replace(self._state, outcome=outcome)
        self._committer.flush()

    def close(self) -> None:
        self._committer.close()

    def _current_state(self) -> CrawlState:
        counts = self._frontier.counts_by_name()
        return dataclasses.replace(self._state, counts=counts, updated=time.time())
