"""Rate and peak memory of all processes at 10,000 and 100,000 pages, with bodies stored."""

import numpy as np

from benchmarks.measure import UNPACED, WAVECRAWL, column, expect, megabytes, timed
from benchmarks.sites import generated, scratch


def measure(pages: int) -> None:
    sizes: list[float] = []
    with generated(pages) as urls, scratch() as out:
        command = [*WAVECRAWL, urls[0], *UNPACED, "--scope", "any", "--out", str(out)]
        seconds = timed(command, lambda processes: sizes.append(megabytes(processes)))
        expect("Wavecrawl", len(column(out, "bodies", "url")), pages)
        starts = np.sort(column(out, "pages", "fetched_at").to_numpy())
    steady = 0.8 * pages / ((starts[-1] - starts[pages // 5]) / np.timedelta64(1, "s"))
    print(
        f"{pages:,} pages: {pages / seconds:,.0f} pages/s, {steady:,.0f} after the first fifth;"
        f" peak memory {max(sizes):,.0f} MB"
    )


if __name__ == "__main__":
    measure(10_000)
    measure(100_000)
