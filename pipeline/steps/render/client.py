"""An HTTP client for the requests that the render loop makes itself, in place of Chromium.

It uses the crawl's own transport, so the proxy, the address guard and --ca-file apply.
"""

from __future__ import annotations

import asyncio
import queue
import threading
from concurrent.futures import Future

from pipeline.core import urls
from pipeline.core.messages import Headers
from pipeline.core.rules import Rules
from pipeline.core.tasks import Task
from pipeline.steps import addresses
from pipeline.steps.fetch import decoding
from pipeline.steps.fetch.transport import Transfer


class HttpClient:
    """Runs transfers in a thread of its own, which starts with the first request."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._thread: _TransportThread | None = None

    async def request(
        self, url: str, headers: Headers, max_bytes: int, method: str = "GET", body: bytes = b""
    ) -> Transfer:
        """Make one request, follow no redirect, and return the transfer with its body decoded."""
        settings, host = self._rules.settings, urls.host_of(url)
        transfer = Transfer(url, None, max_bytes, timeout=settings.timeout)
        transfer.proxy = self._rules.proxy_for(url)
        transfer.guarded = not self._rules.may_be_private(host)
        if transfer.guarded and addresses.is_plainly_private(host):  # a proxy would not refuse it
            transfer.refused = True
            return transfer
        transfer.request_headers = headers | {"Accept-Encoding": decoding.ACCEPTED}
        if method != "GET":
            transfer.task = Task(url)
            transfer.method = method
            transfer.payload = body
        if self._thread is None or not self._thread.is_alive():
            self._thread = _TransportThread(self._rules)
        await asyncio.wrap_future(self._thread.submit(transfer))
        return await asyncio.to_thread(_decoded, transfer)

    def close(self) -> None:
        if self._thread:
            self._thread.stop()


class _TransportThread(threading.Thread):
    """Drives a curl transport, whose polling would block the event loop."""

    def __init__(self, rules: Rules) -> None:
        from pipeline.steps.fetch.curl import CurlTransport

        super().__init__(name="wavecrawl-render-client", daemon=True)
        self._transport = CurlTransport(rules.settings)
        self._submitted: queue.SimpleQueue[tuple[Transfer, Future[Transfer]]] = queue.SimpleQueue()
        self._stopping = False
        self.start()

    def submit(self, transfer: Transfer) -> Future[Transfer]:
        future: Future[Transfer] = Future()
        future.set_running_or_notify_cancel()  # so that it cannot be cancelled under the thread
        self._submitted.put((transfer, future))
        self._transport.wake()
        return future

    def stop(self) -> None:
        self._stopping = True
        self._transport.wake()

    def run(self) -> None:
        running: dict[Transfer, Future[Transfer]] = {}
        try:
            while not self._stopping:
                while len(running) < self._transport.capacity and not self._submitted.empty():
                    transfer, future = self._submitted.get()
                    running[transfer] = future
                    self._transport.start(transfer)
                for transfer in self._transport.poll(60):
                    running.pop(transfer).set_result(transfer)
        finally:
            self._transport.close()
            for transfer, future in running.items():
                transfer.fail("the HTTP client has stopped", transient=True)
                future.set_result(transfer)


def _decoded(transfer: Transfer) -> Transfer:
    encodings = transfer.headers.get("content-encoding")
    if encodings and transfer.body and not transfer.error:
        try:
            transfer.body = decoding.decode(transfer.body, encodings, transfer.max_bytes)
        except ValueError as error:
            transfer.fail(str(error), transient=False)
        transfer.too_large |= len(transfer.body) > transfer.max_bytes
    return transfer
