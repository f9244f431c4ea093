"""What is made of a crawl once its last page is committed: records, pictures and the summary."""

from __future__ import annotations

import dataclasses
import logging
import time

import numpy as np

from pipeline.control.command_queue import CommandQueue
from pipeline.core.errors import WavecrawlError
from pipeline.core.messages import NOT_A_PAGE
from pipeline.core.settings import Settings
from pipeline.results.analysis.status import details, summary
from pipeline.results.crawl import Crawl
from pipeline.run import gates
from pipeline.run.console import Console
from pipeline.run.plan import Plan
from pipeline.store import layout, records
from pipeline.store.parts import of_tasks
from pipeline.store.reader import FolderReader
from pipeline.store.store import Commit, Store

#: A run reads the bodies for its report only if it has at most this many pages.
_MAX_READ_AT_THE_END = 100_000
_MAX_READ_AFTER_A_STOP = 2000


def lacking_pictures(settings: Settings, reader: FolderReader) -> list[int]:
    """Return the pages that the map will show and a browser could, but that have no render."""
    if not settings.draw or settings.render == "none":
        return []
    from pipeline.results.drawing.picture import pages_to_draw

    drawn = np.array(pages_to_draw(reader), np.uint32)
    lacking = np.setdiff1d(drawn, reader.table("renders", ["task"])["task"].to_numpy())
    events = of_tasks(reader.table("events", ["task", "value"]), lacking)
    is_page = events["value"].to_numpy() != NOT_A_PAGE  # the value is the page's group
    return sorted(set(events["task"].to_numpy()[is_page].tolist()))


def publish_records(store: Store, log: logging.Logger) -> list[str]:
    """Write the tables in `records/`, and return a sentence on each field whose types clash."""
    counts, clashes = records.publish(store.files)
    for clash in clashes:
        log.warning("%s", clash)
    if counts:  # the next commit of a crawl drops this, so it also says that the files are current
        store.commit(Commit(state=dataclasses.replace(store.state, records=counts)))
    return clashes


def draw(reader: FolderReader, log: logging.Logger, *, is_hurried: bool) -> None:
    """Write the map and the report. If that fails, the run does not."""
    from pipeline.results.drawing import output
    from pipeline.results.drawing.picture import Map
    from pipeline.results.reporting.page import page

    drawn = Map.of(reader)
    try:
        output.to_folder(reader.files, drawn.picture)
    except WavecrawlError as error:
        log.warning("%s; the crawl is kept, and `draw` can be run on it later", error)
    max_read = _MAX_READ_AFTER_A_STOP if is_hurried else _MAX_READ_AT_THE_END
    try:
        report = page(drawn, reads_bodies=len(drawn.web) <= max_read)
        output.put(reader.files, layout.REPORT, report)
    except WavecrawlError as error:
        log.warning("%s; the crawl is kept, and `report` can be run on it later", error)


def call_end_hook(plan: Plan) -> None:
    if plan.handlers:
        from pipeline.run import hooks

        hooks.end(plan.handlers, Crawl(plan.out))


def summarise(
    plan: Plan,
    console: Console,
    began: float,
    clashes: list[str],
    command_queue: CommandQueue | None = None,
) -> Crawl:
    """Show the summary and return the crawl, unless it does not pass a gate."""
    crawl = Crawl(plan.out)
    status = crawl.status()
    seconds = time.monotonic() - began
    console.say(summary(status, plan.out, seconds))
    if command_queue:
        command_queue.update(summary=summary(status, crawl.path, seconds))
    for label, text in details(status):
        if label in ("Stale", "Unreached"):
            console.say_beside_widget(f"{label}: {text}")
    if objections := list(gates.objections(plan.settings, status, clashes)):
        raise WavecrawlError(f"{plan.out} does not pass: {', and '.join(objections)}")
    return crawl
