"""Compare what a browser showed with what the HTML alone said."""

from __future__ import annotations

from pipeline.core import limits, urls
from pipeline.core.links import Links, hazard_of, hazards_among
from pipeline.core.messages import Edge, Found, Rendered
from pipeline.steps.extract import markup
from pipeline.steps.extract.batch import link_rows
from pipeline.steps.render.tab import Visit


def outcome(
    task: int, url: str, visit: Visit, page: markup.Markup, reader: markup.MarkupReader
) -> Rendered:
    links: Links = {}
    dom = visit.dom or {"title": "", "base": url, "robots": "", "links": []}
    resolve = urls.resolver(urls.base_of(url, dom["base"]), page.encoding)
    whole_page = page.nofollow or reader.says_nofollow(dom["robots"])
    anchors: list[tuple[str, str, str, list[tuple[str, str]]]] = [
        *dom["links"],
        *((target, "", "", []) for target in visit.left_for),
    ]
    marks = []
    for href, text, rel, attributes in anchors:
        target = resolve(href)
        marks.append((target, hazard_of(dict(attributes)) if attributes else None))
        if (
            target
            and target not in page.links
            and len(page.links) + len(links) < limits.LINKS_PER_PAGE
        ):
            markup.add_link(
                links, target, markup.tidy(text), whole_page or markup.rel_says_nofollow(rel)
            )
    unsafe = reader.policy.hazards(links, hazards_among(marks))
    return Rendered(
        id=task,
        url=url,
        title=markup.tidy(dom["title"]) or None,
        screenshot=visit.screenshot,
        error=visit.error,
        links=link_rows([(task, url, links, unsafe)], "dom"),
        found=Found.of([(Edge.LINK, reader.policy.followed(url, links, unsafe))]),
        new_links=len(links.keys() - {url}),
        dom=visit.html,
    )
