"""Rebuild a frontier from its history, under the settings of this run."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from pipeline.core import urls
from pipeline.core.events import Event
from pipeline.core.messages import Edge, Ids
from pipeline.core.tasks import NO_URL
from pipeline.frontier import paths
from pipeline.frontier.frontier import Frontier, as_ids
from pipeline.frontier.task_table import Flag, TaskState

_STATE_AFTER = {
    Event.DONE: TaskState.DONE,
    Event.FAILED: TaskState.FAILED,
    Event.SKIPPED: TaskState.SKIPPED,
    Event.REFUSED: TaskState.REFUSED,
    Event.REOPENED: TaskState.UNPLACED,
    Event.PURGED: TaskState.PURGED,
    Event.ADDED: TaskState.UNPLACED,
}
_STATES = np.array([_STATE_AFTER.get(event, 255) for event in Event], np.uint8)
_STEP = 500_000  # tasks that are queued at once

#: Gives the parts of "tasks" or "events" in order, with the columns asked for.
ReadParts = Callable[[str, list[str]], Iterable[pa.Table]]


def replay(
    frontier: Frontier,
    read: ReadParts,
    given_up: Iterable[str] | None = None,
    *,
    retry_failed: bool = False,
    refetch: bool = False,
) -> list[str]:
    """Fill an empty frontier, and return its seeds, but for those that control has added.

    With `given_up`, prepare to crawl: what failed on those origins, and what robots.txt or an
    address refused, gets another chance. With `retry_failed`, so does all that failed, and with
    `refetch` every task.
    """
    admission, task_table = frontier.admission, frontier.task_table
    notes = _Notes(read)
    seeds, starts, added, own = notes.seeds, notes.starts, notes.added, notes.seeded_by_control
    admission.added_hosts.update(urls.host_of(added[task]) for task in own)
    for task, url in starts.items():
        admission.add_start(task, url, notes.section_lengths[task])
    for part in read("tasks", ["fingerprint", "task"]):
        for batch in part.to_batches(50_000):
            admission.enter(batch["task"], batch["fingerprint"].to_numpy())
    admission.exempt(as_ids(starts))
    verdicts = task_table.state[: len(task_table)].copy()
    for part in read("events", ["task", "event", "edges"]):
        for batch in part.to_batches():
            _apply(frontier, batch)
    done = task_table.in_state(TaskState.DONE)
    last_of_origin = np.zeros(len(admission.queues.all), np.uint32)
    last_of_origin[task_table.origin[done]] = done
    frontier.note_answered(last_of_origin[np.unique(task_table.origin[done])])
    if given_up is not None:
        numbers = [admission.queues.number(origin) for origin in given_up]
        failed = task_table.in_state(TaskState.FAILED)
        failed = failed[np.isin(task_table.origin[failed], numbers) | retry_failed]
        again = np.append(failed, task_table.in_state(TaskState.REFUSED))
        again = np.append(again, done) if refetch else again
        task_table.move(again, verdicts[again])
    del verdicts, done
    paths.rebuild(task_table, as_ids(seeds))
    for at in range(0, len(task_table), _STEP):
        admission.place(np.arange(at, min(at + _STEP, len(task_table)), dtype=np.uint32))
        admission.stale.clear()
    frontier.counted = int(np.count_nonzero(task_table.flags & Flag.COUNTED))
    for task in added:
        if task_table.state[task] == TaskState.WAITING:
            admission.urgent.add(task)
            frontier.move_to_front(task)
    admission.seed_sitemaps([url for task, url in starts.items() if task not in admission.sections])
    typed = (url for task, url in seeds.items() if task in starts and task not in own)
    return [url for url in typed if url != NO_URL]


class _Notes:
    """The events that say where a crawl starts. The first three hold a URL for each task."""

    def __init__(self, read: ReadParts) -> None:
        self.seeds: dict[int, str] = {}
        self.starts: dict[int, str] = {}
        self.added: dict[int, str] = {}
        self.section_lengths: dict[int, int] = {}  # of each start
        self.seeded_by_control: set[int] = set()
        kinds = {Event.SEED: self.seeds, Event.LANDING: self.starts, Event.ADDED: self.added}
        for part in read("events", ["task", "event", "note", "value"]):
            for row in part.filter(np.isin(part["event"].to_numpy(), list(kinds))).to_pylist():
                kinds[row["event"]][row["task"]] = row["note"]
                if row["event"] == Event.LANDING:
                    self.section_lengths[row["task"]] = row["value"]
                elif row["value"]:
                    self.seeded_by_control.add(row["task"])


def _apply(frontier: Frontier, events: pa.RecordBatch) -> None:
    task_table = frontier.task_table
    ids: Ids = events["task"].to_numpy()
    states = _STATES[events["event"].to_numpy()]
    counts = np.diff(events["edges"].offsets.to_numpy()).astype(np.uint32)
    edges = events["edges"].flatten().to_numpy()
    task_table.add_edges(ids[counts > 0], counts[counts > 0], edges)
    hop = paths.is_kind(edges, Edge.HOP)
    sources = np.repeat(ids, counts)[hop].tolist()
    for source, target in zip(sources, paths.targets(edges[hop]), strict=True):
        frontier.cycles.restore(source, target)
    with_row = ids[
        np.isin(states, (TaskState.DONE, TaskState.FAILED, TaskState.SKIPPED))
        & ~task_table.has(ids, Flag.INTERNAL)
    ]
    task_table.flags[with_row] |= Flag.HAS_ROW | Flag.COUNTED
    ids, states = ids[states != 255][::-1], states[states != 255][::-1]
    ids, latest = np.unique(ids, return_index=True)
    task_table.move(ids, states[latest])
