import itertools
import logging
import os

import pytest
from distributed import Client, LocalCluster
from hypothesis import settings
from hypothesis.internal.conjecture import providers

import pipeline
from tests.support.chromium import Tab
from tests.support.clusters import Cluster
from tests.support.runs import Running, Stored
from tests.support.web import Host

os.environ["DEMO_PORT"] = "0"  # so that no two tests share a demo site
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Hypothesis mixes in the constants of whichever modules the earlier tests have imported, so even
# seeded examples would differ from run to run. It has no setting for that.
assert providers._get_local_constants
providers._get_local_constants = providers.Constants


@pytest.fixture(scope="session", autouse=True)
def tokens(tmp_path_factory):
    """Where running crawls leave their tokens."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(state := tmp_path_factory.mktemp("state")))
        yield state / "wavecrawl"


@pytest.fixture(scope="session")
def client():
    """Two worker processes, shared by the tests that do them no harm."""
    options = {"n_workers": 2, "threads_per_worker": 1, "silence_logs": logging.ERROR}
    with (
        LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def warnings_logged(caplog):
    """`caplog`, which a Dask cluster with `silence_logs` would make deaf to warnings."""
    caplog.set_level(logging.WARNING)
    return caplog


@pytest.fixture
def cluster(tmp_path):
    """Starts a scheduler in a process of its own."""
    clusters = []

    def begin(*flags, **options):
        clusters.append(Cluster(tmp_path / f"cluster{len(clusters)}", *flags, **options))
        return clusters[-1]

    yield begin
    for each in clusters:
        each.close()


@pytest.fixture
def serve():
    hosts = []

    def start(routes=None, **options):
        hosts.append(Host(routes, **options))
        return hosts[-1]

    yield start
    for host in hosts:
        host.close()


@pytest.fixture
def tab():
    yield (opened := Tab())
    opened.close()
    assert not opened.faults


@pytest.fixture
def host(serve):
    return serve()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "crawl"


@pytest.fixture
def stored(out, host):
    return Stored(out, host.url)


@pytest.fixture
def crawl(client, host, out):
    """Crawls `host`, or the given seeds, into `out`. A second call resumes."""

    def run(*seeds, **settings):
        quick = {"out": out, "delay": 0, "render": "none", "draw": False, "quiet": True} | settings
        pipeline.crawl(seeds or host.url + "/", client=client, **quick)
        return Stored(quick["out"], host.url)

    return run


@pytest.fixture
def unbroken(crawl, tmp_path):
    """The content of a crawl of `host` that nothing disturbs."""
    return lambda **settings: crawl(out=tmp_path / "unbroken", per_host=8, **settings).content()


@pytest.fixture(params=["curl", "requests"])
def fetch(request, crawl):
    """`crawl`, once with each transport."""
    return lambda *seeds, **settings: crawl(*seeds, transport=request.param, **settings)


@pytest.fixture
def start(host, out, tmp_path):
    """Starts the command on `host` and `out`, and leaves no process of it behind."""
    runs, numbers = [], itertools.count()

    def begin(*flags, **options):
        words = [host.url + "/", "--out", out, *flags]
        runs.append(Running(words, tmp_path / f"run{next(numbers)}", **options))
        return runs[-1]

    yield begin
    for run in runs:
        run.kill()
