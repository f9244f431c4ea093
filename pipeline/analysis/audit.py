"""What is wrong with a site, from its stored crawl."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from pipeline.analysis import likeness
from pipeline.analysis.checks import CHECKS
from pipeline.analysis.content import Content, read_content
from pipeline.analysis.findings import Findings, caveat
from pipeline.analysis.outcomes import Outcomes
from pipeline.analysis.web import Web, read_web
from pipeline.store.reader import Reader

_EXTREMES = 20
_OF_BODIES = "descriptions, canonicals, noindex and duplicates are not checked"


def audit(reader: Reader, web: Web | None = None, *, reads_bodies: bool = True) -> Findings:
    web, state = read_web(reader) if web is None else web, reader.state()
    settings, outcomes, notes = state.get("settings", {}), Outcomes(reader, web), caveat(state)
    pages = web.pages.to_pandas()
    tables = {"broken": outcomes.broken(), "script_links": outcomes.script_links()}
    tables["redirect_chains"], tables["redirect_loops"] = outcomes.redirects()
    tables |= _extremes(pages)
    if outcomes.listed or settings.get("sitemaps"):
        tables["orphans"] = outcomes.orphans()
    else:
        notes.append("Without --sitemaps, pages that only a sitemap lists are not found.")
    is_html = pages.content_type.isin(["text/html", "application/xhtml+xml"])
    wanted = pages[is_html & pages.status.between(200, 299) & (pages["size"] > 0)]
    if not settings.get("bodies", True):
        notes.append(f"It was crawled with --no-bodies, so {_OF_BODIES}.")
    elif not reads_bodies:
        notes.append(f"To end the run soon, {_OF_BODIES}; `wavecrawl report DIR` adds them.")
    else:
        content = read_content(reader, web)
        is_page = content.facts.is_page.to_numpy(bool)
        facts, sketches = (
            content.facts[is_page].join(pages[["url", "title"]]),
            content.sketches[is_page],
        )
        points_away = [
            bool(each) and url not in each
            for url, each in zip(facts.url, facts.canonicals, strict=True)
        ]
        is_indexed = ~(facts.noindex.to_numpy(bool) | np.array(points_away, bool))
        tables["conflicts"] = _conflicts(facts, outcomes)
        if unknown := outcomes.unknown({url for each in facts.canonicals for url in each}):
            notes.append(f"Canonical URLs that were not fetched, and may be broken: {unknown:,}.")
        tables |= _duplicates(Content(facts[is_indexed], sketches[is_indexed]))
        tables |= _missing_and_repeated(wanted := facts[is_indexed], "description")
    tables |= _missing_and_repeated(wanted, "title")
    return Findings(tables, CHECKS, notes + _coverage(state, outcomes))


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


def _conflicts(facts: pd.DataFrame, outcomes: Outcomes) -> pd.DataFrame:
    canonicals = dict(zip(facts.url, facts.canonicals, strict=True))
    hidden, rows = set(facts.url[facts.noindex.astype(bool)]), []
    for url, own in canonicals.items():
        target = next((each for each in own if each != url), None)
        faults = {
            "it is noindex, but in a sitemap": url in hidden and url in outcomes.listed,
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
        rows += [(url, fault, " ".join(own) or None) for fault, holds in faults.items() if holds]
    return pd.DataFrame(rows, columns=["url", "conflict", "canonical"])


def _coverage(state: dict[str, Any], outcomes: Outcomes) -> list[str]:
    settings, notes = state.get("settings", {}), []
    if refused := state.get("counts", {}).get("refused"):
        notes.append(
            f"URLs that robots.txt or the guard on private addresses left out: {refused:,}."
        )
    if settings.get("render") == "none" and not state.get("totals", {}).get("renders"):
        notes.append("With --render none, links that need scripts are not found.")
    if not (settings.get("check_external") or outcomes.has_outside):
        notes.append("Without --check-external, links to other sites are not checked.")
    if outcomes.unverified:
        reasons = "; ".join(f"{why}: {n:,}" for why, n in outcomes.unverified.most_common(5))
        notes.append(f"Some links to other sites could not be checked ({reasons}).")
    return notes
