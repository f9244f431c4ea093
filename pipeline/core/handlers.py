"""The classes with which users write their own crawls.

`Handlers` only collects functions and rules for hosts, and checks them as they are given. A run
reads them from its attributes, whose underscores hide them from users.
"""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, TypeVar

from pipeline.core import urls
from pipeline.core.errors import InputError
from pipeline.core.logins import Login
from pipeline.core.messages import Headers
from pipeline.core.rules import HostRule
from pipeline.core.seeds import parse_seed
from pipeline.core.settings import parse_headers, parse_values
from pipeline.core.tasks import DEFAULT_HANDLER, Follow, Task


@dataclass(frozen=True)
class Record:
    """A row for the table ``records/<name>``.

    Parameters
    ----------
    name
        Letters, digits, ``_`` and ``-``.
    fields
        Numbers, text, bytes, dates, datetimes, and lists and dicts of those.
    key
        The name of a field. Records of any tasks that agree in it are merged into one: lists
        are joined, dicts are merged, and of other values one that is not None stands.
    """

    name: str
    fields: Mapping[str, Any]
    _: KW_ONLY
    key: str | None = None


class Skip(Exception):
    """Raise this in a handler to end its task as skipped. Nothing that it has yielded counts."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)


class Fail(Exception):
    """Raise this in a handler to fail its task with a message of yours, and no traceback."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)


class Retry(Exception):
    """Raise this in a handler to pause the host and run the task again, using no attempt."""

    def __init__(self, after: float) -> None:
        """Ask for a pause of `after` seconds."""
        if math.isnan(after):
            raise ValueError("Retry takes a number of seconds")
        super().__init__(after)
        self.after = max(0.0, after)


Handler = Callable[[Any], Iterable[Task | Follow | Record] | Task | Record | None]
_HandlerT = TypeVar("_HandlerT", bound=Handler)
_StartHookT = TypeVar("_StartHookT", bound=Callable[[], Iterable[Task] | None])
_LoginHookT = TypeVar("_LoginHookT", bound=Callable[[], Login])
_EndHookT = TypeVar("_EndHookT", bound=Callable[[Any], object])


class Handlers:
    """The functions that make up a crawl, by name.

    Examples
    --------
    >>> handlers = pipeline.Handlers()
    >>> @handlers.on("default")
    ... def every_page(page):
    ...     yield pipeline.Record("titles", {"url": page.url, "title": page.title})
    ...     yield from map(pipeline.Task, page.links)
    """

    def __init__(self) -> None:
        self._functions: dict[str, Handler] = {}
        self._statuses: dict[str, frozenset[int]] = {}
        self._hosts: dict[str, HostRule] = {}
        self._secrets: dict[str, Headers] = {}  # by origin, or by origin and path
        self._hooks: dict[str, Callable[..., Any]] = {}

    def on(self, name: str, *, statuses: Iterable[int] = ()) -> Callable[[_HandlerT], _HandlerT]:
        """Register a function that gets a `Page`, and yields tasks and records.

        Seeds go to "default", which follows links unless you register one. A handler gets
        responses with a 2xx status, and those with any of `statuses`. A later function of the same
        name replaces it, as when a notebook's cell is run again.
        """
        if not isinstance(name, str) or not name or name.startswith(":"):
            raise InputError('give the handler a name, as in @handlers.on("default")')
        wanted = frozenset(statuses)
        if not all(isinstance(status, int) and 100 <= status < 1000 for status in wanted):
            raise InputError("statuses must be numbers, such as [403, 404]")

        def register(function: _HandlerT) -> _HandlerT:
            self._functions[name] = function
            self._statuses[name] = wanted
            return function

        return register

    def on_start(self, function: _StartHookT) -> _StartHookT:
        """Register a function that the driver calls as each run begins. It may yield seed tasks."""
        self._hooks["start"] = function
        return function

    def on_login(self, function: _LoginHookT) -> _LoginHookT:
        """Register a function that returns a `Login`.

        The driver calls it before the first request of each run, and whenever the site has ended
        the session. If it raises, the crawl stops with that cause.
        """
        self._hooks["login"] = function
        return function

    def on_end(self, function: _EndHookT) -> _EndHookT:
        """Register a function that the driver calls with the `Crawl`, unless it was interrupted."""
        self._hooks["end"] = function
        return function

    def host(
        self,
        url: str,
        *,
        delay: float | None = None,
        per_host: int | None = None,
        robots: bool | None = None,
        cooldown: float | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Bring a host into scope, with settings of its own.

        A further call for the same host adds to the earlier ones, and changes only what it names.

        Parameters
        ----------
        url
            Without a scheme, https is meant. With a path, `headers` go only to what lies below.
        delay, per_host
            In place of the crawl's.
        robots
            False for an API, whose robots.txt is not meant for its clients.
        cooldown
            For an API: wait out its rate limits, as its headers state them, using no attempt.
            Where it refuses and names no time, wait this many seconds, doubling.
        headers
            Secrets, which go to this host alone and are never stored.
        """
        seed = parse_seed(url)
        given = {"delay": delay, "per_host": per_host}
        values = parse_values({name: value for name, value in given.items() if value is not None})
        if cooldown is not None:
            # No setting has this name, so it is checked as a timeout is.
            as_timeout = parse_values({"timeout": cooldown}, lambda _: "cooldown")
            values["cooldown"] = as_timeout["timeout"]
        if robots is not None:
            values["robots"] = bool(robots)
        secrets = parse_headers(parse_values({"header": headers})["header"])
        if seed.authorization:
            secrets["Authorization"] = seed.authorization
        prefix = seed.url.partition("?")[0].rstrip("/")
        secure_prefix = f"https:{prefix.partition(':')[2]}"  # where http may be redirected
        for each in (prefix, secure_prefix):
            self._secrets[each] = self._secrets.get(each, {}) | secrets
        host = urls.host_of(seed.url)
        self._hosts[host] = replace(self._hosts.get(host, HostRule()), **values)


def unknown_handler(name: object, known: Iterable[str]) -> str:
    """Return the message for a handler's name that is not among the `known` ones."""
    names = sorted({*known, DEFAULT_HANDLER})
    near = difflib.get_close_matches(str(name), names, n=1)
    hint = f"did you mean {near[0]!r}?" if near else f"there are {', '.join(names)}"
    return f"no handler is named {name!r}; {hint}"
