"""Read a robots.txt (RFC 9309). robots_requests.py gets the file."""

from __future__ import annotations

import re

from protego import Protego
from w3lib.encoding import html_to_unicode

from pipeline.core import limits, urls
from pipeline.core.agents import product_token

#: Every spelling of the line that Protego accepts.
_AGENT_LINE = re.compile(r"\s*user(?:-|\s*)agent(?:\s*:|\s)([^#]*)", re.IGNORECASE)
_OUR_LABEL, _OTHER_LABEL = "ours", "other"


class Robots:
    """Holds the rules of one robots.txt that apply to one user agent. Any bytes can be read."""

    def __init__(self, url: str, body: bytes, user_agent: str) -> None:
        # The file is UTF-8, unless a byte order mark says otherwise.
        _, text = html_to_unicode("text/plain; charset=utf-8", body[: limits.ROBOTS_BYTES])
        self.cut_short = len(body) > limits.ROBOTS_BYTES
        if self.cut_short:  # half a rule would be a different rule
            text = text[: max(text.rfind("\n"), text.rfind("\r"), 0)]
        token = product_token(user_agent)
        self._rules = Protego.parse("\n".join(_label(line, token) for line in text.splitlines()))
        self._is_empty = not text
        self._url = url
        self.crawl_delay = float(self._rules.crawl_delay(_OUR_LABEL) or 0)

    def allows(self, url: str) -> bool:
        return self._is_empty or self._rules.can_fetch(url, _OUR_LABEL)

    def sitemaps(self) -> list[str]:
        """Return the absolute URLs of the sitemaps that the file names."""
        resolved = map(urls.resolver(self._url), self._rules.sitemaps)
        return [url for url in resolved if url]


def _label(line: str, token: str) -> str:
    """Rewrite a User-agent line to say only whether it names us. Other lines are unchanged.

    RFC 9309 compares whole product tokens, while Protego takes a group for the start of a name.
    """
    match = _AGENT_LINE.match(line)
    if match is None:
        return line
    if match[1].split()[:1] == ["*"]:
        return "User-agent: *"
    is_ours = token and product_token(match[1]) == token
    return f"User-agent: {_OUR_LABEL if is_ours else _OTHER_LABEL}"
