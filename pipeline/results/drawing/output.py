"""This module writes a picture's files. Each is replaced in one step, so none is ever partial."""

from __future__ import annotations

import re
from pathlib import Path

from pipeline.core.errors import InputError, WavecrawlError
from pipeline.results.drawing.picture import Picture
from pipeline.store.disk import Disk
from pipeline.store.files import Files
from pipeline.store.layout import THUMBNAILS

KINDS = ("pdf", "svg", "png", "dot")


def to_folder(files: Files, picture: Picture) -> list[str]:
    """Write the thumbnails and the DOT, PDF and SVG files, and return the paths of those three.

    The DOT file is written first, so that it is there even when GraphViz is not.
    """
    try:
        files.make_folder(THUMBNAILS)
    except OSError as error:
        raise WavecrawlError(
            f"cannot write to {files}: {error.strerror}; name a file to draw somewhere else"
        ) from None
    files.each(lambda name: put(files, name, picture.images[name]), picture.images)
    written = [put(files, "graph.dot", picture.paint("dot"))]
    for old in files.names(THUMBNAILS):
        if re.fullmatch(r"\d+\.png", old) and f"{THUMBNAILS}/{old}" not in picture.images:
            files.remove(f"{THUMBNAILS}/{old}")
    return written + [put(files, f"graph.{kind}", picture.paint(kind)) for kind in ("pdf", "svg")]


def to_file(path: Path, content: bytes) -> str:
    """Write `path` and nothing else, so that the crawl folder may be read-only."""
    return put(Disk(path.parent), path.name, content)


def kind_of(path: Path, kinds: tuple[str, ...] = KINDS) -> str:
    """Return a file's format from its name. Raise InputError if it is no file to draw to."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in kinds:
        raise InputError(f"cannot draw to {path}; end the name with .{' or .'.join(kinds)}")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot draw to {path}; name a file in a folder that exists")
    return kind


def put(files: Files, name: str, content: bytes) -> str:
    """Write one file, and return its path or URL."""
    try:
        files.put(name, content)
    except OSError as error:
        raise WavecrawlError(f"cannot write {files.locate(name)}: {error.strerror}") from None
    return files.locate(name)
