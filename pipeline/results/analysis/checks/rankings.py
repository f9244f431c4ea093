"""These checks only inform. Each lists the pages that stand out most."""

from __future__ import annotations

import numpy as np
import pandas as pd

from pipeline.results.analysis.checks.registry import check
from pipeline.results.analysis.checks.site import Site

_TOP_PAGES = 20


@check(
    "deepest",
    title="The deepest pages",
    severity="info",
    advice="Link to those that matter from a page nearer to the start.",
    needs="response",
)
def deepest(site: Site) -> pd.DataFrame:
    pages = site.pages[["url", "depth", "parent", "status"]].astype({"parent": object})
    clicks, before = site.web.clicks
    is_linked = before >= 0  # a sitemap's pages are all at depth 0 in the crawl
    pages.loc[is_linked, "depth"] = clicks[is_linked].astype(np.int32)
    pages.loc[is_linked, "parent"] = pages.url.to_numpy()[before[is_linked]]
    return pages[pages.pop("status").notna()].nlargest(_TOP_PAGES, "depth")


@check(
    "slowest",
    title="The slowest pages",
    severity="info",
    advice="Each time is from one request, so measure again before you tune a page.",
    needs="response",
)
def slowest(site: Site) -> pd.DataFrame:
    timed = site.pages[site.pages.status.notna() & (site.pages.seconds > 0)]
    pages = timed.nlargest(_TOP_PAGES, "seconds")
    seconds = pages.seconds.astype(float).round(3)
    return pages[["url"]].assign(seconds=seconds, size=pages["size"].astype("Int64"))
