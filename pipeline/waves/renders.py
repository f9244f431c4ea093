"""Decide which pages are owed a render, and carry out what follows from each.

A handler gets a page as the crawl saw it. If it is known beforehand that a page will be rendered,
its handler waits for that. A page that is chosen later goes to its handler a second time. Either
way the render is committed together with the handler's results.
"""

from __future__ import annotations

import dataclasses
import functools
import logging
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from pipeline.core import limits, tasks, urls
from pipeline.core.events import Event
from pipeline.core.messages import DID_NOT_LOAD, Document, Extracted, Job, Rendered, Response
from pipeline.core.rules import Rules
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.ids import as_ids
from pipeline.frontier.sampling import Sampler
from pipeline.store.responses import StoredResponses
from pipeline.store.store import Store
from pipeline.waves.backlog import RenderBacklog
from pipeline.waves.committing import Committer
from pipeline.waves.extracting import ExtractDispatcher
from pipeline.waves.render_reuse import RenderReuse
from pipeline.waves.render_rows import RenderRows
from pipeline.waves.rendering import failed_render

_RESPONSES_NOT_STORED = "no handler asked for it during the crawl; crawl again to store it"


class RenderPlanner:
    """Passes the sampler's choices to the backlog, and takes in what the browsers send.

    A chosen page is *owed* a render until that is stored. If the page has a handler, the render
    first *awaits* the handler's result. A render that fails is stored, and *retried* once.
    """

    def __init__(
        self,
        store: Store,
        frontier: Frontier,
        committer: Committer,
        backlog: RenderBacklog,
        extractor: ExtractDispatcher,
        earlier: StoredResponses | None,
        rules: Rules,
        log: logging.Logger,
        turn_down: Callable[[int], None],
    ) -> None:
        """`turn_down` is told of each task that must not be answered from a cache again."""
        self.sampler = Sampler(rules.settings, frontier)
        self.rows = RenderRows(store, frontier, committer, rules.settings.bodies)
        self._frontier = frontier
        self._committer = committer
        self._backlog = backlog
        self._extractor = extractor
        self._rules = rules
        self._log = log
        self._for_picture: set[int] = set()  # rendered for the map alone
        self._chosen: set[int] = set()  # so that a page fetched twice is not in the backlog twice
        self._owed: set[int] = set()
        self._retried: set[int] = set()  # each failed render gets one retry in a run
        self._to_retry: list[int] = []
        self._site_failures: set[int] = set()  # renders to which the site denied something
        self._render_reuse = RenderReuse(earlier, rules) if earlier else None
        self._turn_down = turn_down
        self._reloads = Counter[int]()
        self._awaiting_render: dict[int, Response] = {}
        self._awaiting_handler: dict[int, Rendered] = {}
        self._reruns: set[int] = set()  # pages whose handler runs a second time, on the DOM
        self._lookups = 0
        self._choose(self.sampler.replay(store.read))

    def is_busy(self) -> bool:
        """Say whether a rendered page's row is being looked up, so that its handler can rerun."""
        return self._lookups > 0

    def count_owed(self) -> int:
        return len(self._owed - self._frontier.denied_renders)

    def retry_earlier_failures(self) -> None:
        """Render again what failed in earlier runs. Call it before the first commit."""
        if self._rules.settings.render != "none":
            self.rows.recall_links(failed := list(self.sampler.failed))
            self._retry(failed)

    def continue_cut_short(self) -> None:
        """Render again the pages that had more to show. Call it before the first commit."""
        if self._rules.settings.render != "none":
            pages = [n for n in self.rows.cut_short if self._frontier.has_ended(n)]
            self.rows.recall_links(pages)
            self._backlog.add([n for n in pages if not self._task(n).actions])

    def prepare(self, document: Document) -> Document:
        """Return a document with all that its task and the earlier crawl say about its render."""
        task, is_picture = self._task(document.id), document.id in self._for_picture
        dependencies = None
        if self._render_reuse and (is_picture or not self._yields_its_own_tasks(document.id)):
            dependencies = self._render_reuse.dependencies_of(document.id, for_picture=is_picture)
        return dataclasses.replace(
            document,
            for_picture=is_picture,
            actions=(task.actions or ()) if document.for_handler else (),
            timeout=task.timeout,
            dependencies=dependencies,
        )

    def top_up(self) -> bool:
        """Once nothing else is left, fill up the samples and retry. Say whether there is work."""
        retries, self._to_retry = self._to_retry, []
        sample = self.sampler.top_up()
        self._choose(sample)
        return self._retry(retries) or bool(sample)

    def take_pictures(self, pages: list[int]) -> None:
        self._for_picture.update(pages)
        self._backlog.add(pages)

    def reruns_among(self, batch: Extracted) -> list[int]:
        """Return the tasks of a batch that were not fetched, but only handled once more."""
        return [task_id for task_id in batch.dom_gains if task_id in self._reruns]

    def add_batch(self, batch: Extracted, replaced: list[int]) -> None:
        """Take in a batch, of which the `replaced` tasks had rows before."""
        for task_id in filter(self.rows.__contains__, replaced):
            self.rows.forget(task_id)
            self._chosen.discard(task_id)
        ids, groups = batch.ids, batch.groups
        if self._awaiting_handler:
            is_handled = np.isin(ids, list(self._awaiting_handler))
            for task_id in ids[is_handled].tolist():
                self._take_handled(self._awaiting_handler.pop(task_id), batch)
            ids, groups = ids[~is_handled], groups[~is_handled]
        if self._render_reuse:
            self._render_reuse.note_pages(batch.rows["pages"])
        self._choose(self.sampler.add(ids, groups), batch.rows["bodies"])
        for response in batch.to_render:
            self._awaiting_render[response.job.id] = response
            self._backlog.put(_document(response, for_handler=True))
        for response in batch.refetched:
            if response.error or not (response.is_2xx() or self._is_shell(response)):
                outcome = response.error or f"status {response.status}"
                reason = f"fetching it again gave: {outcome}"
                self.add_render(
                    failed_render(response.job.id, response.job.url, reason), _document(response)
                )
            else:
                self._backlog.put(_document(response))

    def add_render(self, page: Rendered, document: Document) -> None:
        if page.is_unchanged and self._render_reuse:
            page = self._render_reuse.render_of(page.id, page.url)
        elif page.reloads and page.id not in self._for_picture and self._may_refetch(page.id):
            self._reloads[page.id] += 1
            if self._reloads[page.id] <= limits.COOKIE_ROUNDS:
                self._reload(document)
                return
            page = dataclasses.replace(page, error="it only sets a cookie and reloads", dom=None)
        if document.for_handler:
            self._awaiting_handler[page.id] = page
            self._pass_to_handler(page)
        elif page.id in self._for_picture:
            self._store_picture(page)
        elif not self._yields_its_own_tasks(page.id):
            self._conclude(page, page.new_links)
        elif page.dom is None:
            self._conclude(page, 0)
        else:
            self._lookups += 1
            rerun = functools.partial(self._rerun, page, document)
            self._committer.look_up("pages", [page.id], rerun)

    def forgo(self, document: Document, reason: str) -> None:
        """No worker has a browser, so let a handler go on without. The render stays owed."""
        self._pass_to_handler(failed_render(document.id, document.url, reason))

    def _choose(self, chosen: list[int], bodies: pa.Table | None = None) -> None:
        """Send the sampler's choice to the browser."""
        wanted = [task_id for task_id in dict.fromkeys(chosen) if task_id not in self._chosen]
        self._backlog.add(wanted, bodies)
        self._chosen.update(wanted)
        self._owed.update(wanted)

    def _reload(self, stub: Document) -> None:
        """Fetch a page again with the cookie that its stub has set. Its like are stubs too."""
        self._turn_down(stub.id)
        if stub.for_handler:
            del self._awaiting_render[stub.id]
            self._frontier.give_back([stub.id], was_fetched=True)
            return
        self._chosen.discard(stub.id)
        self._owed.discard(stub.id)
        self._choose(self.sampler.note_render(stub.id, 1))
        if self._frontier.has_ended(stub.id):
            self._frontier.retry_ended(as_ids([stub.id]))

    def _retry(self, failed: list[int]) -> bool:
        failed = [n for n in failed if n in self.sampler.failed and self._frontier.has_ended(n)]
        failed = [n for n in failed if not self._task(n).actions]  # only their task runs those
        for task_id in failed:
            self.sampler.choose_again(task_id)
        # The site may be down. Only a fetch waits for it to come back, so fetch these pages first.
        refetched = {n for n in self._site_failures.intersection(failed) if self._may_refetch(n)}
        for task_id in refetched:
            self._frontier.refetch_for_render(task_id)
        self._backlog.add([task_id for task_id in failed if task_id not in refetched])
        return bool(failed)

    def _is_shell(self, response: Response) -> bool:
        """Say whether a 404 is the shell of an app, as it was when the page was chosen."""
        return response.status == 404 and self.sampler.needs_browser(response.job.id)

    def _may_refetch(self, task_id: int) -> bool:
        return tasks.is_repeatable(self._task(task_id))

    def _task(self, task_id: int) -> tasks.Task:
        return tasks.decode(self._encoded_task(task_id))

    def _encoded_task(self, task_id: int) -> str:
        return self._frontier.encoded_tasks(as_ids([task_id]))[0]

    def _yields_its_own_tasks(self, task_id: int) -> bool:
        """Say whether a function decides what is followed from this task's page."""
        encoded = self._encoded_task(task_id)
        return (
            tasks.handler_of(encoded) in self._rules.handler_names or tasks.decode(encoded).render
        )

    def _pass_to_handler(self, page: Rendered) -> None:
        """Give a response to the handler that has waited for its render."""
        response = self._awaiting_render.pop(page.id)
        response.dom = page.dom
        response.extras = page.extras if page.dom is not None else None
        response.is_rendered = True
        task = tasks.decode(response.job.encoded_task)
        if page.dom is None and task.actions:
            response.error = page.error
        elif page.dom is None and (task.render or urls.is_route(page.url)):
            response.error = f"its handler needs a render, which failed: {page.error}"
        self._extractor.add(lambda: response)

    def _rerun(self, page: Rendered, document: Document, parts: list[pa.Table]) -> None:
        """Give a stored page to its handler again. `parts` hold its row in `pages`."""
        self._lookups -= 1
        self._awaiting_handler[page.id] = page
        if not self._frontier.has_ended(page.id):  # it is being fetched again
            return
        row = [row for part in parts for row in part.to_pylist()][-1]
        job = Job(page.id, page.url, self._encoded_task(page.id), has_row=True)
        response = Response(job, row["status"], document.headers, document.body, dom=page.dom)
        response.extras = page.extras
        response.started_at = row["fetched_at"].timestamp()
        response.seconds = row["seconds"]
        response.reused = row["reused"]
        response.is_rendered = True
        response.compares = not (
            tasks.decode(job.encoded_task).render or self.sampler.is_demanded(page.url)
        )
        self._reruns.add(page.id)
        self._extractor.add(lambda: response)

    def _take_handled(self, page: Rendered, batch: Extracted) -> None:
        self._reruns.discard(page.id)
        if page.id not in batch.dom_gains:
            reason = "the page was fetched again before its handler had the render"
            self._conclude(failed_render(page.id, page.url, reason), 0)
            return
        if page.extras and not batch.has_read_responses:  # they may hold more than the page shows
            extras = dataclasses.replace(page.extras, responses=_RESPONSES_NOT_STORED)
            page = dataclasses.replace(page, extras=extras)
        gain = batch.dom_gains[page.id]
        if gain is None:
            gain = page.new_links if batch.has_read_links else 0
        self._conclude(page, gain)

    def _conclude(self, page: Rendered, new_links: int) -> None:
        """Store a render and learn from it. `new_links` counts what it added to the HTML's."""
        self._store(page, new_links)
        self._chosen.add(page.id)
        self._owed.discard(page.id)
        if page.has_failed() and self._rules.settings.retries and page.id not in self._retried:
            self._retried.add(page.id)
            self._to_retry.append(page.id)
            if DID_NOT_LOAD in str(page.error):
                self._site_failures.add(page.id)
        self._choose(self.sampler.note_render(page.id, new_links, has_failed=page.has_failed()))

    def _store(self, page: Rendered, new_links: int) -> None:
        self._store_row(page)
        is_followed = page.links.num_rows and not self._yields_its_own_tasks(page.id)
        event = Event.RENDER_FAILED if page.has_failed() else Event.RENDERED
        self._frontier.note_render(page.id, event, page.found if is_followed else None, new_links)
        if tasks.key_of(self._encoded_task(page.id)) == page.url:
            self.rows.add_links(page)

    def _store_picture(self, page: Rendered) -> None:
        self._store_row(dataclasses.replace(page, extras=None))
        self._frontier.note_render(page.id, Event.PICTURED)

    def _store_row(self, page: Rendered) -> None:
        self.rows.add(page)
        level = logging.INFO if page.error else logging.DEBUG
        self._log.log(level, "render %s: %s", page.url, page.error or "done")


def _document(response: Response, *, for_handler: bool = False) -> Document:
    return Document(
        response.job.id, response.job.url, response.headers, response.body, [], for_handler
    )
