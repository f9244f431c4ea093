"""Find the files that a page or a style sheet loads, such as its images, scripts and fonts."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from pipeline.core import limits, schemas, urls
from pipeline.core.messages import Headers, Resources
from pipeline.steps.extract import markup
from pipeline.steps.extract.markup import Element
from pipeline.steps.extract.page_reader import ParsedPage

#: Not a file that is loaded, but a URL that must answer all the same.
CANONICAL = "canonical"

_KIND_OF_REL = {
    "stylesheet": "style",
    "modulepreload": "script",
    "icon": "image",
    "apple-touch-icon": "image",
    **dict.fromkeys(("manifest", "search", "license", "author", "help"), "other"),
    "canonical": CANONICAL,
}
_ATTRIBUTE_OF_OTHERS = {"embed": "src", "object": "data", "blockquote": "cite", "q": "cite"}
_FEED_TYPES = ("application/rss+xml", "application/atom+xml")
_PRELOADED_KINDS = ("style", "script", "font", "image")
_SCRIPT_TYPE = re.compile(
    r"\s*(?:module|(?:text|application)/(?:x-)?(?:java|ecma)script)?\s*", re.I
)
#: A candidate's URL runs to the next space, and may hold commas. Its descriptor runs to a comma.
_SRCSET_CANDIDATE = re.compile(r"([^\s,](?:\S*[^\s,])?)(?:,+(?:\s|$)|\s[^,]*|$)")
#: A lazy loader fills in a pattern such as `{width}`, and Holder.js draws the image by itself.
_NO_URL_YET = re.compile(r"\{|%7B|^holder\.js/")
_CSS_STRING = r"""(?:"(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+')"""
#: Comments and strings are matched too, so that what stands in them is not taken for a URL.
_CSS_TOKEN = re.compile(
    rf"/\*.*?(?:\*/|\Z)|@namespace[^;]*+|(?P<imports>@import\s*+)(?P<imported>{_CSS_STRING})?"
    rf"|url\(\s*+(?P<url>{_CSS_STRING}|(?:\\.|[^\s()\\])*+)\s*\)"
    rf"|image-set\(\s*+(?P<first>{_CSS_STRING})|,\s*+(?P<later>{_CSS_STRING})(?=\s*[\d.]+x\b)"
    rf"|{_CSS_STRING}",
    re.IGNORECASE | re.DOTALL,
)
_CSS_ESCAPE = re.compile(r"\\(?:([0-9a-f]{1,5})\s?|(.))", re.IGNORECASE | re.DOTALL)
_FONT = re.compile(r"\.(?:woff2?|[ot]tf|eot)(?:$|[?#])", re.IGNORECASE)

#: A URL as it is written, and its kind.
_Reference = tuple[str | None, str]


class Loader(NamedTuple):
    """A page or a style sheet, with what it loads."""

    task_id: int
    url: str
    found_in: str
    resources: Resources


def of_page(url: str, headers: Headers, body: bytes, page: ParsedPage) -> Resources:
    """Return what a page's markup and its own styles load, and its canonical URL."""
    references: list[_Reference] = []
    for element in page.loading:
        references += _references_of(element)
    if b"(" in body and b"url(" in body:  # the search for one byte is far quicker
        for style in page.root.xpath("//@style[contains(., 'url(')]", smart_strings=False):
            references += _css_references(style)
    if "link" in headers:
        references += [(each, CANONICAL) for each in markup.Metadata(url, headers, ()).canonicals()]
    if not references:
        return {}
    return _resolved(url, references, urls.resolver(page.base, page.encoding))


def of_style_sheet(url: str, headers: Headers, body: bytes) -> Resources:
    return _resolved(url, _css_references(markup.decode(headers, body)[1]), urls.resolver(url))


def of_browser(url: str, loaded: Iterable[tuple[str, str]]) -> Resources:
    """Return the scripts, styles and fonts among the URLs and initiators that a browser lists."""
    references = []
    for name, initiator in loaded:
        path = name.partition("?")[0]
        if _FONT.search(path):
            references.append((name, "font"))
        elif path.endswith(".css"):
            references.append((name, "style"))
        elif initiator == "script" or path.endswith((".js", ".mjs")):
            references.append((name, "script"))
    return _resolved(url, references, urls.absolute)


def rows_of(loaders: Sequence[Loader]) -> pa.Table:
    """Return the rows of `resources`. They are many, so they are built by column."""
    if not loaders:
        return schemas.from_rows([], schemas.RESOURCES)
    columns = {
        "source": [each.url for each in loaders for _ in each.resources],
        "url": [url for each in loaders for url in each.resources],
        "kind": [kind for each in loaders for kind in each.resources.values()],
        "found_in": [each.found_in for each in loaders for _ in each.resources],
        "task": [each.task_id for each in loaders for _ in each.resources],
    }
    return schemas.from_columns(columns, schemas.RESOURCES)


def _resolved(
    own_url: str, references: Iterable[_Reference], resolve: Callable[[str], str | None]
) -> Resources:
    found: Resources = {}
    for written, kind in references:
        if not written or written.startswith(("data:", "#")) or written.isspace():
            continue
        url = resolve(written)
        if url and len(url) <= limits.URL_LENGTH and len(found) < limits.LINKS_PER_PAGE:
            found.setdefault(urls.document_of(url), kind)
    found.pop(urls.document_of(own_url), None)
    return found


def _references_of(element: Element) -> Iterable[_Reference]:
    tag = element.tag
    if tag == "script":
        runs = "type" not in element.attrib or _SCRIPT_TYPE.fullmatch(element.get("type"))
        return [(element.get("src"), "script")] if runs else []
    if tag == "link":
        return _link_references(element)
    if tag == "style":
        return _css_references(element.text or "")
    if tag == "img" or (tag == "source" and "srcset" in element.attrib):
        sources = [element.get("src"), *_SRCSET_CANDIDATE.findall(element.get("srcset", ""))]
        lazy = [element.get("data-src"), *_SRCSET_CANDIDATE.findall(element.get("data-srcset", ""))]
        sources += [each for each in lazy if each and not _NO_URL_YET.search(each)]
        return [(source, "image") for source in sources]
    if tag == "input":
        return [(element.get("src"), "image")] if element.get("type", "").lower() == "image" else []
    if tag in ("image", "use"):
        return [(element.get("href") or element.get("xlink:href"), "image")]
    if tag in _ATTRIBUTE_OF_OTHERS:
        return [(element.get(_ATTRIBUTE_OF_OTHERS[tag]), "other")]
    return [(element.get("src"), "media"), (element.get("poster"), "image")]


def _link_references(link: Element) -> list[_Reference]:
    words = link.get("rel", "").lower().split()
    kinds = [_KIND_OF_REL[word] for word in words if word in _KIND_OF_REL]
    if "preload" in words and link.get("as") in _PRELOADED_KINDS:
        kinds.append(link.get("as"))
    if "alternate" in words and link.get("type") in _FEED_TYPES and "?" not in link.get("href", ""):
        kinds.append("other")  # a feed with a query is one of endlessly many
    return [(link.get("href"), kind) for kind in kinds]


def _css_references(css: str) -> Iterator[_Reference]:
    end_of_import = -1
    for match in _CSS_TOKEN.finditer(css):
        if match["imports"]:
            end_of_import = match.end()
        written = match["imported"] or match["url"] or match["first"] or match["later"]
        if not written:
            continue
        written = _CSS_ESCAPE.sub(_unescaped, written[1:-1] if written[0] in "\"'" else written)
        if match["imported"] or match.start() == end_of_import:
            yield written, "style"
        else:
            yield written, "font" if _FONT.search(written) else "image"


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else escape[2]
