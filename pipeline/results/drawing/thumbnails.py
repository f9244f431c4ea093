"""This module makes small copies of screenshots, for cards and for notebooks."""

from __future__ import annotations

import io

from PIL import Image

#: A lost or damaged screenshot raises one of these. Callers go on with the other screenshots.
UNREADABLE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)


def shrink(png: bytes, width: int) -> Image.Image:
    """Return the top of a screenshot at 4:3. One that is too short is padded with white."""
    with Image.open(io.BytesIO(png), formats=["PNG"]) as whole:
        top = Image.new("RGB", (whole.width, max(1, whole.width * 3 // 4)), "white")
        top.paste(whole)
    return top.resize((width, width * 3 // 4), Image.Resampling.HAMMING)


def thumbnail(png: bytes, width: int) -> bytes:
    sink = io.BytesIO()
    shrink(png, width).save(sink, "PNG", compress_level=3)
    return sink.getvalue()
