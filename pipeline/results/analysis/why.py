"""Account for one URL: the shortest path to it, and its row or the rule that left it out."""

from __future__ import annotations

import functools
import operator
from typing import Any

import pyarrow.compute as pc

from pipeline.core import urls
from pipeline.core.events import Event
from pipeline.core.logs import printable
from pipeline.core.seeds import parse_seed
from pipeline.core.state import CrawlState
from pipeline.core.tasks import SITEMAP, internal
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.ids import as_ids
from pipeline.frontier.states import TaskState
from pipeline.frontier.view import FrontierView
from pipeline.results.analysis.stored_frontier import stored_frontier
from pipeline.store.parts import read_part
from pipeline.store.reader import FolderReader


def why(reader: FolderReader, typed: str) -> str:
    """Return the lines that explain a URL or a task's key, as the user has typed it."""
    reader.check()
    state = reader.state()
    with stored_frontier(reader, state, places_all=False) as frontier:
        return "\n".join(map(printable, _explain(reader, state, frontier, typed)))


def _explain(reader: FolderReader, state: CrawlState, frontier: Frontier, typed: str) -> list[str]:
    is_key = frontier.find(typed) is not None
    url = typed if is_key else urls.absolute(typed.strip()) or parse_seed(typed).url
    task_id = _find(reader, frontier, url)
    if task_id is not None:
        frontier.place(task_id)
        return [f"{url} {_verdict(reader, state, frontier, task_id)}", *_path(frontier, task_id)]
    fetched = _last_row(reader, "links", written=url).get("target")
    cleaned = state.link_policy.parameters.cleaned(url)
    if fetched := fetched or (cleaned != url and cleaned):
        lines = _explain(reader, state, frontier, fetched) if fetched != url else []
        return [f"{url} is taken for {fetched}; --keep-param keeps a parameter", *lines]
    link = _last_row(reader, "links", target=url)
    if not link:
        doubt = "; it may lie behind a trap that `status` lists" if state.traps else ""
        return [f"{url} is not known: no seed, sitemap or fetched page leads to it{doubt}"]
    if link["unsafe"]:
        kind, reason = "unsafe", f"a crawl only reads, and {link['unsafe']}"
    elif state.has_handlers and not link["nofollow"]:
        kind, reason = "link", "no handler has yielded it"
    else:
        kind, reason = "nofollow", "every link to it is nofollow"
    source = frontier.find(link["source"])
    path = [] if source is None else _path(frontier, source)
    return [f"{url} is left out: {reason}", *path, _step(kind, url)]


def _find(reader: FolderReader, frontier: FrontierView, url: str) -> int | None:
    """Return the task for a URL: a page, a sitemap, or a page with a key of its own."""
    for key in (url, str(internal(SITEMAP, url).key)):
        task_id = frontier.find(key)
        if task_id is not None:
            return task_id
    return _last_row(reader, "pages", url=url).get("task")


def _verdict(reader: FolderReader, state: CrawlState, frontier: FrontierView, task_id: int) -> str:
    if frontier.has_ended(task_id):
        return _ending(reader, frontier, task_id)
    if frontier.state_of(task_id) == TaskState.REFUSED:
        refusal = _last_row(reader, "events", task=task_id, event=int(Event.REFUSED))
        return f"is left out: {refusal['note']}"
    return standing(state, frontier, task_id)


def standing(state: CrawlState, frontier: FrontierView, task_id: int) -> str:
    """Return why a task that has neither ended nor been refused is left out, or that it waits."""
    if reason := frontier.why_left_out(task_id):
        return f"is left out: {reason}"
    [url] = frontier.urls(as_ids([task_id]))
    if reason := state.given_up.get(urls.origin_of(url)):
        return f"is waiting for another run, since its host was given up: {reason}"
    if frontier.at_page_limit:
        return f"is waiting: the crawl has reached --max-pages {state.last_settings().max_pages}"
    return "is waiting"


def _ending(reader: FolderReader, frontier: FrontierView, task_id: int) -> str:
    row = _last_row(reader, "pages", task=task_id)
    [depth] = frontier.depths(as_ids([task_id]))
    if not row:
        is_sitemap = frontier.path_to(task_id)[-1].is_internal
        return "was requested as a sitemap" if is_sitemap else "was fetched"
    if row["error"]:
        return f"failed at depth {depth}: {row['error']}"
    if row["skipped"]:
        return f"was skipped by its handler at depth {depth}: {row['skipped']}"
    if row["url"] is None:
        return f"was computed at depth {depth}"
    onward = f", and redirects to {row['redirect_to']}" if row["redirect_to"] else ""
    return f"was fetched at depth {depth} with status {row['status']}{onward}"


def _path(frontier: FrontierView, task_id: int) -> list[str]:
    lines = []
    previous = None
    for step in frontier.path_to(task_id):
        if step.is_internal:
            kind = "sitemap" if previous else "start"
        elif previous is None:
            kind = "seed"
        elif previous.is_internal:
            kind = "listed"
        else:
            kind = "redirect" if step.is_redirect_target else "link"
        lines.append(_step(kind, step.name))
        previous = step
    return lines


def _step(kind: str, url: str) -> str:
    return f"  {kind:<9}{url}"


def _last_row(reader: FolderReader, table: str, **values: object) -> dict[str, Any]:
    """Return the last row of a table that has these values, or an empty one."""
    condition = functools.reduce(operator.and_, (pc.field(n) == v for n, v in values.items()))
    for number in reversed(reader.part_numbers(table)):
        if len(read_part(reader.files, table, number, list(values)).filter(condition)):
            rows = read_part(reader.files, table, number).filter(condition)
            return dict(rows.slice(len(rows) - 1).to_pylist()[0])
    return {}
