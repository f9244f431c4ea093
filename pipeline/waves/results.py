"""Where a batch of results goes: into the frontier, the next commit and the choice of renders."""

from __future__ import annotations

import logging

import numpy as np
import pyarrow.compute as pc

from pipeline.core.messages import Extracted, Ids
from pipeline.core.rules import Rules
from pipeline.frontier.frontier import Frontier
from pipeline.store.parts import of_tasks
from pipeline.store.store import Store
from pipeline.waves.committing import Committer
from pipeline.waves.meter import Meter
from pipeline.waves.renders import Renders
from pipeline.waves.response_sources import Sources


class Results:
    """Stores what workers have extracted. A task's new rows replace its earlier ones."""

    def __init__(
        self,
        store: Store,
        frontier: Frontier,
        committer: Committer,
        renders: Renders,
        sources: Sources,
        rules: Rules,
        log: logging.Logger,
        meter: Meter,
    ) -> None:
        #: Whether any handler of this crawl has asked for `page.links`.
        self.has_read_links: bool = store.state.has_read_links
        self._frontier, self._committer, self._renders = frontier, committer, renders
        self._rules, self._log, self._meter = rules, log, meter
        #: While stored pages are handled again: those whose links are stored, as their bodies are.
        self._linked: Ids | None = None
        if sources.own:
            parts = store.read("links", ["task"])
            self._linked = np.unique(np.concatenate([pc.unique(part["task"]) for part in parts]))

    def extracted(self, batch: Extracted) -> None:
        replaced, rows = self._frontier.finish(batch), dict(batch.rows)
        outdated = ["pages", "records", "links", "bodies"]
        if self._linked is not None:
            outdated = ["pages", "records"]
            rows["links"] = of_tasks(rows["links"], self._linked, invert=True)
        if self._linked is not None or not self._rules.settings.bodies:
            del rows["bodies"]
        for table in outdated if replaced else ():
            self._committer.forget(table, replaced)
        if checked := rows.get("externals"):
            self._committer.forget("externals", checked["task"].to_pylist())
        for table, added in rows.items():
            self._committer.add(table, added)
        self.has_read_links |= batch.has_read_links
        self._meter.extracted(batch, self._renders.reruns_among(batch))
        self._renders.extracted(batch, replaced if self._linked is None else [])
        self._tell(batch)

    def _tell(self, batch: Extracted) -> None:
        for notice in batch.notices:
            self._log.warning("%s", notice)
        verbose = self._log.isEnabledFor(logging.DEBUG)
        if verbose or batch.failed.any():
            for row in batch.rows["pages"].select(["key", "status", "error"]).to_pylist():
                level = (
                    logging.INFO if row["error"] or (row["status"] or 0) >= 500 else logging.DEBUG
                )
                self._log.log(level, "%s: %s", row["key"], row["error"] or row["status"] or "done")
