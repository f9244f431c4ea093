"""Run jobs in batches, and see each batch through to its result whatever the workers do."""

from __future__ import annotations

import concurrent.futures
import contextlib
import pickle
import queue
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker

from pipeline.core.errors import InputError, WavecrawlError
from pipeline.core.version_check import require_all
from pipeline.replication import holding
from pipeline.replication.sending import Shipment

_BATCHES_PER_THREAD = 4
#: How often a batch may be lost, or find no data on its worker, before the jobs fail.
_MAX_LOSSES = 20

#: Gives what each job is called with, as it stands now.
Recipes = Callable[[], list[holding.Recipe]]


def submit(
    client: Client, jobs: Any, recipes: Recipes, shipments: list[Shipment]
) -> concurrent.futures.Future[Any]:
    """Start jobs from a thread of their own, and return one future for all of their results."""
    if not isinstance(jobs, Iterable):
        raise InputError("jobs must be a list, tuple or dict of functions")
    labelled = dict(jobs) if isinstance(jobs, Mapping) else dict(enumerate(jobs))
    packed = [(repr(label), _pack(label, job)) for label, job in labelled.items()]
    outcome = concurrent.futures.Future[Any]()

    def shape(results: list[Any]) -> Any:
        if isinstance(jobs, Mapping):
            return dict(zip(labelled, results, strict=True))
        return tuple(results) if isinstance(jobs, tuple) else results

    def supervise() -> None:
        run = _Run(client, packed, recipes, shipments)
        with contextlib.suppress(concurrent.futures.InvalidStateError):  # it was cancelled
            try:
                results = run.results(outcome.cancelled)
            except BaseException as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(shape(results))
            finally:
                run.release()

    threading.Thread(target=supervise, name="wavecrawl-jobs", daemon=True).start()
    return outcome


def wait_for(outcome: concurrent.futures.Future[Any]) -> Any:
    """Return the results of `submit`, and cancel the jobs if the wait is interrupted."""
    try:
        return outcome.result()
    finally:
        outcome.cancel()  # after Ctrl-C, start no more of its jobs


def _pack(label: object, job: object) -> bytes:
    if not callable(job):
        raise InputError(f"job {label!r} is a {type(job).__name__}, not a function")
    try:
        return bytes(cloudpickle.dumps(job))
    except Exception as error:  # pickling runs the user's code
        raise InputError(f"job {label!r} cannot be sent to the workers: {error}") from None


class _Run:
    """The batches of one call of `submit`. A batch is a range of positions in the list of jobs."""

    def __init__(
        self,
        client: Client,
        jobs: list[tuple[str, bytes]],
        recipes: Recipes,
        shipments: list[Shipment],
    ) -> None:
        self._client = client
        self._jobs = jobs
        self._recipes = recipes
        self._shipments = shipments
        self._running: dict[range, Future[Any]] = {}
        self._ended = queue.SimpleQueue[range]()
        self._losses = Counter[range]()
        self._results: list[Any] = [None] * len(jobs)

    def results(self, is_cancelled: Callable[[], bool]) -> list[Any]:
        """Run all batches, again where they are lost, and return the results in the jobs' order."""
        count = len(self._jobs)
        if not count:
            return []
        self._check_client()
        require_all(self._client, holding.__name__)
        parts = min(count, _BATCHES_PER_THREAD * max(2, sum(self._client.nthreads().values())))
        self._start([range(n * count // parts, (n + 1) * count // parts) for n in range(parts)])
        while self._running and not is_cancelled():
            self._check_client()
            ended = []
            with contextlib.suppress(queue.Empty):
                ended.append(self._ended.get(timeout=0.1))
            ended += [self._ended.get() for _ in range(self._ended.qsize())]
            again = [part for batch in ended for part in self._take(batch)]
            if again:
                losses = max(self._losses[batch] for batch in again)
                time.sleep(0.05 * max(0, losses - 1))  # the first retry comes at once
                self._start(again, again=True)
        return self._results

    def release(self) -> None:
        for future in self._running.values():
            future.release()

    def _check_client(self) -> None:
        if self._client.status in ("closing", "closed"):
            raise WavecrawlError("the Dask client is closed, so the jobs cannot run")

    def _start(self, batches: list[range], *, again: bool = False) -> None:
        for shipment in self._shipments:
            shipment.send(again=again)
        recipes = cloudpickle.dumps(self._recipes())
        for batch in batches:
            jobs = holding.Cargo(self._jobs[batch.start : batch.stop])
            key = f"jobs-{uuid.uuid4().hex}"
            self._running[batch] = self._client.submit(holding.run_batch, recipes, jobs, key=key)
            self._running[batch].add_done_callback(lambda _, batch=batch: self._ended.put(batch))

    def _take(self, batch: range) -> list[range]:
        """Keep the results of a batch that has ended, and return the batches to run again."""
        future = self._running.pop(batch)
        results = None
        try:
            results = future.result()
        except KilledWorker as error:
            if len(batch) > 1:  # run each job alone, to find the one that kills workers
                return [range(n, n + 1) for n in batch]
            error.add_note(f"raised in job {self._jobs[batch.start][0]}")
            raise
        except concurrent.futures.CancelledError:
            if future.status == "error":  # the job's own, and not from a restart
                raise
        finally:
            future.release()
        if results is not None:
            self._results[batch.start : batch.stop] = map(pickle.loads, results.data)
            return []
        self._losses[batch] += 1
        if self._losses[batch] > _MAX_LOSSES:
            cause = next((each.send_error for each in self._shipments if each.send_error), None)
            advice = repr(cause) if cause else "check that a worker has the memory for all of it"
            raise WavecrawlError(
                f"the data or the jobs were lost {_MAX_LOSSES} times; {advice}"
            ) from cause
        return [batch]
