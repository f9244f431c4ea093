"""What a task can ask for, and what a handler can do."""

import json
import time
from itertools import pairwise

import pytest

import pipeline
from pipeline import Record, Retry, Skip, Task
from pipeline.core import limits
from tests.support.clusters import python_with
from tests.support.runs import wavecrawl
from tests.support.web import fan, page, redirect, reply, scripted, slow, text


def test_only_what_is_yielded_is_followed(crawl, host, serve, handlers, out):
    outside = serve()
    host.routes |= {
        "/": page("a", "/b", "mailto:me", outside.url, title="Shelf"),
        "/a": page("/c", title="A"),
    }

    @handlers.on("default")
    def listing(page):
        for href in page.xpath("//a[@href != '/b']/@href"):
            yield Task(page.resolve(href), handler="item", data={"shelf": page.title})

    handlers.on("item")(lambda page: Record("items", {"name": page.title, **page.task.data}))
    result = crawl(handlers=handlers, render="auto", draw=True)
    assert result.records("items") == [{"name": "A", "shelf": "Shelf"}]
    assert {name: row["handler"] for name, row in result.pages().items()} == {
        "/": "default",
        "/a": "item",
    }
    assert (("/a", "/c") in result.links(), outside.log) == (True, [])
    assert result.renders().keys() == {"/", "/a"}
    assert "no handler has yielded it" in pipeline.open(out).why(host.url + "/b")
    with pytest.raises(pipeline.InputError, match="give handlers= again"):
        crawl()


def test_what_a_page_offers(crawl, host, handlers):
    html = "<base href=/d/><title>é</title><p class=a>one <b>two</b></p>"
    html += "<a href=x>x</a><a rel=nofollow href=y>y</a>"
    host.routes |= {
        "/": reply(
            html.encode("latin-1"), kind="text/html; charset=latin-1", head=b"X-Mark: 7\r\n"
        ),
        "/feed": reply("<rss><pubDate>today</pubDate></rss>", kind="application/rss+xml"),
        "/api": reply('{"a": "é"}', kind="application/json"),
    }

    @handlers.on("default")
    def front(page):
        assert (page.title, page.headers["X-MARK"], page.status) == ("é", "7", 200)
        assert page.css("p.a::text") == [page.css("p")[0].text_content()] == ["one two"]
        assert page.css("a::attr(href)") == ["x", "y"]
        assert page.css("title::text, b::text") == ["é", "two"]
        assert page.links == [page.resolve("x")] == [page.url + "d/x"]
        return [Task("/feed", handler="feed"), Task("/api", handler="api")]

    handlers.on("feed")(lambda page: Record("r", {"value": page.xpath("string(//pubDate)")}))
    handlers.on("api")(lambda page: Record("r", {"value": page.json()["a"]}))
    assert crawl(handlers=handlers).records("r") == [{"value": "é"}, {"value": "today"}]


def test_methods_bodies_headers_and_redirects(fetch, host, given):
    host.routes |= {
        "/echo": lambda hit: text(f"{hit.method} {hit.body.decode()}"),
        "/see-other": redirect("/echo", 303),
        "/again": redirect("/echo", 307),
    }
    handlers = given(
        Task("/echo", handler="note", data="get", headers={"X-Own": "1"}, referer="/from"),
        Task("/echo", handler="note", data="form", form={"q": ["a b", "é"]}),
        Task("/echo", handler="note", data="put", method="put", json={"n": 1}),
        Task("/echo", handler="note", data="empty", method="POST"),
        Task("/see-other", handler="note", data="303", form={"q": 1}),
        Task("/again", handler="note", data="307", form={"q": 2}),
    )
    assert {row["data"]: row["text"] for row in fetch(handlers=handlers).records("notes")} == {
        "get": "GET ",
        "form": "POST q=a+b&q=%C3%A9",
        "put": 'PUT {"n": 1}',
        "empty": "POST ",
        "303": "GET ",
        "307": "POST q=2",
    }
    [own] = [hit.headers for hit in host.log if "x-own" in hit.headers]
    assert own["referer"] == host.url + "/from"
    assert [hit.headers["content-type"] for hit in host.log if hit.method == "PUT"] == [
        "application/json"
    ]


def test_keys_force_and_priority(crawl, host, given):
    host.routes |= fan(12)
    handlers = given(
        *(Task(f"/{n}", handler="note", priority=n) for n in range(12)),
        Task("/1", handler="note", data="dropped"),
        Task("/1", handler="note", data="keyed", key="mine"),
        *[Task("/1", handler="note", data="forced", force=True)] * 2,
    )
    for _ in range(2):
        result = crawl(handlers=handlers, per_host=1)
        assert {row["data"] for row in result.records("notes")} == {None, "keyed", "forced"}
        assert (host.count("/1"), len(result.tasks())) == (4, 16)
    assert [hit.path for hit in host.pages_asked()[1:11]] == [f"/{n}" for n in range(11, 1, -1)]


def test_a_shorter_path_to_a_known_key_lowers_its_depth(crawl, host, handlers):
    host.routes |= {
        "/": page("/long", "/short"),
        "/long": page("/way"),
        "/way": page("/x"),
        "/x": page(),
    }
    host.routes["/short"] = slow(2, page("/x"))
    handlers.on("default")(lambda page: [Task(url, data=page.url) for url in page.links])
    row = crawl(handlers=handlers).pages()["/x"]
    assert (row["depth"], row["parent"], host.count("/x")) == (2, host.url + "/short", 1)


def test_own_timeout_and_retries(fetch, host, given):
    host.routes |= {"/slow": slow(20, page()), "/down": text("", 503)}
    result = fetch(
        handlers=given(Task("/slow", timeout=1, retries=0), Task("/down", retries=1)), retries=5
    )
    assert "within 1 s" in result.pages()["/slow"]["error"]
    assert (host.count("/slow"), host.count("/down")) == (1, 2)


def test_hooks_and_tasks_that_only_compute(client, handlers, out):
    ended = []
    handlers.on_start(lambda: [Task(handler="count", data=3)])
    handlers.on_end(lambda crawl: ended.append(sorted(crawl.records("n").n.compute())))

    @handlers.on("count")
    def count(page):
        yield Record("n", {"n": page.task.data})
        if page.task.data:
            yield Task(handler="count", data=page.task.data - 1, key=f"n={page.task.data - 1}")

    for _ in range(2):
        crawl = pipeline.crawl(handlers=handlers, out=out, client=client, quiet=True)
    assert ended == [[0, 1, 2, 3]] * 2
    assert (crawl.status()["done"], crawl.status()["failed"]) == (4, 0)
    assert "computed at depth 3" in crawl.why("n=0")
    assert not pipeline.graph.to_networkx(crawl)


def test_a_failure_or_a_skip_commits_nothing_and_retry_failed_leaves_one_row(
    crawl, host, handlers, given, out
):
    host.routes |= fan(3) | {"/next": page()}

    def faulty(page):
        yield Record("r", {"url": page.url})
        yield Task("/next", handler="note")
        if page.url.endswith("0"):
            raise Skip("not wanted")
        return {}["missing"]

    handlers.on("item")(faulty)
    result = crawl(handlers=given(Task("/0", handler="item"), Task("/1", handler="item")))
    skipped, failed = result.pages()["/0"], result.pages()["/1"]
    assert (skipped["skipped"], skipped["error"], failed["status"]) == ("not wanted", None, 200)
    line = faulty.__code__.co_firstlineno + 5
    assert failed["error"] == f"{__file__}, line {line}: KeyError: 'missing'"
    assert "in faulty" in failed["traceback"]
    assert (result.records("r"), host.count("/next")) == ([], 0)
    status = pipeline.open(out).status()
    assert [status[state] for state in ("done", "failed", "skipped", "running", "waiting")] == [
        1,
        1,
        1,
        0,
        0,
    ]
    with pytest.raises(pipeline.WavecrawlError, match="1 page failed"):
        crawl(handlers=handlers, strict=True)
    handlers.on("item")(lambda page: [Record("r", {"ok": True}), Task("/next", handler="note")])
    assert crawl(handlers=handlers, retry_failed=True, strict=True).good() == {
        "/",
        "/0",
        "/1",
        "/next",
    }
    # The new code has got both stored pages, so neither was left to retry.
    assert (result.records("r"), host.count("/0"), host.count("/1")) == ([{"ok": True}] * 2, 1, 2)


@pytest.mark.parametrize(
    ("thing", "cause"),
    [
        (Task("/a", handler="ntoe"), "no handler is named 'ntoe'; did you mean 'note'?"),
        (Task(), "only computes"),
        (Task("/a", data={1}), "must be JSON"),
        (Task("/a", data="x" * 2**20), "over the limit"),
        (Task("/a", headers={"authorization": "x"}), "handlers.host()"),
        (Task("/a", headers={"A": "1\r\nB: 2"}), "one line"),
        (Task("/a", method="GET /"), "not an HTTP method"),
        (Task("/a", timeout=-1), "timeout must be"),
        (Task("/a", save_as="../x"), "within media/"),
        (Task("/a", save_as="/x"), "within media/"),
        (Record("../r", {"a": 1}), "cannot name records"),
        (Record("r", {"a": {"b": object}}), "the field 'a.b' cannot hold"),
        (Record("r", {"a": 1}, key="id"), "must name a field"),
        ({"a": 1}, "yields Task and Record, not dict"),
    ],
)
def test_what_is_unusable_is_named_with_its_line(crawl, host, given, thing, cause):
    def front(page):
        yield thing

    (handlers := given()).on("default")(front)
    error = crawl(handlers=handlers).pages()["/"]["error"]
    assert error.startswith(f"{__file__}, line {front.__code__.co_firstlineno + 1}: ")
    assert cause in error


@pytest.mark.long
def test_a_handler_that_hangs_costs_only_itself(crawl, host, handlers, given):
    @handlers.on("work")
    def work(page):
        while page.task.data == "spin":
            pass
        time.sleep(8 if page.task.data == "sleep" else 0)
        yield Record("r", {"data": str(page.task.data)})

    tasks = [
        Task(handler="work", data=data, key=str(data), timeout=3)
        for data in ("spin", "sleep", *range(6))
    ]
    result = crawl(handlers=given(*tasks))
    assert [row["data"] for row in result.records("r")] == list("012345")
    for key in ("spin", "sleep"):
        assert "did not end within 3 s" in result.tasks()[key]["error"]
        assert "in work" in result.tasks()[key]["traceback"]


def test_retry_pauses_the_host_and_uses_no_attempt(crawl, host, handlers, given, tmp_path):
    host.routes |= fan(8) | {
        "/limited": lambda hit: text("fine") if hit.nth > 2 else text("wait", 403)
    }

    @handlers.on("api", statuses=[403])
    def api(page):
        if page.status == 403:
            raise Retry(3)

    given(
        Task("/limited", handler="api", priority=1),
        *(Task(f"/{n}", handler="note") for n in range(8)),
    )
    assert (
        len(crawl(handlers=handlers, retries=0, delay=0.7, cache=tmp_path / "cache").good()) == 10
    )
    first = next(hit.end for hit in host.log if hit.path == "/limited")
    assert max(b.start - a.start for a, b in pairwise(host.log) if first <= b.start) > 2.9


def test_retries_that_never_end_fail_the_task(crawl, handlers, given, monkeypatch):
    monkeypatch.setattr(limits, "POSTPONEMENTS", 3)

    @handlers.on("again")
    def again(page):
        raise Retry(0)

    result = crawl(handlers=given(Task(handler="again", key="k")))
    assert "more than 3 retries" in result.tasks()["k"]["error"]


def test_the_start_hook_can_log_in_and_its_forced_task_runs_once_in_a_round(
    crawl, host, serve, handlers, given, out
):
    api = serve({"/": text("")})

    @given().on_start
    def log_in():
        handlers.host(api.url, headers={"Cookie": "session=1"})
        yield Task(api.url, handler="note", force=True)

    journal = out / ".wavecrawl/journal.json"
    for outcome, requests in (("running", 1), ("finished", 1), ("finished", 2)):
        crawl(handlers=handlers)
        assert [hit.headers["cookie"] for hit in api.pages_asked()] == ["session=1"] * requests
        journal.write_text(journal.read_text().replace("finished", outcome))


def test_a_host_with_its_own_settings_and_secrets(fetch, host, serve, handlers, given, out):
    api = serve(
        fan(12, slow(0.4, text("ok"))) | {"/robots.txt": text("User-agent: *\nDisallow: /")}
    )
    api.routes["/away"] = redirect(host.url + "/landed")
    handlers.host(
        api.url, delay=0, per_host=4, robots=False, headers={"Authorization": "Bearer hush-hush"}
    )
    handlers.on("leak")(lambda page: int("Bearer hush" + page.task.data))
    given(
        Task(api.url + "/away"),
        Task(handler="leak", data="-hush"),
        *(Task(f"{api.url}/{n}", handler="note") for n in range(12)),
    )
    assert len(fetch(handlers=handlers, delay=1, per_host=1).records("notes")) == 12
    assert (api.count("/robots.txt"), api.most_at_once(), host.count("/landed")) == (0, 4, 1)
    assert {hit.headers["authorization"] for hit in api.log} == {"Bearer hush-hush"}
    assert not [hit for hit in host.log if "authorization" in hit.headers]
    stored = pipeline.open(out)
    assert (
        "hush-hush"
        not in json.dumps(stored.status())
        + stored.pages.compute().to_csv()
        + (out / "crawl.log").read_text()
    )


def test_a_rendered_task_gives_its_handler_the_dom(crawl, host, handlers, given, tmp_path):
    host.routes |= {"/app": scripted("add('/made')"), "/made": page()}
    handlers.on("app")(lambda page: Record("r", {"links": page.css("a::attr(href)")}))
    given(Task("/app", handler="app", render=True))
    failed = crawl(handlers=handlers, browser=tmp_path / "none").pages()["/app"]
    assert "needs a render" in failed["error"]
    result = crawl(handlers=handlers, retry_failed=True)
    assert result.records("r") == [{"links": ["/made"]}]
    assert result.screenshot("/app").size == (1024, 768)
    assert (result.links()["/app", "/made"]["found_in"], host.count("/made")) == ("dom", 0)


@pytest.mark.long
def test_a_file_and_its_neighbour_reach_workers_that_have_neither(cluster, start, stored, tmp_path):
    (code := tmp_path / "code").mkdir()
    (code / "beside.py").write_text(
        "import functools\n@functools.cache\ndef shout(text):\n    return text.upper()"
    )
    (code / "site.py").write_text(
        "import pipeline, beside\nhandlers = pipeline.Handlers()\n"
        "handlers.on('default')(lambda page: pipeline.Record('r', {'t': beside.shout(page.title)}))"
    )
    dask = cluster()
    dask.worker(env=python_with(tmp_path / "without", "import sys; sys.modules['beside'] = None"))
    assert start("--handlers", code / "site.py", "--scheduler", dask.address).wait() == 0
    assert stored.records("r") == [{"t": "PAGE"}]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("x = 1\ndef f(:", "site.py, line 2: SyntaxError"),
        ("x = 1\nimport absent", "site.py, line 2: ModuleNotFoundError"),
        (
            "import pipeline\n@pipeline.Handlers().on\ndef f(page): 0",
            "line 2: InputError: give the handler a name",
        ),
        ("x = 1", "must set the name `handlers`"),
    ],
)
def test_a_file_that_does_not_import(host, out, tmp_path, code, cause):
    (tmp_path / "site.py").write_text(code)
    result = wavecrawl("run", host.url, "--out", out, "--handlers", tmp_path / "site.py")
    assert (result.returncode, result.stderr.count("\n"), out.exists()) == (2, 1, False)
    assert cause in result.stderr
