"""Gather what the frontier needs to tell whether a page brings anything new.

Hashing a page's text costs about as much as parsing it, so only pages near a possible trap pay it.
"""

from __future__ import annotations

import re
from urllib.parse import unquote_plus

from xxhash import xxh3_64_intdigest

from pipeline.core import url_shapes
from pipeline.core.messages import NEEDS_BROWSER, Evidence, Headers, fingerprints
from pipeline.steps.extract import markup
from pipeline.steps.extract.page_reader import ParsedPage

_MAX_BLOCKS = 20_000
_BLOCKS = "//text()[not(parent::script or parent::style)] | //img/@src"
_DIGITS = re.compile(r"[0-9]+")
_YEAR = re.compile(r"(?<![\d,])(?:1[6-9]|2\d)\d\d(?!\d|[.,]\d)")
_WORD = re.compile(r"[^\W\d_]+")
_WORD_OR_BREAK = re.compile(r"[^\W\d_]+|\n")
_NAMED_FOLDER = re.compile(r"(?<=/)([^/\d]{3,})(?=/)")


def of(url: str, headers: Headers, page: ParsedPage, group: int) -> Evidence | None:
    """Return the evidence of a page, or None if neither it nor its links can be part of a trap."""
    address = url.partition("?")[0]
    all_links = "\n".join(page.followed)
    deepens = _deepens(address, all_links)
    has_variants = "=" in url or "?" in url or f"{address}?" in all_links
    if not (
        has_variants
        or deepens
        or url_shapes.without_date(url)
        or url_shapes.without_page_number(url)
    ):
        return None
    texts = (" ".join(text.split()) for text in page.root.xpath(_BLOCKS, smart_strings=False))
    blocks = list(dict.fromkeys(filter(None, texts)))[:_MAX_BLOCKS]
    wording = _DIGITS.sub("", "\n".join(blocks).lower())
    of_url = set(_WORD.findall(_decoded(url).lower()))
    own_words = [word for word in _WORD_OR_BREAK.findall(wording) if word not in of_url]
    metadata = markup.Metadata(url, headers, page.root.iter("base", "link"))
    has_canonical = "link" in headers or page.root.find(".//link[@rel='canonical']") is not None
    return Evidence(
        exact=fingerprints(
            _DIGITS.sub("", each) if _YEAR.search(each) else each for each in blocks
        ),
        signature=xxh3_64_intdigest("\n".join(blocks).encode()),
        wording=fingerprints(wording.split("\n") if blocks else ()),
        own_wording=fingerprints(map(str.strip, " ".join(own_words).split("\n")) if blocks else ()),
        has_other_canonical=has_canonical and metadata.canonicals() not in ([], [url]),
        deepens=deepens,
        needs_browser=group == NEEDS_BROWSER,
    )


def _deepens(address: str, all_links: str) -> bool:
    """Say whether a link leads into a folder below this one that has the name of one above.

    That is what a relative link does on a server that gives the same page for every path.
    """
    folder = address[: address.rindex("/") + 1]
    names = _NAMED_FOLDER.findall(folder, folder.index("/", len("https://")))
    return any(f"{folder}{name}/" in all_links for name in names)


def _decoded(url: str) -> str:
    """Return a URL as plain text, even if its values are nested."""
    for _ in range(10):
        url = unquote_plus(url)
    return url
