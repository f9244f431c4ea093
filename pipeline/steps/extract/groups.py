"""Sort pages into groups that most likely come from one template.

`--render auto` renders a few pages of each group, to learn whether the rest need a browser. Pages
are in one group if they agree in the shape of their URL, their scripts and their outer elements.
"""

from __future__ import annotations

import re

from xxhash import xxh3_64_intdigest

from pipeline.core import urls
from pipeline.core.messages import NEEDS_BROWSER, NO_SCRIPTS, NOT_A_PAGE
from pipeline.steps.extract.markup import Element, has_at_most_words
from pipeline.steps.extract.page_reader import ParsedPage

_VARYING = re.compile(r"[0-9a-f]{8,}|\d+")
_LITERALS = re.compile(r""""(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?|[^A-Za-z_$]""")
_INLINE_START = 120  # data that differs from page to page tends to come later
_REGIONS = {"div", "main", "nav", "aside", "header", "footer", "form", "table", "canvas"}
#: An app's shell may say "Loading" or ask for JavaScript, but it says little more.
_MAX_SHELL_WORDS = 30


def group_of(url: str, page: ParsedPage) -> int:
    """Return the fingerprint of a page's group, or else NO_SCRIPTS or NEEDS_BROWSER."""
    body = next(page.root.iterchildren("body"), None)  # several times faster than `find`
    scripts = {_script_mark(element) for element in page.scripts if _is_executable(element)}
    if body is not None and body.get("onload"):
        scripts.add("onload")
    if not scripts:
        return NO_SCRIPTS
    if urls.is_route(url) or (not page.links and has_at_most_words(page.root, 0)):
        return NEEDS_BROWSER
    marks = [_shape(url), *sorted(scripts), *sorted(_skeleton(body)), str(bool(page.links))]
    return xxh3_64_intdigest("\n".join(marks).encode()) | 2  # never NOT_A_PAGE or NO_SCRIPTS


def group_of_missing(page: ParsedPage) -> int:
    """Return the group of a page that came with a 404.

    A static host serves an app's shell as its 404 page, so that the app's deep links work. Such a
    page loads a script, or forwards to the app by one, and has next to nothing of its own.
    """
    runs_app = any(
        _is_executable(script) and (script.get("src") or "location" in (script.text or ""))
        for script in page.scripts
    )
    is_shell = runs_app and not page.links and has_at_most_words(page.root, _MAX_SHELL_WORDS)
    return NEEDS_BROWSER if is_shell else NOT_A_PAGE


def _is_executable(script: Element) -> bool:
    kind = script.get("type", "").strip().lower()
    return not kind or kind == "module" or "script" in kind


def _script_mark(script: Element) -> str:
    """Return the name or the start of a script, without what differs from page to page."""
    if source := script.get("src"):
        return _VARYING.sub("0", source.partition("?")[0].rpartition("/")[2])
    return _LITERALS.sub("", (script.text or "").lstrip()[:_INLINE_START])[:24]


def _shape(url: str) -> str:
    """Return a URL's host, first folder and number of segments, and the names in its query."""
    address, _, query = url.partition("?")
    host, *segments = address.rstrip("/").split("/")[2:]
    section = _VARYING.sub("0", segments[0]) if len(segments) > 1 else ""
    names = sorted({pair.partition("=")[0] for pair in query.split("&") if "=" in pair})
    return f"{host}/{section} {len(segments)} {names}"


def _skeleton(body: Element) -> set[str]:
    """Return the regions and custom elements of the top two levels of a page."""
    top = [] if body is None else list(body.iterchildren("*"))[:50]
    second = [child for region in top for child in list(region.iterchildren("*"))[:50]]
    return {
        f"{level} {element.tag}#{_VARYING.sub('0', element.get('id', ''))}"
        for level, elements in enumerate((top, second))
        for element in elements
        if element.tag in _REGIONS or "-" in element.tag
    }
