"""Where a result goes: into the frontier, the next commit and the backlog of renders."""

from __future__ import annotations

import logging
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import schemas, tasks
from pipeline.frontier.frontier import Frontier, as_ids
from pipeline.frontier.history import Event
from pipeline.frontier.sampling import Sampler
from pipeline.model import Document, Extracted, Ids, Rendered, Reply, Rules
from pipeline.store import layout
from pipeline.store.parts import of_tasks
from pipeline.store.store import Store
from pipeline.waves.backlog import Backlog
from pipeline.waves.carrying import Carrying
from pipeline.waves.committing import Committer
from pipeline.waves.extracting import Extracting
from pipeline.waves.meter import Meter
from pipeline.waves.rendering import unrendered
from pipeline.waves.supply import Sources


class Results:
    def __init__(
        self,
        store: Store,
        frontier: Frontier,
        committer: Committer,
        backlog: Backlog,
        extracting: Extracting,
        sources: Sources,
        rules: Rules,
        log: logging.Logger,
        meter: Meter,
    ) -> None:
        self.sampler = Sampler(rules.settings, frontier.ledger)
        self.totals = Counter[str](store.state.get("totals", {}))
        self.for_picture: set[int] = set()
        self._frontier, self._committer, self._backlog = frontier, committer, backlog
        self._extracting, self._rules, self._log = extracting, rules, log
        self._meter = meter
        self._chosen: set[int] = set()  # so that a page fetched twice is not in the backlog twice
        self._carrying = Carrying(sources.earlier) if sources.earlier else None
        self._carried: dict[int, int] = {}  # the news of each render from the earlier crawl
        #: Of tasks with `render`: the reply until it is rendered, the render until it is handled.
        self._to_show: dict[int, Reply] = {}
        self._shown: dict[int, Rendered] = {}
        #: Pages with a row in `renders`, and if it has a picture.
        self._pictured: dict[int, bool] = {}
        if self.totals["renders"]:
            for part in store.read("renders", ["task", "screenshot"]):
                has_picture = part["screenshot"].is_valid().to_pylist()
                self._pictured |= zip(part["task"].to_pylist(), has_picture, strict=True)
        #: While stored pages are handled again: those whose links are stored, as their bodies are.
        self._linked: Ids | None = None
        if sources.own:
            parts = store.read("links", ["task"])
            self._linked = np.unique(np.concatenate([pc.unique(part["task"]) for part in parts]))
        self.render(self.sampler.replay(store.read))

    def extracted(self, batch: Extracted) -> None:
        replaced, rows = self._frontier.finish(batch), dict(batch.rows)
        outdated = ["pages", "records", "links", "bodies"]
        if self._linked is not None:
            outdated, rows["links"] = (
                outdated[:2],
                of_tasks(rows["links"], self._linked, invert=True),
            )
        if self._linked is not None or not self._rules.settings.bodies:
            del rows["bodies"]
        for table in outdated if replaced else ():
            self._committer.forget(table, replaced)
        if checked := rows.get("externals"):
            self._committer.forget("externals", checked["task"].to_pylist())
        for table, added in rows.items():
            self._committer.add(table, added)
        self._meter.extracted(batch)
        for task in self._pictured.keys() & replaced if replaced and self._linked is None else ():
            if task not in self._shown:
                self._drop_render(task)
                self._chosen.discard(task)
                self._carried.pop(task, None)
        for task in self._shown.keys() & set(batch.ids.tolist()) if self._shown else ():
            self._keep(self._shown.pop(task), is_read=True)
        if self._carrying:
            self._carry(self._carrying, rows["pages"])
        self.render(self.sampler.add(batch.ids, batch.groups), batch.rows["bodies"])
        for reply in batch.to_render:
            self._to_show[reply.job.id] = reply
            self._backlog.put(_document(reply, for_handler=True))
        for reply in batch.refetched:
            job = reply.job
            if reply.error or not 200 <= (reply.status or 0) < 300:
                fault = reply.error or f"status {reply.status}"
                self.rendered(unrendered(job.id, job.url, f"fetching it again gave: {fault}"))
            else:
                self._backlog.put(_document(reply))
        self._tell(batch)

    def render(self, chosen: list[int], bodies: pa.Table | None = None) -> None:
        """The sampler's choice goes to the browser, but for what is known from an earlier crawl."""
        for task in chosen:  # which grows
            if task in self._carried:
                chosen += self.sampler.rendered(task, self._carried[task])
        fresh = (task for task in chosen if task not in self._carried and task not in self._chosen)
        self._backlog.add(wanted := list(dict.fromkeys(fresh)), bodies)
        self._chosen.update(wanted)

    def rendered(self, page: Rendered) -> None:
        if reply := self._to_show.pop(page.id, None):
            reply.dom, self._shown[page.id] = page.dom, page
            if page.dom is None:
                reply.error = f"its handler needs a render, which failed: {page.error}"
            return self._extracting.add(lambda: reply)
        is_read = page.id not in self.for_picture
        news = self._keep(page, is_read=is_read)
        if is_read:
            self.render(self.sampler.rendered(page.id, news))

    def _carry(self, carrying: Carrying, pages: pa.Table) -> None:
        unchanged = pages.filter(pc.field("reused") == "unchanged").select(["task", "key", "url"])
        for task, key, url in zip(*(column.to_pylist() for column in unchanged), strict=True):
            if task not in self._pictured and (found := carrying.render_of(task, key, url)):
                is_read = found[1] and self._rules.settings.render != "none"
                news = self._keep(found[0], is_read=is_read)
                if is_read:
                    self._carried[task] = news or 0

    def _keep(self, page: Rendered, *, is_read: bool) -> int | None:
        """Store a render. Returns how many links it adds, unless it failed or is a mere picture."""
        screenshot = None
        if page.screenshot:
            name = int(self._frontier.ledger.seen.fingerprints[page.id])
            screenshot = f"{layout.SCREENSHOTS}/{name:016x}.png"
            self._committer.add_file(screenshot, page.screenshot)
        if page.id in self._pictured:
            self._drop_render(page.id)
        self._pictured[page.id] = bool(screenshot)
        row = [[page.url], [screenshot], [page.error], [page.title], [page.id]]
        self._committer.add("renders", pa.table(row, schema=schemas.RENDERS))
        self.totals.update(renders=1, screenshots=int(bool(screenshot)))
        level = logging.INFO if page.error else logging.DEBUG
        self._log.log(level, "render %s: %s", page.url, page.error or "done")
        if not is_read:
            self._frontier.rendered(page.id, Event.PICTURED)
            return None
        news = page.news if page.screenshot or page.news else None
        [text] = self._frontier.ledger.tasks(as_ids([page.id]))
        if page.links.num_rows and tasks.handler_of(text) not in self._rules.statuses:
            self._frontier.rendered(page.id, Event.RENDERED, page.found, page.news)
        else:  # from a handler's page, only what it yields is followed
            self._frontier.rendered(
                page.id, Event.RENDER_FAILED if news is None else Event.RENDERED
            )
        if tasks.key_of(text) == page.url:
            self._committer.add("links", page.links)
        return news

    def _drop_render(self, task: int) -> None:
        self._committer.forget("renders", [task])
        self.totals.subtract({"renders": 1, "screenshots": self._pictured.pop(task)})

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


def _document(reply: Reply, *, for_handler: bool = False) -> Document:
    return Document(reply.job.id, reply.job.url, reply.headers, reply.body, [], for_handler)
