"""This module finds what has changed between two crawls."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import parsers, selectors, urls
from pipeline.core.errors import InputError
from pipeline.core.patterns import Patterns
from pipeline.results.analysis import changed_words
from pipeline.results.analysis.absence import Side, unreached, would_see
from pipeline.results.analysis.coverage import coverage_notes
from pipeline.results.analysis.findings import About, Findings
from pipeline.results.analysis.page_content import Reading
from pipeline.results.analysis.paired_pages import PairedPages
from pipeline.results.analysis.web import read_web
from pipeline.store.reader import FolderReader

#: The title of each table of a comparison, in the order in which they are shown.
TITLES = {
    "new_pages": "New pages",
    "gone_pages": "Pages that are gone",
    "new_dead_urls": "New URLs that are dead",
    "moved_pages": "Pages that have moved",
    "statuses": "Changed status",
    "indexability": "Changed indexability",
    "canonicals": "Changed canonical",
    "titles": "Changed title",
    "descriptions": "Changed description",
    "headings": "Changed headings",
    "texts": "Changed text",
    "looks": "Changed look",
    "resources": "Changed resources",
    "ranks": "Shifts in rank",
    "new_links": "New links",
    "gone_links": "Links that are gone",
    "unreached_pages": "Pages that one crawl did not reach",
    "uncompared_links": "Links on pages that one crawl did not read",
}


@dataclass(frozen=True)
class Ignored:
    """What a comparison leaves out: URLs and text by regular expression, elements by selector."""

    urls: Sequence[str] = ()
    texts: Sequence[str] = ()
    elements: Sequence[str] = ()

    def reading(self) -> Reading:
        """Check the rules, and return those that apply as a page is read."""
        rules = (
            ("--ignore-url", parsers.pattern, self.urls),
            ("--ignore-text", parsers.pattern, self.texts),
            ("--ignore-element", selectors.to_xpath, self.elements),
        )
        parsed = []
        for flag, parse, values in rules:
            try:
                parsed.append(list(map(parse, values)))
            except ValueError as error:
                raise InputError(f"{flag} {error}") from None
        return Reading(ignored_text=parsed[1], ignored_elements=parsed[2])


class Comparison:
    """The differences between two crawls, each computed when it is first asked for.

    A page or link is called new or gone only if the other crawl shows its absence (`absence.py`).
    If the seeds of each crawl have one origin, the old crawl's URLs are moved to the new one's.
    `readers` and `webs` have the old crawl first.
    """

    def __init__(
        self, old: FolderReader, new: FolderReader, ignored: Ignored | None = None
    ) -> None:
        ignored = ignored or Ignored()
        self._reading = ignored.reading()
        self._ignored_urls = Patterns("--ignore-url", tuple(ignored.urls))
        #: The changes in the text of each page in the table `texts`, once that is made.
        self.changed_words: dict[str, list[changed_words.Change]] = {}
        self.readers = (old, new)
        self.webs = (read_web(old), read_web(new))
        self.old = Side("old", old, self.webs[0], self.moved)
        self.new = Side("new", new, self.webs[1], lambda column: column)
        self.notes = coverage_notes(self.old.state, "The old crawl")
        self.notes += coverage_notes(self.new.state, "The new crawl")
        origins = [
            {urls.origin_of(url) for url in web.pages["url"].take(web.seeds).to_pylist()}
            for web in self.webs
        ]
        self._move = None
        if len(origins[0]) == len(origins[1]) == 1 and origins[0] != origins[1]:
            self._move = min(origins[0]), min(origins[1])
            self.notes.append("Pages of {} are compared with those of {}.".format(*self._move))

    def moved(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """Return the old crawl's URLs under the origin at which they are compared."""
        if not self._move:
            return column
        before, after = self._move
        there = pc.utf8_replace_slice(column, 0, len(before), after)
        return pc.if_else(pc.starts_with(column, f"{before}/"), there, column)

    def findings(self) -> Findings:
        about = {name: About(title) for name, title in TITLES.items()}
        return Findings(self.page_changes | self.link_changes, about, self.notes)

    def _without_ignored(self, tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        for name, table in tables.items() if self._ignored_urls else ():
            named = table[table.columns.intersection(["url", "source", "target"])]
            rows = named.to_numpy(object, na_value="")  # a dead URL may have no source
            is_kept = [not any(map(self._ignored_urls.find, filter(None, row))) for row in rows]
            tables[name] = table[np.array(is_kept, bool)]
        return tables

    @functools.cached_property
    def page_changes(self) -> dict[str, pd.DataFrame]:
        old, new = self.old.pages, self.new.pages
        both = old.add_suffix("_old").join(new.add_suffix("_new"), how="inner").sort_index()

        def differ(*fields: str) -> pd.DataFrame:
            columns = [f"{field}_{side}" for field in fields for side in ("old", "new")]
            texts = both[columns].astype("string").fillna("").to_numpy()
            return both.loc[(texts[:, ::2] != texts[:, 1::2]).any(axis=1), columns].reset_index()

        statuses = differ("status", "redirect_to")
        moves = self._moves(both)
        pairs = self._pairs(moves)
        failed = both.index[both.has_failed_old | both.has_failed_new]
        unfailed = pairs[~pairs.url.isin(failed)]
        steady = unfailed[~unfailed.url.isin(statuses.url)]
        tables = self._presence(both) | {"moved_pages": moves, "statuses": statuses}
        tables["new_pages"] = tables["new_pages"][~tables["new_pages"].url.isin(moves.moved_to)]
        pages = PairedPages(self.old, self.new, self._reading, self.notes)
        tables |= pages.tables(pairs, unfailed, steady)
        self.changed_words = pages.changed_words
        return self._without_ignored(tables)

    def _moves(self, both: pd.DataFrame) -> pd.DataFrame:
        """Return the URLs that were pages, and now redirect to one that answers."""
        was_page = both.status_old.between(200, 299).fillna(False).astype(bool)
        moved = both.index[
            was_page & both.redirect_to_new.notna() & both.is_read_new & ~both.is_missing_new
        ]
        ends = self.webs[1].pages["url"].take(self.webs[1].find(pa.array(moved, pa.string())))
        return pd.DataFrame({"url": moved, "moved_to": ends.to_pandas().to_numpy()})

    def _presence(self, both: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Return the pages that are new, those that are gone, and those that may be neither."""
        # A redirect that stays as it was is neither, whatever has become of its target.
        is_same_redirect = (both.redirect_to_old == both.redirect_to_new) & (
            both.redirect_to_old.notna()
        )
        answers = {
            "gone_pages": both.is_missing_new & ~both.is_missing_old,
            "new_pages": both.is_missing_old & both.is_read_new & ~both.is_missing_new,
        }
        tables, doubts = {}, []
        for name, own, other in self._directions("pages"):
            reasons = unreached(own, other)
            absent = own.pages.index.difference(other.pages.index).difference(list(reasons))
            # A dead URL is no page: a link to it that is mended must not count as a loss.
            dead = absent[own.pages.is_missing[absent].to_numpy(bool)]
            if own is self.new:
                tables["new_dead_urls"] = (
                    own.pages.loc[dead, ["status", "parent"]]
                    .rename(columns={"parent": "source"})
                    .reset_index(names="url")
                )
            shown = absent.difference(dead).union(both.index[answers[name] & ~is_same_redirect])
            tables[name] = own.pages.loc[shown, ["status", "title"]].reset_index(names="url")
            doubts += [(url, own.name, reason) for url, reason in sorted(reasons.items())]
            if reasons:
                self.notes.append(
                    f"Pages that the {other.name} crawl did not reach, which are not called "
                    f"{name.removesuffix('_pages')}: {len(reasons):,}; see unreached_pages. "
                    "Ranks may shift for the lack of them."
                )
        tables["unreached_pages"] = pd.DataFrame(doubts, columns=["url", "only_in", "reason"])
        return tables

    def _directions(self, noun: str) -> list[tuple[str, Side, Side]]:
        """Return the name of each table, the crawl that has its rows, and the other crawl."""
        return [(f"gone_{noun}", self.old, self.new), (f"new_{noun}", self.new, self.old)]

    def _pairs(self, moves: pd.DataFrame) -> pd.DataFrame:
        """Return the pages that both crawls have, each with its row in the `old` and `new` web.

        A page that has moved to a URL of its own is compared with what it was.
        """
        old, new = (web.pages["url"] for web in self.webs)
        old = self.moved(old)
        alone = moves[
            ~moves.moved_to.duplicated(keep=False) & ~moves.moved_to.isin(old.to_pandas())
        ]
        pairs = pd.DataFrame({"url": new.to_pandas(), "new": np.arange(len(new))})
        moved_from = dict(zip(alone.moved_to, alone.url, strict=True))
        former = [moved_from.get(url, url) for url in pairs.url]
        there = pc.index_in(pa.array(former, pa.string()), value_set=old)
        pairs["old"] = there.fill_null(-1).to_numpy()
        return pairs[pairs.old >= 0]

    @functools.cached_property
    def link_changes(self) -> dict[str, pd.DataFrame]:
        """The links in only one crawl. They count if the other has read or lacks their page."""
        tables, doubts = {}, []
        for name, own, other in self._directions("links"):
            with duckdb.connect() as database:
                database.register("own", own.links)
                database.register("other", other.links)
                links = database.sql(
                    "select source, target, text, found_in from own "
                    "anti join other using (source, target) order by source, target"
                ).df()
            absent = self.page_changes[name.replace("links", "pages")].url
            is_shown = would_see(own, other, links) | links.source.isin(absent).to_numpy()
            links = links.drop(columns="found_in")
            tables[name] = links[is_shown]
            doubts.append(links[~is_shown].assign(only_in=own.name))
            if len(doubts[-1]):
                self.notes.append(
                    f"Links on pages that the {other.name} crawl did not read or render, which are "
                    f"not called {name.removesuffix('_links')}: {len(doubts[-1]):,}; "
                    "see uncompared_links."
                )
        return self._without_ignored(tables | {"uncompared_links": pd.concat(doubts)})
