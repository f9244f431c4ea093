"""The requests of a page that may still change its DOM or its picture.

They are learnt from interception, since DevTools' Network domain keeps Chromium from reusing
parsed scripts and styles, and makes a render a third dearer. watch.js counts the API calls.
"""

from __future__ import annotations

import asyncio

from pipeline import urls
from pipeline.steps.render.devtools import Message

AWAITED = ("Script", "Stylesheet", "Image", "Font")


class Traffic:
    def __init__(self) -> None:
        #: Interception sees a reply begin, and only the page can tell when a script is whole.
        self.scripts: list[str] = []
        self.unanswered: set[str] = set()
        self._progress = asyncio.Event()

    def clear(self) -> None:
        self.scripts.clear()
        self.unanswered.clear()

    def asked(self, event: Message) -> None:
        self.unanswered.add(event["requestId"])
        if earlier := event.get("redirectedRequestId"):
            self.unanswered.discard(earlier)
        elif event["resourceType"] == "Script":
            self.scripts.append(event["request"]["url"])

    def answered(self, event: Message) -> None:
        if event.get("responseStatusCode") not in urls.REDIRECTS:
            self.unanswered.discard(event["requestId"])
            self._progress.set()

    async def rest(self) -> None:
        while self.unanswered:
            self._progress.clear()
            await self._progress.wait()
