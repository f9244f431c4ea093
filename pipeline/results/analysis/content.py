"""What the stored bodies say of themselves: their metadata, and fingerprints of their text."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from lxml import etree
from requests.utils import parse_header_links
from w3lib.encoding import html_to_unicode
from xxhash import xxh3_64_hexdigest

from pipeline.core import urls
from pipeline.results.analysis import likeness
from pipeline.results.analysis.web import Flags, Web
from pipeline.steps.extract import markup
from pipeline.store.parts import of_tasks, read_batches
from pipeline.store.reader import FolderReader

_UNSEEN = ("script", "style", "template", "noscript", "svg", etree.Comment)
_FRAME = ("nav", "aside", "footer")
_INLINE = ("b", "i", "u", "em", "strong", "mark", "small", "code", "sub", "sup", "wbr")
_FORWARDS = "//meta[translate(@http-equiv, 'REFSH', 'refsh') = 'refresh'][contains(@content, '=')]"
_TEXTS = ("text/", "json", "xml")
_COLUMNS = [
    "task",
    "description",
    "canonicals",
    "noindex",
    "is_shell",  # next to empty until a script fills it
    "is_page",  # HTML that does not only forward to another page
    "body_hash",
    "text_hash",
    "words",
]


@dataclass(frozen=True)
class Content:
    """One row, and one sketch, for each page with a 2xx status that is HTML or other text."""

    facts: pd.DataFrame  # indexed by the page's row in the web
    sketches: likeness.Sketches


def read_content(reader: FolderReader, web: Web) -> Content:
    good = web.pages.filter((pc.field("status") >= 200) & (pc.field("status") < 300))
    batches = (
        of_tasks(rows, good["task"].to_numpy()) for rows in read_batches(reader.files, "bodies")
    )
    rows, sketches = [], [likeness.sketch(pa.array([], pa.string()))[1]]
    for own_rows, own_sketches in _in_threads(batches):
        rows += own_rows
        sketches.append(own_sketches)
    facts = pd.DataFrame(rows, columns=_COLUMNS)
    facts.index = pd.Index(web.pages["task"].to_numpy()).get_indexer(facts.pop("task"))
    order = np.argsort(facts.index)
    return Content(facts.iloc[order], np.concatenate(sketches)[order])


def has_text(web: Web) -> Flags:
    """Say for each page whether it answered with HTML or other text, be that stored or not."""
    pages = web.pages.select(["status", "size", "content_type"]).to_pandas()
    is_text = pages.content_type.fillna("").astype(str).str.contains("|".join(_TEXTS))
    return np.asarray(is_text & pages.status.between(200, 299) & (pages["size"] > 0), np.bool_)


def _in_threads(batches: Iterator[pa.Table]) -> Iterator[tuple[list[list[Any]], likeness.Sketches]]:
    """lxml, Arrow and numpy do most of this work without the GIL."""
    threads, out = min(4, os.cpu_count() or 1), deque[Future[Any]]()
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches:
            out.append(pool.submit(_read_batch, batch))
            if len(out) > threads:
                yield out.popleft().result()
        yield from (each.result() for each in out)


def _read_batch(bodies: pa.Table) -> tuple[list[list[Any]], likeness.Sketches]:
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, collect_ids=False)
    rows, texts = [], []
    for row in bodies.to_pylist():
        headers, body = dict(row["headers"]), row["body"]
        kind = markup.media_type(headers) or ""
        is_html = bool(body) and markup.is_html(kind, body)
        if not (is_html or (body and any(mark in kind for mark in _TEXTS))):
            continue
        text = row["dom"] or html_to_unicode(headers.get("content-type"), body)[1]
        source = text.encode("utf-8", "replace")
        if is_html:
            root = etree.fromstring(source, parser) if source else None
            root = parser.makeelement("html") if root is None else root
            metadata, has_script = _metadata(root, row["url"], headers), root.find(".//script")
            is_stub = bool(root.xpath(_FORWARDS))
            text = _main_text(root)
            is_shell = has_script is not None and len(text.split(None, 2)) <= 2
            rows.append([row["task"], *metadata, is_shell, not is_stub, xxh3_64_hexdigest(source)])
        else:
            rows.append([row["task"], None, [], False, False, False, None])
        texts.append(text)
    marks, sketches = likeness.sketch(pa.array(texts, pa.large_string()))
    return [[*row, *mark] for row, mark in zip(rows, marks, strict=True)], sketches


def _metadata(root: Any, url: str, headers: dict[str, str]) -> tuple[str | None, list[str], bool]:
    description, base, noindex = None, None, _says_noindex(headers.get("x-robots-tag", ""))
    hrefs = []
    for element in root.iter("meta", "link", "base"):
        name = element.get("name", "").strip().lower()
        if element.tag == "base":
            base = element.get("href") if base is None else base
        elif element.tag == "link":
            if (
                "canonical" in element.get("rel", "").lower().split()
                and element.get("href") is not None
            ):
                hrefs.append(element.get("href"))
        elif name == "description":
            description = description or markup.tidy(element.get("content", "")) or None
        elif name in ("robots", "googlebot"):
            noindex |= _says_noindex(element.get("content", ""))
    canonicals = set(map(urls.resolver(urls.base_of(url, base)), hrefs)) if hrefs else set()
    for link in parse_header_links(headers.get("link", "")):
        if "canonical" in link.get("rel", "").lower().split():
            canonicals.add(urls.from_header(url, link["url"]))
    return description, sorted(filter(None, canonicals)), noindex


def _says_noindex(directives: str) -> bool:
    return markup.says(directives, ("noindex", "none"), "googlebot")


def _main_text(root: Any) -> str:
    """That of the one `main` element if there is one, and without the site's frame."""
    etree.strip_elements(root, "title", *_UNSEEN, with_tail=False)
    etree.strip_tags(root, *_INLINE)
    mains = root.xpath("//main | //*[@role='main']")
    if len(mains) == 1 and (text := " ".join(mains[0].itertext())).strip():
        return text
    etree.strip_elements(root, *_FRAME, with_tail=False)
    for header in root.xpath("*/header"):  # without a <body> tag, libxml2 leaves it in the head
        header.clear(keep_tail=True)
    return " ".join(root.itertext())
