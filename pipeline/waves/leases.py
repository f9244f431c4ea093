"""Which worker fetches from which site, and what must travel with a site when it moves.

A whole site goes to one worker, since its hosts share cookies.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable
from http.cookiejar import Cookie

from pipeline.core import urls
from pipeline.core.messages import Feed, FetchReport, Job
from pipeline.core.rules import Rules
from pipeline.waves.worker_pool import WorkerSession


class Leases:
    def __init__(
        self,
        rules: Rules,
        cookies: Iterable[Cookie],
        pauses: dict[str, float],
        witness_of: Callable[[str], str | None],
    ) -> None:
        self._rules, self._witness_of = rules, witness_of
        self._witnesses: dict[str, str] = {}  # by origin, as reported with an outage
        self._second_tries: set[str] = set()  # hosts that one worker has never reached
        self._avoided: dict[
            str, set[WorkerSession]
        ] = {}  # by site: the workers that did not reach it
        self._pauses = dict(pauses)  # until when, in Unix time, by host
        self.gaps: dict[str, float] = {}  # Crawl-delay, by host
        self._cookies: dict[str, list[Cookie]] = {}
        self._holders: dict[str, WorkerSession] = {}  # by site
        self._briefed: dict[str, WorkerSession] = {}  # the last to be given each host
        self.sites: Counter[WorkerSession] = Counter()
        self._out: Counter[str] = Counter()  # jobs, by site
        for cookie in cookies:
            name = cookie.domain.lstrip(".").replace("localhost.local", "localhost")
            self._cookies.setdefault(urls.site_of(name), []).append(cookie)

    def assign(
        self, jobs: list[Job], sessions: list[WorkerSession]
    ) -> tuple[dict[WorkerSession, Feed], list[Job]]:
        """Return a feed for each worker, and the jobs whose site cannot move to one yet."""
        by_host: dict[str, list[Job]] = {}
        for job in jobs:
            by_host.setdefault(urls.host_of(job.url), []).append(job)
        feeds, unplaced = dict[WorkerSession, Feed](), []
        for host, alike in by_host.items():
            site = urls.site_of(host)
            session, moved = self._holder(site, sessions)
            if session is None:
                unplaced += alike
                continue
            feed = feeds.get(session) or feeds.setdefault(session, Feed())
            feed.jobs.extend(alike)
            self._out[site] += len(alike)
            if moved and site in self._cookies:
                feed.cookies[site] = self._cookies[site]
            if (before := self._briefed.get(host)) is not session:
                self._briefed[host] = session
                gap = max(self.gaps.get(host, 0), self._rules.orders.pace.delay_of(host))
                if pause := max(gap if before else 0, self.pause_left(host)):
                    feed.pauses[host] = pause
                self._tell_of_outages(feed, host)
        return feeds, unplaced

    def came_back(self, jobs: Iterable[Job]) -> None:
        for host, count in Counter(urls.host_of(job.url) for job in jobs).items():
            self._out[urls.site_of(host)] -= count

    def learn(self, report: FetchReport) -> None:
        self.gaps |= report.gaps
        self._cookies |= report.cookies
        for origin, outage in report.outages.items():
            if outage.witness:
                self._witnesses[origin] = outage.witness
            else:
                self._second_tries.add(urls.host_of(origin))
        for host, seconds in report.pauses.items():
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
        self._briefed.pop(host, None)
        return len(sessions) > 1 and bool(self._out[site])

    def end(self, session: WorkerSession) -> None:
        self._holders = {site: each for site, each in self._holders.items() if each is not session}
        del self.sites[session]

    def holder_of(self, host: str) -> WorkerSession | None:
        return self._holders.get(urls.site_of(host))

    def cookies_for(self, host: str) -> list[Cookie]:
        return self._cookies.get(urls.site_of(host), [])

    def pause_left(self, host: str) -> float:
        return max(0.0, self._pauses.get(host, 0) - time.time())

    def pauses(self) -> dict[str, float]:
        now = time.time()
        self._pauses = {host: until for host, until in self._pauses.items() if until > now}
        return dict(self._pauses)

    def _tell_of_outages(self, feed: Feed, host: str) -> None:
        for origin in (f"http://{host}", f"https://{host}"):
            if witness := self._witnesses.pop(origin, None) or self._witness_of(origin):
                feed.witnesses[origin] = witness
        if host in self._second_tries:
            feed.second_tries.add(host)

    def _holder(
        self, site: str, sessions: list[WorkerSession]
    ) -> tuple[WorkerSession | None, bool]:
        """Return the worker for a site, if it can have one now, and whether it is a new one.

        A site moves only while none of its jobs is out: away from a worker that cannot reach it,
        or to one with far fewer sites.
        """
        holder = self._holders.get(site)
        if site in self._avoided:
            sessions = [
                session for session in sessions if session not in self._avoided[site]
            ] or sessions
        if holder and self._out[site]:
            return (holder if holder in sessions else None), False
        idlest = min(sessions, key=self.sites.__getitem__)
        if holder and holder in sessions and self.sites[holder] <= 2 * self.sites[idlest] + 1:
            return holder, False
        if holder:
            self.sites[holder] -= 1
        self.sites[idlest] += 1
        self._holders[site] = idlest
        return idlest, True
