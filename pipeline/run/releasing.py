"""The `release` command, which frees a trap's URLs whether or not their crawl is running."""

from __future__ import annotations

import contextlib
import dataclasses

from pipeline.control.client import Remote
from pipeline.results.crawl import Crawl
from pipeline.store.store import Commit, Store


def release(folder: str, pattern: str) -> str:
    """Release the trap with this pattern, or "all" traps, and return what has been done."""
    crawl = Crawl(folder)
    if crawl.reader.is_running():
        return Remote(crawl.path).send("release", {"pattern": pattern})
    with contextlib.closing(Store(crawl.reader.files)) as store:
        state = store.state
        steering = state.steering.releasing(pattern, [trap.pattern for trap in state.traps])
        traps = [trap for trap in state.traps if trap.pattern not in steering.released]
        freed = sum(trap.held for trap in state.traps if trap not in traps)
        counts = state.counts.copy()
        counts.update(held=-freed, waiting=freed)
        store.begin()
        released = dataclasses.replace(state, steering=steering, traps=traps, counts=counts)
        store.commit(Commit(state=released))
    return f"Released {pattern}; the crawl's command now fetches what was held back."
