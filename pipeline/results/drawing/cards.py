"""This module styles a card: a screenshot or a stand-in for it, above a title and a path.

Its functions return GraphViz attributes and pieces of GraphViz's HTML-like labels.
"""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipeline.core.wording import counted
from pipeline.results.drawing import text
from pipeline.results.drawing.placing import Place
from pipeline.results.drawing.scene import CHANGED, MARKS, UNMARKED, Node, Page, Section

INK = "#1c2536"
MUTED = "#667085"
RED = "#d92d20"
PAPER = "#f7f8fb"
FONT = "Arial,Liberation Sans,Helvetica,sans-serif"
MARKED = ("#12a150", "#8c1d18", "#f29100")  # for each of MARKS
UNCHANGED = "#b4bccb"

#: Each branch of the site has one of BRANCHES as its colour, and a card in no branch has TRUNK.
TRUNK = "#475467"
BRANCHES = ("#d6409f", "#2f9457", "#e08600", "#2f7fed", "#7447d1", "#0e9aa7", "#9a6b3f")

# These lengths are in points, for a card of size 1. A cell is a card with its margin.
_IMAGE_WIDTH, _IMAGE_HEIGHT = 200, 150
_WIDTH, _HEIGHT = 212, 204
_CELL_WIDTH, _CELL_HEIGHT = 234, 226
_TITLE_FONT = 17
_PATH_FONT = 12
_SECTION_FONT = 20
_COUNTS_FONT = 15
_SHEET_OFFSET = 3.5 + 3.5j  # between the sheets of a section's pile
_TEXT_WIDTH = 192  # leaves room for a wider font where there is none like Arial

_MIN_SIZE, _MAX_SIZE = 0.9, 2.2
_MARK_EMS = 5  # the room that "changed" takes beside a path


@dataclass(frozen=True)
class Card:
    """A card's box on the sheet. A position is the complex number x + yj in points, with y up."""

    centre: complex
    size: float
    colour: str

    @classmethod
    def at(cls, place: Place, colour: str | None) -> Card:
        if not colour:
            colour = TRUNK if place.branch is None else BRANCHES[place.branch % len(BRANCHES)]
        return cls(complex(place.x * _CELL_WIDTH, place.y * _CELL_HEIGHT), place.size, colour)

    @property
    def width(self) -> float:
        return _WIDTH * self.size

    @property
    def height(self) -> float:
        return _HEIGHT * self.size

    def border_towards(self, point: complex) -> complex:
        """Return where the line from the card's centre to `point` crosses the card's border."""
        way = point - self.centre
        reach = max(abs(way.real) / self.width, abs(way.imag) / self.height)
        return self.centre + way / (2 * reach)


def sizes(ranks: Sequence[float]) -> list[float]:
    """Return each card's size, which grows with the cube root of its PageRank, within bounds."""
    usual = sorted(ranks)[len(ranks) // 3] if ranks else 1
    return [min(_MAX_SIZE, max(_MIN_SIZE, (rank / usual) ** (1 / 3))) for rank in ranks]


def attributes(card: Card, node: Node, title: str, path: str, image: str | None) -> dict[str, str]:
    """Return the attributes of the GraphViz node for a page or a section."""
    size, page, section = card.size, node.page, node.section
    if section:
        name = text.fit(title, _TEXT_WIDTH / _SECTION_FONT, keep_end=True)
        heading = words(name, _SECTION_FONT * size, INK, bold=True)
        detail = _counts(section, size)
        mark = _section_mark(section)
    else:
        heading = _page_heading(page, title, path, size, has_image=image is not None)
        detail = _page_detail(page, path, size)
        mark = page.mark
    rows = [
        _image_cell(node, image, size),
        f'<TD HEIGHT="{25 * size:.0f}" VALIGN="BOTTOM">{heading}</TD>',
        f'<TD HEIGHT="{16 * size:.0f}">{detail}</TD>',
    ]
    drawn = _box(card) | {"label": f"<{table(rows)}>"}
    if mark >= 0 or (page.is_broken and not section):
        drawn |= {"color": MARKED[mark] if mark >= 0 else RED, "penwidth": f"{6 * size:.1f}"}
    if url := text.href(page.url):
        drawn |= {"URL": url, "tooltip": url}
    return drawn


def _image_cell(node: Node, image: str | None, size: float) -> str:
    box = f'FIXEDSIZE="TRUE" WIDTH="{_IMAGE_WIDTH * size:.0f}" HEIGHT="{_IMAGE_HEIGHT * size:.0f}"'
    if image is not None:
        return f'<TD {box}><IMG SCALE="TRUE" SRC="{html.escape(image)}"/></TD>'
    if node.page.is_broken:
        return f'<TD {box} BGCOLOR="#fdecea">{_stand_in(node.page, size, RED)}</TD>'
    stand_in = _stand_in(node.page, size, MUTED, with_title=bool(node.section))
    return f'<TD {box} BGCOLOR="#eef1f6">{stand_in}</TD>'


def _page_heading(page: Page, title: str, path: str, size: float, *, has_image: bool) -> str:
    title = title or path.rstrip("/").rpartition("/")[2] or text.host_and_path(page.url)[0]
    if page.is_broken and has_image:  # without an image, the stand-in says so
        title = f"{'Failed' if page.error else page.status}: {title}"
    colour = RED if page.is_broken else INK
    return words(text.fit(title, _TEXT_WIDTH / _TITLE_FONT), _TITLE_FONT * size, colour, bold=True)


def _page_detail(page: Page, path: str, size: float) -> str:
    """Return the line with a page's path, which begins with the page's mark if it has one."""
    points = _PATH_FONT * size
    room = _TEXT_WIDTH / _PATH_FONT
    mark = ""
    if page.mark >= 0:
        mark = words(MARKS[page.mark], points, MARKED[page.mark], bold=True) + space(points, 2)
        room -= _MARK_EMS
    return mark + words(text.fit(path, room, keep_end=True), points, MUTED)


def _section_mark(section: Section) -> int:
    """Return the mark that all of a section's pages share, or CHANGED if only some have one."""
    if not any(section.marks):
        return UNMARKED
    return section.marks.index(section.pages) if section.pages in section.marks else CHANGED


def beneath(card: Card, section: Section) -> list[dict[str, str]]:
    """Return the sheets that make a section look like a pile: one for each digit of its count."""
    sheets = range(min(3, len(str(section.pages))), 0, -1)
    moved = (replace(card, centre=card.centre + n * _SHEET_OFFSET * card.size) for n in sheets)
    return [_box(sheet) | {"label": "", "penwidth": "1.2", "class": "sheet"} for sheet in moved]


def _box(card: Card) -> dict[str, str]:
    return {
        "pos": f"{card.centre.real:.1f},{card.centre.imag:.1f}",
        "width": f"{card.width / 72:.3f}",
        "height": f"{card.height / 72:.3f}",
        "color": card.colour,
        "penwidth": f"{2 * card.size:.1f}",
    }


def _counts(section: Section, size: float) -> str:
    parts = [(counted(section.pages, "page"), MUTED)]
    signed = zip("+–~", section.marks, MARKED, strict=True)
    parts += [(f"{sign}{number:,}", colour) for sign, number, colour in signed if number]
    if section.broken and not any(section.marks):  # there is no room for both
        parts.append((f"{section.broken:,} broken", RED))
    points = size * min(_COUNTS_FONT, 1.8 * _TEXT_WIDTH / sum(len(part) + 1 for part, _ in parts))
    return space(points, 2).join(
        words(part, points, colour, bold=colour != MUTED) for part, colour in parts
    )


def space(points: float, number: int) -> str:
    return f'<FONT POINT-SIZE="{points:.0f}">{"&#160;" * number}</FONT>'


def table(cells: list[str]) -> str:
    rows = "".join(f"<TR>{cell}</TR>" for cell in cells)
    return f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="0">{rows}</TABLE>'


def words(content: str, points: float, colour: str, *, bold: bool = False) -> str:
    """Return text as a piece of a label. The text is escaped."""
    markup = f"<B>{text.markup(content)}</B>" if bold else text.markup(content)
    return f'<FONT POINT-SIZE="{points:.0f}" COLOR="{colour}">{markup}</FONT>'


def _stand_in(page: Page, size: float, colour: str, with_title: bool = False) -> str:
    """Return what a card shows in place of a screenshot: an error, a redirect or a file type."""
    if page.error is not None:
        headline, detail = "Failed", page.error
    elif page.is_broken:
        headline, detail = str(page.status), "broken page"
    elif page.redirect_to is not None:
        headline, detail = "Redirect", "to " + "".join(text.host_and_path(page.redirect_to))
    else:
        subtype = (page.content_type or "page").partition(";")[0].rpartition("/")[2]
        headline = subtype.partition("+")[0].upper()
        detail = page.title if with_title and page.title else "no screenshot"
    first = words(text.fit(headline, 5.5), 34 * size, colour, bold=True)
    second = words(text.fit(detail, 14), 13 * size, colour)
    return f"{first}<BR/>{second}"
