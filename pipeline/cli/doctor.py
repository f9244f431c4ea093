"""The `doctor` command tries each thing that a crawl needs, and names the remedy for what fails."""

from __future__ import annotations

import asyncio
import contextlib
import enum
import io
import logging
import platform
import resource
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import psutil
from PIL import Image

from pipeline.clusters.connection import Connection
from pipeline.clusters.local import local_cluster
from pipeline.clusters.workers import LocalWorkers, core_count
from pipeline.core.errors import WavecrawlError
from pipeline.core.logs import printable
from pipeline.core.progress import Progress
from pipeline.core.settings import VERSION, Settings
from pipeline.core.version_check import require_all
from pipeline.results.drawing.painting import paint
from pipeline.run import opening
from pipeline.steps.render.trial import try_browsers

_MIN_OPEN_FILES = 4096
_MIN_FREE_BYTES = 10**9
_BYTES_FOR_A_WORKER = 10**9  # with its browser
_WORKER_SECONDS = 60.0
_PICTURE = 'digraph { layout=nop2; a [pos="0,0", image="images/a.png", label="a"] }'


class Level(enum.StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"


class Finding(NamedTuple):
    level: Level
    text: str


def examine(settings: Settings) -> int:
    """Print a line for each finding, and return the exit status."""
    print(f"Wavecrawl {VERSION}, Python {platform.python_version()}, {platform.platform()}")
    checks: dict[str, Callable[[Settings], Iterator[Finding]]] = {
        "Browser": _browser,
        "GraphViz": _graphviz,
        "Limits": _limits,
        "Cluster": _cluster,
    }
    problems = 0
    for name, check in checks.items():
        for level, text in _with_errors(check(settings)):
            print(f"{level:<9}{name:<10}{printable(text)}", flush=True)
            problems += level is Level.PROBLEM
    return 1 if problems else 0


def _with_errors(findings: Iterator[Finding]) -> Iterator[Finding]:
    try:
        yield from findings
    except (WavecrawlError, OSError) as error:
        yield Finding(Level.PROBLEM, str(error))


def _browser(settings: Settings) -> Iterator[Finding]:
    works, failures = try_browsers(settings.browser)
    is_needed_here = not (settings.scheduler or settings.mesos)
    for failure in failures:
        yield Finding(Level.PROBLEM if is_needed_here and not works else Level.WARNING, failure)
    if works:
        yield Finding(Level.OK, works)


def _graphviz(settings: Settings) -> Iterator[Finding]:
    png = io.BytesIO()
    Image.new("RGB", (8, 8)).save(png, "PNG")
    for kind in ("pdf", "svg", "png"):
        paint(_PICTURE, {"images/a.png": png.getvalue()}, kind)
    yield Finding(Level.OK, f"{shutil.which('dot')} draws PDF, SVG and PNG")


def _limits(settings: Settings) -> Iterator[Finding]:
    _, files = resource.getrlimit(resource.RLIMIT_NOFILE)  # workers raise their limit to this
    if 0 < files < _MIN_OPEN_FILES:
        remedy = f"for a crawl of many hosts, raise `ulimit -Hn` to {_MIN_OPEN_FILES}"
        yield Finding(Level.WARNING, f"a process may open only {files:,} files; {remedy}")
    else:
        yield Finding(Level.OK, f"a process may open {_MIN_OPEN_FILES:,} files or more")

    memory, cores = psutil.virtual_memory().available, core_count()
    text = f"{memory / 1e9:,.1f} GB of memory are free for {cores} workers"
    if memory < cores * _BYTES_FOR_A_WORKER:
        fitting = max(1, memory // _BYTES_FOR_A_WORKER)
        yield Finding(Level.WARNING, f"{text}; to render, give --workers {fitting}")
    else:
        yield Finding(Level.OK, text)

    for folder, name, remedy in (
        (".", "this folder", "free some, or give --out another disk"),
        (tempfile.gettempdir(), "the temporary folder", "free some, or set TMPDIR"),
        ("/dev/shm", "/dev/shm", "renders are slower; in Docker, give --shm-size=2g"),
    ):
        with contextlib.suppress(FileNotFoundError):
            free = shutil.disk_usage(folder).free
            text = f"{name} has room for {free / 1e9:,.1f} GB"
            if free < _MIN_FREE_BYTES:
                yield Finding(Level.WARNING, f"{text}; {remedy}")
            else:
                yield Finding(Level.OK, text)


def _cluster(settings: Settings) -> Iterator[Finding]:
    with contextlib.ExitStack() as stack:
        connection = _connect(settings, stack)
        client = connection.client
        deadline = time.monotonic() + (0 if settings.scheduler else _WORKER_SECONDS)
        while not client.nthreads() and time.monotonic() < deadline:
            connection.grow(Progress("checking", 0, 0, 1, 0, 0, 0, {}))
            connection.maintain()
            time.sleep(0.1)
        if not client.nthreads():
            connection.maintain()
            remedy = f"start one with `dask worker {client.scheduler.address}`"  # type: ignore[union-attr]
            yield Finding(Level.PROBLEM, f"the scheduler has no worker; {remedy}")
            return
        require_all(client, "pipeline.steps.extract.batch")
        if connection.is_local:
            yield Finding(Level.OK, "a local worker starts and joins its scheduler")
            return
        trials = client.run(_try_there, settings.browser)
        level = Level.WARNING if any(works for works, _ in trials.values()) else Level.PROBLEM
        for address, (works, failures) in trials.items():
            if works:
                yield Finding(Level.OK, f"worker {address} has this release; {works}")
            else:
                yield Finding(level, f"worker {address} can only fetch: {failures[-1]}")


def _connect(settings: Settings, stack: contextlib.ExitStack) -> Connection:
    """Connect as a crawl would, except that a local cluster has one worker and no dashboard."""
    if settings.scheduler or settings.mesos:
        log = logging.getLogger(__name__)
        return stack.enter_context(opening.connect(settings, None, None, log))
    workers = stack.enter_context(contextlib.closing(LocalWorkers(1)))
    return stack.enter_context(local_cluster(workers, "off"))


async def _try_there(given: str | None) -> tuple[str | None, list[str]]:
    """Try a worker's browsers, in a thread, so that the worker goes on answering."""
    return await asyncio.to_thread(try_browsers, given)
