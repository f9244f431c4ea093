"""Choose the blocks that are a page's content.

A manual marks its content, or its site's template shows where that is, and all of it counts. An
article lies among teasers that differ from page to page, so its body has to be found.
"""

from __future__ import annotations

from typing import NamedTuple

from pipeline.steps.extract import markup
from pipeline.steps.text import articles, cleaning
from pipeline.steps.text.blocks import Block, Kind, blocks_of
from pipeline.steps.text.templates import Template


class Content(NamedTuple):
    """A page's content. Both forms are empty if it has none."""

    text: str
    markdown: str
    is_canonical: bool = True  # the page names no other as its canonical


class _Outline(NamedTuple):
    """A page's blocks, without those that its own markup shows to be no content."""

    blocks: list[Block]
    is_marked: bool
    is_article: bool
    is_discussion: bool
    is_canonical: bool


def candidates(url: str, html: str) -> list[Block]:
    """Return the blocks from which `templates.learn` learns."""
    return _outline(url, html).blocks


def content_of(url: str, html: str, template: Template | None = None) -> Content:
    """Return the content of a page. `template` is that of its site, if other pages are at hand."""
    template = template or Template()
    outline = _outline(url, html)
    blocks = [block for block in outline.blocks if not template.holds(block)]
    if outline.is_marked and 2 * _length(blocks) < _length(outline.blocks):
        # Like pages, such as a product's colours, share their content. Only their links go.
        blocks = [b for b in outline.blocks if not (template.holds(b) and b.is_mostly_links())]
    blocks = blocks if _length(blocks) else outline.blocks
    is_bounded = outline.is_marked or outline.is_discussion or template.is_learnt
    is_technical = any(block.kind is Kind.CODE for block in blocks)
    title: list[Block] = []
    if not is_bounded or (outline.is_article and not is_technical):
        body = articles.body_among(blocks, html)
        if body and not outline.is_article:
            body = articles.with_offers(body, blocks)
        title = _title_before(body[0], blocks) if body else []
        blocks = body or blocks
    return Content(
        "\n\n".join(block.text for block in blocks if block.text),
        "\n\n".join(block.markdown for block in title + blocks),
        outline.is_canonical,
    )


def _outline(url: str, html: str) -> _Outline:
    root = markup.parse(html.encode("utf-8", "replace"), markup.new_parser())
    root.extend(list(root.itersiblings("html")))  # what follows </html>
    metadata = markup.Metadata(url, {}, root.iter("base", "link"))
    base, is_canonical = metadata.base(), metadata.canonicals() in ([], [url])
    is_article = articles.is_declared(root)
    is_discussion = cleaning.clean(root)
    main = cleaning.marked_content(root)
    if main is None:
        cleaning.remove_surroundings(root)
    blocks = blocks_of(root if main is None else main, base)
    return _Outline(
        blocks, main is not None, is_article and not is_discussion, is_discussion, is_canonical
    )


def _title_before(first: Block, blocks: list[Block]) -> list[Block]:
    """Return the headline of an article whose body begins with this block, or nothing."""
    above = blocks[: blocks.index(first) + 1]
    titles = [b for b in above if b.is_headline()]
    return [] if first in titles else titles[-1:]


def _length(blocks: list[Block]) -> int:
    return sum(len(block.text) for block in blocks)
