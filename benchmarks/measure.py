"""Time a whole process, from its start to its exit, and look at what it stored."""

from __future__ import annotations

import contextlib
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

RUN = [sys.executable, "-m", "pipeline", "run", "--quiet", "--allow-private"]
WAVECRAWL = [*RUN, "--no-draw"]
UNPACED = ["--delay", "0", "--per-host", "8", "--render", "none"]


def peer(name: str) -> list[str]:
    """`make bench` installs the peers there, apart from Wavecrawl's own pins."""
    here = Path(__file__).parent
    return [str(here.parent / "build" / "peers" / "bin" / "python"), str(here / "peers.py"), name]


def spider_rs(seed: str, pages: int) -> list[str]:
    """Return the command of a crawl by spider-rs, which fails unless it finds so many pages."""
    return ["node", str(Path(__file__).with_name("spider.js")), seed, str(pages)]


def timed(command: list[str], watch: Callable[[list[psutil.Process]], None] | None = None) -> float:
    """Twice a second, `watch` is shown the process and all its descendants."""
    began, ended = time.monotonic(), threading.Event()
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)

    def keep_watch() -> None:
        while watch and not ended.wait(0.5):
            with contextlib.suppress(psutil.NoSuchProcess):
                watch([process, *process.children(recursive=True)])

    threading.Thread(target=keep_watch, daemon=True).start()
    status, seconds = process.wait(), time.monotonic() - began
    ended.set()
    if status:
        sys.exit(f"{' '.join(command[:6])} exited with {status}")
    return seconds


def megabytes(processes: list[psutil.Process]) -> float:
    """Proportional set size, in which a page that processes share counts once."""
    return float(sum(process.memory_full_info().pss for process in processes) / 1e6)


def column(out: Path, table: str, name: str) -> pa.ChunkedArray:
    return pq.read_table(out / table, columns=[name])[name].drop_null()


def steady_rate(out: Path) -> float:
    """Return a crawl's pages per second between its first request and its last."""
    starts = column(out, "pages", "fetched_at").to_numpy()
    return float(len(starts) / (np.ptp(starts) / np.timedelta64(1, "s")))


def expect(what: str, found: int, least: float) -> None:
    if found < least:
        sys.exit(f"{what} stored {found:,} pages, not {least:,.0f}")
