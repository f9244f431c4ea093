"""A frontier that resumes from a snapshot is the one that a whole replay gives."""

import random

import numpy as np
import pyarrow as pa
import pytest

from pipeline.core.messages import Edge
from pipeline.core.steering import Rule, Steering
from pipeline.frontier import snapshots
from pipeline.frontier.frontier import Frontier, Retries
from pipeline.frontier.states import TaskState
from tests.frontier.test_frontier import Simulation, SpillFile, random_site


class Kept:
    """Stands in for the file of a snapshot."""

    def __init__(self, snapshot, tables):
        self.coverage, self.loads = snapshot.coverage, 0
        self.spill_file = None
        self._snapshot, self._tables = snapshot, tables

    def load(self):
        self.loads += 1
        self.spill_file.put(self._snapshot.read_spilled(0, self._snapshot.spill_size))
        return {name: array.copy() for name, array in self._snapshot.arrays.items()}

    def later_tasks(self):
        return [pa.concat_tables(self._tables["tasks"]).slice(self.coverage.task_count)]


def content(frontier):
    ids = np.arange(frontier.task_count, dtype=np.uint32)
    return (
        [(frontier.state_of(n), frontier.path_to(n)) for n in ids.tolist()],
        [frontier.count(state) for state in TaskState],
        frontier.depths(ids).tolist(),
        frontier.targets_of(ids).tolist(),
        frontier.redirects(),
        frontier.page_count,
    )


class WithSnapshots(Simulation):
    """Goes on from its last snapshot after a crash, and compares that with a whole replay."""

    kept = None
    loads = 0

    def commit(self):
        super().commit()
        if self.rng.random() < 0.3 and (snapshot := self.frontier.take_snapshot(is_ending=True)):
            self.kept = Kept(snapshot, self.tables)

    def restart(self):
        super().restart()
        if self.kept:
            replayed, self.kept.spill_file = self.frontier, SpillFile()
            self.frontier = Frontier(
                self.settings, self.kept.spill_file, lambda: self.now, None, self.steering
            )
            self.kept.loads = 0
            self.frontier.restore(self.read, Retries(), self.kept)
            self.loads += self.kept.loads
            assert content(self.frontier) == content(replayed)

    def read(self, table, columns):
        return [part.select(columns) for part in self.tables[table]]


@pytest.fixture(autouse=True)
def of_any_size(monkeypatch):
    monkeypatch.setattr(snapshots, "_MIN_ROWS", 1)


@pytest.mark.parametrize(
    "settings", [{}, {"max_depth": 3}, {"scope": "site"}, {"exclude": ("7$",), "max_pages": 40}]
)
def test_a_snapshot_and_its_tail_give_what_a_whole_replay_gives(settings):
    loads = 0
    for seed in range(200):
        rng = random.Random(seed)
        loads += WithSnapshots(random_site(rng), rng, **settings).run(crashes=0.15).loads
        if loads >= 20:
            break
    assert loads >= 20


@pytest.mark.parametrize("change", ["settings", "steering", "history"])
def test_a_snapshot_of_other_rules_or_another_history_is_not_used(change):
    rng = random.Random(5)
    crawl = WithSnapshots(random_site(rng), rng).run()
    crawl.restart()
    assert crawl.loads == 1
    if change == "settings":
        crawl.settings = type(crawl.settings)(scope="any", exclude=("1$",))
    elif change == "steering":
        crawl.steering = Steering(rules=(Rule("deny", "h1.test"),))
    else:
        crawl.tables["events"].insert(0, crawl.tables["events"][0])
    crawl.restart()
    assert crawl.loads == 1


def test_what_an_undone_allow_has_left_too_deep_stays_out():
    link = Edge.LINK
    site = {"http://a.test/": (link, ["http://b.test/"]), "http://b.test/": (link, [])}
    crawl = WithSnapshots(site, random.Random(0), scope="site", max_depth=0).run()
    for steering in (Steering(access={"b.test": "allowed"}), Steering()):
        crawl.frontier.steer(steering)
    snapshot = snapshots.take(crawl.frontier._admission, crawl.frontier._cycles)
    crawl.kept, crawl.settings = Kept(snapshot, crawl.tables), type(crawl.settings)(scope="site")
    crawl.restart()
    assert crawl.loads == 1 and crawl.frontier.is_drained()
