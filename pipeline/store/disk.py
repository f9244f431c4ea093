"""Keep a crawl folder on a local disk."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import pyarrow as pa

from pipeline.store import layout, lock
from pipeline.store.files import Data, Files

_UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY)


class Disk(Files):
    """Keeps files under a local folder. `Files` says what each method promises."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self._root = Path(root).absolute()

    def __str__(self) -> str:
        return str(self._root)

    def locate(self, name: str) -> str:
        return str(self._root / name)

    def local_path(self, name: str) -> str:
        return self.locate(name)

    def identity(self) -> str:
        return f"user {os.geteuid()}"

    def exists(self, name: str) -> bool:
        return (self._root / name).exists()

    def names(self, folder: str = "") -> list[str]:
        try:
            return sorted(os.listdir(self._root / folder))
        except FileNotFoundError:
            return []

    def read(self, name: str) -> bytes:
        return (self._root / name).read_bytes()

    def open(self, name: str) -> IO[bytes]:
        file: IO[bytes] = pa.OSFile(self.locate(name))
        return file

    def make_folder(self, name: str) -> None:
        (self._root / name).mkdir(parents=True, exist_ok=True)

    def write(self, name: str, data: Data) -> None:
        with open(self._root / name, "wb") as file:
            file.write(data)
            file.flush()
            _make_durable(file.fileno())

    def put(self, name: str, data: Data) -> None:
        path = self._root / name
        # Not from `tempfile`, whose files only their owner can read.
        draft = path.with_name(f".draft-{secrets.token_hex(6)}")
        try:
            draft.write_bytes(data)
            draft.replace(path)
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()

    def scratch_folder(self) -> str:
        self.make_folder(layout.SCRATCH)
        return self.locate(layout.SCRATCH)

    def put_file(self, name: str, path: str) -> None:
        target = self._root / name
        top = self._root / name.partition("/")[0]
        if not target.parent.resolve().is_relative_to(top.resolve()):
            raise OSError(errno.EXDEV, f"a symbolic link leads out of {top.name}/")
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "rb") as file:
            _make_durable(file.fileno())
        os.replace(path, target)
        self.sync(map(str, Path(name).parents))

    def move(self, source: str, target: str) -> None:
        os.replace(self._root / source, self._root / target)

    def remove(self, name: str) -> None:
        path = self._root / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def sync(self, folders: Iterable[str]) -> None:
        for folder in folders:
            descriptor = os.open(self._root / folder, os.O_RDONLY)
            try:
                _make_durable(descriptor)
            finally:
                os.close(descriptor)

    def appending(self, name: str) -> contextlib.AbstractContextManager[str]:
        return contextlib.nullcontext(self.locate(name))

    def lock(self, name: str) -> lock.FileLock:
        return lock.FileLock(self.locate(name), str(self))

    def is_locked(self, name: str) -> bool:
        return lock.is_held(self.locate(name))


def _make_durable(descriptor: int) -> None:
    """Make a file or a folder survive a loss of power.

    On macOS, fsync leaves the data in the drive's cache. F_FULLFSYNC empties that too, but some
    file systems, such as network shares, do not have it.
    """
    if hasattr(fcntl, "F_FULLFSYNC"):
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    os.fsync(descriptor)
