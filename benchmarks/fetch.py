"""20,000 pages on 50 hosts, beside the peers and two ceilings."""

import statistics
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import UNPACED, WAVECRAWL, column, expect, peer, timed
from benchmarks.sites import generated, scratch

PAGES = 20_000


def rate(name: str, command: Callable[[Path], list[str]]) -> float:
    with scratch() as out:
        seconds = timed(command(out))
        stored = list(out.rglob("*.html")) if name == "wget2" else column(out, "pages", "title")
        expect(name, len(stored), PAGES)
    return PAGES / seconds


def main() -> None:
    with generated(PAGES) as urls, scratch() as folder:
        (listed := folder / "urls.txt").write_text("\n".join(urls))

        def crawler(program: list[str]) -> Callable[[Path], list[str]]:
            flags = [*UNPACED, "--scope", "any", "--no-bodies"]
            return lambda out: [*program, urls[0], *flags, "--out", str(out)]

        wget = ["wget2", "-q", "-r", "-l", "0", "--span-hosts", "--max-threads", "8", urls[0]]
        others = {
            "Scrapy": crawler(peer("scrapy")),
            "Crawlee": crawler(peer("crawlee")),
            "bare loop": lambda out: [
                sys.executable,
                "-m",
                "benchmarks.bare",
                str(listed),
                str(out),
            ],
            "wget2": lambda out: [*wget, "-P", str(out)],
        }
        # Our runs surround the others', so that a drift in the machine's speed falls on all.
        ours, rates = [rate("Wavecrawl", crawler(WAVECRAWL))], {}
        for name, command in others.items():
            rates[name] = rate(name, command)
            ours.append(rate("Wavecrawl", crawler(WAVECRAWL)))
    median = statistics.median(ours)
    print(f"Wavecrawl: {median:,.0f} pages/s (from {min(ours):,.0f} to {max(ours):,.0f})")
    for name, theirs in rates.items():
        print(f"{name}: {theirs:,.0f} pages/s; Wavecrawl is {median / theirs:.2f} times that")


if __name__ == "__main__":
    main()
