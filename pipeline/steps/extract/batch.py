"""Turn a batch of replies into rows, and into the tasks that they lead to."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from pipeline.core import limits, schemas, tasks, urls
from pipeline.core.links import Hazards, Links
from pipeline.core.messages import (
    NO_SCRIPTS,
    NOT_A_PAGE,
    Edge,
    Edges,
    Extracted,
    Found,
    Job,
    Reply,
    Rules,
)
from pipeline.core.tasks import CHECK, NO_URL, SITEMAP, SITEMAP_LIST, handler_of, key_of
from pipeline.steps.extract import markup, sitemaps
from pipeline.steps.extract.groups import group_of
from pipeline.steps.handling.effects import hop

if TYPE_CHECKING:
    from pipeline.steps.handling.handled import Handled

    #: A reply, with what the user's handler made of it if it went to one.
    Result = tuple[Reply, Handled | None]

#: A task's id and URL, its links, and those of them that are unsafe.
PageLinks = tuple[int, str, Links, Hazards]


def extract(results: Iterable[Result], rules: Rules) -> Extracted:
    """Make the rows of a batch. Whatever one reply raises fails that task alone."""
    results = list(results)
    try:
        return _extract(results, rules)
    except BaseException:  # a panic in an extension module is no Exception
        return _extract([_made_harmless(result, rules) for result in results], rules)


def link_rows(pages: Sequence[PageLinks], found_in: str) -> pa.Table:
    """Return the rows of `links` for these pages."""
    owners = np.repeat(np.arange(len(pages)), [len(links) for _, _, links, _ in pages])
    marks = [mark for _, _, links, _ in pages for mark in links.values()]
    unsafe = pa.nulls(len(marks), pa.string())
    if any(hazards for _, _, _, hazards in pages):
        unsafe = [hazards.get(target) for _, _, links, hazards in pages for target in links]
    columns = [
        pa.array([url for _, url, _, _ in pages], pa.string()).take(owners),
        list(itertools.chain.from_iterable(links for _, _, links, _ in pages)),
        [text for text, _ in marks],
        [nofollow for _, nofollow in marks],
        pa.repeat(found_in, len(marks)),
        np.array([task for task, _, _, _ in pages], np.uint32)[owners],
        unsafe,
    ]
    return pa.table(columns, schema=schemas.LINKS)


def _made_harmless(result: Result, rules: Rules) -> Result:
    """Return a result as it is, or if no row can be made of it, a failure that says why."""
    try:
        _extract([result], rules)
    except BaseException as error:
        reply = result[0]
        reason = f"cannot be parsed: {type(error).__name__}: {error}"[: limits.TEXT_LENGTH]
        failure = Reply(reply.job, reply.status, error=reason.encode(errors="replace").decode())
        failure.started_at, failure.seconds = reply.started_at, reply.seconds
        failure.is_rendered = reply.is_rendered
        return failure, None
    return result


def _extract(results: list[Result], rules: Rules) -> Extracted:
    batch, refetched, to_render = _Batch(rules), [], []
    postponed: list[tuple[Job, float]] = []
    replies, outcomes = list[Reply](), list[_Outcome]()
    for reply, handled in results:
        if reply.job.for_render:
            refetched.append(reply)
        elif handled and handled.wants_dom:
            to_render.append(reply)
        elif handled and handled.retry_after is not None:
            postponed.append((reply.job, handled.retry_after))
        else:
            replies.append(reply)
            outcomes.append(batch.add(reply, handled))
    all_handled = [handled for _, handled in results if handled]
    return Extracted(
        ids=np.array([reply.job.id for reply in replies], np.uint32),
        failed=np.array([outcome.has_failed for outcome in outcomes], np.bool_),
        groups=np.array([outcome.group for outcome in outcomes], np.uint64),
        found=Found.of(outcome.edges for outcome in outcomes),
        changed_cookies=[reply.job.id for reply in replies if reply.changed_cookies],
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
        shown=batch.shown,
        has_read_links=any(handled.has_read_links for handled in all_handled),
        wants_media=any(handled.wants_media for handled in all_handled),
    )


def _table(rows: list[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    return pa.table(list(zip(*rows, strict=True)), schema=schema) if rows else schema.empty_table()


def _redirect(reply: Reply) -> str | None:
    if reply.status in urls.REDIRECTS and (location := reply.headers.get("location")):
        return urls.from_header(reply.job.url, location)
    return None


@dataclass(slots=True)
class _Outcome:
    """What reading one reply has given."""

    edges: Edges = field(default_factory=lambda: (Edge.LINK, []))
    group: int = NOT_A_PAGE
    title: str | None = None
    error: str | None = None  # beside the reply's own
    has_failed: bool = False


class _Batch:
    """Collects the rows of a batch. It changes no reply, so a batch can be read again."""

    def __init__(self, rules: Rules) -> None:
        self.pages: list[tuple[Any, ...]] = []
        self.bodies: list[tuple[Any, ...]] = []
        self.links: list[PageLinks] = []
        self.records: list[tuple[Any, ...]] = []
        self.externals: list[tuple[Any, ...]] = []
        self.skipped: list[int] = []
        self.notices: list[str] = []
        self.shown: dict[int, int | None] = {}
        self._settings = rules.settings
        self._reader = markup.MarkupReader(rules.settings.user_agent, rules.link_policy)

    def add(self, reply: Reply, handled: Handled | None) -> _Outcome:
        name = handler_of(reply.job.task)
        if name == CHECK:
            return self._check(reply)
        if name in (SITEMAP, SITEMAP_LIST):
            return _Outcome(self._sitemap(reply), has_failed=reply.has_failed())
        return self._page(reply, name, handled)

    def _page(self, reply: Reply, name: str | None, handled: Handled | None) -> _Outcome:
        job, status = reply.job, reply.status
        kind, key, target = markup.media_type(reply.headers), key_of(job.task), _redirect(reply)
        answered = status is not None and not reply.error
        has_body = answered and reply.size is None and not reply.is_body_skipped
        is_good = 200 <= (status or 0) < 300
        if handled:
            outcome = self._handled(reply, key, handled)
        elif target:
            outcome = _Outcome((Edge.HOP, [hop(job.task, status, target)]))
        elif status in urls.REDIRECTS and "location" in reply.headers:
            location, answered = reply.headers["location"][:200], False
            outcome = _Outcome(error=f"redirects to {location!r}, which is not an http(s) URL")
        elif has_body and is_good and job.is_start and sitemaps.is_sitemap(reply.body):
            # A hop would count as the seed's redirect, and bring the next file's host into scope.
            outcome = _Outcome(self._listed(reply, to_sitemaps=Edge.LEVEL))
        elif has_body and markup.is_html(kind, reply.body):
            outcome = self._html(reply, key, is_good=is_good)
        else:
            outcome = _Outcome()
        outcome.has_failed = bool(outcome.error) or reply.has_failed()
        file = None
        if reply.size is not None and answered:
            file = f"media/{tasks.decode(job.task).save_as}"
        self.pages.append(
            (
                key, None if job.url == NO_URL else job.url, status, outcome.error or reply.error,
                outcome.title, target, kind, reply.length() if answered else None,
                reply.seconds, int((reply.started_at or time.time()) * 1e6),
                name, handled and handled.skipped, handled and handled.traceback,
                file, reply.reused, job.id,
            )
        )  # fmt: skip
        if reply.is_rendered:
            self.shown[job.id] = handled.gain if handled else None
        if answered and not reply.is_body_skipped and self._needs_body(reply, outcome.group):
            dom = None if handled and handled.prefers_html else reply.dom
            headers = list(reply.headers.items())
            self.bodies.append((job.url, headers, None if file else reply.body, dom, job.id))
        return outcome

    def _check(self, reply: Reply) -> _Outcome:
        """Store an outside link's status. What became of its body does not matter."""
        job, status = reply.job, reply.status
        error = reply.error if status is None else None
        self.externals.append((job.url, status, error, _redirect(reply), None, job.id))
        return _Outcome(has_failed=Reply(job, status, error=error).has_failed())

    def _sitemap(self, reply: Reply) -> Edges:
        if handler_of(reply.job.task) == SITEMAP_LIST:
            return Edge.HOP, _sitemap_tasks(reply.body.decode().split())
        if target := _redirect(reply):
            return Edge.HOP, _sitemap_tasks([target])
        if reply.error or reply.status != 200:
            reason = reply.error or f"status {reply.status}"
            self.notices.append(f"sitemap {reply.job.url}: {reason}")
            return Edge.START, []
        return self._listed(reply, to_sitemaps=Edge.HOP)

    def _listed(self, reply: Reply, to_sitemaps: Edge) -> Edges:
        """Return the edges to the pages that a sitemap lists, or to an index's sitemaps."""
        sitemap = sitemaps.read(reply.job.url, reply.body)
        if sitemap.fault:
            self.notices.append(
                f"sitemap {reply.job.url}: {sitemap.fault}; {len(sitemap.urls):,} URLs were read"
            )
        if sitemap.is_index:
            return to_sitemaps, _sitemap_tasks(sitemap.urls)
        return Edge.START, sitemap.urls

    def _handled(self, reply: Reply, key: str, handled: Handled) -> _Outcome:
        job, page = reply.job, handled.markup
        if handled.error:
            has_scripts = handled.group not in (NOT_A_PAGE, NO_SCRIPTS)
            may_rerun = has_scripts and self._settings.render == "auto" and not reply.is_rendered
            hope = "; it runs again if the page is rendered" if may_rerun else ""
            self.notices.append(f"{key} failed: {handled.error}{hope}")
        if handled.skipped:
            self.skipped.append(job.id)
        self.records += [(name, own, key, row, job.id) for name, own, row in handled.records]
        if page and 200 <= (reply.status or 0) < 300:
            self._keep_links(job, key, page)
        targets = list(dict.fromkeys(handled.tasks))
        kinds = [Edge.LEVEL if text in handled.level else Edge.LINK for text in targets]
        return _Outcome(
            (kinds, targets), handled.group, page.title if page else None, handled.error
        )

    def _keep_links(self, job: Job, key: str, page: markup.Markup) -> None:
        if key == job.url:  # of the tasks for one URL, only this one, so that each link stands once
            self.links.append((job.id, job.url, page.links, page.unsafe))
        if page.cut_short:
            self.notices.append(f"{job.url}: only its first {limits.LINKS_PER_PAGE:,} links count")

    def _html(self, reply: Reply, key: str, *, is_good: bool) -> _Outcome:
        job = reply.job
        page = self._reader.read(job.url, reply.headers, reply.body)
        if not is_good:  # the relative links of an error page lead to ever more error pages
            return _Outcome(title=page.title)
        self._keep_links(job, key, page)
        group = group_of(job.url, page) if reply.body else NOT_A_PAGE
        return _Outcome((Edge.LINK, page.followed), group, page.title)

    def _needs_body(self, reply: Reply, group: int) -> bool:
        """With --no-bodies, a body still travels to the driver for the cache or a browser."""
        settings = self._settings
        if settings.bodies or (settings.cache and reply.reused != "cache"):
            return True
        if group == NOT_A_PAGE or reply.is_rendered:
            return False
        return settings.render == "all" or (settings.render == "auto" and group != NO_SCRIPTS)


def _sitemap_tasks(listed: list[str]) -> list[str]:
    return [tasks.encode(tasks.internal(SITEMAP, url)) for url in listed]
