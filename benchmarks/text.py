"""`export text` on the Python manual, against trafilatura's `extract` on all cores."""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.measure import UNPACED, WAVECRAWL, expect, timed
from benchmarks.sites import MANUAL, scratch, served


def extract(body: bytes) -> str | None:
    import trafilatura

    return trafilatura.extract(body, output_format="markdown")


def main() -> None:
    with scratch() as folder:
        out, file = Path(folder, "crawl"), Path(folder, "text.jsonl")
        with served(MANUAL) as [seed]:
            timed([*WAVECRAWL, seed, *UNPACED, "--no-resources", "--out", str(out)])
        rows = pq.read_table(out / "bodies", columns=["url", "body"]).to_pylist()
        bodies = [row["body"] for row in rows if row["url"].endswith(".html")]
        export = [sys.executable, "-m", "pipeline", "export", str(out), "text", str(file)]
        before = timed(export)
        began = time.monotonic()
        with ProcessPoolExecutor() as pool:
            list(pool.map(extract, bodies))
        theirs = time.monotonic() - began
        ours = (before + timed(export)) / 2
        expect("Wavecrawl", file.read_bytes().count(b"\n"), 0.99 * len(bodies))
    print(
        f"{len(bodies)} pages: {ours:.1f} s, and trafilatura {theirs:.1f} s: {theirs / ours:.1f}x"
    )


if __name__ == "__main__":
    main()
