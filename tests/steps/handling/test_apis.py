"""What handlers need for an API: its limits, its secrets, its pages, and one request for many."""

import pipeline
from pipeline import Fail, Handlers, Skip, Task
from tests.support.web import page, redirect, reply, slow, text


def test_same_depth_adds_none_and_is_no_redirect(crawl, host):
    handlers = Handlers()

    @handlers.on("default")
    def step(page):
        number = page.task.data or 0
        yield Task(
            handler="default", key=f"page {number % 25}", data=number % 25 + 1, same_depth=True
        )
        yield Task(handler="default", key=f"too deep {number}")

    host.routes["/"] = page()
    stored = crawl(handlers=handlers, max_depth=0)
    assert [row["depth"] for row in stored.tasks().values()] == [0] * 26
    assert pipeline.open(stored.out).why("page 24").count("\n  link") == 25


def test_a_rate_limit_pauses_the_host_and_uses_no_attempt(crawl, host):
    def limited(head, status=403, body="no"):
        return lambda hit: reply(body, status, head=head) if hit.nth == 1 else page()

    spent = b"RateLimit-Remaining: 0\r\nRateLimit-Reset: 1\r\n"
    host.routes = {
        "/": page("/a", "/b", "/c", "/shut"),
        "/a": limited(spent, 200),
        "/b": limited(b"Retry-After: 1\r\n"),
        "/c": lambda hit: text("Secondary Rate Limit", 403) if hit.nth < 3 else page(),
        "/shut": text("no", 403),
    }
    handlers = Handlers()
    handlers.host(host.url, cooldown=0.3, per_host=1, robots=False)
    stored = crawl(handlers=handlers, retries=0)
    assert (stored.good(), host.count("/shut")) == ({"/", "/a", "/b", "/c"}, 1)
    for hit, after in zip(host.log, host.log[1:], strict=False):
        least = {("/a", 1): 1, ("/b", 1): 1, ("/c", 1): 0.3, ("/c", 2): 0.3}.get(
            (hit.path, hit.nth), 0
        )
        assert after.start - hit.end >= least


def test_headers_for_a_path_stay_below_it(crawl, host):
    handlers = Handlers()
    handlers.host(f"{host.url}/one/", headers={"Key": "first"})
    handlers.host(f"{host.url}/one/two")
    host.routes = {
        "/": page("/one?q", "/one/a", "/one-more", "/one/two/a"),
        "/one/a": redirect("/out"),
    }
    crawl(handlers=handlers)
    assert {hit.path for hit in host.log if "key" in hit.headers} == {
        "/one?q",
        "/one/a",
        "/one/two/a",
    }


def test_with_a_cache_like_tasks_share_a_request_and_old_replies_are_revalidated(
    crawl, host, tmp_path
):
    fresh = reply("document", kind="text/plain", head=b'ETag: "1"\r\n')
    host.routes = {
        "/": page(),
        "/doc": lambda hit: (
            reply(status=304) if "if-none-match" in hit.headers else slow(0.5, fresh)(hit)
        ),
    }
    handlers = Handlers()
    handlers.on("default")(
        lambda _: [Task("/doc", key=f"{n}", handler="doc", lifetime=lifetime) for n in range(9)]
    )

    @handlers.on("doc")
    def doc(page):
        raise Skip(f"it says {page.text}")

    for lifetime, requests in ((60, 1), (0, 10)):  # noqa: B007
        tasks = crawl(handlers=handlers, cache=tmp_path / "cache", restart=True).tasks()
        assert {tasks[f"{n}"]["skipped"] for n in range(9)} == {"it says document"}
        assert host.count("/doc") == requests
    assert tasks["0"]["reused"] == "unchanged"


def test_a_reply_that_a_handler_fails_is_not_cached(crawl, host, tmp_path):
    host.routes["/"], handlers = text("maintenance"), Handlers()

    @handlers.on("default")
    def front(page):
        raise Fail(f"it says {page.text}")

    for _ in range(2):
        row = crawl(handlers=handlers, cache=tmp_path / "cache", restart=True).pages()["/"]
    assert (row["error"], row["traceback"], host.count("/")) == ("it says maintenance", None, 2)


def test_further_calls_for_a_host_add_to_the_earlier_ones(crawl, host):
    handlers = Handlers()
    host.routes |= {"/": page("/api/a"), "/api/a": page(), "/robots.txt": text("", 503)}
    handlers.host(host.url, robots=False)
    handlers.host(f"{host.url}/api", headers={"X-Api": "key"})
    crawl(handlers=handlers, header={"X-Team": "audit"})
    sent = [(hit.path, hit.headers.get("x-team"), hit.headers.get("x-api")) for hit in host.log]
    assert sent == [("/", "audit", None), ("/api/a", "audit", "key")]
