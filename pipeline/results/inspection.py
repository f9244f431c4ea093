"""The functions that `pipeline` exports for a stored crawl."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.results.crawl import Crawl
from pipeline.store import layout
from pipeline.store.reader import FolderReader

if TYPE_CHECKING:
    from pipeline.results.analysis.findings import Findings

Place = str | os.PathLike[str]


def audit(crawl: Crawl | Place) -> Findings:
    """Check a site, from its crawl or that one's folder. Nothing is fetched.

    Returns
    -------
    Findings
        A DataFrame for each check that could be made, and `notes` on the others.

    Examples
    --------
    >>> to_fix = pipeline.audit("out")["broken"].groupby("source").size()  # doctest: +SKIP
    """
    from pipeline.results.analysis import audit

    return audit.audit(_reader(crawl))


def diff(old: Crawl | Place, new: Crawl | Place) -> Findings:
    """Compare two crawls. `graph.draw(new, since=old)` shows the changes on the map.

    Examples
    --------
    >>> pipeline.diff("monday", "friday")["gone_pages"]  # doctest: +SKIP
    """
    from pipeline.results.analysis.diff import Comparison

    return Comparison(_reader(old), _reader(new)).findings()


def export(crawl: Crawl | Place, format: str, file: Place, *, table: str | None = None) -> int:
    """Write a crawl in another format, and return how many items that took.

    Parameters
    ----------
    format
        "graphml", "gexf", "warc", "csv", "jsonl" or "rendler".
    file
        Compressed if it ends in ``.gz``; "-" is standard output.
    table
        For csv and jsonl: "pages" (the default), another table, or "records/NAME".
    """
    from pipeline.results.exporting import writing

    return writing.export(_reader(crawl), format, os.fspath(file), table)


def report(crawl: Crawl | Place, file: Place | None = None, *, screenshots: bool = True) -> str:
    """Write the map and the audit as one HTML page, by default ``report.html`` in the folder.

    `screenshots` is as for `graph.draw`. Returns the page's path or URL.
    """
    from pipeline.results.drawing import output
    from pipeline.results.drawing.picture import Map
    from pipeline.results.reporting.page import page

    reader, path = _reader(crawl), None if file is None else Path(os.path.expanduser(file))
    if path:
        output.kind_of(path, ("html",))
    html = page(Map.of(reader, takes_screenshots=screenshots), path and path.parent)
    return output.to_file(path, html) if path else output.put(reader.files, layout.REPORT, html)


def _reader(crawl: Crawl | Place) -> FolderReader:
    return (crawl if isinstance(crawl, Crawl) else Crawl(crawl)).reader
