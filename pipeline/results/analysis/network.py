"""This module gives a whole crawl as nodes and edges, with only such values as GraphML can hold."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.store.reader import FolderReader

Attributes = dict[str, Any]
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Network:
    """A crawl's graph as two streams, which read the links one part at a time.

    Read all of `nodes` before `edges`, because an edge is given only if both its ends were.
    """

    def __init__(self, reader: FolderReader) -> None:
        self._reader = reader
        self._known: set[str] = set()
        self._redirects: list[tuple[str, str]] = []

    def nodes(self) -> Iterator[tuple[str, Attributes]]:
        renders = self._reader.table("renders", ["task", "screenshot", "title"])
        rendered = {render["task"]: render for render in _rows(renders)}
        for page in _rows(self._reader.table("pages").sort_by("task")):
            url = page.pop("url", None)
            if url is None or url in self._known:  # of several tasks for a URL, the first is used
                continue
            render = rendered.get(page["task"], {})
            if not page.get("title") and "title" in render:
                page["title"] = render["title"]
            self._known.add(url)
            yield url, render | page | {"fetched": True}
            if "redirect_to" in page:
                self._redirects.append((url, page["redirect_to"]))
        yield from self._unfetched([target for _, target in self._redirects])
        for part in self._reader.parts("links", ["target"]):
            yield from self._unfetched(pc.unique(part["target"]).to_pylist())

    def edges(self) -> Iterator[tuple[str, str, Attributes]]:
        known = self._known  # a running crawl may have stored more links since `nodes`
        columns = ["source", "target", "text", "nofollow", "found_in"]
        for part in self._reader.parts("links", columns):
            for link in _rows(part):
                source, target = link.pop("source"), link.pop("target")
                if source in known and target in known:
                    yield source, target, link | {"kind": "link"}
        for source, target in self._redirects:
            yield source, target, {"kind": "redirect"}

    def _unfetched(self, urls: list[str]) -> Iterator[tuple[str, Attributes]]:
        for url in map(for_xml, urls):
            if url not in self._known:
                self._known.add(url)
                yield url, {"fetched": False}


def for_xml(text: str) -> str:
    """Return the text without the characters that XML forbids."""
    return text if text.isprintable() else _NOT_XML.sub("", text)


def _rows(table: pa.Table) -> Iterator[Attributes]:
    for batch in table.to_batches(10_000):
        for row in batch.to_pylist():
            yield {name: _simple(value) for name, value in row.items() if value is not None}


def _simple(value: object) -> object:
    """Return a value of any column as a number, a bool or text."""
    if isinstance(value, str):
        return for_xml(value)
    if isinstance(value, int | float):
        return value
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, list | dict):
        return json.dumps(value, default=str)
    return for_xml(str(value))
