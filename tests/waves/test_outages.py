"""Hosts that stop answering, and how they are told from bad pages."""

import itertools
import threading
import time

import pytest

import pipeline
from pipeline.waves.outages import Outages
from tests.support.runs import wait_until
from tests.support.web import fan, page, reply, scripted, text


def go_down(host, after, answer, *, until):
    """Answer all requests after the first few in this way, `until` a function returns true."""
    served = itertools.count()

    def guard(response):
        return lambda _: response if next(served) < after or until() else answer

    routes = host.routes | {"/robots.txt": text("", 404)}
    host.routes = {path: guard(response) for path, response in routes.items()}


def seconds_after_first_call(seconds):
    began = []

    def have_passed():
        began.append(time.monotonic())
        return began[-1] - began[0] > seconds

    return have_passed


@pytest.mark.parametrize("answer", [b"", text("deploying", 503), text("", 522)])
def test_an_outage_is_waited_out_and_uses_no_attempt(fetch, host, answer):
    host.routes = fan(60)
    go_down(host, 10, answer, until=seconds_after_first_call(2))
    stored = fetch(retries=0)
    assert len(stored.good()) == 61
    assert "has stopped answering" in stored.log()


def test_a_host_that_stays_down_is_given_up_and_the_next_run_completes(crawl, host, out):
    host.routes, is_back = fan(40), threading.Event()
    go_down(host, 10, text("", 503), until=is_back.is_set)
    stored = crawl(outage_wait=1)
    facts = pipeline.open(out).status()
    assert (facts["state"], facts["failed"]) == ("incomplete", 0)
    assert facts["waiting"] == 41 - len(stored.good()) > 0
    assert "--outage-wait" in facts["given_up"][host.url]
    is_back.set()
    assert len(crawl().good()) == 41
    assert pipeline.open(out).status()["state"] == "finished"


def test_files_that_still_answer_do_not_hide_an_outage(crawl, host):
    host.routes = fan(40)
    go_down(host, 10, text("", 502), until=seconds_after_first_call(2))
    host.routes |= {f"/{n}": reply("%PDF", kind="application/pdf") for n in range(0, 40, 2)}
    assert len(crawl(retries=0, per_host=1).good()) == 41


def test_a_page_that_has_gone_bad_since_it_answered_is_no_outage(crawl, host):
    host.routes = fan(6) | {"/4": text("", 500)}
    host.routes["/3"] = lambda hit: page() if hit.nth == 1 else text("", 500)
    stored = crawl(retries=0, per_host=1, delay=0.1)
    assert len(stored.good()) == 6
    assert "stopped answering" not in stored.log()


def test_renders_that_an_outage_has_failed_are_made_after_it(crawl, host):
    calling = scripted("fetch('/api').then(r => r.ok && add(location.pathname + '/more'))")
    host.routes = fan(4, calling) | {"/api": reply("", head=b"Cache-Control: no-store\r\n")}
    host.fallback, is_back = page(), seconds_after_first_call(4)

    def guarded(response):
        return lambda _: text("", 503) if host.count("/api") and not is_back() else response

    host.routes = {path: guarded(response) for path, response in host.routes.items()}
    stored = crawl(render="auto")
    assert stored.good() >= {f"/{n}/more" for n in range(4)}
    assert not any(row["error"] for row in stored.renders().values())


def test_bad_pages_in_a_row_are_no_outage(crawl, host):
    host.routes = fan(45, text("", 503)) | {"/44": page()}
    stored = crawl(retries=0, per_host=1)
    assert stored.good() == {"/", "/44"}
    assert len(stored.pages()) == 46
    assert "stopped answering" not in stored.log()


def test_errors_of_a_content_network_are_retried(crawl, host):
    host.routes = fan(5)
    for n in range(5):
        host.routes[f"/{n}"] = lambda hit, n=n: page() if hit.nth > 1 else text("", 520 + n)
    assert len(crawl().good()) == 6


def test_allowing_a_host_that_was_given_up_retries_its_failed_pages(client, host, out, stored):
    host.routes, is_back = fan(20), threading.Event()
    host.routes["/0"] = text("", 500)
    go_down(host, 10, text("", 503), until=is_back.is_set)
    settings = {"delay": 0, "per_host": 1, "retries": 0, "render": "none", "draw": False}
    running = pipeline.start(
        host.url, client=client, out=out, serve=True, outage_wait=0, **settings
    )
    try:
        wait_until(lambda: running.status()["given_up"] and running.status()["failed"])
        host.routes["/0"] = page()
        is_back.set()
        running.host(host.url, "allow")
        wait_until(lambda: running.status()["done"] == 21)
    finally:
        running.stop()
    assert len(stored.good()) == 21


def test_pauses_grow_and_a_second_worker_tries_before_the_end():
    now, pauses = 0.0, []
    outages, workers = Outages(900, lambda: now), ["first", "second"]
    while now < 1000:
        pauses.append(outages.confirm("http://site.test", "no reply", "first", workers))
        now += pauses[-1]
    assert (pauses[0], max(pauses)) == (1, 60)
    assert pauses[:15] == sorted(pauses[:15])
    assert outages.confirm("http://site.test", "no reply", "second", workers) is None
