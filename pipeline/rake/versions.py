"""Which version of a package is meant, by npm's rules."""

from __future__ import annotations

import functools
import re
from typing import Any

import nodesemver

from pipeline.rake import ids

_LONGEST = 500  # of a range


def exact(wanted: str) -> str | None:
    """The version, if it is one and no range."""
    parsed = (
        nodesemver.parse(wanted.strip().lstrip("=v"), loose=False) if len(wanted) < 257 else None
    )
    return parsed and str(parsed.version)


def is_range_or_tag(wanted: str) -> bool:
    return len(wanted) <= _LONGEST and (
        _is_range(wanted) or bool(re.fullmatch(r"[\w.+-]+", wanted))
    )


def target(name: str, wanted: str) -> tuple[str, str] | None:
    """The name and range that a dependency stands for, if it is on a package of the registry."""
    if alias := re.fullmatch(r"npm:(@?[^@]+)(?:@(.*))?", wanted := wanted.strip()):
        name, wanted = alias[1], alias[2] or ""
    return (name, wanted or "*") if ids.is_name(name) and is_range_or_tag(wanted or "*") else None


def pick(document: dict[str, Any], wanted: str) -> str | None:
    """For `*`, the highest stable version, else the highest prerelease."""
    versions = [each for each in document["versions"] if nodesemver.parse(each, loose=True)]
    if not _is_range(wanted):
        tagged = (document.get("dist-tags") or {}).get(wanted)
        return tagged if tagged in versions else None
    best: str | None = nodesemver.max_satisfying(versions, wanted, loose=True)
    if best is None and wanted == "*":
        return max(versions, key=functools.cmp_to_key(nodesemver.compare_loose), default=None)
    return best


@functools.lru_cache(maxsize=4096)
def _is_range(wanted: str) -> bool:
    # Loosely, npm drops the words that it does not understand, so a URL could pass.
    return not re.search("[:/#]", wanted) and nodesemver.valid_range(wanted, loose=True) is not None
