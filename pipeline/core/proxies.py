"""Choose among the user's proxies: one for each site, until that fails.

A site's first proxy follows from a hash, so that all workers and a resume choose the same. Pacing
knows nothing of this, so more proxies never mean more requests to a host.
"""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from xxhash import xxh3_64_intdigest

_FIRST_REST = 30.0  # in seconds; it doubles with each failure in a row
_MAX_REST = 900.0
#: A site that does not answer is tried through so many proxies before it gets the blame itself.
_MAX_TRIED = 3


def shown(proxy: str) -> str:
    """Return a proxy's URL without its user and password."""
    scheme, _, rest = proxy.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2]}"


@dataclass
class _Route:
    """The way to one site."""

    proxy: int
    is_proven: bool = False  # the site has answered through it
    left: list[int] = field(default_factory=list)  # the proxies since the site last answered


class ProxyPool:
    """Holds one worker's proxies, which are known by their numbers. Any thread may use it."""

    def __init__(self, urls: Sequence[str], clock: Callable[[], float] = time.monotonic) -> None:
        self.urls = urls
        self.number_of = {url: number for number, url in enumerate(urls)}.__getitem__
        self._clock = clock
        self._lock = threading.RLock()
        self._routes: dict[str, _Route] = {}  # by site
        self._rests_until: dict[int, float] = {}
        self._failures = Counter[int]()
        self._notices: list[str] = []
        self._moved: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.urls)

    def number_for(self, site: str) -> int:
        """Return a site's proxy. It leaves a resting one only if it has no session there."""
        with self._lock:
            route = self._routes.get(site)
            if route is None:
                route = self._routes[site] = _Route(self._ranked(site)[0])
            if not route.is_proven and self._is_resting(route.proxy):
                self._move(site, route)
            return route.proxy

    def adopt(self, site: str, number: int) -> None:
        """Use the proxy through which another worker has reached a site."""
        with self._lock:
            if site not in self._routes or self._routes[site].proxy != number:
                self._routes[site] = _Route(number, is_proven=True)

    def note_answer(self, site: str, number: int) -> None:
        """Note that a site has answered, which puts the blame on the proxies that it has left."""
        with self._lock:
            self._failures.pop(number, None)
            route = self._routes[site]
            if route.proxy == number and not route.is_proven:
                route.is_proven = True
                self._moved[site] = number
                for other in set(route.left) - {number}:
                    self._rest(other, f"{site} answers through another, but not through it")
                route.left.clear()

    def note_broken(self, site: str, number: int, reason: str) -> bool:
        """Rest a proxy that cannot be used at all. Say whether the site has a sound one now."""
        with self._lock:
            self._rest(number, reason)
            route = self._routes[site]
            if route.proxy == number:
                self._move(site, route)
            return not self._is_resting(route.proxy)

    def note_silence(self, site: str, number: int) -> bool:
        """Note a failure that may be the site's. Say whether another proxy is to try at once."""
        with self._lock:
            route = self._routes[site]
            if route.proxy != number:
                return True
            if route.is_proven:
                return False
            route.left.append(number)
            if len(route.left) < _MAX_TRIED and self._move(site, route):
                return True
            route.proxy, route.left = route.left[0], []
            return False

    def note_outage(self, site: str) -> None:
        """Let a site that has stopped answering be tried through others, if its own fails again."""
        with self._lock:
            if site in self._routes:
                self._routes[site].is_proven = False

    def take_news(self) -> tuple[dict[str, int], list[str]]:
        """Return the sites that have got a proxy since the last call, and notices for the user."""
        with self._lock:
            news = self._moved, self._notices
            self._moved, self._notices = {}, []
            return news

    def _move(self, site: str, route: _Route) -> bool:
        for number in self._ranked(site):
            if number not in route.left and not self._is_resting(number):
                route.proxy, route.is_proven = number, False
                return True
        return False

    def _ranked(self, site: str) -> list[int]:
        return sorted(range(len(self)), key=lambda n: xxh3_64_intdigest(f"{site} {n}".encode()))

    def _is_resting(self, number: int) -> bool:
        return self._rests_until.get(number, -1.0) > self._clock()

    def _rest(self, number: int, reason: str) -> None:
        if not self._is_resting(number):
            seconds = min(_MAX_REST, _FIRST_REST * 2 ** min(self._failures[number], 10))
            self._failures[number] += 1
            self._rests_until[number] = self._clock() + seconds
            if len(self) > 1:
                name = f"proxy {number + 1}, {shown(self.urls[number])},"
                self._notices.append(f"{name} rests for {seconds:g} s: {reason}")
