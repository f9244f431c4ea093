"""Reuse the renders of an earlier crawl for its pages that have not changed."""

from __future__ import annotations

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import schemas
from pipeline.core.events import Event
from pipeline.core.links import LinkPolicy
from pipeline.core.messages import Edge, Found, Rendered
from pipeline.store.responses import StoredResponses


class RenderReuse:
    """Rebuilds a render from the earlier crawl's rows, under this crawl's policy on links."""

    def __init__(self, earlier: StoredResponses, policy: LinkPolicy) -> None:
        self._policy = policy
        self._earlier = earlier
        self._reader = earlier.reader
        self._renders = self._reader.table("renders", ["task", "screenshot", "title", "error"])
        self._rows = {task_id: n for n, task_id in enumerate(self._renders["task"].to_pylist())}

    def render_of(self, task_id: int, key: str, url: str) -> tuple[Rendered, bool] | None:
        """Return a page's earlier render, and whether that was for its links or for a picture."""
        old: int = (self._earlier.find(key) or {}).get("task", -1)
        if old not in self._rows:
            return None
        [row] = self._renders.slice(self._rows[old], 1).to_pylist()
        try:
            screenshot = self._reader.files.read(row["screenshot"]) if not row["error"] else None
        except FileNotFoundError:
            screenshot = None
        if not screenshot:
            return None
        owners = self._links["task"].to_numpy()
        first, end = np.searchsorted(owners, [old, old + 1])
        rows = self._links.slice(first, end - first).to_pylist()
        links = {link["target"]: (link["text"], link["nofollow"]) for link in rows}
        marked = {link["target"]: link["unsafe"] for link in rows if link["unsafe"]}
        unsafe = self._policy.hazards(links, marked)
        rows = [link | {"task": task_id, "unsafe": unsafe.get(link["target"])} for link in rows]
        table = pa.Table.from_pylist(rows, schemas.LINKS)
        found = Found.of([(Edge.LINK, self._policy.followed(url, links, unsafe))])
        new_links = len(links.keys() - {url})
        page = Rendered(task_id, url, row["title"], screenshot, None, table, found, new_links)
        return page, old in self._read_for_links

    @functools.cached_property
    def _links(self) -> pa.Table:
        parts = (part.filter(pc.field("found_in") == "dom") for part in self._reader.parts("links"))
        return pa.concat_tables(parts).sort_by("task").combine_chunks()

    @functools.cached_property
    def _read_for_links(self) -> set[int]:
        events = self._reader.table("events", ["task", "event"])
        return set(events.filter(pc.field("event") == int(Event.RENDERED))["task"].to_pylist())
