"""Rank URLs by how likely they are to be content, so that a host's plainest go first."""

from __future__ import annotations

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

#: Ranks run from 0, for the plainest, to just below this.
RANKS = 8
_TOOL = (
    r"(?i)[?&][^=&]*(?:sort|order|filter|facet|action|print|view|limit|size|format|return|redirect"
    r"|back|share|reply|diff|oldid|search|sql)[^=&]*="
)
_EXPORT = r"(?i)^[^?]*(?:\.(?:json|csv|tsv|xml|rss|atom|ics|patch|diff)|/feed/?)(?:\?|$)"


def ranks(task_urls: pa.StringArray) -> npt.NDArray[np.uint8]:
    """Count each URL's parameters, with more for one that sorts or the like, and for an export."""
    rank = 2 * pc.match_substring_regex(task_urls, _EXPORT).to_numpy(zero_copy_only=False).astype(
        np.int64
    )
    has_query = pc.match_substring(task_urls, "?").to_numpy(zero_copy_only=False)
    if has_query.any():
        queries = task_urls.filter(has_query)
        is_tool = pc.match_substring_regex(queries, _TOOL).to_numpy(zero_copy_only=False)
        rank[has_query] += 1 + pc.count_substring(queries, "&").to_numpy() + is_tool
    return np.asarray(np.minimum(rank, RANKS - 1), np.uint8)
