"""These functions build the HTML of a notebook's panels. They escape all the text that they get."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape

from pipeline.results.drawing.thumbnails import shrink

MUTED = "color:var(--jp-ui-font-color2,#667085)"
BLUE = "#2f7fed"
RED = "#d92d20"
GREEN = "#2f9457"
AMBER = "#c77700"
_BORDER = "1px solid var(--jp-border-color2,#dde1e8)"
_ONE_LINE = "white-space:nowrap;overflow:hidden;text-overflow:ellipsis"
_STATE_COLOURS = {
    "finished": GREEN,
    "incomplete": RED,
    "stopped by an error": RED,
    "crawling": BLUE,
    "running": BLUE,
}


def box(*pieces: str) -> str:
    """Stack pieces of HTML in a box whose classes keep MathJax from reading dollar signs."""
    style = (
        "font:13px/1.45 var(--jp-ui-font-family,sans-serif);max-width:900px;display:grid;gap:10px"
    )
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(pieces)}</div>'


def heading(name: str, state: str, note: str = "") -> str:
    colour = _STATE_COLOURS.get(state, AMBER)
    pill = f"background:{colour};color:white;border-radius:10px;padding:1px 10px"
    return (
        '<div style="display:flex;gap:10px;align-items:center">'
        f'<b style="font-size:16px">{escape(name)}</b><span style="{pill}">{escape(state)}</span>'
        f'<span style="{MUTED}">{escape(note)}</span></div>'
    )


def tiles(figures: dict[str, str]) -> str:
    each = (
        f'<div><div style="font-size:20px;font-weight:600">{escape(figure)}</div>'
        f'<div style="{MUTED}">{escape(name)}</div></div>'
        for name, figure in figures.items()
    )
    return f'<div style="display:flex;flex-wrap:wrap;gap:6px 32px">{"".join(each)}</div>'


def line(text: str, style: str = MUTED) -> str:
    return f'<div style="{style};overflow-wrap:anywhere">{escape(text)}</div>'


def table(rows: Sequence[Sequence[str]]) -> str:
    """Return a table whose first row is its header. The inner columns are aligned as numbers."""
    last = len(rows[0]) - 1
    cells = (
        f'<div style="{_ONE_LINE};padding:2px 20px 2px 0;border-bottom:{_BORDER};'
        f'text-align:{"right" if 0 < x < last else "left"};{"" if y else MUTED}">'
        f"{escape(cell)}</div>"
        for y, row in enumerate(rows)
        for x, cell in enumerate(row)
    )
    columns = f"minmax(0,max-content) repeat({last},max-content)"
    return f'<div style="display:grid;grid-template-columns:{columns}">{"".join(cells)}</div>'


def thumbnail(png: bytes, url: str, title: str | None) -> str:
    jpeg = io.BytesIO()
    shrink(png, 400).save(jpeg, "JPEG", quality=80)
    source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
    path = "/" + url.split("/", 3)[3]
    return (
        f'<a href="{escape(url)}" title="{escape(url)}" target="_blank" rel="noreferrer" '
        'style="color:inherit;text-decoration:none;min-width:0">'
        f'<img src="{source}" alt="" style="display:block;width:100%;margin:0 0 3px;'
        f'border:{_BORDER};border-radius:4px;box-sizing:border-box">'
        f'<div style="{_ONE_LINE}">{escape(title or path)}</div>'
        f'<div style="{_ONE_LINE};{MUTED};font-size:11px">{escape(path)}</div></a>'
    )


def grid(thumbnails: Iterable[str], width: int) -> str:
    style = f"display:grid;grid-template-columns:repeat(auto-fill,minmax({width}px,1fr));gap:12px"
    return f'<div style="{style}">{"".join(thumbnails)}</div>'
