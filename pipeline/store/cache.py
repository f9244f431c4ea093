"""Keep successful responses across crawls, in one SQLite file that several crawls may share."""

from __future__ import annotations

import contextlib
import json
import os
import sqlite3
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from pipeline.core import tasks, urls
from pipeline.core.errors import InputError, WavecrawlError
from pipeline.core.messages import Headers, Job, Response
from pipeline.core.settings import Settings
from pipeline.store.responses import conditions

_FILE = "replies-1.sqlite"  # the number is that of its format
_SHRINKING_BYTES = 16 << 20  # at once, so that a cache far past its limit holds nothing up
_LOCK_SECONDS = 25  # how long to wait for another crawl's write


class Cache:
    """Holds the latest response to each request. `request_of` says which requests are the same.

    Past --cache-size the oldest responses are removed, unless this crawl is about to use them.
    """

    def __init__(self, folder: str, settings: Settings) -> None:
        self._path = os.path.join(folder, _FILE)
        self._settings = settings
        self._promised = Counter[str]()  # how often `response` may yet be called, by request
        try:
            os.makedirs(folder, exist_ok=True)
            self._database = sqlite3.connect(self._path, timeout=_LOCK_SECONDS)
            self._use_rollback_journal()
            self._database.executescript(
                "pragma synchronous = normal;"
                "create table if not exists replies"
                " (request text primary key, time real, status integer, headers text, body blob)"
            )
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"--cache {folder} is unusable: {error}") from None

    def has(self, task: tasks.Task) -> bool:
        """Say whether the cache has a response to a task that is fresh enough to be used."""
        lifetime = self._settings.cache_lifetime if task.lifetime is None else task.lifetime
        oldest = 0 if self._settings.prefer_cache else time.time() - lifetime
        with self._explained():
            query = "select 1 from replies where request = ? and time > ?"
            row = self._database.execute(query, (request_of(task), oldest)).fetchone()
        if row:
            self._promised[request_of(task)] += 1
        return bool(row)

    def conditions(self, task: tasks.Task) -> Headers | None:
        """Return the request headers that ask whether an old response is still good."""
        with self._explained():
            query = "select headers from replies where request = ? and status < 300"
            row = self._database.execute(query, (request_of(task),)).fetchone()
        validators = conditions(json.loads(row[0])) if row and not task.method else None
        if validators:
            self._promised[request_of(task)] += 1
        return validators or None

    def response(self, job: Job) -> Response:
        """Return the cached response to a job, which must be there."""
        request = request_of(tasks.decode(job.encoded_task))
        with self._explained():
            query = "select time, status, headers, body from replies where request = ?"
            row = self._database.execute(query, (request,)).fetchone()
            if row is None:
                raise WavecrawlError(
                    f"the cache {self._path} has just lost {job.url} for want of room; "
                    "run the same command, with a higher --cache-size if this recurs"
                )
            when, status, headers, body = row
            body = zlib.decompress(body)
        self._release(request)
        return Response(job, status, json.loads(headers), body, started_at=when, reused="cache")

    def keep(self, responses: Iterable[Response]) -> None:
        """Store responses, each in place of any earlier one to the same request."""
        rows: list[dict[str, Any]] = [
            {
                "request": request_of(tasks.decode(response.job.encoded_task)),
                "time": response.started_at,
                "status": response.status,
                "headers": json.dumps(response.headers),
                "body": zlib.compress(response.body, 1),
            }
            for response in responses
        ]
        with self._explained(), self._database:
            query = "replace into replies values (:request, :time, :status, :headers, :body)"
            self._database.executemany(query, rows)
            for row in rows:
                self._release(row["request"])
            self._make_room(sum(len(row["body"]) for row in rows))

    def close(self) -> None:
        self._database.close()

    def _release(self, request: str) -> None:
        if (count := self._promised.pop(request, 0)) > 1:
            self._promised[request] = count - 1

    def _make_room(self, added: int) -> None:
        """Remove the responses that were stored first. SQLite uses their space again."""
        sizes = (
            "select (page_count - freelist_count) * page_size"
            " from pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        excess = self._database.execute(sizes).fetchone()[0] - self._settings.cache_size
        excess = min(excess, added + _SHRINKING_BYTES)
        oldest = "select request, length(body) + length(headers) from replies order by rowid"
        unwanted = []
        for request, size in self._database.execute(oldest) if excess > 0 else ():
            if request not in self._promised:
                unwanted.append((request,))
                excess -= size
            if excess <= 0:
                break
        self._database.executemany("delete from replies where request = ?", unwanted)

    def _use_rollback_journal(self) -> None:
        """Convert a cache with a write-ahead log, whose shared memory does not work over NFS.

        SQLite refuses while another program has such a cache open. A later crawl converts it then.
        """
        try:
            self._database.execute("pragma journal_mode = delete")
        except sqlite3.OperationalError as error:
            if not _is_busy(error):
                raise

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn an error of the database into one that names the cache and a remedy."""
        try:
            yield
        except (sqlite3.Error, zlib.error) as error:
            remedy = "let the program that holds it end" if _is_busy(error) else "delete it"
            raise WavecrawlError(
                f"the cache {self._path} fails: {error}; {remedy} and run the same command"
            ) from None


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def request_of(task: tasks.Task) -> str:
    """Return a text that is equal for tasks which send the same request."""
    url = urls.document_of(str(task.url))
    return f"{url} {tasks.digest(task.method, task.form, task.json, task.headers)}"
