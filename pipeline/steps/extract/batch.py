"""Turn a batch of responses into rows, and into the tasks that they lead to.

A row is a dict by column name, and a column that it does not name is null. To fill a new column
of `pages`, see `columns.py`. To fill a new table of `schemas.PUBLIC`, append to
`self.rows[name]` in `_Batch`, with the job's id in the column `task`.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.core import limits, schemas, tasks, urls
from pipeline.core.links import Hazards, Links
from pipeline.core.messages import (
    NO_SCRIPTS,
    NOT_A_PAGE,
    Edge,
    Edges,
    Evidence,
    Extracted,
    Found,
    Job,
    Response,
)
from pipeline.core.rules import Rules
from pipeline.core.schemas import Row
from pipeline.core.tasks import (
    ARCHIVE,
    CHECK,
    NO_URL,
    OF_RESOURCES,
    RESOURCE,
    SITEMAP,
    SITEMAP_LIST,
    STYLE,
    handler_of,
    key_of,
)
from pipeline.steps.extract import columns, evidence, markup, resources, sitemaps
from pipeline.steps.extract.groups import group_of, group_of_missing
from pipeline.steps.extract.page_reader import PageReader, ParsedPage
from pipeline.steps.extract.resources import Loader
from pipeline.steps.handling.effects import redirected_task

if TYPE_CHECKING:
    from pipeline.steps.handling.handled import Handled

    #: A response, with what the user's handler made of it if it went to one.
    Result = tuple[Response, Handled | None]


class PageLinks(NamedTuple):
    """The links of one page, and why some of them are unsafe to follow."""

    task_id: int
    url: str
    links: Links
    unsafe: Hazards
    written: dict[str, str]


def extract(results: Iterable[Result], rules: Rules) -> Extracted:
    """Make the rows of a batch. Whatever one response raises fails that task alone."""
    results = list(results)
    try:
        return _extract(results, rules)
    except schemas.UnknownColumnError:  # a mistake in the code, for which no page is to blame
        raise
    except BaseException:  # a panic in an extension module is no Exception
        return _extract([_failed_if_unreadable(result, rules) for result in results], rules)


def link_rows(pages: Sequence[PageLinks], found_in: str) -> pa.Table:
    """Return the rows of `links` for these pages. They are many, so they are built by column."""
    page_of_link = np.repeat(np.arange(len(pages)), [len(page.links) for page in pages])
    entries = list(itertools.chain.from_iterable(page.links.values() for page in pages))
    values = {
        "source": pa.array([page.url for page in pages], pa.string()).take(page_of_link),
        "target": list(itertools.chain.from_iterable(page.links for page in pages)),
        "text": list(map(operator.itemgetter(0), entries)),
        "nofollow": np.frombuffer(bytes(map(operator.itemgetter(1), entries)), np.bool_),
        "found_in": pa.repeat(found_in, len(entries)),
        "task": np.array([page.task_id for page in pages], np.uint32)[page_of_link],
    }
    if any(page.unsafe for page in pages):
        values["unsafe"] = [page.unsafe.get(target) for page in pages for target in page.links]
    if any(page.written for page in pages):
        values["written"] = [page.written.get(target) for page in pages for target in page.links]
    return schemas.from_columns(values, schemas.LINKS)


def _failed_if_unreadable(result: Result, rules: Rules) -> Result:
    """Return a result as it is, or if no row can be made of it, a failure that says why."""
    try:
        _extract([result], rules)
    except BaseException as error:
        response, _ = result
        reason = f"cannot be parsed: {type(error).__name__}: {error}"[: limits.TEXT_LENGTH]
        failure = Response(
            response.job,
            response.status,
            error=reason.encode(errors="replace").decode(),
            started_at=response.started_at,
            seconds=response.seconds,
            is_rendered=response.is_rendered,
        )
        return failure, None
    return result


def _extract(results: list[Result], rules: Rules) -> Extracted:
    batch = _Batch(rules)
    refetched: list[Response] = []
    to_render: list[Response] = []
    postponed: list[tuple[Job, float]] = []
    finished: list[Response] = []
    outcomes: list[_Outcome] = []  # one for each of `finished`
    for response, handled in results:
        if response.job.for_render:
            refetched.append(response)
        elif handled and handled.wants_dom:
            to_render.append(response)
        elif handled and handled.retry_after is not None:
            postponed.append((response.job, handled.retry_after))
        else:
            finished.append(response)
            outcomes.append(batch.add(response, handled))
    all_handled = [handled for _, handled in results if handled]
    return Extracted(
        ids=np.array([response.job.id for response in finished], np.uint32),
        failed=np.array([outcome.has_failed for outcome in outcomes], np.bool_),
        groups=np.array([outcome.group for outcome in outcomes], np.uint64),
        found=Found.of(outcome.edges for outcome in outcomes),
        changed_cookies=[response.job.id for response in finished if response.changed_cookies],
        rows=batch.tables(),
        refetched=refetched,
        notices=batch.notices,
        output=[
            (key_of(response.job.encoded_task), line)
            for response, handled in results
            for line in (handled.output if handled else ())
        ],
        skipped=batch.skipped,
        postponed=postponed,
        to_render=to_render,
        dom_gains=batch.dom_gains,
        evidence=batch.evidence,
        has_read_links=any(handled.has_read_links for handled in all_handled),
        has_read_responses=any(handled.has_read_responses for handled in all_handled),
        wants_media=any(handled.wants_media for handled in all_handled),
    )


@dataclass(slots=True)
class _Outcome:
    """What reading one response has given."""

    edges: Edges = field(default_factory=lambda: (Edge.LINK, []))
    group: int = NOT_A_PAGE
    html_columns: Row = field(default_factory=dict)  # from `columns.from_html`
    error: str | None = None  # apart from any error of the transfer
    has_failed: bool = False


class _Batch:
    """Collects the rows of a batch. It changes no response, so a batch can be read again."""

    def __init__(self, rules: Rules) -> None:
        self._schemas = schemas.PUBLIC | {"pages": schemas.FETCHED, "records": schemas.RECORDS}
        del self._schemas["links"], self._schemas["resources"]  # these are built by column
        for name in schemas.OF_RENDERS:  # the driver fills these
            del self._schemas[name]
        self.rows: dict[str, list[Row]] = {table: [] for table in self._schemas}
        self.skipped: list[int] = []
        self.notices: list[str] = []
        self.dom_gains: dict[int, int | None] = {}
        self.evidence: dict[int, Evidence] = {}
        self._links: list[PageLinks] = []
        self._loaders: list[Loader] = []
        self._records_resources = rules.records_resources
        self._settings = rules.settings
        self._handler_names = rules.handler_names
        self._has_handlers = rules.has_handlers
        self._reader = PageReader(rules.settings.user_agent, rules.link_policy)

    def add(self, response: Response, handled: Handled | None) -> _Outcome:
        handler = handler_of(response.job.encoded_task)
        if handler == CHECK:
            return self._add_external(response)
        if handler in OF_RESOURCES:
            return self._add_resource(response, handler)
        if handler in (SITEMAP, SITEMAP_LIST):
            return _Outcome(self._sitemap_edges(response), has_failed=response.has_failed())
        return self._add_page(response, handler, handled)

    def tables(self) -> dict[str, pa.Table]:
        """Return every table that this step fills, by name, even those that have no rows."""
        tables = {
            "links": link_rows(self._links, "html"),
            "resources": resources.rows_of(self._loaders),
        }
        for name, rows in self.rows.items():
            tables[name] = schemas.from_rows(rows, self._schemas[name])
        return tables

    def _add_page(
        self, response: Response, handler: str | None, handled: Handled | None
    ) -> _Outcome:
        job, status = response.job, response.status
        key = key_of(job.encoded_task)
        target = _redirect_target(response)
        row = columns.from_response(response)
        is_answered = status is not None and not response.error
        is_download = response.size is not None
        has_body = is_answered and not is_download and not response.is_body_skipped
        if handled:
            outcome = self._add_handled(response, key, handled)
        elif target:
            following = redirected_task(
                job.encoded_task, status, target, has_handlers=self._has_handlers
            )
            outcome = _Outcome((Edge.HOP, [following]))
        elif status in urls.REDIRECTS and "location" in response.headers:
            is_answered = False
            location = response.headers["location"][:200]
            outcome = _Outcome(error=f"redirects to {location!r}, which is not an http(s) URL")
        elif has_body and job.is_start and response.is_2xx() and sitemaps.is_sitemap(response.body):
            # A hop would count as the seed's redirect, and bring the next file's host into scope.
            outcome = _Outcome(self._listed_edges(response, to_sitemaps=Edge.LEVEL))
        elif has_body and markup.is_html(row["content_type"], response.body):
            outcome = self._add_html(response, key)
        else:
            outcome = _Outcome()
            is_judged = is_answered and response.is_2xx() and self._settings.traps == "on"
            if is_judged and (facts := evidence.of_file(response)):
                self.evidence[job.id] = facts
        outcome.has_failed = bool(outcome.error) or response.has_failed()

        row |= outcome.html_columns
        if response.shown_title:
            row["title"] = response.shown_title
        row["task"] = job.id
        row["key"] = key
        row["url"] = None if job.url == NO_URL else job.url
        row["error"] = outcome.error or response.error
        row["redirect_to"] = target
        row["handler"] = handler
        if is_answered:
            row["size"] = response.length()
        if is_answered and is_download:
            row["file"] = f"media/{tasks.decode(job.encoded_task).save_as}"
        if handled:
            row["skipped"] = handled.skipped
            row["traceback"] = handled.traceback
        self.rows["pages"].append(row)

        if response.is_rendered or response.compares:
            self.dom_gains[job.id] = handled.gain if handled else None
        if is_answered and not response.is_body_skipped and self._needs_body(response, outcome):
            self.rows["bodies"].append(
                {
                    "task": job.id,
                    "url": job.url,
                    "headers": list(response.headers.items()),
                    "body": None if is_download else response.body,
                    "dom": None if handled and handled.prefers_html else response.dom,
                }
            )
        return outcome

    def _add_html(self, response: Response, key: str) -> _Outcome:
        job = response.job
        page = self._reader.read(job.url, response.headers, response.body)
        html_columns = columns.from_html(page)
        if not response.is_2xx():  # the relative links of an error page lead to ever more of them
            is_followed = handler_of(job.encoded_task) not in self._handler_names
            may_be_app = response.status == 404 and is_followed
            group = group_of_missing(page) if may_be_app else NOT_A_PAGE
            return _Outcome(group=group, html_columns=html_columns)
        self._add_links(job, key, page)
        self._add_resources_of(response, page)
        group = group_of(job.url, page) if response.body else NOT_A_PAGE
        if self._settings.traps == "on" and (
            facts := evidence.of(job.url, response.headers, page, group)
        ):
            self.evidence[job.id] = facts
        return _Outcome((Edge.LINK, page.followed), group, html_columns)

    def _add_handled(self, response: Response, key: str, handled: Handled) -> _Outcome:
        job = response.job
        if handled.error:
            has_scripts = handled.group not in (NOT_A_PAGE, NO_SCRIPTS)
            may_rerun = has_scripts and self._settings.render == "auto" and not response.is_rendered
            note = "; it runs again if the page is rendered" if may_rerun else ""
            self.notices.append(f"{key} failed: {handled.error}{note}")
        if handled.skipped:
            self.skipped.append(job.id)
        self.rows["records"] += [
            {"task": job.id, "order": key, "name": name, "key": record_key, "fields": fields}
            for name, record_key, fields in handled.records
        ]
        if handled.parsed and response.is_2xx():
            self._add_links(job, key, handled.parsed)
        is_html = markup.is_html(markup.media_type(response.headers), response.body)
        if self._records_resources and is_html and response.is_2xx():
            self._add_resources_of(
                response, self._reader.read(job.url, response.headers, response.body)
            )
        if handled.evidence:
            self.evidence[job.id] = handled.evidence
        targets = list(dict.fromkeys(handled.tasks))
        kinds = [Edge.LEVEL if target in handled.same_depth else Edge.LINK for target in targets]
        return _Outcome((kinds, targets), handled.group, handled.html_columns, handled.error)

    def _add_links(self, job: Job, key: str, page: ParsedPage) -> None:
        # Several tasks may fetch one URL. Only the one with the plain key stores the links.
        if key == job.url:
            self._links.append(PageLinks(job.id, job.url, page.links, page.unsafe, page.written))
        if page.cut_short:
            self.notices.append(f"{job.url}: only its first {limits.LINKS_PER_PAGE:,} links count")

    def _add_resources_of(self, response: Response, page: ParsedPage) -> None:
        if self._records_resources:
            job = response.job
            loaded = resources.of_page(job.url, response.headers, response.body, page)
            if loaded:
                self._loaders.append(Loader(job.id, job.url, "html", loaded))

    def _add_resource(self, response: Response, handler: str | None) -> _Outcome:
        """Store the outcome of a file that a page loads, and what that loads if it is a style."""
        job = response.job
        row = columns.from_resource(response) | {"redirect_to": _redirect_target(response)}
        self.rows["resource_responses"].append(row)
        has_body = response.status is not None and not response.error
        if response.error and response.is_2xx() and handler != RESOURCE:
            self.notices.append(f"{job.url} is not read: {response.error}")
        is_style = handler == STYLE or (handler == ARCHIVE and row["content_type"] == "text/css")
        if has_body and is_style and response.is_2xx() and row["content_type"] != "text/html":
            loaded = resources.of_style_sheet(job.url, response.headers, response.body)
            self._loaders.append(Loader(job.id, job.url, "css", loaded))
        if has_body and handler == ARCHIVE:
            self.rows["archive"].append(columns.from_archived(response))
        return _Outcome(has_failed=Response(job, response.status, error=row["error"]).has_failed())

    def _add_external(self, response: Response) -> _Outcome:
        """Store the status of a link out of scope. An error in its body does not matter."""
        job, status = response.job, response.status
        error = response.error if status is None else None
        self.rows["externals"].append(
            {
                "task": job.id,
                "url": job.url,
                "status": status,
                "error": error,
                "redirect_to": _redirect_target(response),
            }
        )
        return _Outcome(has_failed=Response(job, status, error=error).has_failed())

    def _sitemap_edges(self, response: Response) -> Edges:
        if handler_of(response.job.encoded_task) == SITEMAP_LIST:
            return Edge.HOP, _sitemap_tasks(response.body.decode().split())
        if target := _redirect_target(response):
            return Edge.HOP, _sitemap_tasks([target])
        if response.error or response.status != 200:
            reason = response.error or f"status {response.status}"
            self.notices.append(f"sitemap {response.job.url}: {reason}")
            return Edge.START, []
        return self._listed_edges(response, to_sitemaps=Edge.HOP)

    def _listed_edges(self, response: Response, to_sitemaps: Edge) -> Edges:
        """Return the edges to the pages that a sitemap lists, or to an index's sitemaps."""
        sitemap = sitemaps.read(response.job.url, response.body)
        if sitemap.error:
            self.notices.append(
                f"sitemap {response.job.url}: {sitemap.error}; {len(sitemap.urls):,} URLs were read"
            )
        if sitemap.is_index:
            return to_sitemaps, _sitemap_tasks(sitemap.urls)
        return Edge.START, sitemap.urls

    def _needs_body(self, response: Response, outcome: _Outcome) -> bool:
        """Say whether the driver needs a body. Even with --no-bodies, a cache or a browser may."""
        settings = self._settings
        if settings.bodies or (settings.cache and response.reused != "cache"):
            return True
        if urls.is_route(response.job.url):  # the document's other routes will need it
            return True
        if outcome.group == NOT_A_PAGE or response.is_rendered:
            return False
        has_scripts = outcome.group != NO_SCRIPTS
        return settings.render == "all" or (settings.render == "auto" and has_scripts)


def _redirect_target(response: Response) -> str | None:
    if response.status not in urls.REDIRECTS:
        return None
    location = response.headers.get("location")
    target = urls.from_header(response.job.url, location) if location else None
    if target and urls.is_route(response.job.url) and "#" not in str(location):
        return f"{target}#{response.job.url.partition('#')[2]}"  # as a browser carries it over
    return target


def _sitemap_tasks(sitemap_urls: list[str]) -> list[str]:
    return [tasks.encode(tasks.internal(SITEMAP, url)) for url in sitemap_urls]
