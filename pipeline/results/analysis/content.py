"""Read the stored bodies again for the audit and the diff: their metadata, and their main text.

The crawl does not do this as it goes, because that would slow every crawl, audited or not.
"""

from __future__ import annotations

import functools
import os
from collections import deque
from collections.abc import Callable, Container, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.messages import Ids
from pipeline.core.schemas import Row
from pipeline.core.version_check import require_all
from pipeline.results.analysis import likeness
from pipeline.results.analysis.page_content import PageContent, PageContentReader, Reading
from pipeline.results.analysis.web import Flags, Web
from pipeline.steps.extract import markup
from pipeline.store.doms import StoredDoms
from pipeline.store.parts import of_tasks, read_batches
from pipeline.store.reader import FolderReader

if TYPE_CHECKING:
    from distributed import Client

Result = TypeVar("Result")

_TEXT_TYPES = ("text/", "json", "xml")


@dataclass(frozen=True)
class Workers:
    """Where bodies are parsed, if not in this process, and how many batches fit there at once."""

    executor: Executor
    size: int

    @classmethod
    def of(cls, client: Client) -> Workers:
        require_all(client, __name__)
        return cls(client.get_executor(pure=False), 2 * max(1, sum(client.nthreads().values())))


@dataclass(frozen=True)
class Content:
    """One row, and one sketch, for each page with a 2xx status that is HTML or other text."""

    facts: pd.DataFrame  # indexed by the page's row in the web
    sketches: likeness.Sketches


def shown_bodies(
    reader: FolderReader, task_ids: Ids, without_dom: Container[int] = ()
) -> Iterator[list[Row]]:
    """Yield the rows of `bodies` for these tasks in batches, each with its DOM if there is one."""
    if not len(task_ids):
        return
    doms = StoredDoms(reader)
    for batch in read_batches(reader.files, "bodies"):
        rows = of_tasks(batch, task_ids).to_pylist()
        for row in rows:
            if row["task"] in without_dom:
                row["dom"] = None
            elif not row["dom"] and (shown := doms.find(row["task"])):
                row["dom"] = shown["dom"]
        if rows:
            yield rows


def tasks_with_dom(reader: FolderReader) -> Ids:
    """Return the tasks whose DOM is stored. Format 1 has only those that a handler got."""
    found = [reader.table("doms", ["task"])["task"].to_numpy()]
    if reader.state().has_handlers and not len(found[0]):
        for part in reader.parts("bodies", ["task", "dom"]):
            found.append(part.filter(pc.field("dom").is_valid())["task"].to_numpy())
    return np.concatenate(found)


def read_content(
    reader: FolderReader,
    web: Web,
    reading: Reading,
    without_dom: Container[int] = (),
    workers: Workers | None = None,
) -> Content:
    """Parse each page that answered 2xx: its DOM if that is stored, and otherwise its body.

    The tasks `without_dom` are read from their bodies in any case.
    """
    good = web.pages.filter((pc.field("status") >= 200) & (pc.field("status") < 300))
    batches = shown_bodies(reader, good["task"].to_numpy(), without_dom)
    rows: list[PageContent] = []
    _, no_sketches = likeness.sketch(pa.array([], pa.string()))
    sketches = [no_sketches]
    read = functools.partial(_read_and_sketch, reading)
    for batch_rows, batch_sketches in _in_parallel(read, batches, workers):
        rows += batch_rows
        sketches.append(batch_sketches)
    facts = pd.DataFrame(rows, columns=PageContent._fields)
    flags = [name for name, value in PageContent._field_defaults.items() if value is False]
    facts = facts.astype(dict.fromkeys(flags, bool))  # even if there is no row
    facts.index = pd.Index(web.pages["task"].to_numpy()).get_indexer(facts.pop("task"))
    order = np.argsort(facts.index)
    return Content(facts.iloc[order], np.concatenate(sketches)[order])


def read_texts(
    reader: FolderReader, task_ids: Ids, reading: Reading, without_dom: Container[int]
) -> dict[int, str]:
    """Return the main texts of some pages, which `Content` does not keep."""
    batches = shown_bodies(reader, task_ids, without_dom)
    return {row.task: text for batch in batches for row, text in _read_batch(reading, batch)}


def has_text(web: Web) -> Flags:
    """Say for each page whether it answered with HTML or other text, be that stored or not."""
    pages = web.pages.select(["status", "size", "content_type"]).to_pandas()
    is_text = pages.content_type.fillna("").astype(str).str.contains("|".join(_TEXT_TYPES))
    return np.asarray(is_text & pages.status.between(200, 299) & (pages["size"] > 0), np.bool_)


def _in_parallel(
    read: Callable[[list[Row]], Result], batches: Iterator[list[Row]], workers: Workers | None
) -> Iterator[Result]:
    """Read a few batches at once. Threads gain, since lxml and Arrow often release the GIL."""
    threads = min(4, os.cpu_count() or 1)
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        workers = workers or Workers(pool, threads)
        for batch in batches:
            running.append(workers.executor.submit(read, batch))
            if len(running) > workers.size:
                yield running.popleft().result()
        for future in running:
            yield future.result()


def _read_batch(reading: Reading, bodies: list[Row]) -> Iterator[tuple[PageContent, str]]:
    reader = PageContentReader(reading)
    for row in bodies:
        headers, body = dict(row["headers"]), row["body"]
        content_type = markup.media_type(headers) or ""
        if body and markup.is_html(content_type, body):
            html = markup.decode(headers, body)[1]
            yield reader.read(row["task"], row["url"], headers, html, row["dom"])
        elif body and any(part in content_type for part in _TEXT_TYPES):
            noindex = markup.Metadata(row["url"], headers, ()).forbids("noindex", "googlebot")
            yield (
                PageContent(row["task"], noindex=noindex),
                reading.without_ignored(markup.decode(headers, body)[1]),
            )


def _read_and_sketch(
    reading: Reading, bodies: list[Row]
) -> tuple[list[PageContent], likeness.Sketches]:
    pages = list(_read_batch(reading, bodies))
    summaries, sketches = likeness.sketch(pa.array([text for _, text in pages], pa.large_string()))
    rows = [
        page._replace(text_hash=text_hash, words=words if text.strip() else 0)
        for (page, text), (text_hash, words) in zip(pages, summaries, strict=True)
    ]
    return rows, sketches
