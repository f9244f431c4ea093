"""200 pages of the Python manual with screenshots, beside Crawlee with the same Chromium."""

from benchmarks.measure import UNPACED, WAVECRAWL, column, expect, peer, timed
from benchmarks.sites import MANUAL, scratch, served
from pipeline.steps.render.locate import find_browser

PAGES = 200


def rate(program: list[str], seed: str) -> float:
    flags = [*UNPACED, "--render", "all", f"--max-pages={PAGES}", f"--browser={find_browser(None)}"]
    with scratch() as out:
        seconds = timed([*program, seed, *flags, "--out", str(out)])
        stored = len(column(out, "renders", "screenshot"))
    expect(program[-1], stored, 0.95 * PAGES)
    return stored / seconds


def main() -> None:
    with served(MANUAL) as [seed]:
        before, theirs, after = (
            rate(each, seed) for each in (WAVECRAWL, peer("crawlee"), WAVECRAWL)
        )
    ours = (before + after) / 2
    print(f"Wavecrawl: {ours:.1f} pages/s ({before:.1f} and {after:.1f})")
    print(f"Crawlee: {theirs:.1f} pages/s; Wavecrawl is {ours / theirs:.2f} times that")


if __name__ == "__main__":
    main()
