"""Small copies of the screenshots."""

from __future__ import annotations

import io

from PIL import Image

#: A lost or damaged screenshot is no reason to go without the others.
UNREADABLE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)


def shrink(png: bytes, width: int) -> Image.Image:
    """The top of the screenshot at 4:3. One that is too short is filled up with white."""
    with Image.open(io.BytesIO(png), formats=["PNG"]) as whole:
        top = Image.new("RGB", (whole.width, max(1, whole.width * 3 // 4)), "white")
        top.paste(whole)
    return top.resize((width, width * 3 // 4), Image.Resampling.HAMMING)


def thumbnail(png: bytes, width: int) -> bytes:
    shrink(png, width).save(sink := io.BytesIO(), "PNG", compress_level=3)
    return sink.getvalue()
