"""One run of a crawl, from its checked plan to its summary."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import shlex
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from pipeline.clusters import metrics
from pipeline.clusters.workers import LocalWorkers
from pipeline.control.command_queue import CommandQueue
from pipeline.core.errors import InputError, WavecrawlError
from pipeline.core.logs import RunLog, printable
from pipeline.core.settings import VERSION
from pipeline.core.state import CrawlState, Outcome
from pipeline.core.steering import Steering
from pipeline.core.tasks import Task
from pipeline.frontier.frontier import Frontier, Retries
from pipeline.results.crawl import Crawl
from pipeline.run import edits, ending, opening, watching
from pipeline.run.console import Console
from pipeline.run.credentials import make_setup, pickled
from pipeline.run.login_sources import LoginSources
from pipeline.run.plan import Plan
from pipeline.store import dated, layout, redirect_map, seed_table, snapshot_file
from pipeline.store.locations import files_at
from pipeline.store.reader import FolderReader
from pipeline.store.responses import StoredResponses
from pipeline.store.spill_file import DiskSpillFile
from pipeline.store.staging import Staging
from pipeline.store.store import Commit, Store
from pipeline.waves.driver import Driver, Inputs
from pipeline.waves.response_sources import open_sources

if TYPE_CHECKING:
    import requests
    from distributed import Client

_LOGIN_NOTICE = (
    "Links that log out or are marked as changes are left out; "
    "if other links change this site, --exclude them"
)


def run(
    plan: Plan,
    should_stop: Callable[[], bool],
    workers: LocalWorkers | None,
    client: Client | None = None,
    session: requests.Session | None = None,
    command_queue: CommandQueue | None = None,
) -> Crawl:
    """Crawl on the local `workers`, on the `client`, or else where the settings say.

    A caller that gives a `command_queue` shows the run from there, so nothing is printed. All that
    can refuse the run comes before the first change to the folder.
    """
    began = time.monotonic()
    settings = plan.settings
    files = files_at(plan.out)
    console = Console(settings, quiet=command_queue is not None)
    command_queue = command_queue or CommandQueue(str(files))
    log = RunLog(settings.verbose, console)
    if not plan.has_start:
        layout.check(files, may_be_new=False)
    with (
        contextlib.ExitStack() as watched,
        opening.explained_errors(files),
        contextlib.ExitStack() as stack,
    ):
        earlier = _earlier_crawl(plan)
        sources_for = open_sources(settings, earlier, stack)
        log.info("Wavecrawl %s starts with %s", VERSION, settings.storable())
        store = stack.enter_context(contextlib.closing(Store(files, restart=settings.restart)))
        watching.offer_control(
            command_queue, files, settings, log, while_locked=stack, until_summed_up=watched
        )
        hook_seeds = _call_start_hook(plan, store)
        if session:
            pickled(session)  # which refuses one that cannot travel to the workers

        with contextlib.ExitStack() as connected:
            connection = connected.enter_context(opening.connect(settings, workers, client, log))
            spill_file = opening.begin(store, log, stack)
            if plan.redirects:
                redirect_map.write(files, plan.redirects)
            if plan.seed_rows:
                seed_table.write(files, plan.seed_rows)
            if edited := edits.edited(plan.handler_digests, store.state):
                from pipeline.run.mapping import Rerun

                log.warning("Running new code on the stored pages: %s", ", ".join(edited))
                command_queue.opened.set()
                rerun = Rerun(plan, store, spill_file, console, log)
                rerun.run(connection, edited, should_stop, is_command=False)
                if store.state.handler_digests != plan.handler_digests:  # it was stopped
                    command_queue.update(state=Outcome.INTERRUPTED.value)
                    connected.close()
                    stack.close()
                    return ending.summarise(plan, console, began, [], command_queue)
            hosts = plan.handlers._hosts if plan.handlers else None
            steering = _steering(plan, store.state)
            # With handlers, a task for a logout may be what the user's own code asks for.
            has_login = bool(set(plan.secrets) - {"ca_file"}) or plan.logs_in
            guards_login = has_login and not plan.handlers
            frontier = Frontier(
                settings, spill_file, time.monotonic, hosts, steering, guards_login=guards_login
            )
            seed_urls = _fill(frontier, plan, store, spill_file, hook_seeds)
            command_queue.opened.set()
            staging = Staging(files)
            setup = make_setup(plan, seed_urls, frontier.orders(), session)
            setup = dataclasses.replace(setup, staging=staging)
            show_end = connected.enter_context(
                metrics.mounted(connection.client, lambda: command_queue.view)
            )
            command_queue.update(dashboard=connection.dashboard)
            _introduce(console, command_queue, frontier, plan)
            if setup.secrets.has_credentials() or plan.logs_in:
                console.say(_LOGIN_NOTICE)
            connected.callback(console.end_progress)
            own_urls = [seed.url for seed in plan.seeds] or seed_urls
            login_source = LoginSources(settings, plan.handlers, own_urls)
            inputs = Inputs(
                sources_for(frontier), earlier, plan.secrets, login_source, plan.handler_digests
            )
            driver = Driver(store, frontier, connection, setup, inputs, log, command_queue)
            reader = FolderReader(files)
            driver.run(should_stop, console.show, lambda: ending.lacking_pictures(settings, reader))
            show_end(driver.outcome.value)

        command_queue.update(state="finishing")
        staging.sweep(files)
        clashes = ending.publish_records(store, log)
        _conclude(plan, store, log, driver)
        command_queue.update(state=driver.outcome.value)
        stack.close()
        return ending.summarise(plan, console, began, clashes, command_queue)


def _earlier_crawl(plan: Plan) -> StoredResponses | None:
    if not plan.since:
        return None
    reader = FolderReader(files_at(plan.since))
    reader.check()
    if not reader.state().last_settings().bodies:
        raise InputError(f"--since needs stored bodies, and {plan.since} was made with --no-bodies")
    return StoredResponses(reader)


def _call_start_hook(plan: Plan, store: Store) -> list[Task]:
    """Return the seeds that the user's start hook yields. It may also declare hosts."""
    if store.state.has_handlers and not plan.handlers:
        raise InputError(f"{store.files} was crawled with handlers; give --handlers again")
    seeds: list[Task] = []
    if plan.handlers:
        from pipeline.run import hooks

        seeds = hooks.start(plan.handlers, store.state.next_round())
    if store.state.is_new and not (plan.seeds or seeds or plan.settings.serve):
        raise InputError(f"{store.files} would hold no seed; give a URL to start from")
    return seeds


def _steering(plan: Plan, state: CrawlState) -> Steering:
    """Return what control has set in earlier runs, as far as it still holds.

    A pause is dropped under `--control off`, since nothing could end it.
    """
    steering = state.steering.overridden_by(plan.given, state.settings)
    return dataclasses.replace(steering, paused=steering.paused and plan.settings.control != "off")


def _fill(
    frontier: Frontier, plan: Plan, store: Store, spill_file: DiskSpillFile, hook_seeds: list[Task]
) -> list[str]:
    """Restore and seed the frontier. Return the URLs of the folder's and the hook's seeds."""
    state = store.state
    had_login = state.settings.get("login") or set(state.secrets) - {"ca_file"}
    is_login_new = bool(plan.settings.login or plan.settings.cookies) and not had_login
    retries = Retries(
        origins=state.try_again,
        all_failed=plan.settings.retry_failed or state.outcome is Outcome.INCOMPLETE,
        all_done=is_login_new or (state.shortfall is not None and state.shortfall.refetch),
    )
    with snapshot_file.opened(store.files, spill_file) as snapshot:
        stored_seeds = frontier.restore(store.read, retries, snapshot)
    seeds = [*plan.seed_tasks(), *hook_seeds]
    if not (frontier.task_count or seeds or plan.settings.serve):
        raise InputError(f"{store.files} holds no seed yet; give a URL to start from")
    frontier.seed(seeds)
    if state.is_new:
        store.commit(Commit())  # which gives readers the tables' columns
    return [*stored_seeds, *(task.url for task in hook_seeds if task.url)]


def _introduce(
    console: Console, command_queue: CommandQueue, frontier: Frontier, plan: Plan
) -> None:
    """Say what the run begins with, and where it can be watched."""
    control = f"wavecrawl control {shlex.quote(plan.out)}"
    if frontier.page_count:
        console.say(f"Resuming {files_at(plan.out)}, which has {frontier.page_count:,} pages")
    for notice in plan.notices:
        console.say(printable(notice))
    if dashboard := command_queue.view["dashboard"]:
        console.say(f"Dashboard: {dashboard}")
    if command_queue.page:  # anything but a terminal may be a log, which is no place for the token
        hint = f"`{control} page` gives its address"
        console.say(f"Control page: {command_queue.page if sys.stderr.isatty() else hint}")
    if changes := dataclasses.replace(frontier.steering, paused=False).changes():
        console.say(f"As control has set: {', '.join(changes)}")
    if frontier.steering.paused:
        console.say(f"It is paused; `{control} resume` lets it go on")


def _conclude(plan: Plan, store: Store, log: logging.Logger, driver: Driver) -> None:
    """Draw the crawl, call the end hook and enter it in its history, as far as each is due."""
    state, settings = store.state, plan.settings
    log.info("%s: %s", state.outcome, dict(state.counts))
    if not (state.answered or driver.was_stopped or driver.login_error or settings.serve):
        origin, reason = next(iter(state.given_up.items()), ("", "see crawl.log"))
        raise WavecrawlError(
            f"no server answered ({origin} {reason}); check the URL and the network"
        )
    if settings.draw:
        ending.draw(FolderReader(store.files), log, is_hurried=driver.was_stopped)
    if driver.browser_error and settings.render == "all":
        raise WavecrawlError(
            f"{driver.browser_error}; the pages are kept, and the same command renders them"
        )
    if state.outcome in (Outcome.STOPPED, Outcome.INTERRUPTED):
        return
    ending.call_end_hook(plan)
    if settings.out_mode != "resume" and state.outcome is not Outcome.INCOMPLETE:
        dated.conclude(plan.out)
