"""Redirects that lead back into their own chain, as a site does to set a cookie."""

from __future__ import annotations

from collections import Counter

from pipeline.core import limits
from pipeline.frontier import paths
from pipeline.frontier.task_table import TaskTable


class Cycles:
    def __init__(self) -> None:
        self._target: dict[int, int] = {}
        self._changed_cookies: set[int] = set()
        self._rounds: Counter[int] = Counter()

    def restore(self, source: int, target: int) -> None:
        """A redirect of an earlier run. Whatever cookies it set are gone, which is a change."""
        self._target[source] = target
        self._changed_cookies.add(source)

    def forget(self, source: int) -> None:
        self._target.pop(source, None)

    def follow_again(self, source: int, target: int, changed_cookies: bool) -> bool:
        """Note a redirect. True if it closes a cycle in which cookies changed."""
        self._target[source] = target
        if changed_cookies:
            self._changed_cookies.add(source)
        else:
            self._changed_cookies.discard(source)
        chain = [target]
        while chain[-1] != source:
            if chain[-1] not in self._target or len(chain) > limits.REDIRECTS:
                return False
            chain.append(self._target[chain[-1]])
        if self._changed_cookies.isdisjoint(chain) or self._rounds[target] >= limits.COOKIE_ROUNDS:
            return False
        self._rounds[target] += 1
        return True


def redirects_after(task_table: TaskTable, start: int) -> list[tuple[int, int]]:
    """Return the source and the target of each redirect that is known to follow from `start`."""
    chain, redirects = [start], []
    for task in chain:
        if len(chain) <= limits.REDIRECTS:
            targets = [hop for hop in paths.redirects_from(task_table, task) if hop not in chain]
            redirects += [(task, target) for target in targets]
            chain += targets
    return redirects
