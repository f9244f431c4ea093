"""Kill any process, and the crawl ends as an unbroken one would."""

import random
import resource
import signal
import threading
import time

import pytest

import pipeline
from pipeline.store import layout
from pipeline.waves.poison_isolation import VERDICT
from tests.support.runs import is_alive, kill, wait_for_more, wait_until
from tests.support.web import fan, page, reply, scripted, slow, tangle


@pytest.mark.long
def test_killing_everything_loses_and_doubles_nothing(start, host, stored, unbroken):
    host.routes, rng, settled = tangle(700), random.Random(1), {}
    for _ in range(4):
        run = start()
        wait_for_more(stored)
        time.sleep(rng.uniform(0, 0.7))
        run.kill()
        assert stored.pages().keys() >= settled.keys()
        settled = {name: host.count(name) for name in stored.pages()} | settled
        assert pipeline.open(stored.out).status()["state"] == "cut off"
    assert start("--per-host", 8).wait() == 0
    assert {name: host.count(name) for name in settled} == settled
    assert stored.content() == unbroken()


@pytest.mark.long
def test_nothing_outlives_a_killed_driver_and_owed_renders_are_made(start, host, stored, unbroken):
    host.routes = fan(25, scripted("add('/to' + location.pathname)"))
    run = start("--render", "all")
    wait_for_more(stored, "renders")
    assert any("chrom" in process.name() for process in run.family())
    kill([run.driver])
    wait_until(lambda: not run.family())
    wait_until(lambda: not list(run.scratch.glob("wavecrawl*")))
    assert len(stored.renders()) < 26
    assert start("--render", "all").wait() == 0
    assert stored.content() == unbroken(render="all")


@pytest.mark.long
@pytest.mark.parametrize("victim", ["worker", "every worker", "nursery"])
def test_a_dead_worker_does_not_stop_the_run(start, host, stored, unbroken, victim):
    host.routes = tangle(300)
    run = start()
    wait_for_more(stored)
    busiest = max(run.workers(), key=lambda worker: sum(worker.cpu_times()[:2]))
    victims = {"worker": [busiest], "every worker": run.workers(), "nursery": run.driver.children()}
    run.family()
    kill(victims[victim])
    assert run.wait() == 0
    wait_until(lambda: not run.family())
    assert stored.content() == unbroken()


def test_a_dead_browser_does_not_stop_the_run(start, host, stored, unbroken):
    host.routes = fan(25, scripted("add('/to' + location.pathname)"))
    run = start("--render", "all")
    wait_for_more(stored, "renders")
    kill([process for process in run.family() if "chrom" in process.name()])
    assert run.wait() == 0
    wait_until(lambda: not run.family())
    assert not list(run.scratch.glob("wavecrawl*"))
    assert stored.content() == unbroken(render="all")


def test_a_page_that_kills_its_worker_is_isolated(start, host, stored):
    def poison(_):
        kill(run.workers())
        return b""

    host.routes = fan(30) | {"/7": poison}
    run = start()
    assert run.wait() == 0
    assert stored.pages()["/7"]["error"] == VERDICT
    assert len(stored.good()) == 30


@pytest.mark.long
def test_a_lost_scheduler_stops_the_run_and_the_next_resumes(
    start, host, stored, unbroken, cluster
):
    host.routes, dask = tangle(300), cluster()
    dask.worker()
    run = start("--scheduler", dask.address)
    wait_for_more(stored)
    dask.scheduler.kill()
    assert run.wait() == 1
    assert "the Dask scheduler has gone" in run.output().splitlines()[-1]
    assert "Traceback" not in run.output()
    assert start("--per-host", 8).wait() == 0
    assert stored.content() == unbroken()


def test_a_full_disk_stops_the_run_and_loses_nothing(start, host, stored, unbroken):
    noise = random.Random(0).randbytes
    host.routes = fan(60) | {
        f"/{n}": slow(0.1, reply(noise(50_000), kind="image/png")) for n in range(60)
    }
    run = start()
    wait_for_more(stored)
    kept = stored.pages()
    run.driver.rlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    assert run.wait() == 1
    assert run.output().splitlines()[-1].startswith("wavecrawl: no room to write")
    assert kept.keys() <= stored.pages().keys()
    assert start("--per-host", 8).wait() == 0
    assert stored.content() == unbroken()


def test_ctrl_c_drains_commits_and_draws(start, host, stored):
    release = threading.Event()
    host.routes = fan(20, lambda _: release.wait(60) and page())
    run = start(draw=True)
    wait_until(lambda: len(host.pages_asked()) == 3)
    run.process.send_signal(signal.SIGINT)
    wait_until(lambda: "Stopping" in run.output())
    release.set()
    assert run.wait() == 130
    assert stored.good() == {hit.path for hit in host.pages_asked()}
    assert (stored.out / "graph.pdf").exists()
    assert "Interrupted" in run.output()


def test_a_second_ctrl_c_leaves_at_once(start, host):
    release = threading.Event()
    host.routes = fan(2, lambda _: release.wait(200) and page())
    run = start("--timeout", 200)
    wait_until(lambda: len(host.pages_asked()) == 3)
    run.process.send_signal(signal.SIGINT)
    wait_until(lambda: "Stopping" in run.output())
    family = run.family()
    run.process.send_signal(signal.SIGINT)
    assert run.wait() == 130
    assert "Interrupted" not in run.output()
    wait_until(lambda: not any(map(is_alive, family)))
    release.set()


def test_a_pause_survives_a_kill(start, host, stored):
    host.routes = {
        "/": lambda hit: page() if hit.nth > 1 else reply("", 429, head=b"Retry-After: 12\r\n")
    }
    run = start()
    journal = stored.out / ".wavecrawl" / "journal.json"
    wait_until(lambda: journal.exists() and host.address in journal.read_text())
    run.kill()
    assert start().wait() == 0
    asked = host.pages_asked()[0]
    assert min(hit.start for hit in host.log if hit.start > asked.end) - asked.end >= 11.9


def test_a_slow_crawl_leaves_few_files(crawl, host, out):
    host.routes = fan(7)
    assert len(crawl(delay=0.8).pages()) == 8
    assert max(len(list(folder.iterdir())) for folder in (out / "pages", out / "links")) == 1
    assert sum(path.is_file() for path in out.rglob("*")) <= len(layout.SCHEMAS) + 4


def test_a_second_driver_is_locked_out(start, host, stored):
    host.routes = {f"/{n}": slow(0.2, page(f"/{n + 1}")) for n in range(1000)} | {"/": page("/0")}
    first = start()
    wait_for_more(stored)
    second = start("--restart")
    assert second.wait() == 1
    assert f"in use by process {first.process.pid}" in second.output()
    assert pipeline.open(stored.out).status()["state"] == "running"
    wait_for_more(stored)


def test_workers_that_die_as_they_start_end_the_run(start, host, tmp_path, monkeypatch):
    (preload := tmp_path / "dying.py").write_text("import os\nos._exit(7)\n")
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__PRELOAD", repr([str(preload)]))
    run = start("--workers", 1)
    assert run.wait() == 1
    assert "the local workers do not start: each exited with status 7" in run.output()
