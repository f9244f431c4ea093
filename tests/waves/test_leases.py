"""The driver's side of fencing: one worker at a time has a site, and a move keeps the pacing."""

import random
import time
from collections import defaultdict

import pytest

from pipeline.core import limits, urls
from pipeline.core.logins import SetCookie
from pipeline.core.messages import FetchReport, Job
from pipeline.core.rules import Orders, Pace, Rules
from pipeline.core.settings import Settings
from pipeline.waves.leases import Leases
from pipeline.waves.worker_pool import WorkerSession

FIRST, SECOND = WorkerSession("first"), WorkerSession("second")


@pytest.fixture
def leases():
    rules = Rules(Settings(), frozenset(), Orders(Pace(0.5, 2, None, {})))
    return Leases(rules, [], {}, lambda origin: None)


def job(host):
    return Job(0, f"http://{host}/", f"http://{host}/")


@pytest.mark.parametrize("seed", range(10))
def test_no_two_workers_ever_hold_jobs_of_one_site(leases, seed):
    rng = random.Random(seed)
    hosts = [f"{name}.site{n}.test" for n in range(6) for name in ("www", "shop")]
    sessions, held = [WorkerSession("0")], defaultdict(list)
    for step in range(400):
        feeds, _ = leases.assign([job(rng.choice(hosts)) for _ in range(3)], sessions)
        for session, feed in feeds.items():
            held[session] += feed.jobs
        sites = [{urls.site_of(urls.host_of(each.url)) for each in jobs} for jobs in held.values()]
        assert sum(map(len, sites)) == len(set().union(*sites))
        session, roll = rng.choice(sessions), rng.random()
        if roll < 0.05:
            sessions.append(WorkerSession(str(step)))
        elif roll < 0.2:
            leases.move_away(rng.choice(hosts), session, sessions)
        elif roll < 0.7:
            leases.came_back(held.pop(session, []))
            if roll < 0.23 and len(sessions) > 1:
                sessions.remove(session)
                leases.end(session)


def test_a_site_takes_its_gap_and_cookies_to_its_next_worker(leases):
    feeds, _ = leases.assign([job("a.test")], [FIRST, SECOND])
    assert feeds[FIRST].pauses == {}
    leases.learn(FetchReport(gaps={"a.test": 3.0}, cookies={"a.test": ["the jar"]}))
    leases.came_back(feeds[FIRST].jobs)
    leases.end(FIRST)
    feeds, _ = leases.assign([job("a.test")], [SECOND])
    assert (feeds[SECOND].pauses, feeds[SECOND].cookies) == (
        {"a.test": 3.0},
        {"a.test": ["the jar"]},
    )


def test_a_site_leaves_a_worker_that_cannot_reach_it_only_once_its_jobs_are_back(leases):
    sessions = [FIRST, SECOND]
    feeds, _ = leases.assign([job("a.test")], sessions)
    assert leases.move_away("a.test", FIRST, sessions)
    assert leases.assign([job("a.test")], sessions) == ({}, [job("a.test")])
    leases.came_back(feeds[FIRST].jobs)
    assert list(leases.assign([job("a.test")], sessions)[0]) == [SECOND]


def test_a_site_that_is_long_idle_is_forgotten_and_then_introduced_anew(leases, monkeypatch):
    now = [time.monotonic()]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    idle, busy, paused = job("idle.test"), job("busy.test"), job("paused.test")
    leases.assign([idle, busy, busy, paused], [FIRST])
    leases.add_cookies([SetCookie("http://idle.test/", "a=1")])
    leases.came_back([idle, busy, paused])
    leases.pause("paused.test", 3600)
    assert leases.end_idle() == {}
    now[0] += limits.IDLE_SECONDS + 1
    [feed] = leases.end_idle().values()
    assert feed.idle_hosts == feed.idle_sites == ["idle.test"]
    assert (leases.holder_of("idle.test"), leases.site_counts[FIRST]) == (None, 2)
    feeds, _ = leases.assign([idle], [FIRST])
    assert [cookie.name for cookie in feeds[FIRST].cookies["idle.test"]] == ["a"]
