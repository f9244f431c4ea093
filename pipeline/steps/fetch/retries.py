"""Decide what becomes of a job whose transfer has ended.

The job gets its response, is tried again, or goes back to the driver without using an attempt.
Before a transient failure counts against a page, a *probe* may ask whether the whole origin is
down; health.py says when.
"""

from __future__ import annotations

from collections.abc import Callable

from pipeline.core import limits, urls
from pipeline.core.logins import Denial
from pipeline.core.messages import Job, Response
from pipeline.core.rules import Rules
from pipeline.core.tasks import BUILT_IN, CHECK, SITEMAP, Task, handler_of
from pipeline.steps import addresses, denials
from pipeline.steps.fetch.health import TRANSIENT_STATUSES, is_transient
from pipeline.steps.fetch.origins import Origin, Origins
from pipeline.steps.fetch.outbox import Outbox
from pipeline.steps.fetch.quotas import Quota
from pipeline.steps.fetch.schedule import Schedule
from pipeline.steps.fetch.transport import Transfer

#: The statuses that count towards giving an origin up, with None for no response at all.
#: A 500 or a 408 says less about the host than about one request.
_HOST_ERRORS = {None, *TRANSIENT_STATUSES} - {408, 500}
_PROBE = Task(headers={"Cache-Control": "no-cache"})  # so that a cache does not answer for the host


class RetryPolicy:
    """Judges the transfers of jobs. No job uses an attempt on a failure that an outage explains."""

    def __init__(
        self,
        rules: Rules,
        origins: Origins,
        schedule: Schedule,
        outbox: Outbox,
        clock: Callable[[], float],
    ) -> None:
        self._rules = rules
        self._origins = origins
        self._schedule = schedule
        self._outbox = outbox
        self._clock = clock
        self._probes: dict[Transfer, Origin] = {}
        self._quotas = {
            host: Quota(rule.cooldown) for host, rule in rules.hosts.items() if rule.cooldown
        }

    def page_ended(self, transfer: Transfer, job: Job) -> None:
        """Settle a job, or hold it until a probe has ended."""
        if transfer.refused:
            self._outbox.refuse(job, addresses.REFUSAL)
            return
        origin = self._origins.get(urls.origin_of(job.url))
        if transfer.too_large or transfer.download:
            _check_body(transfer, job)
        if transfer.needs_repeat or (self._quotas and self._wait_for_quota(transfer, job, origin)):
            self._outbox.return_jobs([job])
        elif is_transient(transfer):
            self._failed_transiently(transfer, job, origin)
        else:
            if handler_of(job.encoded_task) != CHECK:
                origin.health.note_answer(transfer)
            if transfer.status is None:
                self._count_failure(transfer, job, origin)
            else:
                origin.failures_in_a_row = 0
            self._complete(transfer, job)

    def is_probe(self, transfer: Transfer) -> bool:
        return transfer in self._probes

    def probe_ended(self, probe: Transfer) -> None:
        """Report an outage if the probe has failed too, and else blame the pages that waited."""
        origin = self._probes.pop(probe)
        if not origin.health.awaiting_probe:  # an outage has been confirmed in another way
            return
        if probe.needs_repeat:
            self._send_probe(origin)
            return
        if is_transient(probe):
            self._origins.obey_retry_after(probe, origin, attempt=0)
            if origin.health.use_spare_probe_url():
                self._send_probe(origin)
            else:
                self._origins.report_outage(origin, probe.describe_failure())
            return
        for transfer in origin.health.end_probe(is_up=True):
            assert transfer.job
            self._use_attempt(transfer, transfer.job, origin)

    def cancel_probe(self, probe: Transfer) -> None:
        """Forget a probe that has been taken out of the schedule, and return the waiting jobs."""
        origin = self._probes.pop(probe)
        self._outbox.return_transfers(origin.health.end_probe(is_up=False))

    def _wait_for_quota(self, transfer: Transfer, job: Job, origin: Origin) -> bool:
        """Pause a host whose rate limit is reached. Return whether the job is to run again."""
        host = urls.host_of(job.url)
        if host not in self._quotas:
            return False
        is_paused = self._schedule.pacer(host).paused_until > self._clock()
        seconds, runs_again = self._quotas[host].judge(transfer, job, is_paused=is_paused)
        self._origins.pause_or_give_up(host, origin, seconds, "its rate limit")
        return runs_again

    def _failed_transiently(self, transfer: Transfer, job: Job, origin: Origin) -> None:
        self._origins.obey_retry_after(transfer, origin, job.attempt)
        download = transfer.download
        has_progressed = download and transfer.status == 206 and download.size > job.offset + 1
        predates_outage = transfer.started_at < origin.health.down_at
        is_our_doing = transfer.was_paused and transfer.error and transfer.method == "GET"
        if origin.is_given_up or has_progressed or predates_outage or is_our_doing:
            self._outbox.return_jobs([job])
            return
        handler = handler_of(job.encoded_task)
        is_last_attempt = not self._has_attempts_left(transfer, job)
        if not transfer.error and transfer.status in self._rules.statuses.get(str(handler), ()):
            origin.failures_in_a_row = 0  # the job's handler has asked for this status
            self._complete(transfer, job)
        elif handler != CHECK and origin.health.note_failure(is_last_attempt=is_last_attempt):
            if not is_last_attempt:  # only the last attempt's body can become a response
                transfer.body = b""
            self._await_probe(transfer, origin)
        else:
            self._use_attempt(transfer, job, origin)

    def _await_probe(self, transfer: Transfer, origin: Origin) -> None:
        """Hold a failed transfer, and send a probe unless one is under way."""
        if not origin.health.awaiting_probe:
            self._send_probe(origin)
        origin.health.awaiting_probe.append(transfer)

    def _send_probe(self, origin: Origin) -> None:
        assert origin.health.probe_url
        probe = Transfer(origin.health.probe_url, None, limits.CHECKED_BYTES, _PROBE)
        self._probes[probe] = origin
        self._schedule.add(probe, first=True)

    def _has_attempts_left(self, transfer: Transfer, job: Job) -> bool:
        own_retries = transfer.task.retries if transfer.task else None
        return job.attempt < (self._rules.settings.retries if own_retries is None else own_retries)

    def _use_attempt(self, transfer: Transfer, job: Job, origin: Origin) -> None:
        """Count a failure against its job, which is then tried again or has failed for good."""
        if self._has_attempts_left(transfer, job):
            self._outbox.report.retry.append((job.id, transfer.describe_failure()))
            return
        self._complete(transfer, job)
        if transfer.status in _HOST_ERRORS:
            self._count_failure(transfer, job, origin)
        else:
            origin.failures_in_a_row = 0

    def _count_failure(self, transfer: Transfer, job: Job, origin: Origin) -> None:
        """Count a failed page against its origin, and give that up after too many in a row."""
        if job.has_row:  # counting it would make a rerun stop at the same pages again
            return
        origin.failures_in_a_row += 1
        is_up = origin.health.has_served_a_page and is_transient(transfer)
        max_failures = limits.FAILURES_WHILE_UP if is_up else limits.FAILURES_IN_A_ROW
        if origin.failures_in_a_row >= max_failures:
            last = transfer.describe_failure()
            reason = f"{origin.failures_in_a_row} pages in a row failed, the last with {last}"
            self._origins.give_up(origin, reason)

    def _complete(self, transfer: Transfer, job: Job) -> None:
        """Make the response to a job that is not tried again."""
        response = Response(
            job,
            status=transfer.status,
            headers=transfer.headers,
            body=b"" if transfer.error else transfer.body,
            error=transfer.error,
            started_at=transfer.started_at,
            seconds=transfer.seconds,
            changed_cookies=transfer.changed_cookies,
            is_body_skipped=transfer.is_body_skipped,
        )
        denial = self._denial(response) if self._rules.renews_login else None
        if denial:
            self._outbox.report.denied.append((response, denial))
        elif transfer.error:
            self._outbox.deliver(response)
        elif transfer.download and transfer.download.is_wanted:
            response.size = transfer.download.size
            self._outbox.report.deferred.append(response)  # the driver has the file
        elif transfer.status == 304 and job.conditions:
            self._outbox.report.deferred.append(response)  # the driver has the earlier body
        else:
            self._outbox.deliver(response)

    def _denial(self, response: Response) -> Denial | None:
        """Return the sign of a lost login in a page, unless its handler has asked for it."""
        handler = handler_of(response.job.encoded_task)
        is_asked_for = response.status in self._rules.statuses.get(str(handler), ())
        if handler in BUILT_IN or is_asked_for or not self._rules.has_session_at(response.job.url):
            return None
        return denials.of_response(response, self._rules.login_urls)


def _check_body(transfer: Transfer, job: Job) -> None:
    """Fail a transfer whose body is too large, or whose download is not whole."""
    if transfer.too_large:
        limit = "the sitemap limit" if handler_of(job.encoded_task) == SITEMAP else "--max-bytes"
        transfer.fail(f"larger than {transfer.max_bytes:,} bytes ({limit})", transient=False)
    error = transfer.download.check() if transfer.download else None
    if error:
        transfer.fail(error, transient=True)
