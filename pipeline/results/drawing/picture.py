"""A scene with its images, ready to be painted."""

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
    """`old` is the earlier crawl of a comparison, which has the pages that are gone."""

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
        if changes is None:
            scene = choose(web := read_web(reader), top, focus)
        else:
            from pipeline.results.drawing.changes import changed_scene

            web, scene = changed_scene(changes, top, focus)
        old = changes.readers[0] if changes else None
        own, nodes = cls(reader, web, scene, {}, old), list(scene.nodes)
        own._add({n: node.page for n, node in enumerate(nodes)})
        lacking = {n: node for n, node in enumerate(nodes) if n not in own.thumbnails}
        wanted = {n: node.page for n, node in lacking.items() if _is_worth_taking(node)}
        if takes_screenshots and wanted:
            from pipeline.results.drawing import screenshot_backfill

            own._add(wanted, screenshot_backfill.take(reader, list(wanted.values())))
        others = {
            n: node.section.stand_in
            for n, node in lacking.items()
            if n not in own.thumbnails and node.section and node.section.stand_in
        }
        own._add(others)
        for n in others.keys() & own.thumbnails.keys():
            nodes[n] = replace(nodes[n], page=others[n])
        return replace(own, scene=replace(scene, nodes=nodes))

    @functools.cached_property
    def picture(self) -> Picture:
        names = {n: _name(self.scene.nodes[n].page) for n in self.thumbnails}
        return Picture(
            dot.source(self.scene, names), {names[n]: png for n, png in self.thumbnails.items()}
        )

    def standalone(self, kind: str) -> bytes:
        """DOT cannot hold images, so one that stands alone points at the screenshots themselves."""
        if kind != "dot":
            return self.picture.paint(kind)
        pages = {n: self.scene.nodes[n].page for n in self.thumbnails}
        paths = {
            n: self._home(p).files.local_path(p.screenshot)
            for n, p in pages.items()
            if p.screenshot
        }
        return dot.source(self.scene, {n: path for n, path in paths.items() if path}).encode()

    def _home(self, page: Page) -> FolderReader:
        return self.old if self.old and page.mark == GONE else self.reader

    def _add(self, pages: dict[int, Page], taken: dict[int, bytes] | None = None) -> None:
        def make(number: int) -> None:
            page = pages[number]
            with contextlib.suppress(*UNREADABLE):
                # An earlier picture may have taken one.
                png = (taken or {}).get(page.task) or self._home(page).files.read(
                    page.screenshot or f"{THUMBNAILS}/{page.task}.png"
                )
                width = _CENTRE_WIDTH if number == self.scene.centre else _WIDTH
                self.thumbnails[number] = thumbnail(png, width)

        # Pillow releases the GIL while it decodes, scales and encodes.
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            list(pool.map(make, pages))


def pages_to_draw(reader: FolderReader) -> list[int]:
    """The `task` ids of the pages in the picture, whether or not they have a screenshot yet."""
    return [node.page.task for node in choose(read_web(reader)).nodes]


def _is_worth_taking(node: Node) -> bool:
    return node.page.can_be_shown and node.page.url.startswith("http") and node.page.mark != GONE


def _name(page: Page) -> str:
    return f"{THUMBNAILS}/{'old-' * (page.mark == GONE)}{page.task}.png"
