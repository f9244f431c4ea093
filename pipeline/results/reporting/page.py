"""This module puts the report together from the files in `static/` and the crawl's data.

All that was crawled travels as compressed JSON and never as markup, so no site can put a script
into the report.
"""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
import os
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.errors import WavecrawlError
from pipeline.results.analysis.audit import audit
from pipeline.results.analysis.checks import CHECKS
from pipeline.results.analysis.checks.site import Site
from pipeline.results.analysis.findings import Findings
from pipeline.results.analysis.status import details, status
from pipeline.results.analysis.web import Rows, link_batches
from pipeline.results.drawing.picture import Map

#: A browser can hold this much with ease. Of a larger crawl, the best-ranked pages are kept.
_MAX_PAGES = 200_000
_MAX_LINKS = 5_000_000
_MAX_OUTSIDE_LINKS = 200_000
_MAX_ROWS = 1000  # of each check


def page(drawn: Map, home: Path | None = None, *, reads_bodies: bool = True) -> bytes:
    """Return the report's HTML. `home` is the folder that it will lie in, if not the crawl's."""
    reader = drawn.reader
    facts = status(reader)
    findings = audit(Site(reader, drawn.web, reads_bodies=reads_bodies))
    notes = [f"{name}: {text}." for name, text in details(facts) if text] + findings.notes
    rows = np.argsort(drawn.web.place)[:_MAX_PAGES]
    data = {
        "name": os.path.basename(str(reader.files)),
        "state": str(reader.state().outcome) if facts["state"] == "running" else facts["state"],
        "updated": facts["updated"],
        "figures": {
            name: facts[name] for name in ("done", "failed", "waiting", "links", "screenshots")
        },
        "folder": _relative(reader.files.local_path(""), home),
        "map": _svg(drawn, notes),
        "cards": _cards(drawn, rows),
        "pages": _pages(drawn, rows),
        "links": _links(drawn, rows, notes),
        "outside": _outside(drawn, rows, notes),
        "audit": [_check(findings, name) for name in findings],
        "notes": notes,
    }
    packed = gzip.compress(json.dumps(data, separators=(",", ":")).encode(), 4, mtime=0)
    script = "\n".join(map(_read, ("map.js", "report.js")))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    parts = {"HASH": digest, "STYLE": _read("report.css"), "SCRIPT": script}
    html = _read("report.html")
    for name, part in (parts | {"DATA": base64.b64encode(packed).decode()}).items():
        html = html.replace(f"@{name}@", part)
    return html.encode()


def _check(findings: Findings, name: str) -> dict[str, Any]:
    check = CHECKS[name]
    return {
        "name": name,
        "title": check.title,
        "severity": check.severity,
        "advice": check.advice,
        "count": len(findings[name]),
        "rows": findings.rows(name, _MAX_ROWS),
    }


def _read(name: str) -> str:
    return (resources.files("pipeline.results.reporting") / "static" / name).read_text("utf-8")


def _relative(folder: str | None, home: Path | None) -> str:
    """Return the URL that leads from the report to the crawl folder, for the screenshots."""
    return quote(os.path.relpath(folder, home.resolve())) + "/" if folder and home else ""


def _svg(drawn: Map, notes: list[str]) -> str | None:
    try:
        return drawn.picture.paint("svg").decode()
    except WavecrawlError as error:
        notes.append(f"There is no map: {error}.")
        return None


def _cards(drawn: Map, rows: Rows) -> list[dict[str, Any]]:
    """Return each card's page, parent and section. A page is known by its position in `rows`."""
    task_ids = drawn.web.pages["task"].to_numpy()[rows].tolist()
    numbers = {task_id: number for number, task_id in enumerate(task_ids)}
    return [
        {
            "page": numbers.get(node.page.task),
            "parent": parent,
            "section": node.section and (node.section.name or "other hosts"),
        }
        for node, parent in zip(drawn.scene.nodes, drawn.scene.parents, strict=True)
    ]


def _pages(drawn: Map, rows: Rows) -> dict[str, list[Any]]:
    """Return the pages as columns, with the best-ranked page first."""
    web = drawn.web
    names = ["url", "title", "status", "error", "depth", "screenshot"]
    columns: dict[str, list[Any]] = web.pages.select(names).take(rows).to_pydict()
    return columns | {"card": drawn.scene.card_of[rows].tolist()}


def _links(drawn: Map, rows: Rows, notes: list[str]) -> dict[str, str]:
    """Return how many links each page has, and their targets.

    A page's targets are in rising order, and each is given as its step from the one before it.
    """
    web = drawn.web
    source, target = web.place[web.source], web.place[web.target]
    codes = np.sort((source * _MAX_PAGES + target)[(source < _MAX_PAGES) & (target < _MAX_PAGES)])[
        :_MAX_LINKS
    ]
    if len(codes) < len(source) or len(rows) < len(web):
        notes.append(
            f"Search and clicks cover {len(rows):,} pages and {len(codes):,} links, by PageRank."
        )
    source, target = np.divmod(codes, _MAX_PAGES)
    steps = np.where(np.diff(source, prepend=-1) == 0, np.diff(target, prepend=0), target)
    return {"counts": _pack(np.bincount(source, minlength=len(rows))), "steps": _pack(steps)}


def _pack(numbers: Rows) -> str:
    """Encode 32-bit numbers for `unpackNumbers` in report.js.

    All the lowest bytes come first, then all the second bytes, and so on. The high bytes are
    mostly zero, and so compress to next to nothing.
    """
    planes = numbers.astype("<u4").view(np.uint8).reshape(-1, 4).T
    return base64.b64encode(gzip.compress(planes.tobytes(), 4, mtime=0)).decode()


def _outside(drawn: Map, rows: Rows, notes: list[str]) -> dict[str, list[Any]]:
    """Return the links to URLs that were not fetched, each as its page and its target."""
    web = drawn.web
    task_ids = web.pages["task"].take(rows)
    found = []
    size = 0
    for part in link_batches(drawn.reader):
        part = part.filter(web.find(part["target"]) < 0)
        pages = pc.index_in(part["task"], value_set=task_ids)
        found.append(pa.table({"page": pages, "url": part["target"]}).drop_null())
        size += len(found[-1])
        if size > _MAX_OUTSIDE_LINKS:
            notes.append(
                f"Of the links to URLs that were not fetched, clicks show {_MAX_OUTSIDE_LINKS:,}."
            )
            break
    if not found:
        return {"page": [], "url": []}
    columns: dict[str, list[Any]] = pa.concat_tables(found)[:_MAX_OUTSIDE_LINKS].to_pydict()
    return columns
