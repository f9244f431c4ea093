"""report.html in Chromium, from disk, and the screenshots that a picture takes for itself."""

import shutil
from pathlib import Path

import pipeline
from tests.results.analysis.conftest import HOSTILE
from tests.support.runs import wait_until
from tests.support.web import fan

VIEW = "(({x, width}) => [x, width])(document.querySelector('#map svg').viewBox.baseVal)"


def test_the_map_can_be_moved_searched_and_clicked(site, tab, tmp_path):
    asked = len(site.host.log)
    tab.go(Path(site.path, "report.html").as_uri())
    tab.until_text("#audit", "Broken links")
    assert tab.text("#check-broken summary b") == "7"
    x, width = tab.value(VIEW)
    point = tab.point("#map")
    tab.call("Input.dispatchMouseEvent", type="mouseWheel", deltaX=0, deltaY=-300, **point)
    wait_until(lambda: tab.value(VIEW)[1] < width * 0.6)
    before = tab.value(VIEW)[0]
    for kind, step in (("mousePressed", 0), ("mouseMoved", 90), ("mouseReleased", 90)):
        tab.call(
            "Input.dispatchMouseEvent", type=kind, button="left", x=point["x"] + step, y=point["y"]
        )
    wait_until(lambda: tab.value(VIEW)[0] < before - 10)
    tab.click("#fit")
    assert tab.value(VIEW) == [x, width]

    tab.click("#map .node", "/scripted")
    tab.until_text("#panel h3", "scripted")
    assert tab.until("document.querySelector('#panel img').naturalWidth") == 1024
    assert tab.text("#out").split() == [
        "Links",
        "to",
        "2",
        "pages",
        "home",
        "/",
        "hidden",
        "/hidden",
    ]
    assert tab.text("#into").split() == ["Linked", "from", "1", "page", "home", "/"]

    tab.enter("#search", "OUTSIDE")
    assert tab.value("document.querySelectorAll('#map .match').length") == 1
    tab.click("#found a")
    tab.until_text("#unfetched", f"{site.outside.url}/gone")
    tab.click("#check-near_duplicates summary")
    tab.click("#check-near_duplicates td a")
    tab.until_text("#panel h3", "near1")

    tab.enter("#search", "onerror")
    tab.click("#found a")
    assert (tab.text("#panel h3"), tab.value("window.hit"), len(site.host.log)) == (
        HOSTILE,
        None,
        asked,
    )

    tab.go(Path(shutil.copy(Path(site.path, "report.html"), tmp_path / "alone.html")).as_uri())
    tab.until("location.href.endsWith('alone.html')")
    tab.click("#found a")
    assert tab.until("document.querySelector('#panel img').naturalWidth") == 768


def test_a_section_lists_its_pages(crawl, host, out, tab):
    host.routes = fan(130)
    del host.routes["/77"]
    crawl(draw=True, per_host=8)
    tab.go((out / "report.html").as_uri())
    tab.click("#map .node", "131 pages")
    tab.until_text("#broken", "/77")
    tab.click("#held button")
    assert tab.value("document.querySelectorAll('#held li').length") == 100


def test_draw_takes_screenshots_while_the_site_is_there(crawl, host, out, tmp_path):
    def images(**options):
        [svg] = pipeline.graph.draw(pipeline.open(out), tmp_path / "a.svg", **options)
        return Path(svg).read_text().count("<image")

    host.routes = fan(2)
    crawl()
    assert (images(screenshots=False), images(), host.count("/0")) == (0, 3, 1)
    host.close()
    assert images() == 0 and "no screenshot" in (tmp_path / "a.svg").read_text()
