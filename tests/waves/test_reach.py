"""Which URLs a crawl reaches, and how it accounts for the others."""

import gzip
import threading

import pipeline
from pipeline.core import limits
from tests.support.web import fan, page, redirect, reply, sitemap, text


def test_other_hosts_are_recorded_and_not_fetched(crawl, host, serve):
    other = serve({"/": page()})
    host.routes = {"/": page(other.url, "/out"), "/out": redirect(other.url + "/x")}
    assert ("/", other.url + "/") in crawl(allow_private=True).links()
    assert not other.log


def test_where_a_seed_lands_is_in_scope(crawl, host, serve):
    moved = serve({"/": page("/a"), "/a": page()})
    host.routes = {"/": redirect(moved.url, 301)}
    assert crawl(allow_private=True).good() == {moved.url + "/", moved.url + "/a"}


def test_prefix_and_patterns(crawl, host):
    host.fallback = page("/docs/a", "/docs/b.pdf", "/docs/old/c", "/blog/d")
    host.routes["/robots.txt"] = text("")
    result = crawl(
        host.url + "/docs/start", scope="prefix", include="/[a-d]", exclude=["pdf$", "old"]
    )
    assert result.good() == {"/docs/start", "/docs/a"}


def test_the_page_limit_is_exact_and_a_higher_one_extends(crawl, host, serve):
    hosts = [host, serve(), serve()]
    for each in hosts:
        each.routes = fan(40) | {"/robots.txt": text("User-agent: *\nDisallow: /1")}
    for limit in (1, 17, 17, 50):
        assert len(crawl(*(each.url for each in hosts), max_pages=limit).pages()) == limit
        assert sum(len(each.pages_asked()) for each in hosts) == limit


def test_a_higher_depth_limit_extends(crawl, host):
    host.routes = {"/": page("/1")} | {f"/{n}": page(f"/{n + 1}") for n in range(1, 9)}
    assert crawl(max_depth=0).good() == {"/"}
    assert crawl(max_depth=2).good() == {"/", "/1", "/2"}
    assert len(host.pages_asked()) == 3


def test_a_short_path_that_comes_late_corrects_stored_rows(crawl, host, stored):
    def once_x_is_stored(_):
        while "/x" not in stored.pages():
            threading.Event().wait(0.05)
        return page("/x")

    host.routes = {"/": page("/short", "/1"), "/1": page("/2"), "/2": page("/x")}
    host.routes |= {"/short": once_x_is_stored, "/x": page("/y"), "/y": page("/z")}
    pages = crawl(max_depth=3).pages()
    assert (pages["/x"]["depth"], pages["/x"]["parent"]) == (2, host.url + "/short")
    assert pages["/y"]["depth"] == 3
    assert (host.count("/x"), host.count("/z")) == (1, 0)


def test_restart_fetches_everything_again(crawl, host):
    host.routes = fan(3)
    crawl()
    host.routes = fan(1)
    assert crawl(restart=True).pages().keys() == {"/", "/0"}


def test_endless_redirects_end(crawl, host, out):
    host.fallback = lambda _: redirect(f"/r{len(host.pages_asked())}")
    host.routes = {"/robots.txt": text("")}
    assert len(crawl().pages()) == limits.REDIRECTS + 1
    assert "more than 20 redirects" in pipeline.open(out).why(host.url + "/r21")


def test_a_path_that_grows_for_ever_ends(crawl, host, out):
    host.fallback = page("a/b/")
    assert len(crawl().pages()) == limits.SEGMENT_REPEATS + 1
    assert pipeline.open(out).status()["left_out"]["repeats"] == 1


def test_sitemaps_of_every_kind(fetch, host):
    index = sitemap(
        *(host.url + n for n in ("/s.gz", "/s.txt", "/index")), tag="sitemap", root="sitemapindex"
    )
    host.routes = {
        "/robots.txt": text("Sitemap: /index\nSitemap: /moved\nSitemap: /missing\n"),
        "/index": reply(index, kind="text/xml"),
        "/s.gz": reply(gzip.compress(sitemap(host.url + "/a")), kind="application/gzip"),
        "/s.txt": text(f"{host.url}/b\r\n"),
        "/moved": redirect("/s.xml"),
        "/s.xml": reply(sitemap(host.url + "/c?x=1&y=2"), kind="text/xml"),
    }
    host.routes |= dict.fromkeys(["/", "/a", "/b", "/c?x=1&y=2"], page())
    result = fetch(sitemaps=True)
    assert {name: row["depth"] for name, row in result.pages().items()} == dict.fromkeys(
        ["/", "/a", "/b", "/c?x=1&y=2"], 0
    )
    assert "/missing: status 404" in result.log()


def test_sitemaps_nested_for_ever_end(crawl, host):
    def deeper(_):
        return reply(sitemap(f"{host.url}/s{len(host.log)}", tag="sitemap", root="sitemapindex"))

    host.routes, host.fallback = {"/robots.txt": text(""), "/": page()}, deeper
    assert crawl(sitemaps=True).good() == {"/"}
    assert len(host.log) == 2 + limits.SITEMAP_NESTING


def test_why_accounts_for_every_url(crawl, host, out):
    long = "/" + "n" * limits.URL_LENGTH
    outside = "http://elsewhere.test/"
    host.routes = {
        "/robots.txt": text("User-agent: *\nDisallow: /shut"),
        "/": page("/old", "/shut", "/skip", long, outside, extra="<a rel=nofollow href=/no>x</a>"),
        "/old": redirect("/new"),
        "/new": page("/deep"),
    }
    crawl(max_depth=1, exclude="skip")
    why = pipeline.open(out).why
    assert why(host.url + "/new").splitlines() == [
        f"{host.url}/new was fetched at depth 1 with status 200",
        f"  seed     {host.url}/",
        f"  link     {host.url}/old",
        f"  redirect {host.url}/new",
    ]
    reasons = {
        "/shut": "robots.txt disallows it",
        "/skip": "matches --exclude skip",
        "/deep": "beyond --max-depth 1",
        "/no": "nofollow",
        "/unheard": "is not known",
        long: "longer than 8,192",
    }
    for path, reason in reasons.items():
        assert reason in why(host.url + path)
    assert "outside --scope site" in why(outside)
