"""Measure how much two screenshots of a page differ."""

from __future__ import annotations

import contextlib
import io

import numpy as np
import numpy.typing as npt
from PIL import Image

from pipeline.store.files import Files

#: Screenshots are compared at this size. A pixel differs if one of its channels does by more than
#: the tolerance, of 255, and a look has changed if at least that share of its pixels differ.
_COMPARED_SIZE = (256, 192)
_SHADE_TOLERANCE = 12
MIN_PIXEL_SHARE = 0.005


def difference(old: Files, new: Files, old_name: str, new_name: str) -> float:
    """Return the share of pixels in which two screenshots differ, or 0 if one is unreadable."""
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        old_png, new_png = old.read(old_name), new.read(new_name)
        if old_png != new_png:
            distance = np.abs(_small(old_png) - _small(new_png)).max(axis=2)
            return float((distance > _SHADE_TOLERANCE).mean())
    return 0.0


def _small(png: bytes) -> npt.NDArray[np.int16]:
    with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
        return np.asarray(
            image.convert("RGB").resize(_COMPARED_SIZE, Image.Resampling.BOX), np.int16
        )
