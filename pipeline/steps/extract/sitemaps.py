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

_PIECE_BYTES = 1 << 18
_TOKEN = re.compile(
    r"<!--.*?-->"
    r"|<!\[CDATA\[(?P<raw>.*?)\]\]>"
    r"|<(?!!--|!\[CDATA\[)(?P<tag>[^<>]*)>"
    r"|(?P<text>[^<]+)(?=<)"
    r"|<(?!!--|!\[CDATA\[)(?=[^<>]*<)",  # a stray "<"
    re.DOTALL,
)
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-fA-F]{1,6});")
_ATTRIBUTE = re.compile(r"""\s(href|hreflang|rel)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
#: The entries that need no <loc>, each with the element that holds its URL instead.
_BARE = (("item", "link"), ("sitemap", "sitemap"))
_ROOTS = ("urlset", "sitemapindex", "rss", "feed", "rdf")
_ROOT_TAG = re.compile(rf"<(?:[\w.-]+:)?(?:{'|'.join(_ROOTS)})[\s>]", re.IGNORECASE)
#: A server may print warnings before the XML. PHP and Xdebug mark theirs up with these tags.
_WARNING_TAGS = ("br", "b", "i", "font", "span", "table", "tr", "th", "td")
_HEAD_LENGTH = 1 << 16  # characters within which the root element must begin
_UNREADABLE = (ValueError, OSError, EOFError, zlib.error)


@dataclass
class Sitemap:
    """The distinct URLs that a sitemap lists, as far as it could be read."""

    urls: list[str] = field(default_factory=list)
    is_index: bool = False  # the URLs are those of further sitemaps
    error: str | None = None  # why the rest was not read


def read(url: str, body: bytes) -> Sitemap:
    """Read the sitemap in a body. One that is broken or too large gives the URLs before that."""
    sitemap = Sitemap()
    found: dict[str, None] = {}  # an ordered set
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
        sitemap.error = str(error)
    sitemap.urls = list(found)
    return sitemap


def is_sitemap(body: bytes) -> bool:
    """Tell from its start whether a body is a urlset or a sitemap index, gzipped or not.

    Warnings may stand before it, but no other markup, so a page that quotes one is not taken.
    """
    for token in _tokens(iter([_head(body)[:_HEAD_LENGTH]])):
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
            if len(head) >= _HEAD_LENGTH:
                break
    return head


def _text(body: bytes) -> Iterator[str]:
    """Yield the text of a body in pieces, so that a gzip bomb is never unpacked whole."""
    is_gzipped = body.startswith(b"\x1f\x8b")
    stream = gzip.GzipFile(fileobj=io.BytesIO(body)) if is_gzipped else io.BytesIO(body)
    piece = stream.read1(_PIECE_BYTES)
    encoding, mark = read_bom(piece)
    decoder = codecs.getincrementaldecoder(encoding or "utf-8")("replace")
    piece = piece.removeprefix(mark or b"")
    while piece:
        if stream.tell() > limits.SITEMAP_BYTES:
            raise ValueError(f"it is larger than {limits.SITEMAP_BYTES:,} bytes")
        yield decoder.decode(piece)
        piece = stream.read1(_PIECE_BYTES)


def _lines(pieces: Iterator[str]) -> Iterator[str]:
    rest = ""
    for piece in pieces:
        *lines, rest = re.split("[\r\n]+", rest + piece)
        rest = _bounded(rest)
        yield from lines
    yield rest


def _tokens(pieces: Iterator[str]) -> Iterator[re.Match[str]]:
    """Yield each comment, CDATA section, tag and text, even where it spans two pieces."""
    rest = ""
    for piece in pieces:
        rest += piece
        at = 0
        while token := _TOKEN.match(rest, at):
            at = token.end()
            yield token
        rest = _bounded(rest[at:])


def _bounded(rest: str) -> str:
    """Return the unfinished end of a piece, or raise ValueError if it keeps growing."""
    if len(rest) > 4 * _PIECE_BYTES:
        raise ValueError(f"it has an entry of more than {4 * _PIECE_BYTES:,} characters")
    return rest


def _locations(pieces: Iterator[str], sitemap: Sitemap) -> Iterator[str]:
    """Yield the URL of each entry in an XML sitemap or a feed, and set `sitemap.is_index`."""
    root = ""  # the name of the root element, once it is found
    prefix = ""  # the namespace prefix that the sitemap's own elements have
    entry = ""  # the name of the open entry, or "extension" within its image or video
    text: list[str] = []  # since the last tag
    for token in _tokens(pieces):
        tag = token["tag"]
        if tag is None:
            text.append(token["raw"] or _unescape(token["text"] or ""))
            continue
        content = "".join(text).strip()
        text = []
        full = (tag.strip("/").split() or ["?"])[0].lower()
        tag_prefix, _, name = full.rpartition(":")
        closes = tag.startswith("/")
        if not root:
            if name == "html":
                raise ValueError("it is an HTML page")
            if name in _ROOTS:
                root = name
                prefix = "" if name == "rdf" else tag_prefix
                sitemap.is_index = name == "sitemapindex"
        elif entry == "url" and name == "link":  # xhtml:link
            yield from _translation(tag)
        elif tag_prefix != prefix:  # an extension, such as image:loc
            continue
        elif name in ("url", "sitemap", "item", "entry") and not closes:
            entry = name
        elif not closes:
            if entry == "entry" and name == "link":
                yield from _atom_link(tag)
        elif name in ("image", "video"):
            entry = "url"
        elif content and ((name == "loc" and entry != "extension") or (entry, name) in _BARE):
            yield content
        if name in ("image", "video") and not closes and tag_prefix == prefix and entry == "url":
            entry = "extension"  # one that has a default namespace in place of a prefix


def _attributes(tag: str) -> dict[str, str]:
    return {name: double or single for name, double, single in _ATTRIBUTE.findall(tag)}


def _atom_link(tag: str) -> Iterator[str]:
    attributes = _attributes(tag)
    if "href" in attributes and attributes.get("rel", "alternate") == "alternate":
        yield _unescape(attributes["href"])


def _translation(tag: str) -> Iterator[str]:
    attributes = _attributes(tag)
    if "href" in attributes and "hreflang" in attributes:
        yield _unescape(attributes["href"])


def _unescape(text: str) -> str:
    """Replace only the entities of XML. In HTML, the "&copy" of "?a&copy=1" would be one too."""
    return _ENTITY.sub(lambda match: html.unescape(match[0]), text) if "&" in text else text
