"""Compare what a browser showed with what the HTML alone said."""

from __future__ import annotations

from pipeline import limits, urls
from pipeline.model import Found, Rendered
from pipeline.steps.extract import markup
from pipeline.steps.extract.batch import followed, link_rows
from pipeline.steps.render.tab import Visit


def outcome(
    task: int, url: str, visit: Visit, page: markup.Markup, reader: markup.MarkupReader
) -> Rendered:
    links: markup.Links = {}
    dom = visit.dom or {"title": "", "base": url, "robots": "", "links": []}
    resolve = urls.resolver(urls.base_of(url, dom["base"]), page.encoding)
    whole_page = page.nofollow or reader.says_nofollow(dom["robots"])
    for href, text, rel in [*dom["links"], *((target, "", "") for target in visit.left_for)]:
        target = resolve(href)
        if (
            target
            and target not in page.links
            and len(page.links) + len(links) < limits.LINKS_PER_PAGE
        ):
            markup.add_link(
                links, target, markup.tidy(text), whole_page or markup.rel_says_nofollow(rel)
            )
    return Rendered(
        id=task,
        url=url,
        title=markup.tidy(dom["title"]) or None,
        screenshot=visit.screenshot,
        error=visit.error,
        links=link_rows([(task, url, links)], "dom"),
        found=Found.of([followed(links)]),
        news=len(links.keys() - {url}),
        dom=visit.html,
    )
