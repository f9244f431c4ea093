"""This module holds the crawled pages and their links as arrays, with redirects folded away.

The audit, the diff, PageRank and the pictures all start from these arrays.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.store.reader import FolderReader

Rows = npt.NDArray[np.int64]
Flags = npt.NDArray[np.bool_]

_COLUMNS = [
    "task",
    "url",
    "depth",
    "parent",
    "redirect_to",
    "status",
    "error",
    "title",
    "content_type",
    "seconds",
    "size",
]
_DAMPING = 0.85
_TOLERANCE = 1e-9  # the total change in one round
_MAX_ROUNDS = 150  # enough to reach the tolerance on any graph
#: A page is site-wide navigation if this share of its host's pages link to it, and this many.
_NAVIGATION_SHARE = 0.5
_NAVIGATION_MIN_PAGES = 8
_BATCH = 1_000_000  # links whose URLs are in memory at once


@dataclass(frozen=True)
class Web:
    """The pages of a crawl and the links among them. A page is known by its row in `pages`.

    Each link is there once, and none leads from a page to itself. A redirect counts as a page only
    if its target has no row or it never arrives. A download does not count as a page.
    """

    #: It has `_COLUMNS` and `screenshot`. It is sorted by URL, so that nothing depends on the
    #: order of fetching.
    pages: pa.Table
    seeds: Rows
    #: These have one entry for each link, sorted by source. `dom_only` links need scripts.
    source: Rows
    target: Rows
    dom_only: Flags
    #: The URL of every row, redirects included, and the page at which it ends.
    urls: pa.Array
    page_of: Rows

    def __len__(self) -> int:
        return len(self.pages)

    def find(self, urls: pa.Array | pa.ChunkedArray) -> Rows:
        """Return the row of the page that each URL leads to, or -1."""
        return np.append(self.page_of, -1)[_find(urls, self.urls)]

    @functools.cached_property
    def rank(self) -> npt.NDArray[np.float64]:
        """Each page's PageRank. The ranks sum to 1."""
        count = len(self)
        if not count:
            return np.empty(0)
        fan_out = np.bincount(self.source, minlength=count)
        share = _DAMPING / np.maximum(fan_out, 1)
        rank = np.full(count, 1 / count)
        for _ in range(_MAX_ROUNDS):
            # Links are sorted by source, so repeating is the same as gathering, and faster.
            passed = np.bincount(self.target, np.repeat(rank * share, fan_out), count)
            before = rank
            # What no link carried, from damping and from dead ends, is spread evenly.
            rank = passed + (1 - passed.sum()) / count
            if np.abs(rank - before).sum() < _TOLERANCE:
                break
        return rank

    @functools.cached_property
    def place(self) -> Rows:
        """Each page's position by rank, from 0. Ties go to the shallower page, then by URL."""
        rank = np.round(self.rank * len(self), 7)  # so that noise does not decide between equals
        return np.argsort(np.lexsort((self.pages["depth"].to_numpy(), -rank)))

    @functools.cached_property
    def clicks(self) -> tuple[Rows, Rows]:
        """For each page, the fewest clicks from its site's front page, and the page before it.

        Both are negative where there is none. Without its front page, a site counts from its seeds.
        """
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        if not len(self.seeds):
            return np.full(len(self), -1), np.full(len(self), -1)
        seed_urls = self.pages["url"].take(self.seeds)
        fronts = self.find(pc.replace_substring_regex(seed_urls, "^([a-z]+://[^/]*/).*", r"\1"))
        starts = np.unique(np.where((fronts < 0) | self.is_broken[fronts], self.seeds, fronts))
        ends = self.source.astype(np.int32), self.target.astype(np.int32)
        links = csr_array((np.ones(len(self.source)), ends), shape=(len(self), len(self)))
        depth, before, _ = dijkstra(links, indices=starts, min_only=True, return_predecessors=True)
        return np.where(np.isinf(depth), -1, depth).astype(np.int64), before.astype(np.int64)

    @functools.cached_property
    def is_broken(self) -> Flags:
        is_bad = pc.or_(
            self.pages["error"].is_valid(), pc.greater_equal(self.pages["status"].fill_null(0), 400)
        )
        return np.asarray(is_bad.to_numpy(), np.bool_)

    @functools.cached_property
    def is_navigation(self) -> Flags:
        """For each link, whether most pages of its source's host link to the same target."""
        names = pc.replace_substring_regex(self.pages["url"], "^[a-z]+://([^/]*).*", r"\1")
        host = names.combine_chunks().dictionary_encode().indices.to_numpy().astype(np.int64)
        linking = np.bincount(host[np.flatnonzero(np.bincount(self.source))], minlength=len(self))
        hosts = host[self.source]
        _, pair, counts = np.unique(
            hosts * len(self) + self.target, return_inverse=True, return_counts=True
        )
        return np.asarray(
            counts[pair] > np.maximum(_NAVIGATION_SHARE * linking[hosts], _NAVIGATION_MIN_PAGES - 1)
        )


def read_web(reader: FolderReader) -> Web:
    is_drawn = pc.field("url").is_valid() & pc.field("file").is_null()
    rows = reader.table("pages", [*_COLUMNS, "file"]).filter(is_drawn)
    rows = rows.sort_by([("url", "ascending"), ("task", "ascending")])
    urls = rows["url"].combine_chunks()
    landing = _landings(rows, urls)
    is_page = landing == np.arange(len(landing))
    page_of = (np.cumsum(is_page) - 1)[landing]
    count = max(int(is_page.sum()), 1)

    # Each link becomes one number, which is quick to sort and to deduplicate. Its lowest bit
    # sorts a link in the HTML before the same link in the DOM, so the former is kept.
    found = [np.empty(0, np.int64)]
    for links in link_batches(reader):
        source = _find(links["task"], rows["task"])
        target = _find(links["target"], urls)
        dom_only = pc.equal(links["found_in"], "dom").fill_null(False).to_numpy()
        known = (source >= 0) & (target >= 0)
        source, target = page_of[source[known]], page_of[target[known]]
        found.append(((source * count + target) * 2 + dom_only[known])[source != target])
    codes = np.sort(np.concatenate(found))
    codes = codes[np.diff(codes >> 1, prepend=-1) != 0]
    source, target = np.divmod(codes >> 1, count)

    seeds = np.unique(page_of[rows["parent"].is_null().to_numpy()])
    pages = _with_renders(rows.filter(is_page), reader)
    return Web(pages, seeds, source, target, (codes & 1).astype(bool), urls, page_of)


def by_url(reader: FolderReader, columns: list[str]) -> pa.Table:
    """Return one row of `pages` for each URL that was requested with a GET.

    If several tasks had that URL, the one whose key is the URL itself is preferred.
    """
    rows = reader.table("pages", ["key", "url", *columns])
    has_method = pc.match_substring_regex(rows["key"], "^[A-Z]+ https?://")
    rows = rows.filter(pc.and_(rows["url"].is_valid(), pc.invert(has_method)))
    rows = rows.take(np.argsort(pc.not_equal(rows["key"], rows["url"]).to_numpy(), kind="stable"))
    return rows.filter(_find(rows["url"], rows["url"]) == np.arange(len(rows))).drop_columns("key")


def _with_renders(pages: pa.Table, reader: FolderReader) -> pa.Table:
    """Add each page's screenshot, and the title that the browser saw in place of the HTML's."""
    renders = reader.table("renders", ["task", "screenshot", "title"])
    renders = renders.take(pc.index_in(pages["task"], value_set=renders["task"]))
    is_route = pc.match_substring(pages["url"], "#")  # which may be titled by its heading
    title = pc.if_else(is_route, pages["title"], pc.coalesce(renders["title"], pages["title"]))
    return (
        pages.drop_columns("title")
        .append_column("title", title)
        .append_column("screenshot", renders["screenshot"])
    )


def _landings(rows: pa.Table, urls: pa.Array) -> Rows:
    """Return the row at which a visitor to each row ends up. A loop ends where it began."""
    first = _find(rows["url"], urls)  # tasks with different keys may share a URL
    onward = _find(rows["redirect_to"], urls)[first]
    landing = np.where(onward < 0, first, onward)
    for _ in range(len(landing).bit_length()):  # each round doubles the hops that are followed
        landing = landing[landing]
    return np.where(onward[landing] < 0, landing, first)


def _find(values: pa.Array | pa.ChunkedArray, among: pa.Array | pa.ChunkedArray) -> Rows:
    """Return the first position of each value in `among`, or -1."""
    positions = pc.index_in(values, value_set=among, skip_nulls=True).fill_null(-1)
    return np.asarray(positions.to_numpy(), np.int64)


def link_batches(reader: FolderReader) -> Iterator[pa.Table]:
    """Yield the links several parts at a time, because each look-up hashes all the pages again."""
    parts, size = [], 0
    for part in reader.parts("links", ["task", "target", "found_in"]):
        parts.append(part)
        size += part.num_rows
        if size >= _BATCH:
            yield pa.concat_tables(parts)
            parts, size = [], 0
    if size:
        yield pa.concat_tables(parts)
