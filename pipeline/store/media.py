"""Downloads in the making. One moves to `media/` only when it is whole."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
from pathlib import Path
from typing import IO

from pipeline.model import Piece
from pipeline.store import layout
from pipeline.store.files import Files
from pipeline.tasks import digest


class Media:
    """A download is known by its task's key. What a killed run had written is still good."""

    def __init__(self, files: Files) -> None:
        self._files = files

    def progress(self, key: str) -> tuple[int, str] | None:
        """From where it can be resumed, and the validator of what lies before that."""
        data, validator = self._paths(key)
        with contextlib.suppress(FileNotFoundError):
            # One byte back, since a server refuses a range that begins at the end.
            if (offset := data.stat().st_size - 1) > 0 and (known := validator.read_bytes()):
                return offset, known.decode("latin-1")
        return None

    def write(self, key: str, piece: Piece) -> None:
        data, validator = self._paths(key)
        with open(data, "ab") as file:
            file.truncate(piece.offset)
            if not piece.offset:  # only now, or the new validator would vouch for the old bytes
                validator.write_bytes((piece.validator or "").encode("latin-1"))
            file.write(piece.data)

    def copy(self, key: str, source: IO[bytes]) -> int:
        """Take a whole file from elsewhere. Returns its size."""
        data, validator = self._paths(key)
        validator.unlink(missing_ok=True)
        with open(data, "wb") as file:
            shutil.copyfileobj(source, file, 8 << 20)
            return file.tell()

    def publish(self, key: str, name: str, size: int) -> str:
        """Returns the file's path or URL."""
        data, validator = self._paths(key)
        validator.unlink(missing_ok=True)
        if (found := data.stat().st_size) != size:
            raise OSError(errno.ESPIPE, f"{found:,} of its {size:,} bytes have arrived")
        self._files.put_file(place := f"{layout.MEDIA}/{name}", os.fspath(data))
        return self._files.locate(place)

    def _paths(self, key: str) -> tuple[Path, Path]:
        data = Path(self._files.workshop(), digest(key))
        return data, data.with_suffix(".validator")
