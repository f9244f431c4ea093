"""The clusters that a crawl runs on: a local one, an existing one, or one on Mesos.

Each kind has a launcher, which is a context manager that gives the driver a `Connection`. Only
`MesosCluster` is public. It is imported on first use, since it imports Dask.
"""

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
