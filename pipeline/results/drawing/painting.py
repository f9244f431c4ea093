"""This module runs GraphViz to turn DOT source into PDF, SVG or PNG."""

from __future__ import annotations

import base64
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from pipeline.core.errors import WavecrawlError

DEADLINE = 120.0  # seconds for one format

# `size` is in inches and only ever shrinks a picture. PDF viewers stop at 200.
_OPTIONS = {"png": ["-Gdpi=100", "-Gsize=32,32"], "pdf": ["-Gsize=199,199"]}
_BARE_AMPERSAND = re.compile(rb"&(?!#?\w+;)")  # GraphViz 2.43 leaves these in an SVG's links
_IMAGE = re.compile(rb'(<image [^>]*?href=")([^"]*)')


def paint(source: str, images: Mapping[str, bytes], kind: str) -> bytes:
    """Return the painted file. `images` holds the files that the source names, by their paths."""
    program = shutil.which("dot")
    if program is None:
        raise WavecrawlError(
            "GraphViz is needed for the picture and `dot` is not on PATH; install it with "
            "`apt install graphviz`, `brew install graphviz` or `conda install graphviz`"
        )
    try:
        with tempfile.TemporaryDirectory(prefix="wavecrawl-draw-") as scratch:
            for name, png in images.items():
                Path(scratch, name).parent.mkdir(exist_ok=True)
                Path(scratch, name).write_bytes(png)
            done = subprocess.run(
                [Path(program).absolute(), f"-T{kind}", *_OPTIONS.get(kind, [])],
                input=source.encode(),
                capture_output=True,
                cwd=scratch,
                timeout=DEADLINE,
                check=False,
            )
    except subprocess.TimeoutExpired:
        raise WavecrawlError(
            f"GraphViz did not finish within {DEADLINE:g} s; draw fewer pages with --top"
        ) from None
    except OSError as error:
        raise WavecrawlError(f"cannot run GraphViz ({program}): {error.strerror}") from None
    if done.returncode or not done.stdout:
        message = " ".join(done.stderr.decode(errors="replace").split())[-300:]
        cause = message or f"status {done.returncode}"
        raise WavecrawlError(
            f"GraphViz could not make the {kind.upper()} ({cause}); "
            "check that it is installed with its Cairo and neato plug-ins"
        )
    if kind == "svg":
        return _embed(_BARE_AMPERSAND.sub(b"&amp;", done.stdout), images)
    return done.stdout


def _embed(svg: bytes, images: Mapping[str, bytes]) -> bytes:
    """Put the images into the SVG, so that it needs no file beside it."""

    def inline(found: re.Match[bytes]) -> bytes:
        return found[1] + b"data:image/png;base64," + base64.b64encode(images[found[2].decode()])

    return _IMAGE.sub(inline, svg)
