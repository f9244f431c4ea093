"""This module writes a crawl as RENDLER's crawl results and render results, in JSON lines."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow.compute as pc

from pipeline.results.exporting.rows import write_objects
from pipeline.store.reader import FolderReader


def write_rendler(reader: FolderReader, out: IO[bytes]) -> int:
    """Write a line for each response and for each screenshot, and return the number of lines."""
    return write_objects(itertools.chain(_crawl_results(reader), _render_results(reader)), out)


def _crawl_results(reader: FolderReader) -> Iterator[dict[str, Any]]:
    """Yield each page with all its links.

    The links from a page's HTML lie together in one part. Those from the browser are stored
    later, so a first pass gathers them.
    """
    pages = reader.table("pages", ["task", "url", "status", "redirect_to"])
    pages = pages.filter(pc.field("status").is_valid())
    unwritten = {row["task"]: row for row in pages.to_pylist()}
    dom_links = defaultdict(list)
    for part in reader.parts("links", ["task", "target", "found_in"]):
        for link in part.filter(pc.field("found_in") == "dom").to_pylist():
            dom_links[link["task"]].append(link["target"])

    def result(task_id: int, html_links: list[str]) -> dict[str, Any]:
        page = unwritten.pop(task_id)
        links = html_links + dom_links[task_id]
        if page["redirect_to"]:
            links.append(page["redirect_to"])
        return {"taskId": f"{task_id:05}", "url": page["url"], "links": links}

    for part in reader.parts("links", ["task", "target", "found_in"]):
        grouped = part.filter(pc.field("found_in") != "dom").group_by("task", use_threads=False)
        for row in grouped.aggregate([("target", "list")]).to_pylist():
            if row["task"] in unwritten:
                yield result(row["task"], row["target_list"])
    for task_id in list(unwritten):
        yield result(task_id, [])


def _render_results(reader: FolderReader) -> Iterator[dict[str, Any]]:
    for part in reader.parts("renders", ["task", "url", "screenshot"]):
        for row in part.drop_null().to_pylist():
            place = reader.files.locate(row["screenshot"])
            image = place if "://" in place else Path(place).as_uri()
            yield {"taskId": f"{row['task']:05}", "url": row["url"], "imageUrl": image}
