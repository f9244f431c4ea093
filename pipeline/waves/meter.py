"""What a run has done so far, counted for those who watch it."""

from __future__ import annotations

import logging
import time
from collections import Counter, deque
from typing import Any

import numpy as np
import pyarrow.compute as pc

from pipeline.core.logs import printable
from pipeline.core.messages import Extracted, Rendered
from pipeline.core.tasks import digest
from pipeline.frontier.task_table import TaskTable

STEPS = ("fetch", "extract", "render", "commit")
_EVENTS, _ERRORS, _SCREENSHOTS, _LINE = 50, 30, 12, 400


class Meter(logging.Handler):
    """It hears the run's log, for the recent events."""

    def __init__(self, task_table: TaskTable) -> None:
        super().__init__(logging.INFO)
        self.totals = Counter(pages=0, bytes=0, errors=0, renders=0)
        self.steps = {step: {"count": 0.0, "seconds": 0.0} for step in STEPS}
        self.events: deque[dict[str, Any]] = deque(maxlen=_EVENTS)  # the newest first, as below
        self.errors: deque[dict[str, Any]] = deque(maxlen=_ERRORS)
        self.screenshots: deque[tuple[dict[str, Any], bytes]] = deque(maxlen=_SCREENSHOTS)
        self.checks = 0  # of links to other sites
        self._task_table = task_table
        self._responses = np.zeros((2, 0))  # their number and their seconds, by origin

    def emit(self, record: logging.LogRecord) -> None:
        text = printable(record.getMessage()[:_LINE])
        is_warning = record.levelno >= logging.WARNING
        self.events.appendleft({"time": record.created, "warning": is_warning, "text": text})

    def took(self, step: str, seconds: float, count: int = 1) -> None:
        self.steps[step]["count"] += count
        self.steps[step]["seconds"] += seconds

    def extracted(self, batch: Extracted, reruns: list[int]) -> None:
        """Count a batch, but for the `reruns`, which were counted when they were fetched."""
        pages = batch.rows["pages"]
        if reruns:
            pages = pages.filter(~pc.field("task").isin(reruns))
        self.totals["pages"] += len(pages)
        self.checks += len(batch.rows.get("externals", ()))
        self.took("extract", batch.seconds, len(pages))
        if (seconds := pages["seconds"].to_numpy()).any():  # or they are all from the cache
            fetched = pages.filter(seconds > 0)
            sent = pc.if_else(fetched["reused"].is_null(), fetched["size"], 0)
            self.totals["bytes"] += pc.sum(sent).as_py() or 0
            self.took("fetch", float(seconds.sum()), len(fetched))
            origins = self._task_table.origin[fetched["task"].to_numpy()]
            if (lack := int(origins.max()) + 1 - self._responses.shape[1]) > 0:
                self._responses = np.pad(self._responses, ((0, 0), (0, lack + 1024)))
            np.add.at(self._responses[0], origins, 1)
            np.add.at(self._responses[1], origins, seconds[seconds > 0].astype(np.float64))
        if batch.failed.any():
            failed = pages.filter(np.isin(pages["task"].to_numpy(), batch.ids[batch.failed]))
            self.totals["errors"] += len(failed)
            for row in failed.select(["key", "url", "status", "error"])[-_ERRORS:].to_pylist():
                error = (row["error"] or f"status {row['status']}")[:_LINE]
                url = (row["url"] or row["key"])[:_LINE]
                self.errors.appendleft({"time": time.time(), "url": url, "error": error})

    def rendered(self, page: Rendered, seconds: float) -> None:
        self.totals["renders"] += 1
        self.took("render", seconds)
        if page.screenshot:
            about = {"id": digest(page.url, time.time()), "url": page.url, "title": page.title}
            self.screenshots.appendleft((about, page.screenshot))

    def mean_seconds(self, origins: list[int]) -> float | None:
        count, seconds = self._responses[
            :, [n for n in origins if n < self._responses.shape[1]]
        ].sum(1)
        return round(float(seconds / count), 4) if count else None
