"""Take out of a page's tree what its markup shows to be no content.

A name such as "sidebar" is never enough, since a chapter or the whole page may have it too.
"""

from __future__ import annotations

import functools
import re

from lxml import etree

from pipeline.steps.extract.markup import Element, raw_text_of
from pipeline.steps.text.blocks import PRICE

_NEVER_SHOWN = (
    *(
        "script",
        "style",
        "noscript",
        "svg",
        "canvas",
        "iframe",
        "object",
        "video",
        "audio",
        "title",
    ),
    *("select", "datalist", "input", "textarea", "rp", etree.Comment, etree.ProcessingInstruction),
)
_FURNITURE_ROLES = frozenset(
    [
        "navigation",
        "search",
        "banner",
        "contentinfo",
        "complementary",
        "dialog",
        "alertdialog",
        "menu",
        "menubar",
        "toolbar",
        "tooltip",
    ]
)
_CONTAINERS = ("div", "section", "aside", "header", "footer", "ul", "ol", "table", "form", "p")
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6", "dt", "th")
_PROSE = ("p", "pre", "li", "h1", "h2", "h3", "table", "main", "article")
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
#: Each kind of furniture, with the words by which an `id` or a `class` names it.
_NAMES = {
    "consent": re.compile(r"cookie\w*|consent\w*|gdpr|cmp|onetrust|didomi|usercentrics|klaro|cc"),
    "comments": re.compile(r"comments|commentlist|disqus"),
    "navigation": re.compile(
        r"(?:top|main|sub|side|doc|site)?(?:nav(?:bar|igation|header|footer|box|links|path)?|menu)"
        r"|breadcrumbs?|\w*sidebar|footer|toc|pager|pagination|shar(?:e|ing)|social|related|skip"
        r"|toolbar|editsection|catlinks"
    ),
}
#: A class such as "has-comments" or "category-cookies" tells of the content, and does not name it.
_DESCRIBING_CLASS = re.compile(
    r"(?<!\S)(?:(?:has|no|with|without|category|tag|product_cat|product_tag)[-_]\S*"
    r"|comments-(?:open|closed))"
)
#: Sphinx, DocBook and AsciiDoc give a chapter this class, and make its `id` from its heading.
_CHAPTER_CLASS = re.compile(r"(?:ref|simple)?sect(?:ion|[0-9])?|chapter")
_ASKS_CONSENT = re.compile(r"cookie|consent|privacy|datenschutz|tracking", re.IGNORECASE)
#: The classes of line numbers, and of words that are there only for screen readers.
_NOT_TEXT = frozenset(
    [
        "linenos",
        "lineno",
        "linenodiv",
        "lnt",
        "ln",
        "gutter",
        "rouge-gutter",
        "line-numbers-rows",
        "hljs-ln-numbers",
        "sr-only",
        "visually-hidden",
        "screen-reader-text",
        "headerlink",
        "hash-link",
        "mw-editsection",
    ]
)
_MAX_SHORT_NAVIGATION = 200  # in characters
_MIN_COMMENTED = 200  # the characters of a text that readers comment on
_MAX_BUTTON_WORDS = 3  # a longer label is a question that unfolds its answer


def clean(root: Element) -> bool:
    """Remove from a whole page what is hidden, and its navigation, dialogs and comments.

    Return whether the page is a discussion, whose comments stay because they are its content.
    """
    _write_formulas(root)
    etree.strip_elements(root, *_NEVER_SHOWN, with_tail=False)
    for element in list(root.iter("span", "a", "td")):
        if _is_no_text(element.get("class")) and not _spells_out_number(element):
            _remove(element)
    for element in root.xpath("*//*[@hidden or @aria-hidden or @style or @role]"):
        if _is_hidden(element) or _has_role_of_furniture(element):
            _remove(element)
    for element in list(root.iter("nav", "dialog", "template", "button")):
        if _is_furniture_by_tag(element):
            _remove(element)
    comments = []
    for element in list(root.iter(*_CONTAINERS)):
        kind = _kind_of_furniture(element)
        if kind == "comments":
            comments.append(element)
        elif kind:
            _remove(element)
    if comments and _is_discussion(root, comments):
        return True
    for element in comments:
        _remove(element)
    return False


def marked_content(root: Element) -> Element | None:
    """Return the one element that a cleaned page marks as its main content, if it has any text."""
    mains = [each for each in root.xpath("//main | //*[@role='main']") if _length(each)]
    innermost = [each for each in mains if not any(each in o.iterancestors() for o in mains)]
    return innermost[0] if len(innermost) == 1 else None


def remove_surroundings(root: Element) -> None:
    """Remove the header, footer and asides of a page that does not mark its content."""
    for element in list(root.iter("header", "footer", "aside")):
        is_outer = next(element.iterancestors("article", "section", "blockquote"), None) is None
        has_title = element.tag == "header" and _holds(element, "h1")
        if is_outer and not has_title and not _holds(element, "article", "pre"):
            _remove(element)


def _write_formulas(root: Element) -> None:
    """Replace MathML by its TeX where that is given, since its own text has no structure."""
    for formula in list(root.iter("math")):
        tex = formula.get("alttext") or formula.xpath("string(.//annotation)")
        if tex:
            _remove(formula)
            formula.tag = "code"
            formula.text = "".join(filter(str.isprintable, " ".join(tex.split())))


def _is_hidden(element: Element) -> bool:
    """Say whether a reader cannot get to see an element. A tab's panel is one click away."""
    if element.get("role") == "tabpanel":
        return False
    is_invisible = element.get("hidden") not in (None, "until-found") or _HIDING_STYLE.search(
        element.get("style", "")
    )
    if is_invisible:  # some pages hide all until a script has run
        return not _holds(element, "main", "h1")
    # While a dialog is open, the whole page behind it has this attribute.
    return element.get("aria-hidden") == "true" and not _holds(element, *_PROSE)


def _spells_out_number(element: Element) -> bool:
    """Say whether a text for screen readers stands in for a hidden number, such as a price."""
    return any(map(str.isdigit, raw_text_of(element))) and any(
        each.get("aria-hidden") == "true" and any(map(str.isdigit, raw_text_of(each)))
        for each in (element.getprevious(), element.getnext())
        if each is not None
    )


def _has_role_of_furniture(element: Element) -> bool:
    return element.get("role") in _FURNITURE_ROLES and not _holds(element, "main", "h1")


def _is_furniture_by_tag(element: Element) -> bool:
    if element.tag == "template":
        return element.get("shadowrootmode") is None
    if element.tag == "button":
        is_heading = next(element.iterancestors(*_HEADINGS), None) is not None
        return not is_heading and len(raw_text_of(element).split()) <= _MAX_BUTTON_WORDS
    return not _holds(element, "main", "article")  # as it does if its end tag is missing


def _kind_of_furniture(element: Element) -> str | None:
    """Return the kind that an element's name gives it, if its content bears that out."""
    kind = _kind_named(element.get("id"), element.get("class"))
    if element.tag in ("aside", "footer"):
        kind = kind or "navigation"
    if kind is None or _holds(element, "main", "h1", "pre") or element.xpath(".//*[@role='main']"):
        return None
    return kind if _looks_like(kind, element) else None


def _looks_like(kind: str, element: Element) -> bool:
    if kind == "comments":
        return element.tag != "section" or _holds(element, "form", "time", "article")
    if kind == "consent":
        is_chapter = element.tag == "section" and not _holds(element, "button")
        asks = _ASKS_CONSENT.search(raw_text_of(element)) and _holds(element, "button", "a")
        return bool(asks) and not is_chapter
    length = _length(element)
    linked = sum(map(_length, element.iter("a")))
    is_note = element.tag == "aside" or element.get("class") == "sidebar"
    if 2 * linked >= length:
        return True
    is_short = linked > 0 and length < _MAX_SHORT_NAVIGATION
    return is_short and not is_note and not PRICE.search(raw_text_of(element))


def _is_discussion(root: Element, comments: list[Element]) -> bool:
    """Say whether a page has next to no text but these comments, as a forum's thread does."""
    main = marked_content(root)
    page = root if main is None else main
    all_comments = set(comments)
    outermost = [
        each
        for each in comments
        if all_comments.isdisjoint(each.iterancestors()) and page in each.iterancestors()
    ]
    commented = _unlinked_length(page) - sum(map(_unlinked_length, outermost))
    return commented < _MIN_COMMENTED < _unlinked_length(page)


@functools.lru_cache(maxsize=4096)
def _kind_named(identifier: str | None, classes: str | None) -> str | None:
    if _CHAPTER_CLASS.fullmatch(classes or ""):
        return None
    classes = _DESCRIBING_CLASS.sub("", classes or "")
    words = [word.lower() for word in _NAME_WORD.findall(f"{identifier or ''} {classes}")]
    return next((kind for kind, name in _NAMES.items() if any(map(name.fullmatch, words))), None)


@functools.lru_cache(maxsize=4096)
def _is_no_text(classes: str | None) -> bool:
    return classes is not None and not _NOT_TEXT.isdisjoint(classes.split())


def _holds(element: Element, *tags: str) -> bool:
    return next(element.iter(*tags), None) is not None


def _length(element: Element) -> int:
    return len("".join(raw_text_of(element).split()))


def _unlinked_length(element: Element) -> int:
    return _length(element) - sum(map(_length, element.iter("a")))


def _remove(element: Element) -> None:
    """Empty an element. Its tag stays, by which a dialog is still known to have had a button."""
    element.clear(keep_tail=True)
