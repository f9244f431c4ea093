"""The commit point. Replacing the journal is the one step that makes a commit durable."""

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
    """How far a table reached at a commit."""

    parts: int
    last_rows: int  # in the last part, which is the only one that grows


@dataclass(frozen=True)
class Entry:
    """The content of the journal, which describes the last commit alone."""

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
    def __init__(self, files: Files, lock: Lock) -> None:
        """Recover: publish what the last commit staged, and discard whatever came after it."""
        self._files, self._lock = files, lock
        staged = [f"{layout.STAGED}/{name}" for name in files.names(layout.STAGED)]
        # First, so that a driver which has lost the lock and not noticed can commit no more.
        files.each(files.remove, [name for name in staged if name.endswith("journal")])
        entry = read(files)
        self._number, self.state = entry.number, entry.state
        self._publish([move for move in entry.moves if move[0] in staged])
        files.each(files.remove, staged)

    def commit(
        self, contents: Iterable[tuple[str, Data]], state: CrawlState, tables: dict[str, Extent]
    ) -> None:
        """Put every file in place and replace the state, all or nothing.

        `tables` says how far each table reaches with this commit; see inventory.py.
        """
        files, number, moves = self._files, self._number + 1, []
        stem = f"{layout.STAGED}/{number}-{secrets.token_hex(4)}"  # no other driver's

        def staged() -> Iterator[tuple[str, Data]]:
            for n, (name, data) in enumerate(contents):
                moves.append((f"{stem}-{n}", name))
                yield moves[-1][0], data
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
        self._number, self.state = number, state
        self._publish(moves)

    def _publish(self, moves: list[tuple[str, str]]) -> None:
        for _, alike in itertools.groupby(moves, lambda move: posixpath.dirname(move[1])):
            self._files.each(lambda move: self._files.move(*move), alike)
        self._files.sync({posixpath.dirname(name) for _, name in moves})
