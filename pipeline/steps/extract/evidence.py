"""Gather what the frontier needs to tell whether a page brings anything new.

Hashing a page's text costs about as much as parsing it, so only pages near a possible trap pay it.
"""

from __future__ import annotations

import re
from urllib.parse import unquote_plus

import numpy as np
from xxhash import xxh3_64_intdigest

from pipeline.core import url_shapes
from pipeline.core.messages import NEEDS_BROWSER, Evidence, Headers, Response, fingerprints
from pipeline.steps.extract import markup
from pipeline.steps.extract.page_reader import ParsedPage

_MAX_BLOCKS = 20_000
_MAX_CELLS = 7  # a longer row may be a week of a calendar, or the layout of the whole page
_BLOCKS = "//text()[not(parent::script or parent::style)]"
_MEDIA = "(//img | //audio | //video | //source | //embed)/@src"
_DIGITS = re.compile(r"[0-9]+")
_YEAR = re.compile(r"(?<![\d,.])(?:1[6-9]|2\d)\d\d(?!\d|[.,]\d)|(?<=\d\.)(?:19|2\d)\d\d(?!\d)")
_WHOLE_NUMBER_OR_DATE = re.compile(r"(?<![\d.,])\d+(?:\.\d+\.\d+)?(?![.,]?\d)")
_COUNT = re.compile(r"\(\d[\d,.]*\)")
#: A short block that lists things, such as the chosen filters, is new only if one of those is.
_LIST_SEPARATOR = re.compile(r"(?:,| [|>»\u203a/+]) ")
_MAX_LIST_LENGTH = 200
#: A file with such an ending is most often its page in another format.
_EXPORT = re.compile(
    r"\.(?:json|csv|tsv|xml|rss|atom|ics)\?|(?:format|feed|export)=", re.IGNORECASE
)
_MIN_LINKS_THROUGH = 4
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
        or url_shapes.has_step_or_token(address)
        or _is_folder_of_many(address, all_links)
    ):
        return None
    blocks = _blocks(page)
    media = _media(url, page)
    pieces = (
        piece
        for block in blocks
        for piece in (_LIST_SEPARATOR.split(block) if len(block) < _MAX_LIST_LENGTH else [block])
    )
    wording = _DIGITS.sub("", "\n".join(pieces).lower())
    of_url = set(_WORD.findall(_decoded(url).lower()))
    own_words = [word for word in _WORD_OR_BREAK.findall(wording) if word not in of_url]
    metadata = markup.Metadata(url, headers, page.root.iter("base", "link"))
    has_canonical = "link" in headers or page.root.find(".//link[@rel='canonical']") is not None
    return Evidence(
        exact=fingerprints(map(_without_counters, [*_without_echoes(url, blocks), *_rows(page)])),
        signature=xxh3_64_intdigest("\n".join(blocks + media).encode()),
        wording=fingerprints(wording.split("\n") + media),
        own_wording=fingerprints([*map(str.strip, " ".join(own_words).split("\n")), *media]),
        has_other_canonical=has_canonical and metadata.canonicals() not in ([], [url]),
        deepens=deepens,
        needs_browser=group == NEEDS_BROWSER,
    )


def of_file(response: Response) -> Evidence | None:
    """Return the evidence of a document behind parameters, which is new if its bytes are."""
    url = response.job.url
    if "?" not in url or _EXPORT.search(url):
        return None
    # Of a video or an archive, only the headers are at hand.
    content = response.body or f"{response.length()} {response.headers.get('etag')}".encode()
    digest = xxh3_64_intdigest(content)
    hashes = np.array([digest], np.uint64)
    return Evidence(hashes, hashes, hashes, digest, False, False, False)


def _blocks(page: ParsedPage) -> list[str]:
    """Return the distinct texts between the page's tags."""
    texts = (" ".join(text.split()) for text in page.root.xpath(_BLOCKS, smart_strings=False))
    return list(dict.fromkeys(filter(None, texts)))[:_MAX_BLOCKS]


def _rows(page: ParsedPage) -> list[str]:
    """Return the rows of tables, since a row may be new although none of its cells is."""
    rows = [
        "\t".join(texts)
        for texts in (
            list(filter(None, map(str.strip, row.itertext()))) for row in page.root.iter("tr")
        )
        if 1 < len(texts) < _MAX_CELLS
    ]
    for preformatted in page.root.iter("pre"):
        rows += markup.raw_text_of(preformatted).splitlines()
    return rows[:_MAX_BLOCKS]


def _media(url: str, page: ParsedPage) -> list[str]:
    """Return the page's pictures and recordings, without what is random in their addresses."""
    own_values = {value for _, value in url_shapes.split(url)[1]}
    names = []
    for source in page.root.xpath(_MEDIA, smart_strings=False)[:_MAX_BLOCKS]:
        if "captcha" not in source.lower() and not source.startswith("data:"):
            address, pairs = url_shapes.split(source)
            kept = (
                value
                for name, value in sorted(pairs)
                if url_shapes.names_a_page(name) or (value in own_values and len(pairs) < 3)
            )
            names.append(" ".join([address, *kept]))
    return names


def _without_echoes(url: str, blocks: list[str]) -> list[str]:
    """Leave out the blocks that repeat a chosen filter, whose numbers only count its results."""
    values = (_decoded(value).lower() for _, value in url_shapes.split(url)[1])
    chosen = [value for value in values if len(value) > 2 and _WORD.search(value)]
    if not chosen:
        return blocks
    return [block for block in blocks if not any(map(block.lower().__contains__, chosen))]


def _without_counters(block: str) -> str:
    """Take out the numbers that change with each step of a calendar or a filter."""
    if _YEAR.search(block):
        return _WHOLE_NUMBER_OR_DATE.sub("", block)
    return _COUNT.sub("", block) if "(" in block else block


def _is_folder_of_many(address: str, all_links: str) -> bool:
    """Say whether the path's last part is a folder in several links, as a chosen filter is."""
    name = address.removesuffix("/").rpartition("/")[2]
    return all_links.count(f"/{name}/") >= _MIN_LINKS_THROUGH


def _deepens(address: str, all_links: str) -> bool:
    """Say whether a link leads into a folder below this one that has the name of one above.

    That is what a relative link does on a server that gives the same page for every path.
    """
    folder = address[: address.rindex("/") + 1]
    names = _NAMED_FOLDER.findall(folder, folder.index("/", len("https://")))
    return bool(names) and any(f"{folder}{name}/" in all_links for name in names)


def _decoded(url: str) -> str:
    """Return a URL as plain text, even if its values are nested."""
    for _ in range(10):
        url = unquote_plus(url)
    return url
