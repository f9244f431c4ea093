"""What watching costs: the `fetch` crawl with a page open in a Chromium on the same cores.

The machine's speed drifts by more than the effect. The workers do the same work in every run, so
the measure is how much CPU they get in each second, from when the page has loaded.
"""

import contextlib
import statistics
import threading
import time
from pathlib import Path

import psutil
import requests

from benchmarks.measure import UNPACED, WAVECRAWL, column, expect, timed
from benchmarks.sites import free_port, generated, scratch
from pipeline.control import run_file
from tests.support.chromium import Tab

PAGES, ROUNDS = 50_000, 3
WATCHERS = ("nobody", "the control page and Prometheus", "the dashboard's Crawl tab")
_SETTLING = 7.0


def measure(seed: str, watcher: str, tab: Tab, out: Path) -> tuple[float, float]:
    """The run's seconds, and the cores that its workers had."""
    dashboard, ended, began = f"127.0.0.1:{free_port()}", threading.Event(), time.monotonic()
    flags = [*UNPACED, "--scope", "any", "--no-bodies", "--dashboard", dashboard, "--out", str(out)]
    samples: list[tuple[float, float]] = []

    def watch() -> None:
        while not (found := run_file.find(str(out))):
            time.sleep(0.1)
        time.sleep(1)
        tab.go(found.page if watcher == WATCHERS[1] else f"http://{dashboard}/crawl")
        while watcher == WATCHERS[1] and not ended.wait(5):
            with contextlib.suppress(requests.ConnectionError):
                requests.get(f"http://{dashboard}/metrics", timeout=5)

    def sample(processes: list[psutil.Process]) -> None:
        if time.monotonic() > began + _SETTLING:
            samples.append((time.monotonic(), sum(sum(p.cpu_times()[:2]) for p in processes[1:])))

    if watcher != "nobody":
        threading.Thread(target=watch, daemon=True).start()
    seconds = timed([*WAVECRAWL, seed, *flags], sample)
    ended.set()
    if watcher != "nobody" and not tab.value("!!(window.Bokeh?.documents.length ?? view.seconds)"):
        raise SystemExit(f"{watcher} did not load")
    tab.call("Page.navigate", url="about:blank")
    expect(watcher, len(column(out, "pages", "title")), PAGES)
    (start, before), (end, after) = samples[0], samples[-4]  # not its end
    return seconds, (after - before) / (end - start)


def main() -> None:
    runs: dict[str, list[tuple[float, float]]] = {watcher: [] for watcher in WATCHERS}
    with generated(PAGES) as urls, contextlib.closing(Tab()) as tab:
        for turn in range(ROUNDS):
            for watcher in WATCHERS[:: -1 if turn % 2 else 1]:
                with scratch() as out:
                    runs[watcher].append(measure(urls[0], watcher, tab, out))
    cores = {name: statistics.median(share for _, share in own) for name, own in runs.items()}
    for watcher, own in runs.items():
        each = ", ".join(f"{share:.3f} cores for {seconds:.1f} s" for seconds, share in own)
        print(f"{watcher}: {1 - cores[watcher] / cores['nobody']:.1%} slower ({each})")


if __name__ == "__main__":
    main()
