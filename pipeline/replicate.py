"""Run jobs in parallel on a dataset of which every worker holds a whole copy."""

from __future__ import annotations

import concurrent.futures
import functools
import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Generic, TypeVar, overload

from distributed import Client, Future

from pipeline.core.errors import InputError
from pipeline.replication import jobs as running
from pipeline.replication import sources
from pipeline.replication.dataset import Dataset
from pipeline.replication.sending import Shipment, scatter

__all__ = ["Dataset", "Replicator"]

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class Replicator:
    """A replicator makes datasets on a Dask cluster, and runs jobs that need none.

    Parameters
    ----------
    client
        A blocking `distributed.Client`; by default the current one.

    Examples
    --------
    >>> squares = Replicator(client).deploy(range(1000)).map(lambda n: n * n).cache()
    >>> squares.execute({"sum": sum, "largest": max})
    {'sum': 332833500, 'largest': 998001}
    """

    def __init__(self, client: Client | None = None) -> None:
        try:
            self._client = client or Client.current()
        except ValueError:
            raise InputError(
                "there is no Dask client; make one with distributed.Client()"
            ) from None
        if not isinstance(self._client, Client) or self._client.asynchronous:
            raise InputError("a Replicator needs a distributed.Client that is not asynchronous")

    def deploy(self, data: Iterable[T]) -> Dataset[T]:
        """Return a dataset of these elements. They are read once, and sent when needed."""
        if not isinstance(data, Iterable):
            raise InputError(f"deploy takes an iterable, not a {type(data).__name__}")
        if hasattr(data, "itertuples"):
            raise InputError(
                "iterating a DataFrame gives its column names; "
                "deploy frame.to_dict('records') for its rows, or [frame] for it whole"
            )
        return Dataset(self._client, Shipment(self._client, data))

    def text_file(
        self, path: str | os.PathLike[str], *, encoding: str = "utf-8-sig", **storage_options: Any
    ) -> Dataset[str]:
        """Return a file's lines, without their ends. Each worker reads the path or fsspec URL."""
        url = os.fspath(path)
        url = url if "://" in url else os.path.abspath(os.path.expanduser(url))
        return Dataset(
            self._client, functools.partial(sources.lines, url, encoding, storage_options)
        )

    @overload
    def submit_jobs(  # type: ignore[overload-overlap]
        self, jobs: Mapping[K, Callable[[], T]]
    ) -> concurrent.futures.Future[dict[K, T]]: ...
    @overload
    def submit_jobs(  # type: ignore[overload-overlap]
        self, jobs: tuple[Callable[[], T], ...]
    ) -> concurrent.futures.Future[tuple[T, ...]]: ...
    @overload
    def submit_jobs(
        self, jobs: Iterable[Callable[[], T]]
    ) -> concurrent.futures.Future[list[T]]: ...
    def submit_jobs(self, jobs: Any) -> concurrent.futures.Future[Any]:
        """Start `run_jobs`, and return one future for all of its results."""
        return running.submit(self._client, jobs, list, [])

    @overload
    def run_jobs(self, jobs: Mapping[K, Callable[[], T]]) -> dict[K, T]: ...  # type: ignore[overload-overlap]
    @overload
    def run_jobs(self, jobs: tuple[Callable[[], T], ...]) -> tuple[T, ...]: ...  # type: ignore[overload-overlap]
    @overload
    def run_jobs(self, jobs: Iterable[Callable[[], T]]) -> list[T]: ...
    def run_jobs(self, jobs: Any) -> Any:
        """Run jobs that take no argument, and return their results as `Dataset.execute` does."""
        return running.wait_for(self.submit_jobs(jobs))


class Broadcast(Generic[T]):
    """A broadcast sends one value to each worker once, as a crawl does with its rules.

    A worker that joins later copies it from a peer when a task first needs it. If every
    holder has died, it is scattered again.
    """

    def __init__(self, client: Client, value: T) -> None:
        self._client, self._value = client, value
        self._future: Future[T] | None = None

    def future(self, workers: list[str]) -> Future[T]:
        """Return a future to pass to tasks in place of the value."""
        if self._future is None or self._future.status != "finished":
            self._future = scatter(self._client, self._value, workers)
        return self._future

    def release(self) -> None:
        self._future = None
