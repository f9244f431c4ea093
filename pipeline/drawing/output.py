"""The picture's files, each replaced in one step."""

from __future__ import annotations

import re
from pathlib import Path

from pipeline.drawing import dot
from pipeline.drawing.painting import paint
from pipeline.drawing.scene import Scene, read_scene
from pipeline.drawing.thumbnails import make_thumbnails
from pipeline.errors import InputError, WavecrawlError
from pipeline.store.disk import Disk
from pipeline.store.files import Files
from pipeline.store.reader import Reader

_KINDS = ("pdf", "svg", "png", "dot")
_THUMBNAILS = "thumbnails"


def draw_in_folder(reader: Reader, top: int) -> list[str]:
    """The DOT file comes first, so that it is there even when GraphViz is not."""
    files = reader.files
    source, images = _with_thumbnails(reader, read_scene(reader, top))
    try:
        files.make_folder(_THUMBNAILS)
    except OSError as error:
        raise WavecrawlError(
            f"cannot write to {files}: {error.strerror}; name a file to draw somewhere else"
        ) from None
    files.each(lambda name: _put(files, name, images[name]), images)
    written = [_put(files, "graph.dot", source.encode())]
    for old in files.names(_THUMBNAILS):
        if re.fullmatch(r"\d+\.png", old) and f"{_THUMBNAILS}/{old}" not in images:
            files.remove(f"{_THUMBNAILS}/{old}")
    for kind in ("pdf", "svg"):
        written.append(_put(files, f"graph.{kind}", paint(source, images, kind)))
    return written


def draw_to_file(reader: Reader, top: int, path: Path) -> list[str]:
    """Nothing but `path` is written, so the crawl folder may be read-only."""
    kind = _kind_of(path)
    scene, folder = read_scene(reader, top), Disk(path.parent)
    if kind != "dot":
        return [_put(folder, path.name, paint(*_with_thumbnails(reader, scene), kind))]
    # DOT cannot hold images, so one that stands alone points at the screenshots themselves.
    screenshots = {
        page.task: local
        for page in scene.pages
        if page.screenshot
        and (local := reader.files.local_path(page.screenshot))
        and reader.files.exists(page.screenshot)
    }
    return [_put(folder, path.name, dot.source(scene, screenshots).encode())]


def source_to_file(source: str, path: Path) -> list[str]:
    """For a picture without images."""
    kind = _kind_of(path)
    content = source.encode() if kind == "dot" else paint(source, {}, kind)
    return [_put(Disk(path.parent), path.name, content)]


def _kind_of(path: Path) -> str:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _KINDS:
        raise InputError(f"cannot draw to {path}; end the name with .pdf, .svg, .png or .dot")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot draw to {path}; name a file in a folder that exists")
    return kind


def preview(reader: Reader, top: int) -> bytes:
    return paint(*_with_thumbnails(reader, read_scene(reader, top)), "png")


def _with_thumbnails(reader: Reader, scene: Scene) -> tuple[str, dict[str, bytes]]:
    """The DOT source, and the files that it names."""
    made = make_thumbnails(reader.files, scene.pages)
    names = {task: f"{_THUMBNAILS}/{task}.png" for task in made}
    return dot.source(scene, names), {names[task]: png for task, png in made.items()}


def _put(files: Files, name: str, content: bytes) -> str:
    try:
        files.put(name, content)
    except OSError as error:
        raise WavecrawlError(f"cannot write {files.locate(name)}: {error.strerror}") from None
    return files.locate(name)
