"""This module finds the pages that ask to stay out of search engines, which some checks exempt.

A preview or a staging site asks that for all its pages, by naming production as canonical or by
being noindex throughout. Such a site is audited as the site that it will become.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.core import urls
from pipeline.results.analysis.web import Flags, Web

#: A site is noindex throughout if its seeds are, and this share of its pages.
_NOINDEX_SHARE = 0.9


@dataclass(frozen=True)
class Indexing:
    """What the HTML pages ask of search engines. `is_exempt` has one flag for each page."""

    #: Each page's canonicals, by its URL. Production's copy of a crawled page counts as that page.
    canonicals: dict[str, list[str]]
    #: The pages that are noindex, unless the whole site is.
    hidden: set[str]
    is_exempt: Flags
    notes: list[str]


def read_indexing(facts: pd.DataFrame, web: Web) -> Indexing:
    """Judge the HTML pages in `facts`, which holds their `url` and what their bodies say."""
    notes = []
    noindex = facts.noindex.to_numpy(bool)
    is_seed = facts.index.isin(web.seeds)
    if noindex.any() and noindex[is_seed].all() and noindex.mean() >= _NOINDEX_SHARE:
        notes.append("The site is noindex throughout, so that exempts no page from a check.")
        noindex = np.zeros(len(facts), np.bool_)

    origins = set(map(urls.origin_of, facts.url))
    canonicals = _local_canonicals(facts, web, origins)
    foreign = sum(not origins.issuperset(map(urls.origin_of, own)) for own in facts.canonicals)
    if foreign:
        notes.append(
            f"Pages with a canonical on a host that was not crawled, as in a preview: {foreign:,}. "
            "Those URLs are not checked, and exempt only a variant of another page."
        )
    is_variant = [
        url not in canonicals[url] and any(urls.origin_of(u) in origins for u in canonicals[url])
        for url in facts.url
    ]
    is_exempt = noindex | np.array(is_variant, np.bool_)
    if is_exempt.any():
        notes.append(
            "Pages that are noindex or name another as canonical, whose titles, descriptions and "
            f"duplicates are not checked: {is_exempt.sum():,} of {len(facts):,}."
        )
    return Indexing(canonicals, set(facts.url[noindex]), is_exempt, notes)


def obstacles(pages: pd.DataFrame, content: pd.DataFrame | None) -> tuple[pd.Series, pd.Series]:
    """Return why a search engine would not list each page, or None, and whether that is known.

    Unlike `read_indexing`, this takes a preview at its word. `content` is `Content.facts`.
    """
    reasons = pd.Series(None, pages.index, object)
    is_known = ~pages.content_type.isin(["text/html", "application/xhtml+xml"])
    if content is not None:
        is_known |= pages.index.isin(content.index)
        own_urls = map(urls.document_of, pages.url[content.index])
        is_variant = [
            len(named) == 1 and urls.document_of(named[0]) != url
            for url, named in zip(own_urls, content.canonicals, strict=True)
        ]
        reasons[content.index[np.array(is_variant, bool)]] = "it names another page as canonical"
        reasons[content.index[content.is_html & ~content.is_page]] = "it forwards to another page"
        reasons[content.index[content.noindex]] = "it is noindex"
    status = pages.status.fillna(0).astype(int)
    is_bad = ~status.between(200, 299)
    reasons[is_bad] = "it has status " + status[is_bad].astype(str)
    reasons[status == 0] = "it gives no response"
    return reasons, is_known | is_bad


def _local_canonicals(facts: pd.DataFrame, web: Web, origins: set[str]) -> dict[str, list[str]]:
    """Return each page's canonicals, with those on production moved to the page's own origin."""
    written = dict(zip(facts.url, facts.canonicals, strict=True))
    text_hashes = dict(zip(facts.url, facts.text_hash, strict=True))
    twins = {
        (url, canonical): urls.origin_of(url) + canonical.removeprefix(urls.origin_of(canonical))
        for url, own in written.items()
        for canonical in own
        if urls.origin_of(canonical) not in origins
    }
    # A preview's server may redirect production's `/a` to `/a/`.
    rows = web.find(pa.array(twins.values(), pa.string()))
    page_urls = web.pages["url"].to_numpy()
    local = {}
    for ((url, canonical), twin), row in zip(twins.items(), rows, strict=True):
        page = twin if row < 0 else page_urls[row]
        has_same_path = url.partition("?")[0] == page.partition("?")[0]
        # A template that names the front page everywhere does not make variants of all pages.
        is_front = canonical == f"{urls.origin_of(canonical)}/"
        is_shared = canonical in written.get(page, ()) and (
            not is_front or text_hashes[page] == text_hashes[url]
        )
        if has_same_path or is_shared:
            local[url, canonical] = page
    return {url: [local.get((url, each), each) for each in own] for url, own in written.items()}
