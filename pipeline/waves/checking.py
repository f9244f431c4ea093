"""Carry out --check-external, which asks for each link out of scope once the crawl has run dry."""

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
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.ids import as_ids
from pipeline.frontier.states import TaskState
from pipeline.store.store import Store
from pipeline.waves.committing import Committer


class ExternalChecker:
    """Asks for the links in one round, and for each hop of their redirects in a further one.

    The links come from their table, since the frontier does not know those with nofollow. Every
    hop is a task of its own, so robots.txt, the pacing and the guard on addresses hold for it.
    """

    def __init__(
        self, store: Store, frontier: Frontier, committer: Committer, policy: LinkPolicy
    ) -> None:
        self._policy = policy
        self._store = store
        self._frontier = frontier
        self._committer = committer
        self._begun_at = -1  # the count of results at which the links were last read
        self._links: set[str] = set()
        self._has_asked = False  # in the last round, whose responses may be redirects
        self._asked_again: set[str] = set()
        self.origins: set[str] = set()  # that are asked for nothing else

    def begin(self, results: int) -> bool:
        """Queue the next round, and say whether there is one.

        `results` counts the pages and renders so far, any of which may have added links.
        """
        if results == self._begun_at and not self._has_asked:
            return False
        self._committer.flush(final=False)
        if results != self._begun_at:
            self._begun_at = results
            self._links = set(filter(self._is_outside, self._link_targets()))
        redirects = self._redirects()
        wanted = self._links | self._hops(redirects)
        origins = set(map(urls.origin_of, wanted))
        self.origins |= {each for each in origins if not self._frontier.has_origin_in_scope(each)}
        self._frontier.seed([internal(CHECK, url) for url in sorted(wanted)])
        self._frontier.reopen(self._checks_in(TaskState.WAITING))  # so they go past --max-pages
        self._ask_again_in_loops(redirects)
        self._has_asked = not self._frontier.is_drained()
        return self._has_asked

    def conclude(self) -> None:
        """Give a row to each link that was ruled out, or whose host was given up."""
        self._committer.flush(final=False)
        refusals = {}
        for part in self._store.read("events", ["task", "event", "note"]):
            for event in part.filter(pc.field("event") == int(Event.REFUSED)).to_pylist():
                refusals[event["task"]] = event["note"]
        unasked = (TaskState.WAITING, TaskState.REFUSED, TaskState.DENIED, TaskState.PURGED)
        ids = self._checks_in(*unasked)
        rows = []
        for task_id, url in zip(ids.tolist(), self._frontier.urls(ids), strict=True):
            row = {"url": url, "task": task_id}
            if self._frontier.state_of(task_id) == TaskState.REFUSED:
                rows.append(row | {"skipped": refusals[task_id]})
            elif self._frontier.state_of(task_id) != TaskState.WAITING:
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
        hops: set[str] = set()
        level = self._links
        for _ in range(limits.REDIRECTS):
            level = {redirects[url] for url in level if url in redirects} - hops - self._links
            level = set(filter(self._may_ask, level))
            hops |= level
        # A URL in scope that the crawl has met has its row, or was left out for a reason.
        inside = set(filter(self._frontier.is_in_scope, hops))
        met = {url for url in inside if self._frontier.find(url) is not None}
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
                task_id = self._frontier.find(str(internal(CHECK, url).key))
                if task_id is not None and self._frontier.state_of(task_id) == TaskState.DONE:
                    self._frontier.reopen(as_ids([task_id]))

    def _is_outside(self, url: str) -> bool:
        return not self._frontier.is_in_scope(url) and self._may_ask(url)

    def _may_ask(self, url: str) -> bool:
        is_barred = self._frontier.is_excluded(url) or self._frontier.steering.denial(url)
        is_unsafe = self._policy.hazards({url: ("", False)}, {})
        return not (is_barred or is_unsafe) and len(url) <= limits.URL_LENGTH

    def _checks_in(self, *states: TaskState) -> Ids:
        ids = self._frontier.internal_tasks_in(*states)
        is_check = [handler_of(each) == CHECK for each in self._frontier.encoded_tasks(ids)]
        return ids.compress(np.array(is_check, bool))
