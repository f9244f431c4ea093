"""A scene as DOT source. It holds every position, so GraphViz has only to paint."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import graphviz

from pipeline.drawing import cards, text
from pipeline.drawing.cards import Card
from pipeline.drawing.placing import place
from pipeline.drawing.scene import Link, Scene

_FAINT = "#5b6b8c"
_ARROW = 10  # GraphViz's arrowhead at arrowsize=1, in points
_SMALLEST_SHEET = 1100  # points; the caption is sized for at least this width


def source(scene: Scene, images: Mapping[int, str]) -> str:
    """`images` names the picture file of each task that has one."""
    seeds = [number for number, page in enumerate(scene.pages) if page.is_seed]
    places = place(scene.parents, seeds[0] if len(seeds) == 1 else None)
    deck = list(map(Card.at, places))
    across = [card.centre.real for card in deck] or [0]
    unit = max(max(across) - min(across), _SMALLEST_SHEET) / 100

    graph = graphviz.Digraph("crawl")
    graph.attr(
        layout="nop2",  # as `neato -n2`, so that plain `dot graph.dot` paints the same picture
        outputorder="edgesfirst",
        bgcolor=cards.PAPER,
        margin="0",
        pad=f"{2.2 * unit / 72:.2f}",
        fontname=cards.FONT,
        label=_caption(scene, unit),
        labelloc="t",
        labeljust="l",
        tooltip=" ",
    )
    graph.attr(
        "node",
        shape="box",
        style="rounded,filled",
        fillcolor="white",
        fixedsize="true",
        margin="0",
        fontname=cards.FONT,
    )
    titles = text.without_site_name([page.title for page in scene.pages])
    home = _hosts(scene)[:1]
    for number, (page, card, title) in enumerate(zip(scene.pages, deck, titles, strict=True)):
        host, path = text.host_and_path(page.url)
        path = path if host in home else host + path
        graph.node(f"p{number}", **cards.attributes(card, page, title, path, images.get(page.task)))

    # The more links, the fainter each, so that thousands make a wash and not a blot.
    opacity = min(0.55, max(0.03, 2.6 / (len(scene.links) + 1) ** 0.5))
    for link in scene.links:
        in_tree = scene.parents[link.target] == link.source
        edge = _tree_edge(link, deck) if in_tree else _other_edge(link, deck, opacity)
        graph.edge(f"p{link.source}", f"p{link.target}", **edge)
    return str(graph.source)


def _tree_edge(link: Link, deck: list[Card]) -> dict[str, str]:
    start, end = deck[link.source], deck[link.target]
    return {
        "pos": _curve(start, end, bend=0.05, arrow=1.3),
        "arrowsize": "1.3",
        "color": end.colour,
        "penwidth": "5" if end.size > 1.1 else "3",
        "style": "dashed" if link.dom_only else "solid",
    }


def _other_edge(link: Link, deck: list[Card], opacity: float) -> dict[str, str]:
    return {
        "pos": _curve(deck[link.source], deck[link.target], bend=0.14, arrow=0.8),
        "arrowsize": "0.8",
        "color": f"{_FAINT}{round(255 * opacity):02x}",
        "penwidth": "1.2",
        "style": "dashed" if link.dom_only else "solid",
    }


def _curve(start: Card, end: Card, *, bend: float, arrow: float) -> str:
    """An arc from border to border. It bends to its left, so a link back takes another way."""
    tail, tip = start.border_towards(end.centre), end.border_towards(start.centre)
    via = (tail + tip) / 2 + (tip - tail) * bend * 1j
    tail, tip = start.border_towards(via), end.border_towards(via)
    neck = tip + (via - tip) / abs(via - tip) * _ARROW * arrow
    points = tip, tail, (tail + 2 * via) / 3, (neck + 2 * via) / 3, neck
    return "e," + " ".join(f"{point.real:.1f},{point.imag:.1f}" for point in points)


def _hosts(scene: Scene) -> list[str]:
    """The hosts in the picture: those of seeds first, then by their number of pages."""
    hosts = [text.host_and_path(page.url)[0] for page in scene.pages]
    seeds = {host for host, page in zip(hosts, scene.pages, strict=True) if page.is_seed}
    counts = Counter(hosts)
    return sorted(counts, key=lambda host: (host not in seeds, -counts[host]))


def _caption(scene: Scene, unit: float) -> str:
    hosts = _hosts(scene)
    site = text.fit(hosts[0], 18) if hosts else "An empty crawl"
    if len(hosts) > 1:
        site += f" and {_count(len(hosts) - 1, 'other host')}"
    titles = [page.title for page in scene.pages if page.is_seed and not page.is_broken]
    name = text.fit(titles[0], 20) if len(titles) == 1 else ""
    heading = [cards.words(name or site, 2.6 * unit, cards.INK, bold=True)]
    if name:
        heading.append(cards.words(site, 1.6 * unit, cards.MUTED))
    lines = [
        _space(2.6 * unit, 2).join(heading),
        cards.words(_summary(scene), 1.3 * unit, cards.MUTED),
        _legend(scene, 1.2 * unit),
    ]
    gap = f'<TD HEIGHT="{0.7 * unit:.0f}"></TD>'
    rows = [row for line in lines for row in (f'<TD ALIGN="LEFT">{line}</TD>', gap)]
    return f"<{cards.table([*rows, gap])}>"


def _legend(scene: Scene, points: float) -> str:
    in_tree = [scene.parents[link.target] == link.source for link in scene.links]
    keys = [
        (any(in_tree), "——", cards.INK, "shortest way to a page"),
        (not all(in_tree), "——", "#c3cad8", "other link"),
        (
            any(link.dom_only for link in scene.links),
            "- - -",
            cards.INK,
            "seen only by the browser",
        ),
        (any(page.is_broken for page in scene.pages), "■", cards.RED, "broken page"),
    ]
    return _space(points, 7).join(
        cards.words(sign, points, colour, bold=True)
        + _space(points, 2)
        + cards.words(meaning, points, cards.MUTED)
        for occurs, sign, colour, meaning in keys
        if occurs
    )


def _space(points: float, count: int) -> str:
    return f'<FONT POINT-SIZE="{points:.0f}">{"&#160;" * count}</FONT>'


def _summary(scene: Scene) -> str:
    if not scene.pages:
        return "No page has been fetched."
    pages, links = _count(scene.all_pages, "page"), _count(scene.all_links, "link")
    if len(scene.pages) == scene.all_pages:
        shown = f"{pages} and {links}."
    else:
        shown = (
            f"{len(scene.pages):,} of {pages}, by PageRank, and {len(scene.links):,} of {links}."
        )
    return f"{shown} Not shown: redirect hops, and links to URLs that were not fetched."


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
