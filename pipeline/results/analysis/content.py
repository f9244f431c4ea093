"""Read the stored bodies again for the audit and the diff: their metadata, and their main text.

The crawl does not do this as it goes, because that would slow every crawl, audited or not.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Container, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from lxml import etree
from xxhash import xxh3_64_hexdigest

from pipeline.core.messages import Ids
from pipeline.core.schemas import Row
from pipeline.results.analysis import likeness
from pipeline.results.analysis.web import Flags, Web
from pipeline.steps.extract import markup
from pipeline.store.doms import StoredDoms
from pipeline.store.parts import of_tasks, read_batches
from pipeline.store.reader import FolderReader

_UNSEEN = ("script", "style", "template", "noscript", "svg", etree.Comment)
_BOILERPLATE = ("nav", "aside", "footer")
_INLINE = ("b", "i", "u", "em", "strong", "mark", "small", "code", "sub", "sup", "wbr")
_TEXT_TYPES = ("text/", "json", "xml")
_INDEXER = "googlebot"  # the crawler whose directives decide whether a page is indexed


class _Facts(NamedTuple):
    """What one body says. Each field but `task` is a column of `Content.facts`."""

    task: int
    canonicals: list[str]
    title: str | None = None
    description: str | None = None
    noindex: bool = False
    is_shell: bool = False  # next to empty until a script fills it
    is_page: bool = False  # HTML that does not only forward to another page
    body_hash: str | None = None
    text_hash: str = ""  # `likeness.sketch` gives this and `words`, for a whole batch at once
    words: int = 0


@dataclass(frozen=True)
class Content:
    """One row, and one sketch, for each page with a 2xx status that is HTML or other text."""

    facts: pd.DataFrame  # indexed by the page's row in the web
    sketches: likeness.Sketches


def shown_bodies(
    reader: FolderReader, task_ids: Ids, without_dom: Container[int] = ()
) -> Iterator[list[Row]]:
    """Yield the rows of `bodies` for these tasks in batches, each with its DOM if there is one."""
    doms = StoredDoms(reader)
    for batch in read_batches(reader.files, "bodies"):
        rows = of_tasks(batch, task_ids).to_pylist()
        for row in rows:
            if row["task"] in without_dom:
                row["dom"] = None
            elif not row["dom"] and (shown := doms.find(row["task"])):
                row["dom"] = shown["dom"]
        yield rows


def tasks_with_dom(reader: FolderReader) -> Ids:
    """Return the tasks whose DOM is stored. Format 1 has only those that a handler got."""
    found = [reader.table("doms", ["task"])["task"].to_numpy()]
    if reader.state().has_handlers and not len(found[0]):
        for part in reader.parts("bodies", ["task", "dom"]):
            found.append(part.filter(pc.field("dom").is_valid())["task"].to_numpy())
    return np.concatenate(found)


def read_content(reader: FolderReader, web: Web, without_dom: Container[int] = ()) -> Content:
    """Parse each page that answered 2xx: its DOM if that is stored, and otherwise its body.

    The tasks `without_dom` are read from their bodies in any case.
    """
    good = web.pages.filter((pc.field("status") >= 200) & (pc.field("status") < 300))
    batches = shown_bodies(reader, good["task"].to_numpy(), without_dom)
    rows: list[_Facts] = []
    _, no_sketches = likeness.sketch(pa.array([], pa.string()))
    sketches = [no_sketches]
    for batch_rows, batch_sketches in _read_in_threads(batches):
        rows += batch_rows
        sketches.append(batch_sketches)
    facts = pd.DataFrame(rows, columns=_Facts._fields)
    facts.index = pd.Index(web.pages["task"].to_numpy()).get_indexer(facts.pop("task"))
    order = np.argsort(facts.index)
    return Content(facts.iloc[order], np.concatenate(sketches)[order])


def has_text(web: Web) -> Flags:
    """Say for each page whether it answered with HTML or other text, be that stored or not."""
    pages = web.pages.select(["status", "size", "content_type"]).to_pandas()
    is_text = pages.content_type.fillna("").astype(str).str.contains("|".join(_TEXT_TYPES))
    return np.asarray(is_text & pages.status.between(200, 299) & (pages["size"] > 0), np.bool_)


def _read_in_threads(
    batches: Iterator[list[Row]],
) -> Iterator[tuple[list[_Facts], likeness.Sketches]]:
    """Read a few batches at once, since lxml, Arrow and numpy mostly work without the GIL."""
    threads = min(4, os.cpu_count() or 1)
    running: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches:
            running.append(pool.submit(_read_batch, batch))
            if len(running) > threads:
                yield running.popleft().result()
        for future in running:
            yield future.result()


def _read_batch(bodies: list[Row]) -> tuple[list[_Facts], likeness.Sketches]:
    parser = markup.new_parser()
    rows: list[_Facts] = []
    texts: list[str] = []
    for row in bodies:
        headers, body = dict(row["headers"]), row["body"]
        if not body:
            continue
        content_type = markup.media_type(headers) or ""
        is_html = markup.is_html(content_type, body)
        if not is_html and not any(part in content_type for part in _TEXT_TYPES):
            continue
        text = markup.decode(headers, body)[1]
        if is_html:
            facts, text = _read_html(row["task"], row["url"], headers, text, parser)
            if row["dom"]:
                shown, shown_text = _read_html(row["task"], row["url"], headers, row["dom"], parser)
                # A rendered page must still be a duplicate of its twin that was not rendered.
                is_same_text = shown_text.split() == text.split()
                facts = shown._replace(body_hash=facts.body_hash) if is_same_text else shown
                text = shown_text
        else:
            facts = _Facts(row["task"], canonicals=[])
        rows.append(facts)
        texts.append(text)
    summaries, sketches = likeness.sketch(pa.array(texts, pa.large_string()))
    rows = [
        facts._replace(text_hash=text_hash, words=words)
        for facts, (text_hash, words) in zip(rows, summaries, strict=True)
    ]
    return rows, sketches


def _read_html(
    task_id: int, url: str, headers: dict[str, str], html: str, parser: Any
) -> tuple[_Facts, str]:
    """Return the facts of an HTML page, and its main text."""
    source = html.encode("utf-8", "replace")
    root = markup.parse(source, parser)
    metadata = markup.Metadata(url, headers, root.iter("title", "base", "meta", "link"))
    facts = _Facts(
        task_id,
        canonicals=metadata.canonicals(),
        title=metadata.title(),
        description=metadata.description(),
        noindex=metadata.forbids("noindex", _INDEXER),
        is_page=not metadata.forwards(),
        body_hash=xxh3_64_hexdigest(source),
    )
    has_script = root.find(".//script") is not None
    text = _main_text(root)  # last, since it takes the tree apart
    has_few_words = len(text.split(maxsplit=2)) <= 2
    return facts._replace(is_shell=has_script and has_few_words), text


def _main_text(root: markup.Element) -> str:
    """Return the text of the only `main` element, or else all text but the site's boilerplate."""
    etree.strip_elements(root, "title", *_UNSEEN, with_tail=False)
    etree.strip_tags(root, *_INLINE)
    mains = root.xpath("//main | //*[@role='main']")
    if len(mains) == 1:
        text = " ".join(mains[0].itertext())
        if text.strip():
            return text
    etree.strip_elements(root, *_BOILERPLATE, with_tail=False)
    for header in root.xpath("*/header"):  # without a <body> tag, libxml2 leaves it in the head
        header.clear(keep_tail=True)
    return " ".join(root.itertext())
