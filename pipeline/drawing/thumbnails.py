"""Small copies of the screenshots."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from PIL import Image

from pipeline.drawing.scene import Page
from pipeline.store.files import Files

_WIDTH, _SEED_WIDTH = 384, 768  # pixels; a lone seed is drawn larger than the rest


def make_thumbnails(files: Files, pages: Sequence[Page]) -> dict[int, bytes]:
    """A PNG for each task whose screenshot can be read."""
    lone_seed = sum(page.is_seed for page in pages) == 1

    def make(page: Page) -> bytes | None:
        if page.screenshot is None:
            return None
        width = _SEED_WIDTH if lone_seed and page.is_seed else _WIDTH
        try:
            return _shrink(files.read(page.screenshot), width)
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            return None  # a lost or damaged screenshot is no reason to go without the picture

    # Pillow releases the GIL while it decodes, scales and encodes.
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        made = zip(pages, pool.map(make, pages), strict=True)
        return {page.task: png for page, png in made if png is not None}


def _shrink(png: bytes, width: int) -> bytes:
    """The top of the screenshot at 4:3. One that is too short is filled up with white."""
    with Image.open(io.BytesIO(png), formats=["PNG"]) as whole:
        top = Image.new("RGB", (whole.width, max(1, whole.width * 3 // 4)), "white")
        top.paste(whole)
    sink = io.BytesIO()
    small = top.resize((width, width * 3 // 4), Image.Resampling.HAMMING)
    small.save(sink, "PNG", compress_level=3)
    return sink.getvalue()
