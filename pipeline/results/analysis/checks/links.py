"""These checks ask whether each link leads where it should."""

from __future__ import annotations

import re
from collections import defaultdict
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from pipeline.core import urls
from pipeline.results.analysis.checks.registry import CannotCheck, check
from pipeline.results.analysis.checks.site import Site
from pipeline.results.analysis.replaced_links import without_replaced
from pipeline.store import redirect_map

_BROKEN_COLUMNS = ["target", "status", "error", "source", "text", "kind", "ends_at", "via"]
#: These fragments need no element: the top, a route, a text to find, or a script's state.
_NO_PLACE = re.compile(r"(?:top)?$|[/!?]|.*(?::~:|=)", re.IGNORECASE)


@check(
    "broken",
    title="Broken links and resources",
    advice="Mend or remove each link, or restore its target.",
    needs="response",
)
def broken(site: Site) -> pd.DataFrame:
    links = site.outcomes.broken_links()
    rows = without_replaced(site.reader, links)
    if replaced := len(links) - len(rows):
        site.note(f"Dead links that a script replaces, which are not called broken: {replaced:,}.")
    try:
        rows += site.resources.broken()
        if unchecked := site.resources.count_unchecked():
            site.note(
                "Resources that were not requested, since they are out of scope or ruled out: "
                f"{unchecked:,}. --check-external asks for those on other sites."
            )
    except CannotCheck as reason:
        site.note(str(reason))
    frame = pd.DataFrame(rows, columns=_BROKEN_COLUMNS)
    return frame.astype({"status": "Int16"}).sort_values(["target", "source"])


@check(
    "missing_anchors",
    title="Links to anchors that are missing",
    advice="Give the place its id again, or link to the one that it has now.",
)
def missing_anchors(site: Site) -> pd.DataFrame:
    facts = site.parsed.facts
    wanted = defaultdict(list)  # the page and the fragment of each link, by its target
    linking = facts[facts.anchor_links != ""]
    for url, base, hrefs in zip(linking.url, linking.base, linking.anchor_links, strict=True):
        resolve, targets = urls.resolver(base), dict[str, str | None]()
        for href in hrefs.split("\n"):
            address, _, fragment = href.partition("#")
            if _NO_PLACE.match(fragment):
                continue
            if address not in targets:
                targets[address] = url if not address and base == url else resolve(address)
            if target := targets[address]:
                wanted[target].append((url, fragment))
    cleaned = map(site.state.link_policy.parameters.cleaned, wanted)
    pages = site.web.find(pa.array(cleaned, pa.string()))
    ids = facts.ids[facts.has_dom | ~facts.is_shell].to_dict()  # a shell's scripts make its places
    rows = []
    for (target, links), page in zip(wanted.items(), pages, strict=True):
        if page in ids:
            places = set(ids[page].split("\n"))
            rows += [
                (f"{target}#{name}", url) for url, name in links if not _is_among(name, places)
            ]
    return pd.DataFrame(sorted(set(rows)), columns=["target", "source"])


@check("malformed_links", title="Malformed links", advice="Correct each link in its page's source.")
def malformed_links(site: Site) -> pd.DataFrame:
    return site.listed("malformed_links", ["link", "fault"]).rename(columns={"url": "source"})


@check(
    "redirect_loops",
    title="Redirect loops",
    advice="Make one of the redirects lead to a page.",
    needs="response",
)
def redirect_loops(site: Site) -> pd.DataFrame:
    return site.outcomes.redirects.loops


@check(
    "redirect_map",
    title="Redirects that differ from the map",
    advice="Make each old URL redirect permanently, and in one step, to its new one.",
    needs="response",
)
def wrong_redirects(site: Site) -> pd.DataFrame:
    pairs = redirect_map.read(site.reader.files)
    if pairs is None:
        raise CannotCheck
    statuses = site.table("pages", ["url", "status"]).set_index("url").status.dropna().to_dict()
    rows = []
    for old, new in pairs:
        way, failure = site.outcomes.follow(old).urls, site.outcomes.failure(old)
        faults = {
            f"it ends in {failure and (failure.error or f'status {failure.status}')}": failure,
            "it was not fetched": old not in statuses,
            "it does not redirect": len(way) == 1 and old != new,
            "it ends at another URL": way[-1] != new,
            "its new URL was not fetched": new not in statuses,
            "it redirects only temporarily": any(
                statuses.get(u) not in (301, 308) for u in way[:-1]
            ),
            f"it takes {len(way) - 1} redirects": len(way) > 2,
        }
        if fault := next(filter(faults.get, faults), None):
            rows.append((old, fault, new, way[-1]))
    return pd.DataFrame(rows, columns=["url", "fault", "expected", "ends_at"])


@check(
    "redirect_chains",
    title="Redirect chains",
    advice="Link or redirect straight to the end.",
    severity="warning",
    needs="response",
)
def redirect_chains(site: Site) -> pd.DataFrame:
    return site.outcomes.redirects.chains


@check(
    "script_links",
    title="Links that need scripts",
    advice="Put these links in the HTML, since many crawlers run no scripts.",
    severity="warning",
    needs="render",
)
def script_links(site: Site) -> pd.DataFrame:
    if site.settings.render == "none" and not site.state.totals.renders:
        site.note("With --render none, links that need scripts are not found.")
    links = site.table("links", ["source", "target", "text"], found_in="dom")
    return links[links.source != links.target].sort_values(["source", "target"])


def _is_among(fragment: str, places: set[str]) -> bool:
    """Code hosts put a prefix before the ids of their users' text, and let a script scroll."""
    return any(each in places for each in (fragment, unquote(fragment), f"user-content-{fragment}"))
