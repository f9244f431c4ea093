"""200 jobs on 100 MB: replicated, with a plain `scatter`, and with the data passed to each job."""

import functools
import logging
import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from distributed import Client, LocalCluster

from pipeline.replicate import Replicator

JOBS, ROUNDS = 200, 5


def job(number: int, data: Any) -> float:
    return float(data[number % 7 :].sum())


def replicated(client: Client, data: Any) -> list[float]:
    jobs = [functools.partial(job, number) for number in range(JOBS)]
    return Replicator(client).deploy(data).execute(jobs)


def scattered(client: Client, data: Any) -> list[float]:
    future = client.scatter(data, broadcast=True, hash=False)
    return list(client.gather(client.map(job, range(JOBS), data=future, pure=False)))


def passed(client: Client, data: Any) -> list[float]:
    """Ten at a time, since 200 copies would not fit in memory."""
    results: list[float] = []
    for first in range(0, JOBS, 10):
        numbers = range(first, first + 10)
        results += client.gather([client.submit(job, n, data, pure=False) for n in numbers])
    return results


def main() -> None:
    warnings.simplefilter("ignore")  # Dask warns of the very thing that `passed` does
    data = np.random.default_rng(0).random(100_000_000 // 8)
    expected = [job(number % 7, data) for number in range(JOBS)]
    options: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options |= {"n_workers": 2, "threads_per_worker": 1, "silence_logs": logging.ERROR}
    times: dict[str, list[float]] = {}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        ways: list[Callable[[Client, Any], list[float]]] = [replicated, scattered]
        for way in [*ways * ROUNDS, passed]:
            began = time.monotonic()
            results = way(client, data)
            times.setdefault(way.__name__, []).append(time.monotonic() - began)
            assert np.allclose(results, expected)
    for name, seconds in times.items():
        print(f"{name}: {statistics.median(seconds):.2f} s")


if __name__ == "__main__":
    main()
