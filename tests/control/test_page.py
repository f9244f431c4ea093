"""The control page in Chromium, judged by the crawled server's log."""

import time

import pytest

from pipeline.results.notebook import panel
from tests.support.runs import wait_until, wavecrawl
from tests.support.web import fan, page, text

HOSTILE = "<img src=x onerror=window.hit=1>"


def test_pause_add_deny_and_stop(begin, host, tab):
    paths = [f"/{name}/{n}" for name in ("open", "private") for n in range(40)]
    host.routes = {"/": page(*paths), "/extra": page()} | dict.fromkeys(paths, page())
    running = begin(delay=1, per_host=1, serve=True)
    tab.go(running.control_url)
    wait_until(lambda: host.count("/open/0"))

    tab.click("#pause")
    tab.until_text("#state", "paused")
    time.sleep(0.3)
    before = len(host.log)
    tab.enter("#add [name=url]", f"{host.url}/extra")
    tab.until_text("#said", "put at the front")
    tab.enter("#rule [name=pattern]", "/private/")
    tab.until_text("#rules", "/private/")
    tab.enter("#set [name=delay]", "soon")
    tab.until_text("#set .note", "Delay must be a number")
    assert tab.value("document.querySelector('[aria-invalid]').name") == "delay"
    tab.enter("#hosts input", "0")
    tab.until_text("#said", "delay=0")
    time.sleep(1.2)
    assert len(host.log) == before

    tab.click("#pause", "Resume")
    tab.until_text("#state", "waiting for URLs")
    assert host.log[before].path == "/extra"
    assert [host.count(path) for path in paths] == [1] * 40 + [0] * 40
    tiles = " ".join(tab.text("#tiles").split())
    assert tiles.startswith("42 done 0 waiting 0 running 0 failed 40 left out")
    assert tab.value("document.querySelector('#chart polyline').points.length") > 2

    tab.click("#hosts button", "Disable")
    tab.until_text("#hosts", "disabled")
    tab.click("#rules button", "Remove")
    tab.until_text("#said", "Removed")
    assert not host.count("/private/0")
    tab.click("#hosts button", "Allow")
    wait_until(lambda: host.count("/private/39"))

    tab.click("#stop")
    tab.click("#yes", "Stop")
    running.wait()
    tab.until_text("#ending h2", "Finished")


def value_of(tab, selector):
    return tab.value(f"document.querySelector('{selector}').value")


def test_wrong_values_stay_and_abandoned_edits_do_not(begin, host, tab):
    host.routes = {"/": page("/3/library/a"), "/3/library/a": page()}
    running = begin(serve=True)
    running.wait_for_pages(2)
    tab.go(running.control_url)
    tab.until_text("#state", "waiting for URLs")
    tab.enter("#hosts input", "soon")
    tab.until_text("#hosts .note", "Delay must be a number")
    tab.enter("#set [name=concurrency]", "-1")
    tab.until_text("#set .note", "Requests in all must be")
    tab.type("#set [name=delay]", "7")
    tab.enter("#set [name=per_host]", "5")
    tab.until_text("#said", "Set per_host=5")
    fields = ("#hosts input", "[name=concurrency]", "#set [name=delay]")
    assert [value_of(tab, each) for each in fields] == ["soon", "-1", "0"]
    tab.type("#hosts input", "9")
    tab.type("#rule [name=pattern]", "/3/")
    tab.until_text("#rule .note", "It matches 1 known URL")
    tab.enter("#rule [name=pattern]", "library/")
    tab.until_text("#rule .note.bad", "Pattern names the host library")
    assert value_of(tab, "#rule [name=pattern]") == "library/"
    assert running.status()["steered"] == ["per_host=5"]


def test_a_double_click_acts_once_and_a_purge_is_undone_on_a_phone(begin, host, tab):
    host.routes = fan(200)
    running = begin(delay=1)
    running.wait_for_pages(1)
    tab.become_phone()
    tab.go(running.control_url)
    tab.click("#pause", times=2)
    tab.until_text("#state", "paused")
    for selector, label in (("#stop", "Stop"), ("#hosts button", "Purge")):
        tab.click(selector, label, times=2)
        tab.click("#no")
    assert (running.status()["state"], running.status()["left_out"]["purged"]) == ("paused", 0)
    tab.click("#hosts button", "Purge")
    tab.click("#yes")
    wait_until(lambda: running.status()["left_out"]["purged"] > 100)
    tab.click("#hosts button", "Restore")
    wait_until(lambda: running.status()["waiting"] > 100)
    edges = "[...document.querySelectorAll('button')].map((b) => b.getBoundingClientRect().right)"
    assert max(tab.value(edges)) <= tab.value("document.documentElement.scrollWidth") == 390


def test_every_failure_is_listed_explained_and_retried(begin, host, tab):
    host.routes = fan(130, text("", 404)) | {
        "/7": lambda hit: text("", 500 if hit.nth < 2 else 200)
    }
    running = begin(serve=True, retries=0)
    tab.go(running.control_url)
    tab.until_text("#page-count", "1 to 100 of 130")
    assert tab.until("document.getElementById('hosts').rows[0].cells[4].innerText == '1'")
    tab.click("#later")
    tab.until_text("#page-count", "101 to 130 of 130")
    tab.type("#list input", "status 500")
    tab.until("document.getElementById('pages').children.length == 1")
    tab.click("#pages button", "Why")
    tab.until_text("#pages pre", f"seed     {host.url}/")
    tab.click("#pages button", "Retry")
    wait_until(lambda: running.status()["statuses"] == {"200": 2, "404": 129})


def test_a_finished_crawl_leads_to_its_report_and_its_problems(begin, host, tab, out):
    host.routes = fan(3) | {"/1": text("", 404)}
    running = begin(delay=60, draw=True)
    tab.go(running.control_url)
    tab.until_text("#state", "crawling")
    tab.value(
        "void (window.others = Array.from({length: 7}, () => lastWords()))"
    )  # as more tabs do
    tab.enter("#set [name=delay]", "0")
    running.wait()
    states = tab.value("Promise.all(others).then((all) => all.map((each) => each.view.state))")
    assert states == ["finished"] * 7
    tab.until_text("#ending h2", "Finished")
    assert f"{out}/report.html" in tab.text("#ending")
    assert f"{host.url}/1" in tab.text("#pages")
    tab.value("void (location.href = document.getElementById('report').href)")
    tab.until("location.protocol == 'blob:' && document.body.innerText.includes('Broken')")


@pytest.mark.parametrize(
    ("end", "flags", "headline"),
    [
        ("terminate", [], "Interrupted"),
        ("kill", ["--restart"], "It was killed"),
        (None, ["--min-records", "1"], "Stopped by an error"),
    ],
)
def test_the_page_says_how_a_run_has_ended(start, host, tab, out, end, flags, headline):
    host.routes = fan(3)
    run = start("--delay", "60", *flags)
    wait_until(lambda: (out / "pages").exists())
    tab.go(wavecrawl("control", out, "page").stdout.strip())
    tab.until_text("#state", "crawling")
    if end:
        getattr(run.process, end)()
    else:
        tab.enter("#set [name=delay]", "0")
    tab.until_text("#ending h2", headline)
    assert f"wavecrawl control {out} page" in tab.text("#ending")
    assert ("again, without --restart" in tab.text("#ending")) == ("--restart" in flags)


def test_crawled_text_stays_text(begin, host, tab):
    title = HOSTILE.replace("<", "&lt;")
    host.routes = {
        "/": page("/bad?'onclick='x", "/to", title=title),
        "/bad?%27onclick=%27x": text("", 500),
    }
    host.routes["/to"] = (
        b"HTTP/1.1 302 X\r\nLocation: x:" + HOSTILE.encode() + b"\r\nContent-Length: 0\r\n\r\n"
    )
    running = begin(serve=True, render="all", retries=0)
    tab.go(running.control_url)
    for part in ("#screenshots", "#pages", "#events"):
        tab.until_text(part, HOSTILE)
    assert tab.until("document.querySelector('#screenshots img').naturalWidth") == 1024
    assert (tab.value("document.images.length"), tab.value("window.hit")) == (1, None)
    assert {"fetch", "extract", "render", "commit"} <= set(tab.text("#steps").split())
    assert tab.value("document.getElementById('workers').rows.length") == 2
    for shown in (panel.figures(running.view()), running.stop().gallery()._repr_html_()):
        assert "<img src=x" not in shown
