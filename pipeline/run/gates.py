"""Judge a crawl that has ended by --strict, --min-records and --max-status."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from pipeline.core.settings import Settings
from pipeline.core.wording import counted


def objections(settings: Settings, status: dict[str, Any], clashes: list[str]) -> Iterator[str]:
    """Yield a clause for each gate that a crawl with this `status` does not pass."""
    if settings.strict:
        if status["failed"]:
            yield f"{counted(status['failed'], 'page')} failed (--strict); `pages` has the errors"
        yield from (f"{text} (--strict)" for text in [*clashes[:1], *status["stale"]])
    if status["state"] in ("interrupted", "stopped"):  # so the counts are not yet final
        return
    for gate in settings.min_records:
        name, _, minimum = gate.partition("=")
        count = status["records"].get(name, 0) if name else sum(status["records"].values())
        if count < int(minimum):
            named = f" named {name!r}" if name else ""
            yield f"it has {counted(count, 'record')}{named} (--min-records {gate.lstrip('=')})"
    statuses: dict[str, int] = status["statuses"]
    for gate in settings.max_status:
        name, _, limit = gate.partition("=")
        pattern = "no reply" if name == "none" else name.replace("x", r"\d")
        count = sum(n for each, n in statuses.items() if re.fullmatch(pattern, each))
        total = sum(statuses.values())
        if count > (float(limit[:-1]) * total / 100 if limit.endswith("%") else int(limit)):
            share = f"{count:,} of {counted(total, 'page')}"
            yield f"{share} had the status {name} (--max-status {gate})"
