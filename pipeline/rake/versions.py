"""This module decides which version of a package a range or a tag means, by npm's rules."""

from __future__ import annotations

import functools
import re
from typing import Any

import nodesemver

from pipeline.rake import ids

_MAX_RANGE_LENGTH = 500
_MAX_VERSION_LENGTH = 256


def exact(wanted: str) -> str | None:
    """Return the version if `wanted` names exactly one, and None for a range or a tag."""
    if len(wanted) > _MAX_VERSION_LENGTH:
        return None
    parsed = nodesemver.parse(wanted.strip().lstrip("=v"), loose=False)
    return str(parsed.version) if parsed else None


def is_range_or_tag(wanted: str) -> bool:
    return len(wanted) <= _MAX_RANGE_LENGTH and (
        _is_range(wanted) or bool(re.fullmatch(r"[\w.+-]+", wanted))
    )


def target(name: str, wanted: str) -> tuple[str, str] | None:
    """Return the name and range that a dependency stands for, or None if it is not on npm."""
    wanted = wanted.strip()
    if alias := re.fullmatch(r"npm:(@?[^@]+)(?:@(.*))?", wanted):
        name, wanted = alias[1], alias[2] or ""
    return (name, wanted or "*") if ids.is_name(name) and is_range_or_tag(wanted or "*") else None


def pick(document: dict[str, Any], wanted: str) -> str | None:
    """Return the highest version in a range, or the one that a tag names, or None.

    `*` means the highest stable version, and without one, the highest prerelease.
    """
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
    # In loose mode, npm drops the words that it does not understand, so a URL could pass.
    return not re.search("[:/#]", wanted) and nodesemver.valid_range(wanted, loose=True) is not None
