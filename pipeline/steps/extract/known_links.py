"""Remember what the links of a site resolve to, since its pages repeat their navigation.

A link that begins with a slash or a scheme leads to the same place from every page of an origin,
and one that begins with a name does so from every page of a folder. No other link is remembered.
"""

from __future__ import annotations

import functools
import re

from pipeline.core.parameters import ParameterRules

#: The `href`, text and `rel` of a link that is not yet resolved. A plain tuple is fastest to make.
Anchor = tuple[str, str, str | None]
#: A link's target, and its entry in `Links`.
Link = tuple[str, tuple[str, bool]]

_MAX_BYTES = 24 << 20  # at which all is forgotten
_OVERHEAD = 400  # the bytes that an entry takes beside its texts
_BEGINS_WITH_A_NAME = re.compile(r"[\w.~%-]+(?:[/?]|\Z)")


class Memory:
    """Holds a table of links for each origin and each folder. Several threads may use it."""

    def __init__(self) -> None:
        self.size = 0
        self._tables: dict[str, dict[Anchor, Link]] = {}

    def table_of(self, prefix: str) -> dict[Anchor, Link]:
        if self.size > _MAX_BYTES:
            self._tables = {}
            self.size = 0
        tables = self._tables
        if prefix not in tables:
            self.size += _OVERHEAD + len(prefix)
        return tables.setdefault(prefix, {})


@functools.lru_cache(maxsize=2)
def memory_for(parameters: ParameterRules) -> Memory:
    """Return this process's memory of the links that were resolved under these rules."""
    return Memory()


class KnownLinks:
    """The remembered links that hold on a page with this base URL."""

    def __init__(self, memory: Memory, base: str) -> None:
        address = base.partition("#")[0].partition("?")[0]
        self._memory = memory
        self._origin = "/".join(address.split("/", 3)[:3])
        self.of_origin = memory.table_of(self._origin)
        self.of_folder = memory.table_of(address[: address.rfind("/") + 1] + " ")

    def add(self, anchor: Anchor, link: Link) -> None:
        """Remember a link within the origin, unless it could lead elsewhere from another page."""
        href, text, _ = anchor
        target = link[0]
        # Other characters than ASCII may resolve by the page's encoding.
        if "#" in href or not (href.isascii() and target.startswith(self._origin)):
            return
        if href.startswith(("/", "http://", "https://")):
            self.of_origin[anchor] = link
        elif _BEGINS_WITH_A_NAME.match(href):
            self.of_folder[anchor] = link
        else:
            return
        self._memory.size += _OVERHEAD + len(href) + 2 * len(text) + len(target)
