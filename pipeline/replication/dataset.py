"""A replicated dataset and its transformations."""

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
    """Elements in an order, of which every worker has all. Get one from a `Replicator`.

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

    # Generator expressions, since `map` would take a function's StopIteration for the end.

    def map(self, function: Callable[[T], U]) -> Dataset[U]:
        """The function's result for each element."""
        return self._then(lambda data: (function(each) for each in data), function)

    def filter(self, predicate: Callable[[T], object]) -> Dataset[T]:
        """The elements for which the predicate is true."""
        return self._then(lambda data: (each for each in data if predicate(each)), predicate)

    def flat_map(self, function: Callable[[T], Iterable[U]]) -> Dataset[U]:
        """The elements of each of the function's results."""
        return self._then(lambda data: (y for x in data for y in function(x)), function)

    def filter_map(self, function: Callable[[T], U | None]) -> Dataset[U]:
        """The function's results that are not None."""
        return self.map(function)._then(lambda data: (each for each in data if each is not None))

    def take(self, count: int) -> Dataset[T]:
        """The first `count` elements."""
        return self.slice(0, count)

    def drop(self, count: int) -> Dataset[T]:
        """All but the first `count` elements."""
        return self.slice(count, None)

    def slice(self, start: int, stop: int | None) -> Dataset[T]:
        """The elements from position `start` up to, and not including, `stop`."""
        if operator.index(start) < 0 or operator.index(stop or 0) < 0:
            raise InputError("a position or count in a dataset cannot be negative")
        return self._then(lambda data: itertools.islice(data, start, stop))

    def zip(self, other: Dataset[U]) -> Dataset[tuple[T, U]]:
        """Pairs of an element of each, as far as the shorter goes."""
        if not isinstance(other, Dataset) or other._client is not self._client:
            raise InputError("zip takes another dataset of the same client")
        return Dataset(self._client, zip, (self, other))

    def zip_with_index(self) -> Dataset[tuple[T, int]]:
        """Pairs of an element and its position."""
        return self._then(lambda data: zip(data, itertools.count()))

    def group_by(self, key: Callable[[T], K]) -> Dataset[tuple[K, list[T]]]:
        """Pairs of a key and its elements, in the order in which the keys first come."""
        return self._then(lambda data: _groups((key(each), each) for each in data), key)

    def group_by_key(self: Dataset[tuple[K, V]]) -> Dataset[tuple[K, list[V]]]:
        """Of key-value pairs, each key with its values."""
        return self._then(_groups)

    def reduce_by_key(
        self: Dataset[tuple[K, V]], function: Callable[[V, V], V]
    ) -> Dataset[tuple[K, V]]:
        """Of key-value pairs, each key with its values combined from the left."""
        return self._then(lambda pairs: _reduced(pairs, function), function)

    def filter_keys(
        self: Dataset[tuple[K, V]], predicate: Callable[[K], object]
    ) -> Dataset[tuple[K, V]]:
        """The key-value pairs for whose key the predicate is true."""
        return self._then(lambda pairs: ((k, v) for k, v in pairs if predicate(k)), predicate)

    def map_values(self: Dataset[tuple[K, V]], function: Callable[[V], U]) -> Dataset[tuple[K, U]]:
        """Each key with the function's result for its value."""
        return self._then(lambda pairs: ((k, function(v)) for k, v in pairs), function)

    def cache(self) -> Dataset[T]:
        """From now on, compute this dataset once in each worker process. Returns it."""
        is_held = isinstance(self._source, Shipment) and not self._source.is_compact
        if not (self._cache or is_held):
            self._cache = Claim(self._client)
        return self

    def unpersist(self) -> Dataset[T]:
        """Free this dataset's cache, or its deployed data, on every worker. It stays usable."""
        cache, self._cache = self._cache, None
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
        """All elements."""
        elements: list[T] = self.execute({"fetch": list})["fetch"]
        return elements

    def count(self) -> int:
        """How many elements there are."""
        return self.execute({"count": lambda data: sum(1 for _ in data)})["count"]

    def first(self) -> T:
        """The first element. Raises IndexError if there is none."""
        if not (found := self.take(1).fetch()):
            raise IndexError("the dataset is empty")
        return found[0]

    def _then(self, make: Callable[[Any], Iterable[U]], function: object = iter) -> Dataset[U]:
        if not callable(function):
            raise InputError(f"a transformation takes a function, not a {type(function).__name__}")
        return Dataset(self._client, make, (self,))

    def _recipe(self) -> Recipe:
        if isinstance(self._source, Shipment):
            sent, cache = Recipe(self._source.claim.token, None), self._cache
            return Recipe(cache.token, iter, (sent,)) if cache else sent
        parents = tuple(parent._recipe() for parent in self._parents)
        return Recipe(cache.token if (cache := self._cache) else None, self._source, parents)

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
