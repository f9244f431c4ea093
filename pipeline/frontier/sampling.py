"""Which pages go to the browser.

With `--render auto`, a sample of each group of like pages is rendered: those whose URL hash is
lowest, so that runs repeat. One link that only the browser saw has the whole group rendered.
"""

from __future__ import annotations

import math
import re
from array import array
from dataclasses import dataclass, field

import numpy as np

from pipeline.frontier.history import Event
from pipeline.frontier.ledger import Ledger
from pipeline.frontier.replay import Reader
from pipeline.model import NO_SCRIPTS, NOT_A_PAGE, Fingerprints, Ids
from pipeline.settings import Settings

#: Of each group, this share is rendered as it arrives, and at least this many in the end.
SHARE, LEAST = 0.02, 5
_CONFIDENCE = 0.95


@dataclass(slots=True)
class _Group:
    spared: array[int] = field(default_factory=lambda: array("I"))
    chosen: list[int] = field(default_factory=list)  # while it does not need scripts
    clean: int = 0  # renders that found no link
    needs_scripts: bool = False


@dataclass(frozen=True)
class Estimate:
    """What the pages with scripts that were not rendered may hide."""

    pages_spared: int
    pages_sampled: int
    links_missed: float
    links_missed_at_most: int  # with 95% confidence


class Sampler:
    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self._mode, self._ledger = settings.render, ledger
        self._patterns = [re.compile(pattern) for pattern in settings.render_pattern]
        self._wants_every_script = bool(settings.wait_for and not self._patterns)
        self._groups: dict[int, _Group] = {}
        self._owed: dict[int, int] = {}  # the group of each task that awaits its render
        self._grown: set[int] = set()
        self._pages_with_news = self._news = 0

    def add(self, ids: Ids, groups: Fingerprints) -> list[int]:
        """Take in fetched pages. Returns those to render now."""
        if self._mode == "none":
            return []
        ids, groups = ids[groups != NOT_A_PAGE], groups[groups != NOT_A_PAGE]
        if self._mode == "all":
            return list(map(int, ids))
        scripted = groups != NO_SCRIPTS
        wanted = scripted & (self._ledger.seen.fingerprints[ids] < np.uint64(SHARE * 2**64))
        wanted |= scripted & self._wants_every_script
        if self._patterns:
            matches = (any(p.search(url) for p in self._patterns) for url in self._ledger.urls(ids))
            wanted |= np.fromiter(matches, np.bool_)
        chosen: list[int] = ids[wanted & ~scripted].tolist()
        columns = (column[scripted].tolist() for column in (ids, groups, wanted))
        for task, key, is_wanted in zip(*columns, strict=True):
            group = self._groups.get(key) or self._groups.setdefault(key, _Group())
            if is_wanted or group.needs_scripts:
                chosen += self._choose(key, [task])
            else:
                group.spared.append(task)
                self._grown.add(key)
        return chosen

    def rendered(self, task: int, news: int | None) -> list[int]:
        """`news` counts the links that only the browser saw, or is None if the render failed."""
        if news:
            self._pages_with_news += 1
            self._news += news
        if (key := self._owed.pop(task, None)) is None:
            return []
        group = self._groups[key]
        group.clean += news == 0
        if not news:
            return []
        group.needs_scripts, group.chosen = True, []
        spared, group.spared = group.spared, array("I")
        return self._choose(key, spared.tolist())

    def top_up(self) -> list[int]:
        """Complete each group's sample. Call it when nothing is left to fetch, so that the
        choice depends on the group's members and not on the order in which they came."""
        chosen: list[int] = []
        hashes = self._ledger.seen.fingerprints
        for key in sorted(self._grown):
            group = self._groups[key]
            members = np.array([*group.chosen, *group.spared], np.uint32)
            lowest = np.argsort(hashes[members])[:LEAST] - len(group.chosen)
            places = sorted(lowest[lowest >= 0].tolist(), reverse=True)
            chosen += self._choose(key, [group.spared.pop(place) for place in places])
        self._grown.clear()
        return chosen

    def replay(self, read: Reader) -> list[int]:
        """Learn again what earlier runs learnt. Returns the renders that are still owed."""
        if self._mode == "none":
            return []
        groups = np.full(len(self._ledger), NOT_A_PAGE, np.uint64)
        news: dict[int, int | None] = {}
        for part in read("events", ["task", "event", "value"]):
            ids, events, values = (column.to_numpy() for column in part.columns)
            fetched = np.isin(events, (Event.DONE, Event.REOPENED))  # whose value is NOT_A_PAGE
            groups[ids[fetched]] = values[fetched]
            telling = np.isin(events, (Event.RENDERED, Event.RENDER_FAILED, Event.REOPENED))
            columns = (column[telling].tolist() for column in (ids, events, values))
            for task, event, value in zip(*columns, strict=True):
                if event == Event.REOPENED:
                    news.pop(task, None)
                else:
                    news[task] = value if event == Event.RENDERED else None
        unrendered = groups != NOT_A_PAGE
        unrendered[list(news)] = False
        for task, count in news.items():
            if (key := int(groups[task])) not in (NOT_A_PAGE, NO_SCRIPTS):
                self._groups.setdefault(key, _Group())
                self._choose(key, [task])
            self.rendered(task, count)
        ids = np.flatnonzero(unrendered).astype(np.uint32)
        return self.add(ids, groups[ids])

    def estimate(self) -> Estimate | None:
        """A sample of share f passes d affected pages unnoticed with chance (1 - f)^d at most.

        The bound is the most pages that could all have passed with a chance of 5%, and the
        estimate is the mean under Jeffreys' prior. Each affected page is taken to hide as many
        links as those that were found to have some.
        """
        groups = [group for group in self._groups.values() if group.spared]
        if self._mode != "auto" or not groups:
            return None
        spared, sampled = sum(len(g.spared) for g in groups), sum(g.clean for g in groups)
        budget, most = -math.log(1 - _CONFIDENCE), 0.0
        for cost, size in sorted(
            (math.log1p(g.clean / len(g.spared)), len(g.spared)) for g in groups
        ):
            pages = min(size, budget / cost) if cost else size
            most, budget = most + pages, budget - pages * cost
        each = self._news / self._pages_with_news if self._news else 1
        likely = min(most, spared * 0.5 / (sampled + 1))
        return Estimate(spared, sampled, round(likely * each, 1), math.ceil(most * each))

    def _choose(self, key: int, tasks: list[int]) -> list[int]:
        self._owed |= dict.fromkeys(tasks, key)
        if not self._groups[key].needs_scripts:
            self._groups[key].chosen += tasks
        return tasks
