"""The commands `shell` and `try`, which work on one page in this process."""

from __future__ import annotations

import bdb
import dataclasses
import functools
import logging
import sys
import traceback
from argparse import Namespace
from typing import Any

import pipeline
from pipeline.core import tasks, usercode
from pipeline.core.errors import InputError, WavecrawlError
from pipeline.core.handlers import Fail, Handlers, Record, Retry, Skip, unknown_handler
from pipeline.core.logs import printable
from pipeline.core.settings import flag_of, names_for, parse_values
from pipeline.core.tasks import DEFAULT_HANDLER, Task
from pipeline.core.wording import counted
from pipeline.run import trying
from pipeline.steps.extract import markup
from pipeline.steps.handling.calling import YieldError
from pipeline.steps.handling.page import Page

_MAX_SHELL_WORDS = 30  # a page with scripts and so few words may need a browser


def shell(arguments: Namespace) -> int:
    import IPython

    handlers = usercode.load_handlers(arguments.handlers) if arguments.handlers else None
    page = _page(arguments, Task(arguments.url), handlers)
    fetch = functools.partial(pipeline.fetch, handlers=handlers, **_settings(arguments))
    names: dict[str, Any] = {"page": page, "fetch": fetch, "pipeline": pipeline}
    names |= {"Task": Task, "Record": Record} | ({"handlers": handlers} if handlers else {})
    print(f"At hand: {', '.join(names)}. Try page.css('h1::text'); leave with Ctrl-D.")
    IPython.start_ipython(["--no-banner", "--no-confirm-exit"], user_ns=names)
    return 0


def try_(arguments: Namespace) -> int:
    handlers = usercode.load_handlers(arguments.handlers)
    name = arguments.handler
    if name not in (None, DEFAULT_HANDLER, *handlers._functions):
        raise InputError(unknown_handler(name, handlers._functions))
    page = _page(arguments, Task(arguments.url), handlers)
    name = name or page.task.handler or DEFAULT_HANDLER
    data = page.task.data if arguments.data is None else arguments.data
    page.task = dataclasses.replace(page.task, data=data)
    if name not in handlers._functions and name == DEFAULT_HANDLER:
        others = ", ".join(handlers._functions) or "none"
        _say(f"No handler is named 'default', so links are followed; --handler takes {others}")
    if not 200 <= (page.status or 0) < 300 and page.status not in handlers._statuses.get(name, ()):
        raise WavecrawlError(
            f"the status is {page.status}, which is not in the statuses of {name!r}"
        )
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    return _print_yields(handlers, page, name)


def _print_yields(handlers: Handlers, page: Page, name: str) -> int:
    records = task_count = 0
    try:
        for thing in trying.each_yield(handlers, page, name):
            print(_as_code(thing), flush=True)
            records += isinstance(thing, Record)
            task_count += isinstance(thing, Task)
    except (Skip, Retry) as ending:
        _say(f"It raises {ending!r}, so a crawl would keep nothing of this call.")
        return 0
    except (Fail, YieldError) as error:
        raise WavecrawlError(f"the handler {name!r} fails: {error}") from None
    except bdb.BdbQuit:
        return 1
    except Exception as error:
        _print_traceback(error)
        raise WavecrawlError(f"the handler {name!r} fails: {usercode.describe(error)}") from None
    _say(f"{name!r} has yielded {counted(records, 'record')} and {counted(task_count, 'task')}.")
    return 0


def _page(arguments: Namespace, task: Task, handlers: Handlers | None) -> Page:
    settings = _settings(arguments)
    if arguments.folder and (arguments.render or any(settings.values())):
        raise InputError("--from fetches nothing, so it takes no flag that says how to fetch")
    if arguments.folder:
        page = pipeline.open(arguments.folder).page(arguments.url)
    else:
        page = pipeline.fetch(task, render=arguments.render, handlers=handlers, **settings)
    is_rendered = page._response.dom is not None
    _say(f"{page.status} {page.url}, {page.size:,} bytes{', rendered' if is_rendered else ''}")
    shown = None if is_rendered else page._shown
    if shown and shown.scripts and markup.has_at_most_words(shown.root, _MAX_SHELL_WORDS):
        _say("It has scripts and few words; --render shows it as a browser does.")
    return page


def _settings(arguments: Namespace) -> dict[str, Any]:
    given = {name: value for name, value in vars(arguments).items() if name in names_for("try")}
    return parse_values(given, flag_of) | {"config": arguments.config}


def _as_code(thing: Task | Record) -> str:
    """Return a task or a record as a handler would write it, without its defaults."""
    if isinstance(thing, Record):
        key = f", key={thing.key!r}" if thing.key else ""
        return f"Record({thing.name!r}, {dict(thing.fields)!r}{key})"
    options = (f", {name}={value!r}" for name, value in tasks.options_of(thing).items())
    return f"Task({thing.url!r}{''.join(options)})"


def _print_traceback(error: Exception) -> None:
    """Print a traceback from the handler on, without the frames that have called it."""
    frame = error.__traceback__
    while frame and not usercode.is_users(frame.tb_frame.f_code.co_filename):
        frame = frame.tb_next
    if frame:
        for line in "".join(
            traceback.format_exception(type(error), error, frame)[:-1]
        ).splitlines():
            _say(line)


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
