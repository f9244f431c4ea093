"""Read the title and the links of an HTML page, as a browser without scripts would find them.

This is most of what a worker does for a page, so the tree is walked only once.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lxml import etree

from pipeline.core import limits, urls
from pipeline.core.agents import product_token
from pipeline.core.links import (
    HAZARD_ATTRIBUTES,
    Hazards,
    LinkPolicy,
    Links,
    add_link,
    hazard_of,
    hazards_among,
)
from pipeline.core.messages import Headers
from pipeline.steps.extract import markup, routes
from pipeline.steps.extract.known_links import Anchor, KnownLinks, memory_for
from pipeline.steps.extract.markup import Element, raw_text_of, rel_says_nofollow, tidy

_TAGS = ("a", "area", "frame", "iframe", "link", "base", "meta", "title", "script", "template")
#: Beside `script` and `link`, these may load a file; see resources.py.
_LOADING_TAGS = (
    *("img", "style", "source", "video", "audio", "track"),
    *("embed", "object", "input", "image", "use", "blockquote", "q"),
)
_ALL_TAGS = (*_TAGS, *_LOADING_TAGS)
_MAX_SRCDOC_DEPTH = 3
_REFRESH = re.compile(
    r"\s*[\d.]+(?:\s*[;,]\s*|\s+)(?:url\s*=\s*)?(?P<quote>['\"]?)(?P<href>.+)",
    re.IGNORECASE | re.DOTALL,
)
_HAZARD_ATTRIBUTES = frozenset(HAZARD_ATTRIBUTES)

_Resolver = Callable[[str], str | None]


@dataclass(slots=True)
class ParsedPage:
    """What the crawl has read from the HTML of one page."""

    encoding: str
    #: The lxml tree. Of a page that is too deep for lxml, it holds only the tags in `_TAGS`.
    root: Element
    base: str = ""  # the URL against which the links resolve
    title: str | None = None
    links: Links = field(default_factory=dict)
    unsafe: Hazards = field(default_factory=dict)
    written: dict[str, str] = field(default_factory=dict)  # the targets that have lost a parameter
    followed: list[str] = field(default_factory=list)  # the targets that a crawl goes on to
    nofollow: bool = False  # said of the whole page
    cut_short: bool = False  # the page has more links than the limit
    scripts: list[Element] = field(default_factory=list)
    loading: list[Element] = field(default_factory=list)  # the elements that may load a file


class PageReader:
    """Reads pages for one crawler under one link policy. Only one thread may use a reader."""

    def __init__(
        self,
        user_agent: str,
        policy: LinkPolicy | None = None,
        parser_class: Any = etree.HTMLParser,
    ) -> None:
        self.policy = policy or LinkPolicy()
        self._agent = product_token(user_agent)
        self._parser = markup.new_parser(parser_class)
        self._memory = memory_for(self.policy.parameters)

    def read(self, url: str, headers: Headers, body: bytes, depth: int = 0) -> ParsedPage:
        """Read a page. `depth` counts the frames around one that stands in a `srcdoc`."""
        encoding, text = markup.decode(headers, body)
        source = text.encode("utf-8", "replace")
        del text  # which for a huge page is worth freeing before the tree is built
        page = ParsedPage(encoding, self._parse(source))
        elements = _wanted_elements(page.root)
        anchors: list[Anchor] = []
        metadata_elements = []
        inline_frames = []
        in_templates: set[Element] = set()  # a browser leaves these inert
        may_have_hazards = False
        for element in elements:
            tag = element.tag
            if in_templates and element in in_templates:
                continue
            if tag == "a" or tag == "area":
                href = element.get("href")
                if href is None:
                    href = element.get("xlink:href")
                    if not href:
                        continue
                words = raw_text_of(element) if len(element) else element.text
                names = element.keys()
                rel = None
                if len(names) > 1:
                    rel = element.get("rel") if "rel" in names else None
                    may_have_hazards |= not _HAZARD_ATTRIBUTES.isdisjoint(names)
                anchors.append((href, words or alt_text(element), rel))
            elif tag in _LOADING_TAGS:
                page.loading.append(element)
            elif tag == "script":
                page.scripts.append(element)
                page.loading.append(element)
            elif tag == "link":
                page.loading.append(element)
                href, rel = element.get("href"), element.get("rel", "")
                if href and markup.names_a_page(rel, has_hreflang="hreflang" in element.attrib):
                    anchors.append((href, "", rel))
            elif tag in ("meta", "title", "base"):
                metadata_elements.append(element)
                if tag == "meta" and markup.is_refresh(element):
                    anchors += _refresh_anchors(element.get("content", ""))
            elif tag == "template":
                if element.get("shadowrootmode") is None:
                    in_templates.update(element.iter(*_ALL_TAGS))
            elif tag == "iframe" and "srcdoc" in element.attrib:
                inline_frames.append(element.get("srcdoc"))
            elif src := element.get("src"):  # a frame
                anchors.append((src, element.get("title", ""), None))
        if "refresh" in headers or "link" in headers:
            anchors += _header_anchors(url, headers)

        metadata = markup.Metadata(url, headers, metadata_elements)
        page.title = metadata.title()
        page.base = metadata.base()
        page.nofollow = metadata.forbids("nofollow", self._agent)
        resolve = self.policy.resolver(page.base, page.encoding, page.written)
        marked = _marked_as_unsafe(elements, resolve) if may_have_hazards else {}
        for srcdoc in inline_frames if depth < _MAX_SRCDOC_DEPTH else ():
            frame = self._read_inline_frame(page.base, srcdoc, depth + 1)
            marked = frame.unsafe | marked
            page.written |= frame.written
            anchors += [
                (target, text, "nofollow" if nofollow else None)
                for target, (text, nofollow) in frame.links.items()
            ]
        _add_links(url, page, anchors, resolve, KnownLinks(self._memory, page.base))
        page.unsafe = self.policy.hazards(page.links, marked)
        page.followed = self.policy.followed(url, page.links, page.unsafe)
        return page

    def says_nofollow(self, directives: str) -> bool:
        """Say whether directives to robots tell this crawler to follow no link."""
        return markup.says(directives, ("nofollow", "none"), self._agent)

    def _read_inline_frame(self, base: str, source: str, depth: int) -> ParsedPage:
        url = urls.absolute(base)
        headers = {"content-type": "text/html; charset=utf-8"}
        return self.read(url, headers, source.encode(), depth) if url else ParsedPage("", None)

    def _parse(self, source: bytes) -> Element:
        root = markup.parse(source, self._parser)
        if source and any(error.level_name == "FATAL" for error in self._parser.error_log):
            builder: Any = _FlatTreeBuilder()
            parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, target=builder)
            return etree.fromstring(source, parser)
        return root


class _FlatTreeBuilder:
    """Builds a flat tree of the tags in `_TAGS`, since libxml2 builds none deeper than 2,048."""

    def __init__(self) -> None:
        self._root = etree.HTMLParser().makeelement("html")
        self._open: Element = None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in _TAGS:
            self._open = etree.SubElement(self._root, tag)
            for name, value in attributes.items():
                if name.replace("-", "").isalpha() and name.isascii():
                    self._open.set(name, _printable(value))

    def data(self, text: str) -> None:
        if self._open is not None and len(self._open.text or "") < limits.TEXT_LENGTH:
            self._open.text = (self._open.text or "") + _printable(text)

    def end(self, tag: str) -> None:
        if tag in _TAGS:
            self._open = None

    def close(self) -> Element:
        return self._root


def _printable(text: str) -> str:
    """Remove the characters that lxml refuses to put in a tree."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "", text)


def _wanted_elements(root: Element) -> list[Element]:
    elements: list[Element] = []
    while root is not None:  # what follows </html> lands in further roots
        elements += root.iter(*_ALL_TAGS)
        root = root.getnext()
    return elements


def alt_text(anchor: Element) -> str:
    """Return the text of a link that is a picture or an icon."""
    described = next(anchor.iter("img", "area"), None)
    alt = None if described is None else described.get("alt")
    return str(alt or anchor.get("aria-label") or anchor.get("title", ""))


def _refresh_anchors(content: str) -> list[Anchor]:
    """Return the one link in a value such as "0; url=/next", or no link if it names no URL."""
    match = _REFRESH.match(content)
    if match is None:
        return []
    href = match["href"].partition(match["quote"])[0] if match["quote"] else match["href"]
    return [(href, "", None)]


def _header_anchors(url: str, headers: Headers) -> list[Anchor]:
    """Return the links in a response's Refresh and Link headers."""
    hrefs = [href for href, _, _ in _refresh_anchors(headers.get("refresh", ""))]
    if any(word in headers.get("link", "").lower() for word in ("next", "prev", "hreflang")):
        from requests.utils import parse_header_links  # slow to import, and few crawls need it

        for link in parse_header_links(headers["link"]):
            if markup.names_a_page(link.get("rel", ""), has_hreflang="hreflang" in link):
                hrefs.append(link["url"])
    return [(urls.from_header(url, href) or url, "", None) for href in hrefs]


def _marked_as_unsafe(elements: list[Element], resolve: _Resolver) -> Hazards:
    """Return the targets whose links have attributes that make them unsafe to follow."""
    anchors = [each for each in elements if each.tag in ("a", "area") and each.get("href")]
    hazards = [hazard_of(anchor.attrib) for anchor in anchors]
    if not any(hazards):
        return {}
    return hazards_among(
        (resolve(anchor.get("href")), hazard)
        for anchor, hazard in zip(anchors, hazards, strict=True)
        if urls.without_anchor(anchor.get("href"))
    )


def _add_links(
    url: str, page: ParsedPage, anchors: list[Anchor], resolve: _Resolver, known: KnownLinks
) -> None:
    """Resolve the anchors into `page.links`, up to the limit for a page."""
    links = page.links
    of_origin, of_folder = known.of_origin.get, known.of_folder.get
    # Manuals link to one page many times, with different fragments. Once such a link has a text
    # and no `rel`, the later ones can change nothing, and are not resolved.
    complete = set()
    has_routes = False
    for anchor in anchors:
        link = of_origin(anchor) or of_folder(anchor)
        if link is None:
            href, text, rel = anchor
            if "#" in href:
                before, _, fragment = href.partition("#")
                if fragment.startswith(("/", "!")) and (before or page.scripts):
                    has_routes = True  # a page without scripts has no views of its own
                else:
                    href = f"{before}#"
                    if href in complete:
                        continue
                    if rel is None and text.strip():
                        complete.add(href)
            resolved = resolve(href)
            if resolved is None:
                continue
            link = resolved, (tidy(text), rel is not None and rel_says_nofollow(rel))
            if resolved not in page.written:
                known.add(anchor, link)
        target, entry = link
        if target in links:
            add_link(links, target, *entry)
        elif len(links) < limits.LINKS_PER_PAGE:
            links[target] = entry
        else:
            page.cut_short = True
            break
    if page.nofollow:
        page.links = {target: (text, True) for target, (text, _) in links.items()}
    if has_routes:
        heading_ids = {heading.get("id") for heading in page.root.iter(*routes.HEADINGS)}
        page.links = routes.without_heading_anchors(url, page.links, heading_ids)
