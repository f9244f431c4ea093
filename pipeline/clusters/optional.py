"""A guard around the parts that only show a crawl: the dashboard, its Crawl tab and the counters.

Dask has no public way to extend its dashboard, so these parts use its internals, which any release
may change. Each such use lies within this guard, so that a change costs the part and never the
crawl. tests/clusters/test_dashboard.py fails when one of the parts stops working.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator

_log = logging.getLogger("pipeline.clusters")


@contextlib.contextmanager
def optional(part: str) -> Iterator[None]:
    """Turn any error in the block into a warning that the crawl goes on without `part`."""
    try:
        yield
    except Exception as error:
        _log.warning(
            "going on without %s (%r); requirements.txt names releases of Dask and Bokeh that work",
            part,
            error,
        )
