"""Rebuild a frontier from its history, under the settings of this run.

Only what happened is stored, and never a verdict of a rule. That is why a wider scope or a higher
limit extends a crawl.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pipeline.core import urls
from pipeline.core.edges import kinds_of, targets_of
from pipeline.core.events import Event
from pipeline.core.messages import Edge, Ids
from pipeline.core.tasks import NO_URL
from pipeline.frontier import paths
from pipeline.frontier.admission import Admission
from pipeline.frontier.cycles import Cycles
from pipeline.frontier.ids import as_ids
from pipeline.frontier.scheduler import Scheduler
from pipeline.frontier.states import ENDED, TaskState
from pipeline.frontier.task_table import Flag, TaskTable

_STATE_AFTER = {
    Event.DONE: TaskState.DONE,
    Event.FAILED: TaskState.FAILED,
    Event.SKIPPED: TaskState.SKIPPED,
    Event.REFUSED: TaskState.REFUSED,
    Event.REOPENED: TaskState.UNPLACED,
    Event.PURGED: TaskState.PURGED,
    Event.ADDED: TaskState.UNPLACED,
}
_NO_CHANGE = 255
_STATE_BY_EVENT = np.array([_STATE_AFTER.get(event, _NO_CHANGE) for event in Event], np.uint8)
#: So many tasks are entered at once, and so many are queued at once.
_ENTERING_STEP = 50_000
_QUEUEING_STEP = 500_000

#: Gives the parts of "tasks" or "events" in order, with the columns asked for.
ReadParts = Callable[[str, list[str]], Iterable[pa.Table]]


@dataclass(frozen=True)
class Retries:
    """Which ended tasks a run tries again. It always tries those that were refused."""

    origins: Sequence[str] = ()  # the failed tasks of these
    all_failed: bool = False
    all_done: bool = False


@dataclass(frozen=True)
class Restored:
    """What a replay has learnt beside the tasks themselves."""

    seed_urls: list[str]  # but for those that control has added
    last_answered: Ids  # the last task of each origin that has ended well


def replay(
    admission: Admission,
    scheduler: Scheduler,
    cycles: Cycles,
    read: ReadParts,
    retries: Retries | None,
) -> Restored:
    """Fill the empty parts of a frontier."""
    table = admission.table
    starts = _Starts(read)
    admission.added_hosts.update(urls.host_of(starts.added[n]) for n in starts.seeded_by_control)
    for task_id, url in starts.all.items():
        admission.note_start(task_id, url, starts.section_lengths[task_id])
    last_answered = _restore_tasks(admission, cycles, read, as_ids(starts.all), retries)

    admission.traps.restore(read)
    paths.rebuild(table, as_ids(starts.seeds))
    for first in range(0, len(table), _QUEUEING_STEP):
        admission.place(np.arange(first, min(first + _QUEUEING_STEP, len(table)), dtype=np.uint32))
        admission.stale.clear()
    scheduler.page_count = int(np.count_nonzero(table.flags & Flag.COUNTED))
    for task_id in starts.added:
        if table.state[task_id] == TaskState.WAITING:
            admission.urgent.add(task_id)
            scheduler.move_to_front(task_id)
    admission.seed_sitemaps([url for n, url in starts.all.items() if n not in admission.sections])
    return Restored(starts.typed_seed_urls(), last_answered)


class _Starts:
    """The events that say where a crawl starts. The first three hold a URL for each task id."""

    def __init__(self, read: ReadParts) -> None:
        self.seeds: dict[int, str] = {}
        self.all: dict[int, str] = {}  # the seeds that are pages, and where their redirects lead
        self.added: dict[int, str] = {}  # by control
        self.section_lengths: dict[int, int] = {}
        self.seeded_by_control: set[int] = set()
        by_event = {Event.SEED: self.seeds, Event.LANDING: self.all, Event.ADDED: self.added}
        for part in read("events", ["task", "event", "note", "value"]):
            for row in part.filter(np.isin(part["event"].to_numpy(), list(by_event))).to_pylist():
                by_event[row["event"]][row["task"]] = row["note"]
                if row["event"] == Event.LANDING:
                    self.section_lengths[row["task"]] = row["value"]
                elif row["value"]:
                    self.seeded_by_control.add(row["task"])

    def typed_seed_urls(self) -> list[str]:
        return [
            url
            for task_id, url in self.seeds.items()
            if task_id in self.all and task_id not in self.seeded_by_control and url != NO_URL
        ]


def _restore_tasks(
    admission: Admission, cycles: Cycles, read: ReadParts, starts: Ids, retries: Retries | None
) -> Ids:
    """Enter all tasks with their states and edges, and return the last done one of each origin."""
    table = admission.table
    for part in read("tasks", ["fingerprint", "task"]):
        for batch in part.to_batches(_ENTERING_STEP):
            admission.enter(batch["task"], batch["fingerprint"].to_numpy())
    admission.exempt(starts)
    url_verdicts = table.state[: len(table)].copy()
    for part in read("events", ["task", "event", "edges"]):
        for batch in part.to_batches():
            _apply(table, cycles, batch)

    done = table.in_state(TaskState.DONE)
    last_of_origin = np.zeros(len(admission.queues.all), np.uint32)
    last_of_origin[table.origin[done]] = done
    if retries:
        failed = table.in_state(TaskState.FAILED)
        if not retries.all_failed:
            origins = admission.queues.numbers(list(retries.origins))
            failed = failed[np.isin(table.origin[failed], origins)]
        again = np.append(failed, table.in_state(TaskState.REFUSED))
        if retries.all_done:
            again = np.append(again, done)
        table.restore_states(again, url_verdicts[again])
    return last_of_origin[np.unique(table.origin[done])]


def _apply(table: TaskTable, cycles: Cycles, events: pa.RecordBatch) -> None:
    ids: Ids = events["task"].to_numpy()
    counts = np.diff(events["edges"].offsets.to_numpy()).astype(np.uint32)
    edges = events["edges"].flatten().to_numpy()
    table.add_edges(ids[counts > 0], counts[counts > 0], edges)
    is_hop = kinds_of(edges) == Edge.HOP
    sources = np.repeat(ids, counts)[is_hop].tolist()
    for source, target in zip(sources, targets_of(edges[is_hop]).tolist(), strict=True):
        cycles.restore(source, target)

    states = _STATE_BY_EVENT[events["event"].to_numpy()]
    with_row = ids[np.isin(states, ENDED) & ~table.has(ids, Flag.INTERNAL)]
    table.flags[with_row] |= Flag.HAS_ROW | Flag.COUNTED
    newest_first = np.flatnonzero(states != _NO_CHANGE)[::-1]
    distinct, newest = np.unique(ids[newest_first], return_index=True)
    table.restore_states(distinct, states[newest_first][newest])
