"""Track which page each frame belongs to, and which origins have had a say in it.

A request gets the user's secrets only if no third party may be behind it, and this is how
interception knows.
"""

from __future__ import annotations

import asyncio
import contextlib
from dataclasses import dataclass, field

from pipeline.core.messages import Document
from pipeline.steps.render.request_log import RequestLog
from pipeline.steps.render.traffic import Traffic


@dataclass(eq=False)
class Page:
    """The state of one document while a tab shows it."""

    document: Document
    encoding: str
    traffic: Traffic
    proxy: str = field(default="", repr=False)  # that of its tab
    is_supplied: bool = False  # the browser has been given the document
    requests: RequestLog = field(default_factory=RequestLog)
    #: The user's own actions are running, so the page may navigate and may change the site.
    is_steered: bool = False
    has_written: bool = False  # it has then sent a request that may have done that
    is_pressed: bool = False  # the crawl has pressed one of its buttons, and awaits the outcome
    withheld_post: str | None = None  # that such a button has tried to send
    obeys_robots: bool = True  # in its own navigations, as a login does not
    refusal: str | None = None  # why its last navigation was not allowed
    is_over: bool = False  # it has been read, and may make no further request
    is_alone: bool = True  # it has started no frame and no worker
    left_for: list[str] = field(default_factory=list)  # the URLs that it tried to navigate to
    #: For each request id, the origins in its chain of redirects. Each has chosen the next.
    routes: dict[str, set[str]] = field(default_factory=dict)


@dataclass(eq=False)
class Frame:
    """A page's main frame, or a frame within it. A dedicated worker counts as its frame."""

    page: Page
    parent: Frame | None = None
    #: Every origin that it has loaded from, since a document can choose the one that follows it.
    origins: set[str] = field(default_factory=set)

    def authors(self) -> set[str]:
        """Return the origins that may be behind a request of this frame."""
        return self.origins | (self.parent.authors() if self.parent else set())


class Frames:
    """Holds the frames of all tabs of one browser, by their DevTools id."""

    def __init__(self) -> None:
        self._frames: dict[str, Frame] = {}
        self._added = asyncio.Event()

    def get(self, frame_id: str) -> Frame | None:
        return self._frames.get(frame_id)

    def add(self, frame_id: str, frame: Frame) -> None:
        self._frames[frame_id] = frame
        self._added.set()

    def add_child(self, frame_id: str, parent_id: str) -> None:
        """Note a new frame. One that only moves to another process keeps its history."""
        parent = self._frames.get(parent_id)
        if parent and frame_id not in self._frames:
            parent.page.is_alone = False
            self.add(frame_id, Frame(parent.page, parent))

    def forget(self, page: Page) -> None:
        self._frames = {key: each for key, each in self._frames.items() if each.page is not page}

    async def wait_for(self, frame_id: str, seconds: float) -> Frame | None:
        """Return a frame once it is known. Its first request can arrive before its event."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while frame_id not in self._frames:
                    self._added.clear()
                    await self._added.wait()
        return self._frames.get(frame_id)
