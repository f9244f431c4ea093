"""The text of an element as a browser shows it, for selectors that end in ``::text``.

This follows the HTML standard's `innerText`, as far as tags and `style` attributes tell, since no
style sheet is at hand. It keeps what a visitor can unfold or edit, which is the content of a
closed `details` and of a `textarea`, and it treats a no-break space as any other space.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from lxml import etree

_XHTML = "{http://www.w3.org/1999/xhtml}"
_SOURCES = frozenset({"script", "style"})
_PREFORMATTED = frozenset({"pre", "textarea", "listing", "xmp", "plaintext"})
#: The `display` that a browser gives each tag. Any other tag is inline.
_DISPLAYS = {
    tag: display
    for display, tags in {
        "none": "audio canvas datalist desc head iframe metadata noembed noframes noscript rp "
        "script style template title video",
        "block": "address article aside blockquote body caption center dd details dialog dir div "
        "dl dt fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr html "
        "legend li listing main menu nav ol optgroup option p plaintext pre search section "
        "summary table text textarea tr ul xmp",
        "table-cell": "td th",
    }.items()
    for tag in tags.split()
}
_BLOCK_DISPLAYS = frozenset({"block", "flex", "grid", "list-item", "table", "table-row"})
_DECLARATION = re.compile(r"(?:^|;)\s*(display|visibility|white-space)\s*:\s*([\w-]+)")


def visible_text(element: Any) -> str:
    """Return the text of an lxml element, even if that element is itself hidden.

    A `script` or a `style` gives its source untouched.
    """
    if element.tag in _SOURCES and not len(element):
        return element.text or ""
    if not len(element):
        text: str = element.text or ""
        collapsed = " ".join(text.split())
        if collapsed == text:  # then no rule on white space makes a difference
            return text
    is_html = isinstance(element.getroottree().parser, etree.HTMLParser)
    white_space = _inherited_white_space(element, is_html)
    if not len(element) and white_space == "normal":
        return collapsed
    return _lay_out(element, white_space, is_html)


@dataclass(frozen=True, slots=True)
class _End:
    """What follows the content of an element."""

    line_breaks: int
    tail: str | None
    outer_white_space: str


def _lay_out(root: Any, white_space: str, is_html: bool) -> str:
    """Return the text of a tree. This does not recurse, since a page may be too deep for that."""
    lines = _Lines()
    stack: list[Any] = []
    _enter(root, white_space, is_html, lines, stack)
    while stack:
        item = stack.pop()
        if isinstance(item, _End):
            white_space = item.outer_white_space
            lines.require_breaks(item.line_breaks)
            lines.write(item.tail, white_space)
            continue
        element, display = item
        if display == "none":
            lines.write(element.tail, white_space)
            continue
        tag = _html_tag(element, is_html)
        line_breaks = 0
        if tag == "br":
            lines.separate("\n")
        elif display in _BLOCK_DISPLAYS:
            line_breaks = 2 if tag == "p" else 1
            lines.require_breaks(line_breaks)
        elif display == "later-cell":
            lines.separate("\t")
        stack.append(_End(line_breaks, element.tail, white_space))
        white_space = _white_space(element, tag) or white_space
        _enter(element, white_space, is_html, lines, stack)
    return lines.text()


def _enter(element: Any, white_space: str, is_html: bool, lines: _Lines, stack: list[Any]) -> None:
    """Write the text with which an element begins, and stack its children with their displays."""
    tag, text = _html_tag(element, is_html), element.text
    if text and is_html and tag in ("pre", "textarea", "listing"):
        text = text.removeprefix("\n")  # as a browser's parser does, and libxml2 does not
    lines.write(text, white_space)
    if not len(element):
        return
    # XML has no layout. Fields stand on lines of their own, and markup within text is inline.
    has_fields = tag is None and not _has_own_text(element)
    children = []
    has_cell = False
    for child in element:
        display = _display(child, _html_tag(child, is_html), has_fields)
        if display == "table-cell":
            display = "later-cell" if has_cell else "first-cell"  # a tab precedes a later one
            has_cell = True
        children.append((child, display))
    stack.extend(reversed(children))


def _html_tag(element: Any, is_html: bool) -> str | None:
    """Return the name of an HTML or XHTML element, and None for any other node."""
    tag = element.tag
    if not isinstance(tag, str):
        return None
    if is_html:
        return tag
    return tag.removeprefix(_XHTML) if tag.startswith(_XHTML) else None


def _has_own_text(element: Any) -> bool:
    texts = [element.text, *(child.tail for child in element)]
    return any(text and not text.isspace() for text in texts)


def _display(element: Any, tag: str | None, is_field: bool) -> str:
    """Return the CSS `display` of a node. `is_field` says that it is a field of XML data."""
    if element.tag is etree.Comment or element.tag is etree.ProcessingInstruction:
        return "none"
    if tag is None:
        return "block" if is_field else "inline"
    if tag == "template" and element.get("shadowrootmode") is not None:
        return "inline"
    default = _DISPLAYS.get(tag, "inline")
    style = _style(element)
    if default == "none" or style.get("visibility") in ("hidden", "collapse"):
        return "none"
    is_hidden = element.get("hidden") not in (None, "until-found")
    is_closed = tag == "dialog" and element.get("open") is None
    return style.get("display", "none" if is_hidden or is_closed else default)


def _style(element: Any) -> dict[str, str]:
    style = element.get("style")
    return dict(_DECLARATION.findall(style.lower())) if style else {}


def _white_space(element: Any, tag: str | None) -> str | None:
    """Return the rule on white space that an element sets, or None if it inherits one."""
    if tag is None:
        return None
    return _style(element).get("white-space", "pre" if tag in _PREFORMATTED else None)


def _inherited_white_space(element: Any, is_html: bool) -> str:
    while element is not None:
        if rule := _white_space(element, _html_tag(element, is_html)):
            return rule
        element = element.getparent()
    return "normal"


class _Lines:
    """Joins pieces of text. A space or a block's line breaks count only if more text follows."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._pending_breaks = 0
        self._has_pending_space = False
        self._may_take_space = False

    def write(self, text: str | None, white_space: str) -> None:
        if not text:
            return
        if white_space in ("pre", "pre-wrap", "break-spaces"):
            self._append(text)
            self._may_take_space = not text.endswith("\n")
        elif white_space == "pre-line":
            for number, line in enumerate(text.split("\n")):
                if number:
                    self.separate("\n")
                self.write(line, "normal")
        else:
            self._has_pending_space |= text[0].isspace()
            if words := text.split():
                self._append(" ".join(words))
                self._may_take_space = True
                self._has_pending_space = text[-1].isspace()

    def separate(self, separator: str) -> None:
        """Add a line break or a tab, which swallows the spaces on both sides of it."""
        self._may_take_space = False
        self._append(separator)

    def require_breaks(self, count: int) -> None:
        self._pending_breaks = max(self._pending_breaks, count)

    def text(self) -> str:
        return "".join(self._pieces)

    def _append(self, text: str) -> None:
        if self._pending_breaks and self._pieces:
            self._pieces.append("\n" * self._pending_breaks)
        elif self._has_pending_space and self._may_take_space:
            self._pieces.append(" ")
        self._pieces.append(text)
        self._pending_breaks = 0
        self._has_pending_space = False
