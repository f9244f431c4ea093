"""The name by which robots.txt, robots meta tags and X-Robots-Tag address a crawler."""

from __future__ import annotations

import functools
import re

_NAME = r"\w+(?:[.-]\w+)*"
_COMMENT = re.compile(r"\([^()]*\)")
_CONTACT = re.compile(r"(?:https?://|www\.|(?<![\w.+-])[\w.+-]+@)[^\s;)]*")
#: The words of a browser's own User-Agent, none of which names a crawler.
_BROWSER_WORDS = frozenset(
    {
        *("mozilla", "applewebkit", "khtml", "gecko", "like", "trident", "msie", "compatible"),
        *("chrome", "chromium", "headlesschrome", "crios", "safari", "firefox", "fxios"),
        *("edg", "edge", "edga", "edgios", "opr", "samsungbrowser"),
        *("version", "mobile", "build", "ubuntu"),
    }
)


@functools.lru_cache
def product_token(user_agent: str) -> str:
    """Return the crawler's name in a User-Agent, in lower case.

    That is the first word, unless the agent poses as a browser. The name then stands after
    "compatible;", or is the first product that is no part of a browser.

    >>> product_token("Wavecrawl/1.0")
    'wavecrawl'
    >>> product_token("Mozilla/5.0 (compatible; Name/1.0; +https://example.org/bot)")
    'name'
    """
    agent = user_agent.lower()
    first = re.search(_NAME, agent)
    if first is None:
        return ""
    if first[0] != "mozilla":
        return first[0]
    agent = _CONTACT.sub(" ", agent)
    candidates: list[str] = [
        *re.findall(rf"compatible[;,]\s*({_NAME})", agent),
        *re.findall(rf"(?:^|\s)({_NAME})", _COMMENT.sub(" ", agent)),
        *re.findall(rf"[(;]\s*({_NAME})/\d", agent),
    ]
    return next((name for name in candidates if name not in _BROWSER_WORDS), "mozilla")
