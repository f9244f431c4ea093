"""Turn a batch of replies into rows, and into the tasks that they lead to."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from pipeline import limits, schemas, tasks, urls
from pipeline.model import NO_SCRIPTS, NOT_A_PAGE, Edge, Edges, Extracted, Found, Job, Reply
from pipeline.settings import Settings
from pipeline.steps.extract import markup, sitemaps
from pipeline.steps.extract.groups import group_of
from pipeline.steps.handling.effects import hop
from pipeline.tasks import CHECK, NO_URL, SITEMAP, SITEMAP_LIST, handler_of, key_of

if TYPE_CHECKING:
    from pipeline.steps.handling.calling import Handled


def extract(results: Iterable[tuple[Reply, Handled | None]], settings: Settings) -> Extracted:
    """Each reply comes with what the user's handler made of it, if it went to one."""
    batch, fresh, refetched, to_render = _Batch(settings), [], [], []
    postponed: list[tuple[Job, float]] = []
    edges, groups = [], []
    for reply, handled in results:
        if reply.job.for_render:
            refetched.append(reply)
        elif handled and handled.wants_dom:
            to_render.append(reply)
        elif handled and handled.retry_after is not None:
            postponed.append((reply.job, handled.retry_after))
        else:
            if (name := handler_of(reply.job.task)) in (SITEMAP, SITEMAP_LIST):
                found, group = batch.sitemap(reply), NOT_A_PAGE
            elif name == CHECK:
                found, group = batch.check(reply), NOT_A_PAGE
            else:
                found, group = batch.page(reply, name, handled)
            fresh.append(reply)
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
            "records": _table(batch.records, schemas.RECORDS),
            "externals": _table(batch.externals, schemas.EXTERNALS),
        },
        refetched=refetched,
        notices=batch.notices,
        skipped=batch.skipped,
        postponed=postponed,
        to_render=to_render,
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
        self.records: list[tuple[Any, ...]] = []
        self.externals: list[tuple[Any, ...]] = []
        self.skipped: list[int] = []
        self.notices: list[str] = []
        self._settings = settings
        self._reader = markup.MarkupReader(settings.user_agent)

    def page(self, reply: Reply, name: str | None, handled: Handled | None) -> tuple[Edges, int]:
        job, status, title, group = reply.job, reply.status, None, NOT_A_PAGE
        edges: Edges = (Edge.LINK, [])
        kind, key, target = markup.media_type(reply.headers), key_of(job.task), _redirect(reply)
        answered = status is not None and not reply.error
        if handled:
            title, edges, group = self._handled(reply, key, handled)
        elif target:
            edges = Edge.HOP, [hop(job.task, status, target)]
        elif status in urls.REDIRECTS and "location" in reply.headers:
            location, answered = reply.headers["location"][:200], False
            reply.error = f"redirects to {location!r}, which is not an http(s) URL"
        elif status and answered and reply.size is None and markup.is_html(kind, reply.body):
            try:
                title, edges, group = self._html(reply, key, is_good=200 <= status < 300)
            except Exception as error:  # whatever one page does to a parser, it does to itself
                reply.error, answered = f"cannot be parsed: {type(error).__name__}: {error}", False
        size, file = len(reply.body), None
        if reply.size is not None and answered:
            size, file = reply.size, f"media/{tasks.decode(job.task).save_as}"
        self.pages.append(
            (
                key, None if job.url == NO_URL else job.url, status, reply.error, title, target,
                kind, size if answered else None,
                reply.seconds, int((reply.started_at or time.time()) * 1e6),
                name, handled and handled.skipped, handled and handled.traceback,
                file, reply.reused, job.id,
            )
        )  # fmt: skip
        is_for_cache = self._settings.cache and reply.reused != "cache"
        if answered and (self._settings.bodies or is_for_cache or self._may_render(group)):
            headers = list(reply.headers.items())
            self.bodies.append((job.url, headers, None if file else reply.body, reply.dom, job.id))
        return edges, group

    def check(self, reply: Reply) -> Edges:
        """Its status is all that is wanted, so what became of its body does not matter."""
        reply.error = reply.error if reply.status is None else None
        row = reply.job.url, reply.status, reply.error, _redirect(reply), None, reply.job.id
        self.externals.append(row)
        return Edge.LINK, []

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

    def _handled(self, reply: Reply, key: str, handled: Handled) -> tuple[str | None, Edges, int]:
        job, page, group = reply.job, handled.markup, NOT_A_PAGE
        if handled.error:
            reply.error = handled.error
            self.notices.append(f"{key} failed: {handled.error}")
        if handled.skipped:
            self.skipped.append(job.id)
        self.records += [(name, own, key, row, job.id) for name, own, row in handled.records]
        if page and 200 <= (reply.status or 0) < 300:
            self._keep_links(job, key, page)
            # Only what a handler yields is followed, so there is nothing to sample for.
            group = NO_SCRIPTS if reply.body and reply.dom is None else NOT_A_PAGE
        targets = list(dict.fromkeys(handled.tasks))
        kinds = [Edge.LEVEL if text in handled.level else Edge.LINK for text in targets]
        return page.title if page else None, (kinds, targets), group

    def _keep_links(self, job: Job, key: str, page: markup.Markup) -> None:
        if key == job.url:  # of the tasks for one URL, only this one, so that each link stands once
            self.links.append((job.id, job.url, page.links))
        if page.cut_short:
            self.notices.append(f"{job.url}: only its first {limits.LINKS_PER_PAGE:,} links count")

    def _html(self, reply: Reply, key: str, *, is_good: bool) -> tuple[str | None, Edges, int]:
        job = reply.job
        page = self._reader.read(job.url, reply.headers, reply.body)
        if not is_good:  # the relative links of an error page lead to ever more error pages
            return page.title, (Edge.LINK, []), NOT_A_PAGE
        group = group_of(job.url, page) if reply.body else NOT_A_PAGE
        self._keep_links(job, key, page)
        return page.title, followed(page.links), group

    def _may_render(self, group: int) -> bool:
        """With --no-bodies, a body still travels to the driver if a browser may want it."""
        mode = self._settings.render
        return group != NOT_A_PAGE and mode != "none" and (mode == "all" or group != NO_SCRIPTS)


def _sitemaps(listed: list[str]) -> Edges:
    return Edge.HOP, [tasks.encode(tasks.internal(SITEMAP, url)) for url in listed]
