"""The functions that `pipeline` exports."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import signal
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from pipeline.clusters.workers import LocalWorkers
from pipeline.control.command_queue import CommandQueue
from pipeline.core.errors import InputError
from pipeline.core.settings import parse_values
from pipeline.run.interrupts import stop_requests
from pipeline.run.plan import Plan, make_plan

if TYPE_CHECKING:
    import requests
    from distributed import Client

    from pipeline.core.handlers import Handlers
    from pipeline.results.crawl import Crawl
    from pipeline.run.handle import Running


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
            from pipeline.results.notebook.panel import shown

            command_queue = stack.enter_context(shown(plan.out))
        asked = stack.enter_context(stop_requests([signal.SIGINT], lambda: None, _interrupt))
        result = _run(plan, asked, client, session, command_queue)
    if asked():
        raise KeyboardInterrupt
    return result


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
    If the program ends first, the crawl is cut off, and the same call resumes it.

    Examples
    --------
    >>> running = pipeline.start("http://127.0.0.1:8000/", out="out")  # doctest: +SKIP
    >>> running.rule("deny", "/calendar/")  # doctest: +SKIP
    >>> crawl = running.wait()  # doctest: +SKIP
    """
    plan = _plan(urls, client, handlers, session, config, settings)
    from pipeline.run.handle import Running
    from pipeline.store.locations import files_at

    command_queue = CommandQueue(str(files_at(plan.out)))
    plan = dataclasses.replace(
        plan, out=command_queue.view["folder"]
    )  # the caller may change directory
    return Running(
        command_queue, lambda should_stop: _run(plan, should_stop, client, session, command_queue)
    )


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


def open(folder: str | os.PathLike[str]) -> Crawl:
    """Open a crawl folder for reading. The crawl may be running, finished or cut off."""
    from pipeline.results.crawl import Crawl

    return Crawl(folder)


def _interrupt() -> None:
    raise KeyboardInterrupt
