"""Make each commit all or nothing.

A commit first *stages* its files under private names. It then replaces the journal, which lists
them, and that one step makes it durable. Last, it *publishes* the files by moving them into place.
After a crash, recovery repeats the last step.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import posixpath
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field

from pipeline.core.errors import WavecrawlError
from pipeline.core.state import CrawlState
from pipeline.store import layout
from pipeline.store.files import Data, Files, Lock


@dataclass(frozen=True)
class Extent:
    """Says how far a table reached at a commit."""

    parts: int
    last_rows: int  # in the last part, which is the only one that grows


@dataclass(frozen=True)
class Entry:
    """Holds the content of the journal, which describes the last commit alone."""

    number: int = 0
    #: Each staged file of the commit, with the name under which it is published.
    moves: list[tuple[str, str]] = field(default_factory=list)
    #: The extent of each table. Format 1 recorded none.
    tables: dict[str, Extent] = field(default_factory=dict)
    state: CrawlState = field(default_factory=CrawlState)

    def encode(self) -> bytes:
        tables = {table: asdict(extent) for table, extent in self.tables.items()}
        entry = {"number": self.number, "moves": self.moves, "tables": tables}
        return json.dumps(entry | {"state": self.state.to_json()}).encode()


def read(files: Files) -> Entry:
    """Return the last commit's entry, or an empty one if there has been no commit."""
    try:
        stored = json.loads(files.read(layout.JOURNAL))
        tables = {table: Extent(**extent) for table, extent in stored.get("tables", {}).items()}
        moves = [(source, target) for source, target in stored["moves"]]
        return Entry(stored["number"], moves, tables, CrawlState.from_json(stored["state"]))
    except FileNotFoundError:
        return Entry()
    except (ValueError, KeyError, TypeError, AttributeError):
        raise WavecrawlError(
            f"{files.locate(layout.JOURNAL)} is damaged; restore it from a copy, or use --restart"
        ) from None


class Journal:
    """Commits for the driver that holds the lock, and for no driver that has lost it."""

    def __init__(self, files: Files, lock: Lock) -> None:
        """Recover: publish what the last commit staged, and discard whatever came after it."""
        self._files = files
        self._lock = lock
        staged = [f"{layout.STAGED}/{name}" for name in files.names(layout.STAGED)]
        # First, so that a driver which has lost the lock and not noticed can commit no more.
        files.each(files.remove, [name for name in staged if name.endswith("journal")])
        entry = read(files)
        self._number = entry.number
        self.state = entry.state
        self._publish([(source, target) for source, target in entry.moves if source in staged])
        files.each(files.remove, staged)

    def commit(
        self,
        contents: Iterable[tuple[str, Data | str]],
        state: CrawlState,
        tables: dict[str, Extent],
    ) -> None:
        """Put every file in place and replace the state, all or nothing.

        Each file comes with its bytes, or with the name under which a worker has staged it.
        `tables` says how far each table reaches with this commit; see inventory.py.
        """
        files = self._files
        number = self._number + 1
        moves: list[tuple[str, str]] = []
        stem = f"{layout.STAGED}/{number}-{secrets.token_hex(4)}"  # unlike any other driver's

        def staged() -> Iterator[tuple[str, Data]]:
            for index, (target, data) in enumerate(contents):
                source = data if isinstance(data, str) else f"{stem}-{index}"
                moves.append((source, target))
                if not isinstance(data, str):
                    yield source, data
            yield f"{stem}-journal", Entry(number, moves, tables, state).encode()

        try:
            files.each(lambda file: files.write(*file), staged())
            files.sync([layout.STAGED])
        except OSError:
            with contextlib.suppress(OSError):  # on a full disk, give the space back
                files.each(files.remove, [name for name, _ in moves])
            raise
        self._lock.check()
        files.move(f"{stem}-journal", layout.JOURNAL)
        files.sync([layout.PRIVATE])
        self._number = number
        self.state = state
        self._publish(moves)

    def _publish(self, moves: list[tuple[str, str]]) -> None:
        """Move staged files into place, folder after folder; see `layout.SCHEMAS` for why."""
        for _, of_one_folder in itertools.groupby(moves, lambda move: posixpath.dirname(move[1])):
            self._files.each(lambda move: self._files.move(*move), of_one_folder)
        self._files.sync({posixpath.dirname(name) for _, name in moves})
        self._files.tidy_up()
