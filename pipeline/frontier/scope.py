"""Which hosts, and which parts of them, a crawl may go to."""

from __future__ import annotations

from collections.abc import Iterable

from pipeline.core import urls
from pipeline.core.settings import Settings
from pipeline.core.steering import Rule, Steering


class Scope:
    """The URLs that belong to a crawl. Seeds widen it, and control can open further hosts.

    It is kept by area: a host with its "www." twin, or under `--scope domain` a whole domain.
    """

    def __init__(self, settings: Settings, whole_hosts: Iterable[str], steering: Steering) -> None:
        self.steering = steering
        self._mode = settings.scope
        self._prefixes: dict[str, tuple[str, ...]] = {}  # of paths, by area
        self._sections: dict[str, set[str]] = {}  # by area; each is a page and what lies below it
        for host in whole_hosts:
            self.widen(f"https://{host}/")

    def widen(self, url: str) -> bool:
        """Take in a seed, or where a seed's redirect leads. Say whether that adds anything."""
        path = _path_and_query(urls.document_of(url)).partition("?")[0]
        prefix = path[: path.rindex("/") + 1] if self._mode == "prefix" else "/"
        area = self._area(urls.host_of(url))
        known = self._prefixes.get(area, ())
        if prefix.startswith(known) or self._mode == "any":
            return False
        self._prefixes[area] = (*known, prefix)
        return True

    def widen_to_section(self, section: str) -> bool:
        """Take in one page and what lies below it. Say whether that adds anything."""
        if self._covers(section):
            return False
        area = self._area(urls.host_of(section))
        path = _path_and_query(section)
        below = (f"{path}&",) if "?" in path else (f"{path}/", f"{path}?")
        self._sections.setdefault(area, set()).add(path)
        self._prefixes[area] = (*self._prefixes.get(area, ()), *below)
        return True

    def has_origin(self, origin: str) -> bool:
        """Say whether any URL of an origin may be in scope."""
        host = urls.host_of(origin)
        if self._mode == "any" or self._area(host) in self._prefixes:
            return True
        return self.steering.may_allow and self.steering.may_open(host)

    def has_url(self, url: str) -> bool:
        rule = self.allow_rule_for(url)
        return bool(rule and rule.names_host) or self._covers(url)

    def has_partial_hosts(self) -> bool:
        """Say whether a URL may be out of scope although `has_origin` holds for it."""
        return self._mode == "prefix" or bool(self._sections) or self.steering.may_allow

    def has_only_sections_of(self, url: str) -> bool:
        """Say whether a URL's host is in scope only with the sections that seeds forward to."""
        area = self._area(urls.host_of(url))
        return area in self._sections and "/" not in self._prefixes[area]

    def allow_rule_for(self, url: str) -> Rule | None:
        """Return the rule of control that decides on a URL, if it is one that allows."""
        rule = self.steering.rule_for(url) if self.steering.may_allow else None
        return rule if rule and rule.action == "allow" else None

    def _covers(self, url: str) -> bool:
        host = urls.host_of(url)
        if self._mode == "any" or self.steering.access.get(host) == "allowed":
            return True
        area = self._area(host)
        path = _path_and_query(urls.document_of(url))
        return path.startswith(self._prefixes.get(area, ())) or path in self._sections.get(area, ())

    def _area(self, host: str) -> str:
        return urls.site_of(host) if self._mode == "domain" else urls.without_www(host)


def _path_and_query(url: str) -> str:
    return url[url.index("/", len("https://")) :]
