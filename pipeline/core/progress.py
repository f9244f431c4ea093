"""The types in which the driver says how far a running crawl has come."""

from dataclasses import dataclass, field
from typing import Any

#: What the control page shows of a running crawl. docs/control.md lists its members.
View = dict[str, Any]


@dataclass(frozen=True)
class Progress:
    """The counts at one tick of the driver, for the console and for the cluster's launcher."""

    phase: str
    done: int
    failed: int
    waiting: int
    rendered: int
    to_render: int
    pages_this_run: int
    pauses: dict[str, float]  # until when, in Unix time, by host
    outages: dict[str, str] = field(default_factory=dict)  # the last error, by host
    to_check: int = 0  # the resources and links to other sites that have yet to answer
    stays_up: bool = False  # the run goes on even when nothing is left to fetch
