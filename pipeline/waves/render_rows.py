"""Store the rows of `renders`, with their screenshots and the links that only the browser saw."""

from __future__ import annotations

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import schemas
from pipeline.core.messages import Rendered, is_failed_render
from pipeline.core.state import Totals
from pipeline.frontier.ids import as_ids
from pipeline.frontier.view import FrontierView
from pipeline.store import layout
from pipeline.store.store import Store
from pipeline.waves.committing import Committer


class RenderRows:
    """Keeps one row for each rendered task and each link once, however often it is rendered."""

    def __init__(self, store: Store, frontier: FrontierView, committer: Committer) -> None:
        self._counts = Counter(renders=0, screenshots=0, failed_renders=0)
        self._store = store
        self._frontier = frontier
        self._committer = committer
        #: For each task with a row: whether it has a screenshot, and whether it has failed.
        self._rows: dict[int, tuple[bool, bool]] = {}
        #: The targets that failed renders have stored in `links`, by task.
        self._targets: dict[int, set[str]] = {}
        for part in store.read("renders", ["task", "screenshot", "error"]):
            for task_id, screenshot, error in zip(*part.to_pydict().values(), strict=True):
                self._note(task_id, bool(screenshot), is_failed_render(error))

    def __contains__(self, task_id: int) -> bool:
        return task_id in self._rows

    def totals(self) -> Totals:
        """Return the totals of renders and screenshots. The committer adds that of links."""
        return Totals(**self._counts)

    def add(self, page: Rendered) -> None:
        screenshot = None
        if page.screenshot:
            name = int(self._frontier.fingerprints(as_ids([page.id]))[0])
            screenshot = f"{layout.SCREENSHOTS}/{name:016x}.png"
            self._committer.add_file(screenshot, page.screenshot)
        self._remove(page.id)
        self._note(page.id, bool(screenshot), page.has_failed())
        row = {
            "url": page.url,
            "screenshot": screenshot,
            "error": page.error,
            "title": page.title,
            "task": page.id,
        }
        self._committer.add("renders", pa.Table.from_pylist([row], schemas.RENDERS))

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

    def forget(self, task_id: int) -> None:
        """Drop the render of a task whose other rows, and so its links, have been replaced."""
        self._remove(task_id)
        self._targets.pop(task_id, None)

    def _note(self, task_id: int, has_screenshot: bool, has_failed: bool) -> None:
        self._rows[task_id] = has_screenshot, has_failed
        self._count(has_screenshot, has_failed, 1)

    def _remove(self, task_id: int) -> None:
        if task_id in self._rows:
            self._count(*self._rows.pop(task_id), -1)
            self._committer.forget("renders", [task_id])

    def _count(self, has_screenshot: bool, has_failed: bool, change: int) -> None:
        self._counts["renders"] += change
        self._counts["screenshots"] += change if has_screenshot else 0
        self._counts["failed_renders"] += change if has_failed else 0
