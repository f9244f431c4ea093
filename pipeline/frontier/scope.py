"""Which URLs a crawl may follow: its scope, the user's patterns, and the marks of a trap."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable

import numpy as np
import numpy.typing as npt

from pipeline.core import limits, urls
from pipeline.core.patterns import Patterns
from pipeline.core.settings import Settings
from pipeline.core.steering import Steering
from pipeline.frontier.task_table import TaskState


class Scope:
    def __init__(self, settings: Settings, hosts: Iterable[str] = ()) -> None:
        """`hosts` are in scope whole, whatever the seeds are."""
        self.steering = Steering()
        self._mode = settings.scope
        self._include = Patterns("--include", settings.include)
        self._exclude = Patterns("--exclude", settings.exclude)
        self._prefixes: dict[str, tuple[str, ...]] = {}
        self._sections: dict[str, set[str]] = {}  # by area; each is a page and what lies below it
        self._looks_closer = bool(self._include or self._exclude) or self._mode == "prefix"
        for host in hosts:
            self.widen(f"https://{host}/")

    def widen(self, url: str) -> bool:
        """Take in a seed, or where a seed's redirect leads. True if that adds anything."""
        path = url[url.index("/", 8) :].partition("?")[0]
        prefix = path[: path.rindex("/") + 1] if self._mode == "prefix" else "/"
        area = self._area(urls.host_of(url))
        known = self._prefixes.get(area, ())
        if prefix.startswith(known) or self._mode == "any":
            return False
        self._prefixes[area] = (*known, prefix)
        return True

    def widen_to_section(self, section: str) -> bool:
        """Take in one page and what lies below it. True if that adds anything."""
        area, path = self._area(urls.host_of(section)), section[section.index("/", 8) :]
        if self._has_url(section):
            return False
        self._sections.setdefault(area, set()).add(path)
        below = (f"{path}&",) if "?" in path else (f"{path}/", f"{path}?")
        self._prefixes[area] = (*self._prefixes.get(area, ()), *below)
        self._looks_closer = True
        return True

    def is_partial(self, url: str) -> bool:
        """Say whether a URL's host is in scope only with the sections that seeds forward to."""
        area = self._area(urls.host_of(url))
        return area in self._sections and "/" not in self._prefixes[area]

    def has_origin(self, origin: str) -> bool:
        host = urls.host_of(origin)
        if self._mode == "any" or self._area(host) in self._prefixes:
            return True
        return self.steering.may_allow and self.steering.may_open(host)

    def may_object(self, texts: list[str]) -> npt.NDArray[np.bool_]:
        """False for the URLs that `judge` is sure to pass, which on most crawls is nearly all."""
        if self._looks_closer or self.steering.may_allow:
            return np.ones(len(texts), np.bool_)
        sizes = np.fromiter(map(len, texts), np.int64, len(texts))
        slashes = np.fromiter(map(str.count, texts, itertools.repeat("/")), np.int64, len(texts))
        return (sizes > limits.URL_LENGTH) | (slashes > limits.SEGMENT_REPEATS + 2)

    def judge(self, url: str) -> TaskState:
        """UNPLACED, or the rule that leaves out this URL of an origin that is in scope."""
        if self._looks_closer or self.steering.may_allow:
            rule = self.steering.rule_for(url) if self.steering.may_allow else None
            allowing = rule if rule and rule.action == "allow" else None
            if not ((allowing and allowing.names_host) or self._has_url(url)):
                return TaskState.OUT_OF_SCOPE
            if not allowing and self.pattern_against(url):
                return TaskState.EXCLUDED
        if len(url) > limits.URL_LENGTH:
            return TaskState.TOO_LONG
        if url.count("/") > limits.SEGMENT_REPEATS + 2 and _repeats(url):
            return TaskState.REPEATS
        return TaskState.UNPLACED

    def is_excluded(self, url: str) -> bool:
        return self._exclude.find(url) is not None

    def pattern_against(self, url: str) -> str | None:
        if (pattern := self._exclude.find(url)) is not None:
            return f"it matches --exclude {pattern}"
        if self._include and self._include.find(url) is None:
            return "it matches no --include"
        return None

    def _has_url(self, url: str) -> bool:
        host = urls.host_of(url)
        if self._mode == "any" or self.steering.access.get(host) == "allowed":
            return True
        area, path = self._area(host), url[url.index("/", 8) :]
        return path.startswith(self._prefixes.get(area, ())) or path in self._sections.get(area, ())

    def _area(self, host: str) -> str:
        return urls.site_of(host) if self._mode == "domain" else urls.without_www(host)


def _repeats(url: str) -> bool:
    """A relative link on a server that answers every path adds the same segments for ever."""
    segments = url.partition("?")[0].split("/")[3:]
    return max(Counter(segments).values()) > limits.SEGMENT_REPEATS
