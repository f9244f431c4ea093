"""`Site` is what a crawl shows of its site, in the form in which each check is given it."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from lxml import etree, html
from w3lib.encoding import html_to_unicode

from pipeline.core import schemas, selectors
from pipeline.results.analysis import likeness
from pipeline.results.analysis.checks.registry import CannotCheck, Needs
from pipeline.results.analysis.content import Content, Workers, read_content, shown_bodies
from pipeline.results.analysis.coverage import count_waiting
from pipeline.results.analysis.indexing import Indexing, read_indexing
from pipeline.results.analysis.outcomes import Outcomes
from pipeline.results.analysis.page_content import Reading
from pipeline.results.analysis.resources import Resources
from pipeline.results.analysis.web import Web
from pipeline.results.tables import schema_of
from pipeline.store.reader import FolderReader

_UNCHECKED = "texts, metadata and anchors are not checked"


class Site:
    """The one argument of a check.

    Each part is read when a check first asks for it, and all the checks of an audit share it, so
    a check must not change one. The parts that need bodies raise `CannotCheck` if there are none.
    `pages`, `html_pages` and `content` have the same index, so they can be joined.
    """

    def __init__(
        self,
        reader: FolderReader,
        web: Web,
        *,
        reads_bodies: bool = True,
        extract: Sequence[str] = (),
        workers: Workers | None = None,
    ) -> None:
        self.reader = reader
        self.web = web
        self.state = reader.state()
        self.settings = self.state.last_settings()
        self.notes: list[str] = []
        #: What the check that is running has passed to `skip`.
        self.skipped = Counter[str]()
        #: The selector of each column that the user has added to the page facts.
        self.extracted = dict(each.split("=", 1) for each in (*self.settings.extract, *extract))
        self._reads_bodies = reads_bodies
        self._workers = workers

    def skip(self, count: int, reason: str) -> None:
        """Say that this check cannot look at some pages. The reason continues "3 pages"."""
        self.skipped[reason] += count

    def unseen(self, needs: Needs) -> Counter[str]:
        """Count the pages that lack what a check needs, by the reason."""
        pages = self.pages
        has_failed = pages.error.notna() | (pages.status >= 500) | (pages.status == 429)
        counts = Counter(
            {"failed": int(has_failed.sum()), "are not fetched yet": count_waiting(self.state)}
        )
        if needs == "render":
            counts["are not rendered"] = int(self._answered_with_html.screenshot.isna().sum())
        elif self._reads_bodies:
            facts = self.all_content.facts
            counts["are empty until rendered"] = int((facts.is_shell & ~facts.has_dom).sum())
            if needs == "html":
                counts["have no stored body"] = len(self._without_body)
        return +counts

    def listed(self, column: str, names: list[str]) -> pd.DataFrame:
        """Return a row with the page's `url` for each item in a column of `parsed`."""
        facts = self.parsed.facts
        rows = [
            (url, *item) if len(names) > 1 else (url, item)
            for url, items in zip(facts.url, facts[column], strict=True)
            for item in items
        ]
        return pd.DataFrame(rows, columns=["url", *names], dtype=object)

    def note(self, sentence: str) -> None:
        """Tell the audit's reader of something that was not checked. A sentence shows only once."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    @functools.cached_property
    def pages(self) -> pd.DataFrame:
        """One row for each page, by URL, with all the columns of `pages` and its `screenshot`.

        Downloads are left out, and so are the redirects that arrive at a page.
        """
        pages = self.web.pages
        others = [name for name in schemas.PUBLIC["pages"].names if name not in pages.column_names]
        stored = self.reader.table("pages", ["task", *others])
        stored = stored.take(pc.index_in(pages["task"], value_set=stored["task"]))
        for name in others:
            pages = pages.append_column(name, stored[name])
        # A view's heading may stand in for its title, but a check must see the browser's own.
        renders = self.reader.table("renders", ["task", "title"])
        shown = renders["title"].take(pc.index_in(pages["task"], value_set=renders["task"]))
        position = pages.schema.get_field_index("title")
        return pages.set_column(position, "title", pc.coalesce(shown, pages["title"])).to_pandas()

    @functools.cached_property
    def html_pages(self) -> pd.DataFrame:
        """The rows of `pages` that answered 2xx with HTML, and that search engines would list.

        Only its body tells that a page is exempt, so a page without a stored body is among these.
        """
        try:
            checked = self.content.index
        except CannotCheck as reason:
            self.note(str(reason))
            return self._answered_with_html
        return self.pages.loc[checked.union(self._without_body)]

    @functools.cached_property
    def links(self) -> pd.DataFrame:
        """The whole `links` table. `table` needs less memory for a part of it."""
        return self.table("links")

    def table(self, name: str, columns: list[str] | None = None, **wanted: object) -> pd.DataFrame:
        """Return the rows of a stored table whose columns have the `wanted` values."""
        schema = schema_of(name)
        columns = columns or schema.names
        found = [schema.empty_table().select(columns)]
        for part in self.reader.parts(name, list(dict.fromkeys([*columns, *wanted]))):
            for column, value in wanted.items():
                part = part.filter(pc.field(column) == value)
            found.append(part.select(columns).cast(found[0].schema))
        return pa.concat_tables(found).to_pandas()

    @functools.cached_property
    def outcomes(self) -> Outcomes:
        """Where each URL leads, through its redirects, and what the sitemaps list."""
        return Outcomes(self.reader, self.web)

    @functools.cached_property
    def resources(self) -> Resources:
        """The images, styles, scripts and the like that the pages load."""
        if not self.state.has_resources:
            raise CannotCheck(
                "With handlers or --no-resources, images, styles and scripts are not checked."
            )
        return Resources(self.reader, self.outcomes)

    @functools.cached_property
    def content(self) -> pd.DataFrame:
        """The `url` of each of `html_pages` that has a body, and what `PageContent` has of it."""
        return self.parsed.facts[~self.indexing.is_exempt]

    @functools.cached_property
    def sketches(self) -> likeness.Sketches:
        """The sketch of the text of each row of `content`."""
        return self.parsed.sketches[~self.indexing.is_exempt]

    def documents(self) -> Iterator[tuple[str, html.HtmlElement]]:
        """Yield the URL and the lxml tree of each page in `content`, parsing one at a time.

        The tree is that of the browser's DOM if that is stored.
        """
        task_ids = self.pages.task[self.content.index].to_numpy()
        parser = html.HTMLParser(encoding="utf-8", huge_tree=True)
        for batch in shown_bodies(self.reader, task_ids):
            for row in batch:
                content_type = dict(row["headers"]).get("content-type")
                text = row["dom"] or html_to_unicode(content_type, row["body"])[1]
                try:
                    root = html.document_fromstring(text.encode("utf-8", "replace"), parser)
                except etree.ParserError:  # the body has no element
                    root = html.document_fromstring("<html></html>")
                yield row["url"], root

    @functools.cached_property
    def parsed(self) -> Content:
        """What the bodies of all HTML pages say, including the pages that `content` exempts."""
        lacking, total = len(self._without_body), len(self._answered_with_html)
        if lacking:
            sentence = (
                f"HTML pages without a stored body, as after --no-bodies: {lacking:,} "
                f"of {total:,}. Their {_UNCHECKED}."
            )
            if lacking == total:
                raise CannotCheck(sentence)
            self.note(sentence)
        is_page = self.all_content.facts.is_page.to_numpy(bool)
        facts = self.all_content.facts[is_page].join(self.pages[["url"]])
        return Content(facts, self.all_content.sketches[is_page])

    @functools.cached_property
    def indexing(self) -> Indexing:
        """Which rows of `parsed` ask to stay out of search engines."""
        indexing = read_indexing(self.parsed.facts, self.web)
        for sentence in indexing.notes:
            self.note(sentence)
        return indexing

    @functools.cached_property
    def all_content(self) -> Content:
        """What the bodies of all pages say, including those that forward or are not HTML."""
        if not self._reads_bodies:
            raise CannotCheck(
                f"To end the run soon, {_UNCHECKED}; `wavecrawl report DIR` adds them."
            )
        xpaths = list(map(selectors.to_xpath, self.extracted.values()))
        return read_content(self.reader, self.web, Reading(xpaths), workers=self._workers)

    @functools.cached_property
    def _answered_with_html(self) -> pd.DataFrame:
        pages = self.pages
        is_html = pages.content_type.isin(["text/html", "application/xhtml+xml"])
        return pages[is_html & pages.status.between(200, 299) & (pages["size"] > 0)]

    @functools.cached_property
    def _without_body(self) -> pd.Index:
        return self._answered_with_html.index.difference(self.all_content.facts.index)
