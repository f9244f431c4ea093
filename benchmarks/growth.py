"""Rate, CPU and peak memory at 10,000 and 100,000 pages, with bodies stored.

Both rates begin at the first request, so that start-up does not flatter the larger crawl. One ends
at the last request, which flatters the smaller: thousands of its pages are then still unparsed.
The rest of the machine's CPU is mostly the server's.
"""

import psutil

from benchmarks.measure import UNPACED, WAVECRAWL, column, expect, megabytes, steady_rate, timed
from benchmarks.sites import generated, scratch


def _busy_seconds() -> float:
    times = psutil.cpu_times()
    return float(times.user + times.system + times.softirq)


def measure(pages: int) -> None:
    sizes: list[float] = []
    seconds: dict[int, float] = {}

    def note(processes: list[psutil.Process]) -> None:
        sizes.append(megabytes(processes))
        seconds.update((process.pid, sum(process.cpu_times()[:2])) for process in processes)

    with generated(pages) as urls, scratch() as out:
        before = _busy_seconds()
        timed([*WAVECRAWL, urls[0], *UNPACED, "--scope", "any", "--out", str(out)], note)
        own = sum(seconds.values())
        rest = _busy_seconds() - before - own
        expect("Wavecrawl", len(column(out, "bodies", "url")), pages)
        first = column(out, "pages", "fetched_at").to_numpy().min().astype(int) / 1e6
        committed = max(part.stat().st_mtime for part in (out / "pages").iterdir())
        print(
            f"{pages:,} pages: {steady_rate(out):,.0f} pages/s to the last request, "
            f"{pages / (committed - first):,.0f} to the last commit; "
            f"peak memory {max(sizes):,.0f} MB; "
            f"CPU for a page {1e3 * own / pages:.2f} ms, and {1e3 * rest / pages:.2f} ms elsewhere"
        )


if __name__ == "__main__":
    for count in (10_000, 100_000, 10_000):
        measure(count)
