"""Read a file of start URLs, in any of the shapes in which people save one."""

from __future__ import annotations

import csv
import dataclasses
import re
from pathlib import Path

from pipeline.core.errors import InputError
from pipeline.core.seeds import Seed, parse_seed
from pipeline.run.seedfiles.columns import Entry

_LOOKS_LIKE_URL = re.compile(
    r"[a-z]+:/|(?:localhost|[\w-]+(?:\.[\w-]+)+\.?|[\w-]+(?=:\d)|\[[\da-f:]+\])(?::\d+)?(?:[/?#]|$)",
    re.IGNORECASE,
)
_SECRET = re.compile(r"pass(?:word|wort|wd)|(?<![a-z])(?:secret|token|api.?key)(?![a-z])", re.I)
_MAX_BYTES = 1 << 30
_MAX_ROW_LENGTH = 150_000
ZIP_SIGNATURE = b"PK\x03\x04"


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


def read_bytes(path: str) -> bytes:
    try:
        if Path(path).stat().st_size > _MAX_BYTES:
            raise InputError("it is larger than 1 GiB, the limit for a file of URLs")
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None


def _entries(path: str) -> list[Entry]:
    data = read_bytes(path)
    # These are imported late, since their libraries would slow the start of every command.
    if data.startswith(ZIP_SIGNATURE):
        from pipeline.run.seedfiles.workbook import read_workbook

        return read_workbook(data)
    from pipeline.run.seedfiles.text import read_text

    return read_text(data, path)


def _seed(entry: Entry) -> Seed:
    """Return the seed of an entry. A column of secrets is left out, since the others are stored."""
    others = {name: cell for name, cell in (entry.others or {}).items() if not _SECRET.search(name)}
    try:
        if not _LOOKS_LIKE_URL.match(entry.text):
            raise InputError(f"{entry.text.rpartition('@')[2][:100]!r} is not a URL")
        seed = parse_seed(entry.text)
        if sum(len(cell or "") for cell in others.values()) > _MAX_ROW_LENGTH:
            raise InputError(f"the row is longer than {_MAX_ROW_LENGTH:,} characters, the limit")
        return dataclasses.replace(seed, data=others or None)
    except InputError as error:
        raise InputError(f"{entry.place}: {error}") from None
