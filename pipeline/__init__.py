"""Wavecrawl: a distributed, rendering web crawler.

The names in `__all__` are the public interface; every other module may change.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline import clusters, graph, replicate
    from pipeline.analysis.findings import Findings
    from pipeline.api import crawl, open, start
    from pipeline.errors import InputError, WavecrawlError
    from pipeline.folder import Crawl
    from pipeline.handlers import Fail, Handlers, Record, Retry, Skip
    from pipeline.inspection import audit, diff, export, report
    from pipeline.live import Running
    from pipeline.steps.handling.page import Page
    from pipeline.tasks import Task

__all__ = [
    "Crawl",
    "Fail",
    "Findings",
    "Handlers",
    "InputError",
    "Page",
    "Record",
    "Retry",
    "Running",
    "Skip",
    "Task",
    "WavecrawlError",
    "audit",
    "clusters",
    "crawl",
    "diff",
    "export",
    "graph",
    "open",
    "replicate",
    "report",
    "start",
]

# Loaded on first use, so that a worker or a usage error pays for no import that it does not need.
_HOMES = {
    "Crawl": "folder",
    "Fail": "handlers",
    "Findings": "analysis.findings",
    "Handlers": "handlers",
    "InputError": "errors",
    "Page": "steps.handling.page",
    "Record": "handlers",
    "Retry": "handlers",
    "Running": "live",
    "Skip": "handlers",
    "Task": "tasks",
    "WavecrawlError": "errors",
    "crawl": "api",
    "open": "api",
    "start": "api",
    **dict.fromkeys(("audit", "diff", "export", "report"), "inspection"),
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
