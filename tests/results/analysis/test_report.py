"""report.html in Chromium, from disk, and the screenshots that a picture takes for itself."""

import csv
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import pipeline
from pipeline.results.analysis.checks import CHECKS
from pipeline.results.reporting import link_graph, tables
from tests.results.analysis.conftest import HOSTILE
from tests.results.conftest import SITE
from tests.support.runs import wait_until
from tests.support.web import fan

VIEW = "(({x, width}) => [x, width])(document.querySelector('#canvas svg').viewBox.baseVal)"
FOCUSED = "document.activeElement.ariaLabel"


def open_report(tab, path, address=""):
    tab.go(Path(path).as_uri() + address)
    tab.until("document.querySelector('.view:not([hidden])') !== null")


def texts(tab, selector):
    nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
    return tab.value(f"{nodes}.map((node) => node.textContent)")


def is_on_screen(tab, selector):
    box = tab.value(f"document.querySelector('{selector}').getBoundingClientRect().toJSON()")
    width, height = tab.value("[innerWidth, innerHeight]")
    return 0 <= box["top"] < box["bottom"] <= height and 0 <= box["left"] < box["right"] <= width


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture
def report(site):
    return Path(site.path, "report.html")


@pytest.fixture
def shop(make_crawl):
    """A site that is folded, with sections too deep for the map, and a dead link on each page."""
    items = [f"/shop/{aisle}/{n}" for aisle in "abc" for n in range(40)]
    deep = [f"/shop/a/deep/er/still/{n}" for n in range(2)]
    groups = [f"/group{group}/{n}" for group in range(50) for n in range(2)]
    dead = {path: {"status": 404} for path in ("/shop/b/dead", "/rare1", "/rare2")}
    pages = {path: {} for path in ("/", *items, *deep, *groups)}
    links = [("/", path) for path in pages] + [(path, "/shop/b/dead") for path in pages]
    links += [("/shop/c/1", "/rare1"), ("/shop/c/2", "/rare2"), ("/shop/c/3", "/moved")]
    return make_crawl(pages | dead | {"/moved": {"redirect_to": "/shop/a/0"}}, links)


def test_it_opens_on_what_to_fix_first(site, report, tab):
    findings = pipeline.audit(site)
    open_report(tab, report)
    for severity in ("error", "warning", "info"):
        found = [about for name, about in findings.about.items() if len(findings[name])]
        found = [about for about in found if about.severity == severity]
        assert texts(tab, f"#{severity}s h3") == [about.title for about in found]
        for about, summary in zip(found, texts(tab, f"#{severity}s summary"), strict=True):
            assert about.advice in summary and about.unseen_sentence() in summary
    assert tab.text("#check-broken .count") == str(len(findings["broken"]))
    assert is_on_screen(tab, "#check-broken tbody tr")
    assert "Pages that it could not look at" in tab.text("#audit")
    assert "found nothing" in tab.text("#passed") and "Invalid" not in tab.text("#passed")


def test_each_word_has_one_number(site, report, tab):
    open_report(tab, report, "#map")
    pages, links = texts(tab, "#figures div")[:2]
    assert f"{pages} and {links}." in " ".join(texts(tab, "#canvas text"))
    assert tab.text("#found h4") == f"{pages}, by PageRank"
    assert pages == f"{len(pipeline.graph.pagerank(site))} pages"
    tab.click("#facts-tab")
    tab.until_text("#facts-view .status", pages)


def test_a_table_sorts_filters_groups_and_downloads(site, report, tab, tmp_path):
    open_report(tab, report, "#facts")
    column = texts(tab, "#facts-view th").index("words") + 1
    for is_descending in (False, True):
        tab.click("#facts-view th button", "words")
        cells = texts(tab, f"#facts-view td:nth-child({column})")
        numbers = sorted((int(cell) for cell in cells if cell), reverse=is_descending)
        assert cells == [*map(str, numbers), *[""] * cells.count("")]

    pipeline.export(site, "csv", tmp_path / "facts.csv", table="facts")
    exported = read_csv(tmp_path / "facts.csv")
    saved = read_csv(tab.download("#facts-view .csv", tmp_path / "all"))
    rank = exported[0].index("pagerank")
    for row in exported[1:] + saved[1:]:
        row[rank] = round(float(row[rank]), 6)
    assert (saved[0], sorted(saved[1:])) == (exported[0], sorted(exported[1:]))

    tab.enter("#facts-view input", "ONERROR")
    header, row = read_csv(tab.download("#facts-view .csv", tmp_path / "filtered"))
    assert row[header.index("title")] == f"'{HOSTILE}"
    assert HOSTILE in texts(tab, "#facts-view td") and tab.value("window.hit") is None

    tab.enter("#facts-view input", "twin")
    tab.press("Tab")
    tab.value("""{
        const menu = document.activeElement;
        menu.value = "Group by title";
        menu.dispatchEvent(new Event("change"));
    }""")
    assert texts(tab, "#facts-view .group button") == ["2 pages"]


def test_one_dead_link_on_every_page_hides_no_other(shop, tab, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 150)
    open_report(tab, pipeline.report(shop, screenshots=False))
    assert texts(tab, "#check-broken td:first-child") == ["/shop/b/dead", "/rare1", "/rare2"]
    assert "150 of 225 rows, spread over 3 targets" in tab.text("#check-broken .limit")
    assert "--table broken" in tab.text("#check-broken .limit")
    tab.click("#check-broken .group button", "223 rows")
    tab.click("#check-broken .more button", "48 left")
    assert len(texts(tab, "#check-broken .member")) == 148
    assert tab.text("#check-broken .more") == "75 more are not in this report."


def test_printing_loses_no_rows_and_no_columns(shop, tab, tmp_path):
    def printed():
        tab.print(tmp_path / "printed.pdf")
        command = ["pdftotext", "-raw", tmp_path / "printed.pdf", "-"]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    @pipeline.check("wide", title="Wide", severity="info")
    def wide(site):
        return [{f"c{n}": f"{'x' * 300}end{n}" for n in range(9)}]

    try:
        open_report(tab, pipeline.report(shop, screenshots=False))
    finally:
        del CHECKS["wide"]
    on_screen = tab.text("#audit")
    text = printed()
    assert len(re.findall(r"404 /\S* to /shop/b/dead", text)) == 223
    assert all(f"end{n}" in "".join(text.split()) for n in range(9))
    assert tab.text("#audit") == on_screen

    tab.click("#facts-tab")
    tab.until_text("#facts-view", "Show more")
    assert len(re.findall(r"Page /.* no$", printed(), re.MULTILINE)) == 226


def test_the_map_can_be_moved_searched_and_clicked(site, report, tab, tmp_path):
    asked = len(site.host.log)
    open_report(tab, report, "#map")
    x, width = tab.value(VIEW)
    point = tab.point("#canvas")
    tab.call("Input.dispatchMouseEvent", type="mouseWheel", deltaX=0, deltaY=-300, **point)
    wait_until(lambda: tab.value(VIEW)[1] < width * 0.6)
    before = tab.value(VIEW)[0]
    for kind, step in (("mousePressed", 0), ("mouseMoved", 90), ("mouseReleased", 90)):
        moved = point | {"x": point["x"] + step}
        tab.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **moved)
    wait_until(lambda: tab.value(VIEW)[0] < before - 10)
    tab.click("#fit")
    assert (tab.value(VIEW), tab.value("location.hash")) == ([x, width], "#map")

    tab.click("#canvas .node", "/scripted")
    tab.until_text("#panel h3", "scripted")
    assert tab.until("document.querySelector('#panel img').naturalWidth") == 1024
    assert texts(tab, "#out :is(h4, a)") == ["Links to 2 pages", "home", "hidden"]
    assert texts(tab, "#into :is(h4, a)") == ["Linked from 1 page", "home"]
    assert "click depth\n1" in tab.text("#page-facts")

    tab.enter("#search", "OUTSIDE")
    tab.until_text("#found", "1 page found")
    assert len(texts(tab, "#canvas .match")) == 1
    tab.click("#found a")
    tab.until_text("#unfetched", f"{site.outside.url}/gone")
    tab.click("#page-findings a", "Broken")
    wait_until(lambda: is_on_screen(tab, "#check-broken summary"))

    tab.click("#map-tab")
    tab.enter("#search", "onerror")
    tab.until("document.querySelector('#found h4').textContent == '1 page found'")
    tab.click("#found a")
    tab.until_text("#panel h3", HOSTILE)
    assert (tab.value("window.hit"), len(site.host.log)) == (None, asked)

    tab.go(Path(shutil.copy(report, tmp_path / "alone.html")).as_uri() + f"#page={site.host.url}/")
    tab.until("location.pathname.endsWith('alone.html')")
    assert tab.until("document.querySelector('#panel img').naturalWidth") == 768


def test_back_returns_to_the_same_row(report, tab):
    open_report(tab, report)
    tab.click("#check-near_duplicates summary")
    tab.point("#check-near_duplicates td a")
    scrolled = "document.querySelector('#findings-view').scrollTop"
    position = tab.value(scrolled)
    tab.click("#check-near_duplicates td a")
    tab.until_text("#panel h3", "near")
    tab.click("#into a", "home")
    tab.until_text("#panel h3", "home")
    tab.value("history.back()")
    tab.until_text("#panel h3", "near")
    tab.value("history.back()")
    wait_until(lambda: is_on_screen(tab, "#check-near_duplicates td a"))
    assert tab.value(scrolled) == position > 0


def test_a_redirect_is_found_with_the_pages_that_link_to_it(report, tab):
    open_report(tab, report, "#map")
    tab.enter("#search", "hop1")
    tab.click("#found-redirects a")
    tab.until_text("#panel h3", "/hop1")
    assert (texts(tab, "#into a"), texts(tab, "#ends a")) == (["links"], ["proper"])
    assert "redirects to /hop2" in tab.text("#panel")
    tab.click("#ends a")
    tab.until_text("#aliases", "Reached by 5 redirects")


def test_sections_expand_and_a_page_has_an_address_and_a_way_up(shop, tab):
    path = pipeline.report(shop, screenshots=False)
    open_report(tab, path, "#map")
    tab.click("#canvas .node", "/shop/b/")
    tab.until_text("#broken", "/shop/b/dead")
    assert tab.text("#held h4") == "41 pages, by PageRank"
    first = texts(tab, ".tile .name")
    tab.click(".tray .button", "›")
    assert len({*first, *texts(tab, ".tile .name")}) == 41
    tab.click(".tile")
    tab.until_text("#no-screenshot", "--render all")
    tab.click(".tray .button", "×")
    tab.until("!document.querySelector('.tray')")

    tab.value(f"location.hash = 'page={SITE}/shop/a/deep/er/still/1'")
    tab.until_text("#panel h3", "still/1")
    tab.value("window.isOld = true")
    tab.call("Page.reload")
    tab.until("!window.isOld && document.querySelector('.tile.chosen') !== null")
    assert is_on_screen(tab, ".tile.chosen")
    for above in ("/shop/a/deep/er/still/", "/shop/a/", "/shop/", "site.test"):
        tab.click("#up")
        tab.until(f"document.querySelector('#panel h3').textContent == '{above}'")
    tab.value("location.hash = 'page=%E0nowhere'")
    tab.until_text("#panel h3", "Not in this report")


def test_the_card_of_other_hosts_expands_to_those_hosts(make_crawl, tab):
    pages = {f"http://host{host}.test/{n}": {} for host in range(60) for n in range(2)}
    open_report(tab, pipeline.report(make_crawl(pages), screenshots=False), "#map")
    [label] = [text for text in texts(tab, "#canvas .node") if "other hosts" in text]
    tab.click("#canvas .node", "other hosts")
    tab.until_text("#panel h3", "other hosts")
    assert tab.text("#held h4").partition(",")[0] in label
    tab.click(".tile")
    tab.until("document.querySelectorAll('.tray').length == 2")


def test_the_map_works_by_keyboard(shop, tab):
    open_report(tab, pipeline.report(shop, screenshots=False), "#map")
    x, width = tab.value(VIEW)
    tab.press("Tab")
    assert is_on_screen(tab, "#keys")
    tab.press("+")
    zoomed = tab.value(VIEW)
    tab.press("ArrowRight", shift=True)
    assert zoomed[1] < width and tab.value(VIEW)[0] > zoomed[0]
    tab.press("0")
    assert tab.value(VIEW) == [x, width]

    tab.press("ArrowRight")
    start = tab.value(FOCUSED)
    tab.press("ArrowRight")
    section = tab.value(FOCUSED)
    assert start != section
    tab.press("Enter")
    tab.until("document.querySelector('.tray') !== null")
    assert tab.text("#panel h3") in section
    tab.press("ArrowDown")
    tab.press("Enter")
    tab.until_text("#panel h3", "Page /")
    assert tab.value("document.activeElement.matches('.tile.chosen')")
    tab.press("Escape")
    tab.until("!document.querySelector('.tray')")


def test_on_a_phone_a_tap_shows_the_details_and_a_pinch_zooms(report, tab):
    tab.become_phone()
    open_report(tab, report)
    assert tab.value("innerWidth") == 390
    tab.touch([tab.point("#map-tab")])
    tab.touch([tab.point("#canvas .node", "/scripted")])
    tab.until_text("#panel h3", "scripted")
    assert is_on_screen(tab, "#panel h3") and is_on_screen(tab, "#canvas .chosen")

    width, middle = tab.value(VIEW)[1], tab.point("#canvas")
    spreads = (30, 60, 90)
    tab.touch(*([middle | {"x": middle["x"] + side * gap} for side in (-1, 1)] for gap in spreads))
    wait_until(lambda: tab.value(VIEW)[1] == pytest.approx(width / 3, rel=0.05))
    assert (tab.value("visualViewport.scale"), tab.text("#panel h3")) == (1, "scripted")


def test_a_report_that_holds_a_part_of_the_pages_says_so(shop, tab, monkeypatch):
    monkeypatch.setattr(link_graph, "MAX_PAGES", 100)
    open_report(tab, pipeline.report(shop, screenshots=False), f"#page={SITE}/shop/b/dead")
    assert re.fullmatch(r"Linked from \d\d of 223 pages", tab.text("#into h4"))
    tab.click("#facts-tab")
    tab.until_text("#facts-view .limit", "100 of 226 pages")


def test_every_view_opens_for_an_empty_crawl(make_crawl, tab):
    open_report(tab, pipeline.report(make_crawl({}), screenshots=False))
    for view in ("map", "facts"):
        tab.click(f"#{view}-tab")
        tab.until_text(f"#{view}-view", "0 pages")


def test_draw_takes_screenshots_while_the_site_is_there(crawl, host, out, tmp_path):
    def images(**options):
        [svg] = pipeline.graph.draw(pipeline.open(out), tmp_path / "a.svg", **options)
        return Path(svg).read_text().count("<image")

    host.routes = fan(2)
    crawl()
    assert (images(screenshots=False), images(), host.count("/0")) == (0, 3, 1)
    host.close()
    assert images() == 0 and "no screenshot" in (tmp_path / "a.svg").read_text()
