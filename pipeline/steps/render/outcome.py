"""Turn a page's visit to the browser into the result that the driver gets.

The links in the page's HTML are stored already, so the result holds only those that scripts added.
"""

from __future__ import annotations

from pipeline.core import limits, urls
from pipeline.core.links import Links, hazard_of, hazards_among
from pipeline.core.messages import Edge, Found, Rendered
from pipeline.steps.extract import markup
from pipeline.steps.extract.batch import PageLinks, link_rows
from pipeline.steps.extract.page_reader import PageReader, ParsedPage, add_link
from pipeline.steps.render.tab import Visit


def outcome(task_id: int, url: str, visit: Visit, page: ParsedPage, reader: PageReader) -> Rendered:
    """Compare what the browser showed in `visit` with `page`, which is the HTML alone."""
    dom = visit.dom or {"title": "", "base": url, "robots": "", "links": []}
    resolve = urls.resolver(urls.base_of(url, dom["base"]), page.encoding)
    is_all_nofollow = page.nofollow or reader.says_nofollow(dom["robots"])
    anchors: list[tuple[str, str, str, list[tuple[str, str]]]] = [
        *dom["links"],
        *((target, "", "", []) for target in visit.left_for),
    ]
    links: Links = {}
    hazards = []
    for href, text, rel, attributes in anchors:
        target = resolve(href)
        hazards.append((target, hazard_of(dict(attributes)) if attributes else None))
        has_room = len(page.links) + len(links) < limits.LINKS_PER_PAGE
        if target and target not in page.links and has_room:
            nofollow = is_all_nofollow or markup.rel_says_nofollow(rel)
            add_link(links, target, markup.tidy(text), nofollow)
    unsafe = reader.policy.hazards(links, hazards_among(hazards))
    return Rendered(
        id=task_id,
        url=url,
        title=markup.tidy(dom["title"]) or None,
        screenshot=visit.screenshot,
        error=visit.error,
        links=link_rows([PageLinks(task_id, url, links, unsafe)], "dom"),
        found=Found.of([(Edge.LINK, reader.policy.followed(url, links, unsafe))]),
        new_links=len(links.keys() - {url}),
        dom=visit.html,
    )
