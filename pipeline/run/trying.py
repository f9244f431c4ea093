"""Try a handler on one page, in this process."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from pipeline.core import tasks
from pipeline.core.errors import InputError
from pipeline.core.handlers import Handlers, Record, unknown_handler
from pipeline.core.keywords import public
from pipeline.core.tasks import DEFAULT_HANDLER, Task
from pipeline.steps.handling.calling import function_named, take_yields
from pipeline.steps.handling.handled import Handled
from pipeline.steps.handling.page import Page

#: A page is wanted with any of these, as with 2xx. For the others, the crawl retries first.
_WANTED_STATUSES = [status for status in range(400, 500) if status not in (408, 429)]


@public
def try_handler(handlers: Handlers, page: Page, name: str | None = None) -> list[Task | Record]:
    """Call one handler on a page, here and now, and return what it yields.

    That is checked as in a crawl, and each task has its absolute URL. Whatever the handler raises,
    `Skip` too, is raised.

    Parameters
    ----------
    name
        By default the handler of the page's task, which is "default" for a new page.

    Examples
    --------
    >>> page = pipeline.Page.from_html("<h1>Lamp</h1>")  # doctest: +SKIP
    >>> [record] = pipeline.try_handler(handlers, page, "product")  # doctest: +SKIP
    """
    return list(each_yield(handlers, page, name))


def each_yield(handlers: Handlers, page: Page, name: str | None) -> Iterator[Task | Record]:
    """Do as `try_handler` does, but pass each thing on as soon as it is yielded."""
    name = name or page.task.handler or DEFAULT_HANDLER
    function = function_named(name, handlers._functions)
    if function is None:
        raise InputError(unknown_handler(name, handlers._functions))
    handled = Handled()
    for thing in take_yields(function, page, handlers._functions, handled):
        if isinstance(thing, Record):
            yield thing
        for encoded in handled.tasks:
            is_level = encoded in handled.same_depth
            yield dataclasses.replace(tasks.decode(encoded), same_depth=is_level)
        handled.tasks.clear()
        handled.same_depth.clear()


def fetching_only(task: Task, handlers: Handlers | None) -> Handlers:
    """Return handlers that store the page of one task, with the hosts and the login of others."""
    own = handlers or Handlers()
    fetching = Handlers()
    fetching._hosts, fetching._secrets = own._hosts, own._secrets
    fetching._hooks = {name: hook for name, hook in own._hooks.items() if name == "login"}
    fetching.on(task.handler or DEFAULT_HANDLER, statuses=_WANTED_STATUSES)(_read_all)

    @fetching.on_start
    def start() -> list[Task]:
        if "start" in own._hooks:  # which may name hosts and their secrets
            list(own._hooks["start"]() or ())
        return [task]

    return fetching


def _read_all(page: Page) -> None:
    """Ask for the parts of a page that are fetched or stored only on demand."""
    _ = page.body
    if page._response.extras and not isinstance(page._response.extras.responses, str):
        _ = page.responses
