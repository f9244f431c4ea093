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
#: A lost or damaged screenshot is no reason to go without the others.
UNREADABLE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)


def make_thumbnails(files: Files, pages: Sequence[Page]) -> dict[int, bytes]:
    """A PNG for each task whose screenshot can be read."""
    lone_seed = sum(page.is_seed for page in pages) == 1

    def make(page: Page) -> bytes | None:
        if page.screenshot is None:
            return None
        width = _SEED_WIDTH if lone_seed and page.is_seed else _WIDTH
        try:
            small = shrink(files.read(page.screenshot), width)
        except UNREADABLE:
            return None
        small.save(sink := io.BytesIO(), "PNG", compress_level=3)
        return sink.getvalue()

    # Pillow releases the GIL while it decodes, scales and encodes.
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        made = zip(pages, pool.map(make, pages), strict=True)
        return {page.task: png for page, png in made if png is not None}


def shrink(png: bytes, width: int) -> Image.Image:
    """The top of the screenshot at 4:3. One that is too short is filled up with white."""
    with Image.open(io.BytesIO(png), formats=["PNG"]) as whole:
        top = Image.new("RGB", (whole.width, max(1, whole.width * 3 // 4)), "white")
        top.paste(whole)
    return top.resize((width, width * 3 // 4), Image.Resampling.HAMMING)
