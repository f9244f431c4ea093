"""This public module gives a crawl's link graph to networkx, ranks its pages and draws it.

Each function imports what it needs when it is called, so importing the module is cheap.
"""

from __future__ import annotations

import functools
import numbers
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.core.errors import InputError
from pipeline.core.keywords import public
from pipeline.results.drawing import DEFAULT_TOP

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

    from pipeline.results.crawl import Crawl
    from pipeline.results.drawing.picture import Picture

__all__ = ["draw", "pagerank", "to_networkx", "value_network"]

_MAX_CARDS = 1000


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
    import networkx as nx

    from pipeline.results.analysis.network import Network

    network = Network(crawl.reader)
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(network.nodes())
    graph.add_edges_from(network.edges())
    # Notebooks look for this method. It is set on this one object and not on a subclass, because
    # a copy or a subgraph may hold other pages than the picture shows.
    vars(graph)["_repr_png_"] = functools.partial(_png, crawl.path)
    return graph


@public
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
    from pipeline.results.drawing import ecosystem

    network = ecosystem.read(folder)
    vars(network)["_repr_png_"] = functools.partial(_png, network)
    return network


def pagerank(crawl: Crawl) -> pd.DataFrame:
    """Return each page's ``url``, ``pagerank``, ``links_in`` and ``links_out``, the best first.

    The rank is computed on the stored columns, without networkx, over the links among fetched pages
    with a damping of 0.85. A link to a redirect counts for the page at which that ends.

    Examples
    --------
    >>> best = pipeline.graph.pagerank(pipeline.open("out")).head(10)
    """
    import numpy as np
    import pyarrow as pa

    from pipeline.results.analysis.web import read_web

    web = read_web(crawl.reader)
    ends = {"links_in": web.target, "links_out": web.source}
    counts = {name: np.bincount(rows, minlength=len(web)) for name, rows in ends.items()}
    table = pa.table({"url": web.pages["url"], "pagerank": web.rank, **counts})
    return table.take(np.argsort(web.place)).to_pandas()


@public
def draw(
    crawl: Crawl | nx.DiGraph[str],
    path: str | os.PathLike[str] | None = None,
    *,
    top: int | None = None,
    focus: str | None = None,
    since: Crawl | None = None,
    screenshots: bool = True,
) -> list[str]:
    """Draw a crawl, with each page or section as its screenshot and links as edges.

    Parameters
    ----------
    crawl : Crawl or networkx.DiGraph
        From `pipeline.crawl` or `pipeline.open`; or from `value_network`.
    path : str or path, optional
        The one file to write, ending in ``.pdf``, ``.svg``, ``.png`` or ``.dot``. By default
        ``graph.dot`` (with ``thumbnails/``), ``graph.pdf`` and ``graph.svg`` in the crawl folder;
        with `focus`, ``focus.svg``, and with `since`, ``diff.svg``.
    top : int, optional
        The maximum number of cards, up to 1,000. A crawl with more pages is folded into sections.
        By default up to 100 pages are drawn one by one, and more are folded into 48 cards.
    focus : str, optional
        Draw the page with this URL, and those that it links to or is linked from.
    since : Crawl, optional
        Mark what is new, gone or changed since this earlier crawl.
    screenshots : bool, default True
        Take the screenshots that are lacking, if Chromium, the bodies and the site are at hand.

    Returns
    -------
    list of str
        The paths or URLs of the pictures that were written. A notebook shows the picture.

    Raises
    ------
    InputError
        If an argument is unusable.
    WavecrawlError
        If GraphViz is missing, fails or takes too long, or a file cannot be written.

    Examples
    --------
    >>> written = pipeline.graph.draw(pipeline.open("out"), "site.pdf", top=40)
    """
    from pipeline.results.crawl import Crawl
    from pipeline.results.drawing import output
    from pipeline.results.drawing.picture import Map

    is_number = isinstance(top, numbers.Integral) and not isinstance(top, bool)
    if top is not None and not (is_number and 0 < top <= _MAX_CARDS):
        raise InputError(f"top (--top) must be a whole number from 1 to {_MAX_CARDS:,}: {top!r}")
    file = None if path is None else Path(os.path.expanduser(path))
    kind = file and output.kind_of(file)
    if isinstance(crawl, Crawl):
        changes = None
        if since:
            from pipeline.results.analysis.diff import Comparison

            changes = Comparison(since.reader, crawl.reader)
        drawn = Map.of(crawl.reader, top, focus, changes, takes_screenshots=screenshots)
        picture = drawn.picture
        content = drawn.standalone
    elif file and hasattr(crawl, "out_edges") and focus is None and since is None:
        picture = _network_picture(crawl, top or DEFAULT_TOP)
        content = picture.paint
    else:
        raise InputError("draw takes a crawl, or else only a value network, a file and top")
    if file and kind:
        written = [output.to_file(file, content(kind))]
    elif focus is None and since is None:
        written = output.to_folder(drawn.reader.files, picture)
    else:
        name = "diff.svg" if focus is None else "focus.svg"
        written = [output.put(drawn.reader.files, name, picture.paint("svg"))]
    shown = _Written(written)
    shown._repr_png_ = functools.partial(picture.paint, "png")
    return shown


class _Written(list[str]):
    """The paths that `draw` has written, which a notebook shows as the picture itself."""

    _repr_png_: Callable[[], bytes]


def _network_picture(network: nx.DiGraph[str], top: int) -> Picture:
    from pipeline.results.drawing import ecosystem
    from pipeline.results.drawing.picture import Picture

    return Picture(ecosystem.source(network, top), {})


def _png(subject: str | nx.DiGraph[str]) -> bytes:
    """Return the picture of a crawl's folder, or of a value network."""
    from pipeline.results.crawl import Crawl
    from pipeline.results.drawing.picture import Map

    if isinstance(subject, str):
        return Map.of(Crawl(subject).reader).picture.paint("png")
    return _network_picture(subject, DEFAULT_TOP).paint("png")
