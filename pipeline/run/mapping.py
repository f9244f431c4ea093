"""Give a crawl's stored pages to their handlers again: for `map`, and for a run after an edit.

Nothing is fetched or rendered. Each page's row and records are replaced, and the tasks that it now
yields wait to be fetched.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import time
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.clusters.connection import Connection
from pipeline.clusters.workers import LocalWorkers
from pipeline.core.errors import InputError
from pipeline.core.logs import RunLog
from pipeline.core.messages import Extracted, Job, Response
from pipeline.core.progress import Progress
from pipeline.core.rules import HostRule
from pipeline.core.state import CrawlState, Outcome
from pipeline.core.tasks import NO_URL
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.states import TaskState
from pipeline.results.analysis.mapping import map_batches
from pipeline.results.crawl import Crawl
from pipeline.run import edits, ending, opening
from pipeline.run.console import Console
from pipeline.run.credentials import make_setup
from pipeline.run.plan import Plan
from pipeline.steps.handling import stored_pages
from pipeline.store.locations import files_at
from pipeline.store.parts import of_tasks
from pipeline.store.reader import FolderReader
from pipeline.store.responses import StoredResponses
from pipeline.store.spill_file import DiskSpillFile
from pipeline.store.store import Store
from pipeline.waves.committing import Committer
from pipeline.waves.results import log_batch


def run(plan: Plan, should_stop: Callable[[], bool], workers: LocalWorkers | None) -> Crawl:
    """Run the `map` command on the local `workers`, or else where the settings say."""
    began = time.monotonic()
    files = files_at(plan.out)
    console = Console(plan.settings)
    log = RunLog(plan.settings.verbose, console)
    with opening.explained_errors(files), contextlib.ExitStack() as stack:
        store = stack.enter_context(contextlib.closing(Store(files)))
        spill_file = opening.begin(store, log, stack)
        if not store.state.last_settings().bodies and not _has_bodies(store):
            raise InputError(f"{files} holds no body; was it crawled with --no-bodies?")
        with opening.connect(plan.settings, workers, None, log) as connection:
            rerun = Rerun(plan, store, spill_file, console, log)
            rerun.run(connection, list(plan.handler_digests), should_stop, is_command=True)
        clashes = ending.publish_records(store, log)
        if not should_stop():
            ending.call_end_hook(plan)
    return ending.summarise(plan, console, began, clashes)


def _has_bodies(store: Store) -> bool:
    return any(map(len, store.read("bodies", ["task"])))


@dataclasses.dataclass(frozen=True)
class Rerun:
    """Gives stored pages to some of a plan's handlers again."""

    plan: Plan
    store: Store
    spill_file: DiskSpillFile
    console: Console
    log: logging.Logger

    def run(
        self,
        connection: Connection,
        names: list[str],
        should_stop: Callable[[], bool],
        *,
        is_command: bool,
    ) -> None:
        """Replace the results of the handlers with these names, and commit what is left stale."""
        store, before = self.store, self.store.state
        # Nothing can be rendered, so no handler may wait for that.
        settings = dataclasses.replace(self.plan.settings, render="none")
        plan = dataclasses.replace(self.plan, settings=settings)
        hosts = dict.fromkeys(before.hosts, HostRule())
        hosts |= plan.handlers._hosts if plan.handlers else {}
        frontier = Frontier(settings, self.spill_file, time.monotonic, hosts, before.steering)
        setup = make_setup(plan, frontier.restore(store.read), frontier.orders(), None)
        session = uuid.uuid4().hex
        step = functools.partial(stored_pages.handle, session, setup)

        stored = StoredResponses(FolderReader(store.files))
        rows = stored.reader.table("pages", ["task", "handler", "url", "status", "file", "size"])
        rows = rows.filter(pc.field("handler").isin(names))
        pages = stored.pages().filter(pc.field("task").isin(rows["task"].combine_chunks()))
        ids = rows.filter(pc.field("url").is_null())["task"].to_numpy()
        jobs = zip(ids.tolist(), frontier.encoded_tasks(ids), strict=True)
        computing = [Response(Job(task_id, NO_URL, encoded)) for task_id, encoded in jobs]
        leftovers = edits.Leftovers(frontier, rows, names)
        changed = edits.edited(plan.handler_digests, before)
        leftovers.unstored.update(
            name for name in _unstored(rows, pages, before) if name in changed
        )
        is_sampled = bool(before.estimate and before.estimate.pages_spared)

        with contextlib.closing(_Writer(store, frontier, self.log, names)) as writer:
            for batches in map_batches(connection, stored, pages, step, should_stop, computing):
                for batch in batches:
                    writer.add(batch)
                    leftovers.add(batch, has_unrendered_pages=is_sampled)
                self.console.show(writer.progress(len(pages) + len(computing)))
            self.console.end_progress()
            with contextlib.suppress(OSError):  # or the processes end by themselves, a while later
                connection.client.run(stored_pages.close, session, on_error="ignore")
            if should_stop():
                writer.conclude(outcome=Outcome.INTERRUPTED)
                return
            # To map a crawl that was made without handlers is not to crawl with them.
            outdated = leftovers.sentences(counts_dropped=before.has_handlers or not is_command)
            untouched = {n: text for n, text in before.outdated.items() if n not in changed}
            writer.conclude(
                outcome=_outcome(before, frontier) if is_command else before.outcome,
                handler_digests=plan.handler_digests,
                outdated=untouched | outdated,
            )


def _unstored(rows: pa.Table, pages: pa.Table, state: CrawlState) -> list[str]:
    """Return the handler of each row that has had a response which `pages` does not hold."""
    is_answered = (pc.field("status") >= 200) & (pc.field("status") < 300)
    lacking = rows.filter(is_answered & ~pc.field("task").isin(pages["task"].combine_chunks()))
    if state.last_settings().bodies:  # so the others are videos, of which no handler saw more
        lacking = lacking.filter(pc.field("file").is_valid())
    return list(lacking["handler"].to_pylist())


def _outcome(before: CrawlState, frontier: Frontier) -> Outcome:
    if before.shortfall:
        return Outcome.INCOMPLETE
    return Outcome.MAPPED if frontier.count(TaskState.WAITING) else Outcome.FINISHED


class _Writer:
    """Commits the handlers' new results, and changes nothing of how the crawl goes on."""

    def __init__(
        self, store: Store, frontier: Frontier, log: logging.Logger, names: list[str]
    ) -> None:
        self._frontier = frontier
        self._log = log
        # Until the end, the results of these handlers are a mixture that no code has made.
        digests = store.state.handler_digests | dict.fromkeys(names, "")
        self._state = dataclasses.replace(
            store.state, outcome=Outcome.RUNNING, records={}, handler_digests=digests
        )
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
            elif table in ("pages", "records") and replaced:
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

    def conclude(self, **changes: Any) -> None:
        """Commit all, with these changes to the crawl's state."""
        self._state = dataclasses.replace(self._state, **changes)
        self._committer.flush()

    def close(self) -> None:
        self._committer.close()

    def _current_state(self) -> CrawlState:
        counts = self._frontier.counts_by_name()
        return dataclasses.replace(self._state, counts=counts, updated=time.time())
