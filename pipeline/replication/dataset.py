"""Define a replicated dataset by its source and a chain of lazy transformations."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any, Generic, TypeVar, overload

from distributed import Client

from pipeline.core.errors import InputError
from pipeline.replication import jobs as running
from pipeline.replication.holding import Recipe
from pipeline.replication.sending import Claim, Shipment

T = TypeVar("T", covariant=True)
U = TypeVar("U")
V = TypeVar("V")
K = TypeVar("K", bound=Hashable)
Job = Callable[[Iterable[T]], U]


class Dataset(Generic[T]):
    """A dataset is a sequence of which every worker has all. Get one from a `Replicator`.

    A transformation gives a new dataset, and does nothing until a job reads that.
    """

    def __init__(
        self,
        client: Client,
        source: Shipment | Callable[..., Iterable[T]],
        parents: tuple[Dataset[Any], ...] = (),
    ) -> None:
        self._client, self._source, self._parents = client, source, parents
        self._cache: Claim | None = None

    # These use generator expressions, since `map` would take a StopIteration for the data's end.

    def map(self, function: Callable[[T], U]) -> Dataset[U]:
        """Return the function's result for each element."""
        return self._derive(lambda data: (function(each) for each in data), function)

    def filter(self, predicate: Callable[[T], object]) -> Dataset[T]:
        """Return the elements for which the predicate is true."""
        return self._derive(lambda data: (each for each in data if predicate(each)), predicate)

    def flat_map(self, function: Callable[[T], Iterable[U]]) -> Dataset[U]:
        """Return the elements of each of the function's results."""
        return self._derive(lambda data: (y for x in data for y in function(x)), function)

    def filter_map(self, function: Callable[[T], U | None]) -> Dataset[U]:
        """Return the function's results that are not None."""
        return self.map(function)._derive(lambda data: (each for each in data if each is not None))

    def take(self, count: int) -> Dataset[T]:
        """Return the first `count` elements."""
        return self.slice(0, count)

    def drop(self, count: int) -> Dataset[T]:
        """Return all but the first `count` elements."""
        return self.slice(count, None)

    def slice(self, start: int, stop: int | None) -> Dataset[T]:
        """Return the elements from position `start` up to, and not including, `stop`."""
        if operator.index(start) < 0 or operator.index(stop or 0) < 0:
            raise InputError("a position or count in a dataset cannot be negative")
        return self._derive(lambda data: itertools.islice(data, start, stop))

    def zip(self, other: Dataset[U]) -> Dataset[tuple[T, U]]:
        """Return pairs of an element of each, as far as the shorter goes."""
        if not isinstance(other, Dataset) or other._client is not self._client:
            raise InputError("zip takes another dataset of the same client")
        return Dataset(self._client, zip, (self, other))

    def zip_with_index(self) -> Dataset[tuple[T, int]]:
        """Return pairs of an element and its position."""
        return self._derive(lambda data: zip(data, itertools.count()))

    def group_by(self, key: Callable[[T], K]) -> Dataset[tuple[K, list[T]]]:
        """Return pairs of a key and its elements, in the order in which the keys first come."""
        return self._derive(lambda data: _groups((key(each), each) for each in data), key)

    def group_by_key(self: Dataset[tuple[K, V]]) -> Dataset[tuple[K, list[V]]]:
        """Return each key of the key-value pairs with a list of its values."""
        return self._derive(_groups)

    def reduce_by_key(
        self: Dataset[tuple[K, V]], function: Callable[[V, V], V]
    ) -> Dataset[tuple[K, V]]:
        """Return each key of the key-value pairs with its values combined from the left."""
        return self._derive(lambda pairs: _reduced(pairs, function), function)

    def filter_keys(
        self: Dataset[tuple[K, V]], predicate: Callable[[K], object]
    ) -> Dataset[tuple[K, V]]:
        """Return the key-value pairs for whose key the predicate is true."""
        return self._derive(lambda pairs: ((k, v) for k, v in pairs if predicate(k)), predicate)

    def map_values(self: Dataset[tuple[K, V]], function: Callable[[V], U]) -> Dataset[tuple[K, U]]:
        """Return each key with the function's result for its value."""
        return self._derive(lambda pairs: ((k, function(v)) for k, v in pairs), function)

    def cache(self) -> Dataset[T]:
        """Have each worker process compute this dataset only once from now on, and return it."""
        is_held = isinstance(self._source, Shipment) and not self._source.is_compact
        if not (self._cache or is_held):
            self._cache = Claim(self._client)
        return self

    def unpersist(self) -> Dataset[T]:
        """Free this dataset's cache, or its deployed data, on every worker. It stays usable."""
        cache = self._cache
        self._cache = None
        if cache:
            cache.free()
        if isinstance(self._source, Shipment):
            self._source.recall()
        return self

    @overload
    def submit(self, jobs: Mapping[K, Job[T, U]]) -> Future[dict[K, U]]: ...  # type: ignore[overload-overlap]
    @overload
    def submit(self, jobs: tuple[Job[T, U], ...]) -> Future[tuple[U, ...]]: ...  # type: ignore[overload-overlap]
    @overload
    def submit(self, jobs: Iterable[Job[T, U]]) -> Future[list[U]]: ...
    def submit(self, jobs: Any) -> Future[Any]:
        """Start `execute`, and return one future for all of its results."""
        shipments = list(dict.fromkeys(self._shipments()))
        return running.submit(self._client, jobs, lambda: [self._recipe()], shipments)

    @overload
    def execute(self, jobs: Mapping[K, Job[T, U]]) -> dict[K, U]: ...  # type: ignore[overload-overlap]
    @overload
    def execute(self, jobs: tuple[Job[T, U], ...]) -> tuple[U, ...]: ...  # type: ignore[overload-overlap]
    @overload
    def execute(self, jobs: Iterable[Job[T, U]]) -> list[U]: ...
    def execute(self, jobs: Any) -> Any:
        """Call each job with the whole dataset, in parallel.

        The results come in the jobs' order, as a list, tuple or dict like `jobs`. A job's
        exception is raised here, with a note that names the job.
        """
        return running.wait_for(self.submit(jobs))

    def fetch(self) -> list[T]:
        """Return all elements."""
        elements: list[T] = self.execute({"fetch": list})["fetch"]
        return elements

    def count(self) -> int:
        """Return the number of elements."""
        return self.execute({"count": lambda data: sum(1 for _ in data)})["count"]

    def first(self) -> T:
        """Return the first element, or raise `IndexError` if there is none."""
        found = self.take(1).fetch()
        if not found:
            raise IndexError("the dataset is empty")
        return found[0]

    def _derive(self, make: Callable[[Any], Iterable[U]], function: object = iter) -> Dataset[U]:
        """Return the dataset that `make` derives from this one. `function` is only checked."""
        if not callable(function):
            raise InputError(f"a transformation takes a function, not a {type(function).__name__}")
        return Dataset(self._client, make, (self,))

    def _recipe(self) -> Recipe:
        cache = self._cache  # read once, since another thread may call `unpersist`
        if isinstance(self._source, Shipment):
            sent = Recipe(self._source.claim.token, None)
            return Recipe(cache.token, iter, (sent,)) if cache else sent
        parents = tuple(parent._recipe() for parent in self._parents)
        return Recipe(cache.token if cache else None, self._source, parents)

    def _shipments(self) -> Iterator[Shipment]:
        if isinstance(self._source, Shipment):
            yield self._source
        for parent in self._parents:
            yield from parent._shipments()


def _groups(pairs: Iterable[tuple[K, V]]) -> Iterable[tuple[K, list[V]]]:
    groups: dict[K, list[V]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups.items()


def _reduced(pairs: Iterable[tuple[K, V]], function: Callable[[V, V], V]) -> Iterable[tuple[K, V]]:
    totals: dict[K, V] = {}
    for key, value in pairs:
        totals[key] = function(totals[key], value) if key in totals else value
    return totals.items()
