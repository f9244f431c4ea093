"""Tell an origin's outage from a bad page, by asking again for something that has worked."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from pipeline.core import urls
from pipeline.core.tasks import is_repeatable
from pipeline.steps.fetch.transport import Transfer

#: The statuses after which another attempt may end differently. 520 to 524 are Cloudflare's.
TRANSIENT_STATUSES = frozenset({408, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524})
#: A probe follows this many failures in a row. Each that finds the origin up doubles the number.
_FIRST_STREAK = 2
_MAX_STREAK = 16
#: Pages have these types. Files of other types may come from a server in front of the application.
_PAGE_TYPES = ("html", "json")


def is_transient(transfer: Transfer) -> bool:
    """Say whether a transfer has failed in such a way that another attempt may succeed."""
    return transfer.transient or transfer.status in TRANSIENT_STATUSES


@dataclass(slots=True)
class Health:
    """Holds what one worker knows of whether an origin is up.

    Once the origin has a probe URL, no page uses its last attempt before a probe has been answered.
    """

    #: A URL that has been answered, and so can serve as a probe: a page, or else robots.txt.
    probe_url: str | None = None
    #: The probe URL before that one. It is asked as well, in case the first alone has gone bad.
    spare_probe_url: str | None = None
    #: The failed transfers whose verdict depends on the probe that is under way.
    awaiting_probe: list[Transfer] = field(default_factory=list)
    #: When the last outage was confirmed, in Unix time. What started before is not to blame.
    down_at: float = -math.inf
    _has_live_probe_url: bool = False  # the application itself has answered for it
    _streak: int = 0  # transient failures in a row
    _streak_to_probe: int = _FIRST_STREAK

    @property
    def has_served_a_page(self) -> bool:
        """Whether the origin has answered any URL but its robots.txt well."""
        return self.probe_url is not None and not self.probe_url.endswith("/robots.txt")

    def note_answer(self, transfer: Transfer) -> None:
        """Note a transfer that had no transient failure. A good one can serve as a probe."""
        self._streak = 0
        self._streak_to_probe = _FIRST_STREAK
        status = transfer.status
        is_good = status and not transfer.error and (status < 300 or status == 304)
        if is_good and (transfer.task is None or is_repeatable(transfer.task)):
            self._consider_for_probes(transfer)

    def use_spare_probe_url(self) -> bool:
        """Replace a probe URL that has failed by the spare, and say whether there is one."""
        if self.spare_probe_url is None:
            return False
        self.probe_url, self.spare_probe_url = self.spare_probe_url, None
        return True

    def note_failure(self, *, is_last_attempt: bool) -> bool:
        """Note a transient failure, and return whether its verdict must wait for a probe."""
        self._streak += 1
        is_suspicious = is_last_attempt or self._streak >= self._streak_to_probe
        return self.probe_url is not None and (is_suspicious or bool(self.awaiting_probe))

    def end_probe(self, *, is_up: bool) -> list[Transfer]:
        """Note what a probe has found, and return the transfers that waited for it."""
        if is_up:
            self._streak = 0
            self._streak_to_probe = min(2 * self._streak_to_probe, _MAX_STREAK)
        transfers = self.awaiting_probe
        self.awaiting_probe = []
        return transfers

    def _consider_for_probes(self, transfer: Transfer) -> None:
        """Prefer a page to a static or cached file, which may answer while the site is down."""
        headers = transfer.headers
        content_type = headers.get("content-type", "html")
        is_live = "age" not in headers and any(kind in content_type for kind in _PAGE_TYPES)
        if transfer.url == self.probe_url or (self._has_live_probe_url and not is_live):
            return
        # A cache may serve the front page during an outage, so it is no good as the spare.
        is_front_page = self.probe_url == f"{urls.origin_of(transfer.url)}/"
        self.spare_probe_url = (
            self.probe_url if self._has_live_probe_url and not is_front_page else None
        )
        self.probe_url = transfer.url
        self._has_live_probe_url = is_live
