"""Turn a cleaned tree into a flat list of blocks, each as plain text and as Markdown.

A list, a table or a quotation is one block. What Markdown cannot nest, such as code in a table or a
heading in a link, is written without its container, so that the content survives.
"""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import can_ada
from lxml import etree

from pipeline.steps.extract import tables
from pipeline.steps.extract.markup import Element, raw_text_of
from pipeline.steps.text import markdown

PRICE = re.compile(r"[$€£¥₹]\s?[0-9]|[0-9]\s?(?:[€£円元]|(?:USD|EUR|GBP|CHF|kr|zł)\b)")

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_LISTS = ("ul", "ol", "menu", "dir")
_BLOCKS = frozenset(
    [
        "address",
        "article",
        "aside",
        "blockquote",
        "body",
        "caption",
        "center",
        "dd",
        "details",
        "div",
        "dl",
        "dt",
        "fieldset",
        "figcaption",
        "figure",
        "footer",
        "form",
        "header",
        "hgroup",
        "hr",
        "legend",
        "li",
        "main",
        "nav",
        "p",
        "pre",
        "section",
        "summary",
        "table",
        "tbody",
        "td",
        "tfoot",
        "th",
        "thead",
        "tr",
    ]
).union(_HEADINGS, _LISTS)
_CODE = ("code", "kbd", "samp", "tt")
_EMPHASES = {"b": "**", "strong": "**", "i": "*", "em": "*", "del": "~~", "s": "~~"}
_WITHOUT_MEANING = ("span", "font", "small", "u", "abbr", "wbr", "mark", "time", "cite", "var")
_LANGUAGE = re.compile(r"(?:^|\s)(?:language-|lang-|highlight-(?:source-)?|brush: ?)([\w+#-]+)")
_NO_LANGUAGE = ("default", "none", "text", "plaintext")
_PERMALINKS = frozenset({"¶", "#", "§", "\u200b", "🔗", "↩", "↑", "^"})
_DIGITS = re.compile(r"[0-9]+")
_LINE_BREAK = "\0"  # which no parsed text holds
_MAX_DEPTH = 120  # what lies deeper is written as plain text
_MAX_CELL_LENGTH = 2000  # a table without a `th` that has a longer cell only lays the page out


class Kind(enum.Enum):
    PARAGRAPH = enum.auto()
    HEADING = enum.auto()
    LIST = enum.auto()
    TABLE = enum.auto()
    CODE = enum.auto()


class Block(NamedTuple):
    """One block. A paragraph that is only a picture has no text."""

    kind: Kind
    text: str
    markdown: str
    linked: int  # how many of its characters stand in links
    #: The tags and names of the elements around it, which a site's pages have in common.
    slot: str

    def is_mostly_links(self) -> bool:
        return 2 * self.linked > len(self.text)

    def is_headline(self) -> bool:
        return self.kind is Kind.HEADING and self.markdown.startswith("# ")


def blocks_of(element: Element, base_url: str) -> list[Block]:
    """Return the blocks within an element, which this takes apart."""
    etree.strip_tags(element, *_WITHOUT_MEANING)
    writer = _Writer(functools.partial(_absolute, can_ada.parse(base_url)), 0)
    writer.add_container(element)
    return writer.blocks


class _Writer:
    """Walks a tree. Inline content gathers until a block begins or ends."""

    def __init__(self, resolve: Callable[[str], str | None], depth: int) -> None:
        self.blocks: list[Block] = []
        self._resolve = resolve
        self._depth = depth
        self._slot = ""
        self._texts: list[str] = []
        self._pieces: list[str] = []  # of Markdown
        self._linked = 0
        self._open_marks: set[str] = set()  # of the emphases and the link that the walk is within
        self._card_url: str | None = None  # of a link around blocks, until one of them has it

    def add_container(self, element: Element) -> None:
        self._end_paragraph()
        outer = self._slot
        self._slot += _slot_name(element.tag, element.get("id"), element.get("class"))
        self._add_children(element)
        self._end_paragraph(element.tag)
        self._slot = outer

    def _add_children(self, element: Element) -> None:
        if self._depth > _MAX_DEPTH:
            self._add_text(" ".join(element.itertext()))
            return
        self._depth += 1
        self._add_text(element.text)
        for child in element:
            if child.tag in _BLOCKS:
                self._add_block(child)
            else:
                self._add_inline(child)
            self._add_text(child.tail)
        self._depth -= 1

    def _add_block(self, element: Element) -> None:
        tag = element.tag
        if tag == "pre":
            self._add_code(element)
        elif tag in _LISTS:
            self._add_list(element)
        elif tag == "table" and (grid := _grid_of_data(element)):
            self._add_table(element, grid)
        elif tag == "blockquote" and element.find(".//pre") is None:  # else it only indents
            self._add_quotation(element)
        else:
            self.add_container(element)

    def _add_inline(self, element: Element) -> None:
        tag = element.tag
        if tag == "br":
            self._texts.append(_LINE_BREAK)
            self._pieces.append(_LINE_BREAK)
        elif tag == "img":
            self._add_picture(element)
        elif len(element) and next(element.iter(*_BLOCKS), None) is not None:
            self._card_url = self._url_of(element) if tag == "a" else self._card_url
            self._add_children(element)
            self._card_url = None
        elif tag in _CODE and (not len(element) or element.find(".//a") is None):
            self._add_code_span(raw_text_of(element))
        elif tag == "a":
            self._add_link(element)
        elif tag in _EMPHASES:
            mark = _EMPHASES[tag]
            self._add_marked(element, mark, lambda inline: f"{mark}{inline}{mark}")
        else:
            if tag == "sup" and element.text and self._texts and self._texts[-1][-1].isdigit():
                self._add_text("^")  # or ten squared would be 102
            self._add_children(element)

    def _add_text(self, text: str | None) -> None:
        if text:
            self._texts.append(text)
            self._pieces.append(text if text.isspace() else markdown.escaped(text))

    def _add_code_span(self, source: str) -> None:
        code = " ".join(source.split())
        if code:
            is_adjacent = self._pieces and self._pieces[-1].endswith("`")  # two would run together
            before = " " if source[0].isspace() or is_adjacent else ""
            self._texts.append(source)
            self._pieces.append(before + markdown.code_span(code) + " " * source[-1].isspace())

    def _add_link(self, element: Element) -> None:
        text = raw_text_of(element).strip()
        if text in _PERMALINKS and "#" in element.get("href", ""):
            return
        url = self._url_of(element)
        if url is None:
            self._add_children(element)
            return
        self._linked += len(text)
        self._end_exclamation()
        self._add_marked(element, "[", lambda inline: markdown.link(inline, url))

    def _end_exclamation(self) -> None:
        """Keep an exclamation mark from turning the link after it into a picture."""
        if self._pieces and self._pieces[-1].endswith("!"):
            self._pieces[-1] = f"{self._pieces[-1][:-1]}\\!"

    def _add_marked(self, element: Element, mark: str, wrap: Callable[[str], str]) -> None:
        """Add an element's content within a mark, which Markdown wants next to the words."""
        if mark in self._open_marks:
            self._add_children(element)
            return
        start = len(self._pieces)
        self._open_marks.add(mark)
        self._add_children(element)
        self._open_marks.remove(mark)
        inner = "".join(self._pieces[start:])
        words = inner.strip(f" \t\r\n\xa0{_LINE_BREAK}")
        if words:
            before, _, after = inner.partition(words)
            self._pieces[start:] = [before + wrap(words) + after]

    def _add_picture(self, element: Element) -> None:
        sources = (element.get(name) for name in ("data-src", "src"))
        url = next(filter(None, (self._resolve(each) for each in sources if each)), None)
        if url and element.get("alt") != "" and element.get("width") not in ("0", "1"):
            self._pieces.append(f"!{markdown.link(markdown.escaped(element.get('alt', '')), url)}")

    def _url_of(self, anchor: Element) -> str | None:
        href = anchor.get("href")
        return None if href is None else self._resolve(href)

    def _end_paragraph(self, tag: str = "p") -> None:
        if not self._pieces:
            return
        text, inline = _collapsed(self._texts), _collapsed(self._pieces)
        linked = self._linked
        self._texts, self._pieces, self._linked = [], [], 0
        if not inline:
            return
        if self._card_url and text and not linked:
            inline, linked = markdown.link(inline, self._card_url), len(text)
            self._card_url = None
        if tag in _HEADINGS:
            self._append(Kind.HEADING, text, markdown.heading(int(tag[1]), inline), linked)
        else:
            self._append(Kind.PARAGRAPH, text, markdown.paragraph(inline), linked)

    def _add_code(self, element: Element) -> None:
        self._end_paragraph()
        code = _code_of(element)
        if code.strip():
            self._append(Kind.CODE, code, markdown.code_block(code, _language_of(element)), 0)

    def _add_list(self, element: Element) -> None:
        if (element.text or "").strip() or any((each.tail or "").strip() for each in element):
            self.add_container(element)  # it has text outside any item
            return
        self._end_paragraph()
        start = element.get("start", "")
        first = int(start) if start.isdecimal() and len(start) < 9 else 1
        items: list[list[Block]] = []
        for child in element:
            own = self._blocks_within(child)
            if child.tag != "li" and items:  # a list within a list belongs to the item before it
                items[-1] += own
            else:
                items.append(own)
        written = [
            markdown.list_item(f"{number}." if element.tag == "ol" else "-", _joined_in_item(item))
            for number, item in enumerate(items, first)
            if item
        ]
        self._append_group(Kind.LIST, [each for item in items for each in item], "\n".join(written))

    def _add_quotation(self, element: Element) -> None:
        self._end_paragraph()
        writer = _Writer(self._resolve, self._depth + 2)
        writer.add_container(element)
        written = markdown.quotation("\n\n".join(block.markdown for block in writer.blocks))
        self._append_group(Kind.PARAGRAPH, writer.blocks, written)

    def _add_table(self, element: Element, grid: tables.Grid) -> None:
        self._end_paragraph()
        for caption in element.iterchildren("caption"):
            self.add_container(caption)
        cells: dict[Element, list[Block]] = {None: []}
        lines, rows = [], []
        for row in grid:
            new = [cell for cell in dict.fromkeys(row) if cell not in cells]
            cells |= {cell: self._blocks_within(cell) for cell in new}
            lines.append("\t".join(" ".join(b.text for b in cells[cell]) for cell in new))
            # A cell that spans rows is repeated, so that each row can be read alone.
            shown = [None if n and row[n - 1] is cell else cell for n, cell in enumerate(row)]
            rows.append([" ".join(block.markdown for block in cells[cell]) for cell in shown])
        header = rows.pop(0) if tables.count_header_rows(grid) else [""] * len(rows[0])
        linked = sum(block.linked for blocks in cells.values() for block in blocks)
        if any(cells.values()):
            self._append(Kind.TABLE, "\n".join(lines).strip(), markdown.table(header, rows), linked)

    def _blocks_within(self, element: Element) -> list[Block]:
        writer = _Writer(self._resolve, self._depth + 2)
        if element.tag in _BLOCKS:
            writer._add_block(element)
        else:
            writer._add_inline(element)
            writer._end_paragraph()
        return writer.blocks

    def _append_group(self, kind: Kind, members: list[Block], written: str) -> None:
        if members:
            text = "\n".join(block.text for block in members if block.text)
            self._append(kind, text, written, sum(block.linked for block in members))

    def _append(self, kind: Kind, text: str, written: str, linked: int) -> None:
        self.blocks.append(Block(kind, text, written, linked, self._slot))


def _collapsed(pieces: list[str]) -> str:
    lines = (" ".join(line.split()) for line in "".join(pieces).split(_LINE_BREAK))
    return "\n".join(filter(None, lines))


def _joined_in_item(blocks: list[Block]) -> str:
    """Join the blocks of a list's item. Only a bulleted list may follow without an empty line."""
    written = blocks[0].markdown
    for block in blocks[1:]:
        is_tight = block.kind is Kind.LIST and block.markdown.startswith("-")
        written += ("\n" if is_tight else "\n\n") + block.markdown
    return written


def _grid_of_data(table: Element) -> tables.Grid | None:
    """Return the grid of a table that Markdown can hold, and None for one that lays out a page."""
    has_structure = next(table.iterdescendants("table", "pre", *_HEADINGS), None) is not None
    if has_structure or table.get("role") in ("presentation", "none"):
        return None
    try:
        grid = tables.grid_of(table)
    except tables.TableTooLargeError:
        return None
    if table.find(".//th") is None:
        lengths = (len(raw_text_of(cell)) for cell in table.iter("td"))
        if len(grid) < 2 or len(grid[0]) < 2 or max(lengths) > _MAX_CELL_LENGTH:
            return None
    return grid


def _code_of(pre: Element) -> str:
    """Return the source in a `pre`, whose lines may be elements of their own."""
    parts = []
    for event, element in etree.iterwalk(pre, ("start", "end")):
        if event == "start":
            parts.append("\n" if element.tag == "br" else element.text or "")
        elif element is not pre:
            tail = element.tail or ""
            is_open = element.tag == "div" and not "".join(parts[-3:]).endswith("\n")
            parts.append(f"\n{tail}" if is_open and not tail.startswith("\n") else tail)
    return "".join(parts).replace("\r", "\n").strip("\n").rstrip()


def _language_of(pre: Element) -> str:
    for element in [*pre.iterchildren("code"), pre, *list(pre.iterancestors())[:2]]:
        if match := _LANGUAGE.search(element.get("class", "")):
            return "" if match[1] in _NO_LANGUAGE else match[1]
    return ""


def _absolute(base: can_ada.URL, reference: str) -> str | None:
    """Return the URL of a link with its fragment, or None if it could run a script or is data."""
    try:
        url: str = (base + reference).href
    except (ValueError, TypeError):
        return None
    return url if url.startswith(("http:", "https:", "mailto:", "tel:", "ftp:")) else None


@functools.lru_cache(maxsize=4096)
def _slot_name(tag: str, identifier: str | None, classes: str | None) -> str:
    if tag == "body":  # whose names tell the pages apart
        return ""
    name = identifier or next(iter((classes or "").split()), "")
    return f"/{tag}.{_DIGITS.sub('', name).replace('/', '')}"
