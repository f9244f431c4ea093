"""The run file tells another process of the same user how to reach a running crawl.

It holds the control token, so only its owner can read it, and it lies outside the crawl folder,
which may be shared or copied.
"""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from pipeline.core.tasks import digest


@dataclass(frozen=True)
class RunInfo:
    """The content of a run file: the control API's address and token, and the driver's pid."""

    url: str
    token: str = field(repr=False)
    process: int = field(default_factory=os.getpid)

    @property
    def page(self) -> str:
        return f"{self.url}/?token={self.token}"


@contextlib.contextmanager
def posted(folder: str, run_info: RunInfo) -> Iterator[None]:
    """Keep a run file for `folder` while the block runs, and remove those of dead runs."""
    path = _path(folder)
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    for other in path.parent.glob("*.json"):
        if not _read(other):  # its run was killed
            other.unlink(missing_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        json.dump(asdict(run_info), draft)
    os.replace(draft.name, path)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def find(folder: str) -> RunInfo | None:
    """Return how to reach the run in `folder`, or None if no living run has said so."""
    return _read(_path(folder))


def _read(path: Path) -> RunInfo | None:
    try:
        run_info = RunInfo(**json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    return run_info if psutil.pid_exists(run_info.process) else None


def _path(folder: str) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    name = folder if "://" in folder else os.path.realpath(folder)
    return Path(state, "wavecrawl", f"{digest(name)}.json")
