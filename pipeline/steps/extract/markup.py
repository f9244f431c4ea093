"""Recognise, decode and parse HTML, and read what a page says of itself.

The crawl, the handlers and the audit all read pages through this module, so they agree on a page's
encoding, its base URL and its directives to robots.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from lxml import etree
from w3lib.encoding import html_to_unicode

from pipeline.core import limits, urls
from pipeline.core.messages import Headers

#: An lxml element. The type stubs of lxml are too incomplete to be of use.
Element = Any

_HTML_START = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*<(?:!--|(?:!doctype html|html|head|script|iframe|h1|div|font|table|a"
    rb"|style|title|b|body|br|p|meta)[\s>])",
    re.IGNORECASE,
)
_WORDS = re.compile(r"[\w-]+:?")
_NOT_SHOWN = ("title", "script", "style", "noscript", "template")
_NEIGHBOURS = frozenset({"next", "prev", "previous"})


def media_type(headers: Headers) -> str | None:
    """Return the Content-Type without parameters. Of several, the last counts, as in browsers."""
    value = headers.get("content-type", "")
    if "," in value:
        value = next((each for each in reversed(value.split(",")) if "/" in each), "")
    return value.partition(";")[0].strip().lower() or None


def is_html(content_type: str | None, body: bytes) -> bool:
    """Say whether a body is HTML, by its `media_type` or, if that says nothing, by its start."""
    is_unknown = content_type in ("*/*", "unknown/unknown", "application/unknown")
    if content_type and "/" in content_type and not is_unknown:
        return content_type in ("text/html", "application/xhtml+xml")
    return bool(_HTML_START.match(body))


def decode(headers: Headers, body: bytes) -> tuple[str, str]:
    """Return the encoding that a browser would choose for a body, and the decoded text."""
    return html_to_unicode(headers.get("content-type"), body)


def new_parser(parser_class: Any = etree.HTMLParser) -> Any:
    """Return a parser for `parse`, which only one thread may use."""
    return parser_class(encoding="utf-8", huge_tree=True, collect_ids=False)


def parse(source: bytes, parser: Any) -> Element:
    """Return the root of HTML in UTF-8. A document without elements gives an empty `html`."""
    root = etree.fromstring(source, parser) if source else None
    return parser.makeelement("html") if root is None else root


def tidy(text: str) -> str:
    """Collapse the white space in a text, and cut the text to the length that is stored."""
    if len(text) <= limits.TEXT_LENGTH:
        return " ".join(text.split())
    return " ".join(text[: 8 * limits.TEXT_LENGTH].split())[: limits.TEXT_LENGTH]


def raw_text_of(element: Element) -> str:
    """Return all the text within an element, as it stands in the source."""
    if not len(element):
        return element.text or ""
    return etree.tostring(element, method="text", encoding="unicode", with_tail=False)


def text_of(element: Element) -> str:
    """Return the text within an element as one line of bounded length, fit for a column."""
    return tidy(raw_text_of(element))


def has_at_most_words(root: Element, count: int) -> bool:
    """Say whether a page would show at most so many words if its scripts added none."""
    for element in root.iter():
        is_shown = isinstance(element.tag, str) and element.tag not in _NOT_SHOWN
        if is_shown and element.text and next(element.iterancestors(*_NOT_SHOWN), None) is None:
            count -= len(element.text.split())
        if element.tail and next(element.iterancestors(*_NOT_SHOWN), None) is None:
            count -= len(element.tail.split())
        if count < 0:
            return False
    return True


def names_a_page(rel: str, *, has_hreflang: bool) -> bool:
    """Say whether a `link` leads to the next or the previous page, or to a translation."""
    words = rel.lower().split()
    return not _NEIGHBOURS.isdisjoint(words) or (has_hreflang and "alternate" in words)


def is_refresh(meta: Element) -> bool:
    """Say whether a `meta` element reloads its page or forwards to another."""
    return bool(meta.get("http-equiv", "").strip().lower() == "refresh")


def rel_says_nofollow(rel: str) -> bool:
    return "nofollow" in _WORDS.findall(rel.lower())


def says(directives: str, words: tuple[str, ...], agent: str) -> bool:
    """Say whether directives to robots give one of `words` to the crawler named `agent`.

    In X-Robots-Tag, a name with a colon says which crawler the directives after it are for.
    """
    is_for_agent = True
    is_argument = False  # such as the "none" of "max-image-preview: none"
    for word in _WORDS.findall(directives.lower()):
        if is_for_agent and not is_argument and word in words:
            return True
        is_argument = word.startswith(("max-", "unavailable_after"))
        if word.endswith(":") and not is_argument and not word[0].isdigit():
            is_for_agent = word[:-1] == agent
    return False


class Metadata:
    """What a page says of itself, in its headers and its `title`, `base`, `meta` and `link` tags.

    Each fact is worked out only when it is asked for, and the caller passes only the elements
    that it needs. So the crawl does not pay for what the audit alone reads.
    """

    def __init__(self, url: str, headers: Headers, elements: Iterable[Element]) -> None:
        self._url = url
        self._headers = headers
        self._by_tag: dict[str, list[Element]] = {"title": [], "base": [], "meta": [], "link": []}
        for element in elements:
            self._by_tag[element.tag].append(element)

    def title(self) -> str | None:
        """Return the text of the first `title` that does not belong to an SVG picture."""
        for title in self._by_tag["title"]:
            if next(title.iterancestors("svg"), None) is None:
                return text_of(title)
        return None

    def base(self) -> str:
        """Return the URL against which the page's links resolve."""
        for base in self._by_tag["base"]:
            if base.get("href") is not None:
                return urls.base_of(self._url, base.get("href"))
        return self._url

    def forbids(self, directive: str, agent: str) -> bool:
        """Say whether X-Robots-Tag or a `meta` gives "nofollow" or "noindex" to a crawler."""
        all_directives = self._contents("robots", agent)
        if "x-robots-tag" in self._headers:
            all_directives.append(self._headers["x-robots-tag"])
        if not all_directives:  # as on most pages
            return False
        return any(says(directives, (directive, "none"), agent) for directives in all_directives)

    def description(self) -> str | None:
        """Return the first description that is not empty."""
        return next(filter(None, map(tidy, self._contents("description"))), None)

    def canonicals(self) -> list[str]:
        """Return the distinct canonical URLs that `link` elements and the Link header name."""
        from requests.utils import parse_header_links  # slow to import, and no crawl needs it

        found = set()
        for link in self._by_tag["link"]:
            if _is_canonical(link.get("rel", "")) and link.get("href") is not None:
                found.add(urls.resolver(self.base())(link.get("href")))
        for link in parse_header_links(self._headers.get("link", "")):
            if _is_canonical(link.get("rel", "")):
                found.add(urls.from_header(self._url, link["url"]))
        return sorted(filter(None, found))

    def forwards(self) -> bool:
        """Say whether a `meta` element sends the reader on to another URL."""
        metas = self._by_tag["meta"]
        return any(is_refresh(meta) and "=" in meta.get("content", "") for meta in metas)

    def _contents(self, *names: str) -> list[str]:
        """Return the `content` of each `meta` element that has one of these names."""
        return [
            meta.get("content", "")
            for meta in self._by_tag["meta"]
            if meta.get("name", "").strip().lower() in names
        ]


def _is_canonical(rel: str) -> bool:
    return "canonical" in rel.lower().split()
