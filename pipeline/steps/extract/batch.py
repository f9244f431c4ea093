"""Turn a batch of responses into rows, and into the tasks that they lead to."""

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
    Response,
)
from pipeline.core.rules import Rules
from pipeline.core.tasks import CHECK, NO_URL, SITEMAP, SITEMAP_LIST, handler_of, key_of
from pipeline.steps.extract import markup, sitemaps
from pipeline.steps.extract.groups import group_of
from pipeline.steps.handling.effects import hop

if TYPE_CHECKING:
    from pipeline.steps.handling.handled import Handled

    #: A response, with what the user's handler made of it if it went to one.
    Result = tuple[Response, Handled | None]

#: A task's id and URL, its links, and those of them that are unsafe.
PageLinks = tuple[int, str, Links, Hazards]


def extract(results: Iterable[Result], rules: Rules) -> Extracted:
    """Make the rows of a batch. Whatever one response raises fails that task alone."""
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
        response = result[0]
        reason = f"cannot be parsed: {type(error).__name__}: {error}"[: limits.TEXT_LENGTH]
        failure = Response(
            response.job, response.status, error=reason.encode(errors="replace").decode()
        )
        failure.started_at, failure.seconds = response.started_at, response.seconds
        failure.is_rendered = response.is_rendered
        return failure, None
    return result


def _extract(results: list[Result], rules: Rules) -> Extracted:
    batch, refetched, to_render = _Batch(rules), [], []
    postponed: list[tuple[Job, float]] = []
    responses, outcomes = list[Response](), list[_Outcome]()
    for response, handled in results:
        if response.job.for_render:
            refetched.append(response)
        elif handled and handled.wants_dom:
            to_render.append(response)
        elif handled and handled.retry_after is not None:
            postponed.append((response.job, handled.retry_after))
        else:
            responses.append(response)
            outcomes.append(batch.add(response, handled))
    all_handled = [handled for _, handled in results if handled]
    return Extracted(
        ids=np.array([response.job.id for response in responses], np.uint32),
        failed=np.array([outcome.has_failed for outcome in outcomes], np.bool_),
        groups=np.array([outcome.group for outcome in outcomes], np.uint64),
        found=Found.of(outcome.edges for outcome in outcomes),
        changed_cookies=[response.job.id for response in responses if response.changed_cookies],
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


def _redirect(response: Response) -> str | None:
    if response.status in urls.REDIRECTS and (location := response.headers.get("location")):
        return urls.from_header(response.job.url, location)
    return None


@dataclass(slots=True)
class _Outcome:
    """What reading one response has given."""

    edges: Edges = field(default_factory=lambda: (Edge.LINK, []))
    group: int = NOT_A_PAGE
    title: str | None = None
    error: str | None = None  # beside the response's own
    has_failed: bool = False


class _Batch:
    """Collects the rows of a batch. It changes no response, so a batch can be read again."""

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

    def add(self, response: Response, handled: Handled | None) -> _Outcome:
        name = handler_of(response.job.encoded_task)
        if name == CHECK:
            return self._check(response)
        if name in (SITEMAP, SITEMAP_LIST):
            return _Outcome(self._sitemap(response), has_failed=response.has_failed())
        return self._page(response, name, handled)

    def _page(self, response: Response, name: str | None, handled: Handled | None) -> _Outcome:
        job, status = response.job, response.status
        kind, key, target = (
            markup.media_type(response.headers),
            key_of(job.encoded_task),
            _redirect(response),
        )
        answered = status is not None and not response.error
        has_body = answered and response.size is None and not response.is_body_skipped
        is_good = 200 <= (status or 0) < 300
        if handled:
            outcome = self._handled(response, key, handled)
        elif target:
            outcome = _Outcome((Edge.HOP, [hop(job.encoded_task, status, target)]))
        elif status in urls.REDIRECTS and "location" in response.headers:
            location, answered = response.headers["location"][:200], False
            outcome = _Outcome(error=f"redirects to {location!r}, which is not an http(s) URL")
        elif has_body and is_good and job.is_start and sitemaps.is_sitemap(response.body):
            # A hop would count as the seed's redirect, and bring the next file's host into scope.
            outcome = _Outcome(self._listed(response, to_sitemaps=Edge.LEVEL))
        elif has_body and markup.is_html(kind, response.body):
            outcome = self._html(response, key, is_good=is_good)
        else:
            outcome = _Outcome()
        outcome.has_failed = bool(outcome.error) or response.has_failed()
        file = None
        if response.size is not None and answered:
            file = f"media/{tasks.decode(job.encoded_task).save_as}"
        self.pages.append(
            (
                key, None if job.url == NO_URL else job.url, status,
                outcome.error or response.error,
                outcome.title, target, kind, response.length() if answered else None,
                response.seconds, int((response.started_at or time.time()) * 1e6),
                name, handled and handled.skipped, handled and handled.traceback,
                file, response.reused, job.id,
            )
        )  # fmt: skip
        if response.is_rendered:
            self.shown[job.id] = handled.gain if handled else None
        if answered and not response.is_body_skipped and self._needs_body(response, outcome.group):
            dom = None if handled and handled.prefers_html else response.dom
            headers = list(response.headers.items())
            self.bodies.append((job.url, headers, None if file else response.body, dom, job.id))
        return outcome

    def _check(self, response: Response) -> _Outcome:
        """Store an outside link's status. What became of its body does not matter."""
        job, status = response.job, response.status
        error = response.error if status is None else None
        self.externals.append((job.url, status, error, _redirect(response), None, job.id))
        return _Outcome(has_failed=Response(job, status, error=error).has_failed())

    def _sitemap(self, response: Response) -> Edges:
        if handler_of(response.job.encoded_task) == SITEMAP_LIST:
            return Edge.HOP, _sitemap_tasks(response.body.decode().split())
        if target := _redirect(response):
            return Edge.HOP, _sitemap_tasks([target])
        if response.error or response.status != 200:
            reason = response.error or f"status {response.status}"
            self.notices.append(f"sitemap {response.job.url}: {reason}")
            return Edge.START, []
        return self._listed(response, to_sitemaps=Edge.HOP)

    def _listed(self, response: Response, to_sitemaps: Edge) -> Edges:
        """Return the edges to the pages that a sitemap lists, or to an index's sitemaps."""
        sitemap = sitemaps.read(response.job.url, response.body)
        if sitemap.fault:
            self.notices.append(
                f"sitemap {response.job.url}: {sitemap.fault}; {len(sitemap.urls):,} URLs were read"
            )
        if sitemap.is_index:
            return to_sitemaps, _sitemap_tasks(sitemap.urls)
        return Edge.START, sitemap.urls

    def _handled(self, response: Response, key: str, handled: Handled) -> _Outcome:
        job, page = response.job, handled.markup
        if handled.error:
            has_scripts = handled.group not in (NOT_A_PAGE, NO_SCRIPTS)
            may_rerun = has_scripts and self._settings.render == "auto" and not response.is_rendered
            hope = "; it runs again if the page is rendered" if may_rerun else ""
            self.notices.append(f"{key} failed: {handled.error}{hope}")
        if handled.skipped:
            self.skipped.append(job.id)
        self.records += [(name, own, key, row, job.id) for name, own, row in handled.records]
        if page and 200 <= (response.status or 0) < 300:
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

    def _html(self, response: Response, key: str, *, is_good: bool) -> _Outcome:
        job = response.job
        page = self._reader.read(job.url, response.headers, response.body)
        if not is_good:  # the relative links of an error page lead to ever more error pages
            return _Outcome(title=page.title)
        self._keep_links(job, key, page)
        group = group_of(job.url, page) if response.body else NOT_A_PAGE
        return _Outcome((Edge.LINK, page.followed), group, page.title)

    def _needs_body(self, response: Response, group: int) -> bool:
        """With --no-bodies, a body still travels to the driver for the cache or a browser."""
        settings = self._settings
        if settings.bodies or (settings.cache and response.reused != "cache"):
            return True
        if group == NOT_A_PAGE or response.is_rendered:
            return False
        return settings.render == "all" or (settings.render == "auto" and group != NO_SCRIPTS)


def _sitemap_tasks(listed: list[str]) -> list[str]:
    return [tasks.encode(tasks.internal(SITEMAP, url)) for url in listed]
