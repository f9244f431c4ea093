"""Where the work runs. `MesosCluster` is public; each launcher of a crawl gives a `Connection`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.clusters.mesos.cluster import MesosCluster

__all__ = ["MesosCluster"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pipeline.clusters.mesos.cluster import MesosCluster

    return MesosCluster
