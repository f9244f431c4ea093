"""This module finds what has changed between two crawls."""

from __future__ import annotations

import contextlib
import functools
import io
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from pipeline.core import urls
from pipeline.results.analysis import likeness
from pipeline.results.analysis.absence import Side, unreached, would_see
from pipeline.results.analysis.content import Content, has_text, read_content, tasks_with_dom
from pipeline.results.analysis.coverage import coverage_notes
from pipeline.results.analysis.findings import Findings
from pipeline.results.analysis.web import read_web
from pipeline.store.reader import FolderReader

#: The title of each table of a comparison, in the order in which they are shown.
_TITLES = {
    "new_pages": "New pages",
    "gone_pages": "Pages that are gone",
    "statuses": "Changed status",
    "titles": "Changed title",
    "texts": "Changed text",
    "looks": "Changed look",
    "ranks": "Shifts in rank",
    "new_links": "New links",
    "gone_links": "Links that are gone",
    "unreached_pages": "Pages that one crawl did not reach",
    "uncompared_links": "Links on pages that one crawl did not read",
}
#: Screenshots are compared at this size. A pixel differs if one of its channels does by more than
#: the tolerance, of 255, and a look has changed if at least that share of its pixels differ.
_COMPARED_SIZE = (256, 192)
_SHADE_TOLERANCE = 12
_MIN_PIXEL_SHARE = 0.005
#: A rank has shifted if it moved by this factor, and by this share of an average page's rank.
_MIN_RANK_FACTOR = 1.25
_MIN_RANK_SHIFT = 0.1


class Comparison:
    """The differences between two crawls, each computed when it is first asked for.

    A page or link is called new or gone only if the other crawl shows its absence (`absence.py`).
    If the seeds of each crawl have one origin, the old crawl's URLs are moved to the new one's.
    `readers` and `webs` have the old crawl first.
    """

    def __init__(self, old: FolderReader, new: FolderReader) -> None:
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
        return Findings(self.page_changes | self.link_changes, _TITLES, self.notes)

    @functools.cached_property
    def page_changes(self) -> dict[str, pd.DataFrame]:
        old, new = self.old.pages, self.new.pages
        both = old.add_suffix("_old").join(new.add_suffix("_new"), how="inner").sort_index()

        def differ(*fields: str) -> pd.DataFrame:
            columns = [f"{field}_{side}" for field in fields for side in ("old", "new")]
            texts = both[columns].astype("string").fillna("").to_numpy()
            return both.loc[(texts[:, ::2] != texts[:, 1::2]).any(axis=1), columns].reset_index()

        statuses = differ("status", "redirect_to")
        pairs = self._pairs()
        contents = self._contents(pairs)
        both.update(self._comparable_titles(pairs, contents))
        titles = differ("title")
        failed = both.index[both.has_failed_old | both.has_failed_new]
        tables = self._presence(both) | {
            "statuses": statuses,
            "titles": titles[~titles.url.isin(statuses.url) & ~titles.url.isin(failed)],
        }
        unfailed = pairs[~pairs.url.isin(failed)]
        return (
            tables
            | {"ranks": self._ranks(pairs)}
            | self._texts(unfailed, *contents)
            | self._looks(unfailed)
        )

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
            shown = absent.union(both.index[answers[name] & ~is_same_redirect])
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

    def _pairs(self) -> pd.DataFrame:
        """Return the pages that both crawls have, each with its row in the `old` and `new` web."""
        old, new = (web.pages["url"] for web in self.webs)
        there = pc.index_in(new, value_set=self.moved(old)).fill_null(-1).to_numpy()
        pairs = pd.DataFrame({"url": new.to_pandas(), "old": there, "new": np.arange(len(new))})
        return pairs[there >= 0]

    def _contents(self, pairs: pd.DataFrame) -> list[Content]:
        """Read both crawls' pages. One is read as the browser showed it only if both have that."""
        task_ids = [
            web.pages["task"].to_numpy()[pairs[side]]
            for side, web in zip(("old", "new"), self.webs, strict=True)
        ]
        old_has, new_has = map(np.isin, task_ids, map(tasks_with_dom, self.readers))
        if count := np.count_nonzero(old_has != new_has):
            self.notes.append(
                f"Pages compared by their HTML, since one crawl has no DOM of theirs: {count:,}."
            )
        lopsided = [set(ids[old_has != new_has].tolist()) for ids in task_ids]
        return list(map(read_content, self.readers, self.webs, lopsided))

    def _comparable_titles(self, pairs: pd.DataFrame, contents: list[Content]) -> pd.DataFrame:
        """Return the titles of rendered pages: the browser's if both have that, or the HTML's."""
        titles = pd.DataFrame(index=pairs.url)
        are_rendered = [
            web.pages["screenshot"].is_valid().to_numpy()[pairs[side]]
            for side, web in zip(("old", "new"), self.webs, strict=True)
        ]
        for side, web, content in zip(("old", "new"), self.webs, contents, strict=True):
            shown = web.pages["title"].to_numpy()[pairs[side]]
            of_html = content.facts.title.reindex(pairs[side]).to_numpy()
            titles[f"title_{side}"] = np.where(are_rendered[0] & are_rendered[1], shown, of_html)
        return titles[are_rendered[0] | are_rendered[1]].fillna("")

    def _ranks(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Return the pages whose rank has shifted, with the largest shift first.

        A rank is a multiple of the mean of the pages in both crawls, so growth alone shifts none.
        """
        ranks = pairs[["url"]]
        for side, web in zip(("old", "new"), self.webs, strict=True):
            own = web.rank[pairs[side]]
            ranks[f"rank_{side}"] = (own * len(own) / (own.sum() or 1)).round(3)
            ranks[f"place_{side}"] = web.place[pairs[side]] + 1
        low, high = np.sort(ranks[["rank_old", "rank_new"]].to_numpy(), axis=1).T
        shifted = np.flatnonzero((high >= _MIN_RANK_FACTOR * low) & (high - low >= _MIN_RANK_SHIFT))
        ranks = ranks.iloc[shifted[np.argsort((low - high)[shifted], kind="stable")]]
        return ranks[["url", "rank_old", "rank_new", "place_old", "place_new"]]

    def _texts(self, pairs: pd.DataFrame, old: Content, new: Content) -> dict[str, pd.DataFrame]:
        """Return the table of changed texts, or no table if no text can be compared."""
        # These are the rows of each pair in the two contents, or -1 for a page without a body.
        before = old.facts.index.get_indexer(pairs.old)
        after = new.facts.index.get_indexer(pairs.new)
        has_both_bodies = (before >= 0) & (after >= 0)
        is_text = has_text(self.webs[0])[pairs.old] & has_text(self.webs[1])[pairs.new]
        if lacking := np.count_nonzero(is_text & ~has_both_bodies):
            self.notes.append(
                "Pages whose texts are not compared, since a crawl has no body of theirs, as "
                f"after --no-bodies: {lacking:,} of {np.count_nonzero(is_text):,}."
            )
            if not has_both_bodies.any():
                return {}
        kept = np.flatnonzero(has_both_bodies)
        kept = kept[
            old.facts.text_hash.to_numpy()[before[kept]]
            != new.facts.text_hash.to_numpy()[after[kept]]
        ]
        before, after = before[kept], after[kept]
        scores = likeness.similarity(old.sketches[before], new.sketches[after])
        texts = pairs.iloc[kept][["url"]].assign(
            similarity=np.minimum(scores, 0.99).round(2),
            words_old=old.facts.words.to_numpy()[before],
            words_new=new.facts.words.to_numpy()[after],
        )
        texts.loc[(texts.words_old < 3) | (texts.words_new < 3), "similarity"] = None
        return {"texts": texts.sort_values(["similarity", "url"])}

    def _looks(self, pairs: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Return the table of changed looks, or no table if no page has a screenshot in both."""
        looks = pairs[["url"]]
        for side, web in zip(("old", "new"), self.webs, strict=True):
            looks[f"screenshot_{side}"] = (
                web.pages["screenshot"].take(pairs[side].to_numpy()).to_pylist()
            )
        looks = looks.dropna()
        if looks.empty:
            self.notes.append("No page has a screenshot in both, so looks are not compared.")
            return {}
        if len(looks) < len(pairs):
            self.notes.append(
                f"Looks are compared for the {len(looks):,} pages that both have pictured."
            )
        with ThreadPoolExecutor(4) as pool:
            shares = list(pool.map(self._difference, looks.screenshot_old, looks.screenshot_new))
        looks.insert(1, "pixels", np.round(shares, 3))
        changed = looks[looks.pixels >= _MIN_PIXEL_SHARE]
        return {"looks": changed.sort_values(["pixels", "url"], ascending=[False, True])}

    def _difference(self, old_name: str, new_name: str) -> float:
        """Return the share of pixels in which two screenshots differ, or 0 if one is unreadable."""
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            old_png = self.readers[0].files.read(old_name)
            new_png = self.readers[1].files.read(new_name)
            if old_png != new_png:
                distance = np.abs(_small(old_png) - _small(new_png)).max(axis=2)
                return float((distance > _SHADE_TOLERANCE).mean())
        return 0.0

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
        return tables | {"uncompared_links": pd.concat(doubts)}


def _small(png: bytes) -> npt.NDArray[np.int16]:
    with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
        return np.asarray(
            image.convert("RGB").resize(_COMPARED_SIZE, Image.Resampling.BOX), np.int16
        )
