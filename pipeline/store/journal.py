"""The commit point. Replacing the journal is the one step that makes a commit durable."""

from __future__ import annotations

import contextlib
import itertools
import json
import posixpath
import secrets
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pipeline.core.errors import WavecrawlError
from pipeline.store import layout
from pipeline.store.files import Data, Files, Lock

State = dict[str, Any]
_ENDINGS = ("finished", "at page limit", "incomplete")


def read(files: Files) -> dict[str, Any]:
    try:
        entry: dict[str, Any] = json.loads(files.read(layout.JOURNAL))
    except FileNotFoundError:
        return {"number": 0, "moves": [], "state": {}}
    except ValueError:
        raise WavecrawlError(
            f"{files.locate(layout.JOURNAL)} is damaged; restore it from a copy, or use --restart"
        ) from None
    return entry


def next_round(state: State) -> int:
    """A run that resumes an unfinished one is of the same round."""
    return int(state.get("round", 0) + (state.get("outcome") in _ENDINGS))


class Journal:
    def __init__(self, files: Files, lock: Lock) -> None:
        """Recover: publish what the last commit staged, and discard whatever came after it."""
        self._files, self._lock = files, lock
        staged = [f"{layout.STAGED}/{name}" for name in files.names(layout.STAGED)]
        # First, so that a driver which has lost the lock and not noticed can commit no more.
        files.each(files.remove, [name for name in staged if name.endswith("journal")])
        entry = read(files)
        self._number: int = entry["number"]
        self.state: State = entry["state"]
        self._publish([move for move in entry["moves"] if move[0] in staged])
        files.each(files.remove, staged)

    def commit(
        self, contents: Iterable[tuple[str, Data]], state: State, tables: Mapping[str, object]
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
            entry = {"number": number, "moves": moves, "tables": tables, "state": state}
            yield f"{stem}-journal", json.dumps(entry).encode()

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
