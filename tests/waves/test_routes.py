"""The views of a single-page app are pages, and a stub leads to the page behind it."""

import json
import re

import pytest

import pipeline
from tests.support.web import page, redirect, reply, scripted

SHELL = '<!doctype html><title>App</title><div id=app>Loading</div><script src="/app.js"></script>'


def app(views, where="location.hash"):
    """A script that shows the title and the links of the view that `where` names."""
    code = f"""const [title, ...links] = {json.dumps(views)}[{where}] ?? ["Not found"];
    document.title = title;
    app.innerHTML = `<h1 id=top>${{title}}</h1>`;
    app.innerHTML += links.map(h => `<a href="${{h}}">go</a>`).join("")"""
    return reply(code, kind="text/javascript")


def titles(stored):
    return {name: row["title"] for name, row in stored.pages().items()}


@pytest.mark.parametrize("bodies", [True, False])
def test_each_route_is_a_page_and_they_share_one_document(bodies, crawl, host):
    views = {
        "": ["Home", "#/", "#!", "#top", "#/shop", "#!about"],
        "#/shop": ["Shop", "#/shop?at=top", "#/shop#top", "#/item?id=1"],
        "#/item?id=1": ["Item"],
        "#!about": ["About"],
    }
    host.routes = {"/": reply(SHELL), "/app.js": app(views)}
    assert titles(crawl(render="auto", bodies=bodies)) == {
        "/": "Home",
        "/#/shop": "Shop",
        "/#/item?id=1": "Item",
        "/#!about": "About",
    }
    # Without bodies, it may be fetched again for its own render, and once for all its routes.
    assert host.count("/") <= (1 if bodies else 3)


def test_seeds_and_tasks_get_their_own_views(crawl, host):
    views = {"#/list": ["List", "#/1", "#/2"], "#/1": ["One"], "#/2": ["Two"]}
    host.routes = {"/old": redirect("/"), "/": reply(SHELL), "/app.js": app(views)}
    handlers = pipeline.Handlers()

    @handlers.on("default")
    def view(page):
        yield pipeline.Record("views", {"heading": page.css("h1::text")[0]})
        yield from map(pipeline.Task, page.links)

    stored = crawl(host.url + "/old#/list", render="auto", handlers=handlers)
    assert sorted(row["heading"] for row in stored.records("views")) == ["List", "One", "Two"]
    assert host.count("/") == 1


def test_a_view_that_the_app_does_not_name_is_titled_by_its_heading(crawl, host):
    host.routes["/"] = scripted("document.body.innerHTML = `<h1>View ${location.hash}</h1>`")
    stored = crawl(host.url + "/#/a", host.url + "/#/b", render="auto")
    assert titles(stored) == {"/#/a": "View #/a", "/#/b": "View #/b"}
    assert list(pipeline.audit(stored.out)["repeated_titles"].title) == ["Page", "Page"]
    pipeline.export(stored.out, "warc", stored.out / "site.warc")
    assert re.findall("WARC-Target-URI: (\\S+)", (stored.out / "site.warc").read_text()) == [
        host.url + "/"
    ]


def test_a_page_without_scripts_has_no_routes(crawl, host):
    host.routes["/"] = page("#/a", "#!b")
    assert set(crawl(render="all").pages()) == {"/"}


def test_a_shell_that_comes_with_a_404_is_rendered_and_an_error_page_is_not(crawl, host):
    views = {"/": ["Home", "/shop", "/gone"], "/shop": ["Shop", "/item"], "/item": ["Item"]}
    gone = reply("<title>Gone</title><a href=/>Home</a><script src=/app.js></script>", 404)
    host.routes = {"/": reply(SHELL), "/app.js": app(views, "location.pathname"), "/gone": gone}
    host.fallback = reply(SHELL, 404)
    stored = crawl(render="auto")
    assert titles(stored) == {"/": "Home", "/shop": "Shop", "/item": "Item", "/gone": "Gone"}
    assert stored.pages()["/item"]["status"] == 404
    assert "/gone" not in stored.renders()


@pytest.mark.parametrize("render", ["auto", "all"])
def test_a_stub_that_sets_a_cookie_leads_to_the_page(render, crawl, host, tmp_path):
    stub = scripted("document.cookie = 'js=1; path=/'; location.reload()")

    def behind_stub(response):
        return lambda hit: response if hit.headers.get("cookie") == "js=1" else stub

    host.routes = {"/": behind_stub(page("/a", title="Home")), "/a": behind_stub(page(title="A"))}
    handlers = pipeline.Handlers()

    @handlers.on("default")
    def titled(page):
        yield pipeline.Record("titles", {"title": page.title})
        yield from map(pipeline.Task, page.links)

    stored = crawl(render=render, handlers=handlers, cache=tmp_path / "cache")
    assert titles(stored) == {"/": "Home", "/a": "A"}
    assert sorted(row["title"] for row in stored.records("titles")) == ["A", "Home"]


def test_a_stub_that_never_gives_way_is_a_failed_render(crawl, host):
    host.routes["/"] = scripted("document.cookie = 'js=1'; location.reload()")
    stored = crawl(render="auto")
    assert stored.renders()["/"]["error"] == "it only sets a cookie and reloads"
    assert (host.count("/"), stored.status()["state"]) == (4, "incomplete")
