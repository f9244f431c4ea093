"""Learn from a sample of a site's pages what they all repeat around their content.

A *slot* is a place in the site's layout. It belongs to the *template* if hardly anything in it is
new from page to page, apart from links. So a trail of breadcrumbs goes although it differs on each
page, and the heading "Examples" stays although it is always the same.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from pipeline.steps.text.blocks import Block, Kind

#: Fewer pages than this show nothing of a template.
MIN_PAGES = 4
#: A slot is judged if at least this share of the pages have it.
_MIN_SHARE_OF_PAGES = 0.25
_MIN_REPEATED = 0.3  # of the text in a slot that only some pages have
_NEARLY_ALL = 0.85
_MIN_WORDS = 5  # a shorter block may be a label, such as "Price"
_MAX_FACT = 60  # in characters


@dataclass(frozen=True)
class Template:
    """What a site repeats: whole slots, and single blocks in slots that also hold content."""

    slots: tuple[str, ...] = ()  # each ends in a slash
    blocks: frozenset[tuple[str, str]] = frozenset()  # each is a slot and a text
    is_learnt: bool = False  # the site has had enough pages

    def __or__(self, other: Template) -> Template:
        slots = tuple({*self.slots, *other.slots})
        return Template(slots, self.blocks | other.blocks, self.is_learnt or other.is_learnt)

    def holds(self, block: Block) -> bool:
        if block.kind is Kind.CODE:
            return False
        return f"{block.slot}/".startswith(self.slots) or (block.slot, block.text) in self.blocks


def learn(sample: Iterable[list[Block]]) -> Template:
    """Return the template of the pages with these blocks."""
    # Copies of one page would make all of it look repeated.
    pages = list({tuple(block.text for block in blocks): blocks for blocks in sample}.values())
    if len(pages) < MIN_PAGES:
        return Template()
    pages_with_slot = Counter(slot for blocks in pages for slot in _all_slots(blocks))
    pages_with_block = Counter(key for blocks in pages for key in {_key(b) for b in blocks})
    min_pages = max(MIN_PAGES - 1, _MIN_SHARE_OF_PAGES * len(pages))

    def is_repeated(block: Block) -> bool:
        return pages_with_block[_key(block)] >= max(min_pages, pages_with_slot[block.slot] / 2)

    sizes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    repeated_blocks = set()
    total = Counter[str]()
    for blocks in pages:
        own = [n for n, b in enumerate(blocks) if not (is_repeated(b) or b.is_mostly_links())]
        last_prose = max((n for n in own if len(blocks[n].text) > _MAX_FACT), default=0)
        for n, block in enumerate(blocks):
            is_known = is_repeated(block)
            is_fact = bool(own) and own[0] < n < last_prose and _may_be_fact(block, is_known)
            is_words = not is_fact and _is_words(block)
            if is_known and is_words:
                repeated_blocks.add(_key(block))
            # Even a heading or a label, such as the site's name, goes with a box of its own.
            is_frame = pages_with_block[_key(block)] >= _NEARLY_ALL * len(pages) and not (
                own and own[0] < n < own[-1]
            )
            counts = {
                "all": len(block.text),
                "repeated": len(block.text) * is_known,
                "linked": 0 if is_known else block.linked,
            }
            total.update(counts)
            for slot in _slots_around(block.slot):
                sizes[slot].update(counts, words=is_words or (is_frame and slot != block.slot))
    slots = [
        slot
        for slot, size in sizes.items()
        if pages_with_slot[slot] >= min_pages
        and _is_fixed(size)
        # What has most of the site's own text is its content, even if that is a list of links.
        and 2 * (size["all"] - size["repeated"]) <= total["all"] - total["repeated"]
        and (
            size["repeated"] >= _MIN_REPEATED * size["all"]
            # Links that differ are navigation if every page has them beside its content.
            or pages_with_slot[slot] >= _NEARLY_ALL * len(pages)
        )
    ]
    return Template(tuple(f"{slot}/" for slot in slots), frozenset(repeated_blocks), is_learnt=True)


def _is_words(block: Block) -> bool:
    """Say whether a block is more than a heading or a label."""
    has_words = block.is_mostly_links() or len(block.text.split()) >= _MIN_WORDS
    return has_words and block.kind is not Kind.HEADING


def _may_be_fact(block: Block, is_repeated: bool) -> bool:
    """Say whether a block amid a page's own text may tell of its subject, as "In stock" does."""
    return len(block.text) <= _MAX_FACT and not (is_repeated and block.linked)


def _is_fixed(size: Counter[str]) -> bool:
    """Say whether a slot holds more than headings and labels, and next to nothing of its own."""
    return size["words"] > 0 and size["repeated"] + size["linked"] >= _NEARLY_ALL * size["all"]


def _key(block: Block) -> tuple[str, str]:
    return block.slot, block.text


def _all_slots(blocks: list[Block]) -> set[str]:
    return {outer for slot in {block.slot for block in blocks} for outer in _slots_around(slot)}


def _slots_around(slot: str) -> list[str]:
    """Return a slot and those that hold it, but for the whole page."""
    return list(itertools.accumulate(f"/{name}" for name in slot.split("/")[1:]))
