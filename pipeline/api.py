"""The functions that `pipeline` exports."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from pipeline.clusters.workers import LocalWorkers
from pipeline.control.command_queue import CommandQueue
from pipeline.core.errors import InputError, WavecrawlError
from pipeline.core.keywords import public
from pipeline.core.seeds import parse_seed
from pipeline.core.settings import parse_values
from pipeline.core.urls import is_route, origin_of
from pipeline.run.interrupts import stop_requests
from pipeline.run.plan import Plan, make_plan

if TYPE_CHECKING:
    import requests
    from distributed import Client

    from pipeline.core.handlers import Handlers
    from pipeline.core.tasks import Task
    from pipeline.results.crawl import Crawl
    from pipeline.run.handle import Running
    from pipeline.steps.handling.page import Page

#: The settings with which a crawl fetches one page, and does nothing else.
_FOR_ONE_PAGE: dict[str, Any] = {
    **dict.fromkeys(("seeds", "redirect_map", "since", "max_pages", "mesos", "scheduler")),
    **dict.fromkeys(("draw", "sitemaps", "check_external", "archive", "serve", "strict"), False),
    **dict.fromkeys(("dashboard", "control"), "off"),
    "out_mode": "resume",
    "workers": 1,
    "bodies": True,
    "quiet": True,
    "outage_wait": 0,
}


@public
def crawl(
    urls: str | Iterable[str] = (),
    *,
    client: Client | None = None,
    handlers: Handlers | str | os.PathLike[str] | None = None,
    session: requests.Session | None = None,
    config: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Crawl:
    """Crawl from one or more URLs, or resume a crawl, and return when it has ended.

    An interrupt drains the crawl, commits and draws, and then raises KeyboardInterrupt.

    Parameters
    ----------
    urls
        Where to start. Without a scheme, https is meant.
    client
        Run on this Dask cluster, which is left as it was, and not on a local one.
    handlers
        A `Handlers`, or a file that sets the name ``handlers`` to one.
    session
        Fetch from the seeds' hosts with this session's login, headers and adapters.
    config
        A TOML file of settings, which keywords override.
    **settings
        The flags of `run`, such as ``out="site"``, ``max_pages=500`` or ``draw=False``.

    Raises
    ------
    InputError
        A URL, setting or folder is unusable. Nothing has been started or changed.
    WavecrawlError
        The crawl could not go on. What it had committed is kept.

    Examples
    --------
    >>> crawl = pipeline.crawl("http://127.0.0.1:8000/", out="out")  # doctest: +SKIP
    >>> crawl.pages.status.value_counts().compute()  # doctest: +SKIP
    """
    plan = _plan(urls, client, handlers, session, config, settings)
    with contextlib.ExitStack() as stack:
        command_queue = None
        if "ipykernel" in sys.modules and not plan.settings.quiet:
            from pipeline.results.notebook.widget import LiveOutput, is_in_notebook
            from pipeline.store.locations import files_at

            if is_in_notebook():
                command_queue = CommandQueue(str(files_at(plan.out)))
                stack.callback(LiveOutput(command_queue, shows_error=False).close)
        asked = stack.enter_context(stop_requests([signal.SIGINT], lambda: None, _interrupt))
        result = _run(plan, asked, client, session, command_queue)
    if asked():
        raise KeyboardInterrupt
    return result


@public
def start(
    urls: str | Iterable[str] = (),
    *,
    client: Client | None = None,
    handlers: Handlers | str | os.PathLike[str] | None = None,
    session: requests.Session | None = None,
    config: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Running:
    """Like `crawl`, but return a handle as soon as the crawl folder is open.

    The crawl runs in a thread and prints nothing. In a notebook the handle shows as a live widget.
    While the crawl runs, the same call returns the same handle. If the program ends first, the
    crawl is cut off, and the same call resumes it.

    Examples
    --------
    >>> running = pipeline.start("http://127.0.0.1:8000/", out="out")  # doctest: +SKIP
    >>> running.rule("deny", "/calendar/")  # doctest: +SKIP
    >>> crawl = running.wait()  # doctest: +SKIP
    """
    plan = _plan(urls, client, handlers, session, config, settings)
    from pipeline.run.handle import Running, running_with
    from pipeline.store.locations import files_at

    # The path is made absolute, since the caller may change directory.
    plan = dataclasses.replace(plan, out=str(files_at(plan.out)))
    if running := running_with(plan):
        return running
    command_queue = CommandQueue(plan.out)
    return Running(
        plan,
        command_queue,
        lambda should_stop: _run(plan, should_stop, client, session, command_queue),
    )


@public
def fetch(
    url: str | Task,
    *,
    render: bool = False,
    client: Client | None = None,
    handlers: Handlers | str | os.PathLike[str] | None = None,
    session: requests.Session | None = None,
    config: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Page:
    """Fetch one page as a crawl would, and return it. No folder is left behind.

    Parameters
    ----------
    url
        A URL, or a `Task` with an absolute one, such as `try_handler` returns.
    render
        Return the page as a browser shows it.
    handlers
        Use their `host` rules and their `on_login` hook. None of them is given the page.
    **settings
        As for `crawl`, such as ``login=`` or ``cache=``.

    Examples
    --------
    >>> pipeline.fetch("http://127.0.0.1:8000/").css("h1::text").get()  # doctest: +SKIP
    """
    from pipeline.core import tasks, usercode
    from pipeline.run import trying

    task = url if isinstance(url, tasks.Task) else tasks.Task(url)
    if task.save_as or task.url is None:
        raise InputError("only a page can be fetched alone, and not a download or a computation")
    seed = parse_seed(task.url)
    own = (
        usercode.load_handlers(os.fspath(handlers))
        if isinstance(handlers, str | os.PathLike)
        else handlers
    )
    is_rendered = render or task.render or is_route(seed.url)
    task = dataclasses.replace(task, url=seed.url, render=is_rendered)
    fetching = trying.fetching_only(task, own)
    if seed.authorization:
        fetching.host(origin_of(seed.url), headers={"Authorization": seed.authorization})
    with tempfile.TemporaryDirectory(prefix="wavecrawl-") as folder:
        fixed = _FOR_ONE_PAGE | {"out": folder, "render": "auto" if is_rendered else "none"}
        plan = _plan((), client, fetching, session, config, settings | fixed)
        # A config file may hold what is meant for the whole crawl.
        without_gates = dataclasses.replace(plan.settings, min_records=(), max_status=())
        plan = dataclasses.replace(plan, settings=without_gates)
        result = _run(plan, lambda: False, client, session, None)
        status = result.status()
        if status["shortfall"] and not status["statuses"]:
            raise WavecrawlError(f"{seed.url} was not fetched: {status['shortfall']}")
        errors = result.reader.table("pages", ["error"])["error"].drop_null()
        if len(errors):
            raise WavecrawlError(f"{seed.url} has failed: {errors[0]}")
        return result.page(seed.url)


def _plan(
    urls: str | Iterable[str],
    client: Client | None,
    handlers: Handlers | str | os.PathLike[str] | None,
    session: requests.Session | None,
    config: str | os.PathLike[str] | None,
    settings: dict[str, Any],
) -> Plan:
    from pipeline.core.handlers import Handlers

    own = handlers if isinstance(handlers, Handlers) else None
    values = parse_values(
        settings if own or handlers is None else settings | {"handlers": handlers}
    )
    if session is not None:
        if values.setdefault("transport", "requests") != "requests":
            raise InputError("a session needs transport='requests'")
        agent = str(session.headers.get("User-Agent", "python-requests"))
        if not agent.startswith("python-requests"):
            values.setdefault("user_agent", agent)
    typed = [urls] if isinstance(urls, str) else urls
    file = None if config is None else os.fspath(config)
    has_client, has_session = client is not None, session is not None
    return make_plan(
        typed, values, file, has_client=has_client, has_session=has_session, handlers=own
    )


def _run(
    plan: Plan,
    should_stop: Callable[[], bool],
    client: Client | None,
    session: requests.Session | None,
    command_queue: CommandQueue | None,
) -> Crawl:
    with (
        command_queue.tracking_run() if command_queue else contextlib.nullcontext(),
        contextlib.ExitStack() as stack,
    ):
        workers = None
        if plan.is_local:
            workers = stack.enter_context(contextlib.closing(LocalWorkers(plan.settings.workers)))
        from pipeline.run.runner import run

        return run(plan, should_stop, workers, client, session, command_queue)


@public
def open(folder: str | os.PathLike[str]) -> Crawl:
    """Open a crawl folder for reading. The crawl may be running, finished or cut off."""
    from pipeline.results.crawl import Crawl

    return Crawl(folder)


def _interrupt() -> None:
    raise KeyboardInterrupt
