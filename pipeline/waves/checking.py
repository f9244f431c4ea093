"""--check-external: once the crawl has run dry, ask for each link that lies out of scope."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import limits, schemas, urls
from pipeline.core.events import Event
from pipeline.core.links import LinkPolicy
from pipeline.core.messages import Ids
from pipeline.core.tasks import CHECK, handler_of, internal
from pipeline.frontier.frontier import Frontier, as_ids
from pipeline.frontier.task_table import Flag, TaskState
from pipeline.store.store import Store
from pipeline.waves.committing import Committer


class Checking:
    """Asks for the links in one round, and for each hop of their redirects in a further one.

    The links come from their table, since the frontier does not know those with nofollow. Every
    hop is a task of its own, so robots.txt, the pacing and the guard on addresses hold for it.
    """

    def __init__(
        self, store: Store, frontier: Frontier, committer: Committer, policy: LinkPolicy
    ) -> None:
        self._policy = policy
        self._store, self._frontier, self._committer = store, frontier, committer
        self._admission, self._task_table = frontier.admission, frontier.task_table
        self._begun_at = -1
        self._links: set[str] = set()
        self._has_asked = False  # in the last round, whose responses may be redirects
        self._asked_again: set[str] = set()
        self.origins: set[str] = set()  # that are asked for nothing else

    def begin(self, results: int) -> bool:
        """True if there is something to ask for. `results` counts all that may have added links."""
        if results == self._begun_at and not self._has_asked:
            return False
        self._committer.flush(final=False)
        if results != self._begun_at:
            self._begun_at = results
            self._links = set(filter(self._is_outside, self._link_targets()))
        redirects = self._redirects()
        wanted = self._links | self._hops(redirects)
        origins = set(map(urls.origin_of, wanted))
        self.origins |= {each for each in origins if not self._admission.scope.has_origin(each)}
        self._admission.seed([internal(CHECK, url) for url in sorted(wanted)])
        waiting = self._in_state(TaskState.WAITING)
        self._frontier.dequeue(waiting)
        self._frontier.reopen(waiting)  # in this way they go past --max-pages
        self._ask_again_in_loops(redirects)
        self._has_asked = not self._frontier.is_drained()
        return self._has_asked

    def conclude(self) -> None:
        """Give a row to each that robots.txt or control ruled out, or whose host was given up."""
        self._committer.flush(final=False)
        refusals = {}
        for part in self._store.read("events", ["task", "event", "note"]):
            for event in part.filter(pc.field("event") == int(Event.REFUSED)).to_pylist():
                refusals[event["task"]] = event["note"]
        ids, rows = (
            self._in_state(
                TaskState.WAITING, TaskState.REFUSED, TaskState.DENIED, TaskState.PURGED
            ),
            [],
        )
        for task, url in zip(ids.tolist(), self._task_table.urls(ids), strict=True):
            row = {"url": url, "task": task}
            if self._task_table.state[task] == TaskState.REFUSED:
                rows.append(row | {"skipped": refusals[task]})
            elif self._task_table.state[task] != TaskState.WAITING:
                rows.append(row | {"skipped": "control has ruled it out"})
            elif reason := self._frontier.given_up.get(urls.origin_of(url)):
                is_silent = reason.startswith("robots.txt:") and "status" not in reason
                error = reason.removeprefix("robots.txt: ")
                rows.append(row | ({"error": error} if is_silent else {"skipped": reason}))
        self._committer.forget("externals", [row["task"] for row in rows])
        self._committer.add("externals", pa.Table.from_pylist(rows, schemas.EXTERNALS))

    def _link_targets(self) -> Iterator[str]:
        """Yield where the crawl's safe links and redirects lead. A URL may come several times."""
        for part in self._store.read("links", ["target", "unsafe"]):
            yield from pc.unique(part["target"].filter(part["unsafe"].is_null())).to_pylist()
        for part in self._store.read("pages", ["redirect_to"]):
            yield from pc.unique(part["redirect_to"].drop_null()).to_pylist()

    def _redirects(self) -> dict[str, str]:
        """Return the target of each checked URL that redirects."""
        redirects: dict[str, str] = {}
        for part in self._store.read("externals", ["url", "redirect_to"]):
            redirects.update(zip(*part.drop_null().to_pydict().values(), strict=True))
        return redirects

    def _hops(self, redirects: dict[str, str]) -> set[str]:
        """Return the URLs to ask for that lie within the limit of redirects behind the links."""
        hops, level = set[str](), self._links
        for _ in range(limits.REDIRECTS):
            level = {redirects[url] for url in level if url in redirects} - hops - self._links
            level = set(filter(self._may_ask, level))
            hops |= level
        # A URL in scope that the crawl has met has its row, or was left out for a reason.
        inside = set(filter(self._is_in_scope, hops))
        met = {url for url in inside if self._admission.find(url) is not None}
        if inside - met:
            met |= inside.intersection(self._link_targets())
        return hops - met

    def _ask_again_in_loops(self, redirects: dict[str, str]) -> None:
        """Repeat, once, each request that a loop returns to, since a hop may have set a cookie."""
        for url in self._links & redirects.keys():
            way: list[str] = []
            while url in redirects and url not in way and len(way) <= limits.REDIRECTS:
                way.append(url)
                url = redirects[url]
            if url in way and url not in self._asked_again:
                self._asked_again.add(url)
                task = self._admission.find(str(internal(CHECK, url).key))
                if task is not None and self._task_table.state[task] == TaskState.DONE:
                    self._frontier.reopen(as_ids([task]))

    def _is_outside(self, url: str) -> bool:
        return not self._is_in_scope(url) and self._may_ask(url)

    def _is_in_scope(self, url: str) -> bool:
        scope = self._admission.scope
        return scope.has_origin(urls.origin_of(url)) and scope.judge(url) != TaskState.OUT_OF_SCOPE

    def _may_ask(self, url: str) -> bool:
        scope = self._admission.scope
        is_barred = scope.is_excluded(url) or scope.steering.denial(url)
        is_unsafe = self._policy.hazards({url: ("", False)}, {})
        return not (is_barred or is_unsafe) and len(url) <= limits.URL_LENGTH

    def _in_state(self, *states: TaskState) -> Ids:
        ids = self._task_table.in_state(*states)
        ids = ids[self._task_table.has(ids, Flag.INTERNAL)]
        is_check = [handler_of(text) == CHECK for text in self._task_table.tasks(ids)]
        return ids.compress(np.array(is_check, bool))
