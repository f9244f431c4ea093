"""A crawl's link graph: as networkx sees it, and as a picture."""

from __future__ import annotations

import functools
import numbers
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.drawing import TOP
from pipeline.errors import InputError

if TYPE_CHECKING:
    import networkx as nx

    from pipeline.folder import Crawl

__all__ = ["draw", "to_networkx", "value_network"]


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


def value_network(folder: str | os.PathLike[str]) -> nx.DiGraph[str]:
    """Return what `rake` has written as a directed graph, which `draw` takes too.

    Parameters
    ----------
    folder : str or path
        The ``--out`` of `rake`. Of a history, the latest run is read.

    Returns
    -------
    networkx.DiGraph
        Nodes are ids, with a ``label``, their text fields and a ``kind`` of "package",
        "repository" or "owner"; the first two say if they are ``blessed``. An edge's ``kind`` is
        "depends on" or "owned by". A notebook shows the graph as a picture.

    Examples
    --------
    >>> network = pipeline.graph.value_network("out")
    >>> leaning = {node: len(networkx.ancestors(network, node)) for node in network}
    """
    from pipeline.drawing import ecosystem

    network = ecosystem.read(folder)
    vars(network)["_repr_png_"] = functools.partial(_picture, network, TOP)
    return network


def draw(
    crawl: Crawl | nx.DiGraph[str], path: str | os.PathLike[str] | None = None, *, top: int = TOP
) -> list[str]:
    """Draw a crawl, with each page as its screenshot and each link as an edge.

    Parameters
    ----------
    crawl : Crawl or networkx.DiGraph
        From `pipeline.crawl` or `pipeline.open`; or from `value_network`, which needs a `path`.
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
    from pipeline.folder import Crawl

    if isinstance(top, bool) or not isinstance(top, numbers.Integral) or top < 1:
        raise InputError(f"top must be a whole number, 1 or more, not {top!r}")
    if not isinstance(crawl, Crawl):
        from pipeline.drawing import ecosystem

        if path is None or not hasattr(crawl, "out_edges"):
            raise InputError("draw takes a crawl, or a value network and the file to draw it in")
        written = _Written(
            output.source_to_file(ecosystem.source(crawl, top), Path(os.path.expanduser(path)))
        )
    elif path is None:
        written = _Written(output.draw_in_folder(crawl._reader, top))
    else:
        written = _Written(output.draw_to_file(crawl._reader, top, Path(os.path.expanduser(path))))
    written._repr_png_ = functools.partial(
        _picture, crawl.path if isinstance(crawl, Crawl) else crawl, top
    )
    return written


class _Written(list[str]):
    _repr_png_: Callable[[], bytes]


def _picture(subject: str | nx.DiGraph[str], top: int) -> bytes:
    """`subject` is a crawl's folder, or a value network."""
    from pipeline.drawing import ecosystem, output, painting
    from pipeline.folder import Crawl

    if isinstance(subject, str):
        return output.preview(Crawl(subject)._reader, top)
    return painting.paint(ecosystem.source(subject, top), {}, "png")
