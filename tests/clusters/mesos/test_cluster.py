"""MesosCluster, against the real master."""

import contextlib
import json
import os
import socket
import threading
import time

import pytest

import pipeline
from benchmarks.sites import free_port
from pipeline.clusters import MesosCluster
from tests.support.runs import kill, wait_for_more, wait_until, wavecrawl
from tests.support.web import fan, redirect, reply, scripted, slow

OFF = {"scheduler_options": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}


class Relay:
    """A TCP relay whose connections can be cut."""

    def __init__(self, port):
        self._listener, self._port, self._open = socket.create_server(("127.0.0.1", 0)), port, []
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for each in self._open:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while True:
            ends = [self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))]
            self._open += ends
            for pair in (ends, ends[::-1]):
                threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)


def test_a_crawl_with_screenshots_survives_a_kill_and_leaves_nothing(
    mesos, start, host, stored, unbroken
):
    master = mesos()
    host.routes = fan(60, slow(0.05, scripted("add('/to' + location.pathname)")))
    run = start("--mesos", master.url, "--render", "all")
    wait_for_more(stored, "renders")
    wait_until(lambda: len(master.workers()) == 2)
    kill([min(master.workers(), key=lambda worker: worker.create_time())])
    assert run.wait() == 0
    assert "has left" in stored.log()
    assert not master.frameworks()
    wait_until(lambda: not master.workers())
    [framework] = master.get("state")["completed_frameworks"]
    assert len(framework["completed_tasks"]) == 3
    assert stored.content() == unbroken(render="all")


def test_a_worker_that_hangs_is_replaced(mesos, start, host, stored):
    master, host.routes = mesos(), fan(30, slow(0.2, reply()))
    run = start("--mesos", master.url)
    wait_for_more(stored)
    master.workers()[0].suspend()
    assert run.wait() == 0
    assert len(stored.good()) == 31


def test_doctor_tries_a_worker_and_leaves_nothing(mesos):
    master = mesos()
    done = wavecrawl("doctor", "--mesos", master.url)
    assert done.returncode == 0, done.stdout
    assert "has this release" in done.stdout
    assert not master.frameworks()


def test_scale_replace_suppress_and_tear_down(mesos):
    master = mesos("cpus:1;cpus(crawl):1;mem:2048;disk:9;ports:[32000-32099]")
    options = {"role": "crawl", "ports": (32010, 32019), "env": {"NOTE": "a 'b' $c"}, **OFF}
    with (
        MesosCluster(master.url, 0.8, "600MiB", **options) as cluster,
        cluster.get_client() as client,
    ):
        cluster.scale(2)
        client.wait_for_workers(2)
        assert set(client.run(os.getenv, "NOTE").values()) == {"a 'b' $c"}
        assert all(32010 <= int(address[-5:]) <= 32019 for address in client.nthreads())
        assert [(t["resources"]["cpus"], t["resources"]["mem"]) for t in master.tasks()] == [
            (0.8, 600)
        ] * 2
        before = set(client.run(os.getpid).values())
        kill(master.workers()[:1])
        wait_until(
            lambda: len(set(client.run(os.getpid, on_error="ignore").values()) | before) == 3
        )
        cluster.scale(1)
        wait_until(lambda: len(master.tasks()) == len(client.nthreads()) == 1)
        metrics = master.get("metrics/snapshot")
        assert [n for name, n in metrics.items() if name.endswith("/crawl/suppressed")] == [1]
        assert not master.frameworks()[0]["offers"]
    assert not master.frameworks()
    wait_until(lambda: not master.workers())


def test_adapt(mesos):
    master = mesos()
    with MesosCluster(master.url, **OFF) as cluster, cluster.get_client() as client:
        cluster.adapt(maximum=2, interval="200ms", target_duration="1s")
        assert client.gather(client.map(lambda n: time.sleep(0.3) or n, range(40))) == [*range(40)]
        wait_until(lambda: not master.tasks() and not master.workers())


def test_a_cut_stream_keeps_the_workers_and_a_new_master_replaces_them(mesos):
    master = mesos()
    relay = Relay(master.port)
    with MesosCluster([relay.url], **OFF) as cluster, cluster.get_client() as client:
        cluster.scale(1)
        client.wait_for_workers(1)
        [task] = master.tasks()
        relay.cut()
        cluster.scale(2)
        client.wait_for_workers(2)
        assert task["id"] in [each["id"] for each in master.tasks()]
    with MesosCluster(master.url, **OFF) as cluster, cluster.get_client() as client:
        cluster.scale(1)
        client.wait_for_workers(1)
        [framework] = master.frameworks()
        master.stop()
        master.start()
        wait_until(master.tasks)
        assert client.submit(sum, [1, 2]).result(100) == 3
    # The agent may bring back the first framework, if it was killed before it had dropped that.
    assert framework["id"] not in [each["id"] for each in master.frameworks()]


def test_a_worker_outlives_the_restart_of_its_agent(mesos):
    master = mesos()
    with MesosCluster(master.url, **OFF) as cluster, cluster.get_client() as client:
        cluster.scale(1)
        client.wait_for_workers(1)
        [task], before = wait_until(master.tasks), client.run(os.getpid)
        master.restart_agent()
        assert [each["id"] for each in wait_until(master.tasks)] == [task["id"]]
        assert client.run(os.getpid) == before


def test_an_agent_with_gpus_is_used_and_keeps_them(mesos):
    master = mesos("cpus:2;gpus:1;mem:2048;disk:9;ports:[33000-33099]")
    assert master.get("state")["slaves"][0]["resources"]["gpus"] == 1
    with MesosCluster(master.url, **OFF) as cluster, cluster.get_client() as client:
        cluster.scale(1)
        client.wait_for_workers(1)
        assert [task["resources"]["gpus"] for task in wait_until(master.tasks)] == [0]


def test_several_masters_and_a_redirect_to_the_leader(mesos, serve):
    master, dead = mesos(), f"127.0.0.1:{free_port()}"
    electing = serve({"/api/v1/scheduler": reply("No leader elected", 503)})
    standby = serve(
        {"/api/v1/scheduler": redirect(f"//127.0.0.1:{master.port}/api/v1/scheduler", 307)}
    )
    with MesosCluster(f"{dead}, {electing.url},{standby.url}", **OFF):
        assert len(master.frameworks()) == 1


def test_a_login(mesos, host, out, tmp_path):
    logins = {"credentials": [{"principal": "me", "secret": "hush@hush"}]}
    (tmp_path / "logins").write_text(json.dumps(logins))
    flags = {"authenticate_http_frameworks": "true", "http_framework_authenticators": "basic"}
    master, host.routes = mesos(credentials=tmp_path / "logins", **flags), fan(1)

    def run(login):
        return wavecrawl(
            "run",
            host.url,
            "--out",
            out,
            "--no-draw",
            "--mesos",
            master.url.replace("//", f"//{login}"),
        )

    assert "asks for a login" in run("").stderr
    refused = run("me:hush@")
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "refuses the login of 'me'" in refused.stderr
    assert run("me:hush%40hush@").returncode == 0
    assert not [path for path in out.rglob("*") if path.is_file() and b"hush" in path.read_bytes()]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--mesos-cpus", 64, "--mesos-wait", 3], "offers are too small: a worker needs 64 cpus"),
        (["--mesos-command", "false"], "ended 4 times before it reached the scheduler"),
        (["--mesos-command", "sh -c 'exec sleep 99'", "--mesos-wait", 3], "can connect to tcp://"),
        (["--mesos-role", "no/../role"], "refuses"),
        (["--mesos-image", "example/worker"], "image"),
    ],
)
def test_what_cannot_work_gets_one_line(mesos, host, out, flags, cause):
    master = mesos()
    result = wavecrawl("run", host.url, "--out", out, "--quiet", "--mesos", master.url, *flags)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr
    assert not master.frameworks()


def test_waiting_for_workers_raises_the_error(mesos):
    with MesosCluster(mesos().url, memory="1TB", timeout=2, **OFF) as cluster:
        cluster.scale(1)
        with (
            cluster.get_client() as client,
            pytest.raises(pipeline.WavecrawlError, match="too small"),
        ):
            client.wait_for_workers(1)


def test_an_unreachable_master():
    with pytest.raises(pipeline.WavecrawlError, match=r"no Mesos master answers.*refused"):
        MesosCluster(f"127.0.0.1:{free_port()}", timeout=1)
