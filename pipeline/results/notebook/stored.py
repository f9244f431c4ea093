"""This module shows a crawl folder in a notebook, as a summary or as a gallery of screenshots."""

from __future__ import annotations

import contextlib
import os
import re
from dataclasses import dataclass, field

import pyarrow.compute as pc

from pipeline.core.errors import InputError
from pipeline.core.keywords import in_keywords
from pipeline.results.analysis.status import details, status
from pipeline.results.drawing.thumbnails import UNREADABLE
from pipeline.results.notebook import markup
from pipeline.store.reader import FolderReader

_MAX_THUMBNAILS = 1000


@dataclass(frozen=True)
class Gallery:
    """Thumbnails that a notebook shows as a grid. Elsewhere, only the caption is printed."""

    caption: str
    thumbnails: list[str] = field(repr=False)

    def _repr_html_(self) -> str:
        return markup.box(markup.grid(self.thumbnails, 190), markup.line(self.caption))


def summary(reader: FolderReader) -> str:
    facts = status(reader)
    names = ("done", "failed", "waiting", "links", "screenshots")
    figures = {name: facts[name] for name in names}
    figures["waiting"] += facts["running"]
    figures |= {f"{name} records": count for name, count in facts["records"].items()}
    return markup.box(
        markup.heading(os.path.basename(str(reader.files)), facts["state"], str(reader.files)),
        markup.tiles({name: f"{count:,}" for name, count in figures.items()}),
        markup.line(in_keywords(f"Incomplete: {facts['shortfall']}")) if facts["shortfall"] else "",
        *(markup.line(f"{name}: {in_keywords(text)}") for name, text in details(facts) if text),
    )


def gallery(reader: FolderReader, pattern: str, limit: int) -> Gallery:
    if not isinstance(limit, int) or not 0 < limit <= _MAX_THUMBNAILS:
        raise InputError(f"limit must be from 1 to {_MAX_THUMBNAILS:,}, not {limit!r}")
    try:
        search = re.compile(pattern).search
    except (re.error, TypeError) as error:
        raise InputError(f"{pattern!r} is not a regular expression: {error}") from None
    renders = reader.table("renders", ["task", "url", "title", "screenshot"])
    renders = renders.filter(pc.field("screenshot").is_valid())
    renders = renders.join(reader.table("pages", ["task", "depth"]), "task")
    rows = renders.sort_by([("depth", "ascending"), ("url", "ascending")]).to_pylist()
    rows = [row for row in rows if search(row["url"])]
    thumbnails = []
    for row in rows[:limit]:
        with contextlib.suppress(*UNREADABLE):
            png = reader.files.read(row["screenshot"])
            thumbnails.append(markup.thumbnail(png, row["url"], row["title"]))
    if not renders.num_rows:
        return Gallery("No screenshot yet. With render='auto', most are taken at the end.", [])
    return Gallery(f"{len(thumbnails):,} of {len(rows):,} screenshots", thumbnails)
