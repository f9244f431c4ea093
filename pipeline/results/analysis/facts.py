"""Make the table of page facts, which has one row for each page."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

import numpy as np
import pandas as pd

from pipeline.core import schemas
from pipeline.core.settings import parse_values
from pipeline.results.analysis.checks import CannotCheck
from pipeline.results.analysis.checks.site import Site
from pipeline.results.analysis.indexing import obstacles
from pipeline.results.analysis.web import read_web
from pipeline.store.reader import FolderReader


def read_facts(reader: FolderReader, extract: Mapping[str, str]) -> pd.DataFrame:
    """Return the facts, with the columns of the crawl's --extract and those of `extract`."""
    more = parse_values({"extract": [f"{name}={each}" for name, each in extract.items()]})
    return facts_of(Site(reader, read_web(reader), extract=more["extract"]))


def facts_of(site: Site) -> pd.DataFrame:
    """A fact that needs a body is null where there is none, and so is `indexable`."""
    web, pages = site.web, site.pages
    depth, _ = web.clicks
    facts = pages[["url", "title"]].assign(
        status=pages.status.astype("Int16"),
        links_in=np.bincount(web.target, minlength=len(web)),
        links_out=np.bincount(web.source, minlength=len(web)),
        click_depth=pd.Series(depth, dtype="Int32").mask(depth < 0),
        pagerank=web.rank,
        rendered=pages.screenshot.notna(),
    )
    content = None
    with contextlib.suppress(CannotCheck):
        content = site.all_content.facts
    if content is not None:
        added = np.bincount(web.source[web.dom_only], minlength=len(web))[content.index]
        facts = facts.assign(
            canonical=content.canonicals.map(lambda urls: " ".join(urls) or None),
            description=content.description,
            h1=content.h1s.map(lambda texts: " | ".join(texts) or None),
            language=content.language,
            words=content.words.astype("Int32"),
            changed_by_scripts=pd.Series(
                map(_changes, content.changed_by_scripts, added), content.index, object
            ),
        )
        for position, name in enumerate(site.extracted):
            cells = [each[position] if each else None for each in content.extracted]
            facts[name] = pd.Series(cells, content.index, object)
    reasons, is_known = obstacles(pages, content)
    facts["not_indexable_because"] = reasons
    facts["indexable"] = reasons.isna().astype("boolean").where(is_known)
    return facts.reindex(columns=[*schemas.FACTS, *site.extracted])


def _changes(of_content: object, new_links: int) -> str | None:
    changes = [of_content] if isinstance(of_content, str) else []
    return ", ".join(changes + [f"links added: {new_links}"] * bool(new_links)) or None
