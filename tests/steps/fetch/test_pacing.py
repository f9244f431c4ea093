"""How Retry-After is read, and that the schedule keeps each host's pace."""

import random
from itertools import pairwise

import pytest

from pipeline.core import urls
from pipeline.core.rules import Orders, Pace, Rules
from pipeline.core.settings import Settings
from pipeline.steps.fetch.pacing import retry_after
from pipeline.steps.fetch.schedule import Schedule
from pipeline.steps.fetch.transport import Transfer

NOW = 784111777.0  # Sun, 06 Nov 1994 08:49:37 GMT


@pytest.mark.parametrize(
    ("value", "date", "seconds"),
    [
        (" 120 ", None, 120),
        ("1.5", None, 1.5),
        ("Sun, 06 Nov 1994 08:50:37 GMT", None, 60),
        ("Sunday, 06-Nov-94 08:50:37 GMT", None, 60),
        ("Sun Nov  6 08:50:37 1994", None, 60),
        ("Sun, 06 Nov 1994 08:00:10 GMT", "Sun, 06 Nov 1994 08:00:00 GMT", 10),
        ("Sun, 06 Nov 1994 08:00:10 GMT", None, 0),
        *((nonsense, None, None) for nonsense in ("", "-5", "1m0s", "inf", "²", "soon")),
    ],
)
def test_retry_after(value, date, seconds):
    assert retry_after(value, date, NOW) == seconds


@pytest.mark.parametrize("seed", range(20))
def test_gaps_slots_and_pauses_hold_and_everything_starts(seed):
    rng = random.Random(seed)
    settings = Settings(delay=rng.choice([0, 0.25, 2]), per_host=rng.randint(1, 4))
    orders = Orders(Pace(settings.delay, settings.per_host, None, {}))
    schedule = Schedule(Rules(settings, frozenset(), orders))
    hosts = ["a.test", "b.test", "c.test"]
    for n in range(90):
        schedule.add(
            Transfer(f"{rng.choice(['http', 'https'])}://{rng.choice(hosts)}/{n}", None, 1)
        )
    now, active = 0.0, []
    starts, paused = {host: [] for host in hosts}, dict.fromkeys(hosts, 0.0)
    while active or schedule.next_turn() < 1e9:
        now += rng.choice([0, 0.125, 1])
        while transfer := schedule.pop(now):
            active.append(transfer)
            host = urls.host_of(transfer.url)
            starts[host].append(now)
            assert now >= paused[host]
            assert sum(urls.host_of(each.url) == host for each in active) <= settings.per_host
        if active and rng.random() < 0.6:
            schedule.finish(active.pop(rng.randrange(len(active))))
        if rng.random() < 0.03:
            host = rng.choice(hosts)
            paused[host] = now + 5
            schedule.pacer(host).pause(now + 5)
    assert sum(map(len, starts.values())) == 90
    assert all(b - a >= settings.delay for times in starts.values() for a, b in pairwise(times))
