"""A handler gets a page as the crawl saw it."""

import pytest

import pipeline
from pipeline import Record, Task
from tests.support.web import fan, page, reply, scripted


@pytest.fixture
def following(handlers):
    @handlers.on("default")
    def every_page(page):
        yield Record("headings", {"url": page.url, "text": "".join(page.css("h1::text"))})
        yield from map(Task, page.links)

    return handlers


def headings(stored):
    rows = stored.records("headings")
    return sorted((row["url"].removeprefix(stored.base), row["text"]) for row in rows)


@pytest.mark.parametrize("mode", ["auto", "all"])
def test_a_handler_gets_scripted_links_and_text(crawl, host, following, mode):
    heading = "document.body.insertAdjacentHTML('beforeend', '<h1>Late</h1>')"
    host.routes = {"/": scripted(f"add('/a'); {heading}"), "/a": page(extra="<h1>Plain</h1>")}
    stored = crawl(handlers=following, render=mode)
    assert headings(stored) == [("/", "Late"), ("/a", "Plain")]
    assert stored.links()["/", "/a"]["found_in"] == "dom"
    assert host.count("/") == 1


def test_a_group_is_rendered_only_if_its_handler_gains(crawl, host, following):
    host.routes = fan(20, page(extra="<h1>Same</h1><script>document.title = 'Other'</script>"))
    stored = crawl(handlers=following, render="auto")
    assert len(headings(stored)) == 21
    assert 5 <= len(stored.renders()) < 10


def test_a_script_that_empties_the_page_costs_no_record(crawl, host, following):
    emptying = "<h1>Kept</h1><script>document.body.replaceChildren()</script>"
    host.routes = {"/": page("/a", extra=emptying), "/a": page()}
    assert headings(crawl(handlers=following, render="auto")) == [("/", "Kept"), ("/a", "")]


def test_long_media_is_fetched_only_for_a_handler_that_reads_it(
    crawl, host, following, handlers, tmp_path
):
    film = bytes(300_000)
    host.routes = {"/": page("/film.mp4"), "/film.mp4": reply(film, kind="video/mp4")}
    stored = crawl(handlers=following)
    assert stored.pages()["/film.mp4"]["size"] == len(film)
    assert [row["url"] for row in stored.rows("bodies")] == [f"{host.url}/"]

    reading = pipeline.Handlers()

    @reading.on("default")
    def measure(page):
        yield Record("sizes", {"size": len(page.body)})
        yield from map(Task, page.links)

    sizes = crawl(handlers=reading, out=tmp_path / "read").records("sizes")
    assert len(film) in [row["size"] for row in sizes]
