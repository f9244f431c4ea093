"""Write a comparison as one web page, which has no script and loads nothing."""

from __future__ import annotations

import base64
import contextlib
import re
from collections.abc import Iterable
from html import escape
from importlib import resources
from typing import Any

from pipeline.core.errors import WavecrawlError
from pipeline.results.analysis.changed_words import Change
from pipeline.results.analysis.diff import Comparison
from pipeline.results.analysis.findings import Findings
from pipeline.results.drawing.picture import Map
from pipeline.results.drawing.thumbnails import UNREADABLE, thumbnail
from pipeline.store.files import Files

_MAX_ROWS = 1000
_MAX_PICTURED = 100
_MAX_CHANGES = 20  # of one page's text
_PICTURE_WIDTH = 640
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def page(comparison: Comparison, drawn: Map) -> bytes:
    """Return the HTML. `drawn` is the map of the comparison."""
    findings = comparison.findings()
    names = [name for name in findings if len(findings[name])]
    old, new = (escape(str(reader.files).rpartition("/")[2]) for reader in comparison.readers)
    style = (resources.files(__package__) / "static" / "comparison.css").read_text("utf-8")
    counts = (
        f'<a href="#{name}"><b>{len(findings[name]):,}</b> {findings.about[name].title}</a>'
        for name in names
    )
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>From {old} to {new}</title><style>{style}</style><h1>From {old} to {new}</h1>",
        f"<nav>{''.join(counts) or 'Nothing has changed.'}</nav>",
        f"<ul>{_each('li', map(escape, findings.notes))}</ul>",
        *(_section(comparison, findings, name) for name in names),
    ]
    with contextlib.suppress(WavecrawlError):  # GraphViz is missing
        parts.append(f"<h2>Map</h2>{_image('svg+xml', drawn.picture.paint('svg'), 'The map')}")
    return "\n".join(parts).encode("utf-8", "replace")


def _section(comparison: Comparison, findings: Findings, name: str) -> str:
    rows = findings.rows(name, _MAX_PICTURED if name == "looks" else _MAX_ROWS)
    if name == "texts":
        body = "".join(_text(row, comparison.changed_words[row["url"]]) for row in rows)
    elif name == "looks":
        body = "".join(_look(row, [each.files for each in comparison.readers]) for row in rows)
    else:
        head = _each("th", (column.replace("_", " ") for column in rows[0]))
        lines = _each("tr", (_each("td", map(_cell, row.values())) for row in rows))
        body = f"<table><thead><tr>{head}</tr></thead>{lines}</table>"
    if len(rows) < len(findings[name]):
        body += f"<p>These are the first {len(rows):,}; <code>diff --json</code> has all.</p>"
    return f'<section id="{name}"><h2>{findings.about[name].title}</h2>{body}</section>'


def _text(row: dict[str, Any], changes: list[Change]) -> str:
    lines = [
        f"{escape(each.before)} <del>{escape(each.removed)}</del> "
        f"<ins>{escape(each.added)}</ins> {escape(each.after)}"
        for each in changes[:_MAX_CHANGES]
    ]
    if len(changes) > _MAX_CHANGES:
        lines.append(f"and {len(changes) - _MAX_CHANGES:,} more changes")
    return f"<article><h3>{_cell(row['url'])}</h3>{_each('p', lines)}</article>"


def _look(row: dict[str, Any], folders: list[Files]) -> str:
    figures = []
    for side, files in zip(("old", "new"), folders, strict=True):
        with contextlib.suppress(*UNREADABLE):
            png = thumbnail(files.read(row[f"screenshot_{side}"]), _PICTURE_WIDTH)
            picture = _image("png", png, f"The {side} screenshot")
            figures.append(f"<figcaption>{side.title()}</figcaption>{picture}")
    heading = f"<h3>{_cell(row['url'])}: {row['pixels']:.1%} of its pixels</h3>"
    return f"<article>{heading}<div>{_each('figure', figures)}</div></article>"


def _image(kind: str, content: bytes, alt: str) -> str:
    return f'<img alt="{alt}" src="data:image/{kind};base64,{base64.b64encode(content).decode()}">'


def _cell(value: object) -> str:
    text = "" if value is None else escape(str(value))
    is_url = re.fullmatch(r"https?://\S+", text)
    return f'<a href="{text}" rel="noreferrer">{text}</a>' if is_url else text


def _each(tag: str, contents: Iterable[str]) -> str:
    return "".join(f"<{tag}>{content}</{tag}>" for content in contents)
