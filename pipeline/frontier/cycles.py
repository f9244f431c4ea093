"""Follow redirects that lead back into their own chain, as a site's do to set a cookie."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from pipeline.core import limits
from pipeline.frontier import paths
from pipeline.frontier.task_table import TaskTable


class Cycles:
    """Remembers each redirect, and allows a few more rounds of a cycle that changes cookies."""

    def __init__(self) -> None:
        self._target: dict[int, int] = {}
        self._changed_cookies: set[int] = set()
        self._rounds: Counter[int] = Counter()

    def restore(self, source: int, target: int) -> None:
        """Note a redirect of an earlier run. Its cookies are gone, which counts as a change."""
        self._target[source] = target
        self._changed_cookies.add(source)

    def redirects(self) -> Mapping[int, int]:
        """Return the target of each redirect, by its source."""
        return self._target

    def forget(self, source: int) -> None:
        self._target.pop(source, None)

    def follow_again(self, source: int, target: int, changed_cookies: bool) -> bool:
        """Note a redirect, and say whether it closes a cycle in which cookies have changed."""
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


def redirects_after(table: TaskTable, start: int) -> list[tuple[int, int]]:
    """Return the source and the target of each redirect that is known to follow from `start`."""
    chain, redirects = [start], []
    for task_id in chain:
        if len(chain) <= limits.REDIRECTS:
            targets = [hop for hop in paths.redirects_from(table, task_id) if hop not in chain]
            redirects += [(task_id, target) for target in targets]
            chain += targets
    return redirects
