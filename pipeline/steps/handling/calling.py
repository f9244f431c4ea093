"""Call one handler, and gather all of its effects or none."""

from __future__ import annotations

import inspect
import pickle
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from pipeline.core import limits, tasks
from pipeline.core.errors import InputError
from pipeline.core.handlers import Fail, Handler, Record, Retry, Skip, unknown_handler
from pipeline.core.messages import NO_SCRIPTS, Response
from pipeline.core.rules import HandlerCode, Rules
from pipeline.core.tasks import BUILT_IN, DEFAULT_HANDLER, NO_URL, Task
from pipeline.core.usercode import describe
from pipeline.steps.extract.groups import group_of
from pipeline.steps.extract.markup import is_html, media_type
from pipeline.steps.handling import effects
from pipeline.steps.handling.comparing import combine
from pipeline.steps.handling.handled import Handled
from pipeline.steps.handling.page import Page


class YieldError(Exception):
    """What was yielded is unusable. The message begins with the file and line."""


def yields(function: Callable[..., Any], *arguments: object) -> Iterator[tuple[Any, str]]:
    """Each thing that a function yields or returns, with where it did so."""
    result = function(*arguments)
    code = getattr(function, "__code__", None)
    place = f"{code.co_filename}, line {code.co_firstlineno}" if code else repr(function)
    if inspect.iscoroutine(result) or inspect.isasyncgen(result):
        getattr(result, "close", str)()
        raise YieldError(f"{place}: a handler is a plain function, without async")
    line, single = 0, isinstance(result, Task | Record | str | dict)
    for count, each in enumerate([result] if single else result or ()):
        if (frame := getattr(result, "gi_frame", None)) and frame.f_lineno != line:
            line = frame.f_lineno
            place = f"{frame.f_code.co_filename}, line {line}"
        if count == limits.YIELDS:
            raise YieldError(f"{place}: it yields more than {limits.YIELDS:,} things, the limit")
        yield each, place


class Caller:
    def __init__(self, rules: Rules, code: HandlerCode) -> None:
        self._rules = rules
        self._functions: dict[str, Handler] = pickle.loads(code.functions)
        self._secrets = code.secret_words

    def wants(self, response: Response) -> bool:
        """Whether this response is for `call`. The others have only a row, or built-in handlers."""
        name = tasks.handler_of(response.job.encoded_task)
        if response.error or response.job.for_render or name in (None, *BUILT_IN):
            return False
        is_good = response.job.url == NO_URL or 200 <= (response.status or 0) < 300
        if name == DEFAULT_HANDLER and name not in self._functions:
            return is_good and tasks.decode(response.job.encoded_task).render
        return is_good or response.status in self._rules.statuses.get(str(name), ())

    def call(self, response: Response) -> Handled:
        """Run a response's handler, unless it must wait for a render. Nothing is raised."""
        if self._waits_for_dom(response):
            return Handled(wants_dom=True)
        if response.compares and response.dom is not None:
            return combine(
                self._run(replace(response, dom=None)), self._run(response), response.dom
            )
        return self._run(response)

    def _waits_for_dom(self, response: Response) -> bool:
        if response.is_rendered or response.dom is not None or response.is_body_skipped:
            return False
        task = tasks.decode(response.job.encoded_task)
        renders_all = self._rules.settings.render == "all" and _is_page(response, task)
        return (task.render or renders_all) and is_html(media_type(response.headers), response.body)

    def _run(self, response: Response) -> Handled:
        page = Page(response, self._rules.settings.user_agent, self._rules.link_policy)
        handled = self._guarded(page, response)
        if page._lacks_body:
            return Handled(retry_after=0, wants_media=True)
        handled.has_read_links = page._has_read_links
        handled.group = page._group
        return handled

    def _guarded(self, page: Page, response: Response) -> Handled:
        try:
            return self._gather(page, response)
        except Skip as skip:
            return Handled(skipped=self._tidy(str(skip)) or "no reason given")
        except Retry as retry:
            if retry.after <= limits.RETRY_AFTER:
                return Handled(retry_after=retry.after)
            asked = f"its handler asks to wait {retry.after:g} s"
            return Handled(error=f"{asked}; the limit is {limits.RETRY_AFTER:g} s")
        except (YieldError, Fail) as error:
            return Handled(error=self._tidy(str(error)) or "no reason given")
        except BaseException as error:  # `sys.exit` in a handler, too, ends that task alone
            trace = "".join(traceback.format_exception(error))[-20_000:]
            return Handled(error=self._tidy(describe(error)), traceback=self._tidy(trace))

    def _gather(self, page: Page, response: Response) -> Handled:
        name, key = (
            tasks.handler_of(response.job.encoded_task),
            tasks.key_of(response.job.encoded_task),
        )
        function = self._functions.get(str(name), _follow if name == DEFAULT_HANDLER else None)
        if function is None:
            return Handled(error=unknown_handler(name, self._functions))
        markup = None if page.task.save_as else page._markup
        if markup and _is_page(response, page.task) and not page.task.render:
            # To render a stored page may mean to fetch it again, which only a GET allows.
            page._group = NO_SCRIPTS if page.task.method else group_of(response.job.url, markup)
        handled = Handled(markup)
        for n, (each, place) in enumerate(yields(function, page)):
            try:
                if isinstance(each, Record):
                    handled.records.append(effects.stored_record(each))
                elif not isinstance(each, Task):
                    raise TypeError(f"a handler yields Task and Record, not {type(each).__name__}")
                elif text := effects.stored_task(each, page._resolver, self._functions, (key, n)):
                    handled.tasks.append(text)
                    if each.same_depth:
                        handled.level.add(text)
            except (InputError, TypeError) as error:
                raise YieldError(f"{place}: {error}") from None
        if handled.markup:  # a tree is large, and belongs to the thread that built it
            handled.markup.root, handled.markup.scripts = None, []
            handled.markup.followed = []  # only what the handler yields is followed
        return handled

    def _tidy(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return text.encode(errors="replace").decode()


def _is_page(response: Response, task: Task) -> bool:
    return 200 <= (response.status or 0) < 300 and bool(response.body) and not task.save_as


def _follow(page: Page) -> Iterator[Task]:
    return map(Task, page.links)
