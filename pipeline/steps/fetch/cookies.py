"""Cookies as RFC 6265 defines them, in memory, with a jar for each site.

`http.cookiejar` follows older rules, so only its `Cookie` record is used, which is also what a
`requests.Session` holds. A domain with a leading dot includes the subdomains.

A *given* cookie comes from the user, or renews one that did. It is a secret, so it stays on its
port. Its real scope is unknown, so a server's cookie of the same name takes its place.
"""

from __future__ import annotations

import calendar
import copy
import email.utils
import re
import time
from http.cookiejar import Cookie
from typing import NamedTuple

from pipeline.core import limits, urls

#: The nonstandard attribute that marks a given cookie. It holds the port, or "" for the default.
_GIVEN_PORT = "GivenPort"
_BLANKS = " \t"
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_MAX_AGE = re.compile(r"-?[0-9]+")
_MAX_LIFETIME = 400 * 24 * 3600  # as in browsers


class _Address(NamedTuple):
    """The parts of a URL that decide which cookies it gets."""

    is_secure: bool
    name: str  # An IPv6 address keeps its brackets.
    port: str
    path: str

    @classmethod
    def of(cls, url: str) -> _Address:
        scheme, _, rest = url.partition("?")[0].partition("://")
        host, _, path = rest.partition("/")
        name, colon, port = host.rpartition(":")
        if not colon or host.endswith("]"):
            name, port = host, ""
        return cls(scheme == "https", name, port, f"/{path}")


class Jars:
    """Holds each site's cookies apart, oldest first, so that no lookup grows with the crawl."""

    def __init__(self) -> None:
        self._jars: dict[str, list[Cookie]] = {}

    def restore(self, site: str, cookies: list[Cookie]) -> None:
        """Replace all the cookies of a site."""
        self._jars[site] = [_without_local_suffix(cookie, site) for cookie in cookies]

    def forget(self, site: str) -> None:
        self._jars.pop(site, None)

    def of_site(self, site: str) -> list[Cookie]:
        return [cookie for cookie in self._jars.get(site, ()) if not cookie.is_expired()]

    def header(self, url: str) -> str | None:
        """Return the Cookie header for a request, or None if no cookie applies."""
        jar = self._jars.get(urls.site_of(urls.host_of(url))) if self._jars else None
        if not jar:
            return None
        address = _Address.of(url)
        cookies = [cookie for cookie in jar if _applies(cookie, address)]
        cookies.sort(key=lambda cookie: -len(cookie.path))
        # The most specific given cookie stands for all of its name.
        given = {cookie.name: cookie for cookie in reversed(cookies) if is_given(cookie)}
        pairs = [_pair(cookie) for cookie in cookies if given.get(cookie.name, cookie) is cookie]
        return "; ".join(pairs) or None

    def take(self, url: str, set_cookies: list[str]) -> bool:
        """Keep the cookies that a response sets, and return whether a name or value has changed."""
        site = urls.site_of(urls.host_of(url))
        address = _Address.of(url)
        jar = self.of_site(site)
        before = _content(jar)
        # A response may delete a given cookie and then set it anew, so these are found first.
        given = [cookie for cookie in jar if is_given(cookie) and _applies(cookie, address)]
        for line in set_cookies:
            cookie = _parse(line, address, site)
            if cookie is None:
                continue
            renewed = [old for old in given if old.name == cookie.name]
            if renewed:
                _inherit(cookie, renewed, address)
                if _path_matches(address.path, cookie.path):
                    jar = [old for old in jar if old not in renewed]
            _put(jar, cookie)
        self._jars[site] = jar = _trimmed(jar)
        return _content(jar) != before


def given_cookies(header: str, url: str) -> list[Cookie]:
    """Turn the user's Cookie header into given cookies for the host, port and path of `url`."""
    address = _Address.of(url)
    pairs = [_split_pair(pair) for pair in header.split(";")]
    path = address.path.rstrip("/") or "/"
    return [_given(name, value, path, address) for name, value in pairs if name]


def for_host(cookie: Cookie, url: str) -> Cookie:
    """Return a session's cookie as a jar needs it, and leave the original unchanged.

    One without a domain becomes a given cookie for the host and port of `url`, with its own path.
    One with a domain keeps its scope.
    """
    address = _Address.of(url)
    if cookie.domain:
        return _without_local_suffix(cookie, address.name)
    # HttpOnly is not carried over, since requests puts it on every cookie that is set by hand.
    bound = _given(cookie.name, cookie.value, cookie.path or "/", address)
    bound.secure = bound.secure or cookie.secure
    bound.expires = cookie.expires
    return bound


def is_given(cookie: Cookie) -> bool:
    return cookie.has_nonstandard_attr(_GIVEN_PORT)


def is_sent_to(cookie: Cookie, url: str) -> bool:
    """Return whether a request for `url` may carry the cookie."""
    return _applies(cookie, _Address.of(url))


def _applies(cookie: Cookie, address: _Address) -> bool:
    if cookie.domain_specified or cookie.domain.startswith("."):
        is_on_host = _domain_matches(address.name, cookie.domain.removeprefix("."))
    else:
        is_on_host = address.name == cookie.domain
    return (
        is_on_host
        and _path_matches(address.path, cookie.path)
        and (address.is_secure or not cookie.secure)
        and cookie.get_nonstandard_attr(_GIVEN_PORT, address.port) == address.port
        and not cookie.is_expired()
    )


def _domain_matches(name: str, domain: str) -> bool:
    return name == domain or name.endswith(f".{domain}")


def _path_matches(requested: str, path: str) -> bool:
    return requested == path or requested.startswith(path.removesuffix("/") + "/")


def _parse(line: str, address: _Address, site: str) -> Cookie | None:
    """Read a Set-Cookie header (sections 5.2 and 5.3). Return None if it is to be ignored."""
    if len(line) > limits.COOKIE_BYTES or _CONTROL_CHARACTER.search(line):
        return None
    first, *pairs = map(_split_pair, line.split(";"))
    name, value = first
    attributes = [(key.lower(), text or "") for key, text in pairs]
    # The last of each attribute counts, but an empty Domain is passed over.
    last = {key: text for key, text in attributes if text or key != "domain"}
    domain = _domain(last.get("domain", ""), address.name, site)
    if not name or domain is None:
        return None
    has_path = last.get("path", "").startswith("/")
    default_path = address.path.rpartition("/")[0] or "/"
    path = last["path"] if has_path else default_path
    cookie = _new_cookie(name, value, domain, path)
    cookie.path_specified = has_path
    cookie.secure = "secure" in last
    cookie.expires = _expiry(attributes)
    if "httponly" in last:
        cookie.set_nonstandard_attr("HttpOnly", "")
    if last.get("samesite", "").lower() in ("strict", "lax", "none"):
        cookie.set_nonstandard_attr("SameSite", last["samesite"].title())
    return cookie


def _domain(attribute: str, name: str, site: str) -> str | None:
    """Return the domain of a cookie that the host `name` sets, or None if it may not set it."""
    domain = attribute.removeprefix(".").lower()
    has_no_subdomains = "." not in name or urls.is_address(name)
    if not domain or (domain == name and has_no_subdomains):
        return name
    # What lies above the site is a public suffix.
    return f".{domain}" if _domain_matches(name, domain) and _domain_matches(domain, site) else None


def _expiry(attributes: list[tuple[str, str]]) -> int | None:
    """Return the Unix time of the last valid Max-Age, or else of the last valid Expires."""
    for key, text in reversed(attributes):
        if key == "max-age" and _MAX_AGE.fullmatch(text):
            seconds = min(float(text), _MAX_LIFETIME)
            return int(time.time() + seconds) + 1 if seconds > 0 else 0
    for key, text in reversed(attributes):
        if key == "expires":
            try:
                date = email.utils.parsedate_to_datetime(text.strip('"'))
            except (ValueError, OverflowError):
                continue
            return calendar.timegm(date.timetuple())
    return None


def _inherit(cookie: Cookie, renewed: list[Cookie], address: _Address) -> None:
    """Make a cookie as secret as the given ones that it renews, whose value it may repeat."""
    cookie.set_nonstandard_attr(_GIVEN_PORT, address.port)
    cookie.secure = cookie.secure or any(old.secure for old in renewed)
    if not cookie.path_specified:  # or the login would end outside the current directory
        cookie.path = min((old.path for old in renewed), key=len)


def _put(jar: list[Cookie], cookie: Cookie) -> None:
    """Add a cookie, in the place of the one that it replaces if there is one."""
    identity = _identity(cookie)
    for index, old in enumerate(jar):
        if old.name == cookie.name and _identity(old) == identity:
            jar[index] = cookie
            return
    jar.append(cookie)


def _trimmed(jar: list[Cookie]) -> list[Cookie]:
    """Drop the expired cookies, and the oldest past the limit. Given ones go last."""
    live = [cookie for cookie in jar if not cookie.is_expired()]
    kept = set(sorted(live, key=is_given)[-limits.COOKIES_PER_SITE :])
    return [cookie for cookie in live if cookie in kept]


def _identity(cookie: Cookie) -> tuple[str | None, ...]:
    port = cookie.get_nonstandard_attr(_GIVEN_PORT)
    return cookie.name, cookie.domain.removeprefix("."), cookie.path, port


def _content(jar: list[Cookie]) -> set[tuple[str | None, ...]]:
    return {(*_identity(cookie), cookie.value) for cookie in jar}


def _split_pair(text: str) -> tuple[str, str | None]:
    name, equals, value = text.partition("=")
    return name.strip(_BLANKS), value.strip(_BLANKS) if equals else None


def _pair(cookie: Cookie) -> str:
    return cookie.name if cookie.value is None else f"{cookie.name}={cookie.value}"


def _without_local_suffix(cookie: Cookie, name: str) -> Cookie:
    """Undo the ".local" that `http.cookiejar` appends to a host name without a dot."""
    if "." in name or cookie.domain.removeprefix(".") != f"{name}.local":
        return cookie
    renamed = copy.copy(cookie)
    renamed.domain = name
    return renamed


def _given(name: str, value: str | None, path: str, address: _Address) -> Cookie:
    cookie = _new_cookie(name, value, address.name, path)
    cookie.secure = address.is_secure
    cookie.set_nonstandard_attr(_GIVEN_PORT, address.port)
    return cookie


def _new_cookie(name: str, value: str | None, domain: str, path: str) -> Cookie:
    return Cookie(
        version=0,
        name=name,
        value=value,
        port=None,
        port_specified=False,
        domain=domain,
        domain_specified=domain.startswith("."),
        domain_initial_dot=domain.startswith("."),
        path=path,
        path_specified=True,
        secure=False,
        expires=None,
        discard=True,
        comment=None,
        comment_url=None,
        rest={},
    )
