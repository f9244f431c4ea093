"""A diff calls a page or a link gone, or new, only if the other crawl shows it."""

import pytest

import pipeline
from pipeline.results.analysis.diff import Comparison
from pipeline.results.drawing.changes import changed_scene
from pipeline.results.drawing.scene import GONE, NEW
from tests.support.web import page, redirect, reply, scripted, sitemap, text


@pytest.fixture
def compare(host):
    """Returns the first columns of each table of a diff as paths, and checks the map by them."""

    def run(old, new):
        comparison = Comparison(*(pipeline.open(each.out).reader for each in (old, new)))
        found = {
            name: {
                (row.get("url") or "{source} {target}".format_map(row)).replace(host.url, "")
                for row in table.to_dict("records")
            }
            for name, table in comparison.findings().items()
        }
        scene = changed_scene(comparison, None, None)[1]
        names = [node.page.url.replace(host.url, "") for node in scene.nodes]
        assert len(set(names)) == len(names)
        for mark, word in ((GONE, "gone"), (NEW, "new")):
            marked = {
                n for n, node in zip(names, scene.nodes, strict=True) if node.page.mark == mark
            }
            links = {f"{names[x.source]} {names[x.target]}" for x in scene.links if x.mark == mark}
            assert marked == found[f"{word}_pages"]
            assert links == {x for x in found[f"{word}_links"] if x.split()[1] in names}
        return found

    return run


def test_what_lies_behind_an_unread_page_is_neither_gone_nor_new(crawl, host, tmp_path, compare):
    hubs = ["/failing", "/silent", "/barred", "/excluded", "/moved", "/shell", "/deleted"]
    behind = {f"{hub[:3]}/child" for hub in hubs[:-1]}
    host.fallback = page()
    host.routes = {hub: page(f"{hub[:3]}/child") for hub in hubs} | {
        "/": page(*hubs, "/dropped", "/nofollow", "/app"),
        "/robots.txt": text(""),
        "/app": scripted("add('/scripted')", "/"),
        "/fa/child": page("/grandchild"),
        "/dropped": page("/dropped-too"),
        "/sitemap.xml": reply(sitemap(f"{host.url}/listed"), kind="text/xml"),
    }
    old = crawl(
        f"{host.url}/", f"{host.url}/seed", out=tmp_path / "old", sitemaps=True, render="auto"
    )
    host.routes |= {
        "/": page(*hubs, "/app", extra="<a rel=nofollow href=/nofollow>link</a>"),
        "/robots.txt": text("User-agent: *\nDisallow: /barred"),
        "/failing": reply("<title>Sorry</title>Come back later", 500),
        "/silent": b"",
        "/moved": redirect("/barred"),
        "/shell": scripted("add('/sh/child')"),
        "/deleted": text("", 410),
    }
    new = crawl(out=tmp_path / "new", exclude="/excluded", retries=0)

    unreached = behind | {"/barred", "/excluded", "/nofollow", "/grandchild"}
    unreached |= {"/scripted", "/listed", "/seed"}
    for found, word, opposite in (
        (compare(old, new), "gone", "new"),
        (compare(new, old), "new", "gone"),
    ):
        assert found[f"{word}_pages"] == {"/dropped", "/dropped-too", "/deleted", "/de/child"}
        assert found[f"{word}_links"] == {
            "/ /dropped",
            "/dropped /dropped-too",
            "/deleted /de/child",
        }
        assert found["unreached_pages"] == unreached
        assert {"/failing /fa/child", "/app /scripted"} <= found["uncompared_links"]
        assert found["statuses"] == {"/failing", "/silent", "/moved", "/deleted"}
        assert not (found[f"{opposite}_pages"] or found[f"{opposite}_links"] or found["titles"])
        assert "/failing" not in found["texts"]


def test_a_page_may_have_moved_behind_what_a_crawl_did_not_read(crawl, host, tmp_path, compare):
    host.routes = {"/": page("/dead", "/post"), "/post": page(), "/dead": page()}
    old = crawl(out=tmp_path / "old")
    host.routes = {
        "/": page("/dead", "/archive"),
        "/archive": page("/2024"),
        "/2024": page("/post"),
    }
    crawls = [crawl(out=tmp_path / "few", max_pages=3), crawl(out=tmp_path / "flat", max_depth=1)]
    host.routes["/archive"] = text("", 500)
    for new in [*crawls, crawl(out=tmp_path / "failed", retries=0)]:
        found = compare(old, new)
        assert (found["gone_pages"], found["unreached_pages"]) == ({"/dead"}, {"/post"})
    assert "not called gone: 1" in " ".join(pipeline.diff(old.out, new.out).notes)
