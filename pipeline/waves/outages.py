"""Wait for a host that has stopped answering, and decide when to give it up.

A worker confirms an outage and hands the host's jobs back. They go out again after a pause, to
another worker if there is one, since the first may only have lost its route.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field

_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0


@dataclass
class _Outage:
    began: float
    reason: str
    workers: set[Hashable] = field(default_factory=set)  # that have confirmed it


class Outages:
    """The origins that are being waited for. This does no I/O; it takes a clock."""

    def __init__(self, longest_wait: float, clock: Callable[[], float]) -> None:
        self._longest_wait, self._clock = longest_wait, clock
        self._outages: dict[str, _Outage] = {}

    def __contains__(self, origin: str) -> bool:
        return origin in self._outages

    def __bool__(self) -> bool:
        return bool(self._outages)

    def reasons(self) -> dict[str, str]:
        return {origin: outage.reason for origin, outage in self._outages.items()}

    def confirm(
        self, origin: str, reason: str, worker: Hashable, workers: Collection[Hashable]
    ) -> float | None:
        """Return how many seconds to pause the origin, or None if it is time to give it up."""
        outage = self._outages.setdefault(origin, _Outage(self._clock(), reason))
        outage.reason = reason
        outage.workers.add(worker)
        elapsed = self._clock() - outage.began
        left = self._longest_wait - elapsed
        if left <= 0 and len(outage.workers) >= min(2, len(workers)):
            return None
        return max(_SHORTEST_PAUSE, min(elapsed / 2, _LONGEST_PAUSE, left))

    def end(self, origin: str) -> float:
        """Forget an outage, and return how many seconds it has lasted."""
        return self._clock() - self._outages.pop(origin).began
