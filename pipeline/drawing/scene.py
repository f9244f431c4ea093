"""What the picture shows: the chosen pages, their links, and a tree to arrange them by."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from pipeline.drawing.choice import choose
from pipeline.drawing.web import read_web
from pipeline.store.reader import Reader


@dataclass(frozen=True)
class Page:
    task: int
    url: str
    title: str
    status: int | None
    error: str | None
    redirect_to: str | None
    content_type: str | None
    screenshot: str | None
    is_seed: bool

    @property
    def is_broken(self) -> bool:
        return self.error is not None or (self.status or 0) >= 400


@dataclass(frozen=True)
class Link:
    source: int
    target: int
    dom_only: bool


@dataclass(frozen=True)
class Scene:
    """Pages are referred to by their position in `pages`, which is sorted by URL."""

    pages: list[Page]
    links: list[Link]
    parents: list[int | None]
    all_pages: int
    all_links: int


def read_scene(reader: Reader, top: int) -> Scene:
    web = read_web(reader)
    chosen = np.sort(choose(web, top))
    rows = web.pages.take(chosen)
    renders = reader.table("renders", ["task", "screenshot", "title"])
    renders = renders.filter(np.isin(renders["task"].to_numpy(), rows["task"].to_numpy()))
    rendered = {render["task"]: render for render in renders.to_pylist()}
    pages = []
    for row, is_seed in zip(rows.to_pylist(), np.isin(chosen, web.seeds), strict=True):
        render = rendered.get(row["task"], {})
        pages.append(
            Page(
                task=row["task"],
                url=row["url"],
                title=(row["title"] or "").strip() or render.get("title") or "",
                status=row["status"],
                error=row["error"],
                redirect_to=row["redirect_to"],
                content_type=row["content_type"],
                screenshot=render.get("screenshot"),
                is_seed=bool(is_seed),
            )
        )

    position = np.full(web.pages.num_rows, -1)
    position[chosen] = np.arange(len(chosen))
    source, target = position[web.source], position[web.target]
    shown = (source >= 0) & (target >= 0)
    columns = source[shown].tolist(), target[shown].tolist(), web.dom_only[shown].tolist()
    links = list(map(Link, *columns))
    return Scene(pages, links, _tree(pages, links), web.pages.num_rows, len(web.source))


def _tree(pages: list[Page], links: list[Link]) -> list[int | None]:
    """Each page's parent on a shortest path from a seed, over the links that are drawn.

    The stored `parent` will not do: that page may not be drawn, and it is an arbitrary one among
    equals. Here the one with the most similar URL wins, which keeps a site's sections together.
    """
    targets = defaultdict(list)
    for link in links:
        targets[link.source].append(link.target)
    segments = [page.url.split("/") for page in pages]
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

    grow([number for number, page in enumerate(pages) if page.is_seed])
    for number in sorted(range(len(pages)), key=lambda number: -len(targets[number])):
        if number not in parents:  # every path to it runs through pages that are left out
            grow([number])
    return [parents[number] for number in range(len(pages))]
