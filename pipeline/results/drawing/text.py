"""This module makes crawled text short enough for a card, and harmless in DOT and SVG."""

from __future__ import annotations

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from urllib.parse import quote, unquote

_SITE_NAME = re.compile(r"(?<=\S) [-–—|·•»:]+ (?!.* [-–—|·•»:]+ ).+$")
_MAX_LENGTH = 300  # characters worth looking at


def markup(text: str) -> str:
    """Escape text for an HTML-like label, in which GraphViz would still expand `\\N` and such."""
    # GraphViz rejects a FONT element with nothing in it.
    return html.escape(plain(text)).replace("\\", "\\\\").replace("]", "&#93;") or " "


def plain(text: str) -> str:
    """Return one line, without the characters that XML forbids or that reorder their neighbours."""
    words = " ".join(text[:_MAX_LENGTH].split())
    return "".join(char for char in words if char.isprintable() or char in "\u200c\u200d")


def href(url: str) -> str | None:
    """Return the URL in a form that survives DOT, SVG and PDF, or None unless it is HTTP(S)."""
    if not url.startswith(("http://", "https://")):
        return None
    # Cairo ends a PDF link at an apostrophe, and GraphViz takes `&name;` for an XML entity.
    return re.sub(r"(&#?\w*);", r"\1%3B", quote(url, safe="%/:?#[]@!$&()*+,;="))


def fit(text: str, ems: float, *, keep_end: bool = False) -> str:
    """Shorten text to about this width, with an ellipsis where something was cut."""
    text = plain(text[-_MAX_LENGTH:] if keep_end else text)
    if sum(map(_width, text)) <= ems:
        return text
    kept = ""
    used = 1.0  # by the ellipsis
    for char in reversed(text) if keep_end else text:
        used += _width(char)
        if used > ems:
            break
        kept += char
    return "…" + kept[::-1] if keep_end else kept.rstrip() + "…"


def without_site_name(titles: Sequence[str]) -> list[str]:
    """Drop an ending such as " | Example" that several titles share."""
    titles = list(map(plain, titles))
    endings = [match[0] if match else "" for match in map(_SITE_NAME.search, titles)]
    uses = Counter(endings)
    return [
        title.removesuffix(ending) if uses[ending] >= 3 else title
        for title, ending in zip(titles, endings, strict=True)
    ]


def host_and_path(url: str) -> tuple[str, str]:
    """Return a URL's host and path as a person would read them, without user name or password."""
    authority, _, path = url.partition("://")[2].partition("/")
    return authority.rpartition("@")[2], unquote("/" + path)


def _width(char: str) -> float:
    """Return a little more than the character's width in bold Helvetica, in ems."""
    if unicodedata.combining(char):
        return 0
    if unicodedata.east_asian_width(char) in "WF" or char in "MWmw@%—…":
        return 1
    if char in " .,:;!/'()[]-fijlrtI":
        return 0.33
    return 0.74 if char.isupper() or not char.isascii() else 0.59
