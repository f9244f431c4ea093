"""Reuse the renders of an earlier crawl, if neither their pages nor what those load has changed."""

from __future__ import annotations

import functools
import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import schemas
from pipeline.core.events import Event
from pipeline.core.messages import BrowserError, Dependencies, Edge, Found, Rendered
from pipeline.core.rules import Rules
from pipeline.core.schemas import Row
from pipeline.store.doms import StoredDoms
from pipeline.store.responses import StoredResponses

#: A render is reused only if both crawls agree in these settings.
_SHAPING = (
    "viewport",
    "full_page",
    "hide",
    "max_loads",
    "wait_for",
    "user_agent",
    "traps",
    "drop_param",
    "keep_param",
    "resources",
)


class RenderReuse:
    """Rebuilds a render from the earlier crawl's rows, under this crawl's policy on links.

    The driver knows which pages are unchanged. A worker then asks the site about the files that
    `dependencies_of` names, and renders the page only if one of them has changed.
    """

    def __init__(self, earlier: StoredResponses, rules: Rules) -> None:
        self._policy = rules.link_policy
        self._earlier = earlier
        self._reader = earlier.reader
        self._doms = StoredDoms(self._reader)
        self._renders = self._reader.table("renders", ["task", "screenshot", "title", "error"])
        before = self._reader.state().last_settings()
        is_alike = all(getattr(before, name) == getattr(rules.settings, name) for name in _SHAPING)
        is_alike &= not rules.settings.archive  # which needs the replies to a render's calls
        task_ids = self._renders["task"].to_pylist() if is_alike else []
        self._rows = {task_id: n for n, task_id in enumerate(task_ids)}
        self._earlier_ids: dict[int, int] = {}  # of the unchanged pages that have a render
        self._titles: dict[int, str | None] = {}  # in the earlier `pages`, by the earlier id

    def note_pages(self, pages: pa.Table) -> None:
        """Take note of new rows of `pages`."""
        columns = pages.select(["task", "key", "reused"]).to_pydict().values()
        for task_id, key, reused in zip(*columns, strict=True):
            entry = self._earlier.find(key) if reused == "unchanged" else None
            if entry and entry["task"] in self._rows:
                self._earlier_ids[task_id] = entry["task"]
                self._titles[entry["task"]] = entry["title"]
            else:
                self._earlier_ids.pop(task_id, None)

    def dependencies_of(self, task_id: int, *, for_picture: bool) -> Dependencies | None:
        """Return what a page's earlier render depended on, or None if it is of no use."""
        old = self._earlier_ids.get(task_id)
        if old is None or not (for_picture or old in self._read_for_links):
            return None
        row, shown = self._render_row(old), self._doms.find(old)
        is_whole = (
            not row["error"] and row["screenshot"] and self._reader.files.exists(row["screenshot"])
        )
        if not (is_whole and shown and shown["dependencies"]):
            return None
        dependencies: Dependencies = json.loads(shown["dependencies"])
        return dependencies

    def render_of(self, task_id: int, url: str) -> Rendered:
        """Return the earlier render of a page whose dependencies have not changed."""
        old = self._earlier_ids[task_id]
        row, shown = self._render_row(old), self._doms.find(old)
        assert shown
        rows = _rows_of(self._links, old)
        links = {link["target"]: (link["text"], link["nofollow"]) for link in rows}
        marked = {link["target"]: link["unsafe"] for link in rows if link["unsafe"]}
        unsafe = self._policy.hazards(links, marked)
        rows = [link | {"task": task_id, "unsafe": unsafe.get(link["target"])} for link in rows]
        errors = _rows_of(self._errors, old)
        loaded = [each | {"task": task_id} for each in _rows_of(self._resources, old)]
        return Rendered(
            id=task_id,
            url=url,
            title=row["title"],
            screenshot=self._reader.files.read(row["screenshot"]),
            error=None,
            links=pa.Table.from_pylist(rows, schemas.LINKS),
            found=Found.of([(Edge.LINK, self._policy.followed(url, links, unsafe))]),
            new_links=len(links.keys() - {url}),
            dom=shown["dom"],
            page_title=self._titles[old],
            browser_errors=[BrowserError(e["kind"], e["resource"], e["message"]) for e in errors],
            resources=pa.Table.from_pylist(loaded, schemas.RESOURCES),
            dependencies=json.loads(shown["dependencies"]),
        )

    def _render_row(self, old: int) -> Row:
        row: Row = self._renders.slice(self._rows[old], 1).to_pylist()[0]
        return row

    @functools.cached_property
    def _links(self) -> pa.Table:
        parts = (part.filter(pc.field("found_in") == "dom") for part in self._reader.parts("links"))
        return pa.concat_tables(parts).sort_by("task").combine_chunks()

    @functools.cached_property
    def _resources(self) -> pa.Table:
        rows = self._reader.table("resources")
        return rows.filter(pc.is_in(rows["task"], self._renders["task"])).sort_by("task")

    @functools.cached_property
    def _errors(self) -> pa.Table:
        return self._reader.table("browser_errors").sort_by("task").combine_chunks()

    @functools.cached_property
    def _read_for_links(self) -> set[int]:
        events = self._reader.table("events", ["task", "event"])
        return set(events.filter(pc.field("event") == int(Event.RENDERED))["task"].to_pylist())


def _rows_of(table: pa.Table, task_id: int) -> list[Row]:
    """Return the rows of one task from a table that is sorted by task."""
    first, end = np.searchsorted(table["task"].to_numpy(), [task_id, task_id + 1])
    return list(table.slice(first, end - first).to_pylist())
