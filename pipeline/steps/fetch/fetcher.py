"""The fetch policy of one worker. It does no I/O, so tests can drive it with a fake clock.

`Fetcher` passes each event to the part that decides on it:

- admission.py turns a job into a transfer, parks it until robots.txt is known, or refuses it;
- robots_requests.py gets each origin's robots.txt;
- schedule.py says when a transfer may start;
- retries.py judges a page's transfer that has ended, and probes an origin that may be down.

They share the state of the origins (origins.py), and write to one report (outbox.py).
"""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable

from pipeline.core import urls
from pipeline.core.messages import Feed, FetchReport, Response
from pipeline.core.rules import Rules
from pipeline.core.secrets import Secrets
from pipeline.steps import addresses
from pipeline.steps.fetch.admission import JobAdmission
from pipeline.steps.fetch.downloads import Spool
from pipeline.steps.fetch.origins import Origins
from pipeline.steps.fetch.outbox import Outbox
from pipeline.steps.fetch.retries import RetryPolicy
from pipeline.steps.fetch.robots_requests import RobotsRequests
from pipeline.steps.fetch.schedule import Schedule
from pipeline.steps.fetch.transport import Transfer
from pipeline.steps.fetch.wire import Wire

_MAX_REPORTED_IN_FLIGHT = 20


class Fetcher:
    """Takes feeds and ended transfers, and gives transfers to start, reports and responses.

    Each job that is fed appears in exactly one report: as fetched, deferred, to be retried,
    refused or returned. A job is *returned* if it has used no attempt and is to be queued again.
    """

    def __init__(self, rules: Rules, secrets: Secrets, clock: Callable[[], float]) -> None:
        self.schedule = Schedule(rules)
        self.spool = Spool()
        self.share = math.inf  # this worker's share of --concurrency
        self._rules = rules
        self._secrets = secrets
        self._clock = clock
        self._wire = Wire(rules, secrets)
        self._outbox = outbox = Outbox()
        self._origins = origins = Origins(rules, self.schedule, outbox, clock)
        self._robots = RobotsRequests(rules.settings, origins, self.schedule, outbox, clock)
        self._admission = JobAdmission(
            rules.settings, self._robots, self.schedule, self.spool, outbox, clock
        )
        self._retries = RetryPolicy(rules, origins, self.schedule, outbox, clock)
        self._recalls = 0  # the number of the latest recall that has been carried out
        self._last_feeds: dict[str, int] = {}  # the number of the latest with jobs, by site

    @property
    def report(self) -> FetchReport:
        """The report that is being gathered."""
        return self._outbox.report

    def take(self) -> tuple[FetchReport, list[Response]]:
        """Return the report and the responses gathered since the last call."""
        report, responses = self._outbox.take()
        report.pieces = self.spool.drain()
        if self._rules.settings.proxy:
            report.proxies, notices = self._rules.proxies.take_news()
            report.notices += notices
        report.in_flight = len(self.schedule.active)
        now = time.time()
        oldest = itertools.islice(self.schedule.active, _MAX_REPORTED_IN_FLIGHT)
        report.oldest = [(transfer.url, now - transfer.started_at) for transfer in oldest]
        return report, responses

    def feed(self, feed: Feed) -> None:
        """Take up what the driver knows of some hosts, carry out its recall, and admit its jobs."""
        self._forget(feed)
        for site, cookies in feed.cookies.items():
            self._wire.jars.restore(site, cookies)
        for site, number in feed.proxies.items():
            self._rules.proxies.adopt(site, number)
        for url, line in feed.new_cookies:
            self._wire.jars.take(url, [line])
            self._report_cookies(url)
        for host, seconds in feed.pauses.items():
            self.schedule.pacer(host).pause(self._clock() + seconds)
        for name, probe_url in feed.probe_urls.items():
            self._origins.get(name).health.probe_url = probe_url
        self._robots.second_tries |= feed.second_tries
        self._admission.wants_media |= feed.wants_media
        if feed.recalls < self._recalls:  # Dask has run a later feed first
            self._outbox.return_jobs(feed.jobs)
            return
        if feed.recalls > self._recalls:
            self._recall(feed)
        self.share = feed.share or math.inf
        self._robots.can_move = feed.can_move
        for job in feed.jobs:
            self._admission.admit(job, self._origins.get(urls.origin_of(job.url)))

    def next_transfer(self) -> Transfer | None:
        """Return a transfer that the caller must start at once, or None if none may start now."""
        while transfer := self.schedule.pop(self._clock()):
            self._wire.prepare_request(transfer)
            # Behind a proxy the transport sees no address, so only the name can be judged.
            is_judged_by_name = transfer.proxy and transfer.guarded
            if not (is_judged_by_name and addresses.is_plainly_private(urls.host_of(transfer.url))):
                return transfer
            transfer.refused = True
            self.ended(transfer)
        return None

    def ended(self, transfer: Transfer) -> None:
        """Act on a transfer that the transport has completed, and free its host's slot."""
        self._wire.process_response(transfer)
        if transfer.changed_cookies:
            self._report_cookies(transfer.url)
        if transfer.status is not None:
            self._outbox.report.answered = True
        if transfer.job:
            self._retries.page_ended(transfer, transfer.job)
        elif self._retries.is_probe(transfer):
            self._retries.probe_ended(transfer)
        else:
            origin = self._robots.ended(transfer)
            if not origin.is_asking_robots:
                self._admission.admit_parked(origin)
        self.schedule.finish(transfer)

    def _forget(self, feed: Feed) -> None:
        """Drop what is known of idle sites, unless a later feed for them has come first."""
        for host in {urls.host_of(job.url) for job in feed.jobs}:
            site = urls.site_of(host)
            self._last_feeds[site] = max(feed.number, self._last_feeds.get(site, 0))
        idle = {site for site in feed.idle_sites if self._last_feeds.get(site, 0) < feed.number}
        for host in feed.idle_hosts:
            if urls.site_of(host) in idle and self.schedule.forget(host):
                self._origins.forget(host)
        for site in idle:
            self._wire.jars.forget(site)
            self._last_feeds.pop(site, None)

    def _report_cookies(self, url: str) -> None:
        site = urls.site_of(urls.host_of(url))
        self._outbox.report.cookies[site] = self._wire.jars.of_site(site)

    def _recall(self, feed: Feed) -> None:
        """Take up the feed's orders, and return every job that has not started."""
        self._rules.orders = feed.orders or self._rules.orders
        self._rules.login_urls |= feed.login_urls
        self._secrets.renew(feed.login_headers)
        self._recalls = self._outbox.report.recalls = feed.recalls
        for url in feed.added_urls:
            if (verdict := self._origins.robots_verdict(url)) is not None:
                self._outbox.report.allowed[url] = verdict
        withdrawn = self.schedule.reset()
        self._outbox.return_transfers(withdrawn)
        for transfer in withdrawn:
            if self._retries.is_probe(transfer):
                self._retries.cancel_probe(transfer)
            elif not transfer.job:
                self._robots.cancel(transfer)
        self._origins.recall()
