"""Which worker fetches from which site, and what must travel with a site when it moves.

A whole site goes to one worker, since its hosts share cookies.
"""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from http.cookiejar import Cookie

from pipeline.core import limits, urls
from pipeline.core.logins import SetCookie
from pipeline.core.messages import Feed, FetchReport, Job
from pipeline.core.rules import Rules
from pipeline.steps.fetch.cookies import Jars
from pipeline.waves.worker_pool import WorkerSession


class Leases:
    """Keeps each site with one worker at a time, which is what makes the pacing hold everywhere.

    A site moves only while none of its jobs is out, or when its worker's session has ended. The
    new worker gets its cookies, proxy and pauses, and waits one gap before its first request.
    """

    def __init__(
        self,
        rules: Rules,
        cookies: Iterable[Cookie],
        pauses: dict[str, float],
        probe_url_of: Callable[[str], str | None],
    ) -> None:
        self.crawl_delays: dict[str, float] = {}  # by host
        self.proxies: dict[str, int] = {}  # the number of each site's proxy
        self.site_counts: Counter[WorkerSession] = Counter()
        self._rules = rules
        self._probe_url_of = probe_url_of
        self._holders: dict[str, WorkerSession] = {}  # by site
        self._jobs_out: Counter[str] = Counter()  # by site
        self._last_holders: dict[str, WorkerSession] = {}  # that were given a job, by host
        self._last_used: dict[str, float] = {}  # when a job last came back, by host
        self._introduced: dict[str, set[WorkerSession]] = {}  # the workers that know each host
        self._next_sweep = 0.0
        self._pauses = dict(pauses)  # until when, in Unix time, by host
        self._probe_urls: dict[str, str] = {}  # by origin, as reported with an outage
        self._second_tries: set[str] = set()  # hosts that one worker has never reached
        #: For each site, the workers that have failed to reach it.
        self._avoided: dict[str, set[WorkerSession]] = {}
        self._cookies: dict[str, list[Cookie]] = {}  # by site
        self._unsent_cookies: dict[str, list[SetCookie]] = {}  # to the holder, by site
        for cookie in cookies:
            name = cookie.domain.lstrip(".").replace("localhost.local", "localhost")
            self._cookies.setdefault(urls.site_of(name), []).append(cookie)

    def assign(
        self, jobs: list[Job], sessions: list[WorkerSession]
    ) -> tuple[dict[WorkerSession, Feed], list[Job]]:
        """Return a feed for each worker, and the jobs whose site cannot move to one yet."""
        by_host: defaultdict[str, list[Job]] = defaultdict(list)
        for job in jobs:
            by_host[urls.host_of(job.url)].append(job)
        feeds: defaultdict[WorkerSession, Feed] = defaultdict(Feed)
        unplaced = []
        for host, own_jobs in by_host.items():
            site = urls.site_of(host)
            session = self._choose_holder(site, sessions)
            if session is None:
                unplaced += own_jobs
                continue
            feed = feeds[session]
            feed.jobs.extend(own_jobs)
            self._jobs_out[site] += len(own_jobs)
            if self._holders.get(site) is not session:
                self._move_site(site, session, feed)
            feed.new_cookies.extend(self._unsent_cookies.pop(site, ()))
            if self._last_holders.get(host) is not session:
                self._introduce_host(host, session, feed)
        return dict(feeds), unplaced

    def came_back(self, jobs: Iterable[Job]) -> None:
        for host, count in Counter(urls.host_of(job.url) for job in jobs).items():
            self._jobs_out[urls.site_of(host)] -= count
            self._last_used[host] = time.monotonic()

    def end_idle(self) -> dict[WorkerSession, Feed]:
        """Now and then, return feeds that let the workers forget the sites that are long idle.

        The lease on such a site ends. If it gets jobs again, it moves in as on any other worker.
        """
        now = time.monotonic()
        if now < self._next_sweep:
            return {}
        self._next_sweep = now + limits.IDLE_SECONDS / 10
        recent = (
            host for host, used in self._last_used.items() if used > now - limits.IDLE_SECONDS
        )
        delay_of = self._rules.orders.pace.delay_of
        slow = (host for host in self._last_used if delay_of(host) > limits.IDLE_SECONDS)
        in_use = set(map(urls.site_of, (*recent, *slow, *self.pauses())))
        feeds: defaultdict[WorkerSession, Feed] = defaultdict(Feed)
        for host in list(self._last_used):
            site = urls.site_of(host)
            if site in in_use or self._jobs_out[site]:
                continue
            del self._last_used[host], self._jobs_out[site]
            self._last_holders.pop(host, None)
            if holder := self._holders.pop(site, None):
                self.site_counts[holder] -= 1
            for session in self._introduced.pop(host, set()) & self.site_counts.keys():
                feeds[session].idle_hosts.append(host)
                feeds[session].idle_sites.append(site)
        return dict(feeds)

    def learn(self, report: FetchReport) -> None:
        """Keep what a worker has found out about its sites, for whichever has them next."""
        self.crawl_delays |= report.gaps
        self.proxies |= report.proxies
        self._cookies |= report.cookies
        for site in self._unsent_cookies.keys() & report.cookies.keys():
            self._take_cookies(site, self._unsent_cookies[site])
        for origin, outage in report.outages.items():
            if outage.probe_url:
                self._probe_urls[origin] = outage.probe_url
            else:
                self._second_tries.add(urls.host_of(origin))
        for host, seconds in report.pauses.items():
            self.pause(host, seconds)

    def add_cookies(self, cookies: list[SetCookie]) -> None:
        """Keep what a login or a render has set. A site's worker gets it with its next jobs."""
        for cookie in cookies:
            site = urls.site_of(urls.host_of(cookie.url))
            self._take_cookies(site, [cookie])
            unsent = self._unsent_cookies.setdefault(site, [])
            unsent[:] = [*unsent[-limits.COOKIES_PER_SITE :], cookie]

    def pause(self, host: str, seconds: float) -> None:
        self._pauses[host] = max(self._pauses.get(host, 0), time.time() + seconds)

    def move_away(self, host: str, session: WorkerSession, sessions: list[WorkerSession]) -> bool:
        """Give a host's site to another worker: in turn, to each that has not failed to reach it.

        Returns whether that must wait for jobs which are still out.
        """
        site = urls.site_of(host)
        avoided = self._avoided.setdefault(site, set())
        if avoided.issuperset(set(sessions) - {session}):
            avoided.clear()
        avoided.add(session)
        self._last_holders.pop(host, None)
        return len(sessions) > 1 and bool(self._jobs_out[site])

    def end(self, session: WorkerSession) -> None:
        """Free the sites of a worker that is known to fetch no more."""
        self._holders = {site: each for site, each in self._holders.items() if each is not session}
        del self.site_counts[session]

    def holder_of(self, host: str) -> WorkerSession | None:
        return self._holders.get(urls.site_of(host))

    def cookies_for(self, host: str) -> list[Cookie]:
        return self._cookies.get(urls.site_of(host), [])

    def pause_left(self, host: str) -> float:
        return max(0.0, self._pauses.get(host, 0) - time.time())

    def pauses(self) -> dict[str, float]:
        """Return until when, in Unix time, each of the paused hosts is paused."""
        now = time.time()
        self._pauses = {host: until for host, until in self._pauses.items() if until > now}
        return dict(self._pauses)

    def _take_cookies(self, site: str, cookies: list[SetCookie]) -> None:
        jars = Jars()
        jars.restore(site, self._cookies.get(site, []))
        for url, line in cookies:
            jars.take(url, [line])
        self._cookies[site] = jars.of_site(site)

    def _choose_holder(self, site: str, sessions: list[WorkerSession]) -> WorkerSession | None:
        """Return the worker for a site, or None if it must leave one that still has its jobs.

        A site leaves a worker that cannot reach it, or that has far more sites than another.
        """
        holder = self._holders.get(site)
        if site in self._avoided:
            sessions = [each for each in sessions if each not in self._avoided[site]] or sessions
        if holder and self._jobs_out[site]:
            return holder if holder in sessions else None
        counts = self.site_counts
        idlest = min(sessions, key=lambda session: counts[session])
        if holder and holder in sessions and counts[holder] <= 2 * counts[idlest] + 1:
            return holder
        return idlest

    def _move_site(self, site: str, session: WorkerSession, feed: Feed) -> None:
        if site in self._holders:
            self.site_counts[self._holders[site]] -= 1
        self.site_counts[session] += 1
        self._holders[site] = session
        if site in self._cookies:
            feed.cookies[site] = self._cookies[site]
        if site in self.proxies:
            feed.proxies[site] = self.proxies[site]

    def _introduce_host(self, host: str, session: WorkerSession, feed: Feed) -> None:
        """Tell a worker what is known of a host that another had last, or none."""
        pause = self.pause_left(host)
        if host in self._last_holders:  # that one may have sent a request just now
            delay = self._rules.orders.pace.delay_of(host)
            pause = max(pause, delay, self.crawl_delays.get(host, 0))
        if pause:
            feed.pauses[host] = pause
        self._last_holders[host] = session
        self._introduced.setdefault(host, set()).add(session)
        for origin in (f"http://{host}", f"https://{host}"):
            if url := self._probe_urls.pop(origin, None) or self._probe_url_of(origin):
                feed.probe_urls[origin] = url
        if host in self._second_tries:
            feed.second_tries.add(host)
