"""What a run says about what it has not seen, and how it exits."""

import json

import pytest

import pipeline
from pipeline.waves.stalls import StallWatch
from tests.support.runs import wait_until
from tests.support.web import fan, page, redirect, reply, sitemap, slow, text

NOFOLLOW = '<meta name="robots" content="noindex, nofollow">'


def status(out):
    return pipeline.open(out).status()


def test_an_incomplete_crawl_exits_with_3_and_the_next_run_completes_it(start, host, stored):
    host.routes = fan(9) | {"/1": text("", 500), "/2": text("", 500), "/3": text("", 404)}
    run = start("--retries", 0)
    assert run.wait() == 3
    assert "of 10 URLs, 2 failed; the same command tries them again" in run.output()
    assert "7 × 200, 1 × 404, 2 × 500" in run.output()
    host.routes |= {"/1": page(), "/2": page()}
    assert start().wait() == 0
    assert len(stored.good()) == 9
    assert host.count("/3") == 1


@pytest.mark.parametrize(
    ("routes", "settings", "state"),
    [
        (fan(9) | {"/0": text("", 500)}, {}, "finished"),
        (fan(9, text("", 404)), {}, "finished"),
        (fan(9), {"max_pages": 2}, "at page limit"),
        (fan(9), {"max_depth": 0}, "finished"),
        ({"/": page()}, {}, "finished"),
        ({"/": page(extra="<a rel=nofollow href=/login>x</a>")}, {}, "finished"),
        ({"/": redirect("/a"), "/a": page()}, {"max_pages": 1}, "at page limit"),
    ],
)
def test_a_limit_a_404_and_a_few_failures_are_no_shortfall(
    crawl, host, out, routes, settings, state
):
    host.routes = routes
    crawl(retries=0, **settings)
    assert (status(out)["state"], status(out)["shortfall"]) == (state, None)


@pytest.mark.parametrize(
    ("routes", "cause", "remedy"),
    [
        ({"/": text("blocked", 403)}, "status 403", {}),
        ({"/": page("/0", "/1", extra=NOFOLLOW)}, "--ignore-nofollow", {"ignore_nofollow": True}),
        (
            {"/robots.txt": text("User-agent: *\nDisallow: /")},
            "--ignore-robots",
            {"ignore_robots": True},
        ),
    ],
)
def test_a_crawl_that_is_stopped_at_its_seed_names_the_remedy(
    crawl, host, out, routes, cause, remedy
):
    host.routes = fan(2) | routes
    crawl()
    assert status(out)["state"] == "incomplete"
    assert cause in status(out)["shortfall"]
    host.routes = host.routes if remedy else fan(2)
    assert len(crawl(**remedy).good()) == 3
    assert status(out)["state"] == "finished"


def test_an_incomplete_crawl_is_not_the_latest_of_a_history(crawl, host, out):
    def history():
        crawl(out_mode="history", retries=0)
        return json.loads((out / "index.json").read_text())["history"]

    host.routes = fan(4)
    first = history()
    host.routes = fan(4, text("", 500))
    assert history() == first
    host.routes = fan(4)
    assert len(history()) == len(list(out.glob("*Z"))) == 2
    assert status(out)["statuses"] == {"200": 5}


@pytest.mark.parametrize("refusal", [redirect("/login?next=x"), text("", 401), text("", 403)])
def test_a_lost_login_makes_a_crawl_incomplete(crawl, host, out, refusal):
    def guarded(hit):
        return page() if hit.headers["cookie"] == "id=new" or len(host.log) < 6 else refusal

    host.routes = fan(20, guarded) | {"/login?next=x": page()}
    crawl(header={"Cookie": "id=old"}, per_host=1)
    assert "its login was lost" in status(out)["shortfall"]
    assert status(out)["gaps"]["logged_out"] == 17
    assert crawl(header={"Cookie": "id=new"}).good() >= set(fan(20))
    assert status(out)["state"] == "finished"


def test_without_a_login_pages_that_ask_for_one_are_no_gap(crawl, host, out):
    host.routes = fan(5, redirect("/login")) | {"/login": page()}
    crawl(header={"Accept-Language": "de"})
    assert (status(out)["state"], status(out)["gaps"]["logged_out"]) == ("finished", 0)


def test_a_sitemap_that_fails_is_named_and_the_next_run_tries_it(crawl, host, out):
    host.routes = fan(2) | {"/sitemap.xml": text("", 503), "/listed": page()}
    crawl(sitemaps=True, retries=0)
    assert status(out)["gaps"]["failed_sitemaps"] == 1
    host.routes["/sitemap.xml"] = reply(sitemap(f"{host.url}/listed"), kind="text/xml")
    assert "/listed" in crawl().good()
    assert status(out)["gaps"]["failed_sitemaps"] == 0


def test_nofollow_is_counted_and_can_be_lifted_on_a_resume(crawl, host, out):
    host.routes = fan(3) | {"/0": page(extra='<a rel="nofollow" href="/x">x</a>'), "/x": page()}
    crawl()
    assert (status(out)["state"], status(out)["gaps"]["nofollow"]) == ("finished", 1)
    assert crawl(ignore_nofollow=True).pages()["/x"]["depth"] == 2
    assert (status(out)["gaps"]["nofollow"], host.count("/0")) == (0, 1)


def test_the_ignore_flags_hold_for_the_seeds_hosts_alone(crawl, host, serve):
    other = serve({"/robots.txt": text("User-agent: *\nDisallow: /shut")})
    other.routes["/"] = page("/shut", extra='<a rel="nofollow" href="/marked">x</a>')
    host.routes = {"/": page(other.url), "/robots.txt": text("User-agent: *\nDisallow: /")}
    crawl(scope="any", allow_private=True, ignore_robots=True, ignore_nofollow=True)
    assert [hit.path for hit in other.pages_asked()] == ["/"]


def test_a_seed_that_forwards_to_a_profile_brings_in_only_that(crawl, host, serve, out):
    platform = serve({"/ann": page("/ann/posts", "/anna", "/"), "/ann/posts": page("/bob")})
    host.routes = {"/": redirect(f"{platform.url}/ann")}
    for _ in range(2):
        crawl(allow_private=True)
        assert [hit.path for hit in platform.pages_asked()] == ["/ann", "/ann/posts"]
        assert [move["section"] for move in status(out)["moved"]] == [f"{platform.url}/ann"]
    crawl(f"{platform.url}/")
    assert platform.count("/bob") == 1


def test_a_sitemap_as_the_seed_is_read(crawl, host):
    listed = b"<b>Warning</b>: no date\n" + sitemap(f"{host.url}/a", f"{host.url}/b")
    host.routes = {"/map.xml": reply(listed, kind="text/xml"), "/a": page(), "/b": page()}
    pages = crawl(f"{host.url}/map.xml").pages()
    assert (pages["/a"]["depth"], pages["/b"]["depth"]) == (0, 0)


def test_a_page_that_ends_within_a_tag_gets_a_row(crawl, host):
    host.routes = fan(3) | {"/1": reply("<html><head><meta")}
    stored = crawl()
    assert stored.good() >= {"/", "/0", "/2"}
    assert stored.pages()["/1"]["status"] == 200


def test_a_pattern_that_backtracks_is_named_and_loses_nothing(crawl, host):
    host.routes = {"/": page("/" + "a" * 60 + "!", "/b"), "/b": page()}
    with pytest.raises(pipeline.InputError, match=r"exclude=.* takes too long on"):
        crawl(exclude=[r"/(a|aa)+$"])
    assert crawl(exclude=["/a"]).good() == {"/", "/b"}


def test_notices_of_a_stall_come_ever_less_often():
    now, notices = 0, []
    watch = StallWatch(lambda: now)
    for now in range(1000):
        if watch.check(min(now, 10), is_idle=False):
            notices.append(now)
    assert notices == [40, 100, 220, 460, 760]


@pytest.mark.long
def test_a_run_without_progress_says_what_it_waits_for(start, host):
    host.routes = {"/": page("/stuck"), "/stuck": slow(100, page())}
    run = start("--timeout", 200)
    wait_until(lambda: "no result for" in run.output())
    assert f"{host.url}/stuck" in run.output()
