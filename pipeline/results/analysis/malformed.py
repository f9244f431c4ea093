"""Tell the links that cannot lead where their author meant, although a browser may follow them."""

from __future__ import annotations

import re

import can_ada

_LACKS_VALUE = "a script has put in no value"
_FAULTS = {
    "a template has not filled it in": r".*(?:\{\{.*\}\}|\{%|\$\{|<\?php|<%=)",
    _LACKS_VALUE: r"(?:[^?#]*/)?\[object(?: |%20)Object\]$",
    "its scheme is misspelt": (
        r"(?:htt?ps?;?//|(?:htp|htps|htttps?|ttps?|hhttps?|httpss)://|https?:/?(?![/\\])\S*\.\w)"
    ),
    "it has two schemes": r"https?://https?:?//",
    "it lacks https://": r"www\.[\w-]+\.[a-z]{2}",
    "it lacks mailto:": r"[\w.+-]+@[a-z][\w-]*(?:\.[\w-]+)*\.(?!html?$|php$|pdf$|md$)[a-z]{2,}$",
    "it names a file on its author's computer": r"(?:file:|[a-z]:\\)",
    "it stands in a second pair of quotes": r"""[\\]?["'\u201c\u201d]""",
}
_PATTERNS = {fault: re.compile(pattern, re.IGNORECASE) for fault, pattern in _FAULTS.items()}
_NO_VALUE = re.compile(r"(?:[^?#]*/)?(?:undefined|NaN)")
#: Nearly all links match this, and need no closer look.
_ORDINARY = re.compile(
    r"(?!.*(?:undefined|NaN)$)(?:https?://[a-z0-9-]+(?:\.[a-z][a-z0-9-]*)+(?![^/?#])|(?!www\.|htt?p))"
    r"[\w/.?#&=+,;~%-]*"
)


def faults_among(hrefs: list[str], base: str) -> list[tuple[str, str]]:
    """Return each distinct malformed link with what is wrong with it."""
    doubtful = dict.fromkeys(href.strip() for href in hrefs if not _ORDINARY.fullmatch(href))
    return [(href, fault) for href in doubtful if (fault := _fault_of(href, base))]


def _fault_of(href: str, base: str) -> str | None:
    if href.lower().startswith(("javascript:", "data:")):
        return None
    for fault, pattern in _PATTERNS.items():
        if pattern.match(href):
            return fault
    try:
        own = can_ada.parse(base)
        target = own + href
    except ValueError:
        return "it is no valid URL"
    # Deeper in another site, such a name is more likely that of an article on it.
    if _NO_VALUE.fullmatch(href) and (target.host == own.host or target.pathname.count("/") == 1):
        return _LACKS_VALUE
    return None
