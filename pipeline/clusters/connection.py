"""The interface between the driver and a cluster, and the Dask configuration of a crawl."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from distributed import Client

from pipeline.core.progress import Progress

#: This suits a scheduler that serves one crawl alone. It is set only while the scheduler starts,
#: since the user's code may use Dask beside the crawl.
SCHEDULER_CONFIG = {
    "distributed.scheduler.work-stealing": False,  # every task is pinned to a worker
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
}
#: A render task carries its page's HTML, so a large task graph is no mistake.
CLIENT_CONFIG = {"distributed.admin.large-graph-warning-threshold": "2GB"}


@dataclass(frozen=True)
class Connection:
    """A Dask client, and the few things that differ between kinds of cluster."""

    client: Client
    #: The dashboard's URL, if there is one.
    dashboard: str | None = None
    #: The driver calls this often, so that the launcher can replace workers, or raise an error.
    maintain: Callable[[], None] = lambda: None
    expected_workers: int = 1
    #: This ends a worker that has hung, given its address and process id, if the launcher can.
    evict: Callable[[str, int], None] = lambda address, pid: None
    #: The driver calls this often, so that the launcher can add workers.
    grow: Callable[[Progress], None] = lambda progress: None
    #: Whether this process has started the workers, which then share its packages and programs.
    is_local: bool = False
