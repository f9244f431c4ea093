"""--check-external: once the crawl has run dry, ask for each link that lies out of scope."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import limits, schemas, urls
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.history import Event
from pipeline.frontier.ledger import Flag, State
from pipeline.model import Ids
from pipeline.store.store import Store
from pipeline.tasks import CHECK, handler_of, internal
from pipeline.waves.committing import Committer


class Checking:
    """The links come from their table, since the frontier does not know those with nofollow."""

    def __init__(self, store: Store, frontier: Frontier, committer: Committer) -> None:
        self._store, self._frontier, self._committer = store, frontier, committer
        self._catalog, self._ledger = frontier.catalog, frontier.ledger
        self._begun_at = -1
        self.origins: set[str] = set()  # that are asked for nothing else

    def begin(self, results: int) -> bool:
        """True if there is something to ask for. `results` counts all that may have added links."""
        if results == self._begun_at:
            return False
        self._begun_at = results
        self._committer.flush(final=False)
        outside = set[str]()
        for table, column in (("links", "target"), ("pages", "redirect_to")):
            for part in self._store.read(table, [column]):
                outside.update(
                    filter(self._is_outside, pc.unique(part[column].drop_null()).to_pylist())
                )
        origins = set(map(urls.origin_of, outside))
        self.origins |= {each for each in origins if not self._catalog.scope.has_origin(each)}
        self._catalog.seed([internal(CHECK, url) for url in sorted(outside)])
        waiting = self._in_state(State.WAITING)
        self._frontier.dequeue(waiting)
        self._frontier.reopen(waiting)  # in this way they go past --max-pages
        return not self._frontier.is_drained()

    def conclude(self) -> None:
        """Give a row to each that robots.txt ruled out, or whose host was given up."""
        self._committer.flush(final=False)
        refusals = {}
        for part in self._store.read("events", ["task", "event", "note"]):
            for event in part.filter(pc.field("event") == int(Event.REFUSED)).to_pylist():
                refusals[event["task"]] = event["note"]
        ids, rows = self._in_state(State.WAITING, State.REFUSED), []
        for task, url in zip(ids.tolist(), self._ledger.urls(ids), strict=True):
            row = {"url": url, "task": task}
            if self._ledger.state[task] == State.REFUSED:
                rows.append(row | {"skipped": refusals[task]})
            elif reason := self._frontier.given_up.get(urls.origin_of(url)):
                is_silent = reason.startswith("robots.txt:") and "status" not in reason
                error = reason.removeprefix("robots.txt: ")
                rows.append(row | ({"error": error} if is_silent else {"skipped": reason}))
        self._committer.forget("externals", [row["task"] for row in rows])
        self._committer.add("externals", pa.Table.from_pylist(rows, schemas.EXTERNALS))

    def _is_outside(self, url: str) -> bool:
        scope = self._catalog.scope
        if scope.has_origin(urls.origin_of(url)) and scope.judge(url) != State.OUT_OF_SCOPE:
            return False
        is_barred = scope.is_excluded(url) or scope.steering.denial(url)
        return not is_barred and len(url) <= limits.URL_LENGTH

    def _in_state(self, *states: State) -> Ids:
        ids = self._ledger.in_state(*states)
        ids = ids[self._ledger.has(ids, Flag.INTERNAL)]
        is_check = [handler_of(text) == CHECK for text in self._ledger.tasks(ids)]
        return ids.compress(np.array(is_check, bool))
