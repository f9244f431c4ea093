"""Reach the crawl that runs in a folder, from another process."""

from __future__ import annotations

import os
import time
from typing import Any

import requests

from pipeline.control import run_file
from pipeline.core.errors import InputError, WavecrawlError
from pipeline.store import dated
from pipeline.store.locations import files_at
from pipeline.store.reader import FolderReader

#: A run takes the folder's lock a moment before it writes its run file.
_RUN_FILE_SECONDS = 2.0


def reader_of(folder: str) -> FolderReader:
    """Open a crawl folder, or the newest crawl of a history, which a run would resume."""
    return FolderReader(files_at(dated.newest(os.path.expanduser(folder))))


def not_running(folder: str) -> WavecrawlError:
    return WavecrawlError(
        f"no crawl is running in {folder}; `status` says how it ended, and `run` resumes it"
    )


class Remote:
    """A client of the control API of the crawl that runs in a folder."""

    def __init__(self, folder: str) -> None:
        self._reader = reader_of(folder)
        if not self._reader.is_running():
            raise not_running(folder)
        self.run_info = self._find_run(folder)

    def view(self) -> Any:
        return self._call("GET", "view")

    def send(self, name: str, arguments: dict[str, Any]) -> str:
        """Send a command, and return the crawl's answer once the command is in effect."""
        return str(self._call("POST", name, arguments)["message"])

    def wait(self) -> None:
        """Wait until this run has ended, even if another has begun in the folder since."""
        while self._reader.is_running():
            current = run_file.find(str(self._reader.files))
            if current and current != self.run_info:
                return
            time.sleep(0.1)

    def _find_run(self, folder: str) -> run_file.RunInfo:
        deadline = time.monotonic() + _RUN_FILE_SECONDS
        while True:
            if found := run_file.find(str(self._reader.files)):
                return found
            if time.monotonic() > deadline:
                raise WavecrawlError(
                    f"the crawl in {folder} cannot be reached: it runs with --control off, "
                    "as another user or on another machine"
                )
            time.sleep(0.1)

    def _call(self, method: str, name: str, arguments: object = None) -> Any:
        with requests.Session() as session:
            session.trust_env = False  # the token is not for a proxy
            session.headers["Authorization"] = f"Bearer {self.run_info.token}"
            try:
                response = session.request(
                    method, f"{self.run_info.url}/api/{name}", json=arguments, timeout=(5, 600)
                )
                answer = response.json()
            except requests.RequestException:
                raise WavecrawlError(
                    "the crawl does not answer; `status` says if it has ended"
                ) from None
        if response.status_code == 400:
            raise InputError(answer["error"])
        if not response.ok:
            raise WavecrawlError(answer["error"])
        return answer
