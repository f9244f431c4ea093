"""Carry out --check-external, which asks for each link out of scope once the crawl has run dry."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import limits, schemas, urls
from pipeline.core.rules import Rules
from pipeline.core.tasks import CHECK, internal
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.ids import as_ids
from pipeline.frontier.states import TaskState
from pipeline.store.store import Store
from pipeline.waves.committing import Committer
from pipeline.waves.side_requests import SideRequests


class ExternalChecker:
    """Asks for the links in one round, and for each hop of their redirects in a further one.

    The links come from their table, since the frontier does not know those with nofollow.
    """

    def __init__(
        self, store: Store, frontier: Frontier, committer: Committer, rules: Rules
    ) -> None:
        self.requests = SideRequests(store, frontier, rules.link_policy, (CHECK,))
        self._checks_resources = not rules.settings.archive  # which requests them anyway
        self._store = store
        self._frontier = frontier
        self._committer = committer
        self._begun_at = -1  # the count of results at which the links were last read
        self._links: set[str] = set()
        self._has_asked = False  # in the last round, whose responses may be redirects
        self._asked_again: set[str] = set()

    def begin(self, results: int) -> bool:
        """Queue the next round, and say whether there is one.

        `results` counts the pages, renders and resources so far, any of which may have added links.
        """
        if results == self._begun_at and not self._has_asked:
            return False
        self._committer.flush(final=False)
        if results != self._begun_at:
            self._begun_at = results
            self._links = set(filter(self._is_outside, self._link_targets()))
        redirects = self._redirects()
        wanted = self._links | self._hops(redirects)
        self.requests.queue([internal(CHECK, url) for url in sorted(wanted)])
        self._ask_again_in_loops(redirects)
        self._has_asked = not self._frontier.is_drained()
        return self._has_asked

    def conclude(self) -> None:
        """Give a row to each link that was ruled out, or whose host was given up."""
        self._committer.flush(final=False)
        rows = self.requests.unasked()
        for row in rows:
            is_lost = self._frontier.given_up.get(urls.origin_of(row["url"])) == row["skipped"]
            if (
                is_lost
                and row["skipped"].startswith("robots.txt:")
                and "status" not in row["skipped"]
            ):
                row["error"] = row.pop("skipped").removeprefix("robots.txt: ")  # it is silent
        self._committer.forget("externals", [row["task"] for row in rows])
        self._committer.add("externals", pa.Table.from_pylist(rows, schemas.EXTERNALS))

    def _link_targets(self) -> Iterator[str]:
        """Yield where the safe links, resources and redirects lead. A URL may come again."""
        for part in self._store.read("links", ["target", "unsafe"]):
            yield from pc.unique(part["target"].filter(part["unsafe"].is_null())).to_pylist()
        for part in self._store.read("pages", ["redirect_to"]):
            yield from pc.unique(part["redirect_to"].drop_null()).to_pylist()
        if self._checks_resources:
            for part in self._store.read("resources", ["url", "kind"]):
                loaded = part.filter(pc.field("kind") != "canonical")  # a preview names production
                yield from pc.unique(loaded["url"]).to_pylist()
            for part in self._store.read("resource_responses", ["redirect_to"]):
                yield from part["redirect_to"].drop_null().to_pylist()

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
            level = set(filter(self.requests.may_ask, level))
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
        return not self._frontier.is_in_scope(url) and self.requests.may_ask(url)
