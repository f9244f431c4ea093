"""These are the functions that `pipeline` exports for a stored crawl.

Each takes a `Crawl` or a folder, and imports what it needs only when it is called.
"""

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
    """Make every registered check on a crawl or its folder. Nothing is fetched.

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
    """Write a crawl in another format, and return how many items were written.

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

    reader = _reader(crawl)
    if file is None:
        html = page(Map.of(reader, takes_screenshots=screenshots))
        return output.put(reader.files, layout.REPORT, html)
    path = Path(os.path.expanduser(file))
    output.kind_of(path, ("html",))  # raises for a bad name, before the work is done
    return output.to_file(path, page(Map.of(reader, takes_screenshots=screenshots), path.parent))


def _reader(crawl: Crawl | Place) -> FolderReader:
    return (crawl if isinstance(crawl, Crawl) else Crawl(crawl)).reader
