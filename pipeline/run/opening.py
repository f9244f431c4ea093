"""The steps with which a run and the `map` command begin."""

from __future__ import annotations

import contextlib
import errno
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pipeline.clusters.connection import Connection
from pipeline.clusters.existing import connection_of, existing_cluster
from pipeline.clusters.local import local_cluster
from pipeline.clusters.workers import LocalWorkers
from pipeline.core.errors import WavecrawlError
from pipeline.core.logs import RunLog
from pipeline.core.settings import Settings
from pipeline.store import layout
from pipeline.store.files import Files
from pipeline.store.spill_file import DiskSpillFile
from pipeline.store.store import Store

if TYPE_CHECKING:
    from distributed import Client


def connect(
    settings: Settings, workers: LocalWorkers | None, client: Client | None, log: logging.Logger
) -> contextlib.AbstractContextManager[Connection]:
    """Return the connection to the cluster on which the work runs."""
    if workers:
        return local_cluster(workers, settings.dashboard)
    if client:
        return contextlib.nullcontext(connection_of(client))
    if settings.scheduler:
        return existing_cluster(settings.scheduler)
    from pipeline.clusters.mesos.crawling import mesos_cluster

    return mesos_cluster(settings, log)


def begin(store: Store, log: RunLog, stack: contextlib.ExitStack) -> DiskSpillFile:
    """Make the first changes to the folder, start its log, and return a spill file in it.

    This is where --restart wipes, so call it only once nothing can refuse the run.
    """
    store.begin()
    log_path = stack.enter_context(store.files.appending(layout.LOG))
    stack.enter_context(log.writing_to(log_path))
    spill_file = DiskSpillFile(store.files.local_path(layout.PRIVATE))
    return stack.enter_context(contextlib.closing(spill_file))


@contextlib.contextmanager
def explained_errors(files: Files) -> Iterator[None]:
    """Turn an OSError into a WavecrawlError that says what is kept and what to do."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise WavecrawlError(
                f"no room to write in {files}: {error.strerror}; all that was committed is kept, "
                "so free some space and run the same command"
            ) from error
        reason = error.strerror if error.errno == errno.EIO else error
        raise WavecrawlError(
            f"{reason}; all that was committed is kept, so run the same command to resume"
        ) from error
