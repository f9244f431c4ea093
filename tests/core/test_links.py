"""A crawl follows no link that would change the site or end its login."""

import pytest

import pipeline
from tests.support.web import page, redirect, reply, sitemap

LOGIN = {"header": {"Cookie": "session=1234"}}


@pytest.mark.parametrize(
    ("anchor", "reason"),
    [
        ('<a href="/accounts/logout/">Bye</a>', "log out"),
        ('<a href="/index.php?title=Special:UserLogout">Bye</a>', "log out"),
        ('<a href="/leave">Sign out</a>', "log out"),
        ('<a href="/leave">Log out ann</a>', "log out"),
        ('<a href="/leave" aria-label="Sign out"><i></i></a>', "log out"),
        ('<a href="/logout_user">Bye</a>', "log out"),
        ('<a href="/post.php?action=trash&_wpnonce=1f">Bin</a>', "token"),
        ('<a href="/posts/1" data-method="delete">Bin</a>', "DELETE"),
        ('<a href="/posts/1" data-turbo-method="POST">Like</a>', "POST"),
        ('<a href="/drop" onclick="return confirm(\'Sure?\')">Bin</a>', "confirmation"),
    ],
)
def test_an_unsafe_link_is_left_out_with_its_reason(crawl, host, out, anchor, reason):
    host.routes["/"] = page("/help/how-to-log-out", extra=anchor)
    links = crawl(**LOGIN).links()
    assert [hit.path for hit in host.pages_asked()] == ["/", "/help/how-to-log-out"]
    [target] = [link["target"] for link in links.values() if link["unsafe"]]
    assert reason in pipeline.open(out).why(target)
    assert pipeline.open(out).status()["gaps"]["unsafe"] == 1


def test_a_page_is_fetched_although_a_link_beside_deletes_it(crawl, host):
    host.routes = {"/": page("/1", extra='<a href="/1" data-method="delete">x</a>'), "/1": page()}
    assert crawl(**LOGIN).good() == {"/", "/1"}


def test_no_redirect_sitemap_or_earlier_run_leads_to_a_logout(crawl, host, out):
    host.routes = {
        "/": page("/leave", "/logout"),
        "/leave": redirect("/signout"),
        "/sitemap.xml": reply(sitemap(f"{host.url}/user/logout"), kind="text/xml"),
    }
    crawl(max_pages=1)
    crawl(max_pages=None, sitemaps=True, **LOGIN)
    assert [hit.path for hit in host.pages_asked()] == ["/", "/leave"]
    assert "it would log out" in pipeline.open(out).why(f"{host.url}/signout")


def test_a_render_asks_for_no_logout(crawl, host):
    extra = (
        '<img src="/doku.php?do=logout"><iframe src="/abmelden"></iframe><img src="/logout.svg">'
    )
    host.routes["/"] = page(extra=extra + "<script>fetch('/session/destroy')</script>")
    crawl(render="all", **LOGIN)
    assert [hit.path for hit in host.pages_asked()] == ["/", "/logout.svg"]


def test_without_a_login_a_page_about_logging_out_is_fetched(crawl, host):
    host.routes = {"/": page("/api/logout"), "/api/logout": page()}
    assert crawl().good() == {"/", "/api/logout"}


def test_the_rules_hold_for_scripted_links_and_for_handlers(crawl, host, tmp_path):
    anchors = "<a href=/logout>x</a><a href=/drop data-confirm=Sure>x</a><a href=/fine>x</a>"
    host.routes["/"] = page(extra=f"<body><script>document.body.innerHTML = '{anchors}'</script>")
    handlers = pipeline.Handlers()
    handlers.on("default")(lambda page: map(pipeline.Task, page.links))
    crawl(render="all", **LOGIN)
    crawl(render="all", out=tmp_path / "handled", handlers=handlers)
    assert [hit.path for hit in host.pages_asked()] == ["/", "/fine"] * 2
