"""A scheduler, workers and a site on machines of their own, with no shared disk, and cut links."""

import itertools
import sys
import time

from tests.support.runs import COMMAND, Stored, wait_until
from tests.support.web import Host, fan, heavy

DASK = [sys.executable, "-m", "dask"]
DELAY, PAGES, CUT_SECONDS = 0.1, 300, 45


def test_a_crawl_outlasts_each_cut_and_keeps_its_gaps(network, tmp_path):
    site_address, scheduler = network.add("site"), f"tcp://{network.add('scheduler')}:8786"
    routes = fan(PAGES) | {"/0": heavy(1)["/0"]}
    site = network.call("site", lambda: Host(routes, address=site_address))
    (disk := tmp_path / "disk").mkdir()
    stored, output = Stored(disk / "crawl", site.url), tmp_path / "output.txt"
    workers = {}

    def add_worker():
        address = network.add(name := f"worker{len(workers)}")
        command = [*DASK, "worker", scheduler, "--host", address, "--no-nanny", "--no-dashboard"]
        network.start(name, command, mounts=f"mount -t tmpfs none {disk}", cwd=tmp_path)
        workers[address] = name

    def await_pages(*, not_from=None):
        """Wait until a worker has made ten further requests, and return its address."""
        before = len(site.log)
        wait_until(lambda: sum(hit.peer != not_from for hit in site.log[before:]) >= 10)
        return site.log[-1].peer

    network.start("scheduler", [*DASK, "scheduler", "--no-dashboard"], cwd=tmp_path)
    for _ in range(3):
        add_worker()
    ready = (
        f"import distributed; distributed.Client({scheduler!r}, timeout=200).wait_for_workers(3)"
    )
    assert network.start("scheduler", [sys.executable, "-c", ready]).wait(300) == 0
    flags = ["--scheduler", scheduler, "--delay", DELAY, "--render", "none", "--no-draw"]
    with output.open("w") as file:
        command = [*COMMAND, "run", site.url, "--out", stored.out, *flags]
        driver = network.start("scheduler", command, stderr=file)

    first = await_pages()
    network.ip(workers[first], "route", "add", "unreachable", site_address)
    second = await_pages(not_from=first)
    network.ip(workers[first], "route", "delete", "unreachable", site_address)

    network.plug(workers[second], is_in=False)
    await_pages(not_from=second)

    network.plug("scheduler", is_in=False)
    time.sleep(CUT_SECONDS)
    network.plug("scheduler", is_in=True)
    wait_until(lambda: "the cluster has no worker; waiting for one" in output.read_text())
    assert len(stored.pages()) < PAGES
    add_worker()

    assert driver.wait(300) == 0, output.read_text()
    assert stored.good() == site.routes.keys()
    assert stored.content()[3]["/0"].count(b"word") == 120_000
    assert "a worker sends large parts here" in stored.log()
    hits = sorted(site.log, key=lambda hit: hit.start)
    moves = [(a, b) for a, b in itertools.pairwise(hits) if a.peer != b.peer]
    assert len(moves) >= 3
    assert all(b.start - a.start >= DELAY for a, b in moves)
    # On a busy machine one request may be late, and so nearer to the next.
    assert all(b.start - a.start >= 8 * DELAY for a, b in zip(hits, hits[10:], strict=False))
