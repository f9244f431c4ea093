"""The memory of the browsers over 2,000 renders: four copies of the Python manual."""

import statistics

import psutil

from benchmarks.measure import UNPACED, WAVECRAWL, column, expect, megabytes, timed
from benchmarks.sites import MANUAL, scratch, served


def main() -> None:
    sizes = []

    def watch(processes: list[psutil.Process]) -> None:
        if browsers := [process for process in processes if "chrom" in process.name()]:
            sizes.append(megabytes(browsers))

    with served(MANUAL, tuple(f"127.0.1.{n}" for n in range(1, 5))) as seeds, scratch() as out:
        timed([*WAVECRAWL, *seeds, *UNPACED, "--render", "all", "--out", str(out)], watch)
        expect("Wavecrawl", renders := len(column(out, "renders", "screenshot")), 2000)
    print(f"{renders:,} renders; browser memory in each fifth of the run:")
    for n in range(5):
        fifth = sizes[n * len(sizes) // 5 : (n + 1) * len(sizes) // 5]
        print(f"  median {statistics.median(fifth):,.0f} MB, peak {max(fifth):,.0f} MB")


if __name__ == "__main__":
    main()
