"""The snapshot of a large frontier, which spares a resume most of its replay.

It is only a cache: the tables `tasks` and `events` say everything that it does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy.typing as npt
import pyarrow as pa

Arrays = dict[str, npt.NDArray[Any]]


class Coverage(NamedTuple):
    """Says under which rules a snapshot holds, and for how much of which history."""

    rules_digest: str
    task_count: int
    last_fingerprint: int
    event_count: int
    events_digest: int


@dataclass(frozen=True)
class Snapshot:
    """A copy of a frontier's columns, on its way to the disk."""

    coverage: Coverage
    arrays: Arrays
    spill_size: int
    #: Returns the bytes of the frontier's spill file for an offset and a size, in any thread.
    read_spilled: Callable[[int, int], bytes]


class StoredSnapshot(Protocol):
    """A snapshot whose tasks are known to be the first of the crawl's."""

    coverage: Coverage

    def load(self) -> Arrays:
        """Return the arrays, and make the frontier's spill file begin as it did then."""

    def later_tasks(self) -> Iterable[pa.Table]:
        """Yield the rows of `tasks` that the snapshot does not cover."""
