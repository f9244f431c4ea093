"""The control page in Chromium, judged by the crawled server's log."""

import time

from tests.support.runs import wait_until
from tests.support.web import page, text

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
    tab.until_text("#said", "delay must be a number")
    assert tab.value("document.querySelector('[aria-invalid]').name") == "delay"
    tab.enter("#hosts input", "0")
    tab.until_text("#said", "delay=0")
    time.sleep(1.2)
    assert len(host.log) == before

    tab.click("#pause", "Resume")
    tab.until_text("#state", "waiting for URLs")
    assert host.log[before].path == "/extra"
    assert [host.count(path) for path in paths] == [1] * 40 + [0] * 40
    assert tab.text("#tiles").split()[:8] == [
        "42",
        "done",
        "0",
        "waiting",
        "0",
        "failed",
        "40",
        "left",
    ]
    assert tab.value("document.querySelector('#chart polyline').points.length") > 2

    tab.click("#hosts button", "Disable")
    tab.until_text("#hosts", "disabled")
    tab.click("#rules button", "Remove")
    tab.until_text("#said", "Removed")
    assert not host.count("/private/0")
    tab.click("#hosts button", "Allow")
    wait_until(lambda: host.count("/private/39"))

    tab.click("#stop")
    tab.click("#stop", "Sure?")
    running.wait()
    tab.until_text("#state", "no longer running")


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
    for part in ("#screenshots", "#errors", "#events"):
        tab.until_text(part, HOSTILE)
    assert tab.until("document.querySelector('#screenshots img').naturalWidth") == 1024
    assert (tab.value("document.images.length"), tab.value("window.hit")) == (1, None)
    assert {"fetch", "extract", "render", "commit"} <= set(tab.text("#steps").split())
    assert tab.value("document.getElementById('workers').rows.length") == 2
    for shown in (running._repr_mimebundle_()["text/html"], running.stop().gallery()._repr_html_()):
        assert "<img src=x" not in shown
