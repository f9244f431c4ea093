"""Fold a large site into hosts and the folders of its URLs.

The cards go to the heaviest folders, by their share of pages and of PageRank, with a bias towards
the upper levels. Those that are left go to a few pages that stand out. A page belongs to the
deepest card above it.
"""

from __future__ import annotations

import bisect
import heapq
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pipeline.core.wording import counted
from pipeline.results.analysis.web import Rows, Web
from pipeline.results.drawing.cards import BRANCHES, TRUNK
from pipeline.results.drawing.scene import MARKS, Link, Node, Page, Scene, Section, marks_of

_INDEX = re.compile(r"/(?:(?:index|default)\.\w+)?$")
#: A folder's claim to a card falls by this factor for each level and, to leave room for other
#: branches, to a half after this many siblings.
_LEVEL, _SIBLINGS = 0.2, 10
#: In a site with sections, a page needs this many times the mean weight, and this share of all.
#: The weight of site-wide navigation counts for less.
_STANDING_OUT, _LEAST_SHARE, _NAVIGATION = 2, 0.002, 0.05
_FEWEST_PAGES = 3  # that a section may show
_LINKS_EACH = 1  # edges between branches, for each card


@dataclass(frozen=True, order=True)
class _Folder:
    """The pages from `start` to `end`, in the order of their keys."""

    start: int
    end: int
    prefix: str
    level: int = 0
    parent: int | None = None


class _Site:
    def __init__(self, web: Web) -> None:
        keys = list(map(_key, web.pages["url"].to_pylist()))
        self.rows = np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)
        self.keys = [keys[row] for row in self.rows]
        weight = 1 / len(web) + web.rank
        self.is_marked = (marks_of(web) >= 0)[self.rows]
        if self.is_marked.any():  # what has changed is what matters
            weight = weight / 10 + (marks_of(web) >= 0) / self.is_marked.sum()
        self._sums = np.concatenate(([0], np.cumsum(weight[self.rows])))
        weight[np.unique(web.target[web.is_navigation])] *= _NAVIGATION
        self._weights = np.round(weight[self.rows] * len(web) / self._sums[-1], 7)
        self._loose: dict[int, list[int]] = {}  # by card: the pages directly in its folder

    def folder(self, start: int, end: int, level: int = 0, parent: int | None = None) -> _Folder:
        """With the longest prefix that its pages share, so that no card has just one below it."""
        first, last = self.keys[start], self.keys[end - 1]
        shared = next(
            (n for n, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first)
        )
        return _Folder(start, end, first[: first.rfind("/", 0, shared) + 1], level, parent)

    def folders(self, top: int) -> list[_Folder]:
        folders = [self.folder(0, len(self.keys))]
        waiting = sorted(self._claims(folders[0], 0, top))
        while waiting and len(folders) < top - min(self.is_marked.sum(), top // 3):
            folders.append(folder := heapq.heappop(waiting)[1])
            for claim in self._claims(folder, len(folders) - 1, top):
                heapq.heappush(waiting, claim)
        most = max(_FEWEST_PAGES, top // len(folders))
        least = max(_STANDING_OUT, _LEAST_SHARE * len(self.keys)) if len(folders) > 1 else 0
        pages = [
            (not self.is_marked[at], n, -self._weights[at], at, card)
            for card, loose in self._loose.items()
            for n, at in enumerate(heapq.nlargest(top, loose, self._weights.__getitem__))
            if self.is_marked[at] or (n < most and self._weights[at] >= least)
        ]
        chosen = sorted(pages)[: top - len(folders)]
        return folders + [self.folder(at, at + 1, 0, card) for *_, at, card in chosen]

    def _claims(self, folder: _Folder, card: int, most: int) -> Iterator[tuple[float, _Folder]]:
        """Of the folders directly in this one."""
        keys, spans, self._loose[card] = self.keys, [], []
        start = bisect.bisect_right(keys, folder.prefix, folder.start, folder.end)
        while start < folder.end:
            stem = keys[start][: keys[start].index("/", len(folder.prefix))]
            end = bisect.bisect_left(keys, stem + "0", start, folder.end)  # "0" follows "/"
            if end - start > 1:
                spans.append((-(round(self._sums[end] - self._sums[start], 10) ** 0.5), start, end))
            else:
                self._loose[card].append(start)
            start = end
        level = folder.level + bool(folder.prefix)
        for n, (claim, start, end) in enumerate(heapq.nsmallest(most, spans)):
            yield claim * _LEVEL**level / (1 + n / _SIBLINGS), self.folder(start, end, level, card)


def fold(web: Web, top: int) -> Scene:
    site = _Site(web)
    folders = site.folders(top)
    card_of = np.zeros(len(web), np.int64)
    for number, folder in enumerate(folders):
        card_of[site.rows[folder.start : folder.end]] = number
    # In the order of their URLs. Several hosts have nothing above them but the rest of them.
    has_hosts = not folders[0].prefix
    order = sorted(range(len(folders)), key=lambda n: (folders[n].start, n))[has_hosts:]
    order += [0] * (has_hosts and 0 in card_of)
    numbers = {old: new for new, old in enumerate(order)}
    card_of = np.array([numbers.get(old, -1) for old in range(len(folders))])[card_of]
    folders = [folders[old] for old in order]
    parents = [
        None if f.parent is None or (has_hosts and not f.parent) else numbers[f.parent]
        for f in folders
    ]
    nodes = [
        _node(web, site, folder, np.flatnonzero(card_of == n)) for n, folder in enumerate(folders)
    ]
    roots = [n for n, parent in enumerate(parents) if parent is None]
    seeded = [n for n in roots if nodes[n].is_seed] or roots
    centre = seeded[0] if len(seeded) == 1 else None
    nodes = _coloured(nodes, parents, centre)
    links = [Link(parent, n, True) for n, parent in enumerate(parents) if parent is not None]
    summary = (
        f"{counted(len(web), 'page')} and {counted(len(web.source), 'link')}, folded into "
        f"{counted(len(nodes), 'card')}, sized by PageRank. Site-wide navigation is not shown."
    )
    return Scene(
        nodes,
        links + _across(web, card_of, parents),
        parents,
        centre,
        card_of,
        summary,
        ("holds", "most links between sections"),
    )


def _key(url: str) -> str:
    """Every page as a folder, so that /docs, /docs/ and /docs/index.html?a=b are one."""
    return _INDEX.sub("", url.partition("://")[2].partition("?")[0]) + "/"


def _node(web: Web, site: _Site, folder: _Folder, own: Rows) -> Node:
    """`own` are the pages that no card below it holds."""
    rows = site.rows[folder.start : folder.end] if folder.prefix else own
    is_seed, rank = bool(np.isin(web.seeds, rows).any()), float(web.rank[rows].sum())
    if len(rows) == 1:
        return Node(Page.at(web, rows[0]), rank, is_seed)
    own = own if len(own) else rows
    is_start = np.isin(own, web.seeds) & (len(web.seeds) == 1)
    best = own[np.lexsort((web.place[own], ~is_start, web.is_broken[own]))]
    pages = (Page.at(web, row) for row in best[:20])
    page = next((each for each in pages if each.can_be_shown), Page.at(web, best[0]))
    pictured = best[web.pages["screenshot"].take(best).is_valid().to_numpy()]
    marks = np.bincount(marks_of(web)[rows] + 1, minlength=len(MARKS) + 1)[1:]
    stand_in = Page.at(web, pictured[0]) if len(pictured) else None
    broken = int(web.is_broken[rows].sum())
    return Node(
        page,
        rank,
        is_seed,
        Section(folder.prefix, len(rows), broken, tuple(marks.tolist()), stand_in),
    )


def _coloured(nodes: list[Node], parents: list[int | None], centre: int | None) -> list[Node]:
    """Each section next to the centre has a colour, which all below it share."""
    palette, colours = itertools.cycle(BRANCHES), list[str]()
    for number, (node, parent) in enumerate(zip(nodes, parents, strict=True)):
        if parent is not None and parent != centre:
            colours.append(colours[parent])
        else:
            colours.append(next(palette) if node.section and number != centre else TRUNK)
    return [replace(node, colour=colour) for node, colour in zip(nodes, colours, strict=True)]


def _across(web: Web, card_of: Rows, parents: list[int | None]) -> list[Link]:
    """The busiest pairs of cards of which neither holds the other."""
    size = len(parents)
    codes = (card_of[web.source] * size + card_of[web.target])[~web.is_navigation]
    codes, counts = np.unique(codes, return_counts=True)
    lines: list[set[int]] = []  # each card with those above it, which come before it
    for card, parent in enumerate(parents):
        lines.append({card} | (set() if parent is None else lines[parent]))
    links = []
    for n in np.argsort(-counts, kind="stable"):
        source, target = divmod(int(codes[n]), size)
        if source not in lines[target] and target not in lines[source]:
            links.append(Link(source, target, False, count=int(counts[n])))
            if len(links) == _LINKS_EACH * size:
                break
    return links
