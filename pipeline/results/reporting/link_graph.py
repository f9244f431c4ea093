"""This module packs a crawl's pages, links and redirects for the report's script.

In the report, a page is known by its position by PageRank, from 0.
"""

from __future__ import annotations

import base64
import gzip
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.results.analysis.web import Rows, by_url, link_batches
from pipeline.results.drawing.picture import Map

#: A browser can hold this much with ease. Of a larger crawl, the best-ranked pages are kept.
MAX_PAGES = 200_000
_MAX_LINKS = 5_000_000
_MAX_OUTSIDE_LINKS = 200_000


class LinkGraph:
    """The part of a crawl that fits into a report. Each limit that it meets adds to `notes`."""

    def __init__(self, drawn: Map, notes: list[str]) -> None:
        self._drawn = drawn
        self._web = web = drawn.web
        self._notes = notes
        #: These are the rows of the web's pages that the report has, the best-ranked first.
        self.rows = np.argsort(web.place)[:MAX_PAGES]
        if len(self.rows) < len(web):
            notes.append(f"Search, lists and facts cover the {MAX_PAGES:,} best-ranked pages.")
        redirects = self._read_redirects()
        self.redirect_count = len(redirects)
        self._redirects = redirects.filter(pc.field("page") < MAX_PAGES)[:MAX_PAGES]
        if len(self._redirects) < len(redirects):
            notes.append(f"Search covers {len(self._redirects):,} of the redirects.")

    def as_json(self) -> dict[str, Any]:
        """Return the parts of the report's data that crawl.js unpacks."""
        web = self._web
        outside, to_redirects = self._read_other_links()
        return {
            "cards": self._cards(),
            "pages": self._pages(),
            "links": self._packed(web.place[web.source], web.place[web.target], "links"),
            "redirects": self._redirects.to_pydict(),
            "redirectLinks": self._packed(*to_redirects, "links to redirects"),
            "outside": outside.to_pydict(),
        }

    def _cards(self) -> list[dict[str, Any]]:
        """Return each card's page and colour, and its section's prefix and number of pages."""
        nodes = self._drawn.scene.nodes
        task_ids = pa.array([node.page.task for node in nodes], self._web.pages["task"].type)
        pages = pc.index_in(task_ids, value_set=self._web.pages["task"].take(self.rows))
        return [
            {
                "page": page,
                "colour": node.colour,
                "section": node.section and node.section.name,
                "size": node.section and node.section.pages,
            }
            for node, page in zip(nodes, pages.to_pylist(), strict=True)
        ]

    def _pages(self) -> dict[str, list[Any]]:
        """Return the pages as columns. `before` is the page before on the shortest way to each."""
        web = self._web
        names = ["url", "title", "status", "error", "redirect_to", "content_type", "screenshot"]
        columns: dict[str, list[Any]] = web.pages.select(names).take(self.rows).to_pydict()
        before = web.clicks[1][self.rows]
        before = np.where(before < 0, -1, web.place[np.maximum(before, 0)])
        return columns | {
            "card": self._drawn.scene.card_of[self.rows].tolist(),
            "before": np.where(before < MAX_PAGES, before, -1).tolist(),
        }

    def _read_redirects(self) -> pa.Table:
        """Return the redirects that are not pages themselves, each with the page it ends at."""
        web = self._web
        rows = by_url(self._drawn.reader, ["status", "redirect_to"])
        rows = rows.filter(pc.field("redirect_to").is_valid() & pc.field("url").isin(web.urls))
        rows = rows.filter(~pc.field("url").isin(web.pages["url"].combine_chunks()))
        rows = rows.append_column("page", pa.array(web.place[web.find(rows["url"])]))
        return rows.sort_by([("page", "ascending"), ("url", "ascending")])

    def _read_other_links(self) -> tuple[pa.Table, tuple[Rows, Rows]]:
        """Return the links to URLs that are no pages, and the ends of the links to redirects."""
        task_ids = self._web.pages["task"].take(self.rows)
        outside = pa.table({"page": pa.array([], pa.int32()), "url": pa.array([], pa.string())})
        sources, targets = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for part in link_batches(self._drawn.reader):
            if len(outside) <= _MAX_OUTSIDE_LINKS:
                leaving = part.filter(self._web.find(part["target"]) < 0)
                pages = pc.index_in(leaving["task"], value_set=task_ids)
                found = pa.table({"page": pages, "url": leaving["target"]}).drop_null()
                outside = pa.concat_tables([outside, found.cast(outside.schema)])
            elif not len(self._redirects):
                break
            redirect = pc.index_in(part["target"], value_set=self._redirects["url"])
            source = pc.index_in(part["task"].filter(redirect.is_valid()), value_set=task_ids)
            sources.append(source.drop_null().to_numpy())
            targets.append(redirect.drop_null().filter(source.is_valid()).to_numpy())
        if len(outside) > _MAX_OUTSIDE_LINKS:
            self._notes.append(
                f"The pages' details list {_MAX_OUTSIDE_LINKS:,} of the URLs outside the crawl."
            )
        return outside[:_MAX_OUTSIDE_LINKS], (np.concatenate(sources), np.concatenate(targets))

    def _packed(self, source: Rows, target: Rows, noun: str) -> dict[str, str]:
        """Return how many distinct links each page has, and their targets.

        A page's targets are in rising order, and each is given as its step from the one before it.
        """
        is_held = (source < MAX_PAGES) & (target < MAX_PAGES)
        codes = np.sort((source * MAX_PAGES + target)[is_held])
        codes = codes[np.diff(codes, prepend=-1) != 0]
        if len(codes) > _MAX_LINKS or not is_held.all():
            codes = codes[:_MAX_LINKS]
            self._notes.append(f"The pages' details list {len(codes):,} {noun}, by PageRank.")
        source, target = np.divmod(codes, MAX_PAGES)
        steps = np.where(np.diff(source, prepend=-1) == 0, np.diff(target, prepend=0), target)
        counts = np.bincount(source, minlength=len(self.rows))
        return {"counts": _pack(counts), "steps": _pack(steps)}


def _pack(numbers: Rows) -> str:
    """Encode 32-bit numbers for `unpackNumbers` in crawl.js.

    All the lowest bytes come first, then all the second bytes, and so on. The high bytes are
    mostly zero, and so compress to next to nothing.
    """
    planes = numbers.astype("<u4").view(np.uint8).reshape(-1, 4).T
    return base64.b64encode(gzip.compress(planes.tobytes(), 4, mtime=0)).decode()
