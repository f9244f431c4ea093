"""Store the rows of a render, its screenshot, and the links that only the browser saw."""

from __future__ import annotations

import json
import time
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import schemas
from pipeline.core.messages import Rendered, is_cut_short, is_failed_render
from pipeline.core.state import Totals
from pipeline.frontier.ids import as_ids
from pipeline.frontier.view import FrontierView
from pipeline.store import layout
from pipeline.store.store import Store
from pipeline.waves.committing import Committer


class RenderRows:
    """Keeps one row for each rendered task and each link once, however often it is rendered."""

    def __init__(
        self, store: Store, frontier: FrontierView, committer: Committer, keeps_doms: bool
    ) -> None:
        #: The tasks whose pages had more to show when their budget ended.
        self.cut_short: set[int] = set()
        self._keeps_doms = keeps_doms
        self._counts = Counter(renders=0, screenshots=0, failed_renders=0)
        self._store = store
        self._frontier = frontier
        self._committer = committer
        #: For each task with a row: whether it has a screenshot, and whether it has failed.
        self._rows: dict[int, tuple[bool, bool]] = {}
        #: The targets that failed or unfinished renders have stored in `links`, by task.
        self._targets: dict[int, set[str]] = {}
        for part in store.read("renders", ["task", "screenshot", "error"]):
            for task_id, screenshot, error in zip(*part.to_pydict().values(), strict=True):
                self._note(task_id, bool(screenshot), error)

    def __contains__(self, task_id: int) -> bool:
        return task_id in self._rows

    def failed(self) -> list[int]:
        return [task_id for task_id, (_, has_failed) in self._rows.items() if has_failed]

    def totals(self) -> Totals:
        """Return the totals of renders and screenshots. The committer adds that of links."""
        return Totals(**self._counts)

    def add(self, page: Rendered) -> None:
        screenshot = None
        if page.screenshot:
            name = int(self._frontier.fingerprints(as_ids([page.id]))[0])
            screenshot = f"{layout.SCREENSHOTS}/{name:016x}.png"
            self._committer.add_file(screenshot, page.screenshot)
        self._add_resources(page)
        self._remove(page.id)
        self._note(page.id, bool(screenshot), page.error)
        row = {
            "url": page.url,
            "screenshot": screenshot,
            "error": page.error,
            "title": page.title,
            "task": page.id,
        }
        self._committer.add("renders", pa.Table.from_pylist([row], schemas.RENDERS))
        own = {"url": page.url, "task": page.id}
        errors = [own | error._asdict() for error in page.browser_errors]
        self._committer.add("browser_errors", schemas.from_rows(errors, schemas.BROWSER_ERRORS))
        if page.dom is not None and self._keeps_doms:
            shown = {
                "dom": page.dom,
                "dependencies": None
                if page.dependencies is None
                else json.dumps(page.dependencies),
                "extras": page.extras.to_json() if page.extras else None,
            }
            self._committer.add("doms", schemas.from_rows([own | shown], schemas.DOMS))
        if page.page_title:
            self._committer.retitle(page.id, page.page_title)

    def add_links(self, page: Rendered) -> None:
        links, stored = page.links, self._targets.pop(page.id, set())
        if stored:
            links = links.filter(~pc.field("target").isin(list(stored)))
        if page.error:
            self._targets[page.id] = stored.union(links["target"].to_pylist())
        self._committer.add("links", links)

    def recall_links(self, tasks: list[int]) -> None:
        """Read which links these tasks' renders have stored. Call it before any commit."""
        for part in self._store.rows_of("links", as_ids(tasks)):
            for row in part.filter(pc.field("found_in") == "dom").to_pylist():
                self._targets.setdefault(row["task"], set()).add(row["target"])

    def forget(self, task_id: int) -> None:
        """Drop the render of a task whose other rows, and so its links, have been replaced."""
        self._remove(task_id)
        self._targets.pop(task_id, None)

    def _add_resources(self, page: Rendered) -> None:
        """Store what only the browser has loaded. A second render replaces all of the page's."""
        if page.resources is None:
            return
        if page.id in self._rows:
            for table in ("resources", "archive"):
                self._committer.forget(table, [page.id])
            self._committer.add("resources", page.resources)
        else:
            self._committer.add("resources", page.resources.filter(pc.field("found_in") == "dom"))
        own = {"task": page.id, "fetched_at": int(time.time() * 1e6)}
        rows = [
            vars(each) | own | {"headers": list(each.headers.items())} for each in page.exchanges
        ]
        self._committer.add("archive", schemas.from_rows(rows, schemas.ARCHIVE))

    def _note(self, task_id: int, has_screenshot: bool, error: str | None) -> None:
        has_failed = is_failed_render(error)
        if is_cut_short(error):
            self.cut_short.add(task_id)
        self._rows[task_id] = has_screenshot, has_failed
        self._count(has_screenshot, has_failed, 1)

    def _remove(self, task_id: int) -> None:
        if task_id in self._rows:
            self._count(*self._rows.pop(task_id), -1)
            self.cut_short.discard(task_id)
            for table in schemas.OF_RENDERS:
                self._committer.forget(table, [task_id])

    def _count(self, has_screenshot: bool, has_failed: bool, change: int) -> None:
        self._counts["renders"] += change
        self._counts["screenshots"] += change if has_screenshot else 0
        self._counts["failed_renders"] += change if has_failed else 0
