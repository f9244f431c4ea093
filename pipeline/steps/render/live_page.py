"""A page while a tab shows it: wait for it to rest, run scripts in it, read it and picture it."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
import time
from dataclasses import dataclass, field
from typing import Any

from pipeline.core import limits
from pipeline.core.links import HAZARD_ATTRIBUTES
from pipeline.core.logins import WebStorage
from pipeline.core.messages import ApiResponse, BrowserError, Dependencies, Exchange
from pipeline.core.settings import Settings
from pipeline.steps.render import labels, scripts
from pipeline.steps.render.devtools import Channel, Message, ProtocolError
from pipeline.steps.render.frames import Page

_LOADING_SHARE = 0.6  # of --timeout; the remainder is for settling and the screenshot
#: A page that never rests is given so many seconds after each step.
_RESTLESS_SECONDS = 1.0
_MAX_NAVIGATIONS = 20  # in a row, after one action


class PageError(Exception):
    """The page cannot be shown, and another attempt would end alike."""


class ScriptError(PageError):
    """A script that was run in the page has thrown an error."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"the page cannot be read: {reason}")
        self.reason = reason


@dataclass
class Visit:
    """What a page showed. It is filled in step by step, so a timeout keeps the earlier steps."""

    readings: list[Message] = field(default_factory=list)  # as read.js gives them
    html: str | None = None
    left_for: list[str] = field(default_factory=list)  # where the page tried to go, or opened
    left_at_once: list[str] = field(default_factory=list)  # where it tried to go as it loaded
    has_written: bool = False  # its actions have sent what may change the site
    screenshot: bytes | None = None
    error: str | None = None
    results: list[Any] = field(default_factory=list)  # of the actions
    responses: list[ApiResponse] = field(default_factory=list)
    has_all_responses: bool = True
    browser_errors: list[BrowserError] = field(default_factory=list)
    unauthorised_calls: list[str] = field(default_factory=list)
    resources: list[tuple[str, str]] = field(default_factory=list)  # URL and initiator
    exchanges: list[Exchange] = field(default_factory=list)
    dependencies: Dependencies | None = None
    #: The browser's cookies and the page's storage, if the crawl may need to know of a change.
    cookies: list[Message] = field(default_factory=list)
    storage: WebStorage = field(default_factory=dict)


class LivePage:
    """Talks to the main frame of a tab, and follows it if the user's actions navigate."""

    def __init__(
        self, channel: Channel, frame_id: str, page: Page, settings: Settings, visit: Visit
    ) -> None:
        self.channel = channel
        self.page = page
        self.settings = settings
        self.visit = visit
        self.timeout = page.document.timeout or settings.timeout
        self.settle_seconds = min(limits.SETTLE_SECONDS, self.timeout / 5)
        self.has_rested = False  # the last wait ended because the page was idle
        self._frame_id = frame_id
        self._world: int | None = None
        self._has_shadows = b"shadowrootmode" in page.document.body.lower()
        self._navigations = 0
        self._has_arrived = asyncio.Event()
        self._has_arrived.set()
        channel.on("Page.frameRequestedNavigation", self._on_navigation_requested)
        channel.on("Page.frameNavigated", self._on_navigated)
        channel.on("Page.frameStoppedLoading", self._on_stopped_loading)

    async def open(self) -> None:
        navigation = await self.channel.call("Page.navigate", url=self.page.document.url)
        if reason := navigation.get("errorText"):
            raise PageError(self.page.refusal or f"the browser refused the page: {reason}")

    async def settle(self, seconds: float | None = None, selector: str | None = None) -> Message:
        """Wait until neither scripts nor the network are busy. Return the report of watch.js."""
        for _ in range(_MAX_NAVIGATIONS):
            await self._has_arrived.wait()
            navigations = self._navigations
            try:
                state = await self._settle_document(seconds or self.settle_seconds, selector)
            except ProtocolError:
                if not self.page.is_steered:
                    raise
                await asyncio.sleep(0.05)  # a new document has replaced the one that was asked
                continue
            if navigations == self._navigations or not self.page.is_steered:
                self.has_rested = state["millisecondsLeft"] > 0
                self._has_shadows |= state["hasShadows"]
                return state
        raise PageError("the page keeps navigating")

    async def await_step(self, deadline: float) -> None:
        """Settle after a step. If the page was at rest before, its API calls may take longer."""
        if not self.has_rested:
            await self.settle(min(_RESTLESS_SECONDS, self.settle_seconds))
            self.has_rested = False
            return
        state = await self.settle()
        while state["hasSlowCall"] and time.monotonic() < deadline:
            state = await self.settle()

    async def evaluate(self, expression: str, **where: Any) -> Any:
        """Return the value of a JavaScript expression in the page, and await it if need be."""
        answer = await self.channel.call(
            "Runtime.evaluate",
            expression=expression,
            awaitPromise=True,
            returnByValue=True,
            **where,
        )
        result = answer["result"]
        if "exceptionDetails" in answer:
            thrown = result.get("description") or answer["exceptionDetails"]["text"]
            thrown = thrown.removeprefix("Uncaught (in promise) ")
            raise ScriptError(thrown.partition("\n")[0][:200])
        if "value" not in result:
            raise ProtocolError("the page went away")
        return result["value"]

    async def evaluate_apart(self, expression: str) -> Any:
        """Evaluate in an isolated world, whose functions the page's scripts cannot alter."""
        if self._world is None:
            world = await self.channel.call("Page.createIsolatedWorld", frameId=self._frame_id)
            self._world = world["executionContextId"]
        return await self.evaluate(expression, contextId=self._world)

    async def hide_overlays(self) -> None:
        options = {
            "selectors": self.settings.hide,
            "topic": labels.COOKIE_TOPIC,
            "answerLabel": labels.ANSWER_LABEL,
        }
        try:
            await self.evaluate_apart(scripts.call("overlays", options))
        except ScriptError as error:  # a page's elements can hide the DOM's own properties
            if "not a valid selector" in error.reason:
                raise PageError(f"--hide is unusable: {error.reason}") from None

    async def read(self) -> None:
        """Note the title and the new links. The bounds are generous, as texts are cut later."""
        options = {
            "maxLinks": 2 * limits.LINKS_PER_PAGE,
            "maxTextLength": 8 * limits.TEXT_LENGTH,
            "hasShadows": self._has_shadows,
            "hazardAttributes": HAZARD_ATTRIBUTES,
        }
        reading = await self.evaluate_apart(scripts.call("read", options))
        self.visit.readings.append(json.loads(reading))

    async def take_notes(self) -> None:
        """Fetch what observe.js has noted, which is lost when the page navigates."""
        notes, visit = await self.evaluate("__wavecrawl.takeNotes()"), self.visit
        visit.browser_errors += [BrowserError("script", *each) for each in notes["errors"]]
        visit.responses += [ApiResponse(*each) for each in notes["responses"] if _is_json(each[-1])]
        visit.has_all_responses &= not notes["isOverLimit"]
        visit.resources = notes["resources"]

    async def html(self) -> str:
        """Return the DOM without its cookie dialogs. That ends the page's use."""
        html: str = await self.evaluate_apart(
            "Document.prototype.querySelectorAll.call(document, '[data-wavecrawl-dialog]')"
            ".forEach((dialog) => dialog.remove());"
            "document.documentElement?.outerHTML.toWellFormed() ?? ''"
        )
        return html

    async def web_storage(self) -> WebStorage:
        stored: WebStorage = await self.evaluate_apart(
            "origin === 'null' ? {} : "
            "({localStorage: {...localStorage}, sessionStorage: {...sessionStorage}})"
        )
        return stored

    async def screenshot(self) -> None:
        width, height = self.settings.screen_size()
        page_height = self.visit.readings[-1]["height"] if self.visit.readings else 0
        area: Message = {}
        if self.settings.full_page and page_height > height:
            await self.evaluate_apart("scrollTo({top: 0, behavior: 'instant'}), true")
            width = max(width, min(self.visit.readings[-1]["width"], limits.VIEWPORT_SIDE))
            height = min(page_height, limits.SCREENSHOT_HEIGHT)
            clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
            area = {"clip": clip, "captureBeyondViewport": True}
        capture = await self.channel.call("Page.captureScreenshot", optimizeForSpeed=True, **area)
        self.visit.screenshot = base64.b64decode(capture["data"])

    async def _settle_document(self, seconds: float, selector: str | None) -> Message:
        options: Message = {
            "loadLimit": 1000 * _LOADING_SHARE * self.timeout,
            "settleLimit": 1000 * seconds,
            "selector": selector,
            "isAfresh": True,
        }
        while True:
            traffic = self.page.traffic
            options["scripts"], traffic.scripts = traffic.scripts, []
            state: Message = await self.evaluate(f"__wavecrawl.settle({json.dumps(options)})")
            options["isAfresh"] = False
            # Chromium looks up a request's cookies before it tells of it, so queue behind that.
            await self.channel.call("Network.getCookies", urls=["http://localhost/"])
            if state["millisecondsLeft"] <= 0 or not (traffic.unanswered or traffic.scripts):
                return state
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(state["millisecondsLeft"] / 1000):
                    await traffic.wait_for_responses()

    def _on_navigation_requested(self, event: Message) -> None:
        is_own = event["frameId"] == self._frame_id and event["disposition"] == "currentTab"
        if is_own and self.page.is_steered and event["url"].startswith("http"):
            self._navigations += 1
            self._has_arrived.clear()

    def _on_navigated(self, event: Message) -> None:
        frame = event["frame"]
        if frame["id"] == self._frame_id:
            self._world = None
            self._navigations += 1
            self._has_arrived.set()
            if frame.get("unreachableUrl"):
                self.page.refusal = f"{frame['unreachableUrl'].partition('?')[0]} did not answer"

    def _on_stopped_loading(self, event: Message) -> None:
        """A navigation that is refused, or gives a download, ends without a new document."""
        if event["frameId"] == self._frame_id:
            self._has_arrived.set()


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
