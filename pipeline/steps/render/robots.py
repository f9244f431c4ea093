"""Hold the frames of rendered pages to robots.txt.

The worker that renders a page may not be the one that fetched it, and a frame may come from any
origin. So the render loop reads robots.txt itself, when a frame first needs it.
"""

from __future__ import annotations

import asyncio
import math
import time

from pipeline.core import limits, urls
from pipeline.core.messages import Headers
from pipeline.core.rules import Rules
from pipeline.core.secrets import Secrets
from pipeline.steps.fetch.robots import Robots
from pipeline.steps.render.client import HttpClient

_RETRY_SECONDS = 60  # after which a robots.txt that could not be read is asked for again


class RobotsCache:
    """Reads each origin's robots.txt once, however many frames ask at the same time."""

    def __init__(self, rules: Rules, secrets: Secrets, client: HttpClient) -> None:
        self._rules = rules
        self._secrets = secrets
        self._client = client
        self._readings: dict[str, asyncio.Task[Robots | None]] = {}  # by origin
        self._expiry: dict[str, float] = {}

    async def allows(self, url: str, cookie: str | None) -> bool:
        """Return whether a frame may load `url`. `cookie` is that of the frame's request.

        The page's load event waits for the frame, so a slow robots.txt counts as a refusal
        until it has arrived.
        """
        if not self._rules.obeys_robots(urls.host_of(url)):
            return True
        origin = urls.origin_of(url)
        if self._expiry.get(origin, -math.inf) < time.monotonic():
            self._expiry[origin] = time.monotonic() + limits.ROBOTS_LIFETIME
            self._readings[origin] = asyncio.create_task(self._read(origin, cookie))
        reading = self._readings[origin]
        max_wait = min(limits.SETTLE_SECONDS, self._rules.settings.timeout / 5)
        await asyncio.wait([reading], timeout=max_wait)
        robots = reading.result() if reading.done() else None
        return robots is not None and robots.allows(url)

    async def _read(self, origin: str, cookie: str | None) -> Robots | None:
        """Return an origin's rules, or None if they are out of reach, as RFC 9309 defines that."""
        url = f"{origin}/robots.txt"
        user_agent = self._rules.settings.user_agent
        has_left = False  # another host's redirect must not choose where secrets go
        for _ in range(limits.ROBOTS_REDIRECTS + 1):
            has_left |= urls.host_of(url) != urls.host_of(origin)
            headers: Headers = {"User-Agent": user_agent.encode().decode("latin-1")}
            if cookie and urls.origin_of(url) == origin and not has_left:
                headers["Cookie"] = cookie
            if not has_left:
                headers |= self._secrets.headers_for(url) or {}
            response = await self._client.request(url, headers, limits.ROBOTS_BYTES)
            status, location = response.status, response.headers.get("location")
            if (
                status is None
                or status >= 500
                or status == 429
                or (response.error and status < 300)
            ):
                self._expiry[origin] = time.monotonic() + _RETRY_SECONDS
                return None
            target = urls.from_header(url, location) if location else None
            if status not in urls.REDIRECTS or target is None:
                return Robots(url, response.body if status < 300 else b"", user_agent)
            url = target
        return Robots(url, b"", user_agent)
