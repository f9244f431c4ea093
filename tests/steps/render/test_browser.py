"""Pages that need a browser, and pages that have hung one."""

import threading
import time

import pytest

import pipeline
from pipeline.core import limits
from tests.support.web import fan, page, redirect, reply, scripted, slow, text


def _late_end(body, kind):
    def route(_):
        whole = reply(body, kind=kind)
        yield whole[:-5]
        time.sleep(0.7)
        yield whole[-5:]

    return route


def test_a_picture_that_a_script_adds_is_awaited(crawl, host):
    picture = "<svg xmlns='http://www.w3.org/2000/svg'><rect width='9999' height='9999'/></svg>"
    add = "onload = () => document.body.innerHTML = '<img src=/a.svg width=1000 height=700>'"
    host.routes = {"/": scripted(add), "/a.svg": _late_end(picture, "image/svg+xml")}
    assert crawl(render="all").screenshot("/").getpixel((900, 600)) == (0, 0, 0)


def test_a_service_worker_fetches_no_page(crawl, host):
    register = "navigator.serviceWorker.register('/sw.js'); setTimeout(() => add('/a'), 1000)"
    worker = reply("onfetch = e => e.respondWith(fetch(e.request))", kind="text/javascript")
    host.routes = {"/": scripted(register), "/sw.js": worker, "/a": page()}
    assert crawl(render="all").renders()["/a"]["screenshot"]
    assert (host.count("/a"), host.count("/sw.js")) == (1, 0)


def test_a_screenshot_has_the_styles_and_the_page_is_fetched_once(crawl, host):
    host.routes = {
        "/": page(extra='<link rel=stylesheet href="/s.css">'),
        "/s.css": reply("html{background:#06c}", kind="text/css"),
    }
    picture = crawl(render="all").screenshot("/")
    assert (picture.size, picture.getpixel((900, 600))) == ((1024, 768), (0, 0x66, 0xCC))
    assert host.count("/") == 1


def test_full_page_has_a_limit(crawl, host):
    tall = "<style>body{margin:0}</style><div style='height:%dpx'></div>"
    host.routes = {"/": page(extra=tall % 2000), "/far": page(extra=tall % 90_000)}
    result = crawl(host.url, host.url + "/far", render="all", full_page=True)
    assert result.screenshot("/").size == (1024, 2000)
    assert result.screenshot("/far").size == (1024, limits.SCREENSHOT_HEIGHT)


def test_links_that_only_scripts_make(crawl, host):
    shadow = "document.querySelector('p').attachShadow({mode: 'open'})"
    scripts = {
        "api": "fetch('/api').then(r => r.json()).then(l => l.forEach(add))",
        "timer": "setTimeout(() => add('/to-timer'), 400)",
        "leave": "location.replace('/to-leave')",
        "popup": "open('/to-popup')",
        "shadow": f"{shadow}.innerHTML = '<a href=/to-shadow>x</a>'",
        "dialogs": "alert(); confirm(); prompt(); onbeforeunload = () => 'x'; add('/to-dialogs')",
        "import": "onload = () => import('/moved.js').then(module => add(module.target))",
        "poll": "add('/to-poll'); setInterval(() => fetch('/poll-again'), 200)",
    }
    host.routes = {f"/run-{name}": scripted(code, "/") for name, code in scripts.items()}
    host.routes["/"] = page(*host.routes)
    host.routes["/api"] = slow(0.7, reply('["/to-api", "/"]', kind="application/json"))
    host.routes["/moved.js"] = redirect("/module.js")
    host.routes["/module.js"] = _late_end("export const target = '/to-import'", "text/javascript")
    result = crawl(render="all", per_host=4)
    found = {ends for ends, row in result.links().items() if row["found_in"] == "dom"}
    assert found == {(f"/run-{name}", f"/to-{name}") for name in scripts}
    assert all(host.count(f"/to-{name}") == 1 for name in scripts)
    assert all(row["screenshot"] and not row["error"] for row in result.renders().values())


@pytest.mark.long
def test_a_hung_page_costs_only_itself(crawl, host):
    host.routes = {
        "/": scripted("for (;;) alert(1)", "/spin"),
        "/spin": scripted("for (;;);", "/a"),
        "/a": page(),
    }
    result = crawl(render="all", timeout=10, per_host=1)
    assert "--timeout" in result.renders()["/spin"]["error"]
    assert result.screenshot("/a").getpixel((900, 600)) == (255, 255, 255)


def test_only_pages_go_to_the_browser(crawl, host):
    attachment = b"Content-Disposition: attachment\r\n"
    host.routes = {
        "/": page("/get", "/gone", "/saved"),
        "/get": redirect("/file"),
        "/file": reply("%PDF-", kind="application/pdf", head=attachment),
        "/saved": reply("<p>text", head=attachment),
    }
    renders = crawl(render="all").renders()
    assert (
        {name for name, row in renders.items() if row["screenshot"]}
        == renders.keys()
        == {"/", "/saved"}
    )


def test_wait_for(crawl, host):
    host.routes = {"/": scripted("setTimeout(() => add('/late'), 2500)")}
    assert ("/", "/late") in crawl(render="auto", wait_for="a[href]").links()


def test_per_host_bounds_the_renders(crawl, host):
    host.routes = fan(8, page(extra="<script>fetch('/busy?' + location.pathname)</script>"))
    host.fallback = slow(0.3, page())
    assert len(crawl(render="all", per_host=2).renders()) == 9
    busy = [hit for hit in host.log if hit.path.startswith("/busy")]
    assert len(busy) == 8
    assert max(sum(o.start <= hit.start < o.end for o in busy) for hit in busy) <= 2


def test_a_later_run_renders_from_stored_bodies(crawl, host):
    host.routes = {"/": scripted("add('/a')"), "/a": page()}
    assert crawl().good() == {"/"}
    assert crawl(render="all").renders().keys() == {"/", "/a"}
    assert host.count("/") == 1


def test_without_bodies_a_later_render_fetches_again(crawl, host):
    host.routes = {"/": scripted("add('/a')"), "/a": page()}
    crawl(bodies=False)
    result = crawl(render="all", bodies=False)
    assert result.renders().keys() == {"/", "/a"}
    assert (host.count("/"), host.count("/a"), result.rows("bodies")) == (2, 1, [])


def _sections(host, size):
    """Three kinds of page, of which only /app/ has links that need its script."""
    for n in range(size):
        host.routes[f"/plain/{n}"] = page()
        host.routes[f"/counter/{n}"] = scripted("localStorage.seen = 1")
        host.routes[f"/app/{n}"] = scripted("add('/end' + location.pathname)")
    host.routes["/"] = page(*host.routes)


def test_auto_renders_the_group_that_needs_it_and_samples_the_rest(crawl, host, out):
    _sections(host, 30)
    result = crawl(render="auto", per_host=4)
    assert {f"/end/app/{n}" for n in range(30)} <= result.pages().keys()
    kinds = [name.split("/")[1] for name in result.renders()]
    assert (kinds.count("plain"), kinds.count("app")) == (0, 30)
    assert 5 <= kinds.count("counter") <= 8
    estimate = pipeline.open(out).status()["render_estimate"]
    assert estimate["pages_spared"] + estimate["pages_sampled"] == 30
    assert 0 < estimate["pages_at_most"] <= estimate["pages_spared"]
    assert crawl(render="auto").renders() == result.renders()


def test_auto_repeats_its_sample_and_a_pattern_overrides_it(crawl, host, tmp_path):
    _sections(host, 12)
    first = crawl(render="auto", exclude="/app/").renders()
    second = crawl(render="auto", exclude="/app/", render_pattern="plain/3$", out=tmp_path / "b")
    assert second.renders().keys() == {*first, "/plain/3"}


def test_drawn_pages_get_screenshots_that_lead_nowhere_new(crawl, host, out):
    host.routes = fan(2) | {"/1": page(extra="<img src=/x onerror='location=\"/new\"'>")}
    result = crawl(render="auto", draw=True)
    assert all(row["screenshot"] for row in result.renders().values())
    assert result.renders().keys() == result.pages().keys() == {"/", "/0", "/1"}
    assert (out / "graph.pdf").read_bytes().count(b"/Subtype /Image") >= 1


def test_no_render_starts_while_its_host_is_paused(crawl, host):
    wait, paused = reply("", 429, head=b"Retry-After: 6\r\n"), threading.Event()
    host.routes = {
        "/": page("/a", "/busy"),
        "/a": lambda _: paused.wait(60) and slow(0.5, page(extra="<img src=/rendering>"))(_),
        "/busy": lambda hit: page() if hit.nth > 1 else paused.set() or wait,
    }
    crawl(render="all")
    first = {hit.path: hit for hit in reversed(host.log)}
    assert first["/rendering"].start - first["/busy"].end >= 5.9


def test_a_failed_render_is_tried_again_and_counted_until_it_works(crawl, host, out):
    host.routes = fan(12) | {"/late": page(), "/app.js": text("", 503)}
    host.routes["/0"] = page(extra='<body><script src="/app.js"></script>')
    assert crawl(render="auto", resources=False).renders()["/0"]["error"]
    facts = pipeline.open(out).status()
    assert (facts["renders"], facts["gaps"]["failed_renders"], host.count("/app.js")) == (0, 1, 2)
    script = "document.body.innerHTML = '<a href=/late>x</a>'"
    host.routes["/app.js"] = reply(script, kind="text/javascript")
    assert "/late" in crawl(render="auto", retry_failed=True).good()
    facts = pipeline.open(out).status()
    assert (facts["renders"], facts["gaps"]["failed_renders"]) == (1, 0)


def test_a_failed_render_is_replaced_in_its_sample(crawl, host):
    host.routes = fan(20, page(extra='<script src="/app.js"></script>'))
    working = reply("", kind="text/javascript", head=b"Cache-Control: no-store\r\n")
    host.routes["/app.js"] = lambda hit: working if hit.nth > 2 else text("", 503)
    renders = crawl(render="auto", retries=0, per_host=1).renders().values()
    assert sum(bool(row["error"]) for row in renders) == 2
    assert sum(not row["error"] for row in renders) >= 5


def test_scripts_see_a_given_cookie(crawl, host):
    host.routes = {"/": scripted("add('/' + document.cookie)"), "/id=7": page()}
    assert "/id=7" in crawl(render="all", header={"Cookie": "id=7"}).good()
