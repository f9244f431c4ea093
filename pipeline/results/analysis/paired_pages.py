"""Compare the pages that two crawls both have: what they say, load and look like."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa

from pipeline.results.analysis import changed_words, likeness
from pipeline.results.analysis.absence import Side
from pipeline.results.analysis.changed_resources import resource_changes
from pipeline.results.analysis.content import (
    Content,
    has_text,
    read_content,
    read_texts,
    tasks_with_dom,
)
from pipeline.results.analysis.indexing import obstacles
from pipeline.results.analysis.looks import MIN_PIXEL_SHARE, difference
from pipeline.results.analysis.page_content import Reading
from pipeline.results.analysis.web import Flags

#: A rank has shifted if it moved by this factor, and by this share of an average page's rank.
_MIN_RANK_FACTOR = 1.25
_MIN_RANK_SHIFT = 0.1
_TEXTS_AT_ONCE = 20_000


class PairedPages:
    """Compares *pairs*, which are rows with a page's `url` and its row in the `old` and `new` web.

    What cannot be compared is added to `notes`.
    """

    def __init__(self, old: Side, new: Side, reading: Reading, notes: list[str]) -> None:
        self.old, self.new = old, new
        self.readers = (old.reader, new.reader)
        self.webs = (old.web, new.web)
        self.notes = notes
        self.changed_words: dict[str, list[changed_words.Change]] = {}  # by URL
        self._reading = reading

    def tables(
        self, pairs: pd.DataFrame, unfailed: pd.DataFrame, steady: pd.DataFrame
    ) -> dict[str, pd.DataFrame]:
        """`unfailed` are the pairs that failed in neither crawl, and `steady` kept their status."""
        lopsided = self._with_one_dom(pairs)
        contents = [
            read_content(reader, web, self._reading, without_dom)
            for reader, web, without_dom in zip(self.readers, self.webs, lopsided, strict=True)
        ]
        return (
            {"ranks": self._ranks(pairs), "titles": self._titles(steady, contents)}
            | self._fields(steady, contents)
            | self._texts(unfailed, contents, lopsided)
            | self._looks(unfailed)
            | self._resources(steady)
        )

    def _with_one_dom(self, pairs: pd.DataFrame) -> list[set[int]]:
        """Return each crawl's tasks that must be read from their HTML, as only one has a DOM."""
        task_ids = self._of_pairs(pairs, "task")
        old_has, new_has = map(np.isin, task_ids, map(tasks_with_dom, self.readers))
        if count := np.count_nonzero(old_has != new_has):
            self.notes.append(
                f"Pages compared by their HTML, since one crawl has no DOM of theirs: {count:,}."
            )
        return [set(ids[old_has != new_has].tolist()) for ids in task_ids]

    def _of_pairs(self, pairs: pd.DataFrame, column: str) -> list[npt.NDArray[Any]]:
        """Return a column of the old web and of the new one, in the order of the pairs."""
        sides = zip(("old", "new"), self.webs, strict=True)
        return [web.pages[column].to_numpy()[pairs[side]] for side, web in sides]

    def _are_rendered(self, pairs: pd.DataFrame) -> list[Flags]:
        return [pd.notna(each) for each in self._of_pairs(pairs, "screenshot")]

    def _titles(self, pairs: pd.DataFrame, contents: list[Content]) -> pd.DataFrame:
        """Compare the browser's titles if both crawls have those, and otherwise the HTML's."""
        old_has, new_has = self._are_rendered(pairs)
        titles = []
        for side, shown, content in zip(
            ("old", "new"), self._of_pairs(pairs, "title"), contents, strict=True
        ):
            of_html = content.facts.title.reindex(pairs[side]).to_numpy()
            titles.append(np.where(old_has == new_has, shown, of_html))
        return self._differing(pairs, "title", titles)

    def _fields(self, pairs: pd.DataFrame, contents: list[Content]) -> dict[str, pd.DataFrame]:
        """Return the changes in what the pages say of themselves, if both crawls have bodies."""
        old, new = (content.facts for content in contents)
        pairs = pairs[pairs.old.isin(old.index) & pairs.new.isin(new.index)]
        if not (len(old) and len(new)):
            return {}
        old, new = old.loc[pairs.old], new.loc[pairs.new]
        reasons = [
            obstacles(web.pages.to_pandas(), facts)[0][facts.index].fillna("indexable")
            for web, facts in zip(self.webs, (old, new), strict=True)
        ]
        before = (pa.chunked_array([list(each)], pa.string()) for each in old.canonicals)
        canonicals = [
            [" ".join(self.old.rewrite(each).to_pylist()) if len(each) else "" for each in before],
            list(map(" ".join, new.canonicals)),
        ]
        # A page that names itself in both crawls has the same canonical, wherever it has moved.
        former = self.old.rewrite(self.webs[0].pages["url"]).to_numpy()[pairs.old]
        names_itself = (np.array(canonicals[0], object) == former) & (
            np.array(canonicals[1], object) == pairs.url
        )
        canonicals[0] = np.where(names_itself, canonicals[1], canonicals[0]).tolist()
        outlines = [
            [" | ".join(map(": ".join, each)) for each in facts.headings] for facts in (old, new)
        ]
        return {
            "indexability": self._differing(pairs, "indexability", reasons),
            "canonicals": self._differing(pairs, "canonical", canonicals),
            "descriptions": self._differing(
                pairs, "description", [old.description, new.description]
            ),
            "headings": _heading_changes(self._differing(pairs, "headings", outlines)),
        }

    def _differing(self, pairs: pd.DataFrame, name: str, values: Sequence[Any]) -> pd.DataFrame:
        """Return the pairs whose old and new values differ by more than ignored text."""
        old, new = (pd.Series(list(each), dtype=object) for each in values)
        old_text, new_text = (
            each.map(lambda v: self._reading.without_ignored(v) if isinstance(v, str) else "")
            for each in (old, new)
        )
        table = pd.DataFrame({"url": pairs.url.to_numpy(), f"{name}_old": old, f"{name}_new": new})
        return table[(old_text != new_text).to_numpy(bool)]

    def _resources(self, pairs: pd.DataFrame) -> dict[str, pd.DataFrame]:
        if not all(side.state.has_resources for side in (self.old, self.new)):
            self.notes.append("A crawl has not recorded resources, so those are not compared.")
            return {}
        pairs = pairs[pairs.url.isin(self.old.pages.index)]  # the rows of a moved page do not match
        rendered = pairs.url[np.logical_and(*self._are_rendered(pairs))]
        return {"resources": resource_changes((self.old, self.new), pairs.url, rendered)}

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

    def _texts(
        self, pairs: pd.DataFrame, contents: list[Content], without_dom: list[set[int]]
    ) -> dict[str, pd.DataFrame]:
        """Return the table of changed texts, or no table if no text can be compared."""
        old, new = contents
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
        found = self._changed_words(pairs.iloc[kept], without_dom)
        self.changed_words = dict(zip(texts.url, found, strict=True))
        texts["removed"] = [changed_words.in_one_cell([c.removed for c in each]) for each in found]
        texts["added"] = [changed_words.in_one_cell([c.added for c in each]) for each in found]
        return {"texts": texts.sort_values(["similarity", "url"])}

    def _changed_words(
        self, pairs: pd.DataFrame, without_dom: list[set[int]]
    ) -> list[list[changed_words.Change]]:
        """Read the changed pages again, so many at a time that their texts fit in memory."""
        found = []
        for start in range(0, len(pairs), _TEXTS_AT_ONCE):
            task_ids = self._of_pairs(pairs[start : start + _TEXTS_AT_ONCE], "task")
            old, new = (
                read_texts(reader, ids, self._reading, lopsided)
                for reader, ids, lopsided in zip(self.readers, task_ids, without_dom, strict=True)
            )
            found += [changed_words.changes(old[a], new[b]) for a, b in zip(*task_ids, strict=True)]
        return found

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
            compare = functools.partial(difference, self.old.reader.files, self.new.reader.files)
            shares = list(pool.map(compare, looks.screenshot_old, looks.screenshot_new))
        looks.insert(1, "pixels", np.round(shares, 3))
        changed = looks[looks.pixels >= MIN_PIXEL_SHARE]
        return {"looks": changed.sort_values(["pixels", "url"], ascending=[False, True])}


def _heading_changes(outlines: pd.DataFrame) -> pd.DataFrame:
    """Replace each page's two outlines by the headings that only one has."""
    rows = []
    for url, *both in outlines.itertuples(index=False):
        old, new = (each.split(" | ") for each in both)
        removed, added = (
            [h for h in own if h not in other] for own, other in ((old, new), (new, old))
        )
        cells = map(changed_words.in_one_cell, (removed, added))
        rows.append((url, *cells, not (removed or added)))
    return pd.DataFrame(rows, columns=["url", "removed", "added", "only_reordered"])
