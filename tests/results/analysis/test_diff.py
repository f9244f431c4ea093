import json

import pytest
from lxml import etree

import pipeline
from tests.results.analysis.conftest import article, prose
from tests.support.runs import wavecrawl
from tests.support.web import page, redirect, text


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
        "statuses": ["/moved", "/status"],
        "titles": ["/title"],
        "texts": ["/text", "/data", "/look"],
        "looks": ["/look"],
        "new_links": ["/ /new", "/look /rising"],
        "gone_links": ["/ /gone"],
        "unreached_pages": [],
        "uncompared_links": [],
    }
    if is_elsewhere:
        del expected["texts"], expected["looks"]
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
