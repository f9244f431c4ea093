"""The commit point. Replacing the journal is the one step that makes a commit durable."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterable
from typing import Any

from pipeline.errors import WavecrawlError
from pipeline.store import layout
from pipeline.store.files import Files

State = dict[str, Any]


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


class Journal:
    def __init__(self, files: Files) -> None:
        """Recover: publish what the last commit staged, and discard whatever came after it."""
        self._files = files
        entry = read(files)
        self._number: int = entry["number"]
        self.state: State = entry["state"]
        self._publish([move for move in entry["moves"] if files.exists(move[0])])
        self.discard_staged()

    def commit(self, contents: Iterable[tuple[str, bytes | memoryview]], state: State) -> None:
        """Put every file in place and replace the state, all or nothing."""
        files, number, moves = self._files, self._number + 1, []
        try:
            for n, (name, data) in enumerate(contents):
                moves.append((f"{layout.STAGED}/{number}-{n}", name))
                files.write(moves[-1][0], data)
            entry = {"number": number, "moves": moves, "state": state}
            files.write(f"{layout.STAGED}/journal", json.dumps(entry).encode())
            files.sync([layout.STAGED])
        except OSError:
            self.discard_staged()  # on a full disk, give the space back
            raise
        files.move(f"{layout.STAGED}/journal", layout.JOURNAL)
        files.sync([layout.PRIVATE])
        self._number, self.state = number, state
        self._publish(moves)

    def discard_staged(self) -> None:
        for name in self._files.names(layout.STAGED):
            self._files.remove(f"{layout.STAGED}/{name}")

    def _publish(self, moves: list[tuple[str, str]]) -> None:
        for staged, name in moves:
            self._files.move(staged, name)
        self._files.sync({posixpath.dirname(name) for _, name in moves})
