"""A cluster that someone else runs, whose workers share nothing with the driver."""

import ssl
from itertools import pairwise

import pytest
import trustme
from distributed import Client, LocalCluster

import pipeline
from tests.support.clusters import python_with
from tests.support.runs import Stored, kill, wait_for_more, wait_until, wavecrawl
from tests.support.web import fan, page, reply, scripted, slow, text

BLIND = """
import os, sys

def refuse(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and str(arguments[0]).startswith({!r}):
        os._exit(3)

sys.addaudithook(refuse)
"""
WITHOUT = "import sys; sys.modules['pipeline'] = None"


def leftovers(client):
    def on_worker(dask_worker):
        import sys
        import threading

        import psutil

        residents = getattr(sys.modules.get("pipeline.steps.resident"), "_residents", {})
        threads = [t.name for t in threading.enumerate() if t.name.startswith("wavecrawl")]
        return [*dask_worker.data, *residents, *threads, *map(str, psutil.Process().children())]

    tasks = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))
    return tasks + [each for found in client.run(on_worker).values() for each in found]


@pytest.mark.long
def test_workers_come_and_go_and_need_none_of_our_files(
    cluster, start, host, stored, unbroken, tmp_path
):
    host.routes = fan(30, slow(0.1, scripted("add('/to' + location.pathname)")))
    dask, blind = cluster(), python_with(tmp_path / "blind", BLIND.format(str(stored.out)))
    run = start("--scheduler", dask.address, "--render", "all")
    first = dask.worker(env=blind)
    wait_for_more(stored, "renders")
    first.kill()
    later = [dask.worker(env=blind) for _ in range(2)]
    assert run.wait() == 0
    assert [worker.poll() for worker in later] == [None, None]
    with Client(dask.address, set_as_default=False) as client:
        wait_until(lambda: not leftovers(client), 20)
    assert stored.content() == unbroken(render="all")


@pytest.mark.long
def test_dask_tls_and_certificates_that_only_the_driver_has(
    cluster, serve, start, out, tmp_path, monkeypatch
):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    (issued := authority.issue_cert("127.0.0.1")).configure_cert(context)
    issued.private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "dask.pem")
    for name in ("dask-ca.pem", "site-ca.pem"):
        authority.cert_pem.write_to_path(tmp_path / name)
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TLS__CA_FILE", str(tmp_path / "dask-ca.pem"))
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT", str(pem))
    secure, dask = serve({"/": page()}, tls=context, address="127.0.0.1"), cluster("--protocol=tls")
    assert dask.address.startswith("tls://")
    run = start(secure.url, "--scheduler", dask.address, "--ca-file", tmp_path / "site-ca.pem")
    wait_until(lambda: "Dashboard" in run.output())
    (tmp_path / "site-ca.pem").unlink()
    dask.worker()
    assert run.wait() == 0
    assert Stored(out, secure.url).good() == {"/"}


@pytest.mark.long
def test_a_worker_without_the_package_or_chromium_is_named(cluster, start, host, stored, tmp_path):
    host.routes, dask = fan(3), cluster()
    bare = dask.worker("--name=bare", env=python_with(tmp_path / "without", WITHOUT))
    with Client(dask.address, set_as_default=False) as client:
        client.wait_for_workers(1)
        alone = start("--scheduler", dask.address)
        assert alone.wait() == 1
        assert "no worker can run the crawl" in alone.output()
        dask.worker("--name=blind", env={"PATH": str(tmp_path)})
        dask.worker()
        client.wait_for_workers(3)
        named = {
            each["name"]: address for address, each in client.scheduler_info()["workers"].items()
        }
    run = start("--scheduler", dask.address, "--render", "all")
    assert run.wait() == 0
    assert f"worker {named['bare']} cannot import Wavecrawl" in run.output()
    assert f"worker {named['blind']} will not render: Chromium was not found" in run.output()
    assert len(stored.renders()) == 4
    assert bare.poll() is None


def test_a_scheduler_without_the_package_is_named(cluster, host, out, tmp_path):
    dask = cluster(env=python_with(tmp_path / "without", WITHOUT))
    with pytest.raises(pipeline.WavecrawlError, match="the scheduler cannot import Wavecrawl"):
        pipeline.crawl(host.url, out=out, scheduler=dask.address)


@pytest.mark.long
def test_a_port_that_is_no_schedulers_gets_one_line(host, out):
    for address in (f"{host.address}:{host.port}", host.url):
        result = wavecrawl("run", host.url, "--out", out, "--scheduler", address)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert "check --scheduler" in result.stderr


@pytest.mark.long
def test_an_adaptive_cluster_with_no_worker_is_woken(host, stored):
    host.routes = fan(3)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **options) as dask, Client(dask, set_as_default=False) as client:
        dask.adapt(maximum=1, interval="100ms", wait_count=30)
        pipeline.crawl(host.url, out=stored.out, client=client, render="none", draw=False)
    assert len(stored.good()) == 4


@pytest.mark.long
def test_politeness_holds_with_four_workers_when_one_is_killed(start, host, serve, stored):
    """Sites are dealt out in turn, so the worker that dies has one of each kind."""
    spaced = [
        serve(fan(12) | {"/robots.txt": text("User-agent: *\nCrawl-delay: 1")}) for _ in range(4)
    ]
    slotted = [serve(fan(120, slow(0.2, page()))) for _ in range(4)]
    paused = [serve(fan(20)) for _ in range(4)]
    for each in paused:
        each.routes["/5"] = lambda hit: (
            page() if hit.nth > 1 else reply("", 429, head=b"Retry-After: 8\r\n")
        )
    host.routes = (
        {"/": page("/1")} | {f"/{n}": page(f"/{n + 1}") for n in range(1, 10)} | {"/10": page()}
    )
    seeds = [each.url for each in (*spaced, *slotted, *paused)]
    run = start(*seeds, "--workers", 4, "--per-host", 3)
    wait_until(lambda: all(len(each.pages_asked()) > 2 for each in spaced))
    kill(run.workers()[:1])
    assert run.wait() == 0
    assert "has left" in stored.log()
    assert len(stored.good()) == 11 + 4 * (13 + 121 + 21)
    for each in spaced:
        assert min(b.start - a.start for a, b in pairwise(each.pages_asked())) > 0.85
    assert {each.most_at_once() for each in slotted} == {3}
    for each in paused:
        refused = next(hit.end for hit in each.log if hit.path == "/5")
        assert not [hit.path for hit in each.log if refused + 1 < hit.start < refused + 7.9]
