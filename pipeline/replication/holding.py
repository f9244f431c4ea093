"""A worker's side: the data that its process holds, and a batch of jobs run on it.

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
    """How a worker comes by a dataset. Without `make`, the client sends it."""

    token: str | None  # under which it is held, if it is
    make: Callable[..., Iterable[Any]] | None
    parents: tuple[Recipe, ...] = ()


@dataclass(frozen=True)
class Cargo:
    """Dask would look into a bare list or dict, and a log would print it."""

    data: Any = field(repr=False)


class _Pass:
    """Fused transformations, which run afresh each time that they are iterated."""

    def __init__(self, make: Callable[..., Iterable[Any]], parents: list[Iterable[Any]]) -> None:
        self._make, self._parents = make, parents

    def __iter__(self) -> Iterator[Any]:
        return iter(self._make(*self._parents))


class _NotHeldError(Exception):
    pass


_held: dict[str, Iterable[Any]] = {}
_locks: dict[str, threading.Lock] = {}
_freed: set[str] = set()  # a batch that is still running must not bring these back


def holds(token: str) -> bool:
    return token in _held


def hold(token: str, key: str, dask_worker: Any) -> None:
    _keep(token, dask_worker.data[key].data)


def free(token: str) -> None:
    _freed.add(token)
    _held.pop(token, None)
    _locks.pop(token, None)


def run_batch(recipe: bytes, jobs: Cargo) -> Cargo | None:
    """The pickled result of each labelled job, or None if this worker has yet to get the data."""
    try:
        arguments = [_open(each) for each in pickle.loads(recipe)]
    except _NotHeldError:
        return None
    except Exception as error:
        _raise(error, "raised while a dataset was being cached")
    results = []
    for label, job in jobs.data:
        try:
            results.append(cloudpickle.dumps(pickle.loads(job)(*arguments)))
        except Exception as error:
            _raise(error, f"raised in job {label}")
    return Cargo(results)


def _raise(error: Exception, note: str) -> NoReturn:
    """Dask would lose the note with an exception that it cannot carry."""
    try:
        can_travel = not isinstance(pickle.loads(cloudpickle.dumps(error)), StopIteration)
    except Exception:
        can_travel = False
    error = error if can_travel else RuntimeError(repr(error)).with_traceback(error.__traceback__)
    error.add_note(note)
    raise error


def _open(recipe: Recipe) -> Iterable[Any]:
    token, make, parents = recipe
    if token is None:
        assert make
        return _Pass(make, [_open(parent) for parent in parents])
    with _locks.setdefault(token, threading.Lock()):
        if (data := _held.get(token)) is None:
            if make is None:
                raise _NotHeldError
            _keep(token, data := tuple(make(*map(_open, parents))))
        return data


def _keep(token: str, data: Iterable[Any]) -> None:
    _held[token] = data
    if token in _freed:
        free(token)
