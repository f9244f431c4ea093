"""Gather the content of a crawl's pages for the formats `text` and `markdown`.

The workers first read a sample of each host, from which its template is learnt, and then all pages.
The results wait in a temporary database, so that memory does not grow with them.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_hexdigest

from pipeline.core import urls
from pipeline.core.events import Event
from pipeline.core.logs import printable
from pipeline.core.messages import NEEDS_BROWSER
from pipeline.core.schemas import Row
from pipeline.core.wording import counted
from pipeline.results.analysis import absence
from pipeline.results.analysis.content import tasks_with_dom
from pipeline.results.analysis.coverage import warn_of_shortfall
from pipeline.results.analysis.mapping import connected, map_batches
from pipeline.results.analysis.web import read_web
from pipeline.results.progress_bar import progress_bar
from pipeline.steps.text import batches, templates
from pipeline.steps.text.blocks import Block
from pipeline.steps.text.templates import Template
from pipeline.store.reader import FolderReader
from pipeline.store.responses import StoredResponses

if TYPE_CHECKING:
    from distributed import Client

    from pipeline.clusters.connection import Connection

_SAMPLE_PAGES = 32  # of each host
_SAMPLED_AT_ONCE = 2000
_HTML = ("text/html", "application/xhtml+xml")
#: Of the pages with one text, this puts first the one that stands for them all.
_PREFERENCE = "not is_canonical, length(url), url"

_log = logging.getLogger(__name__)


def rows_of(
    reader: FolderReader, since: FolderReader | None, client: Client | None
) -> Iterator[Row]:
    """Yield a row for each distinct text, in the order of the URLs.

    With `since`, only the rows that differ from that crawl's are yielded, each with its `change`.
    """
    with contextlib.ExitStack() as stack:
        readers = [reader, since] if since else [reader]
        crawls = [stack.enter_context(contextlib.closing(_Texts(each))) for each in readers]
        total = sum(len(crawl.pages) + len(crawl.sample) for crawl in crawls)
        with connected(client) as connection, progress_bar("Pages read", total) as advance:
            # Both crawls lose the same template, or a change in it would change every page.
            by_host: defaultdict[str, Template] = defaultdict(Template)
            for crawl in crawls:
                for host, template in crawl.learn(connection, advance):
                    by_host[host] |= template
            for crawl in crawls:
                crawl.read(connection, dict(by_host), advance)
        crawls[0].warn_of_gaps()
        yield from _changes(*crawls) if since else crawls[0].distinct()


class _Texts:
    """The texts of one crawl's HTML pages that have a 2xx status."""

    def __init__(self, reader: FolderReader) -> None:
        self.reader = reader
        self._stored = StoredResponses(reader)
        rows = reader.table("pages", ["task", "key", "url", "status", "content_type"])
        rows = rows.filter((pc.field("status") >= 200) & (pc.field("status") < 300))
        is_html = pc.field("content_type").isin(_HTML) | pc.field("content_type").is_null()
        self._left_out = Counter({"without HTML": len(rows.filter(~is_html))})
        wanted = rows.filter(is_html)["task"].combine_chunks()
        self.pages = self._stored.pages().filter(pc.field("task").isin(wanted))
        self._left_out["without a stored body"] = len(wanted) - len(self.pages)
        self.sample = _sample(self.pages)
        self._database = sqlite3.connect("")  # a temporary file, which no crash leaves behind
        self._database.execute(
            "create table texts (url, is_canonical, digest, title, text, markdown)"
        )

    def learn(
        self, connection: Connection, advance: Callable[[int], None]
    ) -> Iterator[tuple[str, Template]]:
        """Yield each host that has enough pages, with its template."""
        for start in range(0, len(self.sample), _SAMPLED_AT_ONCE):
            some = self.sample.slice(start, _SAMPLED_AT_ONCE).sort_by(
                [("part", "ascending"), ("row", "ascending")]
            )
            outlines: defaultdict[str, list[list[Block]]] = defaultdict(list)
            for results in map_batches(connection, self._stored, some, batches.outlines):
                for host, own in (item for result in results for item in result.items()):
                    outlines[host] += own
                    advance(len(own))
            yield from ((host, templates.learn(own)) for host, own in outlines.items())

    def read(
        self, connection: Connection, by_host: dict[str, Template], advance: Callable[[int], None]
    ) -> None:
        task_ids, *columns = self.pages.select(["task", "url", "title"]).to_pydict().values()
        named = dict(zip(task_ids, zip(*columns, strict=True), strict=True))
        step = functools.partial(batches.texts, by_host)
        for results in map_batches(connection, self._stored, self.pages, step):
            for page in (page for result in results for page in result):
                url, title = named[page.task]
                if page.error:
                    _log.warning("%s is left out: %s", printable(url), printable(page.error))
                self._left_out["without any text"] += not (page.text or page.error)
                digest = xxh3_128_hexdigest(page.text.encode()) if page.text else None
                row = (url, page.is_canonical, digest, title, page.text, page.markdown)
                if not page.error:
                    self._database.execute("insert into texts values (?, ?, ?, ?, ?, ?)", row)
            advance(sum(map(len, results)))
        self._database.execute("create index by_url on texts (url)")
        self._database.execute(f"create index by_digest on texts (digest, {_PREFERENCE})")

    def distinct(self) -> Iterator[Row]:
        """Yield one row for each text, with the other URLs that have it as `duplicates`."""
        query = self._database.execute
        rows = "select rowid, url, digest, title, text, markdown from texts where digest not null"
        for row_id, url, digest, title, text, markdown in query(f"{rows} order by url"):
            alike = f"select rowid, url from texts where digest = ? order by {_PREFERENCE}"
            if query(f"{alike} limit 1", [digest]).fetchone()[0] == row_id:
                others = sorted({other for _, other in query(alike, [digest])} - {url})
                yield {
                    "url": url,
                    "title": title,
                    "text": text,
                    "markdown": markdown,
                    "duplicates": others,
                }

    def warn_of_gaps(self) -> None:
        warn_of_shortfall(self.reader)
        if parts := [f"{counted(n, 'URL')} {which}" for which, n in self._left_out.items() if n]:
            _log.warning("Left out: %s.", ", and ".join(parts))
        if count := self._count_unrendered_shells():
            pages = counted(count, "page")
            _log.warning(
                "Not rendered, and empty without that: %s; crawl with --render auto.", pages
            )

    def _count_unrendered_shells(self) -> int:
        events = self.reader.table("events", ["task", "event", "value"])
        shell = pa.scalar(NEEDS_BROWSER, pa.uint64())
        is_shell = (pc.field("event") == int(Event.DONE)) & (pc.field("value") == shell)
        shells = np.intersect1d(events.filter(is_shell)["task"], self.pages["task"])
        return len(np.setdiff1d(shells, tasks_with_dom(self.reader)))

    def close(self) -> None:
        self._database.close()


def _sample(pages: pa.Table) -> pa.Table:
    """Return some pages of each host that has enough, spread evenly over its sorted URLs."""
    by_host = defaultdict(list)
    for url, row in sorted((url, row) for row, url in enumerate(pages["url"].to_pylist())):
        by_host[urls.host_of(url)].append(row)
    chosen = [
        rows[n]
        for rows in by_host.values()
        if len(rows) >= templates.MIN_PAGES
        for n in np.unique(np.linspace(0, len(rows) - 1, _SAMPLE_PAGES, dtype=int))
    ]
    return pages.take(pa.array(chosen, pa.int64()))


def _changes(new: _Texts, old: _Texts) -> Iterator[Row]:
    """Yield the rows that are new or changed, and then those that are shown to be gone."""
    before = {row["url"]: _version(row) for row in old.distinct()}
    for row in new.distinct():
        earlier = before.pop(row["url"], None)
        if earlier != _version(row):
            yield row | {"change": "changed" if earlier else "new"}
    doubtful = _unseen(old.reader, new.reader).intersection(before) if before else set()
    for url in sorted(before.keys() - doubtful):
        yield {
            "url": url,
            "title": None,
            "text": None,
            "markdown": None,
            "duplicates": [],
            "change": "gone",
        }
    if doubtful:
        pages = counted(len(doubtful), "page")
        _log.warning("Not called gone: %s that the new crawl has failed at or not reached.", pages)


def _version(row: Row) -> str:
    return xxh3_128_hexdigest(f"{row['title']}\n{row['markdown']}".encode())


def _unseen(old: FolderReader, new: FolderReader) -> set[str]:
    """Return the old crawl's URLs of which the new one cannot tell what they hold."""
    before, after = (
        absence.Side(name, reader, read_web(reader), lambda column: column)
        for name, reader in (("old", old), ("new", new))
    )
    pages = after.pages
    is_unread = (~pages.is_read & pages.redirect_to.isna()) | pages.lacks_render
    return {*absence.unreached(before, after), *pages.index[is_unread]}
