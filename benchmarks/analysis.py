"""Each command that reads a crawl, on 50,000 pages. With a folder as argument, the results stay."""

import sys
from pathlib import Path

from benchmarks import shop
from benchmarks.measure import UNPACED, WAVECRAWL, column, expect, megabytes, timed
from benchmarks.sites import scratch, served


def measure(name: str, command: list[str]) -> None:
    sizes = [0.0]
    seconds = timed(command, lambda processes: sizes.append(megabytes(processes)))
    print(f"{name}: {seconds:.1f} s, {max(sizes):,.0f} MB", flush=True)


def main(kept: str | None = None) -> None:
    with scratch() as root, scratch() as temporary:
        pages, folder = shop.write(root), Path(kept or temporary)
        out = str(folder / "crawl")
        with served(root) as [seed]:
            measure(
                "crawl",
                [*WAVECRAWL, seed.removesuffix("index.html"), *UNPACED, "--restart", "--out", out],
            )
            expect("Wavecrawl", len(column(Path(out), "pages", "url")), pages * 0.99)
            print(f"{pages:,} pages, {len(column(Path(out), 'links', 'task')):,} links")
            commands = {
                "draw, taking its screenshots": ["draw", out],
                "draw again": ["draw", out],
                "audit": ["audit", out],
                "report": ["report", out],
                "diff": ["diff", out, out],
                **{
                    form: ["export", out, form, str(folder / form)]
                    for form in ("graphml", "rendler")
                },
                "warc": ["export", out, "warc", str(folder / "warc.gz")],
            }
            for name, words in commands.items():
                measure(name, [sys.executable, "-m", "pipeline", *words])


if __name__ == "__main__":
    main(*sys.argv[1:])
