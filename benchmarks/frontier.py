"""A frontier of 10 million URLs on 100,000 hosts: admitting them, its memory, and a resume.

A million pages are finished, each with 40 links. Only the driver's work is timed: taking jobs,
taking in results, and committing the frontier's own tables.
"""

import multiprocessing
import resource
import time
from pathlib import Path

import numpy as np

from benchmarks.sites import scratch
from benchmarks.synthetic import Web
from pipeline.core.settings import Settings
from pipeline.core.tasks import Task
from pipeline.frontier.frontier import Frontier, Retries
from pipeline.store.disk import Disk
from pipeline.store.spill_file import DiskSpillFile
from pipeline.store.store import Commit, Store

WEB = Web(pages=10_000_000, hosts=100_000, children=10, others=30)


def _open(out: Path) -> tuple[Store, Frontier]:
    store = Store(Disk(out))
    store.begin()
    frontier = Frontier(Settings(scope="any"), DiskSpillFile(str(out)), time.monotonic)
    frontier.restore(store.read, Retries())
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
            commit = Commit()
            commit.rows.update(frontier.take_history())
            frontier.unmark_stale(list(frontier.stale))
            store.commit(commit)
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


if __name__ == "__main__":
    with scratch() as folder:
        for phase in (fill, resume):  # each in a process of its own, for the peak
            process = multiprocessing.get_context("spawn").Process(target=phase, args=[folder])
            process.start()
            process.join()
            assert not process.exitcode
