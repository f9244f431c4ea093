"""Keep unfinished downloads on the driver. A download moves to `media/` only when it is whole."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import threading
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from pipeline.core.messages import Piece
from pipeline.core.tasks import digest
from pipeline.store import layout
from pipeline.store.files import Files


class Media:
    """Writes downloads, each known by its task's key. What a killed run wrote can be resumed."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._published: dict[str, list[str]] = {}  # places in the crawl folder, by `_folded`
        self._publishing = threading.Lock()

    def protect(self, places: Iterable[str]) -> None:
        """Keep these published files from being replaced under another spelling of their names."""
        for place in places:
            self._published.setdefault(_folded(place), []).append(place)

    def progress(self, key: str) -> tuple[int, str] | None:
        """Return the offset and the validator with which to resume a download, if it can be."""
        data, validator = self._paths(key)
        with contextlib.suppress(FileNotFoundError):
            # One byte back, since a server refuses a range that begins at the end.
            offset = data.stat().st_size - 1
            version = validator.read_bytes().decode("latin-1")
            if offset > 0 and version:
                return offset, version
        return None

    def write(self, key: str, piece: Piece) -> None:
        """Write a piece in place of all that lies at and after its offset."""
        data, validator = self._paths(key)
        with open(data, "ab") as file:
            file.truncate(piece.offset)
            if not piece.offset:  # only now, or the new validator would vouch for the old bytes
                validator.write_bytes((piece.validator or "").encode("latin-1"))
            file.write(piece.data)

    def copy(self, key: str, source: IO[bytes]) -> int:
        """Take a whole file from elsewhere in place of a download, and return its size."""
        data, validator = self._paths(key)
        validator.unlink(missing_ok=True)
        with open(data, "wb") as file:
            shutil.copyfileobj(source, file, 8 << 20)
            return file.tell()

    def publish(self, key: str, name: str, size: int) -> str:
        """Move a whole download to `name` in `media/`, and return its path or URL."""
        data, validator = self._paths(key)
        validator.unlink(missing_ok=True)
        found = data.stat().st_size
        if found != size:
            raise OSError(errno.ESPIPE, f"{found:,} of its {size:,} bytes have arrived")
        place = f"{layout.MEDIA}/{name}"
        if self._files.local_path(place) is None:  # a bucket tells all names apart
            self._files.put_file(place, os.fspath(data))
        else:
            with self._publishing:
                self._refuse_alias(place)
                self._files.put_file(place, os.fspath(data))
                self.protect([place])
        return self._files.locate(place)

    def _refuse_alias(self, place: str) -> None:
        """Raise if the disk takes `place` for a published file whose name is spelled otherwise."""
        locate = self._files.locate
        for other in self._published.get(_folded(place), ()):
            with contextlib.suppress(FileNotFoundError):
                if other != place and os.path.samefile(locate(place), locate(other)):
                    raise OSError(errno.EEXIST, f"this disk does not tell that name from {other}")

    def _paths(self, key: str) -> tuple[Path, Path]:
        """Return the files that hold a download's bytes and its validator."""
        data = Path(self._files.scratch_folder(), digest(key))
        return data, data.with_suffix(".validator")


def _folded(name: str) -> str:
    """Return what names have in common that differ only in case or in Unicode normalisation."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).upper().casefold())
