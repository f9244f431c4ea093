"""A crawl says which traps it has found, and the user can undo that."""

import secrets

import pytest

import pipeline
from tests.support.runs import wait_until, wavecrawl
from tests.support.web import page, reply, sitemap, text


@pytest.fixture
def calendar(host):
    """A calendar with 120 empty years, which it reports as the pattern that this returns."""

    def year(hit):
        now = int(hit.path.partition("year=")[2] or 2000)
        return page(f"/events?year={min(2120, now + 1)}", extra="<p>No events")

    host.routes["/robots.txt"] = text("")
    host.fallback = year
    return f"{host.url}/events?*year=*"


def test_a_trap_is_explained_and_released_after_the_run(calendar, crawl, out, tab):
    stored = crawl()
    [trap] = stored.status()["traps"]
    assert (trap["pattern"], trap["held"], trap["with_news"]) == (calendar, 1, 0)
    assert stored.status()["state"] == "finished" and "/events?year=2115" not in stored.pages()
    assert "one date leads to the next" in pipeline.open(out).why(trap["examples"][0])
    assert f"{calendar} holds back 1 URL" in wavecrawl("status", out).stdout
    pipeline.report(out, screenshots=False)
    tab.go((out / "report.html").as_uri())
    tab.until_text("#notes", "one date leads to the next")

    mistyped = wavecrawl("release", out, calendar[:-1])
    assert (mistyped.returncode, "did you mean" in mistyped.stderr) == (2, True)
    assert wavecrawl("release", out, calendar).returncode == 0
    assert "/events?year=2120" in crawl().pages()


def test_a_trap_is_released_from_the_control_page(calendar, client, host, out, tab, stored):
    options = {"out": out, "delay": 0, "render": "none", "draw": False, "serve": True}
    running = pipeline.start(host.url + "/", client=client, **options)
    try:
        tab.go(running.control_url)
        tab.until_text("#traps", "samples had anything new")
        wait_until(lambda: all(trap["is_decided"] for trap in running.view()["traps"]))
        tab.until("!document.querySelector('#traps').innerText.includes('so far')")
        tab.click("#traps button")
        wait_until(lambda: "/events?year=2120" in stored.pages())
    finally:
        running.stop()


@pytest.mark.long
@pytest.mark.parametrize("names_its_own", [False, True])
def test_a_handler_is_protected_unless_it_names_the_urls(names_its_own, calendar, crawl):
    handlers = pipeline.Handlers()

    @handlers.on("default")
    def follow(page):
        return map(pipeline.Task, page.css("a::attr(href)") if names_its_own else page.links)

    assert ("/events?year=2120" in crawl(handlers=handlers).pages()) == names_its_own


def test_a_sitemap_or_a_seed_frees_a_held_url(calendar, crawl, host):
    [first] = crawl().status()["traps"][0]["examples"]
    stored = crawl(first)
    [second] = stored.status()["traps"][0]["examples"]
    host.routes["/sitemap.xml"] = reply(sitemap(second), kind="text/xml")
    urls = {row["url"] for row in crawl(sitemaps=True).rows("pages")}
    assert first != second and urls >= {first, second}


def test_links_lead_to_the_fetched_page_and_keep_how_they_were_written(crawl, host, out):
    def topic(hit):
        number, sid = int(hit.path.partition("?")[0][2:] or 0), secrets.token_hex(16)
        near = range(max(0, number - 3), min(40, number + 2))
        links = (f"/t{n}?sid={sid}&utm_source=x" for n in near)
        return page(*links, title=f"Topic {chr(97 + number % 26) * (1 + number // 26)}")

    host.routes["/robots.txt"] = text("")
    host.fallback = topic
    stored = crawl()
    pages, links = stored.pages(), stored.links()
    assert len({name.partition("?")[0] for name in pages}) == 41 and len(pages) < 90
    last = {ends: row for ends, row in links.items() if ends[0].startswith("/t39?")}
    assert last and all(target in pages for _, target in last)
    assert all(row["written"].endswith("&utm_source=x") for row in links.values())
    assert "is taken for" in pipeline.open(out).why(next(iter(last.values()))["written"])
