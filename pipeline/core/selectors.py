"""Compile the selectors of --extract, which are CSS or XPath."""

from __future__ import annotations

import functools
import re

from cssselect import HTMLTranslator, SelectorError
from lxml import etree

#: Ends a CSS selector. Its group is an attribute's name, or is empty for the text.
PSEUDO_ELEMENT = re.compile(r"::(?:text|attr\(\s*([\w:-]+)\s*\))(?=\s*(?:,|$))")
_XPATH_START = re.compile(r"\.?/|\(|[a-z-]+\(")


@functools.lru_cache
def to_xpath(selector: str) -> str:
    """Return a selector as XPath, or raise a `ValueError` that continues a setting's name."""
    try:
        expression = selector
        if not _XPATH_START.match(selector):
            expression = HTMLTranslator().css_to_xpath(PSEUDO_ELEMENT.sub("", selector))
            if names := set(PSEUDO_ELEMENT.findall(selector)) - {""}:
                expression = " | ".join(f"({expression})/@*[name()='{name}']" for name in names)
        etree.Element("html").xpath(expression)
    except (SelectorError, etree.XPathError) as error:
        raise ValueError(f"takes CSS or XPath, but {selector!r} is neither: {error}") from None
    return expression
