"""Account for one URL: the shortest path to it, and its row or the rule that left it out."""

from __future__ import annotations

import contextlib
import time
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import limits, urls
from pipeline.core.events import Event
from pipeline.core.logs import printable
from pipeline.core.rules import HostRule
from pipeline.core.seeds import parse_seed
from pipeline.core.settings import Settings
from pipeline.core.tasks import SITEMAP, internal, name_of
from pipeline.frontier import paths
from pipeline.frontier.frontier import Frontier, as_ids
from pipeline.frontier.replay import replay
from pipeline.frontier.seen import ABSENT
from pipeline.frontier.task_table import Flag, TaskState
from pipeline.store.reader import FolderReader
from pipeline.store.spill_file import DiskSpillFile


def why(reader: FolderReader, typed: str) -> str:
    """`typed` is a URL, or a task's key."""
    reader.check()
    state = reader.state()
    settings = state.last_settings()
    # Events are read first: a running crawl may add tasks meanwhile, but never takes one away.
    events = list(reader.parts("events"))

    def read(table: str, columns: list[str]) -> Any:
        return (
            (part.select(columns) for part in events) if table == "events" else reader.parts(table)
        )

    with contextlib.closing(DiskSpillFile()) as spill_file:
        frontier = Frontier(
            settings, spill_file, time.monotonic, dict.fromkeys(state.hosts, HostRule())
        )
        frontier.admission.adopt(state.steering)
        replay(frontier, read)
        admission = frontier.admission
        is_key = admission.find(typed) is not None
        url = typed if is_key else urls.absolute(typed.strip()) or parse_seed(typed).url
        if (task := admission.find(url)) is None:
            task = admission.find(str(internal(SITEMAP, url).key))
        if task is None:  # it may have a key of its own
            task = _last_row(reader, "pages", pc.field("url") == url).get("task")
        if task is not None:
            verdict = _verdict(reader, frontier, settings, task, url, state.given_up)
            lines = [f"{url} {verdict}", *_path(frontier, task)]
        elif link := _last_row(reader, "links", pc.field("target") == url):
            source = admission.find(link["source"])
            reason, kind = "every link to it is nofollow", "nofollow"
            if link["unsafe"]:
                reason, kind = f"a crawl only reads, and {link['unsafe']}", "unsafe"
            elif state.has_handlers and not link["nofollow"]:
                reason, kind = "no handler has yielded it", "link"
            lines = [f"{url} is left out: {reason}"]
            lines += [*([] if source is None else _path(frontier, source)), _step(kind, url)]
        else:
            lines = [f"{url} is not known: no seed, sitemap or fetched page leads to it"]
    return "\n".join(map(printable, lines))


def _verdict(
    reader: FolderReader,
    frontier: Frontier,
    settings: Settings,
    task: int,
    url: str,
    given_up: dict[str, str],
) -> str:
    ids = as_ids([task])
    state, depth = (
        TaskState(frontier.task_table.state[task]),
        paths.depth(frontier.task_table, ids)[0],
    )
    is_sitemap = frontier.task_table.has(ids, Flag.INTERNAL)[0]
    if state in (TaskState.DONE, TaskState.FAILED, TaskState.SKIPPED):
        if not (row := _last_row(reader, "pages", pc.field("task") == task)):
            return "was requested as a sitemap" if is_sitemap else "was fetched"
        if row["error"]:
            return f"failed at depth {depth}: {row['error']}"
        if row["skipped"]:
            return f"was skipped by its handler at depth {depth}: {row['skipped']}"
        if row["url"] is None:
            return f"was computed at depth {depth}"
        onward = f", and redirects to {row['redirect_to']}" if row["redirect_to"] else ""
        return f"was fetched at depth {depth} with status {row['status']}{onward}"
    if state == TaskState.REFUSED:
        refusal = (pc.field("task") == task) & (pc.field("event") == int(Event.REFUSED))
        return f"is left out: {_last_row(reader, 'events', refusal)['note']}"
    rules = {
        TaskState.OUT_OF_SCOPE: f"it lies outside --scope {settings.scope}",
        TaskState.EXCLUDED: frontier.admission.scope.pattern_against(url),
        TaskState.DENIED: frontier.admission.steering.denial(frontier.task_table.urls(ids)[0]),
        TaskState.UNFOLLOWED: (
            "it was met while link following was off; `control` can set follow=true"
        ),
        TaskState.PURGED: "its host's queue was purged; `control` can add it",
        TaskState.TOO_LONG: f"it is longer than {limits.URL_LENGTH:,} characters",
        TaskState.REPEATS: f"a segment stands more than {limits.SEGMENT_REPEATS} times in its path",
        TaskState.TOO_DEEP: f"its depth of {depth} is beyond --max-depth {settings.max_depth}",
        TaskState.TOO_MANY_HOPS: f"it is nested in more than {limits.SITEMAP_NESTING} sitemaps"
        if is_sitemap
        else f"it lies behind more than {limits.REDIRECTS} redirects",
    }
    if state in rules:
        return f"is left out: {rules[state]}"
    if reason := given_up.get(urls.origin_of(frontier.task_table.urls(ids)[0])):
        return f"is waiting for another run, since its host was given up: {reason}"
    if frontier.at_page_limit:
        return f"is waiting: the crawl has reached --max-pages {settings.max_pages}"
    return "is waiting"


def _path(frontier: Frontier, task: int) -> list[str]:
    task_table, chain = frontier.task_table, [task]
    while task_table.parent[chain[0]] != ABSENT:
        chain.insert(0, int(task_table.parent[chain[0]]))
    ids = as_ids(chain)
    names = [name_of(text) for text in task_table.tasks(ids)]
    steps, is_internal = [], task_table.has(ids, Flag.INTERNAL)
    for n, (url, hops) in enumerate(zip(names, paths.hops(task_table, ids), strict=True)):
        if is_internal[n]:
            steps.append(_step("sitemap" if n else "start", url))
        else:
            kind = (
                "seed"
                if not n
                else "listed"
                if is_internal[n - 1]
                else "redirect"
                if hops
                else "link"
            )
            steps.append(_step(kind, url))
    return steps


def _step(kind: str, url: str) -> str:
    return f"  {kind:<9}{url}"


def _last_row(reader: FolderReader, table: str, condition: pa.compute.Expression) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for part in reader.parts(table):
        found = next(iter(part.filter(condition).to_pylist()[-1:]), found)
    return found
