"""Read a sitemap a piece at a time: XML, an index, RSS, Atom or plain text, gzipped or not.

An XML parser either rejects the sloppy sitemaps that sites really serve, or, in recovery,
corrupts URLs with a bare ampersand. So this scans for the few elements that matter.
"""

from __future__ import annotations

import codecs
import contextlib
import gzip
import html
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from w3lib.encoding import read_bom

from pipeline.core import limits, urls

_PIECE = 1 << 18
_TOKEN = re.compile(
    r"<!--.*?-->|<!\[CDATA\[(?P<raw>.*?)\]\]>|<(?!!--|!\[CDATA\[)(?P<tag>[^<>]*)>|(?P<text>[^<]+)(?=<)"
    r"|<(?!!--|!\[CDATA\[)(?=[^<>]*<)",
    re.DOTALL,
)
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-fA-F]{1,6});")
_ATTRIBUTE = re.compile(r"""\s(href|rel)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
_BARE = (("item", "link"), ("sitemap", "sitemap"))  # entries whose URL is in no <loc>
_ROOTS = ("urlset", "sitemapindex", "rss", "feed", "rdf")
_ROOT_TAG = re.compile(rf"<(?:[\w.-]+:)?(?:{'|'.join(_ROOTS)})[\s>]", re.IGNORECASE)
#: A server may print warnings before the XML. PHP and Xdebug mark theirs up with these tags.
_WARNING_TAGS = ("br", "b", "i", "font", "span", "table", "tr", "th", "td")
_HEAD = 1 << 16  # characters within which the root element must begin
_UNREADABLE = (ValueError, OSError, EOFError, zlib.error)


@dataclass
class Sitemap:
    urls: list[str] = field(default_factory=list)
    is_index: bool = False
    fault: str | None = None  # why the rest was not read


def read(url: str, body: bytes) -> Sitemap:
    sitemap, found = Sitemap(), dict[str, None]()
    try:
        pieces = _text(body)
        head = _head(body)
        if head.startswith("<") or _ROOT_TAG.search(head):
            entries = map(urls.resolver(url), _locations(pieces, sitemap))
        else:
            entries = map(urls.absolute, _lines(pieces))
        for entry in filter(None, entries):
            if len(found) == limits.SITEMAP_URLS:
                raise ValueError(f"it lists more than {limits.SITEMAP_URLS:,} URLs")
            found[entry] = None
    except _UNREADABLE as error:
        sitemap.fault = str(error)
    sitemap.urls = list(found)
    return sitemap


def is_sitemap(body: bytes) -> bool:
    """Tell from its start whether a body is a urlset or a sitemap index, gzipped or not.

    Warnings may stand before it, but no other markup, so a page that quotes one is not taken.
    """
    for token in _tokens(iter([_head(body)[:_HEAD]])):
        tag = (token["tag"] or "").lower()
        if tag.split()[:2] == ["!doctype", "html"]:
            return False
        name = (tag.strip("/").split() or [""])[0].rpartition(":")[2]
        if tag[:1].isalpha() and name not in _WARNING_TAGS:
            return name in ("urlset", "sitemapindex")
    return False


def _head(body: bytes) -> str:
    """Return the start of the text, without leading white space, as far as it can be read."""
    head = ""
    with contextlib.suppress(*_UNREADABLE):
        for piece in _text(body):
            head = (head + piece).lstrip()
            if len(head) >= _HEAD:
                break
    return head


def _text(body: bytes) -> Iterator[str]:
    stream = (
        gzip.GzipFile(fileobj=io.BytesIO(body)) if body[:2] == b"\x1f\x8b" else io.BytesIO(body)
    )
    piece = stream.read1(_PIECE)
    encoding, mark = read_bom(piece)
    decoder = codecs.getincrementaldecoder(encoding or "utf-8")("replace")
    piece = piece.removeprefix(mark or b"")
    while piece:
        if stream.tell() > limits.SITEMAP_BYTES:
            raise ValueError(f"it is larger than {limits.SITEMAP_BYTES:,} bytes")
        yield decoder.decode(piece)
        piece = stream.read1(_PIECE)


def _lines(pieces: Iterator[str]) -> Iterator[str]:
    rest = ""
    for piece in pieces:
        *lines, rest = re.split("[\r\n]+", rest + piece)
        rest = _bounded(rest)
        yield from lines
    yield rest


def _tokens(pieces: Iterator[str]) -> Iterator[re.Match[str]]:
    rest = ""
    for piece in pieces:
        rest, at = rest + piece, 0
        while token := _TOKEN.match(rest, at):
            at = token.end()
            yield token
        rest = _bounded(rest[at:])


def _bounded(rest: str) -> str:
    if len(rest) > 4 * _PIECE:
        raise ValueError(f"it has an entry of more than {4 * _PIECE:,} characters")
    return rest


def _locations(pieces: Iterator[str], sitemap: Sitemap) -> Iterator[str]:
    root, prefix, entry = "", "", ""
    text: list[str] = []
    for token in _tokens(pieces):
        if (tag := token["tag"]) is None:
            text.append(token["raw"] or _unescape(token["text"] or ""))
            continue
        words, text = "".join(text).strip(), []
        full = (tag.strip("/").split() or ["?"])[0].lower()
        space, _, name = full.rpartition(":")
        closes = tag.startswith("/")
        if not root:
            if name == "html":
                raise ValueError("it is an HTML page")
            if name in _ROOTS:
                root, prefix = name, space if name != "rdf" else ""
                sitemap.is_index = name == "sitemapindex"
        elif space != prefix:  # an extension, such as image:loc
            continue
        elif name in ("url", "sitemap", "item", "entry") and not closes:
            entry = name
        elif not closes:
            if entry == "entry" and name == "link":
                yield from _atom_link(tag)
        elif name in ("image", "video"):
            entry = "url"
        elif words and (entry != "extension" if name == "loc" else (entry, name) in _BARE):
            yield words
        if name in ("image", "video") and not closes and space == prefix and entry == "url":
            entry = "extension"  # the same, with a default namespace in place of a prefix


def _atom_link(tag: str) -> Iterator[str]:
    attributes = {name: double or single for name, double, single in _ATTRIBUTE.findall(tag)}
    if "href" in attributes and attributes.get("rel", "alternate") == "alternate":
        yield _unescape(attributes["href"])


def _unescape(text: str) -> str:
    """Only XML's entities: in HTML, the "&copy" of "?a&copy=1" would be one too."""
    return _ENTITY.sub(lambda match: html.unescape(match[0]), text) if "&" in text else text
