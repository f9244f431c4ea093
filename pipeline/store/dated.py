"""Keep a *history*: a folder of dated crawl folders, with an index of those that have ended."""

from __future__ import annotations

import contextlib
import json
import re
from datetime import UTC, datetime

from pipeline.core.errors import InputError
from pipeline.store import layout
from pipeline.store.files import Files
from pipeline.store.locations import files_at

INDEX = "index.json"
_DATED = re.compile(r"\d{4}-\d\d-\d\dT\d{6}_\d{3}Z")


def latest(place: str) -> str:
    """Return the newest ended crawl of a history, or `place` itself if there is none."""
    files = files_at(place)
    try:
        names = files.names()
    except OSError:
        return place  # opening it gives the reason
    ended = _ended(files) if INDEX in names and layout.MARKER not in names else None
    return files.locate(ended[-1]) if ended else place


def last_two(place: str) -> list[str]:
    """Return the two newest ended crawls of a history, the older first."""
    files = files_at(place)
    ended = _ended(files) if files.exists(INDEX) and not files.exists(layout.MARKER) else None
    if ended is None:
        raise InputError(f"{files} is no history of ended crawls; name an old and a new crawl")
    if len(ended) < 2:
        raise InputError(f"{files} has only one ended crawl, so there is nothing to compare")
    return [files.locate(name) for name in ended[-2:]]


def newest(place: str) -> str:
    """Return the newest crawl of a history, ended or not, or `place` itself if there is none."""
    with contextlib.suppress(OSError):
        names = files_at(place).names()
        crawls = [name for name in names if _DATED.fullmatch(name)]
        if crawls and layout.MARKER not in names:
            return f"{place}/{max(crawls)}"
    return place


def current(place: str, *, even_ended: bool = False) -> str:
    """Return the crawl of a history that has not ended, or else the place for a new one."""
    files = files_at(place)
    try:
        names = [name for name in files.names() if not name.startswith(".")]
    except OSError as error:
        raise InputError(f"{files} cannot hold a history: {error.strerror}") from None
    ended = _ended(files) if INDEX in names else []
    if ended is None or (INDEX not in names and not all(map(_DATED.fullmatch, names))):
        raise InputError(f"{files} is not a history of crawls; give --out a new or empty folder")
    newest = max(filter(_DATED.fullmatch, names), default=None)
    if newest is None or (newest in ended and not even_ended):
        now = datetime.now(UTC)
        newest = f"{now:%Y-%m-%dT%H%M%S}_{now.microsecond // 1000:03d}Z"
    return f"{place.rstrip('/')}/{newest}"


def is_concluded(crawl: str) -> bool:
    """Say whether a crawl is one of a history's ended ones, which no run resumes."""
    place, _, name = crawl.rpartition("/")
    return bool(_DATED.fullmatch(name)) and name in (_ended(files_at(place)) or ())


def conclude(crawl: str) -> None:
    """Enter this crawl in the index beside it."""
    place, _, name = crawl.rpartition("/")
    files = files_at(place)
    earlier = _ended(files) if files.exists(INDEX) else None
    ended = sorted({*(earlier or []), name})
    files.put(INDEX, json.dumps({"history": ended, "latest": ended[-1]}, indent=2).encode() + b"\n")


def _ended(files: Files) -> list[str] | None:
    """Return the crawls that the index lists, or None if another program has written it."""
    try:
        ended = json.loads(files.read(INDEX))["history"]
        return list(ended) if all(map(_DATED.fullmatch, ended)) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None
