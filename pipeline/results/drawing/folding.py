"""This module folds a large site into its hosts and the folders of its URLs.

The cards go to the heaviest folders, by their share of pages and of PageRank, with a bias towards
the upper levels. The cards that are left go to a few pages that stand out. A page belongs to the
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
#: A folder's claim to a card falls by this factor for each level.
_LEVEL_FACTOR = 0.2
#: To leave room for other branches, a claim falls to a half after this many heavier siblings.
_SIBLINGS = 10
#: In a site with sections, a page gets a card only with this many times the mean weight, and
#: with this share of the whole weight.
_MIN_PAGE_WEIGHT = 2
_MIN_PAGE_SHARE = 0.002
_NAVIGATION_FACTOR = 0.05  # on the weight of a page that is site-wide navigation
_PAGES_EACH = 3  # a section may show this many pages, or more if there are few sections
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
    """A web's pages, sorted by key so that each folder is one range of them, and their weights."""

    def __init__(self, web: Web) -> None:
        keys = list(map(_key, web.pages["url"].to_pylist()))
        self.rows = np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)
        self.keys = [keys[row] for row in self.rows]
        weight = 1 / len(web) + web.rank
        self.is_marked = (marks_of(web) >= 0)[self.rows]
        if self.is_marked.any():  # what has changed is what matters
            weight = weight / 10 + (marks_of(web) >= 0) / self.is_marked.sum()
        self._sums = np.concatenate(([0], np.cumsum(weight[self.rows])))
        weight[np.unique(web.target[web.is_navigation])] *= _NAVIGATION_FACTOR
        self._weights = np.round(weight[self.rows] * len(web) / self._sums[-1], 7)
        self._loose: dict[int, list[int]] = {}  # by card: the pages directly in its folder

    def folder(self, start: int, end: int, level: int = 0, parent: int | None = None) -> _Folder:
        """Return a range of pages as a folder, named by the longest prefix that they share.

        That skips the levels at which a card would have just one card below it.
        """
        first, last = self.keys[start], self.keys[end - 1]
        differences = (n for n, (a, b) in enumerate(zip(first, last, strict=False)) if a != b)
        shared = next(differences, len(first))
        return _Folder(start, end, first[: first.rfind("/", 0, shared) + 1], level, parent)

    def folders(self, top: int) -> list[_Folder]:
        """Choose at most `top` folders and single pages. A parent comes before its children."""
        folders = [self.folder(0, len(self.keys))]
        waiting = sorted(self._claims(folders[0], 0, top))
        kept_for_marked = min(self.is_marked.sum(), top // 3)
        while waiting and len(folders) < top - kept_for_marked:
            _, folder = heapq.heappop(waiting)
            folders.append(folder)
            for claim in self._claims(folder, len(folders) - 1, top):
                heapq.heappush(waiting, claim)
        return folders + self._single_pages(len(folders), top)

    def _single_pages(self, sections: int, top: int) -> list[_Folder]:
        """Choose the pages that get the remaining cards, each as a folder of one page."""
        max_pages = max(_PAGES_EACH, top // sections)
        min_weight = max(_MIN_PAGE_WEIGHT, _MIN_PAGE_SHARE * len(self.keys)) if sections > 1 else 0
        candidates = []
        for card, loose in self._loose.items():
            for turn, at in enumerate(heapq.nlargest(top, loose, self._weights.__getitem__)):
                if self.is_marked[at] or (turn < max_pages and self._weights[at] >= min_weight):
                    # Marked pages come first. Then the sections take turns, the heaviest first.
                    priority = (not self.is_marked[at], turn, -self._weights[at])
                    candidates.append((priority, at, card))
        chosen = sorted(candidates)[: top - sections]
        return [self.folder(at, at + 1, parent=card) for _, at, card in chosen]

    def _claims(self, folder: _Folder, card: int, top: int) -> Iterator[tuple[float, _Folder]]:
        """Yield the folders directly in this one, each with its claim, and note its loose pages.

        A claim is negative, so that the strongest one comes first in a heap.
        """
        keys = self.keys
        spans = []
        self._loose[card] = []
        start = bisect.bisect_right(keys, folder.prefix, folder.start, folder.end)
        while start < folder.end:
            stem = keys[start][: keys[start].index("/", len(folder.prefix))]
            end = bisect.bisect_left(keys, stem + "0", start, folder.end)  # "0" follows "/"
            if end - start > 1:
                weight = round(self._sums[end] - self._sums[start], 10)
                spans.append((-(weight**0.5), start, end))
            else:
                self._loose[card].append(start)
            start = end
        level = folder.level + 1 if folder.prefix else folder.level
        for n, (claim, start, end) in enumerate(heapq.nsmallest(top, spans)):
            yield (
                claim * _LEVEL_FACTOR**level / (1 + n / _SIBLINGS),
                self.folder(start, end, level, card),
            )


def fold(web: Web, top: int) -> Scene:
    """Return a scene of at most `top` cards, in which every page belongs to one card."""
    site = _Site(web)
    folders = site.folders(top)
    card_of = np.zeros(len(web), np.int64)
    for number, folder in enumerate(folders):
        card_of[site.rows[folder.start : folder.end]] = number
    # Number the cards in the order of their URLs.
    order = sorted(range(len(folders)), key=lambda n: (folders[n].start, n))
    has_hosts = not folders[0].prefix
    if has_hosts:
        # The root above several hosts is no parent. It becomes the last card, "other hosts", if
        # some host has no card of its own.
        order.remove(0)
        if 0 in card_of:
            order.append(0)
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
        nodes=nodes,
        links=links + _across(web, card_of, parents),
        parents=parents,
        centre=centre,
        card_of=card_of,
        summary=summary,
        meanings=("holds", "most links between sections"),
    )


def _key(url: str) -> str:
    """Write a page's URL as a folder, so that /docs, /docs/ and /docs/index.html?a=b are one."""
    return _INDEX.sub("", url.partition("://")[2].partition("?")[0]) + "/"


def _node(web: Web, site: _Site, folder: _Folder, own: Rows) -> Node:
    """Return a folder's card, which shows the best of `own`, the pages that no lower card holds."""
    rows = site.rows[folder.start : folder.end] if folder.prefix else own
    is_seed = bool(np.isin(web.seeds, rows).any())
    rank = float(web.rank[rows].sum())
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
    section = Section(folder.prefix, len(rows), broken, tuple(marks.tolist()), stand_in)
    return Node(page, rank, is_seed, section)


def _coloured(nodes: list[Node], parents: list[int | None], centre: int | None) -> list[Node]:
    """Give each section next to the centre a colour, which all the cards below it share."""
    palette = itertools.cycle(BRANCHES)
    colours: list[str] = []
    for number, (node, parent) in enumerate(zip(nodes, parents, strict=True)):
        if parent is not None and parent != centre:
            colours.append(colours[parent])
        else:
            colours.append(next(palette) if node.section and number != centre else TRUNK)
    return [replace(node, colour=colour) for node, colour in zip(nodes, colours, strict=True)]


def _across(web: Web, card_of: Rows, parents: list[int | None]) -> list[Link]:
    """Return edges for the pairs of cards with the most links, unless one holds the other."""
    size = len(parents)
    codes = (card_of[web.source] * size + card_of[web.target])[~web.is_navigation]
    codes, counts = np.unique(codes, return_counts=True)
    lineage: list[set[int]] = []  # for each card: itself and the cards above it
    for card, parent in enumerate(parents):
        lineage.append({card} | (set() if parent is None else lineage[parent]))
    links = []
    for n in np.argsort(-counts, kind="stable"):
        source, target = divmod(int(codes[n]), size)
        if source not in lineage[target] and target not in lineage[source]:
            links.append(Link(source, target, False, count=int(counts[n])))
            if len(links) == _LINKS_EACH * size:
                break
    return links
