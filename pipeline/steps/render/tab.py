"""One tab, which shows document after document."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
from dataclasses import dataclass
from http.cookiejar import Cookie
from importlib import resources
from typing import Any

from pipeline import limits
from pipeline.model import Document, Rules
from pipeline.steps.render.browser import Browser
from pipeline.steps.render.devtools import Channel, Message, ProtocolError
from pipeline.steps.render.interception import Interceptor

WIDTH, HEIGHT = 1024, 768
_WATCH, _READ = (
    resources.files(__package__).joinpath(name).read_text() for name in ("watch.js", "read.js")
)


class PageError(Exception):
    """The page cannot be shown, and another attempt would end alike."""


@dataclass
class Visit:
    """What a page showed. It is filled in step by step, so a timeout keeps the earlier steps."""

    dom: Message | None = None  # as read.js gives it
    html: str | None = None
    left_for: tuple[str, ...] = ()
    screenshot: bytes | None = None
    error: str | None = None


class Tab:
    def __init__(self, browser: Browser, target: str, channel: Channel, rules: Rules) -> None:
        self.browser = browser
        self.crashed = asyncio.Event()
        self.visits = 0
        self.is_clean = True  # its last page came to rest
        self.has_page = False  # the current document has replaced the one before
        self._target, self._channel, self._settings = target, channel, rules.settings
        self._interceptor = Interceptor(channel, target, rules)
        self._cookies: list[Message] = []
        channel.on("Inspector.targetCrashed", lambda _: self.crashed.set())
        channel.on("Page.javascriptDialogOpening", self._dialog)

    @classmethod
    async def open(cls, browser: Browser, rules: Rules) -> Tab:
        created = await browser.channel.call(
            "Target.createTarget",
            url="about:blank",
            browserContextId=browser.context,
            newWindow=True,
        )
        channel = await browser.channel.attach(created["targetId"])
        tab = cls(browser, created["targetId"], channel, rules)
        metrics = {"width": WIDTH, "height": HEIGHT, "deviceScaleFactor": 1, "mobile": False}
        await asyncio.gather(
            channel.call("Page.enable"),
            channel.call("Emulation.setDeviceMetricsOverride", **metrics),
            channel.call("Page.addScriptToEvaluateOnNewDocument", source=_WATCH),
            tab._interceptor.enable(),
        )
        return tab

    def close(self) -> None:
        self.browser.channel.tell("Target.closeTarget", targetId=self._target)

    async def show(self, document: Document, encoding: str, visit: Visit) -> None:
        call = self._channel.call
        self.visits += 1
        self.is_clean = self.has_page = False
        if (cookies := list(map(_cookie, document.cookies))) != self._cookies:
            self._cookies = cookies
            for cookie in cookies:  # one by one, since Chromium may refuse some
                self._channel.tell("Network.setCookie", **cookie)
        self._interceptor.expect(document, encoding)
        navigation = await call("Page.navigate", url=document.url)
        if fault := navigation.get("errorText"):
            raise PageError(f"the browser refused the page: {fault}")
        self.has_page = True
        state = await self._settle(visit)
        rested, opened = state["left"] > 0, state["opened"]
        if not rested:
            await call("Page.stopLoading")
        world = await call("Page.createIsolatedWorld", frameId=self._target)
        has_shadows = state["hasShadows"] or b"shadowrootmode" in document.body.lower()
        bounds = [2 * limits.LINKS_PER_PAGE, 8 * limits.TEXT_LENGTH, has_shadows]
        reading = f"({_READ})(...{json.dumps(bounds)})"
        visit.dom = dom = json.loads(
            await self._evaluate(reading, contextId=world["executionContextId"])
        )
        visit.left_for = (*self._interceptor.left_for, *opened.split("\n")[: 100 * bool(opened)])
        if document.for_handler:
            whole = "document.documentElement.outerHTML.toWellFormed()"
            visit.html = await self._evaluate(whole, contextId=world["executionContextId"])
        area: Message = {}
        if self._settings.full_page and dom["height"] > HEIGHT:
            height = min(dom["height"], limits.SCREENSHOT_HEIGHT)
            clip = {"x": 0, "y": 0, "width": WIDTH, "height": height, "scale": 1}
            area = {"clip": clip, "captureBeyondViewport": True}
        capture = await call("Page.captureScreenshot", optimizeForSpeed=True, **area)
        visit.screenshot = base64.b64decode(capture["data"])
        self.is_clean = rested and not visit.left_for

    async def _settle(self, visit: Visit) -> Message:
        """Wait until neither scripts nor the network are busy. Gives what watch.js says then."""
        timeout, selector = self._settings.timeout, self._settings.wait_for
        bounds = [600 * timeout, 1000 * min(limits.SETTLE_SECONDS, timeout / 5), selector]
        traffic = self._interceptor.traffic
        while True:
            scripts, traffic.scripts = traffic.scripts, []
            settling = f"__wavecrawlSettle(...{json.dumps([*bounds, scripts])})"
            state: Message = await self._evaluate(settling)
            # Chromium looks up a request's cookies before it tells of it, so queue behind that.
            await self._channel.call("Network.getCookies", urls=["http://localhost/"])
            if not state["found"]:
                visit.error = f"nothing matched --wait-for {selector} in time"
            if state["left"] <= 0 or not (traffic.unanswered or traffic.scripts):
                return state
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(state["left"] / 1000):
                    await traffic.rest()

    async def _evaluate(self, expression: str, **where: Any) -> Any:
        answer = await self._channel.call(
            "Runtime.evaluate",
            expression=expression,
            awaitPromise=True,
            returnByValue=True,
            **where,
        )
        if "exceptionDetails" in answer:
            fault = answer["result"].get("description", "").partition("\n")[0][:200]
            raise PageError(f"the page cannot be read: {fault}")
        if "value" not in answer["result"]:
            raise ProtocolError("the page went away")
        return answer["result"]["value"]

    def _dialog(self, event: Message) -> None:
        self._channel.tell("Page.handleJavaScriptDialog", accept=event["type"] == "beforeunload")


def _cookie(cookie: Cookie) -> Message:
    fields: Message = {"name": cookie.name, "value": cookie.value or "", "path": cookie.path}
    fields |= {"secure": cookie.secure, "httpOnly": cookie.has_nonstandard_attr("HttpOnly")}
    if cookie.domain.startswith("."):
        return fields | {"domain": cookie.domain}
    # http.cookiejar adds ".local" to a name without a dot.
    name = cookie.domain.replace("localhost.local", "localhost")
    return fields | {"url": f"{'https' if cookie.secure else 'http'}://{name}/"}
