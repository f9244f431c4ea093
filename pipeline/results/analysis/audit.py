"""What is wrong with a site, from its stored crawl."""

from __future__ import annotations

import pandas as pd

from pipeline.core.state import CrawlState
from pipeline.results.analysis import likeness
from pipeline.results.analysis.checks import CHECKS
from pipeline.results.analysis.content import Content, read_content
from pipeline.results.analysis.coverage import coverage_notes
from pipeline.results.analysis.findings import Findings
from pipeline.results.analysis.indexing import Indexing, read_indexing
from pipeline.results.analysis.outcomes import Outcomes
from pipeline.results.analysis.web import Web, read_web
from pipeline.store.reader import FolderReader

_EXTREMES = 20
_OF_BODIES = "descriptions, canonicals, noindex and duplicates are not checked"


def audit(reader: FolderReader, web: Web | None = None, *, reads_bodies: bool = True) -> Findings:
    web, state = read_web(reader) if web is None else web, reader.state()
    settings, outcomes = state.last_settings(), Outcomes(reader, web)
    notes = coverage_notes(state)
    pages = web.pages.to_pandas()
    tables = {"broken": outcomes.broken(), "script_links": outcomes.script_links()}
    tables["redirect_chains"], tables["redirect_loops"] = outcomes.redirects()
    tables |= _extremes(pages)
    if outcomes.listed or settings.sitemaps:
        tables["orphans"] = outcomes.orphans()
    else:
        notes.append("Without --sitemaps, pages that only a sitemap lists are not found.")
    is_html = pages.content_type.isin(["text/html", "application/xhtml+xml"])
    is_good = pages.status.between(200, 299)
    titled = pages[is_html & is_good & (pages["size"] > 0)]
    if reads_bodies:
        content = read_content(reader, web)
        without_body = titled.index.difference(content.facts.index)
        if len(without_body):
            notes.append(
                f"HTML pages without a stored body, as after --no-bodies: {len(without_body):,} "
                f"of {len(titled):,}. Their {_OF_BODIES}."
            )
        if titled.empty or len(without_body) < len(titled):
            own_tables, checked = _check_content(content, pages, web, outcomes, notes)
            tables |= own_tables
            titled = pages.loc[checked.union(without_body)]
    else:
        notes.append(f"To end the run soon, {_OF_BODIES}; `wavecrawl report DIR` adds them.")
    tables |= _missing_and_repeated(titled, "title")
    return Findings(tables, CHECKS, notes + _coverage(state, outcomes))


def _check_content(
    content: Content, pages: pd.DataFrame, web: Web, outcomes: Outcomes, notes: list[str]
) -> tuple[dict[str, pd.DataFrame], pd.Index]:
    """Make the checks that need bodies. Return their tables, and the pages that are not exempt."""
    is_page = content.facts.is_page.to_numpy(bool)
    facts, sketches = content.facts[is_page].join(pages[["url"]]), content.sketches[is_page]
    indexing = read_indexing(facts, web)
    is_checked = ~indexing.is_exempt
    notes += indexing.notes
    canonicals = {url for each in indexing.canonicals.values() for url in each}
    if unknown := outcomes.unknown(canonicals):
        notes.append(f"Canonical URLs that were not fetched, and may be broken: {unknown:,}.")
    tables = {"conflicts": _conflicts(facts, indexing, outcomes)}
    tables |= _duplicates(Content(facts[is_checked], sketches[is_checked]))
    tables |= _missing_and_repeated(facts[is_checked], "description")
    return tables, facts.index[is_checked]


def _extremes(pages: pd.DataFrame) -> dict[str, pd.DataFrame]:
    answered = pages[pages.status.notna()]
    slowest = answered[answered.seconds > 0].nlargest(_EXTREMES, "seconds")
    return {
        "deepest": answered.nlargest(_EXTREMES, "depth")[["url", "depth", "parent"]],
        "slowest": slowest[["url"]].assign(
            seconds=slowest.seconds.astype(float).round(3), size=slowest["size"].astype("Int64")
        ),
    }


def _missing_and_repeated(pages: pd.DataFrame, field: str) -> dict[str, pd.DataFrame]:
    has_it = pages[field].notna() & (pages[field] != "")
    return {
        f"missing_{field}s": pages.loc[~has_it, ["url"]],
        f"repeated_{field}s": _repeated(pages[has_it], field)[["url", field, "pages"]],
    }


def _repeated(pages: pd.DataFrame, field: str) -> pd.DataFrame:
    pages = pages.assign(pages=pages.groupby(field).url.transform("size"))
    return pages[pages.pages > 1].sort_values(
        ["pages", field, "url"], ascending=[False, True, True]
    )


def _duplicates(content: Content) -> dict[str, pd.DataFrame]:
    """Pages that only a script fills may differ, for all that their bodies tell."""
    facts = content.facts
    copies = _repeated(facts[~facts.is_shell.astype(bool)], "body_hash")
    groups = copies.groupby("body_hash", sort=False).url
    first, second = groups.transform("first"), groups.transform(lambda urls: urls.iloc[1])
    exact = copies[["url"]].assign(
        same_as=first.where(first != copies.url, second), pages=copies.pages
    )
    distinct = ~facts.body_hash.duplicated().to_numpy(bool)
    one, other, scores = likeness.near_pairs(content.sketches[distinct])
    urls = facts.url.to_numpy()[distinct]
    near = pd.DataFrame({"url": urls[one], "like": urls[other], "similarity": scores.round(2)})
    return {"duplicates": exact, "near_duplicates": near}


def _conflicts(facts: pd.DataFrame, indexing: Indexing, outcomes: Outcomes) -> pd.DataFrame:
    canonicals, hidden, rows = indexing.canonicals, indexing.hidden, []
    for url, as_written, noindex in zip(facts.url, facts.canonicals, facts.noindex, strict=True):
        own = canonicals[url]
        target = next((each for each in own if each != url), None)
        faults = {
            "it is noindex, but in a sitemap": noindex and url in outcomes.listed,
            "it names several canonicals": len(own) > 1,
        }
        if target and len(own) == 1:
            faults |= {
                "it is noindex, but names another page as canonical": url in hidden,
                "it is in a sitemap, but names another page as canonical": url in outcomes.listed,
                "its canonical is broken": bool(outcomes.fault(target)),
                "its canonical redirects": len(outcomes.follow(target)[0]) > 1,
                "its canonical is noindex": target in hidden,
                "its canonical names another in turn": canonicals.get(target)
                not in (None, [], [target]),
            }
        shown = " ".join(as_written) or None
        rows += [(url, fault, shown) for fault, holds in faults.items() if holds]
    return pd.DataFrame(rows, columns=["url", "conflict", "canonical"])


def _coverage(state: CrawlState, outcomes: Outcomes) -> list[str]:
    settings, notes = state.last_settings(), []
    if settings.render == "none" and not state.totals.renders:
        notes.append("With --render none, links that need scripts are not found.")
    if not settings.check_external:
        links = "links that the last run found" if outcomes.has_outside else "links"
        notes.append(f"Without --check-external, {links} to other sites are not checked.")
    if outcomes.unverified:
        reasons = "; ".join(f"{why}: {n:,}" for why, n in outcomes.unverified.most_common(5))
        notes.append(f"Some links to other sites could not be checked ({reasons}).")
    return notes
