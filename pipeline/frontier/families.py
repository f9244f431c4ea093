"""A family of suspects, and the budget by which it lets them out as samples.

Each sample that brings something new adds to the budget, so a family of real pages is fetched
whole. One whose budget is spent is in quarantine. The budget also grows by one each time that the
family doubles, so a trap is still sampled, but ever more thinly.
"""

from __future__ import annotations

import enum
from collections import Counter, deque
from dataclasses import dataclass, field

from pipeline.frontier.suspicion import Mark

#: A chain may have a long empty stretch before its next real page.
_FIRST_BUDGET = dict.fromkeys(Mark, 12) | {Mark.DATES: 100, Mark.NUMBERS: 50}
_REWARD = 10
_THIN_SAMPLING_FROM = 32  # members
#: After so many samples, all barren, a twin may stand in for a member in `links`.
_MIN_SAMPLES_FOR_TWINS = 6


class Finding(enum.IntEnum):
    """What a sample has shown. The values are stored."""

    BARREN = 0
    NEW = 1
    DUPLICATE = 2  # barren, and it names another page as its canonical


@dataclass(eq=False)
class Family:
    """The suspects that share a mark and a pattern."""

    mark: Mark
    pattern: str
    members: int = 0
    let_out: int = 0  # the samples that have ended or are on their way
    findings: Counter[Finding] = field(default_factory=Counter)
    held: deque[int] = field(default_factory=deque)  # which may name tasks that are held no longer

    def budget(self) -> int:
        first = _FIRST_BUDGET[self.mark]
        # Duplicates by their own account use up the first budget twice as fast.
        first -= min(first // 2, self.findings[Finding.DUPLICATE])
        reward = max(_REWARD, _FIRST_BUDGET[self.mark] // 2) * self.findings[Finding.NEW]
        return first + reward + (self.members // _THIN_SAMPLING_FROM).bit_length()

    def is_of_twins(self) -> bool:
        """Say whether the samples have confirmed that each member is another page's duplicate."""
        is_confirmed = (
            self.findings.total() >= _MIN_SAMPLES_FOR_TWINS and not self.findings[Finding.NEW]
        )
        return self.mark in (Mark.TOKEN, Mark.IDLE) and is_confirmed
