"""Turn a batch of replies into rows, and into the tasks that they lead to."""

from __future__ import annotations

import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline import limits, schemas, urls
from pipeline.model import (
    NO_SCRIPTS,
    NOT_A_PAGE,
    SITEMAP,
    SITEMAP_LIST,
    Edge,
    Extracted,
    Found,
    Reply,
    Task,
    handler_of,
    key_of,
)
from pipeline.settings import Settings
from pipeline.steps.extract import markup, sitemaps
from pipeline.steps.extract.groups import group_of

Edges = tuple[Edge, list[str]]


def extract(replies: list[Reply], settings: Settings) -> Extracted:
    batch = _Batch(settings)
    fresh = [reply for reply in replies if not reply.job.for_render]
    edges, groups = [], []
    for reply in fresh:
        is_page = handler_of(reply.job.task) not in (SITEMAP, SITEMAP_LIST)
        found, group = batch.page(reply) if is_page else (batch.sitemap(reply), NOT_A_PAGE)
        edges.append(found)
        groups.append(group)
    return Extracted(
        ids=np.array([reply.job.id for reply in fresh], np.uint32),
        failed=np.array([reply.has_failed() for reply in fresh], np.bool_),
        groups=np.array(groups, np.uint64),
        found=Found.of(edges),
        changed_cookies=[reply.job.id for reply in fresh if reply.changed_cookies],
        rows={
            "pages": _table(batch.pages, schemas.FETCHED),
            "links": link_rows(batch.links, "html"),
            "bodies": _table(batch.bodies, schemas.BODIES),
        },
        refetched=[reply for reply in replies if reply.job.for_render],
        notices=batch.notices,
    )


def followed(links: markup.Links) -> Edges:
    return Edge.LINK, [target for target, (_, nofollow) in links.items() if not nofollow]


def link_rows(pages: Sequence[tuple[int, str, markup.Links]], found_in: str) -> pa.Table:
    """The rows for the links of each task and URL."""
    owners = np.repeat(np.arange(len(pages)), [len(links) for _, _, links in pages])
    marks = [mark for _, _, links in pages for mark in links.values()]
    columns = [
        pa.array([url for _, url, _ in pages], pa.string()).take(owners),
        list(itertools.chain.from_iterable(links for _, _, links in pages)),
        [text for text, _ in marks],
        [nofollow for _, nofollow in marks],
        pa.repeat(found_in, len(marks)),
        np.array([task for task, _, _ in pages], np.uint32)[owners],
    ]
    return pa.table(columns, schema=schemas.LINKS)


def _table(rows: list[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    return pa.table(list(zip(*rows, strict=True)), schema=schema) if rows else schema.empty_table()


def _redirect(reply: Reply) -> str | None:
    if reply.status in urls.REDIRECTS and (location := reply.headers.get("location")):
        return urls.from_header(reply.job.url, location)
    return None


class _Batch:
    def __init__(self, settings: Settings) -> None:
        self.pages: list[tuple[Any, ...]] = []
        self.bodies: list[tuple[Any, ...]] = []
        self.links: list[tuple[int, str, markup.Links]] = []
        self.notices: list[str] = []
        self._settings = settings
        self._reader = markup.MarkupReader(settings.user_agent)

    def page(self, reply: Reply) -> tuple[Edges, int]:
        job, status, title, group = reply.job, reply.status, None, NOT_A_PAGE
        edges: Edges = (Edge.LINK, [])
        kind = markup.media_type(reply.headers)
        if target := _redirect(reply):
            edges = Edge.HOP, [target]
        elif status in urls.REDIRECTS and "location" in reply.headers:
            reply.error = (
                f"redirects to {reply.headers['location'][:200]!r}, which is not an http(s) URL"
            )
        elif status and not reply.error and markup.is_html(kind, reply.body):
            try:
                title, edges, group = self._html(reply, is_good=200 <= status < 300)
            except Exception as error:  # whatever one page does to a parser, it does to itself
                reply.error = f"cannot be parsed: {type(error).__name__}: {error}"
        answered = status is not None and not reply.error
        outcome = status, reply.error, title, target, kind, len(reply.body) if answered else None
        timing = reply.seconds, int((reply.started_at or time.time()) * 1e6)
        self.pages.append((key_of(job.task), job.url, *outcome, *timing, job.id))
        if answered and (self._settings.bodies or self._may_render(group)):
            self.bodies.append((job.url, list(reply.headers.items()), reply.body, job.id))
        return edges, group

    def sitemap(self, reply: Reply) -> Edges:
        url = reply.job.url
        if handler_of(reply.job.task) == SITEMAP_LIST:
            return _sitemaps(reply.body.decode().split())
        if target := _redirect(reply):
            return _sitemaps([target])
        if reply.error or reply.status != 200:
            self.notices.append(f"sitemap {url}: {reply.error or f'status {reply.status}'}")
            return Edge.START, []
        sitemap = sitemaps.read(url, reply.body)
        if sitemap.fault:
            self.notices.append(
                f"sitemap {url}: {sitemap.fault}; {len(sitemap.urls):,} URLs were read"
            )
        return _sitemaps(sitemap.urls) if sitemap.is_index else (Edge.START, sitemap.urls)

    def _html(self, reply: Reply, *, is_good: bool) -> tuple[str | None, Edges, int]:
        job = reply.job
        page = self._reader.read(job.url, reply.headers, reply.body)
        if not is_good:  # the relative links of an error page lead to ever more error pages
            return page.title, (Edge.LINK, []), NOT_A_PAGE
        group = group_of(job.url, page) if reply.body else NOT_A_PAGE
        self.links.append((job.id, job.url, page.links))
        if page.cut_short:
            self.notices.append(f"{job.url}: only its first {limits.LINKS_PER_PAGE:,} links count")
        return page.title, followed(page.links), group

    def _may_render(self, group: int) -> bool:
        """With --no-bodies, a body still travels to the driver if a browser may want it."""
        mode = self._settings.render
        return group != NOT_A_PAGE and mode != "none" and (mode == "all" or group != NO_SCRIPTS)


def _sitemaps(listed: list[str]) -> Edges:
    return Edge.HOP, [Task.internal(SITEMAP, url).encode() for url in listed]
