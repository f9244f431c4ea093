"""How much of another host comes into scope when a seed redirects there.

A site that has moved is crawled whole. A domain that forwards to its profile on a large platform
brings in that profile alone. Only the two URLs can tell which it is.
"""

from __future__ import annotations

import re

from pipeline.core import urls

_INDEX = r"(?:index|default|home|start|main|welcome)(?:\.\w+)?"
_LANGUAGE = r"[a-z]{2}(?:[-_][a-z]{2,4})?"
_FRONT_PAGE = re.compile(rf"/(?:{_LANGUAGE}(?:/|$))?(?:{_INDEX}/?)?", re.IGNORECASE)
_INDEX_FILE = re.compile(rf"/{_INDEX}$", re.IGNORECASE)
_SCRIPT = re.compile(r"\.(?:php|aspx?|jsp|cgi)$", re.IGNORECASE)


def is_whole_site(source: str, target: str) -> bool:
    """Say whether a redirect looks like the move of a site."""
    old, new = (urls.without_www(urls.name_of(urls.host_of(url))) for url in (source, target))
    old_site, new_site = urls.site_of(urls.host_of(source)), urls.site_of(urls.host_of(target))
    if new == old or new.endswith(f".{old}"):
        return True
    is_namesake = old_site != new_site and old_site.split(".")[0] == new_site.split(".")[0]
    if is_namesake and not urls.is_address(new):  # example.com to example.de
        return True
    path = _path(target)
    return bool(_FRONT_PAGE.fullmatch(path)) or path.rstrip("/") == _path(source).rstrip("/")


def section_length(source: str, target: str) -> int:
    """Return how many characters of `target` name the section to which a redirect leads."""
    target = urls.document_of(target)
    origin, old, new = urls.origin_of(target), _path(source), _path(target)
    if old != "/" and new.endswith(old):  # the whole site has moved into a folder
        section = new.removesuffix(old)
    elif "?" in target and _SCRIPT.search(new) and not _INDEX_FILE.search(new):
        return len(target.partition("&")[0])  # profile.php?id=7
    else:
        section = _INDEX_FILE.sub("", new).rstrip("/")
    return len(origin) + len(section) if section else len(target)


def _path(url: str) -> str:
    return urls.document_of(url)[url.index("/", 8) :].partition("?")[0]
