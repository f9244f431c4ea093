"""This module follows each URL to its end, to find broken links, redirect chains and orphans."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import limits
from pipeline.core.edges import kinds_of, targets_of
from pipeline.core.events import Event
from pipeline.core.messages import Edge
from pipeline.core.tasks import name_of
from pipeline.core.urls import origin_of
from pipeline.results.analysis.web import Web, by_url
from pipeline.store.reader import FolderReader

#: These statuses say nothing of the page: the other site turns crawlers away, or is briefly down.
_INCONCLUSIVE = (401, 403, 405, 406, 408, 429, 451, 502, 503, 504, *range(520, 525), 999)
#: OpenSSL's words for a chain that lacks a certificate, which a browser would fetch by itself.
_INCOMPLETE_CHAIN = "unable to get local issuer certificate"
_COLUMNS = ["url", "status", "error", "redirect_to"]

_Row = dict[str, Any]


class Route(NamedTuple):
    """The way from a URL through its redirects."""

    urls: list[str]  # the first URL too
    last_row: _Row | None  # None if the last URL answered 2xx, has no row or is part of a loop
    is_loop: bool


class Failure(NamedTuple):
    """The status and the error at which a broken URL ends."""

    status: int | None
    error: str | None
    ends_at: str | None = None  # the dead URL, if redirects lead to it


class Redirects(NamedTuple):
    """The tables of the chains and of the loops, each from the URL at which it is entered."""

    chains: pd.DataFrame
    loops: pd.DataFrame


class Outcomes:
    """What became of each URL that was requested, as a page, a resource or an outside link.

    A link to another site whose response proves nothing is never called broken. It is counted in
    `unverified`, by its reason.
    """

    def __init__(self, reader: FolderReader, web: Web) -> None:
        self._reader = reader
        self._web = web
        pages = by_url(reader, [*_COLUMNS[1:], "parent"])
        self._seeds = set(pages.filter(pc.field("parent").is_null())["url"].to_pylist())
        self._fetched = pages["url"]
        # Most pages answered 2xx, and those need no row in memory.
        is_unusual = (pc.field("status") >= 300) | pc.field("status").is_null()
        self._rows = {row["url"]: row for row in pages.filter(is_unusual).to_pylist()}
        self.unverified = Counter[str]()
        self._answered: set[str] = set()  # the resources that are fine
        self._add_resources()
        self._add_externals()

    @property
    def has_externals(self) -> bool:
        """Whether any link to another site has been checked."""
        return bool(self._externals)

    def follow(self, url: str) -> Route:
        """Follow a URL's stored redirects. More than `limits.REDIRECTS` count as a loop."""
        urls = [url]
        row = self._rows.get(url)
        while row and row["redirect_to"]:
            target = row["redirect_to"]
            if target in urls or len(urls) > limits.REDIRECTS:
                return Route([*urls, target], None, is_loop=True)
            urls.append(target)
            row = self._rows.get(target)
        return Route(urls, row, is_loop=False)

    def failure(self, url: str) -> Failure | None:
        """Return how a URL fails, or None unless it is known to be broken."""
        route = self.follow(url)
        if route.is_loop:
            return Failure(None, "its redirects never arrive")
        row = route.last_row
        if row and (row["error"] or (row["status"] or 0) >= 400):
            return Failure(row["status"], row["error"], row["url"] if row["url"] != url else None)
        return None

    def count_unknown(self, urls: set[str]) -> int:
        """Count the URLs whose outcome the crawl does not show."""
        return len(urls - {*self._fetched.to_pylist(), *self._rows, *self._answered})

    def broken_links(self) -> list[_Row]:
        """Return each link, sitemap entry, seed and handler's task that leads to a broken URL."""
        failures = {url: failure for url in self._rows if (failure := self.failure(url))}
        links = self._links_to(failures, "text", "task", "written", "found_in").to_pylist()
        for link in links:
            link["kind"] = "link"
        for url, sitemap in self.listed.items():
            if url in failures:
                links.append({"target": url, "source": sitemap, "kind": "sitemap"})
        # What is left is a seed or a handler's task, unless a redirect leads to it.
        hops = {row["redirect_to"] for row in self._rows.values()} - self._seeds
        for url in failures.keys() - hops - {link["target"] for link in links}:
            if "parent" in self._rows[url]:  # only a row of `pages` has that
                parent = self._rows[url]["parent"]
                links.append(
                    {"target": url, "source": parent, "kind": "task" if parent else "seed"}
                )
        return [link | failures[link["target"]]._asdict() for link in links]

    @functools.cached_property
    def redirects(self) -> Redirects:
        """The chains and the loops of redirects.

        A chain ends where it leaves the site, whose owner cannot shorten the rest.
        """
        onward = {url: row["redirect_to"] for url, row in self._rows.items() if row["redirect_to"]}
        links_in = Counter(self._links_to(onward)["target"].to_pylist())
        redirect_targets = set(onward.values())
        chains, loops = [], []
        for url in sorted(onward):
            is_named = url in links_in or url in self._seeds or url in self.listed
            if url in redirect_targets and not is_named:
                continue
            urls, _, is_loop = self.follow(url)
            if is_loop:
                loops.append((url, " > ".join(urls[1:]), links_in[url]))
                continue
            hops = next((n for n, hop in enumerate(urls) if hop in self._externals), len(urls) - 1)
            if hops > 1:
                chains.append((url, hops, " > ".join(urls[1 : hops + 1]), links_in[url]))
        return Redirects(
            pd.DataFrame(chains, columns=["url", "hops", "chain", "links_in"]),
            pd.DataFrame(loops, columns=["url", "chain", "links_in"]),
        )

    def orphans(self) -> pd.DataFrame:
        """Return the pages that a sitemap lists and no other page links to."""
        web = self._web
        is_orphan = np.bincount(web.target, minlength=len(web)) == 0
        is_orphan[web.seeds] = False
        is_orphan[web.is_broken] = False  # those are listed as broken
        listed = sorted(self.listed)
        page_rows = web.find(pa.array(listed, pa.string()))
        rows = [
            (url, self.listed[url])
            for url, row in zip(listed, page_rows, strict=True)
            if row >= 0 and is_orphan[row]
        ]
        return pd.DataFrame(rows, columns=["url", "sitemap"])

    @functools.cached_property
    def listed(self) -> dict[str, str]:
        """The URLs of the sitemaps, each with one sitemap that has it."""
        return sitemap_entries(self._reader)

    @functools.cached_property
    def disallowed(self) -> set[str]:
        """The URLs that robots.txt has kept the crawl from."""
        events = self._reader.table("events", ["task", "event", "note"])
        is_barred = pc.starts_with(pc.field("note"), "robots.txt disallows")
        task_ids = events.filter((pc.field("event") == int(Event.REFUSED)) & is_barred)["task"]
        encoded_tasks = self._reader.table("tasks", ["task"])["task"].take(task_ids)
        return set(map(name_of, encoded_tasks.to_pylist())) - set(self._fetched.to_pylist())

    def _links_to(self, targets: Collection[str], *more_columns: str) -> pa.Table:
        columns = ["target", "source", *more_columns]
        wanted = pa.array(list(targets), pa.string())
        parts = self._reader.parts("links", columns) if targets else ()
        found = [part.filter(pc.is_in(part["target"], wanted)) for part in parts]
        return pa.concat_tables(found) if found else pa.table({name: [] for name in columns})

    def _add_resources(self) -> None:
        """Take in the resources. One on another host is judged as a link to another site is."""
        rows = self._reader.table("resource_responses", [*_COLUMNS, "skipped"])
        rows = rows.filter(pc.invert(pc.is_in(rows["url"], self._fetched.combine_chunks())))
        own_origins = set(map(origin_of, self._fetched.to_pylist())) if len(rows) else set()
        for row in rows.filter(rows["skipped"].is_null()).to_pylist():
            if origin_of(row["url"]) not in own_origins and row["status"] in _INCONCLUSIVE:
                continue
            if row["error"] or row["status"] >= 300:
                self._rows[row["url"]] = row
            else:
                self._rows.pop(row["url"], None)
                self._answered.add(row["url"])

    def _add_externals(self) -> None:
        """Take in the links to other sites, and count those whose outcome proves nothing."""
        rows = self._reader.table("externals", [*_COLUMNS, "skipped"])
        fetched = self._fetched.combine_chunks()
        rows = rows.filter(pc.invert(pc.is_in(rows["url"], fetched)))
        self._externals = set(rows["url"].to_pylist())
        for row in rows.to_pylist():
            if row["skipped"]:
                self.unverified[row["skipped"]] += 1
            elif row["status"] in _INCONCLUSIVE:
                self.unverified[f"status {row['status']}"] += 1
            elif _INCOMPLETE_CHAIN in (row["error"] or ""):
                self.unverified["its certificate chain is incomplete"] += 1
            else:
                self._rows[row["url"]] = row
        onward = rows.filter(pc.invert(pc.is_in(rows["redirect_to"], fetched))).to_pylist()
        for row in onward:
            if row["redirect_to"] and row["redirect_to"] not in self._externals:
                self.unverified["it redirects to a URL that was not requested"] += 1


def sitemap_entries(reader: FolderReader) -> dict[str, str]:
    """Return the URLs that the sitemaps list, each with one sitemap that has it."""
    sources, targets = [], []
    for part in reader.parts("events", ["task", "edges"]):
        edges = part["edges"].combine_chunks()
        packed = edges.flatten().to_numpy()
        is_listed = kinds_of(packed) == Edge.START
        if is_listed.any():
            sources += part["task"].to_numpy()[pc.list_parent_indices(edges)][is_listed].tolist()
            targets += targets_of(packed[is_listed]).tolist()
    if not sources:
        return {}
    encoded_tasks = reader.table("tasks", ["task"])["task"]
    pairs = zip(
        encoded_tasks.take(targets).to_pylist(),
        map(name_of, encoded_tasks.take(sources).to_pylist()),
        strict=True,
    )
    return dict(sorted(pairs, reverse=True))
