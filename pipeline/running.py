"""One run of a crawl, from opening its folder to drawing its graph."""

from __future__ import annotations

import contextlib
import errno
import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from pipeline import graph
from pipeline.analysis.status import summary
from pipeline.clusters.connection import Connection
from pipeline.clusters.existing import connection_of, existing_cluster
from pipeline.clusters.local import local_cluster
from pipeline.clusters.workers import LocalWorkers
from pipeline.console import Console
from pipeline.credentials import make_rules
from pipeline.drawing import TOP
from pipeline.drawing.choice import pages_to_draw
from pipeline.errors import InputError, WavecrawlError
from pipeline.folder import Crawl
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.replay import replay
from pipeline.logs import run_log
from pipeline.model import Task
from pipeline.plan import Plan
from pipeline.settings import VERSION
from pipeline.store import layout
from pipeline.store.files import files_at
from pipeline.store.parts import of_tasks
from pipeline.store.reader import Reader
from pipeline.store.shelf import FileShelf
from pipeline.store.store import Store
from pipeline.waves.driver import Driver

if TYPE_CHECKING:
    import requests
    from distributed import Client


def run(
    plan: Plan,
    should_stop: Callable[[], bool],
    workers: LocalWorkers | None,
    client: Client | None = None,
    session: requests.Session | None = None,
) -> Crawl:
    """Without `workers` or `client`, the settings name a scheduler or a Mesos master."""
    settings, files, began = plan.settings, files_at(plan.out), time.monotonic()
    console = Console(settings)
    if not plan.seeds:
        layout.check(files, may_be_new=False)
    try:
        with contextlib.ExitStack() as stack:
            store = stack.enter_context(contextlib.closing(Store(files, restart=settings.restart)))
            log_path = stack.enter_context(files.appending(layout.LOG))
            log = stack.enter_context(run_log(log_path, settings.verbose, console))
            log.info("Wavecrawl %s starts with %s", VERSION, settings.storable())
            shelf = stack.enter_context(
                contextlib.closing(FileShelf(files.local_path(layout.PRIVATE)))
            )
            frontier = Frontier(settings, shelf, time.monotonic)
            stored_seeds = replay(frontier, store.read, store.state.get("try_again", []))
            if not (stored_seeds or plan.seeds):
                raise InputError(f"{files} holds no seed yet; give a URL to start from")
            if frontier.counted:
                console.say(f"Resuming {files}, which has {frontier.counted:,} pages")
            frontier.catalog.seed([Task(seed.url) for seed in plan.seeds])
            rules = make_rules(plan, stored_seeds, session)
            with (
                _connect(plan, workers, client, log) as connection,
                contextlib.ExitStack() as shown,
            ):
                if connection.dashboard:
                    console.say(f"Dashboard: {connection.dashboard}")
                shown.callback(console.end_progress)
                driver = Driver(
                    store, frontier, connection, rules, session.cookies if session else (), log
                )
                driver.run(
                    should_stop, console.show, lambda: _lacking_pictures(plan, Reader(files))
                )
            crawl = Crawl(plan.out)
            _conclude(crawl, plan, store, log, driver.rendering.fault, should_stop())
    except OSError as error:
        raise WavecrawlError(_explain(error, str(files))) from error
    console.say(summary(crawl.status(), plan.out, time.monotonic() - began))
    if settings.strict and (failed := store.state["counts"]["failed"]):
        pages = "1 page" if failed == 1 else f"{failed:,} pages"
        raise WavecrawlError(f"{pages} failed (--strict); see the rows in {plan.out}/pages")
    return crawl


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


def _lacking_pictures(plan: Plan, reader: Reader) -> list[int]:
    if not plan.settings.draw or plan.settings.render == "none":
        return []
    drawn = np.array(pages_to_draw(reader, TOP), np.uint32)
    lacking = np.setdiff1d(drawn, reader.table("renders", ["task"])["task"].to_numpy())
    groups = of_tasks(reader.table("events", ["task", "value"]), lacking)
    return sorted(set(groups["task"].to_numpy()[groups["value"].to_numpy() != 0].tolist()))


def _conclude(
    crawl: Crawl, plan: Plan, store: Store, log: logging.Logger, fault: str | None, stopped: bool
) -> None:
    state = store.state
    log.info("%s: %s", state["outcome"], state["counts"])
    if not state["answered"] and not stopped:
        origin, reason = next(iter(state["given_up"].items()), ("", "see crawl.log"))
        raise WavecrawlError(
            f"no server answered ({origin} {reason}); check the URL and the network"
        )
    if plan.settings.draw:
        try:
            graph.draw(crawl)
        except WavecrawlError as error:
            log.warning("%s; the crawl is kept, and `draw` can be run on it later", error)
    if fault and plan.settings.render == "all":
        raise WavecrawlError(f"{fault}; the pages are kept, and the same command renders them")


def _explain(error: OSError, files: str) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"no room to write in {files}: {error.strerror}; all that was committed is kept, "
            "so free some space and run the same command"
        )
    reason = error.strerror if error.errno == errno.EIO else error
    return f"{reason}; all that was committed is kept, so run the same command to resume"
