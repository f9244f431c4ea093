"""Pacing and robots.txt, as the servers see them from two workers."""

import threading
from itertools import pairwise

import pytest

import pipeline
from pipeline.core import limits
from tests.support.web import fan, page, redirect, reply, slow, text


def _gaps(stored):
    """By the crawler's own stamps, which a busy server thread cannot shift."""
    starts = sorted(row["fetched_at"].timestamp() for row in stored.pages().values())
    return [later - earlier for earlier, later in pairwise(starts)]


@pytest.mark.parametrize(("robots", "delay"), [("", 0.3), ("Crawl-delay: 0.3", 0.1)])
def test_requests_keep_their_gap(fetch, host, robots, delay):
    host.routes = fan(6) | {"/robots.txt": text(f"User-agent: *\n{robots}\n")}
    assert min(_gaps(fetch(delay=delay, per_host=4))) > 0.25
    asked = host.pages_asked()
    assert len(asked) == 7
    assert asked[-1].start - asked[0].start > 1.5


def test_slots_are_used_and_not_exceeded(fetch, host):
    three = threading.Barrier(3)

    def in_threes(hit):
        three.wait(60)
        return slow(0.05, page())(hit)

    host.routes = fan(12, in_threes)
    assert len(fetch(per_host=3).good()) == 13
    assert host.most_at_once() == 3


def test_a_429_pauses_the_whole_host(fetch, host):
    host.routes = fan(8)
    wait = reply("", 429, head=b"Retry-After: 2\r\n")
    host.routes["/3"] = lambda hit: page() if hit.nth > 1 else wait
    assert len(fetch(per_host=1).good()) == 9
    at = next(n for n, hit in enumerate(host.log) if hit.path == "/3")
    assert host.log[at + 1].start - host.log[at].end >= 2


def test_a_stalled_host_holds_up_no_other(fetch, host, serve):
    reached = threading.Event()
    stalled = serve(fan(3, lambda _: page() if reached.wait(60) else text("", 403)))
    host.routes = {f"/{n}": page(f"/{n + 1}") for n in range(10)}
    host.routes["/10"] = lambda _: reached.set() or page()
    assert len(fetch(stalled.url, host.url + "/0", timeout=90).good()) == 15


@pytest.mark.parametrize(
    ("robots", "allowed"),
    [
        ("User-agent: *\nDisallow: /p\nAllow: /p/open\nDisallow: /*?s=", {"/p/open"}),
        ("\ufeffUser-agent: *\rDisallow: /p", {"/l?s=1"}),
        ("User-agent: *\nDisallow: /\n\nUSER-AGENT: wavecrawl\nDisallow: /p/", {"/l?s=1"}),
        ("<html>Not found</html>", {"/p/open", "/p/shut", "/l?s=1"}),
    ],
)
def test_robots_rules_behind_a_redirect(fetch, host, robots, allowed):
    host.routes = {"/robots.txt": redirect("/r"), "/r": text(robots)}
    host.routes["/"] = page("/p/open", "/p/shut", "/l?s=1")
    fetch()
    assert {hit.path for hit in host.pages_asked()} == {"/", "/r", *allowed}


def test_unreachable_robots_keep_the_crawl_out_until_a_rerun(fetch, host, out):
    host.routes = {"/robots.txt": text("busy", 503), "/": page()}
    assert not fetch(retries=0).pages()
    assert "robots.txt: status 503" in pipeline.open(out).why(host.url)
    host.routes["/robots.txt"] = text("", 403)
    assert fetch().good() == {"/"}


def test_only_the_start_of_a_huge_robots_file_counts(fetch, host):
    filler = "# filler\n" * (limits.ROBOTS_BYTES // 8)
    rules = f"User-agent: *\nDisallow: /0\n{filler}Disallow: /1\n"
    host.routes = fan(2) | {"/robots.txt": text(rules)}
    result = fetch()
    assert result.good() == {"/", "/1"}
    assert "only its first 1,048,576 bytes count" in result.log()


@pytest.mark.parametrize(
    ("routes", "reason"),
    [
        ({"/robots.txt": text("User-agent: *\nCrawl-delay: 86400")}, "Crawl-delay of 86400"),
        ({"/": reply("", 429, head=b"Retry-After: 999999\r\n")}, "wait 999999 s"),
    ],
)
def test_an_endless_wait_gives_the_host_up(crawl, host, out, routes, reason):
    host.routes = routes
    assert not crawl().pages()
    assert reason in pipeline.open(out).status()["given_up"][host.url]


def test_a_host_that_keeps_failing_is_given_up_and_a_rerun_tries_it(crawl, host, out):
    host.fallback, host.routes = text("down", 503), {"/robots.txt": text("")}
    seeds = [f"{host.url}/{n}" for n in range(200)]
    crawl(*seeds, retries=0)
    assert limits.FAILURES_IN_A_ROW <= len(host.pages_asked()) < 40
    assert "in a row" in pipeline.open(out).status()["given_up"][host.url]
    host.fallback = page()
    assert len(crawl(*seeds).good()) == 200
    assert not pipeline.open(out).status()["given_up"]


def test_nofollow_links_are_recorded_and_not_followed(crawl, host):
    host.routes = {
        "/": page("/meta", "/header", extra='<a rel="ugc NoFollow" href="/no">x</a>'),
        "/meta": page("/neither", extra='<meta name="ROBOTS" content="noindex, nofollow">'),
        "/header": reply("<a href=/nor>x</a>", head=b"X-Robots-Tag: none\r\n"),
    }
    result = crawl()
    assert result.pages().keys() == {"/", "/meta", "/header"}
    marked = {target for (_, target), row in result.links().items() if row["nofollow"]}
    assert marked == {"/no", "/neither", "/nor"}


def test_a_meta_tag_for_the_name_in_a_browser_like_agent_is_obeyed(crawl, host):
    host.routes = {"/": page("/a", extra='<meta name="mybot" content="nofollow">'), "/a": page()}
    assert crawl(user_agent="Mozilla/5.0 (compatible; MyBot/1.0)").good() == {"/"}
