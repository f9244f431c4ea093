"""This module tells whether a crawl shows that a page or link is absent, or has just not seen it.

A crawl shows that nothing leads to a page only if it has read every place that led there in the
other crawl, and has no unread part of its own to which the link may have moved.
"""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import urls
from pipeline.core.events import Event
from pipeline.core.messages import NO_SCRIPTS, NOT_A_PAGE
from pipeline.core.state import Outcome
from pipeline.results.analysis.coverage import count_waiting
from pipeline.results.analysis.outcomes import sitemap_entries
from pipeline.results.analysis.web import Flags, Web, by_url
from pipeline.store.reader import FolderReader

_MISSING_STATUSES = (404, 410)

Rewrite = Callable[[pa.ChunkedArray], pa.ChunkedArray]


class Side:
    """One of the two crawls of a comparison.

    Every URL that it gives out has passed through `rewrite`, so both sides use the same origin.
    """

    def __init__(self, name: str, reader: FolderReader, web: Web, rewrite: Rewrite) -> None:
        self.name = name
        self.state = reader.state()
        self.rewrite = rewrite
        self.reader = reader
        self.web = web

    @functools.cached_property
    def pages(self) -> pd.DataFrame:
        """One row for each URL, redirects included, with what the page at its end has shown.

        `is_missing` says that it ends in a 404 or 410, and `is_read` that its links are known.
        """
        columns = ["status", "title", "redirect_to", "error", "skipped", "parent", "task"]
        rows = by_url(self.reader, columns)
        ends = self.web.find(rows["url"])
        frame = self._rewritten(rows, "url", "redirect_to", "parent").to_pandas()
        # A download is no part of the web, and ends at itself.
        end_task_ids = np.append(self.web.pages["task"].to_numpy(), 0)[ends]
        end_task_ids = np.where(ends < 0, frame.task, end_task_ids)
        every = self.reader.table("pages", ["task", "status", "error", "skipped"]).to_pandas()
        end = every.drop_duplicates("task").set_index("task").reindex(end_task_ids)
        is_missing = end.status.isin(_MISSING_STATUSES).to_numpy()
        is_ok = end.status.between(200, 299) & end.error.isna() & end.skipped.isna()
        is_rendered = np.isin(end_task_ids, self._tasks_with(Event.RENDERED))
        needs_render = np.isin(end_task_ids, self._tasks_with(Event.RENDER_FAILED))
        needs_render |= np.isin(end_task_ids, self._empty_shells())
        frame = frame.assign(
            status=frame.status.astype("Int16"),
            has_failed=frame.error.notna() | (frame.status >= 500) | (frame.status == 429),
            is_missing=is_missing,
            is_read=is_missing | is_ok.to_numpy(),
            is_rendered=is_missing | is_rendered,
            lacks_render=needs_render & ~is_rendered & ~is_missing,
        )
        return frame.drop_duplicates("url").set_index("url")

    @functools.cached_property
    def links(self) -> pa.Table:
        links = self.reader.table("links", ["source", "target", "text", "found_in"])
        return self._rewritten(links, "source", "target")

    @functools.cached_property
    def sitemap_entries(self) -> pa.Table:
        """The URLs that sitemaps list as `target`, each with a sitemap as `source`."""
        entries = sitemap_entries(self.reader)
        return self._rewritten(_edges(list(entries.values()), list(entries)), "source", "target")

    def table(self, name: str, columns: list[str]) -> pa.Table:
        """Return some columns of a table, with this crawl's name in the column `side`."""
        rows = self.reader.table(name, columns)
        rows = self._rewritten(rows, *(each for each in ("source", "url") if each in columns))
        return rows.append_column("side", pa.repeat(self.name, len(rows)))

    def has_met(self, wanted: pd.Index) -> Flags:
        """Say for each URL whether a seed, link, redirect, sitemap or handler has named it."""
        encoded_tasks = self.reader.table("tasks", ["task"])["task"]
        task_urls = self.rewrite(pc.replace_substring_regex(encoded_tasks, " .*", ""))
        values = pa.array(wanted, pa.string())
        met = [known.filter(pc.is_in(known, values)) for known in (task_urls, self.links["target"])]
        met_urls = [url for column in met for url in column.unique().to_pylist()]
        return np.asarray(wanted.isin(met_urls))

    def _rewritten(self, table: pa.Table, *names: str) -> pa.Table:
        for name in names:
            table = table.set_column(
                table.column_names.index(name), name, self.rewrite(table[name])
            )
        return table

    def _tasks_with(self, event: Event) -> pa.ChunkedArray:
        return self._events.filter(pc.field("event") == int(event))["task"]

    def _empty_shells(self) -> pa.ChunkedArray:
        """Return the task ids of the pages that have scripts and no link."""
        unscripted = pa.array([NOT_A_PAGE, NO_SCRIPTS], pa.uint64())
        is_scripted = (pc.field("event") == int(Event.DONE)) & ~pc.field("value").isin(unscripted)
        linking = self.reader.table("links", ["task"])["task"].unique()
        return self._events.filter(is_scripted & ~pc.field("task").isin(linking))["task"]

    @functools.cached_property
    def _events(self) -> pa.Table:
        return self.reader.table("events", ["task", "event", "value"])


def unreached(own: Side, other: Side) -> dict[str, str]:
    """Return the URLs that only `own` has and that `other` may have missed, each with the reason.

    `other` shows that nothing leads to the rest of the URLs that only `own` has.
    """
    lacking = own.pages.index.difference(other.pages.index)
    if lacking.empty:
        return {}
    crawl = f"the {other.name} crawl"
    reasons = dict.fromkeys(
        lacking[other.has_met(lacking)], f"{crawl} met it, but left it unfetched"
    )
    for url in lacking[own.pages.parent[lacking].isna()]:
        reasons.setdefault(url, f"it is no seed of {crawl}")
    if _is_cut_short(other):
        return dict.fromkeys(lacking, f"{crawl} was cut short") | reasons

    edges = _edges_to(own, lacking)
    is_inner = edges.source.isin(lacking).to_numpy()
    is_unseen = ~is_inner & ~would_see(own, other, edges)
    for source, target, found_in in edges[is_unseen].itertuples(index=False):
        verb = "render" if found_in == "dom" else "read"
        reasons.setdefault(target, f"{crawl} did not {verb} {source}")
    if unknown := _origins_with_unknown_pages(own, other):
        for url in lacking:
            if reason := unknown.get(urls.origin_of(url)):
                reasons.setdefault(url, reason)

    # What lies behind an unreached page is unreached too.
    targets = defaultdict(list)
    for source, target, _ in edges[is_inner].itertuples(index=False):
        targets[source].append(target)
    queue = deque(reasons)
    while queue:
        source = queue.popleft()
        for target in targets[source]:
            if target not in reasons:
                reasons[target] = f"{crawl} did not reach {source}"
                queue.append(target)
    return reasons


def would_see(own: Side, other: Side, edges: pd.DataFrame) -> Flags:
    """Say for each edge of `own` whether `other` has read its source well enough to find it.

    A link that needs scripts takes a render. Any link may have come to need them, so all the
    links of a page are in doubt if only in `other` its render failed or it is an empty shell.
    """
    pages = other.pages
    lacks_in_both = pages.index.isin(own.pages.index[own.pages.lacks_render])
    is_read = pages.is_read & (~pages.lacks_render | lacks_in_both)
    sitemaps = other.sitemap_entries["source"].unique().to_pylist()
    in_html = edges.source.isin(pages.index[is_read]) | edges.source.isin(sitemaps)
    in_dom = edges.source.isin(pages.index[is_read & pages.is_rendered])
    return np.asarray(np.where(edges.found_in == "dom", in_dom, in_html), np.bool_)


def _is_cut_short(side: Side) -> bool:
    """Say whether a crawl left any part unread, to which the link to a page may have moved."""
    state = side.state
    # The failures that make a crawl incomplete are judged page by page, and host by host.
    has_run_out_of_work = state.outcome in (Outcome.FINISHED, Outcome.INCOMPLETE) and not (
        state.shortfall and state.shortfall.refetch
    )
    is_ended = has_run_out_of_work or state.outcome == Outcome.MAPPED
    waits_for_hosts = has_run_out_of_work and bool(state.given_up)
    return bool(
        not is_ended
        or (count_waiting(state) and not waits_for_hosts)
        or state.counts["too_deep"]
        or state.gaps.owed_renders
        or state.gaps.logged_out
        or state.gaps.failed_sitemaps
        or not side.pages.status.between(200, 299).any()
    )


def _origins_with_unknown_pages(own: Side, other: Side) -> dict[str, str]:
    """Return the origins on which `other` failed at pages whose links `own` cannot tell either."""
    failed = other.pages.index[other.pages.has_failed].difference(own.pages.index)
    reasons = {urls.origin_of(url): f"the {other.name} crawl failed at {url}" for url in failed}
    for origin in other.state.given_up:
        [url] = other.rewrite(pa.chunked_array([[f"{origin}/"]])).to_pylist()
        reasons[urls.origin_of(url)] = f"the {other.name} crawl gave up its host"
    return reasons


def _edges_to(side: Side, targets: pd.Index) -> pd.DataFrame:
    """Return the links, redirects, sitemap entries and handlers' tasks that led to these URLs."""
    pages = side.pages
    kinds = [
        side.links.select(["source", "target", "found_in"]),
        side.sitemap_entries,
        _edges(pages.index, pages.redirect_to),
        _edges(pages.parent, pages.index),
    ]
    wanted = pa.array(targets, pa.string())
    found = [edges.filter(pc.is_in(edges["target"], wanted)).drop_null() for edges in kinds]
    return pa.concat_tables(found).to_pandas().sort_values(["source", "target"])


def _edges(sources: object, targets: object) -> pa.Table:
    source, target = (pa.array(each, pa.string(), from_pandas=True) for each in (sources, targets))
    return pa.table(
        {"source": source, "target": target, "found_in": pa.repeat("html", len(source))}
    )
