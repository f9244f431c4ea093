"""One site: beside spider-rs, with the defaults, and with a handler."""

import statistics

from benchmarks.measure import RUN, UNPACED, WAVECRAWL, column, expect, spider_rs, timed
from benchmarks.sites import generated, scratch

PAGES = 20_000
BARE = [*WAVECRAWL, *UNPACED, "--per-host", "64", "--no-bodies"]
HANDLERS = """
from pipeline import Handlers, Record, Task
handlers = Handlers()

@handlers.on("default")
def every_page(page):
    yield Record("titles", {"url": page.url, "title": page.title})
    yield from map(Task, page.links)
"""


def seconds(command: list[str], seed: str) -> float:
    with scratch() as out:
        taken = timed([*command, seed, "--out", str(out)])
        expect("Wavecrawl", len(column(out, "pages", "title")), PAGES)
    return taken


def main() -> None:
    with generated(PAGES, hosts=1) as [seed, *_], scratch() as folder:
        (handlers := folder / "titles.py").write_text(HANDLERS)
        # The bare runs surround the others, so that a drift in the machine's speed falls on all.
        bare, theirs = [seconds(BARE, seed)], [timed(spider_rs(seed, PAGES))]
        handled = seconds([*BARE, f"--handlers={handlers}"], seed)
        bare.append(seconds(BARE, seed))
        theirs.append(timed(spider_rs(seed, PAGES)))
        whole = seconds([*RUN, "--delay", "0", "--per-host", "64"], seed)
        bare.append(seconds(BARE, seed))
        theirs.append(timed(spider_rs(seed, PAGES)))
    ours, other = statistics.median(bare), statistics.median(theirs)
    print(f"Wavecrawl: {PAGES / ours:,.0f} pages/s")
    print(f"spider-rs: {PAGES / other:,.0f} pages/s; Wavecrawl is {other / ours:.2f} times that")
    print(f"With a handler it takes {handled / ours:.2f} times as long")
    print(f"With the defaults it takes {whole / ours:.2f} times as long")


if __name__ == "__main__":
    main()
