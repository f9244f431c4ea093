"""These are the functions that `pipeline` exports for a stored crawl.

Each takes a `Crawl` or a folder, and imports what it needs only when it is called.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.core.keywords import public
from pipeline.core.settings import flag_of, parse_values
from pipeline.results.crawl import Crawl
from pipeline.store import dated, layout
from pipeline.store.reader import FolderReader

if TYPE_CHECKING:
    from distributed import Client

    from pipeline.results.analysis.findings import Findings

Place = str | os.PathLike[str]


@public
def audit(crawl: Crawl | Place, client: Client | None = None) -> Findings:
    """Make every registered check on a crawl or its folder. Nothing is fetched.

    With a `client`, its workers parse the pages. They need not see the folder.

    Returns
    -------
    Findings
        A DataFrame for each check that could be made, and `notes` on the others.

    Examples
    --------
    >>> to_fix = pipeline.audit("out")["broken"].groupby("source").size()  # doctest: +SKIP
    """
    from pipeline.results.analysis import audit
    from pipeline.results.analysis.checks.site import Site
    from pipeline.results.analysis.content import Workers
    from pipeline.results.analysis.web import read_web

    reader = _reader(crawl)
    return audit.audit(
        Site(reader, read_web(reader), workers=Workers.of(client) if client else None)
    )


@public
def diff(
    old: Crawl | Place,
    new: Crawl | Place | None = None,
    *,
    ignore_urls: str | Sequence[str] = (),
    ignore_texts: str | Sequence[str] = (),
    ignore_elements: str | Sequence[str] = (),
    map: Place | None = None,
    report: Place | None = None,
    screenshots: bool = True,
) -> Findings:
    """Compare two crawls or, given one history folder, its last two.

    Parameters
    ----------
    ignore_urls, ignore_texts
        Regular expressions for the URLs and the text to leave out.
    ignore_elements
        CSS selectors or XPaths for the parts of each page to leave out.
    map, report
        Also draw the map with the changes marked, or write all as one HTML page.
    screenshots
        As for `graph.draw`.

    Examples
    --------
    >>> pipeline.diff("monday", "friday")["gone_pages"]  # doctest: +SKIP
    """
    from pipeline.results.analysis.diff import Comparison, Ignored
    from pipeline.results.drawing import output
    from pipeline.results.drawing.picture import Map
    from pipeline.results.reporting import comparison

    map_path, report_path = (
        Path(os.path.expanduser(each)) if each else None for each in (map, report)
    )
    kind = map_path and output.kind_of(map_path)
    if report_path:
        output.kind_of(report_path, ("html",))
    if new is None:
        old, new = dated.last_two(old.path if isinstance(old, Crawl) else os.path.expanduser(old))
    rules = (ignore_urls, ignore_texts, ignore_elements)
    ignored = Ignored(*([each] if isinstance(each, str) else each for each in rules))
    changes = Comparison(_reader(old), _reader(new), ignored)
    if map_path or report_path:
        drawn = Map.of(changes.readers[1], changes=changes, takes_screenshots=screenshots)
        if map_path:
            output.to_file(map_path, drawn.standalone(str(kind)))
        if report_path:
            output.to_file(report_path, comparison.page(changes, drawn))
    return changes.findings()


@public
def export(
    crawl: Crawl | Place,
    format: str,
    file: Place,
    *,
    table: str | None = None,
    extract: Mapping[str, str] | Sequence[str] = (),
    raw: bool = False,
    since: Crawl | Place | None = None,
    client: Client | None = None,
) -> int:
    """Write a crawl in another format, and return how many items were written.

    Parameters
    ----------
    format
        "csv", "jsonl", "text", "markdown", "xlsx", "junit", "sitemap", "graphml", "gexf", "warc",
        "wacz" or "rendler".
    file
        Compressed if it ends in ``.gz``; "-" is standard output. For markdown, a folder.
    table
        For csv and jsonl: "pages" (the default), another table, "seeds", "facts", "anchors", the
        name of a check, or "records/NAME".
    extract
        The selectors of further columns of the page facts, by name.
    raw
        For csv that no spreadsheet will open: put no ``'`` before text that looks like a formula.
    since
        For text and markdown: write only what has changed or gone since this crawl.
    client
        For text and markdown: as for `Crawl.map`.
    """
    from pipeline.results.exporting import writing

    columns = parse_values({"extract": extract}, flag_of)["extract"]
    options = writing.Options(
        table, columns, raw, None if since is None else _reader(since), client
    )
    return writing.export(_reader(crawl), format, os.fspath(file), options)


@public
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
