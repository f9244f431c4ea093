"""Ask once for each file that the pages load, when the crawl has run out of pages."""

from __future__ import annotations

import dataclasses

import pyarrow as pa

from pipeline.core import limits, schemas, urls
from pipeline.core.rules import Rules
from pipeline.core.tasks import ARCHIVE, OF_RESOURCES, RESOURCE, STYLE, Task, internal
from pipeline.frontier.frontier import Frontier
from pipeline.store.store import Store
from pipeline.waves.committing import Committer
from pipeline.waves.side_requests import SideRequests

_NOT_ARCHIVED = ("media", "canonical")


class ResourceChecker:
    """Asks for the resources in rounds, since style sheets and redirects lead to further ones.

    They come from their table, so the driver's work grows with the distinct URLs alone.
    """

    def __init__(
        self, store: Store, frontier: Frontier, committer: Committer, rules: Rules
    ) -> None:
        self.requests = SideRequests(store, frontier, rules.link_policy, OF_RESOURCES)
        self._store = store
        self._frontier = frontier
        self._committer = committer
        self._archives = rules.settings.archive
        self._rows_read = 0 if store.state.is_new else -1  # of those that this run has added
        self._wanted: set[tuple[str, str]] = set()  # each is a URL and its handler

    def begin(self) -> bool:
        """Queue the next round, and say whether there is one."""
        rows = self._committer.added["resources"] + self._committer.added["resource_responses"]
        if rows == self._rows_read:
            return False
        self._rows_read = rows
        self._committer.flush(final=False)
        redirects = self._redirects()
        level = self._loaded()
        new = set()
        for _ in range(limits.REDIRECTS + 1):
            level = {each for each in level if each in self._wanted or self._is_wanted(*each)}
            new |= level - self._wanted
            level = {(redirects[url], handler) for url, handler in level if url in redirects}
        self._wanted |= new
        self.requests.queue([self._task(url, handler) for url, handler in sorted(new)])
        return not self._frontier.is_drained()

    def conclude(self) -> None:
        """Give a row to each resource that was ruled out, or whose host was given up."""
        if self._wanted:
            self._committer.flush(final=False)
            rows = self.requests.unasked()
            self._committer.forget("resource_responses", [row["task"] for row in rows])
            table = pa.Table.from_pylist(rows, schemas.RESOURCE_RESPONSES)
            self._committer.add("resource_responses", table)

    def _loaded(self) -> set[tuple[str, str]]:
        """Return each resource with the handler that does the most that any of its uses needs."""
        handlers: dict[str, str] = {}
        for part in self._store.read("resources", ["url", "kind"]):
            for row in part.group_by(["url", "kind"]).aggregate([]).to_pylist():
                if self._archives and row["kind"] not in _NOT_ARCHIVED:
                    handlers[row["url"]] = ARCHIVE
                elif row["kind"] == "style":
                    handlers[row["url"]] = STYLE
                else:
                    handlers.setdefault(row["url"], RESOURCE)
        return set(handlers.items())

    def _redirects(self) -> dict[str, str]:
        redirects: dict[str, str] = {}
        for part in self._store.read("resource_responses", ["url", "redirect_to"]):
            redirects.update(zip(*part.drop_null().to_pydict().values(), strict=True))
        return redirects

    def _is_wanted(self, url: str, handler: str) -> bool:
        page = self._frontier.find(url) if handler == RESOURCE else None
        if page is not None and self._frontier.has_ended(page):
            return False
        is_in_reach = handler == ARCHIVE or self._frontier.is_in_scope(url)
        return is_in_reach and self.requests.may_ask(url)

    def _task(self, url: str, handler: str) -> Task:
        """Ask as a page of the site would, since servers guard their files against other sites."""
        referer = f"{urls.origin_of(url)}/" if self._frontier.is_in_scope(url) else None
        task = internal(handler, url)
        return dataclasses.replace(task, referer=referer, headers={"Accept": "*/*"})
