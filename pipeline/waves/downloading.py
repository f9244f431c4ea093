"""The driver's side of downloads, which writes their pieces and publishes each file whole."""

from __future__ import annotations

import errno
import functools
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO

from pipeline.core import tasks
from pipeline.core.messages import Job, Piece, Response
from pipeline.store import layout
from pipeline.store.media import Media
from pipeline.store.store import Store
from pipeline.waves.extracting import ExtractDispatcher

#: These fail one download. Anything else, such as a full disk, stops the run.
_ERRORS_OF_ONE_NAME = (
    *(errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY, errno.ENAMETOOLONG),
    *(errno.EXDEV, errno.ESPIPE, errno.EINVAL, errno.EILSEQ),
)


class DownloadWriter:
    """Lets a file appear in `media/` only when it is whole, and never in place of another."""

    def __init__(
        self,
        store: Store,
        extractor: ExtractDispatcher,
        max_bytes: int,
        post: Callable[[Callable[[], None]], None],
    ) -> None:
        self._store = store
        self._extractor = extractor
        self._max_bytes = max_bytes
        self._post = post
        self._media = Media(store.files)
        self._threads = ThreadPoolExecutor(2, "wavecrawl-media")  # a sync or an upload takes long
        self._publishing = 0

    def __len__(self) -> int:
        return self._publishing

    def resumed(self, job: Job) -> Job | None:
        """Return the job with a request for the rest, if a part of its file has been stored."""
        progress = self._media.progress(tasks.key_of(job.encoded_task))
        if not progress:
            return None
        offset, validator = progress
        conditions = {"Range": f"bytes={offset}-", "If-Range": validator}
        return job._replace(conditions=conditions, offset=offset)

    def write(self, job: Job, piece: Piece) -> None:
        self._media.write(tasks.key_of(job.encoded_task), piece)

    def finish(self, response: Response, source: Callable[[], IO[bytes]] | None = None) -> None:
        """Publish a file that has arrived, or a copy of `source`, and then run its handler."""
        task = tasks.decode(response.job.encoded_task)
        key = tasks.key_of(response.job.encoded_task)
        if response.status == 206:
            response.status = 200
        if response.headers.pop("content-range", None):
            response.headers["content-length"] = str(response.size)
        owner = self._owners.setdefault(f"{layout.MEDIA}/{task.save_as}", key)
        if owner != key:
            response.error = f"{owner} is already saved as {task.save_as}"
            self._extractor.add(lambda: response)
            return

        def publish() -> None:
            if source:
                with source() as file:
                    response.size = self._media.copy(key, file)
            response.path = self._media.publish(key, str(task.save_as), response.size or 0)

        self._publishing += 1
        self._threads.submit(publish).add_done_callback(
            lambda done: self._post(functools.partial(self._take_published, response, task, done))
        )

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    @functools.cached_property
    def _owners(self) -> dict[str, str]:
        """The key of the task that each file is from. It is read before the first is published."""
        parts = self._store.read("pages", ["file", "key"])
        owners = {row["file"]: row["key"] for part in parts for row in part.drop_null().to_pylist()}
        self._media.protect(owners)
        return owners

    def _take_published(self, response: Response, task: tasks.Task, done: Future[None]) -> None:
        self._publishing -= 1
        try:
            done.result()
        except OSError as error:
            if error.errno not in _ERRORS_OF_ONE_NAME:
                raise
            response.error = f"cannot be saved as {task.save_as}: {error.strerror}"

        def load() -> Response:
            if task.handler and not response.error and (response.size or 0) <= self._max_bytes:
                response.body = self._store.files.read(f"{layout.MEDIA}/{task.save_as}")
            return response

        self._extractor.add(load)
