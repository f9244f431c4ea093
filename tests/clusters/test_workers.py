import contextlib
import os

import psutil

from pipeline.clusters import workers
from pipeline.clusters.local import local_cluster
from tests.support.runs import wait_until


def test_workers_can_be_new_programs_as_on_macos_and_are_replaced(monkeypatch):
    monkeypatch.setattr(workers, "START_METHOD", "spawn")
    with (
        contextlib.closing(workers.LocalWorkers(1)) as local,
        local_cluster(local, "off") as connection,
    ):
        client = connection.client
        first = psutil.Process(client.submit(os.getpid, pure=False).result(100))
        assert first.cmdline() != first.parent().cmdline()
        first.kill()
        wait_until(lambda: not first.is_running())
        second = psutil.Process(client.submit(os.getpid, pure=False).result(100))
    wait_until(lambda: not second.is_running() or second.status() == psutil.STATUS_ZOMBIE)
    assert second.pid != first.pid
