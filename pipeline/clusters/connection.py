"""What a launcher gives the driver."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from distributed import Client

from pipeline.core.progress import Progress

#: For a scheduler that serves one crawl alone. Set only while it starts, since the user's
#: code may run beside the crawl.
SCHEDULER_CONFIG = {
    "distributed.scheduler.work-stealing": False,  # every task is pinned to a worker
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
}
#: Documents go to browsers within tasks.
CLIENT_CONFIG = {"distributed.admin.large-graph-warning-threshold": "2GB"}


@dataclass(frozen=True)
class Connection:
    client: Client
    dashboard: str | None = None
    #: Called often, so that the launcher can replace workers, or raise if it cannot.
    tend: Callable[[], None] = lambda: None
    expected_workers: int = 1
    #: Ends the worker with this address and process id, which has hung, if the launcher can.
    evict: Callable[[str, int], None] = lambda address, process: None
    #: Called often, so that the launcher can add workers.
    grow: Callable[[Progress], None] = lambda progress: None
    #: The workers are this process's own, with its packages and programs.
    is_local: bool = False
