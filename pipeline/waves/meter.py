"""Count what a run has done so far, for those who watch it."""

from __future__ import annotations

import logging
import time
from collections import Counter, deque
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.logs import FROM_HANDLER, printable
from pipeline.core.messages import Extracted, Rendered
from pipeline.core.tasks import digest
from pipeline.frontier.view import FrontierView

STEPS = ("fetch", "extract", "render", "commit")
_MAX_EVENTS = 50
_MAX_ERRORS = 30
_MAX_SCREENSHOTS = 12
_MAX_TEXT_LENGTH = 400


@dataclass
class StepTime:
    """How often a step has run, and for how many seconds in all."""

    count: int = 0
    seconds: float = 0.0


class Meter(logging.Handler):
    """Keeps totals, and the newest events, errors and screenshots, each with the newest first.

    It is a handler of the run's log, from which the events come.
    """

    def __init__(self, frontier: FrontierView) -> None:
        super().__init__(logging.INFO)
        self.totals = Counter(pages=0, bytes=0, errors=0, renders=0)
        self.steps = {step: StepTime() for step in STEPS}
        self.events: deque[dict[str, Any]] = deque(maxlen=_MAX_EVENTS)
        self.errors: deque[dict[str, Any]] = deque(maxlen=_MAX_ERRORS)
        self.screenshots: deque[tuple[dict[str, Any], bytes]] = deque(maxlen=_MAX_SCREENSHOTS)
        self._frontier = frontier
        self._checks = 0
        #: A row for each origin's number, with the count of its responses and their seconds.
        self._response_times = np.zeros((0, 2))

    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        if hasattr(record, FROM_HANDLER) and not is_warning:  # which would crowd out the rest
            return
        text = printable(record.getMessage()[:_MAX_TEXT_LENGTH])
        self.events.appendleft({"time": record.created, "warning": is_warning, "text": text})

    def took(self, step: str, seconds: float, count: int = 1) -> None:
        self.steps[step].count += count
        self.steps[step].seconds += seconds

    def count_results(self) -> int:
        """Return a number that grows as long as the run makes any progress."""
        return self.steps["extract"].count + self.steps["render"].count + self._checks

    def add_batch(self, batch: Extracted, reruns: list[int]) -> None:
        """Count a batch, but for the `reruns`, which were counted when they were fetched."""
        pages = batch.rows["pages"]
        if reruns:
            pages = pages.filter(~pc.field("task").isin(reruns))
        self.totals["pages"] += len(pages)
        self._checks += sum(len(batch.rows[name]) for name in ("externals", "resource_responses"))
        self.took("extract", batch.seconds, len(pages))
        was_requested = pages["seconds"].to_numpy() > 0  # the others are from the cache
        if was_requested.any():
            self._add_transfers(
                pages.select(["task", "seconds", "size", "reused"]).filter(was_requested)
            )
        if batch.failed.any():
            has_failed = np.isin(pages["task"].to_numpy(), batch.ids[batch.failed])
            self._add_failures(pages.filter(has_failed))

    def add_render(self, page: Rendered, seconds: float) -> None:
        self.totals["renders"] += 1
        self.took("render", seconds)
        if page.screenshot:
            about = {"id": digest(page.url, time.time()), "url": page.url, "title": page.title}
            self.screenshots.appendleft((about, page.screenshot))

    def mean_seconds(self, host: str) -> float | None:
        """Return how long a host's responses have taken on average, if it has sent any."""
        numbers = [
            n for n in self._frontier.origin_numbers_of(host) if n < len(self._response_times)
        ]
        count, seconds = self._response_times[numbers].sum(axis=0)
        return round(float(seconds / count), 4) if count else None

    def _add_transfers(self, pages: pa.Table) -> None:
        seconds = pages["seconds"].to_numpy().astype(np.float64)
        sizes = pc.if_else(pages["reused"].is_null(), pages["size"], 0)
        self.totals["bytes"] += pc.sum(sizes).as_py() or 0
        self.took("fetch", float(seconds.sum()), len(pages))
        origins = self._frontier.origin_numbers(pages["task"].to_numpy())
        lacking = int(origins.max()) + 1 - len(self._response_times)
        if lacking > 0:
            self._response_times = np.pad(self._response_times, ((0, lacking + 1024), (0, 0)))
        np.add.at(self._response_times[:, 0], origins, 1)
        np.add.at(self._response_times[:, 1], origins, seconds)

    def _add_failures(self, pages: pa.Table) -> None:
        self.totals["errors"] += len(pages)
        for row in pages.select(["key", "url", "status", "error"])[-_MAX_ERRORS:].to_pylist():
            error = (row["error"] or f"status {row['status']}")[:_MAX_TEXT_LENGTH]
            url = (row["url"] or row["key"])[:_MAX_TEXT_LENGTH]
            self.errors.appendleft({"time": time.time(), "url": url, "error": error})
