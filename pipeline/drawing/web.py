"""The crawled pages and the links among them as arrays, with redirects folded away."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.store.reader import Reader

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
]
_BATCH = 1_000_000  # links whose URLs are in memory at once


@dataclass(frozen=True)
class Web:
    """Each link is there once, and none leads from a page to itself.

    A redirect whose target has no row, or that never arrives, counts as a page. A download
    does not.
    """

    pages: pa.Table  # sorted by URL, so that nothing depends on the order of fetching
    seeds: Rows
    source: Rows
    target: Rows
    dom_only: Flags


def read_web(reader: Reader) -> Web:
    is_drawn = pc.field("url").is_valid() & pc.field("file").is_null()
    rows = reader.table("pages", [*_COLUMNS, "file"]).filter(is_drawn)
    rows = rows.sort_by([("url", "ascending"), ("task", "ascending")])
    urls = rows["url"].combine_chunks()
    landing = _landings(rows, urls)
    is_page = landing == np.arange(len(landing))
    page_of = (np.cumsum(is_page) - 1)[landing]
    count = max(int(is_page.sum()), 1)

    # One number for each link; its lowest bit sorts a link in the HTML before its DOM twin.
    found = [np.empty(0, np.int64)]
    for links in _batches(reader):
        source, target = _find(links["task"], rows["task"]), _find(links["target"], urls)
        dom_only = pc.equal(links["found_in"], "dom").fill_null(False).to_numpy()
        known = (source >= 0) & (target >= 0)
        source, target = page_of[source[known]], page_of[target[known]]
        found.append(((source * count + target) * 2 + dom_only[known])[source != target])
    codes = np.sort(np.concatenate(found))
    codes = codes[np.diff(codes >> 1, prepend=-1) != 0]
    source, target = np.divmod(codes >> 1, count)

    seeds = np.unique(page_of[rows["parent"].is_null().to_numpy()])
    return Web(rows.filter(is_page), seeds, source, target, (codes & 1).astype(bool))


def _landings(rows: pa.Table, urls: pa.Array) -> Rows:
    """The row at which a visitor to each row ends up."""
    first = _find(rows["url"], urls)  # tasks with different keys may share a URL
    onward = _find(rows["redirect_to"], urls)[first]
    landing = np.where(onward < 0, first, onward)
    for _ in range(len(landing).bit_length()):
        landing = landing[landing]
    return np.where(onward[landing] < 0, landing, first)


def _find(values: pa.ChunkedArray, among: pa.Array | pa.ChunkedArray) -> Rows:
    """The first position of each value, or -1."""
    positions = pc.index_in(values, value_set=among, skip_nulls=True).fill_null(-1)
    return np.asarray(positions.to_numpy(), np.int64)


def _batches(reader: Reader) -> Iterator[pa.Table]:
    """Several parts at a time, because each look-up hashes all the pages again."""
    parts, size = [], 0
    for part in reader.parts("links", ["task", "target", "found_in"]):
        parts.append(part)
        size += part.num_rows
        if size >= _BATCH:
            yield pa.concat_tables(parts)
            parts, size = [], 0
    if size:
        yield pa.concat_tables(parts)
