"""Where each URL leads, and the audit's checks of links, redirects and sitemaps."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import limits
from pipeline.core.messages import Edge
from pipeline.core.tasks import name_of
from pipeline.frontier import paths
from pipeline.results.analysis.web import Web, by_url
from pipeline.store.reader import FolderReader

#: With these, other sites turn away crawlers or are briefly down, and say nothing of the page.
_INCONCLUSIVE = (401, 403, 405, 406, 408, 429, 451, 502, 503, 504, *range(520, 525), 999)
#: OpenSSL's words for a chain that lacks a certificate, which a browser would fetch by itself.
_INCOMPLETE_CHAIN = "unable to get local issuer certificate"
_COLUMNS = ["url", "status", "error", "redirect_to"]

_Row = dict[str, Any]


class Outcomes:
    def __init__(self, reader: FolderReader, web: Web) -> None:
        self._reader, self._web = reader, web
        pages = by_url(reader, [*_COLUMNS[1:], "parent"])
        self._seeds = set(pages.filter(pc.field("parent").is_null())["url"].to_pylist())
        self._fetched = pages["url"]
        odd = (pc.field("status") >= 300) | pc.field("status").is_null()
        self._rows = {row["url"]: row for row in pages.filter(odd).to_pylist()}
        self.unverified = Counter[str]()
        self._add_outside()

    @property
    def has_outside(self) -> bool:
        """Whether any link to another site has been checked."""
        return bool(self._outside)

    def follow(self, url: str) -> tuple[list[str], _Row | None, bool]:
        """The URLs on the way, the last one's row unless it is fine or unknown; if it loops."""
        way = [url]
        while (row := self._rows.get(way[-1])) and row["redirect_to"]:
            if row["redirect_to"] in way or len(way) > limits.REDIRECTS:
                return [*way, row["redirect_to"]], None, True
            way.append(row["redirect_to"])
        return way, row, False

    def fault(self, url: str) -> tuple[int | None, str | None] | None:
        """The status and the error at which a URL ends, if it is broken."""
        _, row, loops = self.follow(url)
        if loops:
            return None, "its redirects never arrive"
        if row and (row["error"] or (row["status"] or 0) >= 400):
            return row["status"], row["error"]
        return None

    def unknown(self, urls: set[str]) -> int:
        """How many of these have no row."""
        return len(urls - {*self._fetched.to_pylist(), *self._rows})

    def broken(self) -> pd.DataFrame:
        faults = {url: fault for url in self._rows if (fault := self.fault(url))}
        links = [tuple(row.values()) for row in self._links_to(faults, "text").to_pylist()]
        links += [(url, sitemap, None) for url, sitemap in self.listed.items() if url in faults]
        # What is left is a seed or a handler's task, unless a redirect leads to it.
        hops = {row["redirect_to"] for row in self._rows.values()} - self._seeds
        untold = faults.keys() - hops - {link[0] for link in links}
        links += [
            (url, self._rows[url]["parent"], None) for url in untold if "parent" in self._rows[url]
        ]
        rows = [(target, *faults[target], source, text) for target, source, text in links]
        frame = pd.DataFrame(rows, columns=["target", "status", "error", "source", "text"])
        return frame.astype({"status": "Int16"}).sort_values(["target", "source"])

    def redirects(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return chains and loops, each from where it is entered.

        A chain ends where it leaves the site, whose owner cannot shorten the rest.
        """
        onward = {url: row["redirect_to"] for url, row in self._rows.items() if row["redirect_to"]}
        linked = Counter(self._links_to(onward)["target"].to_pylist())
        chains, loops, inner = [], [], set(onward.values())
        for url in sorted(onward):
            if url in linked or url in self._seeds or url in self.listed or url not in inner:
                way, _, is_loop = self.follow(url)
                if is_loop:
                    loops.append((url, " > ".join(way[1:]), linked[url]))
                    continue
                hops = next((n for n, hop in enumerate(way) if hop in self._outside), len(way) - 1)
                if hops > 1:
                    chains.append((url, hops, " > ".join(way[1 : hops + 1]), linked[url]))
        return (
            pd.DataFrame(chains, columns=["url", "hops", "chain", "links_in"]),
            pd.DataFrame(loops, columns=["url", "chain", "links_in"]),
        )

    def orphans(self) -> pd.DataFrame:
        web, listed = self._web, sorted(self.listed)
        is_reached = np.append(np.bincount(web.target, minlength=len(web)) > 0, True)
        is_reached[web.seeds] = True
        is_reached[:-1] |= web.is_broken  # which has its own line
        lost = ~is_reached[web.find(pa.array(listed, pa.string()))]
        rows = [
            (url, self.listed[url]) for url, is_lost in zip(listed, lost, strict=True) if is_lost
        ]
        return pd.DataFrame(rows, columns=["url", "sitemap"])

    def script_links(self) -> pd.DataFrame:
        parts = self._reader.parts("links", ["source", "target", "text", "found_in"])
        rows = [
            row for part in parts for row in part.filter(pc.field("found_in") == "dom").to_pylist()
        ]
        frame = pd.DataFrame(rows, columns=["source", "target", "text"])
        return frame[frame.source != frame.target].sort_values(["source", "target"])

    @functools.cached_property
    def listed(self) -> dict[str, str]:
        """The URLs of the sitemaps, each with one sitemap that has it."""
        return sitemap_entries(self._reader)

    def _links_to(self, targets: Collection[str], *more: str) -> pa.Table:
        columns, wanted = ["target", "source", *more], pa.array(list(targets), pa.string())
        parts = self._reader.parts("links", columns) if targets else ()
        found = [part.filter(pc.is_in(part["target"], wanted)) for part in parts]
        return pa.concat_tables(found) if found else pa.table({name: [] for name in columns})

    def _add_outside(self) -> None:
        rows = self._reader.table("externals", [*_COLUMNS, "skipped"])
        fetched = self._fetched.combine_chunks()
        rows = rows.filter(pc.invert(pc.is_in(rows["url"], fetched)))
        self._outside = set(rows["url"].to_pylist())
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
            if row["redirect_to"] and row["redirect_to"] not in self._outside:
                self.unverified["it redirects to a URL that was not requested"] += 1


def sitemap_entries(reader: FolderReader) -> dict[str, str]:
    """Return the URLs that the sitemaps list, each with one sitemap that has it."""
    sources, targets = [], []
    for part in reader.parts("events", ["task", "edges"]):
        edges = part["edges"].combine_chunks()
        packed = edges.flatten().to_numpy()
        if (is_listed := paths.is_kind(packed, Edge.START)).any():
            sources += part["task"].to_numpy()[pc.list_parent_indices(edges)][is_listed].tolist()
            targets += paths.targets(packed[is_listed])
    if not sources:
        return {}
    texts = reader.table("tasks", ["task"])["task"]
    pairs = zip(
        texts.take(targets).to_pylist(),
        map(name_of, texts.take(sources).to_pylist()),
        strict=True,
    )
    return dict(sorted(pairs, reverse=True))
