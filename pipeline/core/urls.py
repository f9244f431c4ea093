"""Resolve URLs into their stored form, and take such URLs apart.

The stored form is the WHATWG serialisation, without credentials. It has a fragment only if that
is a *route*: one that begins with `/` or `!`, by which a single-page app names a view. The URL
without its route is that of the *document*, which all the views share.

An *origin* is scheme, name and port. A *host* is name and port, so a site's http and https
share one. A *site* is the registrable domain.
"""

from __future__ import annotations

import functools
import ipaddress
from collections.abc import Callable
from urllib.parse import quote

import can_ada
from publicsuffixlist import PublicSuffixList

REDIRECTS = frozenset({301, 302, 303, 307, 308})
_ASCII = "".join(map(chr, range(128)))


def resolver(base: str, encoding: str = "utf-8") -> Callable[[str], str | None]:
    """Return a function that gives the stored form of a link, or None if it is not http(s)."""
    parsed = can_ada.parse(base)
    is_legacy_encoding = not encoding.startswith("utf")

    def resolve(reference: str) -> str | None:
        try:
            if is_legacy_encoding and not reference.isascii():
                reference = _encode_query(reference, encoding)
            url = parsed + reference
        except (ValueError, TypeError):  # TypeError: a lone surrogate
            return None
        href = url.href
        if not href.startswith(("http://", "https://")):
            return None
        if "@" in href:
            url.username = url.password = ""
            href = url.href
        return without_anchor(href) if "#" in href else href

    return resolve


def without_anchor(reference: str) -> str:
    """Drop a fragment that names a place within a page, and keep one that is a route.

    The route of the home view is dropped too, and so is an anchor that follows a route.
    """
    document, *fragments = reference.split("#", 2)
    route = fragments[0] if fragments else ""
    is_route = route.startswith(("/", "!")) and route not in ("/", "!", "!/")
    return f"{document}#{route}" if is_route else document


def is_route(url: str) -> bool:
    return "#" in url


def document_of(url: str) -> str:
    """Return the URL that is requested for a page, which is its own unless it has a route."""
    return url.partition("#")[0]


def _encode_query(reference: str, encoding: str) -> str:
    """Encode a link's query in the encoding of its page, as browsers do. The path stays UTF-8."""
    document, hash_mark, fragment = reference.partition("#")
    path, mark, query = document.partition("?")
    encoded = (
        quote(char.encode(encoding, "ignore"), safe=_ASCII) or f"%26%23{ord(char)}%3B"
        for char in query
    )
    return path + mark + "".join(encoded) + hash_mark + fragment


def absolute(url: str) -> str | None:
    """Return the stored form of an absolute http(s) URL, or None for any other text."""
    return _without_base(url)


_without_base = resolver("about:blank")


def base_of(url: str, href: str | None) -> str:
    """Return the URL against which a page's links resolve, given the href of its <base>."""
    if href is None:
        return url
    try:
        base = (can_ada.parse(url) + href).href
    except ValueError:
        return url
    return url if base.startswith(("data:", "javascript:")) else base


def from_header(base: str, value: str) -> str | None:
    """Resolve a URL from a header that was read as Latin-1, and keep its bytes as they came."""
    return resolver(base)(quote(value, safe=_ASCII, encoding="latin-1"))


def origin_of(url: str) -> str:
    return url[: url.index("/", 8)]  # the first slash after "https://"


def host_of(url_or_origin: str) -> str:
    return url_or_origin.split("/", 3)[2]


def name_of(host: str) -> str:
    """Return the name or address in a host, without port or brackets."""
    return host[1 : host.index("]")] if host.startswith("[") else host.partition(":")[0]


def without_www(host: str) -> str:
    """Return the name that a host shares with its "www." twin."""
    return host.removeprefix("www.")


def is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


@functools.cache
def _suffixes() -> PublicSuffixList:
    return PublicSuffixList()


@functools.lru_cache(maxsize=65536)
def site_of(host: str) -> str:
    """Return the registrable domain of a host or, if it has none, its name or address."""
    name = name_of(host)
    return name if is_address(name) else _suffixes().privatesuffix(name) or name
