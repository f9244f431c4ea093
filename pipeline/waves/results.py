"""Where a result goes: into the frontier, the next commit and the backlog of renders."""

from __future__ import annotations

import logging
from collections import Counter

import pyarrow as pa

from pipeline import schemas
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.history import Event
from pipeline.frontier.sampling import Sampler
from pipeline.model import Document, Extracted, Rendered
from pipeline.settings import Settings
from pipeline.store import layout
from pipeline.store.store import Store
from pipeline.waves.backlog import Backlog
from pipeline.waves.committing import Committer
from pipeline.waves.rendering import unrendered


class Results:
    def __init__(
        self,
        store: Store,
        frontier: Frontier,
        committer: Committer,
        backlog: Backlog,
        settings: Settings,
        log: logging.Logger,
    ) -> None:
        self.sampler = Sampler(settings, frontier.ledger)
        self.totals = Counter[str](store.state.get("totals", {}))
        self.pages_this_run = 0
        self.for_picture: set[int] = set()
        self._frontier, self._committer, self._backlog = frontier, committer, backlog
        self._settings, self._log = settings, log
        #: Pages with a row in `renders` that a render for links replaces, and if it has a picture.
        self._pictured: dict[int, bool] = {}
        if settings.render != "none" and self.totals["renders"]:
            for part in store.read("renders", ["task", "screenshot"]):
                has_picture = part["screenshot"].is_valid().to_pylist()
                self._pictured |= zip(part["task"].to_pylist(), has_picture, strict=True)
        backlog.add(self.sampler.replay(store.read))

    def extracted(self, batch: Extracted) -> None:
        replaced, rows = self._frontier.finish(batch), batch.rows
        for table in ("pages", "links", "bodies"):
            if replaced:
                self._committer.forget(table, replaced)
            if table != "bodies" or self._settings.bodies:
                self._committer.add(table, rows[table])
        self.totals["links"] += rows["links"].num_rows
        self.pages_this_run += rows["pages"].num_rows
        self._backlog.add(self.sampler.add(batch.ids, batch.groups), rows["bodies"])
        for reply in batch.refetched:
            job = reply.job
            if reply.error or not 200 <= (reply.status or 0) < 300:
                fault = reply.error or f"status {reply.status}"
                self.rendered(unrendered(job.id, job.url, f"fetching it again gave: {fault}"))
            else:
                self._backlog.put(Document(job.id, job.url, reply.headers, reply.body))
        self._tell(batch)

    def rendered(self, page: Rendered) -> None:
        screenshot = None
        if page.screenshot:
            name = int(self._frontier.ledger.seen.fingerprints[page.id])
            screenshot = f"{layout.SCREENSHOTS}/{name:016x}.png"
            self._committer.add_file(screenshot, page.screenshot)
        if page.id in self._pictured:
            self._committer.forget("renders", [page.id])
            self.totals.subtract({"renders": 1, "screenshots": self._pictured.pop(page.id)})
        row = [[page.url], [screenshot], [page.error], [page.title], [page.id]]
        self._committer.add("renders", pa.table(row, schema=schemas.RENDERS))
        self.totals.update(renders=1, screenshots=int(bool(screenshot)))
        self._log.log(
            logging.INFO if page.error else logging.DEBUG,
            "render %s: %s",
            page.url,
            page.error or "done",
        )
        if page.id in self.for_picture:
            return self._frontier.rendered(page.id, Event.PICTURED)
        news = page.news if page.screenshot or page.news else None
        if page.links.num_rows:
            self._frontier.rendered(page.id, Event.RENDERED, page.found, page.news)
        else:
            self._frontier.rendered(
                page.id, Event.RENDER_FAILED if news is None else Event.RENDERED
            )
        self._committer.add("links", page.links)
        self.totals["links"] += page.links.num_rows
        self._backlog.add(self.sampler.rendered(page.id, news))

    def _tell(self, batch: Extracted) -> None:
        for notice in batch.notices:
            self._log.warning("%s", notice)
        verbose = self._log.isEnabledFor(logging.DEBUG)
        if verbose or batch.failed.any():
            for row in batch.rows["pages"].select(["url", "status", "error"]).to_pylist():
                level = logging.INFO if row["error"] or row["status"] >= 500 else logging.DEBUG
                self._log.log(level, "%s: %s", row["url"], row["error"] or row["status"])
