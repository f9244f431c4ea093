import os
import resource

from distributed import Client

from benchmarks.sites import free_port
from tests.support.runs import wavecrawl


def findings(*flags, **options):
    done = wavecrawl("doctor", *flags, **options)
    lines = [line.split(maxsplit=2) for line in done.stdout.splitlines()[1:]]
    return done.returncode, {(level, name): text for level, name, text in lines}


def test_this_machine_can_crawl():
    status, found = findings()
    assert status == 0
    assert {("ok", name) for name in ("Browser", "GraphViz", "Limits", "Cluster")} <= found.keys()


def test_each_lack_has_its_remedy(tmp_path):
    status, found = findings(
        f"--scheduler=tcp://127.0.0.1:{free_port()}",
        env=os.environ | {"PATH": str(tmp_path)},
    )
    assert status == 1
    assert "apt install chromium" in found["warning", "Browser"]
    assert "apt install graphviz" in found["problem", "GraphViz"]
    assert "check --scheduler" in found["problem", "Cluster"]


def test_a_low_limit_of_open_files_is_a_warning():
    def lower():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))

    done = wavecrawl("doctor", preexec_fn=lower)
    assert done.returncode == 0
    assert "warning  Limits    a process may open only 1,024 files" in done.stdout


def test_each_worker_of_a_cluster_is_tried(cluster, tmp_path):
    own = cluster()
    assert "no worker" in findings("--scheduler", own.address)[1]["problem", "Cluster"]
    own.worker()
    own.worker(env={"PATH": str(tmp_path)})
    both = {("ok", "Cluster"), ("warning", "Cluster")}
    with Client(own.address, set_as_default=False) as client:
        client.wait_for_workers(2)
    status, found = findings("--scheduler", own.address)
    assert (status, both <= found.keys()) == (0, True)
    assert "can only fetch: Chromium was not found" in found["warning", "Cluster"]
