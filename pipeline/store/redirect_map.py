"""Keep the table of --redirect-map in the crawl folder, so that every audit can check it."""

from __future__ import annotations

import json
from collections.abc import Sequence

from pipeline.store import layout
from pipeline.store.files import Files


def write(files: Files, pairs: Sequence[tuple[str, str]]) -> None:
    files.put(layout.REDIRECT_MAP, json.dumps(pairs).encode())


def read(files: Files) -> list[tuple[str, str]] | None:
    """Return each old URL with its new one, or None if the crawl was given no map."""
    if not files.exists(layout.REDIRECT_MAP):
        return None
    return [(old, new) for old, new in json.loads(files.read(layout.REDIRECT_MAP))]
