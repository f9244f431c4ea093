"""The user's headers, cookies and session, each bound to the origins that it is for.

Only the parts that send requests get these. They are never stored, logged or printed.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from http.cookiejar import Cookie

from pipeline.core import urls

#: A shorter word of a secret, such as "Bearer", is too common to be taken out of messages.
_MIN_WORD_LENGTH = 8
_CREDENTIAL_HEADER = re.compile("auth|token|key|session|secret", re.IGNORECASE)


def redact(text: str, words: Iterable[str]) -> str:
    for word in words:
        text = text.replace(word, "[secret]")
    return text


@dataclass(frozen=True, repr=False)
class Secrets:
    """All that a run sends to prove who the user is. An empty one stands for no login."""

    #: The secret headers, by origin, or by origin and path.
    headers: dict[str, dict[str, str]] = field(default_factory=dict)
    #: The cookies that the user gave, with which each site's jar begins.
    cookies: list[Cookie] = field(default_factory=list)
    #: A pickled `requests.Session`, and the origins that it serves.
    session: bytes | None = None
    session_origins: frozenset[str] = frozenset()

    def renew(self, headers: dict[str, dict[str, str]]) -> None:
        """Add the headers of a login, by origin, in place of those with the same names."""
        for origin, own in headers.items():
            self.headers[origin] = self.headers.get(origin, {}) | own

    def has_login(self) -> bool:
        return bool(any(self.headers.values()) or self.cookies or self.session)

    def has_credentials(self) -> bool:
        """Say whether these surely name a user, as a header such as Accept-Language does not."""
        names = (name for headers in self.headers.values() for name in headers)
        return bool(self.cookies or self.session) or any(map(_CREDENTIAL_HEADER.search, names))

    def headers_for(self, url: str) -> dict[str, str] | None:
        """Return the secret headers for a URL. Those given for a longer path override the rest."""
        origin = urls.origin_of(url)
        headers = self.headers.get(origin)
        for place in self._paths.get(origin, ()):
            if url.startswith(place) and url[len(place) :][:1] in "/?":
                headers = (headers or {}) | self.headers[place]
        return headers

    def words(self) -> frozenset[str]:
        """Return the words that must be taken out of a message before it is stored."""
        values = [value for headers in list(self.headers.values()) for value in headers.values()]
        values += [cookie.value or "" for cookie in self.cookies]
        return frozenset(word for word in " ".join(values).split() if len(word) >= _MIN_WORD_LENGTH)

    @functools.cached_property
    def _paths(self) -> dict[str, list[str]]:
        """The places in `headers` that have a path, by origin, the shortest first."""
        paths: dict[str, list[str]] = {}
        for place in sorted(self.headers, key=len):
            if place.count("/") > 2:
                paths.setdefault(urls.origin_of(place), []).append(place)
        return paths
