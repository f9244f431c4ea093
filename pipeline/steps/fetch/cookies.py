"""Cookies, in memory, with a jar for each site so that no lookup grows with the crawl."""

from __future__ import annotations

from email.message import Message
from http.cookiejar import Cookie, CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.request import Request

from pipeline import limits, urls

_POLICY = DefaultCookiePolicy(strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain)


class _Reply:
    def __init__(self, set_cookies: list[str]) -> None:
        self._head = Message()
        for value in set_cookies:
            if len(value) <= limits.COOKIE_BYTES:
                self._head["Set-Cookie"] = value

    def info(self) -> Message:
        return self._head


class Jars:
    def __init__(self) -> None:
        self._jars: dict[str, CookieJar] = {}

    def restore(self, site: str, cookies: list[Cookie]) -> None:
        self._jars[site] = jar = CookieJar(_POLICY)
        for cookie in cookies:
            jar.set_cookie(cookie)

    def of_site(self, site: str) -> list[Cookie]:
        return list(self._jars.get(site, ()))

    def header(self, url: str) -> str | None:
        jar = self._jars.get(urls.site_of(urls.host_of(url))) if self._jars else None
        if jar is None:
            return None
        jar.add_cookie_header(request := Request(url))
        return request.get_header("Cookie")

    def take(self, url: str, set_cookies: list[str]) -> bool:
        """Keep what a reply sets. True if that changes any name or value."""
        jar = self._jars.setdefault(urls.site_of(urls.host_of(url)), CookieJar(_POLICY))
        before = _content(jar)
        reply: Any = _Reply(set_cookies)
        jar.extract_cookies(reply, Request(url))
        for cookie in list(jar)[: -limits.COOKIES_PER_SITE]:
            jar.clear(cookie.domain, cookie.path, cookie.name)
        return _content(jar) != before


def _content(jar: CookieJar) -> set[tuple[str | None, ...]]:
    return {(cookie.domain, cookie.path, cookie.name, cookie.value) for cookie in jar}
