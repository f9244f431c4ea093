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
    print(f"{pages:,} pages: {pages / seconds:,.0f} pages/s; peak memory {max(sizes):,.0f} MB")
    if spans := list(np.diff(starts[::20_000] - starts[0]) / np.timedelta64(1, "s")):
        print("  for each 20,000:", ", ".join(f"{20_000 / span:,.0f}" for span in spans))


if __name__ == "__main__":
    measure(10_000)
    measure(100_000)
