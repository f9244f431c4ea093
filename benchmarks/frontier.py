"""A frontier of 10 million URLs on 100,000 hosts: admitting them, its memory, a resume and `why`.

A million pages are finished, each with 40 links. Only the driver's work is timed: taking jobs,
taking in results, and writing the frontier's own tables and its snapshots.
"""

import multiprocessing
import resource
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.measure import timed
from benchmarks.sites import scratch
from benchmarks.synthetic import Web
from pipeline.core.settings import Settings
from pipeline.core.state import CrawlState
from pipeline.core.tasks import Task
from pipeline.frontier.frontier import Frontier, Retries
from pipeline.store import layout, snapshot_file
from pipeline.store.disk import Disk
from pipeline.store.spill_file import DiskSpillFile
from pipeline.store.store import Commit, Store

WEB = Web(pages=10_000_000, hosts=100_000, children=10, others=30)
SETTINGS = Settings(scope="any")


def _open(out: Path) -> tuple[Store, Frontier]:
    store = Store(Disk(out))
    store.begin()
    spill_file = DiskSpillFile(str(out))
    frontier = Frontier(SETTINGS, spill_file, time.monotonic)
    with snapshot_file.opened(store.files, spill_file) as snapshot:
        frontier.restore(store.read, Retries(), snapshot)
    return store, frontier


def _peak() -> str:
    return f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6:,.0f} MB"


def fill(out: Path) -> None:
    store, frontier = _open(out)
    frontier.seed([Task(WEB.urls(np.arange(1))[0].as_py())])
    began, simulating, links, done, waves = time.monotonic(), 0.0, 0, 0, 0
    while frontier.task_count < WEB.pages:
        jobs = frontier.take(500)
        simulating -= time.monotonic()
        batch = WEB.results(jobs, done, with_rows=False)
        simulating += time.monotonic()
        frontier.note_fetched(batch.ids.tolist())
        frontier.finish(batch)
        links, done, waves = links + len(batch.found.targets), done + len(jobs), waves + 1
        if waves % 10 == 0 or frontier.task_count == WEB.pages:
            commit = Commit(state=CrawlState(settings=SETTINGS.storable()))
            commit.rows.update(frontier.take_history())
            frontier.unmark_stale(list(frontier.stale))
            snapshot = frontier.take_snapshot(is_ending=frontier.task_count == WEB.pages)
            store.commit(commit)
            if snapshot:
                snapshot_file.write(store.files, snapshot)
    seconds = time.monotonic() - began - simulating
    print(
        f"{frontier.task_count:,} URLs from {links:,} links: {links / seconds:,.0f} links/s,"
        f" {frontier.task_count / seconds:,.0f} new URLs/s; {_peak()}"
    )


def resume(out: Path) -> None:
    began = time.monotonic()
    _, frontier = _open(out)
    assert frontier.take(1)
    print(f"{frontier.task_count:,} URLs resumed in {time.monotonic() - began:.1f} s; {_peak()}")


def explain(out: Path) -> None:
    url = WEB.urls(np.array([WEB.pages // 2]))[0].as_py()
    seconds = timed([sys.executable, "-m", "pipeline", "why", str(out), url])
    print(f"`why` takes {seconds:.1f} s from start to exit")


def resume_without_snapshot(out: Path) -> None:
    (out / layout.SNAPSHOT).unlink()
    print("Without the snapshot: ", end="")
    resume(out)


if __name__ == "__main__":
    with scratch() as folder:
        # Each runs in a process of its own, for the peak.
        for phase in (fill, resume, explain, resume_without_snapshot):
            process = multiprocessing.get_context("spawn").Process(target=phase, args=[folder])
            process.start()
            process.join()
            assert not process.exitcode
