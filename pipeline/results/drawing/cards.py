"""How a page or a section looks: its screenshot or a stand-in, over its title and path."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipeline.core.wording import counted
from pipeline.results.drawing import text
from pipeline.results.drawing.placing import Place
from pipeline.results.drawing.scene import CHANGED, MARKS, Node, Page, Section

INK, MUTED, RED, PAPER = "#1c2536", "#667085", "#d92d20", "#f7f8fb"
FONT = "Arial,Liberation Sans,Helvetica,sans-serif"
MARKED = ("#12a150", "#8c1d18", "#f29100")  # for each of MARKS
UNCHANGED = "#b4bccb"

TRUNK = "#475467"
BRANCHES = ("#d6409f", "#2f9457", "#e08600", "#2f7fed", "#7447d1", "#0e9aa7", "#9a6b3f")

# In points, for a card of size 1.
_IMAGE_WIDTH, _IMAGE_HEIGHT = 200, 150
_WIDTH, _HEIGHT = 212, 204
_CELL_WIDTH, _CELL_HEIGHT = 234, 226
_TITLE, _PATH, _SECTION, _COUNTS = 17, 12, 20, 15
_SHEET = 3.5 + 3.5j
_SMALLEST, _LARGEST = 0.9, 2.2
_TEXT_WIDTH = 192  # leaves room for a wider font where there is none like Arial


@dataclass(frozen=True)
class Card:
    """In points, with y upwards."""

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
        way = point - self.centre
        reach = max(abs(way.real) / self.width, abs(way.imag) / self.height)
        return self.centre + way / (2 * reach)


def sizes(ranks: Sequence[float]) -> list[float]:
    """A card's width grows with the cube root of its PageRank, within bounds."""
    usual = sorted(ranks)[len(ranks) // 3] if ranks else 1
    return [min(_LARGEST, max(_SMALLEST, (rank / usual) ** (1 / 3))) for rank in ranks]


def attributes(card: Card, node: Node, title: str, path: str, image: str | None) -> dict[str, str]:
    """A page or a section as a GraphViz node."""
    size, page, section = card.size, node.page, node.section
    box = f'FIXEDSIZE="TRUE" WIDTH="{_IMAGE_WIDTH * size:.0f}" HEIGHT="{_IMAGE_HEIGHT * size:.0f}"'
    if image is not None:
        top = f'<TD {box}><IMG SCALE="TRUE" SRC="{html.escape(image)}"/></TD>'
    elif page.is_broken:
        top = f'<TD {box} BGCOLOR="#fdecea">{_stand_in(page, size, RED)}</TD>'
    else:
        top = f'<TD {box} BGCOLOR="#eef1f6">{_stand_in(page, size, MUTED, bool(section))}</TD>'
    is_broken, mark = page.is_broken and not section, -1 if section else page.mark
    if section:
        heading = words(
            text.fit(title, _TEXT_WIDTH / _SECTION, keep_end=True), _SECTION * size, INK, bold=True
        )
        detail = _counts(section, size)
    else:
        title = title or path.rstrip("/").rpartition("/")[2] or text.host_and_path(page.url)[0]
        if is_broken and image is not None:
            title = f"{'Failed' if page.error else page.status}: {title}"
        heading = words(
            text.fit(title, _TEXT_WIDTH / _TITLE),
            _TITLE * size,
            RED if is_broken else INK,
            bold=True,
        )
        room = _TEXT_WIDTH / _PATH - 5 * (mark >= 0)
        detail = words(text.fit(path, room, keep_end=True), _PATH * size, MUTED)
        if mark >= 0:
            detail = (
                words(MARKS[mark], _PATH * size, MARKED[mark], bold=True)
                + space(_PATH * size, 2)
                + detail
            )
    rows = [
        top,
        f'<TD HEIGHT="{25 * size:.0f}" VALIGN="BOTTOM">{heading}</TD>',
        f'<TD HEIGHT="{16 * size:.0f}">{detail}</TD>',
    ]
    if section and sum(section.marks):
        mark = section.marks.index(section.pages) if section.pages in section.marks else CHANGED
    drawn = _box(card) | {"label": f"<{table(rows)}>"}
    if mark >= 0 or is_broken:
        drawn |= {"color": MARKED[mark] if mark >= 0 else RED, "penwidth": f"{6 * size:.1f}"}
    if (url := text.href(page.url)) is not None:
        drawn |= {"URL": url, "tooltip": url}
    return drawn


def beneath(card: Card, section: Section) -> list[dict[str, str]]:
    """A section is a pile, with one more sheet for each tenfold of its pages."""
    sheets = range(min(3, len(str(section.pages))), 0, -1)
    moved = (replace(card, centre=card.centre + n * _SHEET * card.size) for n in sheets)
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
    parts += [(f"{section.broken:,} broken", RED)] * (section.broken > 0 and len(parts) == 1)
    points = size * min(_COUNTS, 1.8 * _TEXT_WIDTH / sum(len(part) + 1 for part, _ in parts))
    return space(points, 2).join(
        words(part, points, colour, bold=colour != MUTED) for part, colour in parts
    )


def space(points: float, number: int) -> str:
    return f'<FONT POINT-SIZE="{points:.0f}">{"&#160;" * number}</FONT>'


def table(cells: list[str]) -> str:
    rows = "".join(f"<TR>{cell}</TR>" for cell in cells)
    return f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="0">{rows}</TABLE>'


def words(content: str, points: float, colour: str, *, bold: bool = False) -> str:
    markup = f"<B>{text.markup(content)}</B>" if bold else text.markup(content)
    return f'<FONT POINT-SIZE="{points:.0f}" COLOR="{colour}">{markup}</FONT>'


def _stand_in(page: Page, size: float, colour: str, with_title: bool = False) -> str:
    if page.error is not None:
        headline, detail = "Failed", page.error
    elif page.is_broken:
        headline, detail = str(page.status), "broken page"
    elif page.redirect_to is not None:
        headline, detail = "Redirect", "to " + "".join(text.host_and_path(page.redirect_to))
    else:
        subtype = (page.content_type or "page").partition(";")[0].rpartition("/")[2]
        headline, detail = subtype.partition("+")[0].upper(), "no screenshot"
        detail = page.title if with_title and page.title else detail
    headline, detail = text.fit(headline, 5.5), text.fit(detail, 14)
    lines = words(headline, 34 * size, colour, bold=True), words(detail, 13 * size, colour)
    return "<BR/>".join(lines)
