"""Which cards get drawn: every page, sections of a large site, or a page's neighbours."""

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
from pipeline.results.drawing import SOME, TOP
from pipeline.results.drawing.folding import fold
from pipeline.results.drawing.scene import Link, Node, Page, Scene, cards_of

_FROM, _BOTH, _TO = "#2f9457", "#7447d1", "#2f7fed"


def choose(
    web: Web, top: int | None = None, focus: str | None = None, marks: Rows | None = None
) -> Scene:
    """`marks` says for each link what has become of it."""
    marks = np.full(len(web.source), -1) if marks is None else marks
    if focus is not None:
        return _around(web, _find(web, focus), top or SOME, marks)
    return _whole(web, marks) if len(web) <= (top or TOP) else fold(web, top or SOME)


def _whole(web: Web, marks: Rows) -> Scene:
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
    if (row := int(web.find(pa.array([url]))[0])) < 0:
        raise InputError(f"{url} is not a page of this crawl; `why` says what became of it")
    return row


def _around(web: Web, focus: int, top: int, marks: Rows) -> Scene:
    """Both sides get their share of the cards. Navigation comes last, and the rest by rank."""
    sides = []
    for own, other in ((web.target, web.source), (web.source, web.target)):
        touching = np.flatnonzero(own == focus)
        order = np.lexsort((web.place[other[touching]], web.is_navigation[touching]))
        sides.append(other[touching[order]].tolist())
    turns = sorted((turn, row) for side in sides for turn, row in enumerate(side[:top]))
    chosen = list(dict.fromkeys(row for _, row in turns))[: top - 1]
    inward, outward = map(set, sides)
    colours = {
        row: _TO if row not in inward else _BOTH if row in outward else _FROM for row in chosen
    }
    rows = [focus, *sorted(chosen, key=lambda row: ((_FROM, _BOTH, _TO).index(colours[row]), row))]
    nodes = [
        Node(Page.at(web, row), web.rank[row], row == focus, None, colours.get(row)) for row in rows
    ]
    card_of = cards_of(web, rows)
    source, target = card_of[web.source], card_of[web.target]
    is_own = (source == 0) | (target == 0)
    shown = np.flatnonzero((source >= 0) & (target >= 0) & (is_own | ~web.is_navigation))
    links = [Link(source[n], target[n], is_own[n], web.dom_only[n], mark=marks[n]) for n in shown]
    summary = f"Linked from {counted(len(inward), 'page')}, and linking to {len(outward):,}."
    if len(chosen) < len(inward | outward):
        summary += f" Shown: {len(chosen):,} of those, by PageRank."
    legend = {_FROM: "links to it", _BOTH: "both ways", _TO: "it links to"}
    legend = {colour: meaning for colour, meaning in legend.items() if colour in colours.values()}
    meanings = "link of this page", "link between its neighbours"
    return Scene(nodes, links, [None, *[0] * len(chosen)], 0, card_of, summary, meanings, legend)


def _tree(nodes: list[Node], links: list[tuple[int, int]]) -> list[int | None]:
    """Each page's parent on a shortest path from a seed.

    The stored `parent` will not do: it is an arbitrary one among equals.
    Here the one with the most similar URL wins, which keeps a site's sections together.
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
