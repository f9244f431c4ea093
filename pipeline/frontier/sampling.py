"""Which pages go to the browser.

With `--render auto`, a sample of each group of like pages is rendered: those whose URL hash is
lowest, so that runs repeat. One link that only the browser saw has the whole group rendered. A page
whose render fails tells nothing, so another takes its place in the sample.
"""

from __future__ import annotations

import math
from array import array
from dataclasses import dataclass, field

import numpy as np

from pipeline.core.events import Event
from pipeline.core.messages import NEEDS_BROWSER, NO_SCRIPTS, NOT_A_PAGE, Fingerprints, Ids
from pipeline.core.patterns import Patterns
from pipeline.core.settings import Settings
from pipeline.core.state import Estimate
from pipeline.frontier.replay import ReadParts
from pipeline.frontier.states import TaskState
from pipeline.frontier.view import FrontierView

#: Of each group, this share is rendered as it arrives, and at least this many in the end.
SHARE = 0.02
MIN_SAMPLE = 5
_CONFIDENCE = 0.95
#: After this many failed renders, a group's sample is no longer filled up.
_MAX_FAILURES = 3 * MIN_SAMPLE


@dataclass(slots=True)
class _Group:
    """Pages that are alike. Those that are not rendered for now are `spared`."""

    spared: array[int] = field(default_factory=lambda: array("I"))
    chosen: list[int] = field(default_factory=list)  # while it does not need scripts
    clean: int = 0  # renders that found no link
    failures: int = 0
    needs_scripts: bool = False


class Sampler:
    """Chooses the pages to render, and learns from each render whether its group needs scripts.

    Its methods return the ids of the pages that are owed a render from then on.
    """

    def __init__(self, settings: Settings, frontier: FrontierView) -> None:
        self._mode = settings.render
        self._frontier = frontier
        self._patterns = Patterns("--render-pattern", settings.render_pattern)
        self._wants_every_script = settings.archive or bool(
            settings.wait_for and not self._patterns
        )
        self._groups = {NEEDS_BROWSER: _Group(needs_scripts=True)}
        self._owed: dict[int, int] = {}  # the group of each task that awaits its render
        #: The tasks whose last render failed, each with its group if it has one.
        self.failed: dict[int, int | None] = {}
        self._grown: set[int] = set()  # the groups whose sample may need filling up

    def add(self, ids: Ids, groups: Fingerprints) -> list[int]:
        """Take in fetched pages with their groups, and return those to render now."""
        had_failed = list(self.failed.keys() & ids.tolist()) if self.failed else []
        for task_id in had_failed:
            del self.failed[task_id]
        if self._mode == "none":
            return []
        ids, groups = ids[groups != NOT_A_PAGE], groups[groups != NOT_A_PAGE]
        if self._mode == "all":
            self._choose(NEEDS_BROWSER, ids[groups == NEEDS_BROWSER].tolist())
            return list(map(int, ids))
        scripted = groups != NO_SCRIPTS
        wanted = scripted & (self._frontier.fingerprints(ids) < np.uint64(SHARE * 2**64))
        wanted |= scripted & self._wants_every_script
        if had_failed:
            wanted |= np.isin(ids, had_failed)
        if self._patterns:
            matches = (self._patterns.find(url) is not None for url in self._frontier.urls(ids))
            wanted |= np.fromiter(matches, np.bool_)
        chosen: list[int] = ids[wanted & ~scripted].tolist()
        columns = (column[scripted].tolist() for column in (ids, groups, wanted))
        for task_id, key, is_wanted in zip(*columns, strict=True):
            group = self._groups.get(key) or self._groups.setdefault(key, _Group())
            if is_wanted or group.needs_scripts:
                chosen += self._choose(key, [task_id])
            else:
                group.spared.append(task_id)
                self._grown.add(key)
        return chosen

    def is_demanded(self, url: str) -> bool:
        """Say whether the user's settings ask for a page's render, whatever the samples show."""
        is_named = self._patterns.find(url) is not None
        return self._mode == "all" or self._wants_every_script or is_named

    def needs_browser(self, task_id: int) -> bool:
        """Say whether a page is owed a render because it shows nothing without one."""
        return self._owed.get(task_id) == NEEDS_BROWSER

    def choose_again(self, task_id: int) -> None:
        """Owe a task whose render has failed another one."""
        key = self.failed.get(task_id)
        if key is not None:
            self._choose(key, [task_id])

    def note_render(self, task_id: int, new_links: int, *, has_failed: bool = False) -> list[int]:
        """Take in a render, whose `new_links` counts the links that only the browser saw.

        Returns the further pages to render now.
        """
        key = self._owed.pop(task_id, None)
        if has_failed:
            self.failed[task_id] = key
        else:
            self.failed.pop(task_id, None)
        if key is None:
            return []
        group = self._groups[key]
        if has_failed and task_id in group.chosen:
            group.chosen.remove(task_id)
            group.failures += 1
            self._grown.add(key)
        if not new_links:
            if not has_failed:
                group.clean += 1
            return []
        spared = group.spared.tolist()
        self._groups[key] = _Group(clean=group.clean, failures=group.failures, needs_scripts=True)
        return self._choose(key, spared)

    def top_up(self) -> list[int]:
        """Fill up each group's sample.

        Call it when nothing is left to fetch, so that the choice depends on a group's members and
        not on the order in which they came.
        """
        chosen: list[int] = []
        for key in sorted(self._grown):
            group = self._groups[key]
            if group.failures >= _MAX_FAILURES:
                continue
            members = np.array([*group.chosen, *group.spared], np.uint32)
            lowest = np.argsort(self._frontier.fingerprints(members))[:MIN_SAMPLE] - len(
                group.chosen
            )
            places = sorted(lowest[lowest >= 0].tolist(), reverse=True)
            chosen += self._choose(key, [group.spared.pop(place) for place in places])
        self._grown.clear()
        return chosen

    def replay(self, read: ReadParts) -> list[int]:
        """Learn again what earlier runs learnt, and return the renders that are still owed."""
        groups = np.full(self._frontier.task_count, NOT_A_PAGE, np.uint64)
        renders: dict[int, tuple[int, bool]] = {}  # the new links of each, and whether it failed
        for part in read("events", ["task", "event", "value"]):
            ids, events, values = (column.to_numpy() for column in part.columns)
            # The value of REOPENED is NOT_A_PAGE.
            fetched = np.isin(events, (Event.DONE, Event.FAILED, Event.SKIPPED, Event.REOPENED))
            groups[ids[fetched]] = values[fetched]
            telling = np.isin(events, (Event.RENDERED, Event.RENDER_FAILED, Event.REOPENED))
            columns = (column[telling].tolist() for column in (ids, events, values))
            for task_id, event, value in zip(*columns, strict=True):
                if event == Event.REOPENED:
                    renders.pop(task_id, None)
                else:
                    renders[task_id] = value, event == Event.RENDER_FAILED
        groups[self._frontier.pages_in(TaskState.WAITING)] = NOT_A_PAGE  # they are fetched again
        unrendered = groups != NOT_A_PAGE
        unrendered[list(renders)] = False
        for task_id, (new_links, has_failed) in renders.items():
            key = int(groups[task_id])
            if key not in (NOT_A_PAGE, NO_SCRIPTS):
                self._groups.setdefault(key, _Group())
                self._choose(key, [task_id])
            self.note_render(task_id, new_links, has_failed=has_failed)
        ids = np.flatnonzero(unrendered).astype(np.uint32)
        return self.add(ids, groups[ids])

    def estimate(self) -> Estimate | None:
        """Return how many of the spared pages may hide links, if there are such pages.

        A sample of share f passes d affected pages unnoticed with a chance of (1 - f)^d at most.
        The bound is the most pages that could all have passed with a chance of 5%. A sample says
        nothing of how many links such a page has, so those are not estimated.
        """
        groups = [group for group in self._groups.values() if group.spared]
        if self._mode != "auto" or not groups:
            return None
        spared = sum(len(group.spared) for group in groups)
        sampled = sum(group.clean for group in groups)
        # In logarithms, each unnoticed page has a cost, and the cheapest are spent first.
        budget = -math.log(1 - _CONFIDENCE)
        costs = [(math.log1p(each.clean / len(each.spared)), len(each.spared)) for each in groups]
        max_pages = 0.0
        for cost, size in sorted(costs):
            pages = min(size, budget / cost) if cost else size
            max_pages += pages
            budget -= pages * cost
        return Estimate(spared, sampled, math.ceil(max_pages))

    def _choose(self, key: int, task_ids: list[int]) -> list[int]:
        self._owed |= dict.fromkeys(task_ids, key)
        if not self._groups[key].needs_scripts:
            self._groups[key].chosen += task_ids
        return task_ids
