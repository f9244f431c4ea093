"""Take a batch of results into the frontier, the next commit and the choice of renders."""

from __future__ import annotations

import logging

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.logs import FROM_HANDLER
from pipeline.core.messages import Extracted, FinishedPart
from pipeline.core.rules import Rules
from pipeline.frontier.frontier import Frontier
from pipeline.store.store import Store
from pipeline.waves.committing import Committer
from pipeline.waves.meter import Meter
from pipeline.waves.renders import RenderPlanner


class ResultWriter:
    """Stores every table of a batch. A task's new rows replace its earlier ones."""

    def __init__(
        self,
        store: Store,
        frontier: Frontier,
        committer: Committer,
        planner: RenderPlanner,
        rules: Rules,
        log: logging.Logger,
        meter: Meter,
    ) -> None:
        #: Whether any handler of this crawl has asked for `page.links`.
        self.has_read_links = store.state.has_read_links
        self._frontier = frontier
        self._committer = committer
        self._planner = planner
        self._keeps_bodies = rules.settings.bodies
        self._log = log
        self._meter = meter
        self._ways: set[str] = set()

    def add(self, batch: Extracted) -> None:
        replaced = self._frontier.finish(batch)
        # A check is no page, so the frontier does not know whether it has rows already.
        checked = batch.rows["resource_responses"]["task"].to_pylist()
        for table, rows in batch.rows.items():
            outdated = rows["task"].to_pylist() if table == "externals" else replaced
            if table in ("resources", "resource_responses", "archive"):
                outdated = [*replaced, *checked]
            if outdated:
                self._committer.forget(table, outdated)
            part = batch.parts.get(table)
            if table == "links" and (twins := self._frontier.twins(batch.found)):
                rows = self._committer.rows_in(table, part) if part else rows
                self._committer.add(table, _led_to_twins(rows, twins))
            elif part:
                self._committer.add_part(table, part)
                self._note_way_of(part)
            elif table != "bodies" or self._keeps_bodies:
                self._committer.add(table, rows)
        self.has_read_links |= batch.has_read_links
        self._meter.add_batch(batch, self._planner.reruns_among(batch))
        self._planner.add_batch(batch, replaced)
        log_batch(self._log, batch)

    def _note_way_of(self, part: FinishedPart) -> None:
        """Log, once for each, the ways by which the workers' parts reach the folder."""
        way = (
            "writes large parts itself" if isinstance(part.file, str) else "sends large parts here"
        )
        if way not in self._ways:
            self._ways.add(way)
            self._log.info("a worker %s", way)


def _led_to_twins(links: pa.Table, twins: dict[str, str]) -> pa.Table:
    """Make the links to duplicates that are not fetched lead to the pages that are."""
    fetched = pa.array(twins.values(), pa.string())
    fetched = fetched.take(pc.index_in(links["target"], value_set=pa.array(twins, pa.string())))
    as_written = pc.if_else(fetched.is_valid(), links["target"], None)
    columns = {
        "written": pc.coalesce(links["written"], as_written),
        "target": pc.coalesce(fetched, links["target"]),
    }
    for name, column in columns.items():
        links = links.set_column(links.schema.get_field_index(name), name, column)
    numbered = links.append_column("row", pa.array(range(len(links))))
    firsts = numbered.group_by(["task", "target"]).aggregate([("row", "min")])
    return links.take(firsts.sort_by("row_min")["row_min"])


def log_batch(log: logging.Logger, batch: Extracted) -> None:
    """Log a batch's output, notices and failures, and with --verbose every page."""
    for key, (level, text) in batch.output:
        for line in text.expandtabs().splitlines():
            log.log(level, "[%s] %s", key, line, extra={FROM_HANDLER: True})
    for notice in batch.notices:
        log.warning("%s", notice)
    if log.isEnabledFor(logging.DEBUG) or batch.failed.any():
        for row in batch.rows["pages"].select(["key", "status", "error"]).to_pylist():
            has_failed = row["error"] or (row["status"] or 0) >= 500
            level = logging.INFO if has_failed else logging.DEBUG
            log.log(level, "%s: %s", row["key"], row["error"] or row["status"] or "done")
