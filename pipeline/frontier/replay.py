"""Rebuild a frontier from its history, under the settings of this run.

Only what happened is stored, and never a verdict of a rule. That is why a wider scope or a higher
limit extends a crawl. A snapshot spares the replay of the tasks and edges that it covers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from pipeline.core import urls
from pipeline.core.edges import kinds_of, targets_of
from pipeline.core.events import Event
from pipeline.core.messages import Edge, Ids
from pipeline.core.snapshots import Coverage, StoredSnapshot
from pipeline.core.tasks import NO_URL
from pipeline.frontier import paths, snapshots
from pipeline.frontier.admission import Admission
from pipeline.frontier.cycles import Cycles
from pipeline.frontier.history import History
from pipeline.frontier.ids import as_ids
from pipeline.frontier.scheduler import Scheduler
from pipeline.frontier.states import ENDED, TaskState
from pipeline.frontier.task_table import Flag, TaskTable
from pipeline.frontier.traps import TRAP_EVENTS

_STATE_AFTER = {
    Event.DONE: TaskState.DONE,
    Event.FAILED: TaskState.FAILED,
    Event.SKIPPED: TaskState.SKIPPED,
    Event.REFUSED: TaskState.REFUSED,
    Event.REOPENED: TaskState.UNPLACED,
    Event.PURGED: TaskState.PURGED,
    Event.ADDED: TaskState.UNPLACED,
    Event.RESTORED: TaskState.UNPLACED,
}
_NO_CHANGE = 255
_STATE_BY_EVENT = np.array([_STATE_AFTER.get(event, _NO_CHANGE) for event in Event], np.uint8)
#: So many tasks are entered at once, and so many are queued at once.
_ENTERING_STEP = 50_000
_QUEUEING_STEP = 2_500_000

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
    snapshot: StoredSnapshot | None,
    places_all: bool,
) -> Restored:
    """Fill the empty parts of a frontier. Unless it `places_all`, it places only the suspects."""
    table = admission.table
    events = _Events(read, admission.history)
    admission.added_hosts.update(urls.host_of(events.added[n]) for n in events.seeded_by_control)
    for task_id, url in events.starts.items():
        admission.note_start(task_id, url, events.section_lengths[task_id])
    if snapshot and events.fit(snapshot.coverage, admission.rules_digest()):
        snapshots.restore(admission, cycles, snapshot.coverage, snapshot.load())
        _restore_graph(admission, cycles, read, events, snapshot)
    else:
        _restore_graph(admission, cycles, read, events, None)
    _restore_states(table, events)
    restored = np.setdiff1d(events.task_ids[events.codes == Event.RESTORED], as_ids(events.added))
    admission.judge_again(restored[table.state[restored] == TaskState.UNPLACED])
    last_answered = _last_done(admission)
    if retries:
        admission.judge_again(_to_retry(admission, retries))
    admission.exempt(as_ids(events.starts))

    admission.traps.restore(events.of_traps)
    unplaced = table.in_state(TaskState.UNPLACED) if places_all else np.flatnonzero(table.family)
    for first in range(0, len(unplaced), _QUEUEING_STEP):
        admission.place(unplaced[first : first + _QUEUEING_STEP].astype(np.uint32))
    admission.stale.clear()
    scheduler.page_count = int(np.count_nonzero(table.flags & Flag.COUNTED))
    for task_id in events.added:
        if table.state[task_id] == TaskState.WAITING:
            admission.urgent.add(task_id)
            scheduler.move_to_front(task_id)
    whole_starts = [url for n, url in events.starts.items() if n not in admission.sections]
    admission.seed_sitemaps(whole_starts)
    return Restored(events.typed_seed_urls(), last_answered)


def _restore_graph(
    admission: Admission,
    cycles: Cycles,
    read: ReadParts,
    events: _Events,
    snapshot: StoredSnapshot | None,
) -> None:
    """Enter the tasks and edges that come after a snapshot, or all, and find the paths."""
    table = admission.table
    tasks = snapshot.later_tasks() if snapshot else read("tasks", ["fingerprint", "task"])
    _enter_tasks(admission, tasks)
    covered = snapshot.coverage.event_count if snapshot else 0
    for part in read("events", ["task", "edges"]) if covered < len(events.task_ids) else ():
        for batch in part.slice(min(covered, len(part))).to_batches():
            _add_edges(table, cycles, batch, has_paths=snapshot is not None)
        covered = max(0, covered - len(part))
    paths.rebuild(table, as_ids(events.seeds))


class _Events:
    """All that the events say, but for their edges. The first three hold a URL for each task id."""

    def __init__(self, read: ReadParts, history: History) -> None:
        self.seeds: dict[int, str] = {}
        self.starts: dict[int, str] = {}  # the seeds that are pages, and where their redirects lead
        self.added: dict[int, str] = {}  # by control
        self.section_lengths: dict[int, int] = {}
        self.seeded_by_control: set[int] = set()
        self.of_traps: list[pa.Table] = []
        by_event = {Event.SEED: self.seeds, Event.LANDING: self.starts, Event.ADDED: self.added}
        task_ids, codes = [np.zeros(0, np.uint32)], [np.zeros(0, np.uint8)]
        for part in read("events", ["task", "event", "note", "value"]):
            history.count_stored(part)
            task_ids.append(part["task"].to_numpy())
            codes.append(part["event"].to_numpy())
            if (is_of_trap := np.isin(codes[-1], TRAP_EVENTS)).any():
                self.of_traps.append(part.filter(is_of_trap))
            is_of_start = np.isin(codes[-1], list(by_event))
            for row in part.filter(is_of_start).to_pylist() if is_of_start.any() else ():
                by_event[row["event"]][row["task"]] = row["note"]
                if row["event"] == Event.LANDING:
                    self.section_lengths[row["task"]] = row["value"]
                elif row["value"]:
                    self.seeded_by_control.add(row["task"])
        self.task_ids: Ids = np.concatenate(task_ids)
        self.codes = np.concatenate(codes)

    def fit(self, coverage: Coverage, rules_digest: str) -> bool:
        """Say whether a snapshot was made under these rules, from the first of these events."""
        digest = xxh3_64_intdigest(self.task_ids[: coverage.event_count].data)
        return (rules_digest, digest) == (coverage.rules_digest, coverage.events_digest)

    def typed_seed_urls(self) -> list[str]:
        return [
            url
            for task_id, url in self.seeds.items()
            if task_id in self.starts and task_id not in self.seeded_by_control and url != NO_URL
        ]


def _enter_tasks(admission: Admission, parts: Iterable[pa.Table]) -> None:
    for part in parts:
        for batch in part.to_batches(_ENTERING_STEP):
            if len(batch):
                admission.enter(batch["task"], batch["fingerprint"].to_numpy())


def _last_done(admission: Admission) -> Ids:
    """Return the last task of each origin that is done."""
    table = admission.table
    done = table.in_state(TaskState.DONE)
    last_of_origin = np.zeros(len(admission.queues.all), np.uint32)
    last_of_origin[table.origin[done]] = done
    return last_of_origin[np.unique(table.origin[done])]


def _to_retry(admission: Admission, retries: Retries) -> Ids:
    table = admission.table
    failed = table.in_state(TaskState.FAILED)
    if not retries.all_failed:
        origins = admission.queues.numbers(list(retries.origins))
        failed = failed[np.isin(table.origin[failed], origins)]
    done = table.in_state(TaskState.DONE) if retries.all_done else failed[:0]
    return np.concatenate([failed, table.in_state(TaskState.REFUSED), done])


def _add_edges(table: TaskTable, cycles: Cycles, events: pa.RecordBatch, has_paths: bool) -> None:
    """Add the edges of some events. If the table `has_paths` already, they are kept right."""
    ids: Ids = events["task"].to_numpy()
    counts = np.diff(events["edges"].offsets.to_numpy()).astype(np.uint32)
    edges = events["edges"].flatten().to_numpy()
    table.add_edges(ids[counts > 0], counts[counts > 0], edges)
    if has_paths:
        paths.extend(table, ids, counts, edges)
    is_hop = kinds_of(edges) == Edge.HOP
    sources = np.repeat(ids, counts)[is_hop].tolist()
    for source, target in zip(sources, targets_of(edges[is_hop]).tolist(), strict=True):
        cycles.restore(source, target)


def _restore_states(table: TaskTable, events: _Events) -> None:
    ids, states = events.task_ids, _STATE_BY_EVENT[events.codes]
    with_row = ids[np.isin(states, ENDED) & ~table.has(ids, Flag.INTERNAL)]
    table.flags[with_row] |= Flag.HAS_ROW | Flag.COUNTED
    newest_first = np.flatnonzero(states != _NO_CHANGE)[::-1]
    distinct, newest = np.unique(ids[newest_first], return_index=True)
    table.restore_states(distinct, states[newest_first][newest])
