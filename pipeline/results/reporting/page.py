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

from pipeline.core.errors import WavecrawlError
from pipeline.results.analysis.audit import audit
from pipeline.results.analysis.checks.site import Site
from pipeline.results.analysis.facts import facts_of
from pipeline.results.analysis.status import details, status
from pipeline.results.drawing.picture import Map
from pipeline.results.reporting import tables
from pipeline.results.reporting.link_graph import LinkGraph

#: These become one script, in this order. The last one starts the report.
_SCRIPTS = (
    *("elements", "crawl", "sections", "addresses", "csv", "table", "findings"),
    *("viewport", "keyboard", "expansion", "map", "details", "printing", "report"),
)


def page(drawn: Map, home: Path | None = None, *, reads_bodies: bool = True) -> bytes:
    """Return the report's HTML. `home` is the folder that it will lie in, if not the crawl's."""
    data = json.dumps(_data(drawn, home, reads_bodies=reads_bodies), separators=(",", ":"))
    packed = base64.b64encode(gzip.compress(data.encode(), 3, mtime=0)).decode()
    script = "\n".join(['"use strict";', *(_read(f"{name}.js") for name in _SCRIPTS)])
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    parts = {"HASH": digest, "STYLE": _read("report.css"), "SCRIPT": script, "DATA": packed}
    html = _read("report.html")
    for name, part in parts.items():
        html = html.replace(f"@{name}@", part)
    return html.encode()


def _data(drawn: Map, home: Path | None, *, reads_bodies: bool) -> dict[str, Any]:
    """Return all that the report's script shows."""
    reader, web = drawn.reader, drawn.web
    summary = status(reader)
    site = Site(reader, web, reads_bodies=reads_bodies)
    findings = audit(site)
    notes = [f"{name}: {text}." for name, text in details(summary) if text] + findings.notes
    graph = LinkGraph(drawn, notes)
    is_running = summary["state"] == "running"
    return {
        "name": os.path.basename(str(reader.files)),
        "home": web.pages["url"][web.seeds[0]].as_py() if len(web.seeds) else None,
        "state": str(reader.state().outcome) if is_running else summary["state"],
        "updated": summary["updated"],
        # Pages and links are counted as on the map, and not as the rows that the crawl stored.
        "totals": {
            "pages": len(web),
            "links": len(web.source),
            "broken": int(web.is_broken.sum()),
            "redirects": graph.redirect_count,
            "waiting": summary["waiting"],
        },
        "folder": _relative(reader.files.local_path(""), home),
        "map": _svg(drawn, notes),
        **graph.as_json(),
        # The script has each page's URL and title already.
        "facts": tables.columns_of(facts_of(site).iloc[graph.rows], without=("url", "title")),
        "checks": [tables.check(findings, name) for name in findings],
        "notes": notes,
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
