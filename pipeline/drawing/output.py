"""The picture's files, each replaced in one step."""

from __future__ import annotations

import contextlib
import secrets
from pathlib import Path

from pipeline.drawing import dot
from pipeline.drawing.painting import paint
from pipeline.drawing.scene import Scene, read_scene
from pipeline.drawing.thumbnails import make_thumbnails
from pipeline.errors import InputError, WavecrawlError
from pipeline.store.reader import Reader

_KINDS = ("pdf", "svg", "png", "dot")
_THUMBNAILS = "thumbnails"


def draw_in_folder(reader: Reader, top: int) -> list[Path]:
    """The DOT file comes first, so that it is there even when GraphViz is not."""
    root = reader.files.root
    source, images = _with_thumbnails(reader, read_scene(reader, top))
    try:
        (root / _THUMBNAILS).mkdir(exist_ok=True)
    except OSError as error:
        raise WavecrawlError(
            f"cannot write to {root}: {error.strerror}; name a file to draw somewhere else"
        ) from None
    for name, png in images.items():
        _replace(root / name, png)
    written = [_replace(root / "graph.dot", source.encode())]
    for old in (root / _THUMBNAILS).glob("*.png"):
        if old.stem.isdigit() and f"{_THUMBNAILS}/{old.name}" not in images:
            old.unlink(missing_ok=True)
    for kind in ("pdf", "svg"):
        written.append(_replace(root / f"graph.{kind}", paint(source, images, kind)))
    return written


def draw_to_file(reader: Reader, top: int, path: Path) -> list[Path]:
    """Nothing but `path` is written, so the crawl folder may be read-only."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _KINDS:
        raise InputError(f"cannot draw to {path}; end the name with .pdf, .svg, .png or .dot")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot draw to {path}; name a file in a folder that exists")
    scene = read_scene(reader, top)
    if kind != "dot":
        return [_replace(path, paint(*_with_thumbnails(reader, scene), kind))]
    # DOT cannot hold images, so one that stands alone points at the screenshots themselves.
    screenshots = {
        page.task: reader.files.locate(page.screenshot)
        for page in scene.pages
        if page.screenshot and reader.files.exists(page.screenshot)
    }
    return [_replace(path, dot.source(scene, screenshots).encode())]


def _with_thumbnails(reader: Reader, scene: Scene) -> tuple[str, dict[str, bytes]]:
    """The DOT source, and the files that it names."""
    made = make_thumbnails(reader.files, scene.pages)
    names = {task: f"{_THUMBNAILS}/{task}.png" for task in made}
    return dot.source(scene, names), {names[task]: png for task, png in made.items()}


def _replace(path: Path, content: bytes) -> Path:
    # Not from `tempfile`, whose files only their owner can read.
    draft = path.with_name(f".drawing-{secrets.token_hex(6)}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        raise WavecrawlError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    return path
