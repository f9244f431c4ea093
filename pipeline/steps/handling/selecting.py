"""Selectors for handlers. Their results are lists of lxml's elements, and can be searched again.

parsel's translation is not used, because its ``::text`` gives an element's own text nodes, and ours
gives what a browser shows.
"""

from __future__ import annotations

import functools
from typing import Any

import lxml.html
from cssselect import HTMLTranslator, SelectorError
from lxml import etree

from pipeline.core.errors import InputError
from pipeline.core.selectors import PSEUDO_ELEMENT
from pipeline.steps.handling.text import visible_text


class Selection(list[Any]):
    """A list of the elements or strings that a selector has found."""

    def get(self, default: Any = None) -> Any:
        """Return the first one, or `default` if nothing was found."""
        return self[0] if self else default

    def getall(self) -> list[Any]:
        """Return all as a plain list."""
        return list(self)

    def css(self, selector: str) -> Selection:
        """Return what a CSS selector finds within each of the elements."""
        return Selection(found for each in self._elements() for found in css(each, selector))

    def xpath(self, expression: str, **options: Any) -> Selection:
        """Return what an XPath finds from each of the elements."""
        results = (xpath(each, expression, **options) for each in self._elements())
        return Selection(
            found for each in results for found in (each if isinstance(each, list) else [each])
        )

    def _elements(self) -> Selection:
        if not all(map(etree.iselement, self)):
            raise InputError("a selector cannot search text; leave ::text or ::attr off the first")
        return self


def css(element: Any, selector: str) -> Selection:
    """Return what a CSS selector finds among an element and its descendants."""
    expression, ending = _translated(selector)
    elements: Any = etree.ElementBase.xpath(element, expression)
    if ending is None:
        return Selection(elements)
    if ending:
        return Selection(each.get(ending) for each in elements if ending in each.attrib)
    return Selection(map(visible_text, elements))


def xpath(element: Any, expression: str, **options: Any) -> Any:
    """Return a `Selection`, or the one value of an expression such as ``count(//a)``."""
    try:
        found = etree.ElementBase.xpath(element, expression, **options)
    except etree.XPathError as error:
        raise InputError(f"{expression!r} is no valid XPath: {error}") from None
    return Selection(found) if isinstance(found, list) else found


@functools.lru_cache(maxsize=1024)
def _translated(selector: str) -> tuple[str, str | None]:
    """Return a selector as XPath, and its ending: an attribute's name, or "" for ``::text``."""
    endings = set(PSEUDO_ELEMENT.findall(selector))
    if len(endings) > 1:
        raise InputError(f"the selectors in {selector!r} must agree in ::text or ::attr(name)")
    bare = PSEUDO_ELEMENT.sub("", selector)
    try:
        is_self = endings and not bare.strip()
        expression = "." if is_self else HTMLTranslator().css_to_xpath(bare)
        etree.Element("html").xpath(expression)
    except (SelectorError, etree.XPathError) as error:
        hint = "; for an XPath, call .xpath()" if selector.startswith(("/", "./")) else ""
        raise InputError(f"{selector!r} is no valid CSS selector: {error}{hint}") from None
    return expression, endings.pop() if endings else None


class _Selectable:
    """Gives lxml's elements the selectors of a `Page`."""

    def css(self, selector: str) -> Selection:
        """Return what a CSS selector finds within this element, which may match too."""
        return css(self, selector)

    def xpath(self, expression: str, **options: Any) -> Any:
        """Return what an XPath finds. One that begins with ``.//`` stays within this element."""
        return xpath(self, expression, **options)


class XmlElement(_Selectable, etree.ElementBase):  # type: ignore[misc]
    """An element of an XML document."""


def _selectable(base: type) -> type:
    return type(base.__name__, (_Selectable, base), {})


def _html_classes() -> Any:
    """Return the classes that lxml.html gives to tags, each with our selectors."""
    default = etree.ElementDefaultClassLookup(
        element=_selectable(lxml.html.HtmlElement),
        comment=lxml.html.HtmlComment,
        pi=lxml.html.HtmlProcessingInstruction,
    )
    lookup = etree.ElementNamespaceClassLookup(default)
    for tag in ("form", "input", "label", "select", "textarea"):
        lookup.get_namespace(None)[tag] = _selectable(getattr(lxml.html, f"{tag.title()}Element"))
    return lookup


_HTML_CLASSES = _html_classes()


def html_parser(**options: Any) -> Any:
    parser = etree.HTMLParser(**options)
    parser.set_element_class_lookup(_HTML_CLASSES)
    return parser


def xml_parser() -> Any:
    parser = etree.XMLParser(resolve_entities=False, recover=True, huge_tree=True)
    parser.set_element_class_lookup(etree.ElementDefaultClassLookup(element=XmlElement))
    return parser
