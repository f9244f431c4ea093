"""One origin's robots.txt (RFC 9309), as it applies to one user agent."""

from __future__ import annotations

from protego import Protego

from pipeline import limits, urls


class Robots:
    def __init__(self, url: str, body: bytes, user_agent: str) -> None:
        self.cut_short = len(body) > limits.ROBOTS_BYTES
        if self.cut_short:  # half a rule would be a different rule
            body = body[: limits.ROBOTS_BYTES]
            body = body[: max(body.rfind(b"\n"), body.rfind(b"\r"), 0)]
        self._rules = Protego.parse(body.decode("utf-8-sig", "replace"))
        self._empty = not body
        self._url = url
        self._agent = user_agent
        self.crawl_delay = float(self._rules.crawl_delay(user_agent) or 0)

    def allows(self, url: str) -> bool:
        return self._empty or self._rules.can_fetch(url, self._agent)

    def sitemaps(self) -> list[str]:
        return list(filter(None, map(urls.resolver(self._url), self._rules.sitemaps)))
