"""What control has changed about a crawl.

The changes are committed with the crawl's state, so they also hold after a resume.
"""

from __future__ import annotations

import difflib
import fnmatch
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pipeline.core import urls
from pipeline.core.errors import FieldError
from pipeline.core.rules import HostRule, Pace
from pipeline.core.settings import DECLARATIONS, Settings

#: The settings that control can change.
STEERED = tuple(name for name, declaration in DECLARATIONS.items() if declaration.steered)


def _matcher(pattern: str) -> re.Pattern[str]:
    """Compile a pattern in which only `*` is special. fnmatch keeps its backtracking bounded."""
    return re.compile(fnmatch.translate(re.sub(r"[?\[]", r"[\g<0>]", pattern)))


@dataclass(frozen=True)
class Rule:
    """A rule from `control allow` or `control deny`, on the URLs that its pattern covers."""

    action: str  # "allow" or "deny"
    pattern: str  # a host, a path or both; as in robots.txt, a path is a prefix unless it ends in $

    @property
    def names_host(self) -> bool:
        return not self.pattern.startswith("/")

    def covers_host(self, host: str) -> bool:
        """Say whether the pattern matches `host`, with or without its port."""
        match = self._host_matcher.match
        return bool(match(host) or match(re.sub(r":\d+$", "", host)))

    def covers(self, url: str) -> bool:
        path = url[url.index("/", 8) :]  # the first slash after "https://"
        return bool(self._path_matcher.match(path)) and self.covers_host(urls.host_of(url))

    @functools.cached_property
    def _host_matcher(self) -> re.Pattern[str]:
        return _matcher(self.pattern.partition("/")[0] or "*")

    @functools.cached_property
    def _path_matcher(self) -> re.Pattern[str]:
        path = self.pattern.partition("/")[2]
        return _matcher(f"/{path[:-1]}" if path.endswith("$") else f"/{path}*")


@dataclass(frozen=True)
class Steering:
    """The sum of all commands so far. A command makes a new one and never changes the old."""

    paused: bool = False
    #: The values that override the run's settings. Their names are among `STEERED`.
    settings: dict[str, Any] = field(default_factory=dict)
    #: The id of the first task found since `follow=false`, or None while links are followed.
    unfollowed_from: int | None = None
    access: dict[str, str] = field(default_factory=dict)  # "allowed" or "disabled", by host
    delays: dict[str, float] = field(default_factory=dict)  # by host
    rules: tuple[Rule, ...] = ()  # the first that covers a URL decides
    released: tuple[str, ...] = ()  # the patterns of traps that are fetched after all

    def overridden_by(self, given: dict[str, Any], last_settings: dict[str, Any]) -> Steering:
        """Drop what control has set wherever a flag has another value than in the last run."""
        kept = {
            name: value
            for name, value in self.settings.items()
            if name not in given or given[name] == last_settings[name]
        }
        return replace(self, settings=kept)

    def releasing(self, pattern: str, patterns: Sequence[str]) -> Steering:
        """Return this with one of the traps' `patterns` released, or with "all" of them."""
        if pattern != "all" and pattern not in (*patterns, *self.released):
            near = difflib.get_close_matches(pattern, patterns, n=1)
            hint = f"did you mean '{near[0]}'?" if near else "`status` lists them"
            raise FieldError("pattern", f"{pattern} is that of no trap; {hint}")
        if not (patterns or self.released):
            raise FieldError("pattern", "matches no trap, since the crawl holds no URL back")
        added = patterns if pattern == "all" else [pattern]
        return replace(self, released=tuple(dict.fromkeys([*self.released, *added])))

    def changes(self) -> list[str]:
        """Return each change in the words of `control`."""
        changes = ["paused"] if self.paused else []
        for name, value in self.settings.items():
            changes.append(f"{name}={'none' if value is None else value}")
        if self.unfollowed_from is not None:
            changes.append("follow=false")
        changes += [f"{host} {access}" for host, access in self.access.items()]
        changes += [f"{host} delay={delay:g}" for host, delay in self.delays.items()]
        changes += [f"{rule.action} {rule.pattern}" for rule in self.rules]
        return changes + [f"release {pattern}" for pattern in self.released]

    def admits_as(self, other: Steering) -> bool:
        """Say whether `other` admits the same URLs, and so differs at most in its pace."""
        at_same_pace = replace(
            self, paused=other.paused, settings=other.settings, delays=other.delays
        )
        return at_same_pace == other

    def pace(self, settings: Settings, hosts: dict[str, HostRule]) -> Pace:
        """Return the pace that `settings` and `hosts` give, with control's changes on top."""
        changed_hosts = {
            host: replace(hosts.get(host, HostRule()), delay=delay)
            for host, delay in self.delays.items()
        }
        values = {name: getattr(settings, name) for name in STEERED} | self.settings
        return Pace(**values, hosts=hosts | changed_hosts)

    @functools.cached_property
    def may_deny(self) -> bool:
        return "disabled" in self.access.values() or any(r.action == "deny" for r in self.rules)

    @functools.cached_property
    def may_allow(self) -> bool:
        return "allowed" in self.access.values() or any(r.action == "allow" for r in self.rules)

    def rule_for(self, url: str) -> Rule | None:
        return next((rule for rule in self.rules if rule.covers(url)), None)

    def denial(self, url: str, is_sitemap: bool = False) -> str | None:
        """Return the reason why `url` must not be fetched, or None if it may be."""
        if not (self.may_deny and url.startswith("http")):
            return None
        if self.access.get(urls.host_of(url)) == "disabled":
            return "its host is disabled"
        rule = None if is_sitemap else self.rule_for(url)
        if rule and rule.action == "deny":
            return f"the rule `deny {rule.pattern}` covers it"
        return None

    def may_open(self, host: str) -> bool:
        """Say whether some URLs of `host` may be fetched even if the host is out of scope."""
        return self.access.get(host) == "allowed" or any(
            rule.action == "allow" and rule.names_host and rule.covers_host(host)
            for rule in self.rules
        )
