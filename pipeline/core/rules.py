"""The rules that a run's workers keep to, and the rest of what each gets as it joins."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Protocol

from pipeline.core import urls
from pipeline.core.links import LinkPolicy
from pipeline.core.proxies import ProxyPool
from pipeline.core.secrets import Secrets
from pipeline.core.settings import Settings


@dataclass(frozen=True)
class HostRule:
    """The values that `handlers.host` gives one host in place of the crawl's settings."""

    delay: float | None = None
    per_host: int | None = None
    robots: bool = True
    cooldown: float | None = None  # set for a host whose rate limits are waited out


@dataclass(frozen=True)
class Pace:
    """How fast each host may be fetched from. A host's own rule overrides the general values."""

    delay: float
    per_host: int
    concurrency: int | None
    hosts: dict[str, HostRule]

    def delay_of(self, host: str) -> float:
        own = self.hosts[host].delay if host in self.hosts else None
        return self.delay if own is None else own

    def slots_of(self, host: str) -> int:
        own = self.hosts[host].per_host if host in self.hosts else None
        return own or self.per_host


@dataclass(frozen=True)
class Orders:
    """The part of the rules that control can change while the crawl runs."""

    pace: Pace
    named_hosts: frozenset[str] = frozenset()  # which may have private addresses


@dataclass(repr=False)
class Rules:
    """What may be fetched, how fast, and which links are followed.

    Any part may see these. Of the user's secrets they hold only the proxies' passwords, which every
    connection needs. Only `orders` and `login_urls` change during a run.
    """

    settings: Settings
    seed_hosts: frozenset[str]
    orders: Orders
    hosts: dict[str, HostRule] = field(default_factory=dict)
    #: Whether the crawl may be logged in, so that links which log out must not be followed.
    has_login: bool = False
    #: Whether the crawl can log in again, so that workers must watch for a lost login.
    renews_login: bool = False
    #: The pages that are known to hold the site's login form.
    login_urls: frozenset[str] = frozenset()
    has_handlers: bool = False
    #: For each of the user's handlers, by name, the statuses beside 2xx that it takes.
    statuses: dict[str, frozenset[int]] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, object]:
        """Leave the pool behind, which is one process's own."""
        return {name: value for name, value in vars(self).items() if name != "proxies"}

    @functools.cached_property
    def proxies(self) -> ProxyPool:
        """The pool that the parts of one worker share. The driver never asks for it."""
        return ProxyPool(self.settings.proxy)

    @property
    def handler_names(self) -> Collection[str]:
        return self.statuses.keys()

    @property
    def records_resources(self) -> bool:
        return self.settings.records_resources(has_handlers=self.has_handlers)

    def obeys_robots(self, host: str) -> bool:
        if self.settings.ignore_robots and urls.without_www(host) in self._own_hosts:
            return False
        return host not in self.hosts or self.hosts[host].robots

    def may_be_private(self, host: str) -> bool:
        """Say whether a host may be reached at a private address, since the user has named it."""
        is_named = host in self.seed_hosts or host in self.hosts or host in self.orders.named_hosts
        is_login = bool(self.settings.login) and host == urls.host_of(str(self.settings.login))
        return self.settings.allow_private or is_named or is_login

    def has_session_at(self, url: str) -> bool:
        """Say whether a URL is on one of the seeds' sites, for which the crawl's login is."""
        return urls.site_of(urls.host_of(url)) in self._own_sites

    @functools.cached_property
    def _own_sites(self) -> frozenset[str]:
        return frozenset(map(urls.site_of, self.seed_hosts))

    def proxy_for(self, url: str) -> str:
        """Return the proxy through which a URL is requested now, or nothing if there is none."""
        if not self.settings.proxy:
            return ""
        return self.settings.proxy[self.proxies.number_for(urls.site_of(urls.host_of(url)))]

    @functools.cached_property
    def link_policy(self) -> LinkPolicy:
        own_hosts = self._own_hosts if self.settings.ignore_nofollow else frozenset()
        return LinkPolicy(self.has_login, own_hosts, self.settings.parameter_rules())

    @functools.cached_property
    def _own_hosts(self) -> frozenset[str]:
        return frozenset(map(urls.without_www, self.seed_hosts))


@dataclass(frozen=True, repr=False)
class HandlerCode:
    """The user's handlers, as they travel to the process that calls them."""

    functions: bytes  # pickled, by name
    #: These words are taken out of the handlers' errors, which are stored.
    secret_words: frozenset[str] = frozenset()


class Staging(Protocol):
    """A worker's way into the crawl folder. store/staging.py has it."""

    def write(self, data: memoryview) -> str | None:
        """Stage a file durably and return its name, or None if this worker cannot."""


@dataclass(frozen=True, repr=False)
class WorkerSetup:
    """All that a worker gets once, as it joins a run. It hands each part only what that needs."""

    rules: Rules
    secrets: Secrets = field(default_factory=Secrets)
    handlers: HandlerCode | None = None
    certificates: bytes | None = None  # the content of --ca-file
    staging: Staging | None = None
    driver_process: int = field(default_factory=os.getpid)
