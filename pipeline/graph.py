"""A crawl's link graph: as networkx sees it, and as a picture."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.drawing import TOP

if TYPE_CHECKING:
    import networkx as nx

    from pipeline.folder import Crawl

__all__ = ["draw", "to_networkx"]


def to_networkx(crawl: Crawl) -> nx.DiGraph[str]:
    """Return every page, link and redirect of a crawl as a directed graph.

    Parameters
    ----------
    crawl : Crawl
        From `pipeline.crawl` or `pipeline.open`.

    Returns
    -------
    networkx.DiGraph
        Nodes are URLs. One with a row in `pages` has ``fetched=True``, that row's fields and its
        ``screenshot``; any other has only ``fetched=False``. An edge has ``kind="link"`` with
        ``text``, ``nofollow`` and ``found_in``, or ``kind="redirect"``. Null fields are left out
        and times are ISO 8601 strings, so `networkx.write_graphml` takes the graph as it is.
        A notebook shows it as the crawl's picture.

    Examples
    --------
    >>> graph = pipeline.graph.to_networkx(pipeline.open("out"))
    >>> missing = [url for url, status in graph.nodes(data="status") if status == 404]
    >>> to_fix = {url: list(graph.predecessors(url)) for url in missing}
    """
    from pipeline.drawing.network import read_network

    graph = read_network(crawl._reader)
    # Of this one object, since a copy or a subgraph may be of other pages.
    vars(graph)["_repr_png_"] = functools.partial(_picture, crawl.path, TOP)
    return graph


def draw(crawl: Crawl, path: str | os.PathLike[str] | None = None, *, top: int = TOP) -> list[str]:
    """Draw a crawl, with each page as its screenshot and each link as an edge.

    Parameters
    ----------
    crawl : Crawl
        From `pipeline.crawl` or `pipeline.open`.
    path : str or path, optional
        The one file to write, ending in ``.pdf``, ``.svg``, ``.png`` or ``.dot``. By default
        ``graph.dot`` (with ``thumbnails/``), ``graph.pdf`` and ``graph.svg`` in the crawl folder.
    top : int, default 100
        The most pages to draw: the seeds if they fit, then those with the highest PageRank.

    Returns
    -------
    list of str
        The paths or URLs of the pictures that were written. A notebook shows the picture.

    Raises
    ------
    InputError
        If `path` or `top` is unusable.
    WavecrawlError
        If GraphViz is missing, fails or takes too long, or a file cannot be written.

    Examples
    --------
    >>> written = pipeline.graph.draw(pipeline.open("out"), "site.pdf", top=40)
    """
    from pipeline.drawing import output

    if path is None:
        written = _Written(output.draw_in_folder(crawl._reader, top))
    else:
        written = _Written(output.draw_to_file(crawl._reader, top, Path(os.path.expanduser(path))))
    written._repr_png_ = functools.partial(_picture, crawl.path, top)
    return written


class _Written(list[str]):
    _repr_png_: Callable[[], bytes]


def _picture(folder: str, top: int) -> bytes:
    from pipeline.drawing import output
    from pipeline.folder import Crawl

    return output.preview(Crawl(folder)._reader, top)
