"""This module writes a scene as DOT source with every position, so GraphViz has only to paint."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import graphviz

from pipeline.core.wording import counted
from pipeline.results.drawing import cards, text
from pipeline.results.drawing.cards import Card
from pipeline.results.drawing.placing import place
from pipeline.results.drawing.scene import MARKS, Scene

_FAINT = "#5b6b8c"
_ARROW = 10  # GraphViz's arrowhead at arrowsize=1, in points
_MIN_SHEET_WIDTH = 1100  # points; the caption is sized for at least this width


def source(scene: Scene, images: Mapping[int, str]) -> str:
    """Return the scene's DOT source. `images` names the image file of each card that has one."""
    sizes = cards.sizes([node.rank for node in scene.nodes])
    is_folded = any(node.section for node in scene.nodes)
    if scene.colours:  # a neighbourhood, whose centre is what matters
        sizes = [max(sizes) + 0.5, *(size**0.6 for size in sizes[1:])]
    places = place(scene.parents, scene.centre, sizes, hub_children=1 if is_folded else 3)
    placed = list(map(Card.at, places, (node.colour for node in scene.nodes)))
    across = [card.centre.real for card in placed] or [0]
    unit = max(max(across) - min(across), _MIN_SHEET_WIDTH) / 100  # a hundredth of the width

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
    _add_cards(graph, scene, placed, images)
    _add_links(graph, scene, placed)
    return str(graph.source)


def _add_cards(
    graph: graphviz.Digraph, scene: Scene, placed: list[Card], images: Mapping[int, str]
) -> None:
    titles = text.without_site_name([node.page.title for node in scene.nodes])
    home = _hosts(scene)[:1]
    for number, (node, card, title) in enumerate(zip(scene.nodes, placed, titles, strict=True)):
        host, path = text.host_and_path(node.page.url)
        path = path if host in home else host + path
        if node.section:
            title = _name(scene, number)
            for n, sheet in enumerate(cards.beneath(card, node.section)):
                graph.node(f"s{number}_{n}", **sheet)
        drawn = cards.attributes(card, node, title, path, images.get(number))
        graph.node(f"p{number}", id=f"card{number}", **drawn)


def _add_links(graph: graphviz.Digraph, scene: Scene, placed: list[Card]) -> None:
    # The more links there are, the fainter each is, so that thousands do not hide the cards.
    opacity = min(0.55, max(0.03, 2.6 / (len(scene.links) + 1) ** 0.5))
    max_count = max((link.count for link in scene.links), default=1)
    for link in scene.links:
        start, end = placed[link.source], placed[link.target]
        if link.is_strong or link.mark >= 0:
            own = start if link.target == scene.centre else end
            colour = cards.MARKED[link.mark] if link.mark >= 0 else own.colour
            arrow = 1.3
            bend = 0.05
            width = 5.0 if own.size > 1.2 else 3.0
        else:
            colour = f"{_FAINT}{round(255 * opacity):02x}"
            arrow = 0.8
            bend = 0.14
            width = 1.2 + 9 * (link.count - 1) / max_count
        graph.edge(
            f"p{link.source}",
            f"p{link.target}",
            pos=_curve(start, end, bend=bend, arrow=arrow),
            arrowsize=f"{arrow}",
            color=colour,
            penwidth=f"{width:.1f}",
            style="dashed" if link.dom_only else "solid",
            tooltip=counted(link.count, "link") if link.count > 1 else " ",
        )


def _name(scene: Scene, number: int) -> str:
    """Return a section's title: its path, with its host in front if no card is above it."""
    section = scene.nodes[number].section
    host, path = text.host_and_path(f"://{section.name if section else ''}")
    if scene.parents[number] is not None:
        return path
    return (host + path).removesuffix("/") if host else "other hosts"


def _curve(start: Card, end: Card, *, bend: float, arrow: float) -> str:
    """Return an arc from one card's border to another's, as GraphViz's `pos`.

    The arc bends to its left, so a link in the other direction does not cover it.
    """
    tail, tip = start.border_towards(end.centre), end.border_towards(start.centre)
    via = (tail + tip) / 2 + (tip - tail) * bend * 1j
    tail, tip = start.border_towards(via), end.border_towards(via)
    neck = tip + (via - tip) / abs(via - tip) * _ARROW * arrow
    points = tip, tail, (tail + 2 * via) / 3, (neck + 2 * via) / 3, neck
    return "e," + " ".join(f"{point.real:.1f},{point.imag:.1f}" for point in points)


def _hosts(scene: Scene) -> list[str]:
    """Return the hosts in the picture, with those of seeds first and then by number of cards."""
    hosts = [text.host_and_path(node.page.url)[0] for node in scene.nodes]
    seeds = {host for host, node in zip(hosts, scene.nodes, strict=True) if node.is_seed}
    counts = Counter(hosts)
    return sorted(counts, key=lambda host: (host not in seeds, -counts[host]))


def _caption(scene: Scene, unit: float) -> str:
    hosts = _hosts(scene)
    site = text.fit(hosts[0], 18) if hosts else "An empty crawl"
    if len(hosts) > 1:
        site += " and other hosts"
    centre = None if scene.centre is None else scene.nodes[scene.centre].page
    name = text.fit(centre.title, 20) if centre and not centre.is_broken else ""
    heading = [cards.words(name or site, 2.6 * unit, cards.INK, bold=True)]
    if name:
        heading.append(cards.words(site, 1.6 * unit, cards.MUTED))
    lines = [
        cards.space(2.6 * unit, 2).join(heading),
        cards.words(
            scene.summary if hosts else "No page has been fetched.", 1.3 * unit, cards.MUTED
        ),
        _legend(scene, 1.2 * unit),
    ]
    gap = f'<TD HEIGHT="{0.7 * unit:.0f}"></TD>'
    rows = [row for line in lines for row in (f'<TD ALIGN="LEFT">{line}</TD>', gap)]
    return f"<{cards.table([*rows, gap])}>"


def _legend(scene: Scene, points: float) -> str:
    """Return the line that explains each kind of line and colour that the picture has."""
    links = scene.links
    sections = [node.section for node in scene.nodes if node.section]
    is_broken = any(node.page.is_broken for node in scene.nodes) or any(s.broken for s in sections)
    marks = {node.page.mark for node in scene.nodes} | {link.mark for link in links}
    marks |= {mark for section in sections for mark, number in enumerate(section.marks) if number}
    keys = []  # each is a sign, its colour and its meaning
    if any(link.is_strong for link in links):
        keys.append(("——", cards.INK, scene.meanings[0]))
    if not all(link.is_strong for link in links):
        keys.append(("——", "#c3cad8", scene.meanings[1]))
    if any(link.dom_only for link in links):
        keys.append(("- - -", cards.INK, "seen only by the browser"))
    if is_broken:
        keys.append(("■", cards.RED, "broken page"))
    for mark, name in enumerate(MARKS):
        if mark in marks:
            keys.append((f"■ {'+–~'[mark]}", cards.MARKED[mark], name))
    keys += [("■", colour, meaning) for colour, meaning in scene.colours.items()]
    return cards.space(points, 7).join(
        cards.words(sign, points, colour, bold=True)
        + cards.space(points, 2)
        + cards.words(meaning, points, cards.MUTED)
        for sign, colour, meaning in keys
    )
