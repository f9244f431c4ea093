"""The title and links of an HTML page, as a browser without scripts would find them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from lxml import etree
from w3lib.encoding import html_to_unicode

from pipeline.core import limits, urls
from pipeline.core.agents import product_token
from pipeline.core.links import (
    TELLING_ATTRIBUTES,
    Hazards,
    LinkPolicy,
    Links,
    hazard_of,
    hazards_among,
)
from pipeline.core.messages import Headers

_TAGS = ("a", "area", "frame", "iframe", "base", "meta", "title", "script", "template")
_SNIFFED = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*<(?:!--|(?:!doctype html|html|head|script|iframe|h1|div|font|table|a"
    rb"|style|title|b|body|br|p|meta)[\s>])",
    re.IGNORECASE,
)
_REFRESH = re.compile(
    r"\s*[\d.]+(?:\s*[;,]\s*|\s+)(?:url\s*=\s*)?(['\"]?)(.+)", re.IGNORECASE | re.DOTALL
)
_WORDS = re.compile(r"[\w-]+:?")
_TELLING = frozenset(TELLING_ATTRIBUTES)


@dataclass(slots=True)
class Markup:
    encoding: str
    base: str = ""  # what its links resolve against
    title: str | None = None
    links: Links = field(default_factory=dict)
    unsafe: Hazards = field(default_factory=dict)
    followed: list[str] = field(default_factory=list)  # the targets that a crawl goes on to
    nofollow: bool = False  # said of the whole page
    cut_short: bool = False  # it has more links than the limit
    root: Any = None
    scripts: list[Any] = field(default_factory=list)


def media_type(headers: Headers) -> str | None:
    """Of several Content-Type values, browsers take the last."""
    kind = headers.get("content-type", "")
    if "," in kind:
        kind = next((each for each in reversed(kind.split(",")) if "/" in each), "")
    return kind.partition(";")[0].strip().lower() or None


def is_html(kind: str | None, body: bytes) -> bool:
    if kind and "/" in kind and kind not in ("*/*", "unknown/unknown", "application/unknown"):
        return kind in ("text/html", "application/xhtml+xml")
    return bool(_SNIFFED.match(body))


def tidy(text: str) -> str:
    if len(text) <= limits.TEXT_LENGTH:
        return " ".join(text.split())
    return " ".join(text[: 8 * limits.TEXT_LENGTH].split())[: limits.TEXT_LENGTH]


def rel_says_nofollow(rel: str) -> bool:
    return "nofollow" in _WORDS.findall(rel.lower())


def says(directives: str, words: tuple[str, ...], agent: str) -> bool:
    """In X-Robots-Tag, a name with a colon says which crawler the rest is for."""
    ours, value = True, False
    for word in _WORDS.findall(directives.lower()):
        if ours and not value and word in words:
            return True
        value = word.startswith(("max-", "unavailable_after"))
        if word.endswith(":") and not value and not word[0].isdigit():
            ours = word[:-1] == agent
    return False


def add_link(links: Links, target: str, text: str, nofollow: bool) -> None:
    """Several links to one target are one: followed if any is, with the first text."""
    if known := links.get(target):
        links[target] = known[0] or text, known[1] and nofollow
    else:
        links[target] = text, nofollow


class MarkupReader:
    """For use by one thread."""

    def __init__(
        self, user_agent: str, policy: LinkPolicy | None = None, parser: Any = etree.HTMLParser
    ) -> None:
        self.policy = policy or LinkPolicy()
        self._agent = product_token(user_agent)
        self._parser = parser(encoding="utf-8", huge_tree=True, collect_ids=False)

    def read(self, url: str, headers: Headers, body: bytes) -> Markup:
        encoding, text = html_to_unicode(headers.get("content-type"), body)
        page = Markup(encoding, nofollow=self.says_nofollow(headers.get("x-robots-tag", "")))
        base, anchors, inert = None, [], set[Any]()
        elements = self._elements(text.encode("utf-8", "replace"), page)
        may_be_marked = False
        for element in elements:
            tag = element.tag
            if inert and element in inert:
                continue
            if tag == "a" or tag == "area":
                if (href := element.get("href")) is not None or (href := element.get("xlink:href")):
                    words = _text_in(element) if len(element) else element.text
                    names = element.keys()
                    rel = element.get("rel") if "rel" in names else None
                    anchors.append((href, words or _alternative(element), rel))
                    may_be_marked = may_be_marked or not _TELLING.isdisjoint(names)
            elif tag == "script":
                page.scripts.append(element)
            elif tag == "meta":
                content = element.get("content", "")
                if element.get("name", "").strip().lower() in ("robots", self._agent):
                    page.nofollow |= self.says_nofollow(content)
                elif element.get("http-equiv", "").strip().lower() == "refresh":
                    anchors += _refresh(content)
            elif tag == "title":
                if page.title is None and next(element.iterancestors("svg"), None) is None:
                    page.title = tidy(_text_in(element))
            elif tag == "base":
                base = element.get("href") if base is None else base
            elif tag == "template":
                if element.get("shadowrootmode") is None:
                    inert.update(element.iter(*_TAGS))
            elif source := element.get("src"):
                anchors.append((source, element.get("title", ""), None))
        for href, _, _ in _refresh(headers.get("refresh", "")):
            anchors.append((urls.from_header(url, href) or url, "", None))
        page.base = urls.base_of(url, base)
        _resolve(page, anchors)
        marked = _marked_as_unsafe(page, elements) if may_be_marked else {}
        page.unsafe = self.policy.hazards(page.links, marked)
        page.followed = self.policy.followed(url, page.links, page.unsafe)
        return page

    def says_nofollow(self, directives: str) -> bool:
        return says(directives, ("nofollow", "none"), self._agent)

    def _elements(self, data: bytes, page: Markup) -> list[Any]:
        root: Any = etree.fromstring(data, self._parser) if data else None
        if any(fault.level_name == "FATAL" for fault in self._parser.error_log):
            flat: Any = _Flat()
            parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, target=flat)
            root = etree.fromstring(data, parser)
        page.root, elements = root, []
        while root is not None:  # what follows </html> lands in further roots
            elements += root.iter(*_TAGS)
            root = root.getnext()
        return elements


class _Flat:
    """libxml2 builds no tree deeper than 2,048. This one holds only the elements that matter."""

    def __init__(self) -> None:
        self._root = etree.HTMLParser().makeelement("html")
        self._open: Any = None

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

    def close(self) -> Any:
        return self._root


def _printable(text: str) -> str:
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "", text)


def _text_in(element: Any) -> str:
    return etree.tostring(element, method="text", encoding="unicode", with_tail=False)


def _alternative(element: Any) -> str:
    """The text of a link that is a picture."""
    described = next(element.iter("img", "area"), None)
    return "" if described is None else described.get("alt", "")


def _refresh(content: str) -> list[tuple[str, str, None]]:
    match = _REFRESH.match(content)
    return [(match[2].partition(match[1])[0] if match[1] else match[2], "", None)] if match else []


def _marked_as_unsafe(page: Markup, elements: list[Any]) -> Hazards:
    anchors = [each for each in elements if each.tag in ("a", "area") and each.get("href")]
    hazards = [hazard_of(anchor.attrib) for anchor in anchors]
    if not any(hazards):
        return {}
    resolve = urls.resolver(page.base, page.encoding)
    return hazards_among(
        (resolve(anchor.get("href")), hazard)
        for anchor, hazard in zip(anchors, hazards, strict=True)
        if not anchor.get("href").startswith("#")
    )


def _resolve(page: Markup, anchors: list[tuple[str, str, str | None]]) -> None:
    resolve, links, whole_page = urls.resolver(page.base, page.encoding), page.links, page.nofollow
    settled = set()  # manuals link to one page many times, with different fragments
    for href, text, rel in anchors:
        if "#" in href:
            if (href := href[: href.index("#") + 1]) in settled:
                continue
            if rel is None and text.strip():
                settled.add(href)
        if (target := resolve(href)) is None:
            continue
        nofollow = whole_page or (rel is not None and rel_says_nofollow(rel))
        if target in links:
            add_link(links, target, tidy(text), nofollow)
        elif len(links) < limits.LINKS_PER_PAGE:
            links[target] = tidy(text), nofollow
        else:
            page.cut_short = True
            break
