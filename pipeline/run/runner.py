"""One run of a crawl, from opening its folder to drawing its graph."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import logging
import shlex
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from pipeline.clusters import metrics
from pipeline.clusters.connection import Connection
from pipeline.clusters.existing import connection_of, existing_cluster
from pipeline.clusters.local import local_cluster
from pipeline.clusters.workers import LocalWorkers
from pipeline.control.command_queue import CommandQueue
from pipeline.control.server import serving
from pipeline.core.errors import InputError, WavecrawlError
from pipeline.core.logs import RunLog, printable
from pipeline.core.settings import VERSION
from pipeline.core.state import CrawlState, Outcome
from pipeline.core.steering import Steering
from pipeline.core.tasks import Task
from pipeline.core.wording import counted
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.replay import replay
from pipeline.results.analysis.status import summary
from pipeline.results.crawl import Crawl
from pipeline.run.console import Console
from pipeline.run.credentials import make_setup, pickled
from pipeline.run.plan import Plan
from pipeline.store import dated, layout, records
from pipeline.store.cache import Cache
from pipeline.store.locations import files_at
from pipeline.store.parts import of_tasks
from pipeline.store.reader import FolderReader
from pipeline.store.responses import StoredResponses
from pipeline.store.spill_file import DiskSpillFile
from pipeline.store.store import Commit, Store
from pipeline.waves.driver import Driver
from pipeline.waves.response_sources import Sources

if TYPE_CHECKING:
    import requests
    from distributed import Client

#: The most pages whose bodies a run reads for its report.
_READ_AT_THE_END, _READ_AFTER_A_STOP = 100_000, 2000


def run(
    plan: Plan,
    should_stop: Callable[[], bool],
    workers: LocalWorkers | None,
    client: Client | None = None,
    session: requests.Session | None = None,
    command_queue: CommandQueue | None = None,
) -> Crawl:
    """Without `workers` or `client`, the settings name a scheduler or a Mesos master.

    Whoever gives a `command queue` shows the run from there, so nothing is printed.
    """
    settings, files, began = plan.settings, files_at(plan.out), time.monotonic()
    console, command_queue = (
        Console(settings, quiet=command_queue is not None),
        command_queue or CommandQueue(str(files)),
    )
    if not plan.has_start:
        layout.check(files, may_be_new=False)
    try:
        with contextlib.ExitStack() as stack:
            log, sources = RunLog(settings.verbose, console), _sources(plan, stack)
            log.info("Wavecrawl %s starts with %s", VERSION, settings.storable())
            store = stack.enter_context(contextlib.closing(Store(files, restart=settings.restart)))
            if isinstance(settings.control, int):
                stack.enter_context(serving(command_queue, settings.control, log))
            hook_seeds = _call_start_hook(plan, store)
            if session:
                pickled(session)  # so that one which cannot travel is refused before a wipe
            with (
                _connect(plan, workers, client, log) as connection,
                contextlib.ExitStack() as shown,
            ):
                store.begin()  # only now, so that a --restart which cannot start wipes nothing
                stack.enter_context(
                    log.writing_to(stack.enter_context(files.appending(layout.LOG)))
                )
                spill_file = DiskSpillFile(files.local_path(layout.PRIVATE))
                stack.callback(spill_file.close)
                frontier, seeds = _frontier(plan, store, spill_file, hook_seeds)
                command_queue.opened.set()
                if plan.is_mapping:
                    sources = Sources(own=_reopen(frontier, FolderReader(files)))
                elif frontier.counted:
                    console.say(f"Resuming {files}, which has {frontier.counted:,} pages")
                for notice in plan.notices:
                    console.say(printable(notice))
                setup = make_setup(plan, seeds, frontier.admission.orders(), session)
                shown.enter_context(metrics.mounted(connection.client, str(files)))
                command_queue.update(dashboard=connection.dashboard)
                _introduce(console, command_queue, frontier.admission.steering, plan.out)
                shown.callback(console.end_progress)
                driver = Driver(
                    store, frontier, connection, setup, sources, plan.secrets, log, command_queue
                )
                driver.run(
                    should_stop, console.show, lambda: _lacking_pictures(plan, FolderReader(files))
                )
            command_queue.update(state="finishing")
            crawl, clashes = Crawl(plan.out), _publish_records(store, log)
            _conclude(crawl, plan, store, log, driver.rendering.fault, driver.was_stopped)
            command_queue.update(state=driver.outcome)
    except OSError as error:
        raise WavecrawlError(_explain(error, str(files))) from error
    console.say(summary(crawl.status(), plan.out, time.monotonic() - began))
    if settings.strict and (failed := store.state.counts["failed"]):
        pages = counted(failed, "page")
        raise WavecrawlError(f"{pages} failed (--strict); see the rows in {plan.out}/pages")
    if settings.strict and clashes:
        raise WavecrawlError(f"{clashes[0]} (--strict)")
    return crawl


def _introduce(console: Console, command_queue: CommandQueue, steering: Steering, out: str) -> None:
    if dashboard := command_queue.view["dashboard"]:
        console.say(f"Dashboard: {dashboard}")
    if command_queue.page:  # anything but a terminal may be a log, which is no place for the token
        command = f"`wavecrawl control {shlex.quote(out)} page` gives its address"
        console.say(f"Control page: {command_queue.page if sys.stderr.isatty() else command}")
    if changes := dataclasses.replace(steering, paused=False).changes():
        console.say(f"As control has set: {', '.join(changes)}")
    if steering.paused:
        console.say(f"It is paused; `wavecrawl control {shlex.quote(out)} resume` lets it go on")


def _sources(plan: Plan, stack: contextlib.ExitStack) -> Sources:
    earlier = StoredResponses(FolderReader(files_at(plan.since))) if plan.since else None
    if earlier:
        earlier.reader.check()
    if earlier and not earlier.reader.state().last_settings().bodies:
        raise InputError(f"--since needs stored bodies, and {plan.since} was made with --no-bodies")
    cache = Cache(plan.settings.cache, plan.settings) if plan.settings.cache else None
    return Sources(cache and stack.enter_context(contextlib.closing(cache)), earlier)


def _call_start_hook(plan: Plan, store: Store) -> list[Task]:
    """Return the seeds that the user's start hook yields. It may also declare hosts."""
    if store.state.has_handlers and not plan.handlers:
        raise InputError(f"{store.files} was crawled with handlers; give --handlers again")
    seeds: list[Task] = []
    if plan.handlers and not plan.is_mapping:
        from pipeline.run import hooks

        seeds = hooks.start(plan.handlers, store.state.next_round())
    if store.state.is_new and not (plan.seeds or seeds or plan.settings.serve):
        raise InputError(f"{store.files} would hold no seed; give a URL to start from")
    return seeds


def _frontier(
    plan: Plan, store: Store, spill_file: DiskSpillFile, own: list[Task]
) -> tuple[Frontier, list[str]]:
    """Rebuild the frontier. Return it with the URLs of the folder's and the start hook's seeds."""
    settings, handlers, state = plan.settings, plan.handlers, store.state
    if plan.is_mapping:  # with this limit, no new task leaves the frontier
        settings = dataclasses.replace(settings, max_pages=1)
    frontier = Frontier(settings, spill_file, time.monotonic, handlers._hosts if handlers else None)
    frontier.admission.adopt(_steering(plan, state))
    again = None if plan.is_mapping else state.try_again
    retry_failed = settings.retry_failed or state.outcome == Outcome.INCOMPLETE
    seeds = replay(
        frontier,
        store.read,
        again,
        retry_failed=retry_failed,
        refetch=bool(state.shortfall and state.shortfall.refetch),
    )
    starts = [*(Task(seed.url) for seed in plan.seeds), *own]
    if not (len(frontier.task_table) or starts or settings.serve):
        raise InputError(f"{store.files} holds no seed yet; give a URL to start from")
    frontier.admission.seed(starts)
    if state.is_new:
        store.commit(Commit())  # which gives readers the tables' columns
    return frontier, [*seeds, *(task.url for task in own if task.url)]


def _steering(plan: Plan, state: CrawlState) -> Steering:
    """Without control, nothing could end a pause."""
    steering = state.steering.overridden_by(plan.given, state.settings)
    return dataclasses.replace(steering, paused=steering.paused and plan.settings.control != "off")


def _reopen(frontier: Frontier, reader: FolderReader) -> StoredResponses:
    stored = StoredResponses(reader)
    if not len(stored.entries):
        raise InputError(f"{reader.files} holds no body; was it crawled with --no-bodies?")
    frontier.reopen(stored.pages()["task"].to_numpy())
    return stored


def _publish_records(store: Store, log: logging.Logger) -> list[str]:
    counts, clashes = records.publish(store.files)
    for clash in clashes:
        log.warning("%s", clash)
    if counts:  # the next commit of a crawl drops this, so it also says that the files are current
        store.commit(Commit(state=dataclasses.replace(store.state, records=counts)))
    return clashes


def _connect(
    plan: Plan, workers: LocalWorkers | None, client: Client | None, log: logging.Logger
) -> contextlib.AbstractContextManager[Connection]:
    if workers:
        return local_cluster(workers, plan.settings.dashboard)
    if client:
        return contextlib.nullcontext(connection_of(client))
    if plan.settings.mesos:
        from pipeline.clusters.mesos.crawling import mesos_cluster

        return mesos_cluster(plan.settings, log)
    return existing_cluster(str(plan.settings.scheduler))


def _lacking_pictures(plan: Plan, reader: FolderReader) -> list[int]:
    if not plan.settings.draw or plan.settings.render == "none":
        return []
    from pipeline.results.drawing.picture import pages_to_draw

    drawn = np.array(pages_to_draw(reader), np.uint32)
    lacking = np.setdiff1d(drawn, reader.table("renders", ["task"])["task"].to_numpy())
    groups = of_tasks(reader.table("events", ["task", "value"]), lacking)
    return sorted(set(groups["task"].to_numpy()[groups["value"].to_numpy() != 0].tolist()))


def _conclude(
    crawl: Crawl, plan: Plan, store: Store, log: logging.Logger, fault: str | None, stopped: bool
) -> None:
    state = store.state
    log.info("%s: %s", state.outcome, dict(state.counts))
    if not (state.answered or stopped or plan.settings.serve):
        origin, reason = next(iter(state.given_up.items()), ("", "see crawl.log"))
        raise WavecrawlError(
            f"no server answered ({origin} {reason}); check the URL and the network"
        )
    if plan.settings.draw:
        _show(crawl._reader, log, is_quick=stopped)
    if fault and plan.settings.render == "all":
        raise WavecrawlError(f"{fault}; the pages are kept, and the same command renders them")
    if plan.handlers and not stopped:
        from pipeline.run import hooks

        hooks.end(plan.handlers, crawl)
    if plan.settings.out_mode != "resume" and not stopped and state.outcome != Outcome.INCOMPLETE:
        dated.conclude(plan.out)


def _show(reader: FolderReader, log: logging.Logger, *, is_quick: bool) -> None:
    from pipeline.results.drawing import output
    from pipeline.results.drawing.picture import Map
    from pipeline.results.reporting.page import page

    drawn = Map.of(reader)
    try:
        output.to_folder(reader.files, drawn.picture)
    except WavecrawlError as error:
        log.warning("%s; the crawl is kept, and `draw` can be run on it later", error)
    most = _READ_AFTER_A_STOP if is_quick else _READ_AT_THE_END
    try:
        output.put(reader.files, layout.REPORT, page(drawn, reads_bodies=len(drawn.web) <= most))
    except WavecrawlError as error:
        log.warning("%s; the crawl is kept, and `report` can be run on it later", error)


def _explain(error: OSError, files: str) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"no room to write in {files}: {error.strerror}; all that was committed is kept, "
            "so free some space and run the same command"
        )
    reason = error.strerror if error.errno == errno.EIO else error
    return f"{reason}; all that was committed is kept, so run the same command to resume"
