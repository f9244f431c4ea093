"""Find the handlers that were edited since a crawl ran them, and what running them again leaves.

New code can replace a stored page's records. It cannot take back a task that the old code yielded,
nor change its data, and it cannot see what was not stored.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa

from pipeline.core.messages import Extracted, Ids
from pipeline.core.state import FOLLOWS_LINKS, CrawlState
from pipeline.core.tasks import DEFAULT_HANDLER, key_of
from pipeline.core.wording import counted
from pipeline.frontier.ids import as_ids
from pipeline.frontier.states import ENDED, PENDING
from pipeline.frontier.view import FrontierView


def edited(digests: dict[str, str], state: CrawlState) -> list[str]:
    """Return the names of the handlers whose stored results other code has made."""
    if state.is_new or (state.has_handlers and not state.handler_digests):
        return []
    before = state.handler_digests or {DEFAULT_HANDLER: FOLLOWS_LINKS}
    return sorted(name for name, digest in digests.items() if before.get(name) != digest)


class Leftovers:
    """Compares the tasks that handlers yield when they run again with those that are stored."""

    def __init__(self, frontier: FrontierView, pages: pa.Table, names: Collection[str]) -> None:
        """`pages` has the `task` and the `handler` of every row that these handlers have."""
        self.unstored = Counter[str]()  # the pages that each cannot run on again
        self.needing_renders = set[str]()  # those that now get more from a rendered page
        self._frontier = frontier
        self._names = names
        self._handler_of = dict(
            zip(*pages.select(["task", "handler"]).to_pydict().values(), strict=True)
        )
        self._rerun: list[int] = []
        self._yielded = set[int]()  # again, and just as they are stored
        self._altered = set[int]()  # again, but with another handler, data or the like

    def add(self, batch: Extracted, *, has_unrendered_pages: bool) -> None:
        """Take in a batch that the frontier has already taken."""
        self._rerun += batch.ids[~batch.failed].tolist()
        encoded_tasks = batch.found.tasks.to_pylist()
        ids = as_ids(self._frontier.find(key_of(each)) or 0 for each in encoded_tasks)
        stored = self._frontier.encoded_tasks(ids)
        for task_id, new, old in zip(ids.tolist(), encoded_tasks, stored, strict=True):
            is_same = new == old or '"redirected_from": ' in old
            (self._yielded if is_same else self._altered).add(task_id)
        if has_unrendered_pages:
            gainers = (task_id for task_id, gain in batch.dom_gains.items() if gain)
            self.needing_renders.update(map(self._handler_of.__getitem__, gainers))

    def sentences(self, *, counts_dropped: bool) -> dict[str, str]:
        """Return what is out of date, for each handler of which anything is."""
        dropped, altered = map(self._count_by_handler, self._stale_tasks())
        sentences = {}
        for name in self._names:
            counts = {
                "it cannot run again on {}, for lack of a stored response": self.unstored[name],
                "the crawl still holds {} that it yields no longer": dropped[name] * counts_dropped,
                "the crawl keeps the old handler, data or options of {}": altered[name],
            }
            parts = [text.format(counted(n, "task")) for text, n in counts.items() if n]
            if name in self.needing_renders:
                parts.append("it gets more from rendered pages, and not all were rendered")
            if parts:
                sentences[name] = f"the handler {name!r} was edited, but {', and '.join(parts)}"
        return sentences

    def _stale_tasks(self) -> Iterator[Ids]:
        """Yield the tasks that nothing leads to any longer, and then those that have changed."""
        frontier = self._frontier
        wanted = np.setdiff1d(
            frontier.pages_in(*ENDED, *PENDING), [*self._yielded, *frontier.starts]
        )
        is_altered = np.isin(wanted, list(self._altered))
        others = np.setdiff1d(np.arange(frontier.task_count), self._rerun).astype(np.uint32)
        yield np.setdiff1d(wanted[~is_altered], frontier.targets_of(others)).astype(np.uint32)
        yield wanted[is_altered].astype(np.uint32)

    def _count_by_handler(self, ids: Ids) -> Counter[str | None]:
        return Counter(map(self._handler_of.get, self._frontier.parent_ids(ids).tolist()))
