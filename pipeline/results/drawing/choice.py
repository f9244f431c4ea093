"""This module chooses the cards: every page, a large site's sections, or a page's neighbours."""

from __future__ import annotations

from collections import defaultdict
from itertools import takewhile

import numpy as np
import pyarrow as pa

from pipeline.core import urls
from pipeline.core.errors import InputError
from pipeline.core.seeds import parse_seed
from pipeline.core.wording import counted
from pipeline.results.analysis.web import Rows, Web
from pipeline.results.drawing import DEFAULT_CARDS, DEFAULT_TOP
from pipeline.results.drawing.folding import fold
from pipeline.results.drawing.scene import UNMARKED, Link, Node, Page, Scene, cards_of

#: A neighbour's colour says which way its links to the page in focus go.
_INWARD = "#2f9457"
_BOTH_WAYS = "#7447d1"
_OUTWARD = "#2f7fed"
_LEGEND = {_INWARD: "links to it", _BOTH_WAYS: "both ways", _OUTWARD: "it links to"}


def choose(
    web: Web, top: int | None = None, focus: str | None = None, marks: Rows | None = None
) -> Scene:
    """Return the scene for a web. In a comparison, `marks` has the mark of each link."""
    if marks is None:
        marks = np.full(len(web.source), UNMARKED)
    if focus is not None:
        return _around(web, _find(web, focus), top or DEFAULT_CARDS, marks)
    if len(web) <= (top or DEFAULT_TOP):
        return _whole(web, marks)
    return fold(web, top or DEFAULT_CARDS)


def _whole(web: Web, marks: Rows) -> Scene:
    """Return a scene with every page, and with every link but site-wide navigation."""
    is_seed = np.isin(np.arange(len(web)), web.seeds).tolist()
    nodes = [Node(Page.at(web, n), web.rank[n], is_seed[n]) for n in range(len(web))]
    pairs = list(zip(web.source.tolist(), web.target.tolist(), strict=True))
    parents = _tree(nodes, pairs)
    links = [
        Link(source, target, parents[target] == source, web.dom_only[n], mark=marks[n])
        for n, (source, target) in enumerate(pairs)
        if parents[target] == source or not web.is_navigation[n]
    ]
    summary = f"{counted(len(nodes), 'page')} and {counted(len(pairs), 'link')}. Not shown: "
    if hidden := len(pairs) - len(links):
        summary += f"{counted(hidden, 'link')} of site-wide navigation, "
    summary += "redirect hops, and links to URLs that were not fetched."
    centre = int(web.seeds[0]) if len(web.seeds) == 1 else None
    meanings = "shortest way to a page", "other link"
    return Scene(nodes, links, parents, centre, np.arange(len(web)), summary, meanings)


def _find(web: Web, typed: str) -> int:
    url = urls.absolute(typed.strip()) or parse_seed(typed).url
    row = int(web.find(pa.array([url]))[0])
    if row < 0:
        raise InputError(f"{url} is not a page of this crawl; `why` says what became of it")
    return row


def _around(web: Web, focus: int, top: int, marks: Rows) -> Scene:
    """Return a scene with one page and its neighbours.

    The pages that link to it and those that it links to take turns for the cards. On each side,
    they go by rank, and site-wide navigation comes last.
    """
    sides = []
    for own, other in ((web.target, web.source), (web.source, web.target)):
        touching = np.flatnonzero(own == focus)
        order = np.lexsort((web.place[other[touching]], web.is_navigation[touching]))
        sides.append(other[touching[order]].tolist())
    turns = sorted((turn, row) for side in sides for turn, row in enumerate(side[:top]))
    chosen = list(dict.fromkeys(row for _, row in turns))[: top - 1]
    inward, outward = map(set, sides)
    colours = dict.fromkeys(chosen, _BOTH_WAYS)
    for row in chosen:
        if row not in inward:
            colours[row] = _OUTWARD
        elif row not in outward:
            colours[row] = _INWARD
    rows = [focus, *sorted(chosen, key=lambda row: (list(_LEGEND).index(colours[row]), row))]
    nodes = [
        Node(Page.at(web, row), web.rank[row], is_seed=row == focus, colour=colours.get(row))
        for row in rows
    ]
    card_of = cards_of(web, rows)
    source, target = card_of[web.source], card_of[web.target]
    is_own = (source == 0) | (target == 0)
    shown = np.flatnonzero((source >= 0) & (target >= 0) & (is_own | ~web.is_navigation))
    links = [Link(source[n], target[n], is_own[n], web.dom_only[n], mark=marks[n]) for n in shown]
    summary = f"Linked from {counted(len(inward), 'page')}, and linking to {len(outward):,}."
    if len(chosen) < len(inward | outward):
        summary += f" Shown: {len(chosen):,} of those, by PageRank."
    return Scene(
        nodes=nodes,
        links=links,
        parents=[None, *[0] * len(chosen)],
        centre=0,
        card_of=card_of,
        summary=summary,
        meanings=("link of this page", "link between its neighbours"),
        colours={colour: words for colour, words in _LEGEND.items() if colour in colours.values()},
    )


def _tree(nodes: list[Node], links: list[tuple[int, int]]) -> list[int | None]:
    """Return each page's parent on a shortest path from a seed.

    The stored `parent` will not do, since it is an arbitrary one among equals. Here the parent with
    the most similar URL wins, which keeps a site's sections together.
    """
    targets = defaultdict(list)
    for source, target in links:
        targets[source].append(target)
    segments = [node.page.url.split("/") for node in nodes]
    parents: dict[int, int | None] = {}

    def kinship(parent: int, child: int) -> tuple[int, int]:
        pairs = zip(segments[parent], segments[child], strict=False)
        shared = list(takewhile(lambda pair: pair[0] == pair[1], pairs))
        return len(shared), len(targets[parent])

    def grow(level: list[int]) -> None:
        """Make these pages roots, and give a parent to each new page that they lead to."""
        parents.update(dict.fromkeys(level))
        while level:
            offers = defaultdict(list)
            for page in level:
                for target in targets[page]:
                    if target not in parents:
                        offers[target].append((kinship(page, target), page))
            parents.update({target: max(offered)[1] for target, offered in offers.items()})
            level = list(offers)

    grow([number for number, node in enumerate(nodes) if node.is_seed])
    for number in sorted(range(len(nodes)), key=lambda number: -len(targets[number])):
        if number not in parents:  # nothing leads to it, as to a page from a sitemap
            grow([number])
    return [parents[number] for number in range(len(nodes))]
