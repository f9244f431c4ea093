"""Call one handler, and gather all of its effects or none.

This runs in the handler process. The parsed tree of a page stays there, so all that the worker
needs from the tree is read here and sent back in `Handled`.
"""

from __future__ import annotations

import inspect
import pickle
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pipeline.core import limits, tasks, urls
from pipeline.core.errors import InputError, WavecrawlError
from pipeline.core.handlers import Fail, Handler, Record, Retry, Skip, unknown_handler
from pipeline.core.messages import NEEDS_BROWSER, NO_SCRIPTS, Response
from pipeline.core.rules import HandlerCode, Rules
from pipeline.core.secrets import redact
from pipeline.core.tasks import BUILT_IN, DEFAULT_HANDLER, NO_URL, Follow, Task
from pipeline.core.usercode import describe
from pipeline.steps.extract import columns, evidence
from pipeline.steps.extract.groups import group_of, group_of_missing
from pipeline.steps.extract.markup import is_html, media_type
from pipeline.steps.extract.page_reader import PageReader
from pipeline.steps.handling import effects, output
from pipeline.steps.handling.comparing import combine
from pipeline.steps.handling.handled import Handled
from pipeline.steps.handling.page import Page

_MAX_TRACEBACK_LENGTH = 20_000


class YieldError(WavecrawlError):
    """A handler has yielded something unusable. The message begins with the file and line."""


def yields(function: Callable[..., Any], *arguments: object) -> Iterator[tuple[Any, str]]:
    """Call a function, and yield each thing that it yields or returns, with the file and line."""
    result = function(*arguments)
    code = getattr(function, "__code__", None)
    place = f"{code.co_filename}, line {code.co_firstlineno}" if code else repr(function)
    if inspect.iscoroutine(result):
        result.close()  # or Python would warn that it was never awaited
    if inspect.iscoroutine(result) or inspect.isasyncgen(result):
        raise YieldError(f"{place}: a handler is a plain function, without async")
    things = [result] if isinstance(result, Task | Follow | Record | str | dict) else result or ()
    line = 0
    for count, thing in enumerate(things):
        frame = getattr(result, "gi_frame", None)  # only a generator has one
        if frame and frame.f_lineno != line:
            line = frame.f_lineno
            place = f"{frame.f_code.co_filename}, line {line}"
        if count == limits.YIELDS:
            raise YieldError(f"{place}: it yields more than {limits.YIELDS:,} things, the limit")
        yield thing, place


def function_named(name: str | None, functions: Mapping[str, Handler]) -> Handler | None:
    """Return a handler. The default one follows every link, unless the user has registered one."""
    return functions.get(str(name), Page.follow if name == DEFAULT_HANDLER else None)


def take_yields(
    function: Handler, page: Page, known: Collection[str], handled: Handled
) -> Iterator[Task | Follow | Record]:
    """Call a handler. Check each thing that it yields, add that to `handled` and pass it on."""
    key = tasks.key_of(page._response.job.encoded_task)
    parsed = None if page.task.save_as else page._shown
    links = parsed.links if parsed else {}
    for number, (thing, place) in enumerate(yields(function, page)):
        try:
            if type(thing) is Task and tasks.is_plain(thing) and thing.url in links:
                handled.tasks.append(thing.url)  # as most are, which need no further check
            elif isinstance(thing, Task):
                encoded = effects.stored_task(thing, page._resolver, known, (key, number))
                handled.add_tasks([encoded] if encoded else [], same_depth=thing.same_depth)
            elif isinstance(thing, Follow):
                all_encoded = effects.stored_tasks(thing, page._resolver, known, (key, number))
                handled.add_tasks(all_encoded, same_depth=thing.task.same_depth)
            elif isinstance(thing, Record):
                handled.records.append(effects.stored_record(thing))
            else:
                raise TypeError(f"a handler yields Task and Record, not {type(thing).__name__}")
        except (InputError, TypeError) as error:
            raise YieldError(f"{place}: {error}") from None
        yield thing


class Caller:
    """Calls the user's handlers. Whatever one raises becomes a result, free of any secret."""

    def __init__(self, rules: Rules, code: HandlerCode) -> None:
        self._rules = rules
        self._functions: dict[str, Handler] = pickle.loads(code.functions)
        self._secrets = code.secret_words

    def wants(self, response: Response) -> bool:
        """Say whether a response is for `call`. The extract step deals with the others alone."""
        name = tasks.handler_of(response.job.encoded_task)
        if response.error or response.job.for_render or name in (None, *BUILT_IN):
            return False
        is_good = response.job.url == NO_URL or response.is_2xx()
        if name == DEFAULT_HANDLER and name not in self._functions:
            return is_good and tasks.decode(response.job.encoded_task).render
        return is_good or response.status in self._rules.statuses.get(str(name), ())

    def call(self, response: Response) -> Handled:
        """Run a response's handler, unless it must wait for a render. Nothing is raised."""
        if self._waits_for_dom(response):
            return Handled(wants_dom=True)
        if response.compares and response.dom is not None:
            with output.muted():
                on_html = self._run(replace(response, dom=None, extras=None))
            return combine(on_html, self._run(response), response.dom)
        return self._run(response)

    def _waits_for_dom(self, response: Response) -> bool:
        if response.is_rendered or response.dom is not None or response.is_body_skipped:
            return False
        task = tasks.decode(response.job.encoded_task)
        if task.save_as or not is_html(media_type(response.headers), response.body):
            return False
        mode = self._rules.settings.render
        if task.render or (mode == "all" and _is_page(response, task)):
            return True
        return mode != "none" and self._is_view_of_an_app(response)

    def _is_view_of_an_app(self, response: Response) -> bool:
        """Say whether a response is an app's document, which is the same for all of its views."""
        if response.status != 404:
            return response.is_2xx() and urls.is_route(response.job.url)
        reader = PageReader(self._rules.settings.user_agent)
        page = reader.read(response.job.url, response.headers, response.body)
        return group_of_missing(page) == NEEDS_BROWSER

    def _run(self, response: Response) -> Handled:
        page = Page(response, self._rules.settings.user_agent, self._rules.link_policy)
        handled = self._gather_or_explain(page, response)
        if page._lacks_body:
            return Handled(retry_after=0, wants_media=True)
        handled.has_read_links = page._has_read_links
        handled.has_read_responses = page._has_read_responses
        handled.group = page._group
        return handled

    def _gather_or_explain(self, page: Page, response: Response) -> Handled:
        """Return the effects of a page's handler or, if that raises, the reason and no effects."""
        try:
            return self._gather(page, response)
        except Skip as skip:
            return Handled(skipped=self._redact(str(skip)) or "no reason given")
        except Retry as retry:
            if retry.after <= limits.RETRY_AFTER:
                return Handled(retry_after=retry.after)
            asked = f"its handler asks to wait {retry.after:g} s"
            return Handled(error=f"{asked}; the limit is {limits.RETRY_AFTER:g} s")
        except (YieldError, Fail) as error:
            return Handled(error=self._redact(str(error)) or "no reason given")
        except BaseException as error:  # `sys.exit` in a handler, too, ends that task alone
            trace = "".join(traceback.format_exception(error))[-_MAX_TRACEBACK_LENGTH:]
            return Handled(error=self._redact(describe(error)), traceback=self._redact(trace))

    def _gather(self, page: Page, response: Response) -> Handled:
        name = tasks.handler_of(response.job.encoded_task)
        function = function_named(name, self._functions)
        if function is None:
            return Handled(error=unknown_handler(name, self._functions))
        parsed = None if page.task.save_as else page._parsed_body
        handled = Handled(parsed)
        if parsed:  # before the handler runs, since it may change the tree
            handled.html_columns = columns.from_html(parsed)
        if parsed and _is_page(response, page.task) and not page.task.render:
            # To render a stored page may mean to fetch it again, which only a GET allows.
            page._group = NO_SCRIPTS if page.task.method else group_of(response.job.url, parsed)
        shown = page._shown if parsed and self._rules.settings.traps == "on" else None
        facts = None
        if shown and response.is_2xx():
            group = page._group if response.dom is None else NO_SCRIPTS
            facts = evidence.of(response.job.url, response.headers, shown, group)
        for _ in take_yields(function, page, self._functions, handled):
            pass
        if facts:
            passed_on = page.links if page._has_read_links else ()
            handled.evidence = replace(facts, named=frozenset(handled.tasks).difference(passed_on))
        if parsed:
            parsed.root = None  # lxml's elements cannot be pickled
            parsed.scripts = []
            parsed.loading = []
            parsed.followed = []  # only what the handler yields is followed
        return handled

    def _redact(self, text: str) -> str:
        """Return a text as it can be stored: without secrets, and as valid UTF-8."""
        return redact(text, self._secrets).encode(errors="replace").decode()


def _is_page(response: Response, task: Task) -> bool:
    return response.is_2xx() and bool(response.body) and not task.save_as
