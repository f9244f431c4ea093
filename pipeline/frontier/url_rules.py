"""The rules that leave a URL out for what it looks like.

To add one, write a subclass of `UrlRule` and list it in `UrlRules.__init__`. The frontier then
applies it to every new URL and again on a resume, and `why` prints its reason.
"""

from __future__ import annotations

import abc
import itertools
from collections import Counter
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from pipeline.core import limits
from pipeline.core.links import LOGS_OUT, is_logout_url
from pipeline.core.patterns import Patterns
from pipeline.core.settings import Settings
from pipeline.frontier.scope import Scope
from pipeline.frontier.states import TaskState

Mask = npt.NDArray[np.bool_]


class Verdict(NamedTuple):
    """The state of a URL that a rule leaves out, and why it does."""

    state: TaskState
    reason: str


class UrlRule(abc.ABC):
    """One reason not to fetch a URL. `status` counts such URLs under the rule's `state`."""

    state: TaskState

    @abc.abstractmethod
    def reason(self, url: str) -> str | None:
        """Return why the URL is left out, as a clause, or None if this rule lets it pass."""

    def may_apply(self, urls: list[str]) -> Mask:
        """Say for each URL whether `reason` must be asked. A quick answer saves the driver time."""
        return np.ones(len(urls), np.bool_)


class ScopeRule(UrlRule):
    """Leaves out what lies beside the parts of a host that are in scope."""

    state = TaskState.OUT_OF_SCOPE

    def __init__(self, settings: Settings, scope: Scope) -> None:
        self._scope = scope
        self._reason = f"it lies outside --scope {settings.scope}"

    def reason(self, url: str) -> str | None:
        return None if self._scope.has_url(url) else self._reason

    def may_apply(self, urls: list[str]) -> Mask:
        return np.full(len(urls), self._scope.has_partial_hosts())


class PatternRule(UrlRule):
    """Applies --include and --exclude, unless an allow rule of control makes an exception."""

    state = TaskState.EXCLUDED

    def __init__(self, settings: Settings, scope: Scope) -> None:
        self._scope = scope
        self._include = Patterns("--include", settings.include)
        self._exclude = Patterns("--exclude", settings.exclude)

    def is_excluded(self, url: str) -> bool:
        return self._exclude.find(url) is not None

    def reason(self, url: str) -> str | None:
        if self._scope.allow_rule_for(url):
            return None
        pattern = self._exclude.find(url)
        if pattern is not None:
            return f"it matches --exclude {pattern}"
        if self._include and self._include.find(url) is None:
            return "it matches no --include"
        return None

    def may_apply(self, urls: list[str]) -> Mask:
        return np.full(len(urls), bool(self._include or self._exclude))


class LengthRule(UrlRule):
    """Leaves out a URL that is longer than servers accept."""

    state = TaskState.TOO_LONG

    def reason(self, url: str) -> str | None:
        if len(url) <= limits.URL_LENGTH:
            return None
        return f"it is longer than {limits.URL_LENGTH:,} characters"

    def may_apply(self, urls: list[str]) -> Mask:
        return np.fromiter(map(len, urls), np.int64, len(urls)) > limits.URL_LENGTH


class RepeatsRule(UrlRule):
    """Ends the paths that grow for ever when a server answers each, and has a relative link."""

    state = TaskState.REPEATS

    def reason(self, url: str) -> str | None:
        segments = url.partition("?")[0].split("/")[3:]
        if max(Counter(segments).values(), default=0) <= limits.SEGMENT_REPEATS:
            return None
        return f"a segment stands more than {limits.SEGMENT_REPEATS} times in its path"

    def may_apply(self, urls: list[str]) -> Mask:
        slashes = np.fromiter(map(str.count, urls, itertools.repeat("/")), np.int64, len(urls))
        return slashes > limits.SEGMENT_REPEATS + 2  # two of them follow the scheme


class LogoutRule(UrlRule):
    """Keeps a login alive, whether a redirect, a sitemap or an earlier run has led to the URL."""

    state = TaskState.LOGS_OUT

    def reason(self, url: str) -> str | None:
        return f"a crawl only reads, and {LOGS_OUT}" if is_logout_url(url) else None


class UrlRules:
    """All the rules, in their order. The first that has a reason decides."""

    def __init__(self, settings: Settings, scope: Scope, guards_login: bool) -> None:
        self.patterns = PatternRule(settings, scope)
        self._rules = [ScopeRule(settings, scope), self.patterns, LengthRule(), RepeatsRule()]
        if guards_login:
            self._rules.append(LogoutRule())

    def names(self) -> list[str]:
        return [type(rule).__name__ for rule in self._rules]

    def verdict(self, url: str) -> Verdict | None:
        """Return why a URL is left out, or None if every rule lets it pass."""
        for rule in self._rules:
            if reason := rule.reason(url):
                return Verdict(rule.state, reason)
        return None

    def states(self, urls: list[str], has_origin_in_scope: Mask) -> npt.NDArray[np.uint8]:
        """Judge many URLs at once. Those that pass are UNPLACED."""
        states = np.where(has_origin_in_scope, TaskState.UNPLACED, TaskState.OUT_OF_SCOPE)
        for rule in self._rules:
            doubtful = np.flatnonzero((states == TaskState.UNPLACED) & rule.may_apply(urls))
            states[[n for n in doubtful.tolist() if rule.reason(urls[n])]] = rule.state
        return states.astype(np.uint8)
