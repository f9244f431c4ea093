"""Track the requests of a page that may still change its DOM or picture, and those that failed.

They are learnt from interception, since DevTools' Network domain keeps Chromium from reusing
parsed scripts and styles, and makes a render a third dearer. watch.js counts the API calls.
"""

from __future__ import annotations

import asyncio
import time

from pipeline.core import urls
from pipeline.core.messages import DID_NOT_LOAD
from pipeline.steps.render.devtools import Message
from pipeline.steps.render.readonly import headers_of

#: The types of request that a render waits for.
AWAITED = ("Script", "Stylesheet", "Image", "Font")


class Traffic:
    """Follows the requests of one page's main frame.

    An *own script* is one from the page's own site. Only those can fail a render, since a page
    mostly works without a third party's.
    """

    def __init__(self, page_url: str) -> None:
        #: The URLs of new scripts. Interception only sees a response begin, so watch.js is given
        #: these to wait for their ends.
        self.scripts: list[str] = []
        self.unanswered: dict[str, float] = {}  # when each was sent, by request id
        self._site = urls.site_of(urls.host_of(page_url))
        self._own_scripts: dict[str, str] = {}  # the URL that the page named, by request id
        self._failures: dict[str, str] = {}  # the reason, by the URL of an own script
        self._begun: set[str] = set()  # the own scripts whose responses began well
        self._all_scripts: set[str] = set()  # of any site
        self._page_url = page_url
        self._worker_urls: set[str] = set()
        self._progress = asyncio.Event()

    def may_be_worker(self, url: str) -> None:
        """Note a request of the type "Other", as which Chromium asks for a web worker's script."""
        # A favicon has that type too, and may have a URL that the page itself gives as Referer.
        if url != self._page_url and not url.endswith("/"):
            self._worker_urls.add(url)

    def asked(self, event: Message, url: str) -> None:
        """Note a request for `url` that is about to go out."""
        request_id = event["requestId"]
        redirected_id = event.get("redirectedRequestId")
        self.unanswered[request_id] = time.monotonic()
        if redirected_id:
            if redirected_id in self._own_scripts:
                self._own_scripts[request_id] = self._own_scripts[redirected_id]
            self.dropped(redirected_id)
        elif event["resourceType"] == "Script":
            if not self._is_from_worker(event):
                self.scripts.append(event["request"]["url"])
            self._all_scripts.add(url)
            if urls.site_of(urls.host_of(url)) == self._site:
                self._own_scripts[request_id] = url

    def _is_from_worker(self, event: Message) -> bool:
        """Say whether a web worker imports this script, which the page would never see arrive.

        Only the Referer tells. Where that is cut short, the page waits until its time is up.
        """
        referer = headers_of(event["request"]).get("Referer")
        return referer in self._worker_urls and referer not in self._all_scripts

    def is_own_script(self, request_id: str) -> bool:
        return request_id in self._own_scripts

    def answered(self, request_id: str, status: int, content_type: str) -> None:
        """Note the start of a response. A redirect stays open until its next request is seen."""
        if status >= 500 or status == 429:
            self.failed(request_id, f"status {status}")
        elif status not in urls.REDIRECTS:
            if url := self._own_scripts.get(request_id):
                self._failures.pop(url, None)  # the page has tried again
                if status == 200 and "script" in content_type.lower():
                    self._begun.add(url)
            self.dropped(request_id)

    def broke(self, url: str, *, is_module: bool) -> None:
        """Note a script that the page could not run. If its response began well, it was cut short.

        A module also fails with any of its imports, so all the page's scripts must have begun well.
        """
        if url in self._begun and not (is_module and self._all_scripts - self._begun):
            self._failures[url] = "the reply broke off"

    def failed(self, request_id: str, reason: str) -> None:
        """Stop waiting for a request, and count it as a failure if it was for an own script."""
        if request_id in self._own_scripts:
            self._failures[self._own_scripts[request_id]] = reason
        self.dropped(request_id)

    def dropped(self, request_id: str) -> None:
        """Stop waiting for a request, without counting it as a failure."""
        self._own_scripts.pop(request_id, None)
        self.unanswered.pop(request_id, None)
        self._progress.set()

    def time_out(self, seconds: float) -> None:
        """Count the requests that have been open for longer than `seconds` as failed."""
        for request_id, since in list(self.unanswered.items()):
            if time.monotonic() - since > seconds:
                self.failed(request_id, "no reply in time")

    def script_error(self) -> str | None:
        """Return the error for a script of the page's own site that did not load, if any."""
        if not self._failures:
            return None
        url, reason = next(iter(self._failures.items()))
        return f"the script {url} {DID_NOT_LOAD}: {reason}"

    async def wait_for_responses(self) -> None:
        while self.unanswered:
            self._progress.clear()
            await self._progress.wait()
