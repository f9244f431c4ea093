"""Hold replicated data in a worker's process, and run batches of jobs on it.

Data is held outside Dask's own store, whose memory manager drops all copies but one.
"""

from __future__ import annotations

import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import cloudpickle


class Recipe(NamedTuple):
    """A recipe tells a worker how to make a dataset. Without `make`, the client sends the data."""

    token: str | None  # under which it is held, if it is
    make: Callable[..., Iterable[Any]] | None
    parents: tuple[Recipe, ...] = ()


@dataclass(frozen=True)
class Cargo:
    """A wrapper that keeps Dask from searching a list or dict, and a log from printing it."""

    data: Any = field(repr=False)


class _LazyData:
    """Fused transformations, which run afresh each time that they are iterated."""

    def __init__(self, make: Callable[..., Iterable[Any]], parents: list[Iterable[Any]]) -> None:
        self._make, self._parents = make, parents

    def __iter__(self) -> Iterator[Any]:
        return iter(self._make(*self._parents))


class _NotHeldError(Exception):
    """This worker has not been sent the data yet."""


_held: dict[str, Iterable[Any]] = {}
_locks: dict[str, threading.Lock] = {}
_freed: set[str] = set()  # a batch that is still running must not bring these back


def holds(token: str) -> bool:
    return token in _held


def hold(token: str, key: str, dask_worker: Any) -> None:
    """Keep the `Cargo` that was scattered to this worker under `key`."""
    _keep(token, dask_worker.data[key].data)


def free(token: str) -> None:
    _freed.add(token)
    _held.pop(token, None)
    _locks.pop(token, None)


def run_batch(recipe: bytes, jobs: Cargo) -> Cargo | None:
    """Return each job's pickled result, or None if this worker has yet to get the data."""
    try:
        arguments = [_open(each) for each in pickle.loads(recipe)]
    except _NotHeldError:
        return None
    except Exception as error:
        _raise_with_note(error, "raised while a dataset was being cached")
    results = []
    for label, job in jobs.data:
        try:
            results.append(cloudpickle.dumps(pickle.loads(job)(*arguments)))
        except Exception as error:
            _raise_with_note(error, f"raised in job {label}")
    return Cargo(results)


def _raise_with_note(error: Exception, note: str) -> NoReturn:
    """Raise `error` with a note. If Dask could not carry it, raise a stand-in that it can."""
    try:
        can_travel = not isinstance(pickle.loads(cloudpickle.dumps(error)), StopIteration)
    except Exception:
        can_travel = False
    if not can_travel:
        error = RuntimeError(repr(error)).with_traceback(error.__traceback__)
    error.add_note(note)
    raise error


def _open(recipe: Recipe) -> Iterable[Any]:
    """Return a recipe's data. If it is to be cached, the first caller computes it."""
    token, make, parents = recipe
    if token is None:
        assert make
        return _LazyData(make, [_open(parent) for parent in parents])
    with _locks.setdefault(token, threading.Lock()):
        data = _held.get(token)
        if data is None:
            if make is None:
                raise _NotHeldError
            data = tuple(make(*map(_open, parents)))
            _keep(token, data)
        return data


def _keep(token: str, data: Iterable[Any]) -> None:
    _held[token] = data
    if token in _freed:
        free(token)
