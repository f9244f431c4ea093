"""How one page looks: its screenshot or a stand-in, over its title and path."""

from __future__ import annotations

import html
from dataclasses import dataclass

from pipeline.drawing import text
from pipeline.drawing.placing import Place
from pipeline.drawing.scene import Page

INK, MUTED, RED, PAPER = "#1c2536", "#667085", "#d92d20", "#f7f8fb"
FONT = "Arial,Liberation Sans,Helvetica,sans-serif"

_TRUNK = "#475467"
_BRANCHES = ("#d6409f", "#2f9457", "#e08600", "#2f7fed", "#7447d1", "#0e9aa7", "#9a6b3f")

# In points, for a card of size 1.
_IMAGE_WIDTH, _IMAGE_HEIGHT = 200, 150
_WIDTH, _HEIGHT = 212, 204
_CELL_WIDTH, _CELL_HEIGHT = 234, 226
_TITLE, _PATH = 17, 12
_TEXT_WIDTH = 192  # leaves room for a wider font where there is none like Arial


@dataclass(frozen=True)
class Card:
    """In points, with y upwards."""

    centre: complex
    size: float
    colour: str

    @classmethod
    def at(cls, place: Place) -> Card:
        colour = _TRUNK if place.branch is None else _BRANCHES[place.branch % len(_BRANCHES)]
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


def attributes(card: Card, page: Page, title: str, path: str, image: str | None) -> dict[str, str]:
    """The page as a GraphViz node."""
    size = card.size
    box = f'FIXEDSIZE="TRUE" WIDTH="{_IMAGE_WIDTH * size:.0f}" HEIGHT="{_IMAGE_HEIGHT * size:.0f}"'
    if image is not None:
        top = f'<TD {box}><IMG SCALE="TRUE" SRC="{html.escape(image)}"/></TD>'
    elif page.is_broken:
        top = f'<TD {box} BGCOLOR="#fdecea">{_stand_in(page, size, RED)}</TD>'
    else:
        top = f'<TD {box} BGCOLOR="#eef1f6">{_stand_in(page, size, MUTED)}</TD>'
    title = title or path.rstrip("/").rpartition("/")[2] or text.host_and_path(page.url)[0]
    if page.is_broken and image is not None:
        title = f"{'Failed' if page.error else page.status}: {title}"
    title = text.fit(title, _TEXT_WIDTH / _TITLE)
    path = text.fit(path, _TEXT_WIDTH / _PATH, keep_end=True)
    rows = [
        top,
        f'<TD HEIGHT="{25 * size:.0f}" VALIGN="BOTTOM">'
        f"{words(title, _TITLE * size, RED if page.is_broken else INK, bold=True)}</TD>",
        f'<TD HEIGHT="{16 * size:.0f}">{words(path, _PATH * size, MUTED)}</TD>',
    ]
    node = {
        "label": f"<{table(rows)}>",
        "pos": f"{card.centre.real:.1f},{card.centre.imag:.1f}",
        "width": f"{card.width / 72:.3f}",
        "height": f"{card.height / 72:.3f}",
        "color": RED if page.is_broken else card.colour,
        "penwidth": "5" if page.is_broken else f"{2 * size:.1f}",
    }
    if (url := text.href(page.url)) is not None:
        node |= {"URL": url, "tooltip": url}
    return node


def table(cells: list[str]) -> str:
    rows = "".join(f"<TR>{cell}</TR>" for cell in cells)
    return f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="0">{rows}</TABLE>'


def words(content: str, points: float, colour: str, *, bold: bool = False) -> str:
    markup = f"<B>{text.markup(content)}</B>" if bold else text.markup(content)
    return f'<FONT POINT-SIZE="{points:.0f}" COLOR="{colour}">{markup}</FONT>'


def _stand_in(page: Page, size: float, colour: str) -> str:
    if page.error is not None:
        headline, detail = "Failed", page.error
    elif page.is_broken:
        headline, detail = str(page.status), "broken page"
    elif page.redirect_to is not None:
        headline, detail = "Redirect", "to " + "".join(text.host_and_path(page.redirect_to))
    else:
        subtype = (page.content_type or "page").partition(";")[0].rpartition("/")[2]
        headline, detail = subtype.partition("+")[0].upper(), "no screenshot"
    headline, detail = text.fit(headline, 5.5), text.fit(detail, 14)
    lines = words(headline, 34 * size, colour, bold=True), words(detail, 13 * size, colour)
    return "<BR/>".join(lines)
