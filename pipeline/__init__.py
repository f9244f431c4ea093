"""Wavecrawl: a distributed, rendering web crawler.

The names in `__all__` are the public interface; every other module may change.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline import clusters, graph, replicate
    from pipeline.api import crawl, fetch, open, start
    from pipeline.core.actions import Click, Evaluate, Fill, Press, Scroll, Select, Wait
    from pipeline.core.errors import InputError, WavecrawlError
    from pipeline.core.handlers import Fail, Handlers, Record, Retry, Skip
    from pipeline.core.logins import Login
    from pipeline.core.tasks import Task
    from pipeline.results.analysis.checks import CannotCheck, check
    from pipeline.results.analysis.findings import Findings
    from pipeline.results.crawl import Crawl
    from pipeline.results.inspection import audit, diff, export, report
    from pipeline.run.handle import Running
    from pipeline.run.trying import try_handler
    from pipeline.steps.handling.page import Page

__all__ = [
    "CannotCheck",
    "Click",
    "Crawl",
    "Evaluate",
    "Fail",
    "Fill",
    "Findings",
    "Handlers",
    "InputError",
    "Login",
    "Page",
    "Press",
    "Record",
    "Retry",
    "Running",
    "Scroll",
    "Select",
    "Skip",
    "Task",
    "Wait",
    "WavecrawlError",
    "audit",
    "check",
    "clusters",
    "crawl",
    "diff",
    "export",
    "fetch",
    "graph",
    "open",
    "replicate",
    "report",
    "start",
    "try_handler",
]

#: The module that defines each public name. It is imported when the name is first used, so that
#: a worker or a usage error pays for no import that it does not need.
_MODULES = {
    "CannotCheck": "results.analysis.checks",
    **dict.fromkeys(
        ("Click", "Evaluate", "Fill", "Press", "Scroll", "Select", "Wait"), "core.actions"
    ),
    "Crawl": "results.crawl",
    "Fail": "core.handlers",
    "Findings": "results.analysis.findings",
    "Handlers": "core.handlers",
    "InputError": "core.errors",
    "Login": "core.logins",
    "Page": "steps.handling.page",
    "Record": "core.handlers",
    "Retry": "core.handlers",
    "Running": "run.handle",
    "Skip": "core.handlers",
    "Task": "core.tasks",
    "WavecrawlError": "core.errors",
    "audit": "results.inspection",
    "check": "results.analysis.checks",
    "crawl": "api",
    "diff": "results.inspection",
    "export": "results.inspection",
    "fetch": "api",
    "open": "api",
    "report": "results.inspection",
    "start": "api",
    "try_handler": "run.trying",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    if name in __all__:  # the remaining names are modules themselves
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
