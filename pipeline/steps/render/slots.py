"""How many renders of one host may be under way, which is part of being polite to it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from pipeline.core import urls
from pipeline.core.rules import Rules


class RenderSlots:
    """Lets at most --per-host pages of a host render at once, and none while it is paused.

    Whoever hands documents to browsers asks this first: the driver, and `draw`.
    """

    def __init__(self, rules: Rules, is_paused: Callable[[str], bool]) -> None:
        self._rules = rules
        self._is_paused = is_paused
        self._taken: Counter[str] = Counter()  # by host

    def __len__(self) -> int:
        return self._taken.total()

    def is_free(self, host: str) -> bool:
        has_slot = self._taken[host] < self._rules.orders.pace.slots_of(host)
        return has_slot and not self._is_paused(host)

    def take(self, url: str) -> None:
        self._taken[urls.host_of(url)] += 1

    def release(self, url: str) -> None:
        self._taken -= Counter([urls.host_of(url)])
