import json

import pytest
from lxml import etree

import pipeline
from pipeline.results.analysis import changed_words
from tests.results.analysis.conftest import article, prose
from tests.support.runs import wavecrawl
from tests.support.web import page, redirect, reply, text


def version(is_new):
    kept = ["/same", "/status", "/title", "/text", "/look", "/moved", "/rising", "/data"]
    more = ["/rising"] * is_new
    return {
        "/": page(*kept, "/new" if is_new else "/gone"),
        "/new": page(),
        "/gone": page(),
        "/rising": page(extra="<b>in</b>line" if is_new else "inline"),
        "/data": text(f"{is_new}"),
        "/same": page(extra=f"<script>const nonce = {is_new + 1}</script><!-- {is_new} -->"),
        "/status": text("", 404) if is_new else page(),
        "/moved": redirect("/same") if is_new else page(),
        "/title": page(title="After" if is_new else "Before"),
        "/text": article(
            "text", words=prose(1) + " more" * is_new, head="<style>p{display:none}</style>"
        ),
        "/look": page(
            *more, extra=f"<style>html{{background:{'red' if is_new else 'white'}}}</style>"
        ),
    }


@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_what_has_changed_is_listed_and_marked(crawl, host, serve, tmp_path, is_elsewhere):
    old, new, later = tmp_path / "old", tmp_path / "new", serve() if is_elsewhere else host
    render = "none" if is_elsewhere else "all"
    host.routes = version(False)
    crawl(out=old, render=render, bodies=not is_elsewhere)
    later.routes = version(True)
    crawl(later.url, out=new, render=render)
    done = wavecrawl("diff", old, new, "--json", "--map", tmp_path / "map.svg", "--no-screenshots")
    found = json.loads(done.stdout.replace(later.url, ""))
    notes = " ".join(found.pop("notes"))
    assert [row["url"] for row in found.pop("ranks")][:1] in (["/same"], ["/rising"])
    expected = {
        "new_pages": ["/new"],
        "gone_pages": ["/gone", "/status"],
        "new_dead_urls": [],
        "moved_pages": ["/moved"],
        "statuses": ["/moved", "/status"],
        "indexability": [],
        "canonicals": [],
        "descriptions": [],
        "headings": [],
        "resources": [],
        "titles": ["/title"],
        "texts": ["/text", "/data", "/look"],
        "looks": ["/look"],
        "new_links": ["/ /new", "/look /rising"],
        "gone_links": ["/ /gone"],
        "unreached_pages": [],
        "uncompared_links": [],
    }
    if is_elsewhere:
        for name in ("texts", "looks", "indexability", "canonicals", "descriptions", "headings"):
            del expected[name]
        assert (
            "--no-bodies" in notes
            and "No page has a screenshot" in notes
            and "are compared with" in notes
        )
    assert {
        name: [row.get("url") or "{source} {target}".format_map(row) for row in rows]
        for name, rows in found.items()
    } == expected
    assert pipeline.diff(old, new)["titles"].values.tolist() == [
        [f"{later.url}/title", "Before", "After"]
    ]

    cards = etree.parse(tmp_path / "map.svg").xpath("//*[@class='node']")
    words = [" ".join("".join(card.itertext()).split()) for card in cards]
    for mark in ("new /new", "gone /gone", "changed /title", "gone /status"):
        assert sum(each.endswith(mark) for each in words) == 1, words
    assert not any("changed /rising" in each for each in words)


def shop(is_new):
    def own(old, new):
        return new if is_new else old

    hostile = "&lt;img src=x onerror=window.hit=1>"
    head = f"<meta name=description content={own('Before', 'After')}>"
    head += own("", "<meta name=robots content=noindex><link rel=canonical href=/>")
    body = f"<h2>Hats</h2><h2>{own('Caps', 'Scarves')}</h2><p>Only {own('10 EUR', hostile)} each"
    noise = f"<p class=advert>{own('Buy', 'Sell')}</p><p>Built at {own(1100, 1230)}</p>"
    return {
        "/": page(
            "/hats", "/noise", "/feed", extra=f"<img src=/logo.png><img src=/{own(1, 2)}.png>"
        ),
        "/hats": page(extra=f"{head}{body}<style>html{{background:{own('tan', 'red')}}}</style>"),
        "/noise": page(extra=noise),
        "/feed": text(own("one", "two")),
        "/logo.png": own(reply(b"png", kind="image/png"), text("", 404)),
        **dict.fromkeys(("/1.png", "/2.png"), reply(b"png", kind="image/png")),
    }


def test_a_history_shows_its_last_changes_and_gates_on_them(crawl, host, out, tab, tmp_path):
    for is_new in (False, True):
        host.routes = shop(is_new)
        crawl(out_mode="history", render="all")
        if not is_new:
            with pytest.raises(pipeline.InputError, match="only one ended crawl"):
                pipeline.diff(out)
    rules = ["--ignore-url", "/feed$", "--ignore-text", r"at \d+", "--ignore-element", ".advert"]
    flags = ["--json", "--fail-on", "any", "--report", tmp_path / "diff.html", "--no-screenshots"]
    done = wavecrawl("diff", out, *rules, *flags)
    assert done.returncode == 1 and "1 indexability, 1 canonicals" in done.stderr
    found = json.loads(done.stdout.replace(host.url, ""))

    def rows(name):
        return [list(row.values()) for row in found[name]]

    assert rows("indexability") == [["/hats", "indexable", "it is noindex"]]
    assert rows("canonicals") == [["/hats", "", "/"]]
    assert rows("descriptions") == [["/hats", "Before", "After"]]
    assert rows("headings") == [["/hats", "h2: Caps", "h2: Scarves", False]]
    assert [(row["url"], row["removed"]) for row in found["texts"]] == [("/hats", "Caps … 10 EUR")]
    assert [(row["url"], row["change"]) for row in found["resources"]] == [
        ("/1.png", "removed"),
        ("/2.png", "added"),
        ("/logo.png", "status from 200 to 404"),
    ]
    assert len(pipeline.diff(out)["texts"]) == 3

    tab.go((tmp_path / "diff.html").as_uri())
    assert "<img src=x onerror" in tab.text("#texts") and tab.text("#texts del") == "Caps"
    images = "[...document.querySelectorAll('#looks article:first-of-type img')]"
    widths = f"{images}.map((image) => image.naturalWidth)"
    assert tab.value(widths) == [640, 640]


def test_pages_that_have_moved_are_compared_with_what_they_were(crawl, host, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    host.routes = {"/": page("/a", "/b"), "/a": page(title="A"), "/b": page(title="B")}
    crawl(out=old)
    host.routes |= {f"/{name}": redirect(f"/shop/{name}", 301) for name in "ab"}
    host.routes |= {"/shop/a": page(title="A"), "/shop/b": page(title="Other")}
    crawl(out=new)
    found = pipeline.diff(old, new, map=tmp_path / "map.svg", screenshots=False)
    assert list(found["moved_pages"].moved_to) == [f"{host.url}/shop/{name}" for name in "ab"]
    assert found["titles"].values.tolist() == [[f"{host.url}/shop/b", "B", "Other"]]
    assert found["new_pages"].empty and found["gone_pages"].empty
    caption = " ".join("".join(etree.parse(tmp_path / "map.svg").getroot().itertext()).split())
    assert "0 new, 0 gone, 2 changed. Moved behind a redirect: 2 pages." in caption


def test_a_diff_does_not_pass_a_crawl_that_was_cut_short(crawl, host, tmp_path):
    host.routes = {"/": page("/a"), "/a": page()}
    crawl(out=tmp_path / "old")
    crawl(out=tmp_path / "new", max_pages=1)
    done = wavecrawl("diff", tmp_path / "old", tmp_path / "new", "--fail-on", "gone_pages")
    assert done.returncode == 1 and "the new crawl cannot pass" in done.stderr


def test_a_dead_url_is_neither_a_new_nor_a_gone_page(crawl, host, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    host.routes = {"/": page("/mended", "/stays")}
    crawl(out=old)
    host.routes = {"/": page("/typo", "/stays")}
    crawl(out=new)
    found = pipeline.diff(old, new, map=tmp_path / "map.svg", screenshots=False)
    assert found["new_pages"].empty and found["gone_pages"].empty
    assert found["new_dead_urls"].values.tolist() == [[f"{host.url}/typo", 404, f"{host.url}/"]]
    assert "New and dead: 1 URL." in (tmp_path / "map.svg").read_text()


def test_small_changes_far_apart_in_a_long_text_stay_small():
    old = " ".join(f"This is sentence {n} of many." for n in range(3000))
    new = old.replace(" 7 ", " seven ").replace(" 2990 of many.", " 2990 of many. One more.")
    found = changed_words.changes(old, new)
    assert [(each.removed, each.added) for each in found] == [("7", "seven"), ("", "One more.")]
    assert found[1].before.endswith("2990 of many.")
    assert [each.added for each in changed_words.changes(old, "Gone")] == ["Gone"]
