"""A family of suspects, and the budget by which it lets them out as samples.

Each sample that brings something new adds to the budget, so a family of real pages is fetched
whole. One whose budget is spent is in quarantine. The budget also grows by one each time that the
family doubles, so a trap is still sampled, but ever more thinly. It grows once more when the crawl
has nothing else left, since only then can samples be spread over all of the family.
"""

from __future__ import annotations

import enum
from collections import Counter
from dataclasses import dataclass, field

from pipeline.frontier.suspicion import Mark

#: A chain may have a long empty stretch before its next real page.
_FIRST_BUDGET = dict.fromkeys(Mark, 8) | {Mark.DATES: 100, Mark.NUMBERS: 50}
_LAST_BUDGET = 5
_REWARD = 10
_MAX_BARREN_IN_A_ROW = 50
_GOLDEN_RATIO = 0.6180339887  # whose multiples spread evenly between 0 and 1
_THIN_SAMPLING_FROM = 32  # members
#: After so many samples, all barren, a twin may stand in for a member in `links`.
_MIN_SAMPLES_FOR_TWINS = 6


class Finding(enum.IntEnum):
    """What a sample has shown. The values are stored."""

    BARREN = 0
    NEW = 1
    DUPLICATE = 2  # barren, and it names another page as its canonical
    UNREAD = 3  # a 404, an export or the like, which is barren but shows no duplicate


@dataclass(eq=False)
class Family:
    """The suspects that share a mark and a pattern."""

    mark: Mark
    pattern: str
    members: int = 0
    let_out: int = 0  # the samples that have ended or are on their way
    findings: Counter[Finding] = field(default_factory=Counter)
    samples_at_last_news: int = 0
    held: list[int] = field(default_factory=list)  # which may name tasks that are held no longer

    def note(self, finding: Finding) -> None:
        self.findings[finding] += 1
        if finding is Finding.NEW:
            self.samples_at_last_news = self.findings.total()

    def budget(self, *, is_ending: bool) -> int:
        first = _FIRST_BUDGET[self.mark]
        # Duplicates by their own account use up the first budget twice as fast.
        first -= min(first // 2, self.findings[Finding.DUPLICATE])
        reward = max(_REWARD, _FIRST_BUDGET[self.mark] // 2) * self.findings[Finding.NEW]
        if self.mark is Mark.COMBINED:  # whose early news may have been on the plain pages too
            max_barren = max(_MAX_BARREN_IN_A_ROW, 3 * self.findings[Finding.NEW])
            reward = min(reward, self.samples_at_last_news + max_barren)
        thin = (self.members // _THIN_SAMPLING_FROM).bit_length()
        return first + reward + thin + (_LAST_BUDGET if is_ending else 0)

    def take_sample(self) -> int:
        """Take a task out of `held`, far from the last ones, since neighbours are much alike."""
        return self.held.pop(int(self.let_out * _GOLDEN_RATIO % 1 * len(self.held)))

    def is_of_twins(self) -> bool:
        """Say whether the samples have confirmed that each member is another page's duplicate."""
        compared = self.findings[Finding.BARREN] + self.findings[Finding.DUPLICATE]
        is_confirmed = compared >= _MIN_SAMPLES_FOR_TWINS and not self.findings[Finding.NEW]
        return self.mark in (Mark.TOKEN, Mark.IDLE) and is_confirmed
