"""What control has changed about a crawl. It is committed with the crawl's state."""

from __future__ import annotations

import fnmatch
import functools
import re
from dataclasses import dataclass, field, replace
from typing import Any

from pipeline.core import urls
from pipeline.core.rules import HostRule, Pace
from pipeline.core.settings import Settings

#: The settings that control can change.
STEERED = ("delay", "per_host", "concurrency")


def _matcher(pattern: str) -> re.Pattern[str]:
    """Only `*` is special. fnmatch's expressions do not backtrack without bound."""
    return re.compile(fnmatch.translate(re.sub(r"[?\[]", r"[\g<0>]", pattern)))


@dataclass(frozen=True)
class Rule:
    action: str  # "allow" or "deny"
    pattern: str  # a host, a path or both; as in robots.txt, a path is a prefix unless it ends in $

    @property
    def names_host(self) -> bool:
        return not self.pattern.startswith("/")

    def covers_host(self, host: str) -> bool:
        match = self._matchers[0].match
        return bool(match(host) or match(re.sub(r":\d+$", "", host)))

    def covers(self, url: str) -> bool:
        path = self._matchers[1].match(url[url.index("/", 8) :])
        return bool(path) and self.covers_host(urls.host_of(url))

    @functools.cached_property
    def _matchers(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        host, _, path = self.pattern.partition("/")
        return _matcher(host or "*"), _matcher(f"/{path[:-1]}" if path[-1:] == "$" else f"/{path}*")


@dataclass(frozen=True)
class Steering:
    paused: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    #: While links are not followed: the id of the first task that was met since.
    unfollowed_from: int | None = None
    access: dict[str, str] = field(default_factory=dict)  # "allowed" or "disabled", by host
    delays: dict[str, float] = field(default_factory=dict)  # by host
    rules: tuple[Rule, ...] = ()  # the first that covers a URL decides

    def overridden_by(self, given: dict[str, Any], last_settings: dict[str, Any]) -> Steering:
        """Drop what control has set wherever a flag has another value than in the last run."""
        kept = {
            name: value
            for name, value in self.settings.items()
            if name not in given or given[name] == last_settings[name]
        }
        return replace(self, settings=kept)

    def changes(self) -> list[str]:
        """In the words of `control`."""
        return [
            *["paused"] * self.paused,
            *(
                f"{name}={'none' if value is None else value}"
                for name, value in self.settings.items()
            ),
            *["follow=false"] * (self.unfollowed_from is not None),
            *(f"{host} {access}" for host, access in self.access.items()),
            *(f"{host} delay={delay:g}" for host, delay in self.delays.items()),
            *(f"{rule.action} {rule.pattern}" for rule in self.rules),
        ]

    def admits_as(self, other: Steering) -> bool:
        """Whether both let in the same URLs."""
        return (
            replace(self, paused=other.paused, settings=other.settings, delays=other.delays)
            == other
        )

    def pace(self, settings: Settings, hosts: dict[str, HostRule]) -> Pace:
        own = {
            host: replace(hosts.get(host, HostRule()), delay=delay)
            for host, delay in self.delays.items()
        }
        values = {name: getattr(settings, name) for name in STEERED} | self.settings
        return Pace(**values, hosts=hosts | own)

    @functools.cached_property
    def may_deny(self) -> bool:
        return "disabled" in self.access.values() or any(r.action == "deny" for r in self.rules)

    @functools.cached_property
    def may_allow(self) -> bool:
        return "allowed" in self.access.values() or any(r.action == "allow" for r in self.rules)

    def rule_for(self, url: str) -> Rule | None:
        return next((rule for rule in self.rules if rule.covers(url)), None)

    def denial(self, url: str, is_sitemap: bool = False) -> str | None:
        """Why this URL must not be fetched."""
        if not (self.may_deny and url.startswith("http")):
            return None
        if self.access.get(urls.host_of(url)) == "disabled":
            return "its host is disabled"
        rule = None if is_sitemap else self.rule_for(url)
        return (
            f"the rule `deny {rule.pattern}` covers it" if rule and rule.action == "deny" else None
        )

    def may_open(self, host: str) -> bool:
        """Whether some URLs of a host may be fetched even if it is out of scope."""
        return self.access.get(host) == "allowed" or any(
            rule.action == "allow" and rule.names_host and rule.covers_host(host)
            for rule in self.rules
        )
