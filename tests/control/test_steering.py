"""Each command's effect, as the servers see it."""

import threading
import time
from itertools import pairwise

import pytest

import pipeline
from pipeline import InputError, WavecrawlError
from tests.support.runs import wait_until
from tests.support.web import fan, page, scripted, slow, text


def asked(host):
    return [hit.path for hit in host.pages_asked()]


def idle(running):
    wait_until(lambda: running.view()["state"] == "waiting for URLs")


def sections(*names, count=5):
    paths = [f"/{name}/{n}" for name in names for n in range(count)]
    return {"/": page(*paths)} | dict.fromkeys(paths, page())


@pytest.fixture
def held(begin, host):
    """Starts a crawl that has queued the front page's links, and fetches no more for a minute."""

    def serve(routes, **settings):
        front = routes["/"]
        host.routes |= routes | {"/": lambda _: release.wait(100) and front}
        running = begin(**{"serve": True} | settings)
        wait_until(lambda: host.count("/"))
        running.set(delay=60)
        release.set()
        wait_until(lambda: running.status()["done"] == 1)
        return running

    release = threading.Event()
    return serve


def test_no_request_starts_during_a_pause(begin, host, stored):
    host.routes = fan(60)
    running = begin(delay=0.05)
    wait_until(lambda: len(host.log) > 4)
    assert running.pause() == "Paused."
    assert running.status()["state"] == running.view()["state"] == "paused"
    time.sleep(0.3)
    before = len(host.log)
    time.sleep(1)
    assert len(host.log) == before < 60
    running.resume()
    assert running.wait().status()["state"] == "finished"
    assert len(stored.good()) == len(asked(host)) == 61
    with pytest.raises(WavecrawlError, match="has ended"):
        running.pause()


def test_an_added_url_goes_first_and_keeps_its_depth(held, host, stored):
    running = held(fan(30), per_host=1)
    assert "put at the front" in running.add([f"{host.url}/25", f"{host.url}/new"])
    running.set(delay=0)
    idle(running)
    assert asked(host)[:3] == ["/", "/25", "/new"]
    assert [stored.pages()[path]["depth"] for path in ("/25", "/new")] == [1, 0]
    assert running.stop().status()["state"] == "finished"


def test_adding_brings_a_host_into_scope_without_the_secrets(begin, host, serve, out, client):
    other = serve({"/a": page("/b"), "/b": page(), "/linked": page(), "/later": page()})
    host.routes["/"] = page(f"{other.url}/linked")
    running = begin(serve=True, header="X-Key: hush")
    idle(running)
    assert not other.log
    running.add(f"{other.url}/a")
    wait_until(lambda: sorted(asked(other)) == ["/a", "/b", "/linked"])
    running.pause()
    running.add(f"{other.url}/later")
    running.stop()

    pipeline.crawl(out=out, client=client, header="X-Key: hush", render="none", draw=False)
    assert other.count("/later") == 1
    assert not any("x-key" in hit.headers for hit in other.log)


def test_a_forced_url_replaces_its_rows(begin, host, stored):
    host.routes = {"/": lambda hit: scripted(f"add('/dom{hit.nth}')", f"/html{hit.nth}")}
    running = begin(serve=True, render="all")
    wait_until(lambda: host.count("/dom1"))
    assert "fetched before" in running.add(host.url)
    running.add(host.url, force=True)
    wait_until(lambda: host.count("/dom2"))
    idle(running)
    facts = running.stop().status()
    assert stored.links().keys() == {("/", "/html2"), ("/", "/dom2")}
    assert stored.renders().keys() == {"/"}
    assert (host.count("/"), facts["links"], facts["renders"], facts["done"]) == (2, 2, 1, 5)


def test_adding_respects_the_page_limit_and_robots(begin, host):
    host.routes = {"/": page(), "/robots.txt": text("User-agent: *\nDisallow: /shut")}
    running = begin(serve=True, max_pages=2)
    running.rule("allow", "/shut")
    idle(running)
    assert "left out, since robots.txt disallows it" in running.add(f"{host.url}/shut")
    wait_until(lambda: "robots.txt disallows" in running.why(f"{host.url}/shut"))
    idle(running)
    running.add(f"{host.url}/second")
    assert "max_pages" in running.add(f"{host.url}/third")
    wait_until(lambda: running.view()["state"] == "at page limit")
    assert asked(host) == ["/", "/second"]


def test_allowing_tries_a_host_that_was_given_up(begin, host):
    host.routes = fan(2) | {"/robots.txt": lambda hit: text("", 503 if hit.nth == 1 else 200)}
    running = begin(serve=True, retries=0)
    wait_until(lambda: running.status()["given_up"])
    assert "its host was given up" in running.add(f"{host.url}/1")
    running.host(host.url, "allow")
    wait_until(lambda: running.status()["done"] == 3)
    assert not running.status()["given_up"]


def test_rules_are_ordered_and_apply_to_the_queue(held, host):
    running = held(sections("a", "b", "c"), exclude="/c/")
    assert running.rule("deny", "/b/").startswith("Rule 1: deny /b/")
    running.rule("allow", "/b/2$")
    running.rule("allow", "/*/3", at=3)
    with pytest.raises(InputError, match=r"url .* `deny /b/` covers it"):
        running.add(f"{host.url}/b/1")
    running.set(delay=0)
    idle(running)
    assert {path for path in asked(host) if "/a/" not in path} == {"/", "/b/2", "/c/3"}
    assert "the rule `deny /b/` covers it" in running.why(f"{host.url}/b/3")
    assert running.status()["left_out"]["denied"] == 4
    assert running.rule("remove", "/b/").endswith("4 URLs queued.")
    wait_until(lambda: len(asked(host)) == len(set(asked(host))) == 12)


def test_a_host_is_allowed_disabled_and_purged(held, host, serve):
    other, third = serve(fan(3)), serve(fan(3))
    running = held(fan(8) | {"/": page(*map(str, range(8)), other.url, third.url)})
    name, other_name = host.url[7:], other.url[7:]
    running.host(name, "disable")
    assert "its host is disabled" in running.why(f"{host.url}/0")
    running.host(other.url, "allow", delay=0)
    wait_until(lambda: len(asked(other)) == 4)
    hosts = {each["host"]: each for each in running.view()["hosts"]}
    assert (hosts[name]["state"], hosts[name]["left_out"]) == ("disabled", 8)
    assert (hosts[other_name]["own_delay"], hosts[third.url[7:]]["state"]) == (0, "out of scope")
    running.host(name, "reset")
    running.host(name, "purge")
    running.set(delay=0)
    idle(running)
    assert (asked(host), third.log, running.status()["left_out"]["purged"]) == (["/"], [], 8)
    running.add(f"{host.url}/4")
    wait_until(lambda: asked(host) == ["/", "/4"])


def test_a_purge_is_undone_also_across_a_resume(held, host, crawl):
    running = held(sections("a", "b"))
    running.host(host.url, "purge")
    assert running.view()["hosts"][0]["purged"] == 10
    assert "10 purged URLs restored" in running.host(host.url, "restore")
    assert running.stop().status()["waiting"] == 10
    running.set(delay=0)
    assert crawl(exclude="/b/").good() == {"/", *(f"/a/{n}" for n in range(5))}


def test_a_pattern_is_tried_on_the_known_urls(held):
    running = held(sections("3/library", "docs.old"))
    assert running.match("/3/").startswith("It matches 5 known URLs, 5 of them waiting, such as")
    assert running.rule("deny", "/library/").endswith("did you mean /*/library/?")
    assert running.match("/3/.*").endswith("did you mean /3/*?")
    with pytest.raises(InputError, match=r"write /docs\.old/ for a path"):
        running.rule("deny", "docs.old/")
    for host_to_come in ("https://wiki/", "*.ads.test"):
        assert "matches no URL that is known so far" in running.rule("deny", host_to_come)


def test_failed_pages_and_renders_are_retried(begin, host, stored):
    def flaky(good):
        return lambda hit: text("", 500) if hit.nth == 1 else good

    host.routes = {"/": page("/bad", "/gone", "/app"), "/bad": flaky(page())}
    host.routes |= {"/app": page(extra="<script src=/app.js></script>"), "/app.js": text("", 500)}
    running = begin(serve=True, retries=0, render="auto", resources=False)
    wait_until(lambda: stored.renders())
    idle(running)
    host.routes["/app.js"] = text("")
    assert running.retry() == "2 failed pages queued again."
    wait_until(lambda: running.status()["renders"] == 1 and "/bad" in stored.good())
    assert host.count("/gone") == 1
    running.retry(f"{host.url}/gone")
    wait_until(lambda: host.count("/gone") == 2)
    assert running.retry() == "No page has failed."


def test_a_host_with_one_dead_scheme_does_not_show_as_given_up(begin, host):
    host.routes = {"/": page(host.url.replace("http:", "https:") + "/secure")}
    running = begin(serve=True, retries=0, timeout=2)
    wait_until(lambda: running.status()["given_up"])
    wait_until(lambda: running.view()["hosts"][0]["state"] == "in scope, but https given up")


@pytest.mark.parametrize("how", [{"bodies": True}, {"bodies": False}, {"handler": True}])
def test_renders_wait_while_their_host_is_disabled(begin, host, stored, how):
    host.routes = fan(5, lambda hit: page(extra=f"<img src=/image{hit.path}>"))
    host.fallback, handlers = slow(0.5, text("")), pipeline.Handlers()
    handlers.on("default")(lambda page: [pipeline.Task(url, render=True) for url in page.links])
    how = {"handlers": handlers} if "handler" in how else how | {"render": "all"}
    running = begin(serve=True, per_host=1, **how)
    wait_until(lambda: any("image" in path for path in asked(host)))
    running.host(host.url, "disable")
    idle(running)
    assert sum("image" in path for path in asked(host)) < 5
    running.host(host.url, "reset")
    wait_until(lambda: stored.renders().keys() >= {f"/{n}" for n in range(5)})


def test_links_met_while_following_is_off_wait_for_it(held, host):
    running = held({"/": page("/a"), "/a": page("/b"), "/b": page()})
    running.set(follow=False, delay=0)
    idle(running)
    assert asked(host) == ["/", "/a"]
    assert "link following was off" in running.why(f"{host.url}/b")
    running.set(follow=True)
    wait_until(lambda: host.count("/b"))


def test_slots_change_at_once_and_crawl_delay_still_wins(held, host, serve):
    running = held(fan(12, slow(0.3, page())), per_host=1)
    strict = serve(fan(3) | {"/robots.txt": text("User-agent: *\nCrawl-delay: 0.4")})
    running.add(strict.url)
    running.set(delay=0, per_host=4)
    wait_until(lambda: running.status()["done"] == 17)
    assert host.most_at_once() == 4
    assert min(b.start - a.start for a, b in pairwise(strict.pages_asked())) > 0.2


@pytest.mark.parametrize("by_flag", [True, False])
def test_concurrency_holds_over_hosts_and_workers(begin, serve, by_flag):
    hosts = [serve(fan(12, slow(0.1, page()))) for _ in range(4)]
    pace = {"concurrency": 3} if by_flag else {"delay": 60}
    running = begin(*(each.url for each in hosts), per_host=8, **pace)
    if not by_flag:
        wait_until(lambda: all(each.log for each in hosts))
        running.set(concurrency=3, delay=0)
    assert running.wait().status()["done"] == 52
    hits = [hit for each in hosts for hit in each.pages_asked()]
    assert max(sum(o.start <= hit.start < o.end for o in hits) for hit in hits) == 3


BAD = [
    (lambda r: r.set(delay=1, per_host=0), "per_host must be a whole number of at least 1"),
    (lambda r: r.set(dealy=1), "dealy is not an argument of set; did you mean delay"),
    (lambda r: r.set(), "must be given"),
    (lambda r: r.add(["http://a.test/", "ftp://a.test/"]), "url 'ftp://a.test/' is not a web"),
    (lambda r: r.add("http://me:hush@a.test/"), "url must have no password"),
    (lambda r: r.rule("deny", "private"), "write /private or https://private/"),
    (lambda r: r.rule("deny", "library/"), "names the host library, .* write /library/ for a path"),
    (lambda r: r.rule("deny", "index.php"), "begin with a slash"),
    (lambda r: r.rule("deny", "^/library"), "is no regular expression"),
    (lambda r: r.retry("http://a.test/"), "has not been fetched"),
    (lambda r: r.rule("deny", "*.pdf"), "begin with a slash"),
    (lambda r: r.rule("remove", "/none"), "pattern /none is that of no rule"),
    (lambda r: r.rule("deny", "/a", at=2), "at must be at most 1"),
    (lambda r: r.host("a b", "allow"), "host 'a b' is not a valid URL"),
]


def test_a_bad_value_is_named_and_changes_nothing(begin):
    running = begin(serve=True)
    for call, cause in BAD:
        with pytest.raises(InputError, match=cause):
            call(running)
    facts = running.stop().status()
    assert (facts["steered"], facts["done"] + facts["waiting"]) == ([], 1)
