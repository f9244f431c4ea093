"""The rules of fetching: robots.txt, pauses, retries and outages. It does no I/O itself."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from pipeline.core import limits, urls
from pipeline.core.backoff import backoff
from pipeline.core.messages import Feed, FetchReport, Job, Outage, Response
from pipeline.core.rules import Rules
from pipeline.core.secrets import Secrets
from pipeline.core.tasks import (
    BUILT_IN,
    CHECK,
    DEFAULT_HANDLER,
    SITEMAP,
    SITEMAP_LIST,
    Task,
    decode,
    handler_of,
    is_repeatable,
)
from pipeline.steps import addresses
from pipeline.steps.fetch.downloads import Download, Spool
from pipeline.steps.fetch.health import TRANSIENT_STATUSES, Health, is_transient
from pipeline.steps.fetch.pacing import retry_after
from pipeline.steps.fetch.quotas import Quota
from pipeline.steps.fetch.robots import Robots
from pipeline.steps.fetch.schedule import Schedule
from pipeline.steps.fetch.transport import Transfer
from pipeline.steps.fetch.wire import Wire

#: A 500 or a 408 says less about the host than about one request. None is no response at all.
_HOST_FAULTS = {None, *TRANSIENT_STATUSES} - {408, 500}
#: After confirming an outage, a worker waits this long for the driver to set the real pause.
_OUTAGE_PAUSE = 1.0
_MAX_BYTES = {SITEMAP: limits.SITEMAP_BYTES, CHECK: limits.CHECKED_BYTES}
_PROBE = Task(headers={"Cache-Control": "no-cache"})  # so that a cache does not answer for the host
_OLDEST = 20  # transfers in flight that a report names


@dataclass(slots=True)
class _Origin:
    name: str
    obeys_robots: bool
    health: Health = field(default_factory=Health)
    robots: Robots | None = None
    expires: float = -math.inf
    parked: list[Job] = field(default_factory=list)  # waiting for robots.txt
    asking: bool = False
    attempt: int = 0  # at robots.txt, as is `hops`
    hops: int = 0
    failures: int = 0
    refused: bool = False
    closed: bool = False


class Fetcher:
    """Feeds and ended transfers go in; transfers to start, a report and responses come out."""

    def __init__(self, rules: Rules, secrets: Secrets, clock: Callable[[], float]) -> None:
        self.schedule = Schedule(rules)
        self.spool = Spool()
        self.report = FetchReport()
        self.responses: list[Response] = []
        self.share = math.inf  # of --concurrency
        self._rules, self._settings, self._clock = rules, rules.settings, clock
        self._wire = Wire(rules, secrets)
        self._origins: dict[str, _Origin] = {}
        self._robots_for: dict[Transfer, _Origin] = {}
        self._probes: dict[Transfer, _Origin] = {}
        self._can_move, self._second_tries = False, set[str]()
        self._wants_media = False
        self._quotas = {host: Quota(r.cooldown) for host, r in rules.hosts.items() if r.cooldown}
        self._numbers = itertools.count(1)
        self._recalls = 0

    def take(self) -> tuple[FetchReport, list[Response]]:
        self.report.number, self.report.pieces = next(self._numbers), self.spool.drain()
        self.report.in_flight, now = len(self.schedule.active), time.time()
        oldest = itertools.islice(self.schedule.active, _OLDEST)
        self.report.oldest = [(transfer.url, now - transfer.started_at) for transfer in oldest]
        taken = self.report, self.responses
        self.report, self.responses = FetchReport(), []
        return taken

    def feed(self, feed: Feed) -> None:
        for site, cookies in feed.cookies.items():
            self._wire.jars.restore(site, cookies)
        for host, seconds in feed.pauses.items():
            self.schedule.pacer(host).pause(self._clock() + seconds)
        for name, witness in feed.witnesses.items():
            self._origin(name).health.witness = witness
        self._second_tries |= feed.second_tries
        self._wants_media |= feed.wants_media
        if feed.recalls < self._recalls:  # a later feed has overtaken it
            return self.report.returned.extend(job.id for job in feed.jobs)
        if feed.recalls > self._recalls:
            self._rules.orders = feed.orders or self._rules.orders
            self._recalls = self.report.recalls = feed.recalls
            self._recall()
        self.share, self._can_move = feed.share or math.inf, feed.can_move
        for job in feed.jobs:
            self._admit(job, self._origin(urls.origin_of(job.url)))

    def next_transfer(self) -> Transfer | None:
        while transfer := self.schedule.pop(self._clock()):
            self._wire.prepare_request(transfer)
            proxied = self._settings.proxy and transfer.guarded
            if not (proxied and addresses.is_plainly_private(urls.host_of(transfer.url))):
                break
            transfer.refused = True
            self.ended(transfer)
        return transfer

    def ended(self, transfer: Transfer) -> None:
        changed_cookies = self._wire.process_response(transfer)
        if changed_cookies:
            site = urls.site_of(urls.host_of(transfer.url))
            self.report.cookies[site] = self._wire.jars.of_site(site)
        self.report.answered |= transfer.status is not None
        if transfer.job:
            self._page_ended(transfer, transfer.job, changed_cookies)
        elif transfer in self._probes:
            self._probe_ended(transfer, self._probes.pop(transfer))
        else:
            self._robots_ended(transfer, self._robots_for.pop(transfer))
        self.schedule.finish(transfer)

    def _origin(self, name: str) -> _Origin:
        if name not in self._origins:
            self._origins[name] = _Origin(name, self._rules.obeys_robots(urls.host_of(name)))
        return self._origins[name]

    def _recall(self) -> None:
        self._hand_back(withdrawn := self.schedule.reset())
        for transfer in withdrawn:
            if transfer in self._probes:
                self._hand_back_doubted(self._probes.pop(transfer))
            elif not transfer.job:
                self._robots_for.pop(transfer).asking = False
        for name, origin in self._origins.items():
            self.report.returned += [job.id for job in origin.parked]
            origin.parked = []
            if origin.closed or origin.refused:  # the user may have asked for it since
                health = Health(origin.health.witness)
                self._origins[name] = _Origin(name, origin.obeys_robots, health)

    def _admit(self, job: Job, origin: _Origin) -> None:
        handler = handler_of(job.encoded_task)
        needs_robots = origin.obeys_robots or handler == SITEMAP_LIST
        if origin.closed:
            self.report.returned.append(job.id)
        elif origin.refused:
            self.report.refused.append((job.id, addresses.REFUSAL))
        elif needs_robots and origin.expires < self._clock():
            origin.parked.append(job)
            if not origin.asking:
                origin.hops = 0
                self._ask_robots(origin, f"{origin.name}/robots.txt")
        elif origin.robots and handler == SITEMAP_LIST:
            listed = origin.robots.sitemaps() or [f"{origin.name}/sitemap.xml"]
            self._deliver(Response(job, 200, body="\n".join(listed).encode()))
        elif origin.robots and origin.obeys_robots and not origin.robots.allows(job.url):
            self.report.refused.append((job.id, "robots.txt disallows it"))
        else:
            most = _MAX_BYTES.get(str(handler), self._settings.max_bytes)
            task = decode(job.encoded_task) if " " in job.encoded_task else None
            download = Download(job, self.spool) if task and task.save_as else None
            transfer = Transfer(job.url, job, most, task, download)
            transfer.skips_media = handler == DEFAULT_HANDLER and self._may_skip_media(job, task)
            self.schedule.add(transfer)

    def _may_skip_media(self, job: Job, task: Task | None) -> bool:
        """Say whether a page is only behind a link, so that the headers of a video would do."""
        may_be_sitemap = job.is_start and (".gz" in job.url or "sitemap" in job.url.lower())
        return not (self._wants_media or may_be_sitemap) and (task is None or is_repeatable(task))

    def _release(self, origin: _Origin) -> None:
        parked, origin.parked = origin.parked, []
        for job in parked:
            self._admit(job, origin)

    def _ask_robots(self, origin: _Origin, url: str) -> None:
        if origin.parked:  # or they have been recalled
            origin.asking = True
            transfer = Transfer(url, None, limits.ROBOTS_BYTES)
            self._robots_for[transfer] = origin
            self.schedule.add(transfer, first=True)

    def _robots_ended(self, transfer: Transfer, origin: _Origin) -> None:
        """RFC 9309: a missing file allows all, and one that cannot be reached allows nothing."""
        status, location = transfer.status or 0, transfer.headers.get("location")
        origin.asking = False
        target = urls.from_header(transfer.url, location) if location else None
        if transfer.refused and not origin.hops:
            origin.refused = True
        elif transfer.refused:
            self._give_up(origin, f"robots.txt leads to {transfer.url}, and {addresses.REFUSAL}")
        elif status in urls.REDIRECTS and target and origin.hops < limits.ROBOTS_REDIRECTS:
            origin.hops += 1
            return self._ask_robots(origin, target)
        elif status >= 500 or status == 429 or (transfer.error and status < 300):
            if not origin.obeys_robots:  # only its list of sitemaps was wanted
                self._adopt(origin, transfer.url, b"")
            elif self._robots_failed(transfer, origin):
                return self._ask_robots(origin, transfer.url)
        else:
            self._adopt(origin, transfer.url, transfer.body if status < 300 else b"")
            is_for_pages = any(handler_of(job.encoded_task) != CHECK for job in origin.parked)
            if is_for_pages and not origin.health.witness:  # an outside site is not waited for
                origin.health.witness = f"{origin.name}/robots.txt"
        self._release(origin)

    def _robots_failed(self, transfer: Transfer, origin: _Origin) -> bool:
        """Deal with a robots.txt that cannot be had. Returns whether to ask for it again now."""
        self._obey_retry_after(transfer, origin, origin.attempt)
        reason = f"robots.txt: {_reason(transfer)}"
        may_pass = (transfer.transient or not transfer.error) and not origin.closed
        is_second_try = urls.host_of(origin.name) in self._second_tries
        if may_pass and origin.health.witness:
            self._report_outage(origin, reason)
        elif may_pass and origin.attempt < self._settings.retries and not is_second_try:
            self._pause(urls.host_of(transfer.url), backoff(origin.attempt))
            origin.attempt += 1
            return True
        elif may_pass and transfer.status is None and self._can_move and not is_second_try:
            self._report_outage(origin, reason)
        else:
            pages = [job for job in origin.parked if handler_of(job.encoded_task) not in BUILT_IN]
            if pages and transfer.status is None:  # a dead host shows in `pages`, once
                origin.parked.remove(pages[0])
                self._deliver(Response(pages[0], error=reason, started_at=transfer.started_at))
            self._give_up(origin, reason)
        return False

    def _adopt(self, origin: _Origin, url: str, body: bytes) -> None:
        origin.robots = robots = Robots(url, body, self._settings.user_agent)
        origin.expires, origin.attempt = self._clock() + limits.ROBOTS_LIFETIME, 0
        if not origin.obeys_robots:
            return
        if robots.cut_short:
            self.report.notices.append(f"{url}: only its first {limits.ROBOTS_BYTES:,} bytes count")
        if robots.crawl_delay > limits.CRAWL_DELAY:
            asked = f"robots.txt asks for a Crawl-delay of {robots.crawl_delay:g} s"
            self._give_up(origin, f"{asked}; the limit is {limits.CRAWL_DELAY:g} s")
        elif (
            robots.crawl_delay > self.schedule.pacer(host := urls.host_of(origin.name)).crawl_delay
        ):
            self.schedule.pacer(host).crawl_delay = self.report.gaps[host] = robots.crawl_delay

    def _page_ended(self, transfer: Transfer, job: Job, changed_cookies: bool) -> None:
        origin, status = self._origins[urls.origin_of(job.url)], transfer.status
        if transfer.refused:
            return self.report.refused.append((job.id, addresses.REFUSAL))
        if transfer.too_large:
            limit = (
                "the sitemap limit" if handler_of(job.encoded_task) == SITEMAP else "--max-bytes"
            )
            transfer.fail(f"larger than {transfer.max_bytes:,} bytes ({limit})", transient=False)
        if (download := transfer.download) and (fault := download.check()):
            transfer.fail(fault, transient=True)
        if self._quotas and (quota := self._quotas.get(host := urls.host_of(job.url))):
            is_paused = self.schedule.pacer(host).paused_until > self._clock()
            seconds, is_again = quota.judge(transfer, job, is_paused=is_paused)
            self._wait(host, origin, seconds, "its rate limit")
            if is_again:
                return self.report.returned.append(job.id)
        health = origin.health
        if is_transient(transfer):
            self._obey_retry_after(transfer, origin, job.attempt)
            has_gained = download and status == 206 and download.size > job.offset + 1
            if origin.closed or has_gained or transfer.started_at < health.down_at:
                return self.report.returned.append(job.id)  # which uses no attempt
            taken = self._rules.statuses.get(str(handler_of(job.encoded_task)), ())
            if transfer.error or status not in taken:
                return self._page_failed(transfer, job, origin, changed_cookies)
        elif handler_of(job.encoded_task) != CHECK:
            health.answered(transfer)
        if status is None:
            self._count_failure(transfer, job, origin)
        else:
            origin.failures = 0
        self._complete(transfer, job, changed_cookies)

    def _page_failed(
        self, transfer: Transfer, job: Job, origin: _Origin, changed_cookies: bool
    ) -> None:
        """Blame a transient failure on the page, or first ask whether the whole host is down."""
        health, is_last = origin.health, not self._has_attempts_left(transfer, job)
        if handler_of(job.encoded_task) == CHECK or not health.needs_probe(is_last_attempt=is_last):
            return self._use_attempt(transfer, job, origin, changed_cookies)
        if not health.doubted:
            probe = Transfer(str(health.witness), None, limits.CHECKED_BYTES, _PROBE)
            self._probes[probe] = origin
            self.schedule.add(probe, first=True)
        transfer.body = transfer.body if is_last else b""
        health.doubted.append((transfer, changed_cookies))

    def _probe_ended(self, probe: Transfer, origin: _Origin) -> None:
        if not origin.health.doubted:  # an outage has been confirmed in another way
            return
        if is_transient(probe):
            self._obey_retry_after(probe, origin, 0)
            return self._report_outage(origin, _reason(probe))
        for transfer, changed_cookies in origin.health.probed(is_up=True):
            assert transfer.job
            self._use_attempt(transfer, transfer.job, origin, changed_cookies)

    def _report_outage(self, origin: _Origin, reason: str) -> None:
        """Hand back the origin's jobs: last those that failed, in case they are bad after all."""
        self._withdraw(origin)
        self.report.returned += [job.id for job in origin.parked]
        origin.parked, origin.attempt = [], 0
        self._hand_back_doubted(origin)
        origin.health.down_at = time.time()
        if not origin.closed:
            self.report.outages[origin.name] = Outage(reason, origin.health.witness)
            self._pause(urls.host_of(origin.name), _OUTAGE_PAUSE)

    def _has_attempts_left(self, transfer: Transfer, job: Job) -> bool:
        own = transfer.task.retries if transfer.task else None
        return job.attempt < (self._settings.retries if own is None else own)

    def _use_attempt(
        self, transfer: Transfer, job: Job, origin: _Origin, changed_cookies: bool
    ) -> None:
        if self._has_attempts_left(transfer, job):
            return self.report.retry.append((job.id, _reason(transfer)))
        self._complete(transfer, job, changed_cookies)
        if transfer.status in _HOST_FAULTS:
            self._count_failure(transfer, job, origin)
        else:
            origin.failures = 0

    def _count_failure(self, transfer: Transfer, job: Job, origin: _Origin) -> None:
        if job.has_row:  # or a rerun would stop at the same pages again
            return
        origin.failures += 1
        is_up = origin.health.has_served_a_page and is_transient(transfer)
        if origin.failures >= (limits.FAILURES_WHILE_UP if is_up else limits.FAILURES_IN_A_ROW):
            last = _reason(transfer)
            self._give_up(origin, f"{origin.failures} pages in a row failed, the last with {last}")

    def _complete(self, transfer: Transfer, job: Job, changed_cookies: bool) -> None:
        """Make the response to a job that is not tried again."""
        response = Response(
            job, transfer.status, transfer.headers, b"" if transfer.error else transfer.body,
            transfer.error, transfer.started_at, transfer.seconds, changed_cookies,
        )  # fmt: skip
        response.is_body_skipped = transfer.is_body_skipped
        if transfer.download and transfer.download.is_wanted and not response.error:
            response.size = transfer.download.size
        if response.size is not None or (
            response.status == 304 and job.conditions and not response.error
        ):
            self.report.deferred.append(response)
        else:
            self._deliver(response)

    def _obey_retry_after(self, transfer: Transfer, origin: _Origin, attempt: int) -> None:
        headers = transfer.headers
        seconds = retry_after(headers.get("retry-after", ""), headers.get("date"), time.time())
        if seconds is None and transfer.status == 429:
            seconds = backoff(attempt)
        self._wait(urls.host_of(transfer.url), origin, seconds or 0, "Retry-After")

    def _wait(self, host: str, origin: _Origin, seconds: float, source: str) -> None:
        if seconds > limits.RETRY_AFTER:
            asked = f"it asks to wait {seconds:g} s ({source})"
            self._give_up(origin, f"{asked}; the limit is {limits.RETRY_AFTER:g} s")
        elif seconds:
            self._pause(host, seconds)

    def _pause(self, host: str, seconds: float) -> None:
        self.schedule.pacer(host).pause(self._clock() + seconds)
        self.report.pauses[host] = max(seconds, self.report.pauses.get(host, 0))

    def _give_up(self, origin: _Origin, reason: str) -> None:
        if not origin.closed:
            origin.closed = True
            self.report.given_up[origin.name] = reason
            self._withdraw(origin)

    def _withdraw(self, origin: _Origin) -> None:
        """Hand back the origin's jobs that have not started."""

        def is_its_page(transfer: Transfer) -> bool:
            return bool(transfer.job) and urls.origin_of(transfer.url) == origin.name

        self._hand_back(self.schedule.withdraw(is_its_page, urls.host_of(origin.name)))

    def _hand_back_doubted(self, origin: _Origin) -> None:
        self._hand_back([transfer for transfer, _ in origin.health.probed(is_up=False)])

    def _hand_back(self, transfers: list[Transfer]) -> None:
        self.report.returned += [transfer.job.id for transfer in transfers if transfer.job]

    def _deliver(self, response: Response) -> None:
        self.responses.append(response)
        self.report.fetched.append(response.job.id)
        self.report.size += len(response.body)


def _reason(transfer: Transfer) -> str:
    return transfer.error or f"status {transfer.status}"
