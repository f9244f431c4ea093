"""Call the user's functions for the start and the end of a run, in the driver."""

from __future__ import annotations

from pipeline.core import tasks, urls
from pipeline.core.errors import InputError, WavecrawlError
from pipeline.core.handlers import Fail, Handlers
from pipeline.core.seeds import parse_seed
from pipeline.core.usercode import describe
from pipeline.results.crawl import Crawl
from pipeline.steps.handling.calling import YieldError, yields
from pipeline.steps.handling.effects import stored_task


def start(handlers: Handlers, round_: int) -> list[tasks.Task]:
    """Return the seeds that the start hook yields. One that is forced runs once in each round."""
    if "start" not in handlers._hooks:
        return []
    try:
        yielded = enumerate(yields(handlers._hooks["start"]))
        return [_seed(each, place, handlers, (round_, n)) for n, (each, place) in yielded]
    except YieldError as error:
        raise InputError(str(error)) from None
    except Exception as error:
        raise InputError(f"the start hook failed: {describe(error)}") from error


def end(handlers: Handlers, crawl: Crawl) -> None:
    if "end" not in handlers._hooks:
        return
    try:
        handlers._hooks["end"](crawl)
    except Fail as error:
        raise WavecrawlError(str(error)) from None
    except Exception as error:
        raise WavecrawlError(
            f"the end hook failed: {describe(error)}; the crawl is kept, "
            "and the same command calls the hook again"
        ) from error


def _seed(task: object, place: str, handlers: Handlers, source: object) -> tasks.Task:
    def resolve(url: str) -> str:
        return urls.absolute(url) or parse_seed(url).url

    try:
        if not isinstance(task, tasks.Task):
            raise InputError(f"a start hook yields Task, not {type(task).__name__}")
        return tasks.decode(str(stored_task(task, resolve, handlers._functions, source)))
    except InputError as error:
        raise YieldError(f"{place}: {error}") from None
