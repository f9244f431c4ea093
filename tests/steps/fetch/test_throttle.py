"""A worker reads no more from its sockets than it has room for, and no page fails by that."""

import time

import pytest

from pipeline.core.messages import Feed, Job
from pipeline.core.rules import HostRule, Orders, Pace, Rules
from pipeline.core.secrets import Secrets
from pipeline.core.settings import Settings
from pipeline.steps.fetch.loop import FetchLoop
from pipeline.steps.heartbeat import Heartbeat
from tests.support.runs import wait_until
from tests.support.web import reply

COUNT, SIZE, TIMEOUT = 8, 40_000_000, 8


@pytest.mark.parametrize("transport", ["curl", "requests"])
def test_large_bodies_wait_past_their_timeout_while_no_report_is_taken(host, transport):
    body, sent = reply(b"x" * SIZE), []

    def answer(hit):
        yield body
        sent.append(hit.path)

    host.fallback = answer
    hosts = {host.url.removeprefix("http://"): HostRule(robots=False)}
    settings = Settings(transport=transport, timeout=TIMEOUT, retries=0)
    rules = Rules(settings, frozenset(), Orders(Pace(0, COUNT, None, hosts)), hosts)
    heartbeat = Heartbeat(lambda: False, clock=lambda: 0.0)
    loop = FetchLoop(rules, Secrets(), heartbeat)
    try:
        jobs = [Job(n, f"{host.url}/{n}", f"{host.url}/{n}") for n in range(COUNT)]
        loop.exchange(Feed(jobs, wants_report=False), patience=0)
        wait_until(lambda: sent)
        time.sleep(TIMEOUT + 0.5)
        assert len(sent) <= COUNT // 2
        outcomes = []
        while len(outcomes) < COUNT:
            outcomes += [(each.error, len(each.body)) for each in loop.exchange(Feed(), 60)[1]]
        assert outcomes == [(None, SIZE)] * COUNT
    finally:
        heartbeat.end()
        loop.wake()
