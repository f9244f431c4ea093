"""`control` on a crawl that is not running."""

import json

import pytest

import pipeline
from tests.support.runs import wait_until, wavecrawl
from tests.support.web import fan, page, redirect, text


def control(out, *words):
    done = wavecrawl("control", out, *words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_disabling_the_last_host_stops_the_crawl_until_it_is_allowed(begin, host, out, crawl):
    host.routes = fan(30)
    running = begin(delay=1)
    running.wait_for_pages(1)
    running.host(host.url, "disable")
    assert running.wait().status()["state"] == "stopped"
    assert control(out, "show").startswith("Stopped, since its last host was disabled")

    assert "takes effect when it is resumed" in control(out, "host", host.url, "allow")
    facts = pipeline.open(out).status()
    assert (facts["done"] + facts["waiting"], facts["gaps"]["disabled"]) == (31, 0)
    control(out, "deny", "/25")
    control(out, "add", f"{host.url}/extra")
    stored = crawl()
    assert (len(stored.good()), host.count("/extra"), host.count("/25")) == (30, 1, 0)


def test_a_stop_is_not_blamed_on_a_host_that_was_disabled_while_others_wait(begin, host, out):
    host.routes = fan(30)
    running = begin(delay=1)
    running.wait_for_pages(1)
    running.stop()
    control(out, "add", "http://other.test/")
    control(out, "host", "other.test", "disable")
    assert pipeline.open(out).status()["gaps"]["disabled"] == 1
    assert control(out, "show").startswith("Stopped; ")


def test_pages_are_listed_by_outcome_as_status_counts_them(crawl, host, out):
    host.routes = fan(40) | {"/robots.txt": text("User-agent: *\nDisallow: /9")}
    host.routes |= {"/0": text("", 500), "/1": text("", 403), "/2": redirect("/3")}
    facts = crawl(retries=0, max_pages=30, exclude="/8").status()

    def listed(*words):
        rows = json.loads(control(out, "list", "--json", *words))
        return {row["key"].removeprefix(host.url): (row["outcome"], row["reason"]) for row in rows}

    assert listed() == {"/0": ("failed", "status 500"), "/1": ("4xx", "status 403")}
    assert len(listed("fetched")) == facts["done"] + facts["failed"]
    assert listed("Redirected") == {"/2": ("redirected", f"to {host.url}/3")}
    assert len(listed("waiting")) == facts["waiting"] > 0
    assert listed("left-out") == {
        "/8": ("left_out", "it matches --exclude /8"),
        "/9": ("left_out", "robots.txt disallows it"),
    }
    assert listed("fetched", "--search", "STATUS 5").keys() == {"/0"}

    host.routes["/0"] = page()
    assert control(out, "retry").startswith("1 failed page queued again.")
    assert (listed("failed"), pipeline.open(out).status()["failed"]) == ({}, 0)
    assert "/0" in crawl().good()


def test_a_handle_steers_its_ended_crawl_but_cannot_pause_it(begin, host):
    host.routes = fan(1)
    running = begin()
    wait_until(lambda: running.view()["ended"])
    assert running.set(delay=2).startswith("Set delay=2")
    assert running.status()["steered"] == ["delay=2.0"]
    with pytest.raises(pipeline.WavecrawlError, match="has ended"):
        running.pause()


def test_a_history_waits_for_a_purged_crawl_and_keeps_an_ended_one_as_it_is(
    begin, host, out, crawl
):
    host.routes = fan(30)
    running = begin(delay=1, out_mode="history")
    running.wait_for_pages(1)
    running.host(host.url, "purge")
    assert running.wait().status()["state"] == "stopped"
    assert not (out / "index.json").exists()
    control(out, "host", host.url, "restore")
    crawl(out_mode="history")
    assert (pipeline.open(out).path, running.status()["done"]) == (running.path, 31)

    refused = wavecrawl("control", out, "deny", "/1")
    assert (refused.returncode, "part of a history" in refused.stderr) == (1, True)
    assert running.status()["steered"] == []
