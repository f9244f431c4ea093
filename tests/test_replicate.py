"""Replicated datasets, on real worker processes."""

import functools
import gc
import gzip
import itertools
import operator
import os
import threading
import time

import dask.config
import networkx as nx
import pandas as pd
import pytest
from distributed import Client, KilledWorker, LocalCluster

import pipeline
from pipeline.replicate import Replicator
from pipeline.replication import holding
from tests.support.clusters import python_with
from tests.support.runs import wait_until
from tests.support.web import page

PAIRS = [("b", 1), ("a", 2), ("b", 3)]


@pytest.fixture
def replicator(client):
    return Replicator(client)


@pytest.fixture
def fragile():
    """A cluster of this test's own, with two threads in each worker."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        # Or 15 s after a worker's death, its nanny is closed if the next is just restarting.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


class Tally:
    """A file in which any process can note that something happened in it."""

    def __init__(self, path):
        path.touch()

        def note(value=None):
            with open(path, "a") as file:
                print(os.getpid(), file=file)
            return value

        class Witness:
            """Notes each time that it is unpickled."""

            def __getstate__(self):
                return "witness"

            def __setstate__(self, _):
                note()

            def __str__(self):
                return "witness"

        self.note, self.probe_url, self.read = note, Witness(), lambda: path.read_text().split()


@pytest.fixture
def tally(tmp_path):
    return Tally(tmp_path / "tally")


def everywhere(count=24):
    """Jobs that are slow enough to reach every worker. Each gives its process and the data."""
    return [lambda data: time.sleep(0.1) or (os.getpid(), list(data))] * count


def held(client):
    return sum(client.run(lambda: len(holding._held)).values())


@pytest.mark.parametrize(
    ("data", "change", "expected"),
    [
        (range(4), lambda d: d.map(str), ["0", "1", "2", "3"]),
        (range(4), lambda d: d.filter(lambda n: n % 2), [1, 3]),
        (range(4), lambda d: d.flat_map(range), [0, 0, 1, 0, 1, 2]),
        (range(4), lambda d: d.filter_map({0: 0, 2: ""}.get), [0, ""]),
        (range(4), lambda d: d.take(2), [0, 1]),
        (range(4), lambda d: d.drop(3), [3]),
        (range(4), lambda d: d.slice(1, 9), [1, 2, 3]),
        (iter("abc"), lambda d: d.zip(d.drop(1)), [("a", "b"), ("b", "c")]),
        ("ab", lambda d: d.zip_with_index(), [("a", 0), ("b", 1)]),
        ([3, 2, 1], lambda d: d.group_by(lambda n: n % 2), [(1, [3, 1]), (0, [2])]),
        (PAIRS, lambda d: d.group_by_key(), [("b", [1, 3]), ("a", [2])]),
        (PAIRS, lambda d: d.reduce_by_key(operator.sub), [("b", -2), ("a", 2)]),
        (PAIRS, lambda d: d.filter_keys("a".__eq__), [("a", 2)]),
        (PAIRS, lambda d: d.map_values(float).drop(2), [("b", 3.0)]),
        ([1], lambda d: d.flat_map(itertools.count).take(2), [1, 2]),
        ([], lambda d: d.map(str).cache(), []),
    ],
)
def test_transformations(replicator, data, change, expected):
    assert change(replicator.deploy(data)).fetch() == expected


def test_results_have_the_order_and_the_shape_of_the_jobs(replicator):
    data = replicator.deploy([3, 1, 2]).map(abs)
    assert data.execute([min, max, lambda d: list(d) + list(d)]) == [1, 3, [3, 1, 2, 3, 1, 2]]
    assert data.execute((sum,)) == (6,)
    assert list(data.submit({"z": max, 1: min}).result().items()) == [("z", 3), (1, 1)]
    assert (data.execute([]), data.execute({}), data.count(), data.first()) == ([], {}, 3, 3)
    assert replicator.run_jobs(functools.partial(pow, n, 2) for n in range(99)) == [
        n * n for n in range(99)
    ]
    assert replicator.submit_jobs({"a": dict}).result() == {"a": {}}
    with pytest.raises(IndexError):
        data.drop(3).first()


def test_batches_run_at_once(replicator, tmp_path):
    def meet(own, other):
        (tmp_path / own).touch()
        while not (tmp_path / other).exists():
            time.sleep(0.01)
        return own

    assert replicator.submit_jobs([lambda: meet("a", "b"), lambda: meet("b", "a")]).result(60) == [
        "a",
        "b",
    ]


def test_nothing_happens_before_a_job_and_then_on_the_workers(replicator, tally):
    data = replicator.deploy(tally.note(n) for n in range(3)).map(tally.note).cache()
    assert data.execute([]) == tally.read() == []
    assert data.fetch() == [0, 1, 2]
    assert [int(process) == os.getpid() for process in tally.read()] == [True] * 3 + [False] * 3


def test_a_failed_job_raises_its_own_exception_and_is_named(replicator):
    data = replicator.deploy([0])
    with pytest.raises(ZeroDivisionError, match="in job 'inverse'"):
        data.execute({"sum": sum, "inverse": lambda d: 1 / sum(d)})
    with pytest.raises(TypeError, match="in job 1"):
        data.execute([sum, lambda _: threading.Lock()])
    with pytest.raises(RuntimeError, match="StopIteration"):
        data.map(lambda _: next(iter(()))).fetch()
    with pytest.raises(RuntimeError, match=r"(?s)StopIteration.*in job 'k'"):
        data.drop(1).execute({"k": lambda d: next(iter(d))})
    with pytest.raises(pipeline.InputError, match="data cannot be sent"):
        replicator.deploy([threading.Lock()]).count()
    assert data.count() == 1


def test_bad_input_is_refused_at_once(replicator):
    data, lock = replicator.deploy([1]), threading.Lock()
    for action, cause in [
        (lambda: data.submit(sum), "list, tuple or dict"),
        (lambda: data.submit([sum, 3]), "job 1 is a int"),
        (lambda: data.submit({"x": lambda _: lock}), "job 'x' cannot be sent"),
        (lambda: data.map(None), "takes a function"),
        (lambda: data.take(-1), "negative"),
        (lambda: data.zip([1]), "another dataset"),
        (lambda: replicator.deploy(pd.DataFrame({"a": [1]})), "column names"),
    ]:
        with pytest.raises(pipeline.InputError, match=cause):
            action()


def test_a_generator_that_fails_leaves_no_partial_dataset(replicator):
    data = replicator.deploy(1 // n for n in (1, 0, 1))
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            data.count()


def test_text_file(replicator, tmp_path, host):
    content = "\ufeffone\r\n\ntwo é\nthree".encode()
    (tmp_path / "lines.gz").write_bytes(gzip.compress(content))
    for place in (tmp_path / "lines.gz", f"file://{tmp_path}/lines.gz"):
        assert replicator.text_file(place).fetch() == ["one", "", "two é", "three"]
    with pytest.raises(FileNotFoundError):
        replicator.text_file(tmp_path / "absent").count()


def test_data_crosses_the_wire_once_for_each_worker(client, replicator, tally):
    data = replicator.deploy([tally.probe_url])
    for _ in range(3):
        results = data.map(str).execute(everywhere())
        assert [each for _, each in results] == [["witness"]] * 24
        client.amm.run_once()
    assert sorted(map(int, tally.read())) == sorted(client.run(os.getpid).values())


def test_a_cache_is_computed_once_in_each_process_and_can_be_freed(fragile, tally):
    source = Replicator(fragile).deploy([7])
    note = tally.note
    data = source.map(lambda n: time.sleep(0.3) or note(n))
    for times in (1, 2):
        data.cache().cache()
        data.map(str).execute(everywhere())
        data.execute(everywhere())
        assert sorted(map(int, tally.read())) == sorted([*fragile.run(os.getpid).values()] * times)
        assert held(fragile) == 4
        data.unpersist().unpersist()
        assert held(fragile) == 2
    source.unpersist()
    assert held(fragile) == 0
    assert data.fetch() == [7]
    del source, data
    wait_until(lambda: gc.collect() >= 0 and not held(fragile), 20)


def test_late_workers_dead_holders_and_a_restart(fragile, tally):
    data = Replicator(fragile).deploy([tally.probe_url]).map(str).map(len).cache()
    assert data.fetch() == [7]
    fragile.cluster.scale(3)
    fragile.wait_for_workers(3)
    assert len({process for process, _ in data.execute(everywhere(48))}) == len(tally.read()) == 3
    running = data.submit(everywhere(48))
    for process in fragile.run(os.getpid).values():
        os.kill(process, 9)
    assert [each for _, each in running.result(100)] == [[7]] * 48
    fragile.wait_for_workers(3)
    running = data.submit(everywhere(48))
    fragile.restart()
    assert [each for _, each in running.result(100)] == [[7]] * 48
    assert data.first() == 7


def test_a_job_that_kills_its_worker_is_named(cluster):
    dask = cluster(env={"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"})
    for _ in range(2):
        dask.worker()
    with Client(dask.address, set_as_default=False) as client:
        client.wait_for_workers(2)
        with pytest.raises(KilledWorker, match="in job 'fatal'"):
            Replicator(client).run_jobs({"fatal": lambda: os._exit(1)})


def test_a_worker_without_the_package_is_named_and_unharmed(cluster, tmp_path):
    dask = cluster()
    bare = dask.worker(
        env=python_with(tmp_path / "without", "import sys; sys.modules['pipeline'] = None")
    )
    with Client(dask.address, set_as_default=False) as client:
        client.wait_for_workers(1)
        with pytest.raises(pipeline.WavecrawlError, match=r"worker tcp://\S+ cannot import"):
            Replicator(client).deploy([1]).count()
    assert bare.poll() is None


def test_a_sweep_over_the_links_of_a_crawl(crawl, client, host, out):
    host.routes = {"/": page("/a", "/b"), "/a": page("/b"), "/b": page("/")}
    crawl()
    stored = pipeline.open(out)
    edges = stored.replicate("links", client).map(operator.itemgetter("source", "target")).cache()
    ranks = edges.execute({d: lambda e, d=d: nx.pagerank(nx.DiGraph(e), d) for d in (0.5, 0.85)})
    assert ranks[0.85] == pytest.approx(nx.pagerank(pipeline.graph.to_networkx(stored)))
    assert ranks[0.5] != ranks[0.85]
    pages = stored.replicate("pages", client)
    for _ in range(2):
        assert pages.execute([len, lambda data: data[-1]["status"]]) == [3, 200]
        pages.cache()
    with pytest.raises(pipeline.InputError, match="only pages, links"):
        stored.replicate("edges", client)
