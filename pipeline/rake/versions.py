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
    """Return the version that npm would install for a range or a tag, or None.

    That is `latest` if it fits, and otherwise the highest. One that is deprecated is the last
    resort. npm also prefers what suits the running Node.js, which would make results differ.
    """
    manifests = document["versions"]
    versions = [each for each in manifests if nodesemver.parse(each, loose=True)]
    tags = document.get("dist-tags") or {}
    if not _is_range(wanted):
        return tags[wanted] if tags.get(wanted) in versions else None
    current = [each for each in versions if not (manifests[each] or {}).get("deprecated")]
    latest = tags.get("latest")
    if latest in current and (wanted == "*" or nodesemver.satisfies(latest, wanted, loose=True)):
        return str(latest)
    for candidates in (current, versions):
        if best := nodesemver.max_satisfying(candidates, wanted, loose=True):
            return str(best)
    if wanted == "*":  # it has only prereleases
        return max(versions, key=functools.cmp_to_key(nodesemver.compare_loose), default=None)
    return None


@functools.lru_cache(maxsize=4096)
def _is_range(wanted: str) -> bool:
    # In loose mode, npm drops the words that it does not understand, so a URL could pass.
    return not re.search("[:/#]", wanted) and nodesemver.valid_range(wanted, loose=True) is not None
