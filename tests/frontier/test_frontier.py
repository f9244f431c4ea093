"""The frontier's invariants on random sites, with responses in random order."""

import random
from collections import Counter, deque

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core import limits, urls
from pipeline.core.messages import Edge, Extracted, Found
from pipeline.core.settings import Settings
from pipeline.core.steering import Rule, Steering
from pipeline.core.tasks import Task, decode
from pipeline.frontier.frontier import Frontier, Retries
from pipeline.frontier.ids import as_ids
from pipeline.frontier.seen import ABSENT, Seen
from pipeline.frontier.states import TaskState


class SpillFile(bytearray):
    def put(self, data):
        self.extend(data)
        return len(self) - len(data)

    def get(self, offset, size):
        return bytes(self[offset : offset + size])


def random_site(rng):
    names = [f"http://h{rng.randrange(4)}.test/{n}" for n in range(rng.randint(2, 120))]
    site = {}
    for url in names:
        is_redirect = rng.random() < 0.15
        count = 1 if is_redirect else min(len(names), rng.randint(1, 4))
        site[url] = (Edge.HOP if is_redirect else Edge.LINK, rng.sample(names, count))
    return site


def shortest_depths(site, seed, most=None):
    depths, line = {seed: 0}, deque([seed])
    while line:
        kind, targets = site[url := line.popleft()]
        depth = depths[url] + (kind == Edge.LINK)
        for target in targets:
            if depth < depths.get(target, 1e9) and (most is None or depth <= most):
                depths[target] = depth
                line.append(target)
    return depths


class Simulation:
    """Plays the workers and the store. A crash forgets all that was not committed."""

    def __init__(self, site, rng, **settings):
        self.site, self.rng, self.now = site, rng, 0.0
        self.settings = Settings(**{"scope": "any"} | settings)
        self.tables = {"tasks": [], "events": []}
        self.committed, self.steering = Counter(), Steering()
        self.restart()

    def restart(self):
        self.frontier = Frontier(self.settings, SpillFile(), lambda: self.now, None, self.steering)
        self.out, self.finished = [], Counter()

        def read(table, columns):
            return [part.select(columns) for part in self.tables[table]]

        self.frontier.restore(read, Retries())
        self.frontier.seed([Task(next(iter(self.site)))])

    def commit(self):
        for table, parts in self.frontier.take_history().items():
            self.tables[table] += parts
        self.committed += self.finished
        self.finished = Counter()

    def finish(self, jobs):
        ids = as_ids(job.id for job in jobs)
        found = Found.of(self.site[job.url] for job in jobs)
        flags, groups = np.zeros(len(ids), np.bool_), np.zeros(len(ids), np.uint64)
        self.frontier.note_fetched(ids.tolist())
        self.frontier.finish(Extracted(ids, flags, groups, found, [], {}, [], []))
        self.finished.update(job.url for job in jobs)

    def run(self, crashes=0.0, meddle=lambda: None):
        rng = self.rng
        while self.out or not self.frontier.is_drained():
            self.now += 1
            meddle()
            self.out += (taken := self.frontier.take(rng.randint(0, 12)))
            assert not any(self.steering.denial(job.url) for job in taken)
            assert len({job.id for job in self.out}) == len(self.out)
            rng.shuffle(self.out)
            count, roll = rng.randint(1, 5), rng.random()
            jobs, self.out = self.out[:count], self.out[count:]
            if roll < 0.1:
                for job in jobs:
                    self.frontier.retry(job.id)
            elif roll < 0.2:
                self.frontier.give_back([job.id for job in jobs])
            elif jobs:
                self.finish(jobs)
            for state in TaskState:
                assert self.frontier.count(state) == len(self.frontier.pages_in(state))
            if rng.random() < 0.5:
                self.commit()
            if rng.random() < crashes:
                self.restart()
        self.commit()
        return self

    def paths(self):
        ids = as_ids(map(self.frontier.find, self.committed))
        return dict(
            zip(
                self.committed,
                zip(self.frontier.depths(ids), self.frontier.parents(ids), strict=True),
                strict=True,
            )
        )


@pytest.mark.parametrize("seed", range(40))
def test_each_page_once_at_its_least_depth_whatever_the_order_or_crashes(seed):
    rng = random.Random(seed)
    site, most = random_site(rng), rng.choice([None, 1, 3, 5])
    plain = Simulation(site, rng, max_depth=most).run()
    depths = shortest_depths(site, next(iter(site)), most)
    assert plain.committed == Counter(depths.keys())
    assert {url: depth for url, (depth, _) in plain.paths().items()} == depths
    broken = Simulation(site, rng, max_depth=most).run(crashes=0.1)
    assert broken.committed.keys() == plain.committed.keys()
    assert broken.paths() == plain.paths()
    # After a crash the cookies are gone, so only a redirect's target may be fetched again.
    again = {url for url, count in broken.committed.items() if count > 1}
    assert all(site[url][0] == Edge.HOP for url in again)


@pytest.mark.parametrize("seed", range(25))
def test_the_page_limit_is_exact(seed):
    rng = random.Random(seed)
    site, most = random_site(rng), rng.randint(1, 60)
    reachable = len(shortest_depths(site, next(iter(site))))
    crawl = Simulation(site, rng, max_pages=most).run(crashes=0.05)
    assert len(crawl.committed) == min(most, reachable)


@pytest.mark.parametrize("seed", range(60))
def test_control_at_random_moments_loses_no_page_and_keeps_the_limit(seed):
    rng = random.Random(seed)
    site, most = random_site(rng), rng.choice([None, 20])
    crawl = Simulation(site, rng, max_pages=most)

    def steer(steering):
        crawl.frontier.steer(steering)
        crawl.steering = steering

    def meddle():
        url, roll = rng.choice(list(site)), rng.random()
        if roll < 0.1:
            rules = tuple(
                Rule(rng.choice(["allow", "deny"]), f"/{rng.randrange(10)}") for _ in "abc"
            )
            start = rng.choice([None, crawl.frontier.task_count])
            steer(Steering(False, {}, start, {urls.host_of(url): "disabled"}, {}, rules))
        elif roll < 0.2 and not crawl.steering.denial(url):
            crawl.frontier.add(url, force=rng.random() < 0.5)
        elif roll < 0.22:
            crawl.frontier.purge_host(urls.host_of(url))
        crawl.commit()

    crawl.run(0.03, meddle)
    steer(Steering())
    frontier = crawl.run().frontier
    purged = frontier.urls(frontier.pages_in(TaskState.PURGED))
    for url in purged:
        crawl.frontier.add(url, force=False)
    crawl.run()
    known = frontier.urls(as_ids(range(frontier.task_count)))
    assert len(crawl.committed) == crawl.frontier.page_count == min(most or len(known), len(known))


def test_a_long_ring_of_tasks_at_one_depth_has_parents_that_end_at_the_seed():
    ring = [f"http://a.test/{n}" for n in range(600)]
    site = {url: (Edge.LEVEL, [ring[n - 1], ring[(n + 1) % 600]]) for n, url in enumerate(ring)}
    paths = Simulation(site, random.Random(1), max_depth=0).run(crashes=0.01).paths()
    assert {paths[url][0] for url in ring} == {0}
    assert nx.is_tree(nx.Graph((url, str(parent)) for url, (_, parent) in paths.items()))


def new_frontier(clock=lambda: 0.0, **settings):
    return Frontier(Settings(**settings), SpillFile(), clock)


@given(st.lists(st.integers(-2, 2), min_size=1, max_size=30))
def test_higher_priorities_go_first_and_equals_in_their_order(priorities):
    tasks = [Task(f"http://a.test/{n}", priority=p) for n, p in enumerate(priorities)]
    frontier = new_frontier(per_host=100)
    frontier.seed(tasks)
    expected = sorted(tasks, key=lambda task: -task.priority)
    assert [decode(job.encoded_task) for job in frontier.take(100)] == expected


def test_a_large_host_starves_no_other():
    frontier = new_frontier()
    frontier.seed([Task(f"http://big.test/{n}") for n in range(5000)])
    frontier.seed([Task("http://small.test/")])
    assert {urls.host_of(job.url) for job in frontier.take(20)} == {"big.test", "small.test"}


def test_each_retry_waits_twice_as_long():
    now, starts = [0.0], []
    frontier = new_frontier(lambda: now[0])
    frontier.seed([Task("http://a.test/")])
    while len(starts) < 4:
        for job in frontier.take(1):
            starts.append((now[0], job.attempt))
            frontier.retry(job.id)
        now[0] += 0.5
    assert starts == [(0, 0), (1, 1), (3, 2), (7, 3)]


@pytest.mark.parametrize(
    ("scope", "inside"),
    [("prefix", "ab"), ("site", "abc"), ("domain", "abcde"), ("any", "abcdef")],
)
def test_scopes(scope, inside):
    links = {
        "a": "http://www.shop.co.uk/docs/a",
        "b": "https://shop.co.uk/docs/b",
        "c": "http://shop.co.uk/docs-old/",
        "d": "http://blog.shop.co.uk/",
        "e": "http://shop.co.uk:8080/docs/",
        "f": "http://other.co.uk/docs/",
    }
    site = {"http://shop.co.uk/docs/start": (Edge.LINK, list(links.values()))}
    site |= dict.fromkeys(links.values(), (Edge.LINK, []))
    fetched = Simulation(site, random.Random(0), scope=scope).run().committed
    assert "".join(name for name, url in links.items() if url in fetched) == inside


def test_a_chain_of_redirects_is_bounded():
    site = {f"http://a.test/{n}": (Edge.HOP, [f"http://a.test/{n + 1}"]) for n in range(50)}
    assert len(Simulation(site, random.Random(0)).run().committed) == limits.REDIRECTS + 1


@pytest.mark.parametrize("seed", range(5))
def test_the_seen_set_agrees_with_a_dict(seed):
    rng, seen, plain = np.random.default_rng(seed), Seen(), {}
    for _ in range(12):
        keys = np.unique(rng.integers(0, 9000, 900, np.uint64) << np.uint64(rng.choice([0, 9])))
        found = seen.find(keys)
        assert found.tolist() == [plain.get(key, ABSENT) for key in keys.tolist()]
        fresh = keys[found == ABSENT]
        plain |= zip(fresh.tolist(), seen.add(fresh).tolist(), strict=True)
    assert list(plain.values()) == list(range(len(seen)))
