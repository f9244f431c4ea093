"""Do what every transfer needs on either transport: set its headers, and decode its response."""

from __future__ import annotations

import time

from pipeline.core import tasks, urls
from pipeline.core.messages import Headers
from pipeline.core.rules import Rules
from pipeline.core.secrets import Secrets
from pipeline.steps.fetch import decoding, proxying
from pipeline.steps.fetch.cookies import Jars
from pipeline.steps.fetch.transport import Transfer

_ACCEPT = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"


class Wire:
    """Prepares requests and processes responses. It alone adds secrets and cookies to a request."""

    def __init__(self, rules: Rules, secrets: Secrets) -> None:
        self.jars = Jars()
        self._rules = rules
        self._secrets = secrets
        self._headers = {
            "User-Agent": rules.settings.user_agent.encode().decode("latin-1"),
            "Accept": _ACCEPT,
            "Accept-Encoding": decoding.ACCEPTED,
        }

    def prepare_request(self, transfer: Transfer) -> None:
        """Ready a transfer that starts now, with the cookies of this moment."""
        headers = self._headers  # shared by all plain transfers, so it is never changed in place
        transfer.timeout = self._rules.settings.timeout
        if transfer.task:
            headers = headers | _apply_task(transfer.task, transfer)
        if transfer.job and transfer.job.conditions:
            headers = headers | transfer.job.conditions
        if self._secrets.headers:
            headers = headers | (self._secrets.headers_for(transfer.url) or {})
        if cookie := self.jars.header(transfer.url):
            headers = headers | {"Cookie": cookie}
        transfer.request_headers = headers
        transfer.guarded = not self._rules.may_be_private(urls.host_of(transfer.url))
        transfer.proxy = self._rules.proxy_for(transfer.url)
        transfer.started_at = time.time()

    def process_response(self, transfer: Transfer) -> None:
        """Decode the body of a transfer that has ended, and keep the cookies that it sets."""
        transfer.seconds = transfer.seconds or time.time() - transfer.started_at
        if transfer.proxy and not transfer.refused:
            proxying.judge(transfer, self._rules.proxies)
        encodings = transfer.headers.get("content-encoding")
        if encodings and not (transfer.error or transfer.download):
            try:
                transfer.body = decoding.decode(transfer.body, encodings, transfer.max_bytes)
            except ValueError as error:
                if not transfer.too_large:
                    transfer.fail(str(error), transient=False)
            if len(transfer.body) > transfer.max_bytes and not transfer.error:
                transfer.exceed_limit()
        if transfer.set_cookies:
            transfer.changed_cookies = self.jars.take(transfer.url, transfer.set_cookies)


def _apply_task(task: tasks.Task, transfer: Transfer) -> Headers:
    """Give a transfer its task's timeout, method and body, and return the task's headers."""
    headers = {"Accept": "*/*", "Accept-Encoding": "identity"} if task.save_as else {}
    transfer.timeout = task.timeout or transfer.timeout
    transfer.method = task.method or "GET"
    if body := tasks.body_of(task):
        headers["Content-Type"], transfer.payload = body
    if task.referer:
        headers["Referer"] = task.referer
    return headers | dict(task.headers or {})
