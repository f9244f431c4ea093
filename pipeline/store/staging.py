"""Let the workers that can reach the crawl folder write their parts there themselves.

A worker only stages a file, under a name that is never used twice. The driver's commit publishes
it, so a task that runs twice leaves an orphan and no second part. Orphans are removed when the run
ends, or else by the next recovery.
"""

from __future__ import annotations

import contextlib
import secrets

from pipeline.store import layout
from pipeline.store.files import Data, Files
from pipeline.store.locations import files_at


class Staging:
    """One run's place for its workers' files. The driver makes it, and each worker gets a copy.

    A worker knows that it sees the driver's own folder by a *token*, a file with a random name.
    """

    def __init__(self, files: Files) -> None:
        self._place = str(files)
        self._identity = files.identity()
        self._token = f"{layout.STAGED}/run-{secrets.token_hex(8)}"
        self._files: Files | None = None  # on a worker that has found the token
        self._has_looked = False
        files.write(self._token, b"")

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_files": None}

    def write(self, data: Data) -> str | None:
        """Stage a file durably and return its name, or None if this worker cannot."""
        if not self._has_looked:
            self._has_looked = True
            self._files = self._find_folder()
        if files := self._files:
            name = f"{self._token}-{secrets.token_hex(8)}"
            with contextlib.suppress(OSError):
                files.write(name, data)
                return name
            self._files = None  # if the disk is full, the driver will find that out and say so
        return None

    def sweep(self, files: Files) -> None:
        """Remove the token and the orphans. Call it only when every commit has been published."""
        staged = [f"{layout.STAGED}/{name}" for name in files.names(layout.STAGED)]
        files.each(files.remove, [name for name in staged if name.startswith(self._token)])

    def _find_folder(self) -> Files | None:
        with contextlib.suppress(OSError):
            files = files_at(self._place)
            if files.identity() == self._identity and files.exists(self._token):
                return files
        return None
