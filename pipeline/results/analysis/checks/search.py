"""These checks look at what the site tells search engines: canonicals, languages, sitemaps."""

from __future__ import annotations

import re

import pandas as pd

from pipeline.results.analysis.checks.registry import CannotCheck, check
from pipeline.results.analysis.checks.site import Site

#: A language, and perhaps a script and a region. The commonest mistakes are ruled out: a country
#: in the place of its language, such as "jp" for "ja", and the regions "UK" and "EU".
_HREFLANG = re.compile(
    r"x-default|(?!(?:at|au|cn|cz|dk|gb|gr|il|jp|mx|ua|us|vn)\b)"
    r"[a-z]{2,3}(?:-[a-z]{4})?(?:-(?!uk|eu)[a-z]{2}|-\d{3})?",
    re.IGNORECASE,
)
_NO_SITEMAPS = "Without --sitemaps, the pages and the sitemaps are not compared."


@check(
    "conflicts",
    title="Canonical and noindex conflicts",
    advice="Name one canonical that answers and can be indexed, and list only that in sitemaps.",
)
def conflicts(site: Site) -> pd.DataFrame:
    facts, outcomes = site.parsed.facts, site.outcomes
    canonicals, hidden = site.indexing.canonicals, site.indexing.hidden
    if unknown := outcomes.count_unknown({url for own in canonicals.values() for url in own}):
        site.note(f"Canonical URLs that were not fetched, and may be broken: {unknown:,}.")
    rows = []
    for url, as_written, noindex in zip(facts.url, facts.canonicals, facts.noindex, strict=True):
        own = canonicals[url]
        applies = {
            "it is noindex, but in a sitemap": noindex and url in outcomes.listed,
            "it names several canonicals": len(own) > 1,
        }
        if len(own) == 1 and own != [url]:
            [target] = own
            names_another = canonicals.get(target) not in (None, [], [target])
            applies |= {
                "it is noindex, but names another page as canonical": url in hidden,
                "it is in a sitemap, but names another page as canonical": url in outcomes.listed,
                "its canonical is broken": outcomes.failure(target) is not None,
                "its canonical redirects": len(outcomes.follow(target).urls) > 1,
                "its canonical is noindex": target in hidden,
                "its canonical names another in turn": names_another,
            }
        shown = " ".join(as_written) or None
        rows += [(url, conflict, shown) for conflict in applies if applies[conflict]]
    return pd.DataFrame(rows, columns=["url", "conflict", "canonical"])


@check(
    "hreflang",
    title="Faults in hreflang",
    advice="Let the translations of a page all name each other, by URLs that answer directly.",
)
def hreflang(site: Site) -> pd.DataFrame:
    facts, outcomes = site.parsed.facts, site.outcomes
    links = site.listed("translations", ["language", "target"])
    if links.empty:
        return links.assign(fault=None)
    named = {
        url: {each for _, each in own}
        for url, own in zip(facts.url, facts.translations, strict=True)
    }
    canonicals = site.indexing.canonicals
    rows, unread = [], set()
    for url, language, target in links.itertuples(index=False):
        if not _HREFLANG.fullmatch(language.strip()):
            fault = "its language code is invalid"
        elif not isinstance(target, str) or outcomes.failure(target):
            fault = "its target is broken"
        elif len(outcomes.follow(target).urls) > 1:
            if language.strip().lower() == "x-default":
                continue  # which is meant for a URL that sends each visitor on to a language
            fault = "its target redirects"
        elif target in named and named[target].isdisjoint([url, *canonicals[url]]):
            fault = "its target has no return link"
        else:
            unread |= {target} - named.keys()
            continue
        rows.append((url, language, target, fault))
    site.skip(len(unread), "are named as translations, and were not read")
    return pd.DataFrame(rows, columns=["url", "language", "target", "fault"])


@check(
    "invalid_json_ld",
    title="Invalid JSON-LD",
    advice="Mend each block, since search engines ignore one that they cannot read.",
)
def invalid_json_ld(site: Site) -> pd.DataFrame:
    return site.listed("json_ld_faults", ["fault"])


@check(
    "orphans",
    title="Sitemap pages that nothing links to",
    severity="warning",
    advice="Link to each page, or take it out of the sitemap.",
    needs="response",
)
def orphans(site: Site) -> pd.DataFrame:
    _require_sitemaps(site)
    return site.outcomes.orphans()


@check(
    "not_in_sitemap",
    title="Pages that no sitemap lists",
    severity="warning",
    advice="Add each page to a sitemap, or make it noindex.",
)
def not_in_sitemap(site: Site) -> pd.DataFrame:
    _require_sitemaps(site)
    pages = site.html_pages
    is_listed = pages.url.isin(list(site.outcomes.listed))
    is_route = pages.url.str.contains("#", regex=False)  # which a sitemap cannot name
    return pages.loc[~is_listed & ~is_route, ["url"]]


@check(
    "unfit_for_sitemap",
    title="Sitemap entries that are no pages",
    severity="warning",
    advice="List only URLs that answer directly, and that robots.txt allows.",
    needs="response",
)
def unfit_for_sitemap(site: Site) -> pd.DataFrame:
    _require_sitemaps(site)
    rows = []
    for url, sitemap in sorted(site.outcomes.listed.items()):
        way, failure = site.outcomes.follow(url).urls, site.outcomes.failure(url)
        if failure:
            rows.append((url, failure.error or f"it has status {failure.status}", sitemap))
        elif len(way) > 1:
            rows.append((url, f"it redirects to {way[-1]}", sitemap))
        elif url in site.outcomes.disallowed:
            rows.append((url, "robots.txt disallows it", sitemap))
    return pd.DataFrame(rows, columns=["url", "fault", "sitemap"])


def _require_sitemaps(site: Site) -> None:
    if not (site.outcomes.listed or site.settings.sitemaps):
        raise CannotCheck(_NO_SITEMAPS)
