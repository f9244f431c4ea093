"""Offer a run's control page, and answer its questions from the crawl folder."""

from __future__ import annotations

import contextlib
import logging
from typing import Any

from pipeline.control import run_file
from pipeline.control.command_queue import CommandQueue
from pipeline.control.server import Lookups, serving
from pipeline.core.settings import Settings
from pipeline.store import layout
from pipeline.store.files import Files
from pipeline.store.reader import FolderReader


def offer_control(
    command_queue: CommandQueue,
    files: Files,
    settings: Settings,
    log: logging.Logger,
    *,
    while_locked: contextlib.ExitStack,
    until_summed_up: contextlib.ExitStack,
) -> None:
    """Serve the page until the run is summed up, which is after it has let go of the folder.

    The run file goes first, since by then the next run may have written its own.
    """
    if not isinstance(settings.control, int):
        return

    def pages(outcome: str, search: str, start: int, count: int) -> dict[str, Any]:
        from pipeline.results.analysis.listing import listing

        return listing(FolderReader(files), outcome, search, start, count)

    def why(url: str) -> str:
        from pipeline.results.analysis.why import why

        return why(FolderReader(files), url)

    def report() -> str | None:
        is_current = settings.draw and command_queue.view["summary"]
        return files.read(layout.REPORT).decode() if is_current else None

    command_queue.update(restart=settings.restart, is_in_history=settings.out_mode == "history")
    server = serving(command_queue, Lookups(pages, why, report), settings.control, log)
    run_info = until_summed_up.enter_context(server)
    try:
        while_locked.enter_context(run_file.posted(command_queue.view["folder"], run_info))
    except OSError as error:
        log.warning("`control` will not find this run: %s; set XDG_STATE_HOME", error)
