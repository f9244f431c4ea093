"""List each distinct text of each link, and where on its page the link stands."""

from __future__ import annotations

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.errors import InputError
from pipeline.core.links import LinkPolicy
from pipeline.core.schemas import Row
from pipeline.results.analysis.content import shown_bodies
from pipeline.steps.extract import markup
from pipeline.steps.extract.markup import Element
from pipeline.steps.extract.page_reader import PageReader, alt_text
from pipeline.store.reader import FolderReader

_SCHEMA = pa.schema([(name, pa.string()) for name in ("source", "target", "text", "position")])
_NAVIGATION_ROLES = ("navigation", "banner", "contentinfo", "complementary", "menu", "menubar")
_NAVIGATION_NAME = re.compile(
    r"(?:^|\s)(?:(?:site|main|top|page)[-_]?)?"
    r"(?:nav|navbar|navigation|menu|sidebar|footer|breadcrumbs?|pagination)(?:$|\s)",
    re.IGNORECASE,
)


def read_anchors(reader: FolderReader) -> Iterator[pa.Table]:
    """Yield the table in batches, of which there is always one. It comes from the stored pages."""
    state = reader.state()
    if not state.last_settings().bodies:
        raise InputError(f"{reader.files} was crawled with --no-bodies; `links` has one text each")
    yield _SCHEMA.empty_table()
    pages = reader.table("pages", ["task", "status"]).filter(pc.field("status") < 300)
    page_reader = PageReader("", state.link_policy)
    for batch in shown_bodies(reader, pages["task"].to_numpy()):
        rows = [each for row in batch for each in _anchors_of(row, page_reader, state.link_policy)]
        yield pa.Table.from_pylist(rows, _SCHEMA)


def _anchors_of(row: Row, page_reader: PageReader, policy: LinkPolicy) -> list[Row]:
    headers, body = dict(row["headers"]), row["body"]
    if not (body and markup.is_html(markup.media_type(headers), body)):
        return []
    if row["dom"]:
        headers, body = {"content-type": "text/html; charset=utf-8"}, row["dom"].encode()
    page = page_reader.read(row["url"], headers, body)
    resolve = policy.resolver(page.base, page.encoding, {})
    found: dict[tuple[str, ...], None] = {}
    for anchor in page.root.xpath("(//a | //area)[@href][not(ancestor::template)]"):
        if target := resolve(anchor.get("href")):
            text = markup.text_of(anchor) or markup.tidy(alt_text(anchor))
            found[row["url"], target, text, _position(anchor)] = None
    return [dict(zip(_SCHEMA.names, each, strict=True)) for each in found]


def _position(anchor: Element) -> str:
    """The nearest landmark decides. A header or footer within an article is part of that."""
    is_in_margin = False
    for element in anchor.iterancestors():
        role = element.get("role")
        if element.tag in ("main", "article") or role == "main":
            return "content"
        if element.tag in ("nav", "aside") or role in _NAVIGATION_ROLES:
            return "navigation"
        names = f"{element.get('id', '')} {element.get('class', '')}"
        if element.tag not in ("body", "html") and _NAVIGATION_NAME.search(names):
            return "navigation"
        is_in_margin |= element.tag in ("header", "footer")
    return "navigation" if is_in_margin else "content"
