"""Pages that share a URL shape, scripts and skeleton most likely come from one template."""

from __future__ import annotations

import re
from typing import Any

from xxhash import xxh3_64_intdigest

from pipeline.core.messages import NO_SCRIPTS
from pipeline.steps.extract.markup import Markup

_VARYING = re.compile(r"[0-9a-f]{8,}|\d+")
_LITERALS = re.compile(r""""(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?|[^A-Za-z_$]""")
_INLINE_START = 120  # data that differs from page to page tends to come later
_REGIONS = {"div", "main", "nav", "aside", "header", "footer", "form", "table", "canvas"}


def group_of(url: str, page: Markup) -> int:
    body = None if page.root is None else page.root.find("body")
    scripts = {_script(element) for element in page.scripts if _runs(element)}
    if body is not None and body.get("onload"):
        scripts.add("onload")
    if not scripts:
        return NO_SCRIPTS
    marks = [_shape(url), *sorted(scripts), *sorted(_skeleton(body)), str(bool(page.links))]
    return xxh3_64_intdigest("\n".join(marks).encode()) | 2  # never one of the reserved values


def _runs(script: Any) -> bool:
    kind = script.get("type", "").strip().lower()
    return not kind or kind == "module" or "script" in kind


def _script(script: Any) -> str:
    if source := script.get("src"):
        return _VARYING.sub("0", source.partition("?")[0].rpartition("/")[2])
    return _LITERALS.sub("", (script.text or "").lstrip()[:_INLINE_START])[:24]


def _shape(url: str) -> str:
    """The host, the first folder, the number of segments and the names in the query."""
    address, _, query = url.partition("?")
    host, *segments = address.rstrip("/").split("/")[2:]
    section = _VARYING.sub("0", segments[0]) if len(segments) > 1 else ""
    names = sorted({pair.partition("=")[0] for pair in query.split("&") if "=" in pair})
    return f"{host}/{section} {len(segments)} {names}"


def _skeleton(body: Any) -> set[str]:
    """The regions and custom elements of the top two levels."""
    top = [] if body is None else list(body.iterchildren("*"))[:50]
    second = [child for region in top for child in list(region.iterchildren("*"))[:50]]
    return {
        f"{level} {element.tag}#{_VARYING.sub('0', element.get('id', ''))}"
        for level, elements in enumerate((top, second))
        for element in elements
        if element.tag in _REGIONS or "-" in element.tag
    }
