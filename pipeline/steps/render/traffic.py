"""The requests of a page that may still change its DOM or its picture, and those that failed.

They are learnt from interception, since DevTools' Network domain keeps Chromium from reusing
parsed scripts and styles, and makes a render a third dearer. watch.js counts the API calls.
"""

from __future__ import annotations

import asyncio
import time

from pipeline.core import urls
from pipeline.steps.render.devtools import Message
from pipeline.steps.render.readonly import headers_of

AWAITED = ("Script", "Stylesheet", "Image", "Font")


class Traffic:
    def __init__(self, page_url: str) -> None:
        #: Interception sees a response begin, and only the page can tell when a script is whole.
        self.scripts: list[str] = []
        self.unanswered: dict[str, float] = {}  # since when, by request
        self._site = urls.site_of(urls.host_of(page_url))
        self._own_scripts: dict[str, str] = {}  # by open request, the URL that the page named
        self._failures: dict[str, str] = {}  # the reason, by such a URL
        self._begun: set[str] = set()  # those URLs whose responses began as scripts should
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
        key, earlier = event["requestId"], event.get("redirectedRequestId")
        self.unanswered[key] = time.monotonic()
        if earlier:
            if earlier in self._own_scripts:
                self._own_scripts[key] = self._own_scripts[earlier]
            self.dropped(earlier)
        elif event["resourceType"] == "Script":
            if not self._is_from_worker(event):
                self.scripts.append(event["request"]["url"])
            self._all_scripts.add(url)
            if urls.site_of(urls.host_of(url)) == self._site:
                self._own_scripts[key] = url

    def _is_from_worker(self, event: Message) -> bool:
        """Say whether a web worker imports this script, which the page would never see arrive.

        Only the Referer tells. Where that is cut short, the page waits until its time is up.
        """
        referer = headers_of(event["request"]).get("Referer")
        return referer in self._worker_urls and referer not in self._all_scripts

    def is_own_script(self, key: str) -> bool:
        return key in self._own_scripts

    def answered(self, key: str, status: int, content_type: str) -> None:
        if status >= 500 or status == 429:
            self.failed(key, f"status {status}")
        elif status not in urls.REDIRECTS:
            if url := self._own_scripts.get(key):
                self._failures.pop(url, None)  # the page has tried again
                if status == 200 and "script" in content_type.lower():
                    self._begun.add(url)
            self.dropped(key)

    def broke(self, url: str, *, is_module: bool) -> None:
        """Note a script that the page could not run. If its response began well, it was cut short.

        A module also fails with any of its imports, so all the page's scripts must have begun well.
        """
        if url in self._begun and not (is_module and self._all_scripts - self._begun):
            self._failures[url] = "the reply broke off"

    def failed(self, key: str, reason: str) -> None:
        if key in self._own_scripts:
            self._failures[self._own_scripts[key]] = reason
        self.dropped(key)

    def dropped(self, key: str) -> None:
        """Stop waiting for a request, without counting it as a failure."""
        self._own_scripts.pop(key, None)
        self.unanswered.pop(key, None)
        self._progress.set()

    def time_out(self, seconds: float) -> None:
        """Count the requests that have been open for longer than `seconds` as failed."""
        for key, since in list(self.unanswered.items()):
            if time.monotonic() - since > seconds:
                self.failed(key, "no reply in time")

    def script_error(self) -> str | None:
        """Return the error for a script of the page's own site that did not load, if any."""
        for url, reason in self._failures.items():
            return f"the script {url} did not load: {reason}"
        return None

    async def rest(self) -> None:
        while self.unanswered:
            self._progress.clear()
            await self._progress.wait()
