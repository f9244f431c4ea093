"""The rows of `renders`, with their screenshots and the links that only the browser saw."""

from __future__ import annotations

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import schemas
from pipeline.core.messages import Rendered, is_failed_render
from pipeline.frontier.frontier import as_ids
from pipeline.frontier.task_table import TaskTable
from pipeline.store import layout
from pipeline.store.store import Store
from pipeline.waves.committing import Committer


class RenderRows:
    """Keeps one row for each rendered task and each link once, however often it is rendered."""

    def __init__(self, store: Store, task_table: TaskTable, committer: Committer) -> None:
        self.totals = Counter(renders=0, screenshots=0, failed_renders=0)
        self._store, self._task_table, self._committer = store, task_table, committer
        #: For each task with a row: whether it has a screenshot, and whether it has failed.
        self._rows: dict[int, tuple[bool, bool]] = {}
        #: The targets that failed renders have stored in `links`, by task.
        self._targets: dict[int, set[str]] = {}
        for part in store.read("renders", ["task", "screenshot", "error"]):
            for task, screenshot, error in zip(*part.to_pydict().values(), strict=True):
                self._note(task, bool(screenshot), is_failed_render(error))

    def __contains__(self, task: int) -> bool:
        return task in self._rows

    def add(self, page: Rendered) -> None:
        screenshot = None
        if page.screenshot:
            name = int(self._task_table.seen.fingerprints[page.id])
            screenshot = f"{layout.SCREENSHOTS}/{name:016x}.png"
            self._committer.add_file(screenshot, page.screenshot)
        self._remove(page.id)
        self._note(page.id, bool(screenshot), page.has_failed())
        row = [[page.url], [screenshot], [page.error], [page.title], [page.id]]
        self._committer.add("renders", pa.table(row, schema=schemas.RENDERS))

    def add_links(self, page: Rendered) -> None:
        links, stored = page.links, self._targets.pop(page.id, set())
        if stored:
            links = links.filter(~pc.field("target").isin(list(stored)))
        if page.has_failed():
            self._targets[page.id] = stored.union(links["target"].to_pylist())
        self._committer.add("links", links)

    def recall_links(self, tasks: list[int]) -> None:
        """Read which links these tasks' failed renders have stored. Call it before any commit."""
        for part in self._store.rows_of("links", as_ids(tasks)):
            for row in part.filter(pc.field("found_in") == "dom").to_pylist():
                self._targets.setdefault(row["task"], set()).add(row["target"])

    def forget(self, task: int) -> None:
        """Drop the render of a task whose other rows, and so its links, have been replaced."""
        self._remove(task)
        self._targets.pop(task, None)

    def _note(self, task: int, has_screenshot: bool, has_failed: bool) -> None:
        self._rows[task] = has_screenshot, has_failed
        self._count(has_screenshot, has_failed, 1)

    def _remove(self, task: int) -> None:
        if task in self._rows:
            self._count(*self._rows.pop(task), -1)
            self._committer.forget("renders", [task])

    def _count(self, has_screenshot: bool, has_failed: bool, change: int) -> None:
        self.totals["renders"] += change
        self.totals["screenshots"] += change if has_screenshot else 0
        self.totals["failed_renders"] += change if has_failed else 0
