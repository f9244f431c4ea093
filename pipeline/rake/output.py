"""This module writes rake's output folder, with the same files as dat-garden-rake's."""

from __future__ import annotations

import json
import os
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from pipeline import Crawl, InputError
from pipeline.rake.results import Json, Results

_FILES = {
    "index.json": "This file: the run's input and settings",
    "organizations.json": "The owners of projects, each with its identities merged",
    "projects.json": "Each package, and each repository that no package names",
    "raw/errors.json": "What could not be collected, and why",
    "raw/packages.json": "Packages with all their dependencies, dependents and people",
    "raw/people.json": "People and organizations as each source gives them",
    "raw/repos.json": "Repositories with their packages, owners and contributors",
    "valuenetwork.json": "The dependencies, dependents and owner of each project",
}
_CREDIT = (
    "Dependents, and the packages of repositories, are from ecosyste.ms (https://ecosyste.ms), "
    "under CC BY-SA 4.0 (https://creativecommons.org/licenses/by-sa/4.0/)."
)


class Output:
    """The folder that `--out` names, which holds one run or a history of runs.

    It is checked when it is made, so that a bad folder is refused before anything is crawled.
    """

    def __init__(self, folder: str, *, is_history: bool) -> None:
        """Raise InputError if writing would fail, or would replace an index of another kind."""
        self._root = Path(folder).expanduser().absolute()
        self._is_history = is_history
        nearest = next(each for each in (self._root, *self._root.parents) if each.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"cannot write to {folder}; give --out another folder")
        index = self._index()
        if index and not isinstance(index.get("history" if is_history else "files"), list | dict):
            raise InputError(
                f"{folder}/index.json is not from this --out-mode; change that, or --out"
            )

    def write(self, crawl: Crawl, results: Results, settings: Json, *, with_times: bool) -> Path:
        """Write a run's files, and return their folder.

        Each file is replaced in one step, and the indexes come last, so they name only whole files.
        """
        start = Path(crawl.path).name  # a folder in a history is named after its start time
        network = results.network()
        folder = self._root / start if self._is_history else self._root
        index = settings | (_times(crawl, start) if with_times else {})
        index |= {"blessed": results.blessed, "files": _FILES, "attribution": _CREDIT}
        contents = {
            "raw/errors.json": results.errors,
            "raw/packages.json": results.packages,
            "raw/people.json": results.people,
            "raw/repos.json": results.repos,
            "organizations.json": results.organizations(network),
            "projects.json": results.projects(),
            "valuenetwork.json": network,
            "index.json": index | {"crawler": f"wavecrawl@{metadata.version('wavecrawl')}"},
        }
        for name, content in contents.items():
            _put(folder / name, content)
        if self._is_history:
            latest = f"{start}/index.json"
            history = list(dict.fromkeys([*self._index().get("history", ()), latest]))
            _put(self._root / "index.json", {"history": history, "latest": latest})
        return folder

    def _index(self) -> Json:
        try:
            return dict(json.loads((self._root / "index.json").read_bytes()))
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, TypeError):
            raise InputError(
                f"{self._root}/index.json is no index; give --out another folder"
            ) from None


def _times(crawl: Crawl, start: str) -> dict[str, str]:
    began = datetime.strptime(start, "%Y-%m-%dT%H%M%S_%fZ").replace(tzinfo=UTC)
    newest = max(began, crawl.sql("select max(fetched_at) from pages").iloc[0, 0])
    times = {
        "start": began,
        "lastModified": newest,
        "end": max(newest, datetime.fromisoformat(crawl.status()["updated"])),
        "exported": datetime.now(UTC),
    }
    return {name: f"{time:%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z" for name, time in times.items()}


def _put(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(content, indent=2, sort_keys=True, ensure_ascii=False)
    draft = path.with_name(f".{path.name}")
    # Half a surrogate pair cannot be UTF-8, and "backslashreplace" writes JSON's escape for it.
    draft.write_text(text, "utf-8", "backslashreplace")
    draft.replace(path)
