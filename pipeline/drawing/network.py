"""The whole crawl as a networkx graph."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import networkx as nx
import pyarrow as pa

from pipeline.drawing.text import for_xml
from pipeline.store.reader import Reader


def read_network(reader: Reader) -> nx.DiGraph[str]:
    graph: nx.DiGraph[str] = nx.DiGraph()
    renders = reader.table("renders", ["task", "screenshot", "title"])
    rendered = {render["task"]: render for render in _rows(renders)}
    redirects = []
    for page in _rows(reader.table("pages").sort_by("task")):
        url = page.pop("url", None)
        if url is None or url in graph:  # of the tasks that share a URL, the first speaks for it
            continue
        render = rendered.get(page["task"], {})
        if not page.get("title") and "title" in render:
            page["title"] = render["title"]
        graph.add_node(url, **(render | page), fetched=True)
        if "redirect_to" in page:
            redirects.append((url, page["redirect_to"]))
    for part in reader.parts("links", ["source", "target", "text", "nofollow", "found_in"]):
        for link in _rows(part):
            graph.add_edge(link.pop("source"), link.pop("target"), **link, kind="link")
    graph.add_edges_from(redirects, kind="redirect")
    for _, attributes in graph.nodes(data=True):
        attributes.setdefault("fetched", False)
    return graph


def _rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    """Rows with only such values as GraphML can hold."""
    for batch in table.to_batches(10_000):
        for row in batch.to_pylist():
            yield {name: _simple(value) for name, value in row.items() if value is not None}


def _simple(value: object) -> object:
    if isinstance(value, str):
        return for_xml(value)
    return value.isoformat() if isinstance(value, datetime) else value
