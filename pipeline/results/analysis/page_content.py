"""Read all that the audit, the diff and the page facts need from one stored page."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import regex
from lxml import etree
from xxhash import xxh3_64_hexdigest

from pipeline.core import limits, urls
from pipeline.core.errors import InputError
from pipeline.core.messages import Headers
from pipeline.results.analysis import malformed
from pipeline.steps.extract import markup
from pipeline.steps.extract.markup import Element

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_METADATA = ("title", "base", "meta", "link")
_SOURCE_OF_FRAMES = {"iframe": "src", "frame": "src", "embed": "src", "object": "data"}
_READ_TAGS = (*_METADATA, "script", "img", *_SOURCE_OF_FRAMES)
_UNSEEN = ("script", "style", "template", "noscript", "svg", etree.Comment)
_BOILERPLATE = ("nav", "aside", "footer")
_INLINE = ("b", "i", "u", "em", "strong", "mark", "small", "code", "sub", "sup", "wbr")
_PICTURES = ("img", "svg", "canvas", "video", "iframe", "frame", "input", "embed", "object")
_INDEXER = "googlebot"  # the crawler whose directives decide whether a page is indexed
#: A link with one of these is a button for a script, whatever its fragment says.
_IS_BUTTON = "@onclick or @role='button' or @role='tab' or @data-toggle or @data-bs-toggle"
_PERMALINK_SIGNS = " \u00b6#\u200b"
_MAX_PLACEHOLDER_WORDS = 2  # such as "Loading app..."
_MAX_PLACEHOLDER_LENGTH = 30
_MORE_WORDS = 1.25  # scripts have changed the text if it has grown or shrunk by this factor


class PageContent(NamedTuple):
    """What one body says. Each field but `task` is a column of `Content.facts`."""

    task: int
    canonicals: Sequence[str] = ()
    title: str | None = None
    description: str | None = None
    noindex: bool = False
    is_shell: bool = False  # next to empty until a script fills it
    is_page: bool = False  # HTML that does not only forward to another page
    body_hash: str | None = None
    text_hash: str = ""  # `likeness.sketch` gives this and `words`, for a whole batch at once
    words: int = 0
    is_html: bool = False
    has_dom: bool = False
    has_scripts: bool = False
    is_blank: bool = False  # it shows neither a word nor a picture
    opening: str = ""  # the start of its main text
    language: str | None = None
    headings: Sequence[tuple[str, str]] = ()  # each is a tag and a text
    h1s: Sequence[str] = ()
    base: str = ""
    ids: str = ""  # the places that a link can name, one on each line
    anchor_links: str = ""  # the links with a fragment as they are written, one on each line
    malformed_links: Sequence[tuple[str, str]] = ()  # each with its fault
    translations: Sequence[tuple[str, str | None]] = ()  # each is a language and a URL
    insecure_frames: Sequence[str] = ()  # the http URLs that an https page embeds
    json_ld_faults: Sequence[str] = ()
    images_without_alt: Sequence[str] = ()
    missing_headers: Sequence[str] = ()
    last_modified: str | None = None
    changed_by_scripts: str | None = None
    extracted: Sequence[str | None] = ()  # for each selector of --extract


@dataclass(frozen=True)
class Reading:
    """What the user wants read from each page, and left out of it."""

    extracted: Sequence[str] = ()  # XPaths
    ignored_elements: Sequence[str] = ()  # XPaths
    ignored_text: Sequence[str] = ()  # regular expressions

    def without_ignored(self, text: str) -> str:
        for pattern in self.ignored_text:
            try:
                text = regex.sub(
                    pattern, "", " ".join(text.split()), timeout=limits.PATTERN_SECONDS
                )
            except TimeoutError:
                raise InputError(f"--ignore-text {pattern} takes too long; simplify it") from None
        return text


class PageContentReader:
    """Reads pages. Only one thread may use a reader."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._parser = markup.new_parser()
        self._extractors = [etree.XPath(each, smart_strings=False) for each in reading.extracted]
        self._hrefs = etree.XPath("/descendant::a/@href", smart_strings=False)
        self._ids = etree.XPath("/descendant::*/@id | /descendant::a/@name", smart_strings=False)
        self._buttons = etree.XPath(f"//a[{_IS_BUTTON}]/@href", smart_strings=False)

    def read(
        self, task_id: int, url: str, headers: Headers, html: str, dom: str | None
    ) -> tuple[PageContent, str]:
        """Return what a page says and its main text, as the browser has shown it if one has."""
        sent, sent_text = self._read_html(task_id, url, headers, html)
        if not dom:
            return sent, sent_text
        shown, text = self._read_html(task_id, url, headers, dom)
        words, sent_words = text.split(), sent_text.split()
        return shown._replace(
            has_dom=True,
            # A rendered page must still be a duplicate of its twin that was not rendered.
            body_hash=sent.body_hash if words == sent_words else shown.body_hash,
            noindex=shown.noindex or sent.noindex,  # a search engine would not run the script
            ids=f"{shown.ids}\n{sent.ids}",
            changed_by_scripts=_changes(sent, shown, len(sent_words), len(words)),
        ), text

    def _read_html(
        self, task_id: int, url: str, headers: Headers, html: str
    ) -> tuple[PageContent, str]:
        source = html.encode("utf-8", "replace")
        root = markup.parse(source, self._parser)
        if b"<template" in source:  # a browser leaves these inert
            for template in root.xpath("//template[not(@shadowrootmode)]"):
                template.clear(keep_tail=True)
        for xpath in self._reading.ignored_elements:
            for ignored in filter(etree.iselement, root.xpath(xpath)):
                ignored.clear(keep_tail=True)
        by_tag: dict[str, list[Element]] = {tag: [] for tag in _READ_TAGS}
        headings = []
        for element in root.iter(*by_tag, *_HEADINGS):
            if element.tag in _HEADINGS:
                headings.append((element.tag, _heading_text(element)))
            else:
                by_tag[element.tag].append(element)
        metadata = markup.Metadata(url, headers, (e for tag in _METADATA for e in by_tag[tag]))
        base = metadata.base()
        hrefs: Any = self._hrefs(root)
        ids: Any = self._ids(root)
        has_picture = next(root.iter(*_PICTURES), None) is not None
        content = PageContent(
            task_id,
            canonicals=metadata.canonicals(),
            title=metadata.title(),
            description=metadata.description(),
            noindex=metadata.forbids("noindex", _INDEXER),
            is_page=not metadata.forwards(),
            body_hash=xxh3_64_hexdigest(source),
            is_html=True,
            has_scripts=bool(by_tag["script"]),
            language=root.get("lang", "").strip() or headers.get("content-language"),
            headings=headings,
            h1s=[text for tag, text in headings if tag == "h1" and text],
            base=base,
            ids="\n".join(ids),
            anchor_links=self._anchor_links(root, hrefs),
            malformed_links=malformed.faults_among(hrefs, base),
            translations=_translations(url, base, headers, by_tag["link"]),
            insecure_frames=_insecure_frames(base, by_tag) if url.startswith("https:") else (),
            json_ld_faults=list(filter(None, map(_json_ld_fault, by_tag["script"]))),
            images_without_alt=[_source(each, base) for each in by_tag["img"] if _lacks_alt(each)],
            missing_headers=_missing_headers(url, headers, by_tag["meta"]),
            last_modified=headers.get("last-modified"),
            extracted=[_as_text(extract(root)) for extract in self._extractors],
        )
        text, shows_words = _main_text(root)  # last, since it takes the tree apart
        text = self._reading.without_ignored(text)
        opening = " ".join(text.split(maxsplit=30)[:30])[: limits.TEXT_LENGTH]
        return content._replace(
            is_shell=content.has_scripts and _is_placeholder(opening),
            is_blank=not (shows_words or has_picture),
            opening=opening,
        ), text

    def _anchor_links(self, root: Element, hrefs: list[str]) -> str:
        with_fragment = dict.fromkeys(href.strip() for href in hrefs if "#" in href)
        if with_fragment:
            buttons: Any = self._buttons(root)
            for href in buttons:
                with_fragment.pop(href.strip(), None)
        return "\n".join(with_fragment)


def _is_placeholder(text: str) -> bool:
    """Characters count too, since a paragraph of Chinese or Japanese has no space."""
    return text.count(" ") < _MAX_PLACEHOLDER_WORDS and len(text) <= _MAX_PLACEHOLDER_LENGTH


def _heading_text(heading: Element) -> str:
    """Return a heading's words, or those of the picture that stands in their place."""
    text = (
        markup.text_of(heading).rstrip(_PERMALINK_SIGNS)
        if len(heading)
        else markup.text_of(heading)
    )
    return text or markup.tidy(" ".join(heading.xpath(".//img/@alt")))


def _translations(
    url: str, base: str, headers: Headers, links: list[Element]
) -> list[tuple[str, str | None]]:
    found = [
        (link.get("hreflang"), urls.resolver(base)(link.get("href", "")))
        for link in links
        if "hreflang" in link.attrib and "alternate" in link.get("rel", "").lower().split()
    ]
    if "hreflang" in headers.get("link", ""):
        from requests.utils import parse_header_links  # slow to import

        named = (link for link in parse_header_links(headers["link"]) if "hreflang" in link)
        found += [(link["hreflang"], urls.from_header(url, link["url"])) for link in named]
    return found


def _insecure_frames(base: str, by_tag: Mapping[str, list[Element]]) -> list[str]:
    written = (each.get(name) for tag, name in _SOURCE_OF_FRAMES.items() for each in by_tag[tag])
    sources = dict.fromkeys(urls.resolver(base)(each) for each in written if each)
    return [each for each in sources if each and each.startswith("http:")]


def _json_ld_fault(script: Element) -> str | None:
    if script.get("type", "").strip().lower() != "application/ld+json":
        return None
    try:
        value = json.loads(script.text or "")
    except (ValueError, RecursionError) as error:
        return f"it is not JSON: {error}"
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, Mapping):
            return "it is no object"
        if "@context" not in item:
            return "it has no @context"
        if not item.keys() & {"@type", "type", "@graph", "@id"}:
            return "it has no @type"
    return None


def _lacks_alt(image: Element) -> bool:
    """An empty `alt` marks decoration, and is right. So are the other ways to name or hide."""
    if any(name in image.attrib for name in ("alt", "aria-label", "aria-labelledby", "hidden")):
        return False
    is_hidden = image.get("role") in ("presentation", "none") or image.get("aria-hidden") == "true"
    return not is_hidden and image.get("width") not in ("0", "1")


def _source(image: Element, base: str) -> str:
    """Return an image's URL. The `src` of one that loads lazily is only a placeholder."""
    written = image.get("data-src") or image.get("src") or ""
    return (written and urls.resolver(base)(written)) or written


def _missing_headers(url: str, headers: Headers, metas: list[Element]) -> list[str]:
    present = set(headers)
    for meta in metas:
        if meta.get("http-equiv", "").lower() == "content-security-policy":
            present.add("content-security-policy")
        elif meta.get("name") == "referrer":
            present.add("referrer-policy")
    if "frame-ancestors" in headers.get("content-security-policy", ""):
        present.add("x-frame-options")
    wanted = [
        "content-security-policy",
        "x-content-type-options",
        "x-frame-options",
        "referrer-policy",
    ]
    if url.startswith("https:"):
        wanted.append("strict-transport-security")
    return [name for name in wanted if name not in present]


def _as_text(found: Any) -> str | None:
    """Return the result of an XPath as one cell."""
    if isinstance(found, float):
        return re.sub(r"\.0$", "", str(found))
    items = found if isinstance(found, list) else [found]
    texts = (markup.text_of(e) if etree.iselement(e) else markup.tidy(str(e)) for e in items)
    return " | ".join(filter(None, texts))[: limits.TEXT_LENGTH] or None


def _changes(sent: PageContent, shown: PageContent, words_sent: int, words: int) -> str | None:
    names = {
        "title": "title",
        "description": "description",
        "canonicals": "canonical",
        "noindex": "noindex",
        "h1s": "h1",
    }
    changes = [name for key, name in names.items() if getattr(sent, key) != getattr(shown, key)]
    if max(words, words_sent) > _MORE_WORDS * min(words, words_sent):
        changes.append(f"words from {words_sent} to {words}")
    return ", ".join(changes) or None


def _main_text(root: Element) -> tuple[str, bool]:
    """Return the text of the only `main` element, or else all text but the site's boilerplate.

    Some themes put the site's menu in `main`, so a `nav` counts there only if nothing else does.

    The second value says whether the page has any word at all.
    """
    etree.strip_elements(root, "title", *_UNSEEN, with_tail=False)
    etree.strip_tags(root, *_INLINE)
    mains = root.xpath("/descendant::main | /descendant::*/@role[. = 'main']/..")
    if len(mains) == 1:
        text = " ".join(mains[0].itertext())
        if text.strip():
            if mains[0].find(".//nav") is not None:
                etree.strip_elements(mains[0], "nav", with_tail=False)
                text = " ".join(mains[0].itertext()).strip() or text
            return text, True
    shows_words = any(map(str.strip, root.itertext()))
    etree.strip_elements(root, *_BOILERPLATE, with_tail=False)
    for header in root.xpath("*/header"):  # without a <body> tag, libxml2 leaves it in the head
        header.clear(keep_tail=True)
    return " ".join(root.itertext()), shows_words
