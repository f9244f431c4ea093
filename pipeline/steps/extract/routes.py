"""Tell the routes that lead to another view from those that lead to a heading within one.

An app that routes by the fragment has no fragment left for anchors. Some put the heading's id in
the route's query instead, as in `#/guide?id=details`.
"""

from __future__ import annotations

from collections.abc import Collection
from urllib.parse import unquote

from pipeline.core import urls
from pipeline.core.links import Links, add_link

HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")


def without_heading_anchors(url: str, links: Links, heading_ids: Collection[str]) -> Links:
    """Return the links of the page at `url` without the parameter that names a heading.

    A parameter counts as that if some link to the page's own view gives it a heading's id.
    """
    own_view = _split(url)[0]
    names = set()
    for target in filter(urls.is_route, links):
        view, pairs = _split(target)
        if view == own_view:
            parts = (pair.partition("=") for pair in pairs)
            names |= {name for name, _, value in parts if unquote(value) in heading_ids}
    if not names:
        return links
    merged: Links = {}
    for target, (text, nofollow) in links.items():
        if urls.document_of(target) == urls.document_of(url):
            view, pairs = _split(target)
            kept = [pair for pair in pairs if pair.partition("=")[0] not in names]
            target = f"{target.rpartition('?')[0]}?{'&'.join(kept)}" if kept else view
        add_link(merged, target, text, nofollow)
    return merged


def _split(url: str) -> tuple[str, list[str]]:
    """Return a URL without its route's query, and the `name=value` pairs of that query."""
    document, _, route = url.partition("#")
    path, _, query = route.partition("?")
    return urls.without_anchor(f"{document}#{path}"), query.split("&") if query else []
