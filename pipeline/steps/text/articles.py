"""Find the body of an article among a page's blocks.

trafilatura is good at telling an article from its teasers and advertisements, but it damages code
and tables. So it only chooses the blocks, and each is written as the page has it.
"""

from __future__ import annotations

import re

from pipeline.steps.extract.markup import Element
from pipeline.steps.text.blocks import PRICE, Block, Kind

_DECLARED = (
    "//meta[(@property='og:type' or @name='og:type') and contains(@content, 'rticle')]"
    " | //meta[@property='article:published_time'] | //*[@itemprop='articleBody']"
)
_ARTICLE_TYPE = re.compile(r'"@type"\s*:\s*\[?\s*"(?:\w*NewsArticle|Article|BlogPosting)"')
_WORD = re.compile(r"\w+")
_RUN = 3  # texts are compared by runs of this many words
_MIN_PROSE_WORDS = 8
_MAX_PRICE_TAG = 30  # in characters; a longer line is a sentence that names a price


def is_declared(root: Element) -> bool:
    """Say whether a page's metadata call it an article."""
    scripts = root.xpath("//script[@type='application/ld+json']/text()")
    return bool(root.xpath(_DECLARED)) or any(map(_ARTICLE_TYPE.search, scripts))


def body_among(blocks: list[Block], html: str) -> list[Block]:
    """Return the blocks of the article in this HTML, which are none if it has no article."""
    import trafilatura  # slow to import, and a manual never needs it

    words = _WORD.findall(trafilatura.extract(html, include_comments=False) or "")
    runs = set(_runs(words))
    all_words = f" {' '.join(words)} "

    def is_chosen(block: Block) -> bool:
        own = _WORD.findall(block.text)
        if len(own) < _RUN:
            return bool(own) and f" {' '.join(own)} " in all_words
        own_runs = _runs(own)
        return 2 * sum(map(runs.__contains__, own_runs)) > len(own_runs)

    chosen = list(map(is_chosen, blocks))
    sure = [n for n, block in enumerate(blocks) if chosen[n] and _is_prose(block)]
    if not sure:
        return []
    start, end = sure[0], sure[-1] + 1
    while start and chosen[start - 1]:
        start -= 1
    while end < len(blocks) and (chosen[end] or blocks[end].kind is Kind.CODE):
        end += 1
    body: list[Block] = []
    leads_on = False  # the next block that has text is in the body
    for block, was_chosen in zip(blocks[start:end][::-1], chosen[start:end][::-1], strict=True):
        is_kept = was_chosen or _is_structure(block, leads_on=leads_on)
        leads_on = is_kept if block.text else leads_on
        if is_kept:
            body.append(block)
    return body[::-1]


def with_offers(body: list[Block], blocks: list[Block]) -> list[Block]:
    """Widen a body to all from the headline to the last price tag, which trafilatura drops."""
    start = next((n for n, block in enumerate(blocks) if block.is_headline()), len(blocks))
    priced = [n for n in range(start, len(blocks)) if _has_price_tag(blocks[n])]
    if not priced:
        return body
    in_body = set(map(id, body))
    return [b for n, b in enumerate(blocks) if start <= n <= priced[-1] or id(b) in in_body]


def _has_price_tag(block: Block) -> bool:
    return any(
        len(line) <= _MAX_PRICE_TAG and PRICE.search(line) for line in block.text.split("\n")
    )


def _is_prose(block: Block) -> bool:
    has_words = len(block.text.split()) >= _MIN_PROSE_WORDS or len(block.text) > 60
    return has_words and block.kind is not Kind.HEADING and not block.is_mostly_links()


def _is_structure(block: Block, *, leads_on: bool) -> bool:
    """Say whether a block within an article belongs to it, although trafilatura has dropped it."""
    if block.kind is Kind.CODE:
        return True
    if block.kind is Kind.HEADING or not block.text:
        return leads_on and not block.linked
    return block.kind in (Kind.TABLE, Kind.LIST) and not block.is_mostly_links()


def _runs(words: list[str]) -> list[tuple[str, ...]]:
    return list(zip(*(words[n:] for n in range(_RUN)), strict=False))
