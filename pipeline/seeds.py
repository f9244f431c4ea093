"""Start URLs as people type them, and files of them as people save them."""

from __future__ import annotations

import base64
import csv
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote_to_bytes

import can_ada

from pipeline import limits, urls
from pipeline.errors import InputError
from pipeline.seedfiles.columns import Entry

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+(?:[/?#]|$))", re.IGNORECASE)
_LOOKS_LIKE_URL = re.compile(
    r"[a-z]+:/|(?:localhost|[\w-]+(?:\.[\w-]+)+\.?|[\w-]+(?=:\d)|\[[\da-f:]+\])(?::\d+)?(?:[/?#]|$)",
    re.IGNORECASE,
)
_MOST_BYTES = 1 << 30
_ZIP_SIGNATURE = b"PK\x03\x04"


@dataclass(frozen=True)
class Seed:
    url: str
    authorization: str | None = field(default=None, repr=False)  # from user:password@


def parse_seed(text: str) -> Seed:
    """Raises InputError, which never repeats a password."""
    typed = text.strip() if isinstance(text, str) else repr(text)
    shown = repr(re.sub(r"[^/]*@", "", typed)[:100])
    full = typed if _SCHEME.match(typed) else f"https://{typed.removeprefix('//')}"
    if not full.lower().startswith(("http:", "https:")):
        raise InputError(f"{shown} is not a web address; it must begin with http:// or https://")
    url = None if typed[:1] in "./" and typed[:2] != "//" else urls.absolute(full)
    if url is None or not re.fullmatch(r"[\w.:\[\]-]+", urls.host_of(url)):
        raise InputError(f"{shown} is not a valid URL; write it like https://example.org/")
    if len(url) > limits.URL_LENGTH:
        raise InputError(
            f"{shown} is longer than {limits.URL_LENGTH} characters, the limit for a URL"
        )
    parts = can_ada.parse(full)
    if not (parts.username or parts.password):
        return Seed(url)
    pair = unquote_to_bytes(f"{parts.username}:{parts.password}")
    return Seed(url, f"Basic {base64.b64encode(pair).decode()}")


def read_seeds(path: str) -> list[Seed]:
    """Return the seeds in a list, a table or a workbook, or raise InputError with the place."""
    try:
        seeds = [_seed(entry) for entry in _entries(path)]
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    if not seeds:
        raise InputError(
            f"{path} has no URL; write one on each line, or in a column of a CSV or .xlsx file"
        )
    return seeds


def _entries(path: str) -> list[Entry]:
    try:
        if Path(path).stat().st_size > _MOST_BYTES:
            raise InputError("it is larger than 1 GiB, the limit for a file of seeds")
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    # These are imported late, since their libraries would slow the start of every command.
    if data.startswith(_ZIP_SIGNATURE):
        from pipeline.seedfiles.workbook import read_workbook

        return read_workbook(data)
    from pipeline.seedfiles.text import read_text

    return read_text(data, path)


def _seed(entry: Entry) -> Seed:
    try:
        if not _LOOKS_LIKE_URL.match(entry.text):
            raise InputError(f"{entry.text.rpartition('@')[2][:100]!r} is not a URL")
        return parse_seed(entry.text)
    except InputError as error:
        raise InputError(f"{entry.place}: {error}") from None
