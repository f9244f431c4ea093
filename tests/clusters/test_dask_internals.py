"""What the launchers use of Dask beyond its public interface. These tests need no Mesos."""

import dask
import pytest
from distributed import Client, Scheduler, SpecCluster, Worker

from pipeline.clusters import MesosCluster, connection, fork_server
from tests.support.runs import wait_until

LOCAL = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


class Recording(SpecCluster):
    """A cluster that overrides the same private methods as `MesosCluster`, and notes each call."""

    def __init__(self):
        self.calls = []
        super().__init__(
            scheduler={"cls": Scheduler, "options": LOCAL},
            worker={"cls": Worker, "options": LOCAL | {"nthreads": 1}},
        )

    def _new_worker_name(self, worker_number):
        return "ours"

    def _update_worker_status(self, op, msg):
        if op == "add":
            self.calls += [f"{each['name']} joined" for each in msg["workers"].values()]
        elif op == "remove" and msg in self.scheduler_info["workers"]:
            self.calls.append(f"{self.scheduler_info['workers'][msg]['name']} left")
        super(SpecCluster, self)._update_worker_status(op, msg)

    async def _wait_for_workers(self, n_workers=0, timeout=None):
        await super()._wait_for_workers(n_workers, timeout)
        self.calls.append("waited")

    async def _close(self):
        await super()._close()
        self.calls.append("closed")


def test_spec_cluster_calls_the_private_methods_that_mesos_cluster_overrides():
    overridden = {name for name in vars(MesosCluster) if hasattr(SpecCluster, name)}
    assert {name for name in vars(Recording) if not name.startswith("__")} == {
        name for name in overridden if not name.startswith("__")
    }
    with Recording() as cluster, Client(cluster, set_as_default=False) as client:
        cluster.scale(1)
        client.wait_for_workers(1)
        wait_until(lambda: "ours joined" in cluster.calls, 60)
        [address] = client.nthreads()
        scheduler = cluster.scheduler  # a crawl on Mesos evicts a worker in this way
        scheduler.loop.add_callback(scheduler.remove_worker, address, stimulus_id="silent")
        wait_until(lambda: "ours left" in cluster.calls, 60)
    assert {"waited", "closed"} <= set(cluster.calls)


@pytest.mark.parametrize(
    "key", sorted(connection.SCHEDULER_CONFIG | connection.CLIENT_CONFIG | fork_server._CONFIG)
)
def test_dask_knows_each_key_that_is_configured(key):
    defaults = dask.config.merge(*dask.config.defaults)
    assert dask.config.get(key, "unknown", config=defaults) != "unknown"
