"""Name the files of a crawl folder, and tell such a folder from any other."""

from __future__ import annotations

import json
import re

from pipeline.core import events, schemas
from pipeline.core.errors import InputError
from pipeline.store.files import Files

#: A new column or table needs no new format, since an older folder reads it as null or empty.
FORMAT = 2

MARKER = "crawl.json"
LOG = "crawl.log"
SCREENSHOTS = "screenshots"
MEDIA = "media"
RECORDS = "records"
THUMBNAILS = "thumbnails"
REPORT = "report.html"
PICTURES = ("graph.dot", "graph.pdf", "graph.svg", REPORT, THUMBNAILS)
PRIVATE = ".wavecrawl"
JOURNAL = f"{PRIVATE}/journal.json"
STAGED = f"{PRIVATE}/staged"  # the files of a commit, until they are published
LOCK = f"{PRIVATE}/lock"
SCRATCH = f"{PRIVATE}/partial"  # see `Files.scratch_folder`
SNAPSHOT = f"{PRIVATE}/frontier.snapshot"
REDIRECT_MAP = f"{PRIVATE}/redirect-map.json"
SEED_TABLE = f"{PRIVATE}/seeds.parquet"
WIPING = f"{PRIVATE}/wiping"  # exists while --restart deletes the earlier crawl

#: Every table. They are published in this order, so a reader never meets an id before its task.
SCHEMAS = {
    "tasks": events.TASKS,
    "events": events.EVENTS,
    **schemas.PUBLIC,
    "records": schemas.RECORDS,
}
_PART_NAME = re.compile(r"part-([0-9]+)\.parquet")


def folder_of(table: str) -> str:
    return table if table in schemas.PUBLIC else f"{PRIVATE}/{table}"


def part_name(table: str, number: int) -> str:
    return f"{folder_of(table)}/part-{number:08d}.parquet"


def part_numbers(files: Files, table: str) -> list[int]:
    """Return the numbers of a table's parts, in ascending order."""
    matches = map(_PART_NAME.fullmatch, files.names(folder_of(table)))
    return [int(match[1]) for match in matches if match]


def check(files: Files, *, may_be_new: bool) -> int | None:
    """Return the format of a crawl folder, or None if the folder may become one.

    Raises InputError for any other folder, and for a format that this release does not know.
    """
    try:
        names = files.names()
        marker = files.read(MARKER) if MARKER in names else None
    except OSError as error:
        raise InputError(f"{files} cannot be a crawl folder: {error.strerror}") from None
    if marker is None and may_be_new and all(name.startswith(".") for name in names):
        return None
    try:
        version = int(json.loads(marker or b"")["wavecrawl_format"])
    except (ValueError, KeyError, TypeError):
        remedy = "give --out a new or empty folder" if may_be_new else "name the --out of a run"
        raise InputError(f"{files} is not a crawl folder; {remedy}") from None
    if version > FORMAT:
        raise InputError(
            f"{files} has format {version} and this release reads up to {FORMAT}; upgrade Wavecrawl"
        )
    return version
