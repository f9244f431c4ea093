"""What has changed between two crawls."""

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

from pipeline import urls
from pipeline.analysis import likeness
from pipeline.analysis.checks import CHANGES
from pipeline.analysis.content import read_content
from pipeline.analysis.findings import Findings, caveat
from pipeline.analysis.web import by_url, read_web
from pipeline.frontier.history import Event
from pipeline.store.parts import of_tasks
from pipeline.store.reader import Reader

#: A look has changed if this share of a small copy's pixels differ by more than this much of 255.
_PIXELS, _SHADE, _SMALL = 0.005, 12, (256, 192)
#: A rank has shifted by this factor, and by this much of an average page's.
_FACTOR, _LEAST = 1.25, 0.1


class Comparison:
    """The old crawl's URLs are moved to the new one's origin, if the seeds of each have one."""

    def __init__(self, old: Reader, new: Reader) -> None:
        self.readers, self.webs = (old, new), (read_web(old), read_web(new))
        self.notes = caveat(old.state(), "The old crawl") + caveat(new.state(), "The new crawl")
        origins = [
            {urls.origin_of(url) for url in web.pages["url"].take(web.seeds).to_pylist()}
            for web in self.webs
        ]
        self._move = None
        if len(origins[0]) == len(origins[1]) == 1 and origins[0] != origins[1]:
            self._move = min(origins[0]), min(origins[1])
            self.notes.append("Pages of {} are compared with those of {}.".format(*self._move))

    def moved(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        if not self._move:
            return column
        before, after = self._move
        there = pc.utf8_replace_slice(column, 0, len(before), after)
        return pc.if_else(pc.starts_with(column, f"{before}/"), there, column)

    def findings(self) -> Findings:
        return Findings(self.page_changes | self._links(), CHANGES, self.notes)

    @functools.cached_property
    def page_changes(self) -> dict[str, pd.DataFrame]:
        old, new = (self._rows(side) for side in (0, 1))
        both = old.add_suffix("_old").join(new.add_suffix("_new"), how="inner").sort_index()

        def differ(*fields: str) -> pd.DataFrame:
            columns = [f"{field}_{side}" for field in fields for side in ("old", "new")]
            texts = both[columns].astype("string").fillna("").to_numpy()
            return both.loc[(texts[:, ::2] != texts[:, 1::2]).any(axis=1), columns].reset_index()

        statuses, titles = differ("status", "redirect_to"), differ("title")
        tables = {
            "new_pages": new.loc[
                new.index.difference(old.index), ["status", "title"]
            ].reset_index(),
            "gone_pages": old.loc[
                old.index.difference(new.index), ["status", "title"]
            ].reset_index(),
            "statuses": statuses,
            "titles": titles[~titles.url.isin(statuses.url)],
        }
        pairs = self._pairs()
        return tables | {"ranks": self._ranks(pairs)} | self._texts(pairs) | self._looks(pairs)

    def _rows(self, side: int) -> pd.DataFrame:
        """Redirects too. The title is the HTML's, since the two may have rendered other pages."""
        rows = by_url(self.readers[side], ["status", "title", "redirect_to"])
        columns = {name: rows[name] for name in rows.column_names}
        if not side:
            columns |= {name: self.moved(rows[name]) for name in ("url", "redirect_to")}
        frame = pa.table(columns).to_pandas().astype({"status": "Int16"})
        return frame.drop_duplicates("url").set_index("url")

    def _pairs(self) -> pd.DataFrame:
        """The rows in each web of the pages that both have."""
        old, new = (web.pages["url"] for web in self.webs)
        there = pc.index_in(new, value_set=self.moved(old)).fill_null(-1).to_numpy()
        pairs = pd.DataFrame({"url": new.to_pandas(), "old": there, "new": np.arange(len(new))})
        return pairs[there >= 0]

    def _ranks(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """As multiples of the mean of the pages in both, so that a site's growth shifts none."""
        ranks = pairs[["url"]]
        for side, web in zip(("old", "new"), self.webs, strict=True):
            own = web.rank[pairs[side]]
            ranks[f"rank_{side}"] = (own * len(own) / (own.sum() or 1)).round(3)
            ranks[f"place_{side}"] = web.place[pairs[side]] + 1
        low, high = np.sort(ranks[["rank_old", "rank_new"]].to_numpy(), axis=1).T
        shifted = np.flatnonzero((high >= _FACTOR * low) & (high - low >= _LEAST))
        ranks = ranks.iloc[shifted[np.argsort((low - high)[shifted], kind="stable")]]
        return ranks[["url", "rank_old", "rank_new", "place_old", "place_new"]]

    def _texts(self, pairs: pd.DataFrame) -> dict[str, pd.DataFrame]:
        if not all(each.state().get("settings", {}).get("bodies", True) for each in self.readers):
            self.notes.append("A crawl was made with --no-bodies, so texts are not compared.")
            return {}
        old, new = map(read_content, self.readers, self.webs)
        before, after = (
            old.facts.index.get_indexer(pairs.old),
            new.facts.index.get_indexer(pairs.new),
        )
        kept = np.flatnonzero((before >= 0) & (after >= 0))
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
        looks = pairs[["url"]]
        for side, web in zip(("old", "new"), self.webs, strict=True):
            looks[f"screenshot_{side}"] = (
                web.pages["screenshot"].take(pairs[side].to_numpy()).to_pylist()
            )
        if (looks := looks.dropna()).empty:
            self.notes.append("No page has a screenshot in both, so looks are not compared.")
            return {}
        if len(looks) < len(pairs):
            self.notes.append(
                f"Looks are compared for the {len(looks):,} pages that both have pictured."
            )
        with ThreadPoolExecutor(4) as pool:
            shares = list(pool.map(self._difference, looks.screenshot_old, looks.screenshot_new))
        looks.insert(1, "pixels", np.round(shares, 3))
        return {
            "looks": looks[looks.pixels >= _PIXELS].sort_values(
                ["pixels", "url"], ascending=[False, True]
            )
        }

    def _difference(self, *names: str) -> float:
        with contextlib.suppress(OSError, SyntaxError, ValueError):  # it is lost or damaged
            pngs = [
                reader.files.read(name) for reader, name in zip(self.readers, names, strict=True)
            ]
            if pngs[0] != pngs[1]:
                old, new = map(_small, pngs)
                return float((np.abs(old - new).max(axis=2) > _SHADE).mean())
        return 0.0

    def _links(self) -> dict[str, pd.DataFrame]:
        """A link that needs scripts counts only if its page was read by a browser both times."""
        with duckdb.connect() as database:
            for name, reader in zip(("old", "new"), self.readers, strict=True):
                links = reader.table("links", ["source", "target", "text", "found_in"])
                rendered = _read_in_browser(reader)
                if name == "old":
                    ends = {end: self.moved(links[end]) for end in ("source", "target")}
                    links = pa.table(ends | {rest: links[rest] for rest in ("text", "found_in")})
                    rendered = self.moved(rendered)
                database.register(f"{name}_links", links)
                database.register(f"{name}_read", pa.table({"url": rendered}))
            for name, own in zip(("old", "new"), ("gone_pages", "new_pages"), strict=True):
                database.register(
                    f"{name}_only",
                    pa.table({"url": pa.array(self.page_changes[own].url, pa.string())}),
                )
            query = """
                select source, target, text from {0}_links
                anti join {1}_links using (source, target)
                where found_in = 'html' or source in (from {1}_read union from {0}_only)
                order by source, target
            """
            return {
                "new_links": database.sql(query.format("new", "old")).df(),
                "gone_links": database.sql(query.format("old", "new")).df(),
            }


def _read_in_browser(reader: Reader) -> pa.ChunkedArray:
    events, renders = (
        reader.table("events", ["task", "event"]),
        reader.table("renders", ["task", "url"]),
    )
    read = events.filter(pc.field("event") == int(Event.RENDERED))["task"].to_numpy()
    return of_tasks(renders, read)["url"]


def _small(png: bytes) -> npt.NDArray[np.int16]:
    with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
        return np.asarray(image.convert("RGB").resize(_SMALL, Image.Resampling.BOX), np.int16)
