"""This module joins a crawl's scene with its thumbnails, ready to be painted."""

from __future__ import annotations

import contextlib
import functools
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from pipeline.results.analysis.web import Web, read_web
from pipeline.results.drawing import dot
from pipeline.results.drawing.choice import choose
from pipeline.results.drawing.painting import paint
from pipeline.results.drawing.scene import GONE, Node, Page, Scene
from pipeline.results.drawing.thumbnails import UNREADABLE, thumbnail
from pipeline.store.layout import THUMBNAILS
from pipeline.store.reader import FolderReader

if TYPE_CHECKING:
    from pipeline.results.analysis.diff import Comparison

_WIDTH, _CENTRE_WIDTH = 448, 768  # pixels


@dataclass(frozen=True)
class Picture:
    """DOT source with the images that it names. Each format is painted at most once."""

    source: str  # DOT
    images: dict[str, bytes]  # the files that it names
    _painted: dict[str, bytes] = field(default_factory=dict)

    def paint(self, kind: str) -> bytes:
        if kind == "dot":
            return self.source.encode()
        if kind not in self._painted:
            self._painted[kind] = paint(self.source, self.images, kind)
        return self._painted[kind]


@dataclass(frozen=True)
class Map:
    """A crawl's scene, with a thumbnail for each card that can have one. `Map.of` makes one.

    In a comparison, `old` is the earlier crawl, which has the screenshots of the pages that are
    gone.
    """

    reader: FolderReader
    web: Web
    scene: Scene
    thumbnails: dict[int, bytes]  # by card
    old: FolderReader | None = None

    @classmethod
    def of(
        cls,
        reader: FolderReader,
        top: int | None = None,
        focus: str | None = None,
        changes: Comparison | None = None,
        *,
        takes_screenshots: bool = False,
    ) -> Map:
        """Choose the scene, and find or take a screenshot for each of its cards.

        A section whose page has no screenshot shows another of its pages that has one.
        """
        if changes is None:
            web = read_web(reader)
            scene = choose(web, top, focus)
        else:
            from pipeline.results.drawing.changes import changed_scene

            web, scene = changed_scene(changes, top, focus)
        old = changes.readers[0] if changes else None
        drawn = cls(reader, web, scene, {}, old)
        nodes = list(scene.nodes)
        drawn._add_thumbnails({n: node.page for n, node in enumerate(nodes)})
        lacking = {n: node for n, node in enumerate(nodes) if n not in drawn.thumbnails}
        wanted = {n: node.page for n, node in lacking.items() if _is_worth_taking(node)}
        if takes_screenshots and wanted:
            from pipeline.results.drawing import screenshot_backfill

            drawn._add_thumbnails(wanted, screenshot_backfill.take(reader, list(wanted.values())))
        stand_ins = {
            n: node.section.stand_in
            for n, node in lacking.items()
            if n not in drawn.thumbnails and node.section and node.section.stand_in
        }
        drawn._add_thumbnails(stand_ins)
        for n in stand_ins.keys() & drawn.thumbnails.keys():
            nodes[n] = replace(nodes[n], page=stand_ins[n])
        return replace(drawn, scene=replace(scene, nodes=nodes))

    @functools.cached_property
    def picture(self) -> Picture:
        names = {n: _name(self.scene.nodes[n].page) for n in self.thumbnails}
        return Picture(
            dot.source(self.scene, names), {names[n]: png for n, png in self.thumbnails.items()}
        )

    def standalone(self, kind: str) -> bytes:
        """Return the picture as a file that needs no `thumbnails/` beside it.

        DOT cannot hold images, so it points at the screenshots in the crawl folder.
        """
        if kind != "dot":
            return self.picture.paint(kind)
        pages = {n: self.scene.nodes[n].page for n in self.thumbnails}
        paths = {
            n: self._folder_of(p).files.local_path(p.screenshot)
            for n, p in pages.items()
            if p.screenshot
        }
        return dot.source(self.scene, {n: path for n, path in paths.items() if path}).encode()

    def _folder_of(self, page: Page) -> FolderReader:
        return self.old if self.old and page.mark == GONE else self.reader

    def _add_thumbnails(
        self, pages: dict[int, Page], taken: dict[int, bytes] | None = None
    ) -> None:
        """Make a thumbnail for each card in `pages`. `taken` has new screenshots, by task id."""

        def make(number: int) -> None:
            page = pages[number]
            with contextlib.suppress(*UNREADABLE):
                # A page without a screenshot may have a thumbnail that an earlier picture took.
                png = (taken or {}).get(page.task) or self._folder_of(page).files.read(
                    page.screenshot or f"{THUMBNAILS}/{page.task}.png"
                )
                width = _CENTRE_WIDTH if number == self.scene.centre else _WIDTH
                self.thumbnails[number] = thumbnail(png, width)

        # Pillow releases the GIL while it decodes, scales and encodes.
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            list(pool.map(make, pages))


def pages_to_draw(reader: FolderReader) -> list[int]:
    """Return the task ids of the pages in the picture, with or without a screenshot yet."""
    return [node.page.task for node in choose(read_web(reader)).nodes]


def _is_worth_taking(node: Node) -> bool:
    return node.page.can_be_shown and node.page.url.startswith("http") and node.page.mark != GONE


def _name(page: Page) -> str:
    """Return a thumbnail's path. A page that is gone has a task id of the old crawl."""
    prefix = "old-" if page.mark == GONE else ""
    return f"{THUMBNAILS}/{prefix}{page.task}.png"
