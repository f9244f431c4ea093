"""These are the built-in checks, in the order in which an audit shows them.

To add a check, write one more function with `@check` here. It then shows in `audit`, `--json`
and the report, and unless its severity is "info" in `--fail-on`. `Site` in `site.py` lists what
the function can ask for.

The command line imports this module for its usage text. So a check that needs pandas, numpy or
Arrow by name imports it inside the function.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pipeline.results.analysis.checks.registry import CannotCheck, check

if TYPE_CHECKING:
    import pandas as pd

    from pipeline.results.analysis.checks.site import Site

_TOP_PAGES = 20  # in the lists of the deepest and the slowest


@check("broken", title="Broken links", advice="Mend or remove each link, or restore its target.")
def broken(site: Site) -> pd.DataFrame:
    return site.outcomes.broken_links()


@check("redirect_chains", title="Redirect chains", advice="Link or redirect straight to the end.")
def redirect_chains(site: Site) -> pd.DataFrame:
    return site.outcomes.redirects.chains


@check("redirect_loops", title="Redirect loops", advice="Make one of the redirects lead to a page.")
def redirect_loops(site: Site) -> pd.DataFrame:
    return site.outcomes.redirects.loops


@check(
    "orphans",
    title="Sitemap pages that nothing links to",
    advice="Link to each page, or take it out of the sitemap.",
)
def orphans(site: Site) -> pd.DataFrame:
    if not (site.outcomes.listed or site.settings.sitemaps):
        raise CannotCheck("Without --sitemaps, pages that only a sitemap lists are not found.")
    return site.outcomes.orphans()


@check("missing_titles", title="Missing titles", advice="Give each page a <title>.")
def missing_titles(site: Site) -> pd.DataFrame:
    return _missing(site.html_pages, "title")


@check("repeated_titles", title="Repeated titles", advice="Give each page a title of its own.")
def repeated_titles(site: Site) -> pd.DataFrame:
    return _repeated(site.html_pages, "title")


@check(
    "missing_descriptions",
    title="Missing descriptions",
    advice='Give each page a <meta name="description">.',
)
def missing_descriptions(site: Site) -> pd.DataFrame:
    return _missing(site.content, "description")


@check(
    "repeated_descriptions",
    title="Repeated descriptions",
    advice="Give each page a description of its own.",
)
def repeated_descriptions(site: Site) -> pd.DataFrame:
    return _repeated(site.content, "description")


@check(
    "conflicts",
    title="Canonical and noindex conflicts",
    advice="Name one canonical that answers and can be indexed, and list only that in sitemaps.",
)
def conflicts(site: Site) -> pd.DataFrame:
    import pandas as pd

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
    "duplicates",
    title="Exact duplicates",
    advice="Keep one copy, and redirect the others to it or name it as their canonical.",
)
def duplicates(site: Site) -> pd.DataFrame:
    # Pages that only a script fills may differ, although their bodies are the same.
    copies = _repeated(site.content[~site.content.is_shell.astype(bool)], "body_hash")
    groups = copies.groupby("body_hash", sort=False).url
    first = groups.transform("first")
    second = groups.transform(lambda urls: urls.iloc[1])
    same_as = first.where(first != copies.url, second)
    return copies[["url"]].assign(same_as=same_as, pages=copies.pages)


@check(
    "near_duplicates",
    title="Near duplicates",
    advice="Merge the pages, or name one as the canonical of the other.",
)
def near_duplicates(site: Site) -> pd.DataFrame:
    import pandas as pd

    from pipeline.results.analysis import likeness

    is_distinct = ~site.content.body_hash.duplicated().to_numpy(bool)
    one, other, scores = likeness.near_pairs(site.sketches[is_distinct])
    urls = site.content.url.to_numpy()[is_distinct]
    return pd.DataFrame({"url": urls[one], "like": urls[other], "similarity": scores.round(2)})


@check(
    "script_links",
    title="Links that need scripts",
    advice="Put these links in the HTML, since many crawlers run no scripts.",
)
def script_links(site: Site) -> pd.DataFrame:
    if site.settings.render == "none" and not site.state.totals.renders:
        site.note("With --render none, links that need scripts are not found.")
    links = site.table("links", ["source", "target", "text"], found_in="dom")
    return links[links.source != links.target].sort_values(["source", "target"])


@check(
    "script_errors",
    title="Script errors",
    advice="Open each page with the browser's console, and mend the script.",
)
def script_errors(site: Site) -> pd.DataFrame:
    return _browser_errors(site, "script").rename(columns={"resource": "script"})


@check(
    "failed_requests",
    title="Requests that failed in the browser",
    advice="Restore each file or API, or take it out of the page.",
)
def failed_requests(site: Site) -> pd.DataFrame:
    return _browser_errors(site, "request")


@check(
    "deepest",
    title="The deepest pages",
    severity="info",
    advice="Link to those that matter from a page nearer to the start.",
)
def deepest(site: Site) -> pd.DataFrame:
    answered = site.pages[site.pages.status.notna()]
    return answered.nlargest(_TOP_PAGES, "depth")[["url", "depth", "parent"]]


@check(
    "slowest",
    title="The slowest pages",
    severity="info",
    advice="Each time is from one request, so measure again before you tune a page.",
)
def slowest(site: Site) -> pd.DataFrame:
    timed = site.pages[site.pages.status.notna() & (site.pages.seconds > 0)]
    pages = timed.nlargest(_TOP_PAGES, "seconds")
    seconds = pages.seconds.astype(float).round(3)
    return pages[["url"]].assign(seconds=seconds, size=pages["size"].astype("Int64"))


def _browser_errors(site: Site, kind: str) -> pd.DataFrame:
    rendered = site.pages.screenshot.notna()
    if not rendered.any():
        raise CannotCheck(
            "No page was rendered, so script errors and failed requests are not found."
        )
    if unrendered := len(site.html_pages.index.difference(site.pages.index[rendered])):
        site.note(
            f"Unrendered pages, whose script errors and requests are not checked: {unrendered:,}."
        )
    errors = site.table("browser_errors", ["url", "resource", "message"], kind=kind)
    return errors.sort_values(["resource", "message", "url"])


def _is_filled(column: pd.Series) -> pd.Series:
    return column.notna() & (column != "")


def _missing(pages: pd.DataFrame, column: str) -> pd.DataFrame:
    return pages.loc[~_is_filled(pages[column]), ["url"]]


def _repeated(pages: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return the pages that share their value of `column`, with the largest groups first."""
    pages = pages.loc[_is_filled(pages[column]), ["url", column]]
    pages = pages.assign(pages=pages.groupby(column).url.transform("size"))
    repeated = pages[pages.pages > 1]
    return repeated.sort_values(["pages", column, "url"], ascending=[False, True, True])
