"""What a launcher gives the driver."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from distributed import Client


@dataclass(frozen=True)
class Connection:
    client: Client
    dashboard: str | None = None
    #: Called often, so that the launcher can replace workers, or raise if it cannot.
    tend: Callable[[], None] = lambda: None
    expected_workers: int = 1
    #: Ends the worker with this process id, which has hung, if the launcher can.
    evict: Callable[[int], None] = lambda process: None
