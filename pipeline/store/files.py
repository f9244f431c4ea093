"""The few operations on files that a commit is made of."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from pathlib import Path


class Files:
    """A folder on a local disk. Names are relative to it and use forward slashes."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root).absolute()

    def __str__(self) -> str:
        return str(self.root)

    def locate(self, name: str) -> str:
        return str(self.root / name)

    def exists(self, name: str) -> bool:
        return (self.root / name).exists()

    def names(self, folder: str = "") -> list[str]:
        try:
            return sorted(os.listdir(self.root / folder))
        except FileNotFoundError:
            return []

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    def make_folder(self, name: str) -> None:
        (self.root / name).mkdir(parents=True, exist_ok=True)

    def write(self, name: str, data: bytes | memoryview) -> None:
        with open(self.root / name, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def move(self, source: str, target: str) -> None:
        """Readers of `target` see the old file or the new one, never a mixture."""
        os.replace(self.root / source, self.root / target)

    def remove(self, name: str) -> None:
        path = self.root / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def sync(self, folders: Iterable[str]) -> None:
        """Make the names in these folders survive a loss of power."""
        for folder in folders:
            descriptor = os.open(self.root / folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
