"""What watching costs: the `fetch` crawl with a page open in a Chromium on the same cores."""

import contextlib
import statistics
import subprocess
import threading
import time
from pathlib import Path

import requests

from benchmarks.measure import UNPACED, WAVECRAWL, column, expect
from benchmarks.sites import free_port, generated, scratch
from pipeline.control import card
from tests.support.chromium import Tab

PAGES, ROUNDS = 50_000, 5
WATCHERS = ("nobody", "the control page and Prometheus", "the dashboard's Crawl tab")


def seconds(seed: str, watcher: str, tab: Tab, out: Path) -> float:
    dashboard, ended, began = f"127.0.0.1:{free_port()}", threading.Event(), time.monotonic()
    flags = [*UNPACED, "--scope", "any", "--no-bodies", "--dashboard", dashboard, "--out", str(out)]

    def watch() -> None:
        while not (found := card.find(str(out))):
            time.sleep(0.1)
        time.sleep(1)
        tab.go(found.page if watcher == WATCHERS[1] else f"http://{dashboard}/crawl")
        tab.until("document.querySelector('#chart polyline') || Bokeh.documents.length")
        while watcher == WATCHERS[1] and not ended.wait(5):
            with contextlib.suppress(requests.ConnectionError):
                requests.get(f"http://{dashboard}/metrics", timeout=5)

    if watcher != "nobody":
        threading.Thread(target=watch, daemon=True).start()
    subprocess.run([*WAVECRAWL, seed, *flags], check=True)
    took = time.monotonic() - began
    ended.set()
    tab.call("Page.navigate", url="about:blank")
    expect(watcher, len(column(out, "pages", "title")), PAGES)
    return took


def main() -> None:
    times: dict[str, list[float]] = {watcher: [] for watcher in WATCHERS}
    with generated(PAGES) as urls, contextlib.closing(Tab()) as tab:
        for turn in range(ROUNDS):
            for watcher in WATCHERS[:: -1 if turn % 2 else 1]:
                with scratch() as out:
                    times[watcher].append(seconds(urls[0], watcher, tab, out))
    for watcher, own in times.items():
        share = statistics.median(own) / statistics.median(times["nobody"]) - 1
        print(
            f"{watcher}: {statistics.median(own):.1f} s, {share:+.1%}", *(f"{s:.1f}" for s in own)
        )


if __name__ == "__main__":
    main()
