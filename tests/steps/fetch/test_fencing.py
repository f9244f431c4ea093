"""A worker that does not hear from the driver stops before its sites are leased to another.

The loop's thread is real. Its clock is fake, and it turns only when a test says so.
"""

import queue
from types import SimpleNamespace

import pytest
from distributed import Status

from pipeline.core.messages import Feed, Job
from pipeline.core.rules import HostRule, Orders, Pace, Rules, WorkerSetup
from pipeline.core.secrets import Secrets
from pipeline.core.settings import Settings
from pipeline.steps import resident
from pipeline.steps.fetch.loop import MAX_POLL, FetchLoop
from pipeline.steps.heartbeat import EXPIRY, FENCE, PATIENCE, SILENCE, ExpiredError, Heartbeat


def rules_with_gap(seconds):
    hosts = {"a.test": HostRule(robots=False)}
    return Rules(Settings(), frozenset(), Orders(Pace(seconds, 1000, None, hosts)), hosts)


class Worker:
    """Runs a fetch loop, and is its transport. Requests start a second apart, and never end."""

    capacity = 1000

    def __init__(self):
        self.now = 0.0
        self.has_left = False
        self.started_at = []
        self.closed_at = None
        self.heartbeat = Heartbeat(lambda: self.has_left, lambda: self.now)
        self._go, self._stopped = queue.SimpleQueue(), queue.SimpleQueue()
        self.loop = FetchLoop(rules_with_gap(1), Secrets(), self.heartbeat, self)
        self._wait = self._stopped.get()

    def feed(self, count):
        """Do what a Dask task from the driver does."""
        self.heartbeat.renew()
        urls = [f"http://a.test/{n}" for n in range(count)]
        self.loop.exchange(Feed([Job(n, url, url) for n, url in enumerate(urls)]), patience=0)

    def turn(self, after=0.0):
        """Let some seconds pass in the poll, and wait until the loop polls again or closes."""
        self.now += after
        self._go.put(None)
        self._wait = self._stopped.get()

    def run_until(self, moment):
        """Let each poll last as long as the loop asks, as on a quiet network."""
        while self.closed_at is None and self.now < moment:
            self.turn(after=self._wait)

    def start(self, transfer):
        self.started_at.append(self.now)

    def poll(self, seconds):
        self._stopped.put(seconds)
        self._go.get()
        return []

    def received(self, min_bytes):
        return {}

    def wake(self):
        pass

    def close(self):
        self.closed_at = self.now
        self._stopped.put(None)


@pytest.fixture
def worker():
    worker = Worker()
    yield worker
    if worker.closed_at is None:
        worker.heartbeat.end()
        worker.turn()


def test_the_limits_leave_room_for_each_other():
    assert 2 * PATIENCE < FENCE < EXPIRY
    assert EXPIRY + MAX_POLL < SILENCE
    assert EXPIRY + FENCE <= SILENCE


def test_a_worker_that_hears_from_the_driver_goes_on(worker):
    worker.feed(100)
    while worker.now < 2 * SILENCE:
        worker.run_until(worker.now + PATIENCE)
        worker.feed(0)
    assert worker.started_at[-1] >= 2 * SILENCE
    assert worker.closed_at is None


def test_a_fenced_worker_starts_nothing_until_it_hears_from_the_driver(worker):
    worker.feed(100)
    worker.run_until(EXPIRY - 1)
    assert worker.started_at[-1] == FENCE
    worker.feed(0)
    worker.turn()
    assert worker.started_at[-1] == EXPIRY - 1


def test_a_silent_worker_has_cut_its_requests_before_the_driver_gives_its_host_away(worker):
    worker.feed(100)
    worker.run_until(2 * SILENCE)
    assert EXPIRY < worker.closed_at < SILENCE
    with pytest.raises(ExpiredError):
        worker.feed(1)


def test_a_worker_that_was_suspended_starts_nothing_when_it_wakes(worker):
    worker.feed(100)
    worker.turn(after=SILENCE)
    assert (worker.started_at, worker.closed_at) == ([], SILENCE)


@pytest.mark.parametrize("has_left", [True, False], ids=["left its cluster", "dismissed"])
def test_a_worker_whose_session_is_over_stops_at_once(worker, has_left):
    worker.feed(100)
    if has_left:
        worker.has_left = True
    else:
        worker.heartbeat.end()
    worker.turn()
    assert (worker.started_at, worker.closed_at) == ([], 0)
    with pytest.raises(ExpiredError):
        worker.heartbeat.renew()


@pytest.fixture
def session(monkeypatch):
    """Begins the session "one" in this process. No job is fed, so nothing is fetched."""
    state = SimpleNamespace(now=0.0, status=Status.running)
    monkeypatch.setattr(resident, "get_worker", lambda: state)
    monkeypatch.setattr(resident, "secede", lambda: None)
    monkeypatch.setattr(resident, "PATIENCE", 0)
    monkeypatch.setattr(resident, "Heartbeat", lambda left: Heartbeat(left, lambda: state.now))
    resident.greet("one", WorkerSetup(rules_with_gap(0)))
    yield state
    resident.dismiss("one")


def test_each_call_renews_a_session_until_one_comes_too_late(session):
    for number in (1, 2, 3):
        session.now += EXPIRY - 1
        assert resident.fetch("one", Feed()).number == number
    session.now += EXPIRY + 1
    for _ in range(2):  # the refused call has not renewed it
        with pytest.raises(ExpiredError):
            resident.fetch("one", Feed())


def test_an_unknown_or_dismissed_session_is_refused(session):
    resident.dismiss("one")
    for name in ("one", "never begun"):
        with pytest.raises(ExpiredError):
            resident.fetch(name, Feed())


def test_a_worker_that_is_closing_refuses_its_session(session):
    session.status = Status.closing
    with pytest.raises(ExpiredError):
        resident.fetch("one", Feed())
