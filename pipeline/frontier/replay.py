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
from pipeline.frontier.task_table import Flag, State

_STATE_AFTER = {
    Event.DONE: State.DONE,
    Event.FAILED: State.FAILED,
    Event.SKIPPED: State.SKIPPED,
    Event.REFUSED: State.REFUSED,
    Event.REOPENED: State.UNPLACED,
    Event.PURGED: State.PURGED,
    Event.ADDED: State.UNPLACED,
}
_STATES = np.array([_STATE_AFTER.get(event, 255) for event in Event], np.uint8)
_STEP = 500_000  # tasks that are queued at once

#: Gives the parts of "tasks" or "events" in order, with the columns asked for.
Reader = Callable[[str, list[str]], Iterable[pa.Table]]


def replay(
    frontier: Frontier,
    read: Reader,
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
    catalog, ledger = frontier.catalog, frontier.ledger
    notes = _Notes(read)
    seeds, starts, added, own = notes.seeds, notes.starts, notes.added, notes.seeded_by_control
    catalog.added_hosts.update(urls.host_of(added[task]) for task in own)
    for task, url in starts.items():
        catalog.add_start(task, url, notes.section_lengths[task])
    for part in read("tasks", ["fingerprint", "task"]):
        for batch in part.to_batches(50_000):
            catalog.enter(batch["task"], batch["fingerprint"].to_numpy())
    catalog.exempt(as_ids(starts))
    verdicts = ledger.state[: len(ledger)].copy()
    for part in read("events", ["task", "event", "edges"]):
        for batch in part.to_batches():
            _apply(frontier, batch)
    done = ledger.in_state(State.DONE)
    last_of_origin = np.zeros(len(catalog.queues.all), np.uint32)
    last_of_origin[ledger.origin[done]] = done
    frontier.note_answered(last_of_origin[np.unique(ledger.origin[done])])
    if given_up is not None:
        numbers = [catalog.queues.number(origin) for origin in given_up]
        failed = ledger.in_state(State.FAILED)
        failed = failed[np.isin(ledger.origin[failed], numbers) | retry_failed]
        again = np.append(failed, ledger.in_state(State.REFUSED))
        again = np.append(again, done) if refetch else again
        ledger.move(again, verdicts[again])
    del verdicts, done
    paths.rebuild(ledger, as_ids(seeds))
    for at in range(0, len(ledger), _STEP):
        catalog.place(np.arange(at, min(at + _STEP, len(ledger)), dtype=np.uint32))
        catalog.stale.clear()
    frontier.counted = int(np.count_nonzero(ledger.flags & Flag.COUNTED))
    for task in added:
        if ledger.state[task] == State.WAITING:
            catalog.urgent.add(task)
            frontier.hurry(task)
    catalog.seed_sitemaps([url for task, url in starts.items() if task not in catalog.sections])
    typed = (url for task, url in seeds.items() if task in starts and task not in own)
    return [url for url in typed if url != NO_URL]


class _Notes:
    """The events that say where a crawl starts. The first three hold a URL for each task."""

    def __init__(self, read: Reader) -> None:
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
    ledger = frontier.ledger
    ids: Ids = events["task"].to_numpy()
    states = _STATES[events["event"].to_numpy()]
    counts = np.diff(events["edges"].offsets.to_numpy()).astype(np.uint32)
    edges = events["edges"].flatten().to_numpy()
    ledger.add_edges(ids[counts > 0], counts[counts > 0], edges)
    hop = paths.is_kind(edges, Edge.HOP)
    sources = np.repeat(ids, counts)[hop].tolist()
    for source, target in zip(sources, paths.targets(edges[hop]), strict=True):
        frontier.cycles.restore(source, target)
    with_row = ids[
        np.isin(states, (State.DONE, State.FAILED, State.SKIPPED)) & ~ledger.has(ids, Flag.INTERNAL)
    ]
    ledger.flags[with_row] |= Flag.HAS_ROW | Flag.COUNTED
    ids, states = ids[states != 255][::-1], states[states != 255][::-1]
    ids, latest = np.unique(ids, return_index=True)
    ledger.move(ids, states[latest])
