"""Show one document after another in a tab, and read each once it has settled.

Each tab has a browser context of its own, so two open pages share no storage. Between two
documents the context is emptied of all but its caches, which keep renders fast.
"""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
import re
from dataclasses import dataclass
from http.cookiejar import Cookie
from importlib import resources
from typing import Any

from pipeline.core import limits, urls
from pipeline.core.links import HAZARD_ATTRIBUTES
from pipeline.core.messages import DID_NOT_LOAD, WAIT_FOR_MISSED, Document
from pipeline.core.rules import Rules
from pipeline.steps.fetch import cookies
from pipeline.steps.render.browser import Browser
from pipeline.steps.render.devtools import Channel, Message, ProtocolError
from pipeline.steps.render.frames import Frame, Page
from pipeline.steps.render.interception import Interceptor
from pipeline.steps.render.targets import watch_frames
from pipeline.steps.render.traffic import Traffic

WIDTH = 1024
HEIGHT = 768
_STORAGE_TYPES = "cookies,local_storage,indexeddb,cache_storage,file_systems,service_workers"
_MAX_POPUPS = 100
_LOADING_SHARE = 0.6  # of --timeout; the remainder is for settling and the screenshot
#: The crawl's own jars write "HttpOnly". A cookie from a user's session has its server's spelling,
#: which http.cookiejar compares with regard to case.
_HTTP_ONLY_SPELLINGS = [
    http + only for http in ("Http", "http", "HTTP") for only in ("Only", "only", "ONLY")
]
_READ = resources.files(__package__).joinpath("read.js").read_text()


class PageError(Exception):
    """The page cannot be shown, and another attempt would end alike."""


@dataclass
class Visit:
    """What a page showed. It is filled in step by step, so a timeout keeps the earlier steps."""

    dom: Message | None = None  # as read.js gives it
    html: str | None = None  # read only if the crawl has handlers
    left_for: tuple[str, ...] = ()  # the URLs that the page tried to navigate to or open
    screenshot: bytes | None = None
    error: str | None = None


class Tab:
    """A tab in a browser context of its own. It must be cleared between two documents."""

    def __init__(
        self, browser: Browser, interceptor: Interceptor, context: str, rules: Rules
    ) -> None:
        self.browser = browser
        self.crashed = asyncio.Event()
        self.visits = 0
        self.is_responsive = True  # its last page was read to the end
        self.has_page = False  # the current document has replaced the one before
        self._interceptor = interceptor
        self._context = context
        self._settings = rules.settings
        self._rules = rules
        self._settle_seconds = min(limits.SETTLE_SECONDS, rules.settings.timeout / 5)
        self._has_settled = False  # its last page became idle in time
        self._target: str
        self._channel: Channel

    @classmethod
    async def open(cls, browser: Browser, interceptor: Interceptor, rules: Rules) -> Tab:
        # A context is off the record, so cookies never reach the profile.
        created = await browser.channel.call("Target.createBrowserContext")
        tab = cls(browser, interceptor, created["browserContextId"], rules)
        try:
            await tab._start()
        except BaseException:
            tab.close()
            raise
        return tab

    def close(self) -> None:
        self._forget_page()
        self.browser.channel.tell("Target.disposeBrowserContext", browserContextId=self._context)

    def unload(self) -> None:
        """End the last page, which would go on running in an idle tab."""
        if self._context in self._interceptor.pages:
            self._forget_page()
            self._channel.tell("Page.navigate", url="about:blank")

    async def clear(self, next_url: str) -> None:
        """Remove whatever the last page and its frames have stored, and let them store no more."""
        call = self._channel.call
        if not (self._may_stay_for(next_url) and await self._evaluate("__wavecrawlSeal()")):
            await call("Page.navigate", url="about:blank")
            await self._evaluate("true")  # answered once the blank page has replaced the other
        self._forget_page()
        # For an origin that is not a valid one, Chromium clears the data of all origins.
        await call("Storage.clearDataForOrigin", origin="*", storageTypes=_STORAGE_TYPES)
        await call("Page.resetNavigationHistory")

    async def show(self, document: Document, encoding: str, visit: Visit) -> None:
        """Render a document into `visit`. The tab must be new or cleared."""
        self.visits += 1
        self.is_responsive = False
        self.has_page = False
        page = Page(document, encoding, Traffic(document.url))
        self._interceptor.pages[self._context] = page
        main_frame = Frame(page, origins={urls.origin_of(document.url)})
        self._interceptor.frames.add(self._target, main_frame)
        for cookie in self._cookies_for(document):  # one by one, since Chromium may refuse some
            self._channel.tell("Network.setCookie", **_cookie(cookie, document.url))
        try:
            await self._show(page, visit)
        finally:
            page.is_over = True
        self.is_responsive = True

    async def _start(self) -> None:
        browser = self.browser.channel
        context = {"browserContextId": self._context}
        browser.tell("Browser.setDownloadBehavior", behavior="deny", **context)
        created = await browser.call(
            "Target.createTarget", url="about:blank", newWindow=True, **context
        )
        self._target = created["targetId"]
        self._channel = channel = await browser.attach(self._target)
        channel.on("Inspector.targetCrashed", lambda _: self.crashed.set())
        channel.on("Page.javascriptDialogOpening", self._on_dialog)
        watch_frames(channel, self._target, self._interceptor.frames)
        metrics = {"width": WIDTH, "height": HEIGHT, "deviceScaleFactor": 1, "mobile": False}
        await channel.call("Emulation.setDeviceMetricsOverride", **metrics)

    def _cookies_for(self, document: Document) -> list[Cookie]:
        """Return the cookies to set. Those for the page's own host come last, and so prevail.

        A browser does not tell ports apart, so only a seed's page gets the secret ones that are
        meant for another host or port.
        """
        origin = urls.origin_of(document.url)
        own = [each for each in document.cookies if cookies.is_sent_to(each, origin + each.path)]
        is_trusted = urls.host_of(origin) in self._rules.seed_hosts
        others = [each for each in document.cookies if each not in own]
        return [each for each in others if is_trusted or not cookies.is_given(each)] + own

    def _may_stay_for(self, next_url: str) -> bool:
        """Return whether storage.js is enough to keep the last page from touching the next."""
        page = self._interceptor.pages.get(self._context)
        if page is None or not (page.is_alone and self._has_settled) or page.left_for:
            return False
        url = page.document.url  # the same URL would be a reload, which restores its state
        return url != next_url and urls.origin_of(url) == urls.origin_of(next_url)

    def _forget_page(self) -> None:
        if page := self._interceptor.pages.pop(self._context, None):
            self._interceptor.frames.forget(page)

    async def _show(self, page: Page, visit: Visit) -> None:
        navigation = await self._channel.call("Page.navigate", url=page.document.url)
        if reason := navigation.get("errorText"):
            raise PageError(f"the browser refused the page: {reason}")
        self.has_page = True
        state = await self._settle(page.traffic, visit)
        page.traffic.time_out(self._settle_seconds / 2)  # a younger request has not had its chance
        for line in state["brokenScripts"].splitlines():
            kind, _, url = line.partition(" ")
            page.traffic.broke(url.partition("#")[0], is_module=kind == "module")
        visit.error = page.traffic.script_error() or _call_error(state) or visit.error
        self._has_settled = state["millisecondsLeft"] > 0
        if not self._has_settled:
            await self._channel.call("Page.stopLoading")
        # The page's scripts cannot alter the functions of an isolated world.
        world = await self._channel.call("Page.createIsolatedWorld", frameId=self._target)
        world_id = world["executionContextId"]
        has_shadows = state["hasShadows"] or b"shadowrootmode" in page.document.body.lower()
        visit.dom = await self._read_dom(world_id, has_shadows)
        visit.left_for = (*page.left_for, *state["opened"].splitlines()[:_MAX_POPUPS])
        if self._rules.has_handlers:
            whole = "document.documentElement.outerHTML.toWellFormed()"
            visit.html = await self._evaluate(whole, contextId=world_id)
        visit.screenshot = await self._screenshot(visit.dom["height"])

    async def _read_dom(self, world_id: int, has_shadows: bool) -> Message:
        """Run read.js. Its bounds are generous, since links are merged and texts tidied later."""
        options = {
            "maxLinks": 2 * limits.LINKS_PER_PAGE,
            "maxTextLength": 8 * limits.TEXT_LENGTH,
            "hasShadows": has_shadows,
            "hazardAttributes": HAZARD_ATTRIBUTES,
        }
        expression = f"({_READ})({json.dumps(options)})"
        dom: Message = json.loads(await self._evaluate(expression, contextId=world_id))
        return dom

    async def _screenshot(self, page_height: int) -> bytes:
        area: Message = {}
        if self._settings.full_page and page_height > HEIGHT:
            height = min(page_height, limits.SCREENSHOT_HEIGHT)
            clip = {"x": 0, "y": 0, "width": WIDTH, "height": height, "scale": 1}
            area = {"clip": clip, "captureBeyondViewport": True}
        capture = await self._channel.call("Page.captureScreenshot", optimizeForSpeed=True, **area)
        return base64.b64decode(capture["data"])

    async def _settle(self, traffic: Traffic, visit: Visit) -> Message:
        """Wait until neither scripts nor the network are busy. Return the report of watch.js."""
        selector = self._settings.wait_for
        options = {
            "loadLimit": 1000 * _LOADING_SHARE * self._settings.timeout,
            "settleLimit": 1000 * self._settle_seconds,
            "selector": selector,
        }
        while True:
            scripts, traffic.scripts = traffic.scripts, []
            settling = f"__wavecrawlSettle({json.dumps(options | {'scripts': scripts})})"
            state: Message = await self._evaluate(settling)
            # Chromium looks up a request's cookies before it tells of it, so queue behind that.
            await self._channel.call("Network.getCookies", urls=["http://localhost/"])
            if not state["found"]:
                visit.error = f"{WAIT_FOR_MISSED} {selector} in time"
            if state["millisecondsLeft"] <= 0 or not (traffic.unanswered or traffic.scripts):
                return state
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(state["millisecondsLeft"] / 1000):
                    await traffic.wait_for_responses()

    async def _evaluate(self, expression: str, **where: Any) -> Any:
        """Return the value of a JavaScript expression in the page, and await it if need be."""
        answer = await self._channel.call(
            "Runtime.evaluate",
            expression=expression,
            awaitPromise=True,
            returnByValue=True,
            **where,
        )
        if "exceptionDetails" in answer:
            reason = answer["result"].get("description", "").partition("\n")[0][:200]
            raise PageError(f"the page cannot be read: {reason}")
        if "value" not in answer["result"]:
            raise ProtocolError("the page went away")
        return answer["result"]["value"]

    def _on_dialog(self, event: Message) -> None:
        """Dismiss any dialog, but agree to leave the page."""
        self._channel.tell("Page.handleJavaScriptDialog", accept=event["type"] == "beforeunload")


def _cookie(cookie: Cookie, page_url: str) -> Message:
    """Return the parameters of `Network.setCookie` for a cookie of the page's site."""
    is_http_only = any(map(cookie.has_nonstandard_attr, _HTTP_ONLY_SPELLINGS))
    fields: Message = {"name": cookie.name, "value": cookie.value or "", "path": cookie.path}
    fields |= {"secure": cookie.secure, "httpOnly": is_http_only}
    if cookies.is_given(cookie):  # so that another site's frame cannot use the login
        fields["sameSite"] = "Lax"
    name = cookie.domain
    page_name = re.sub(r":\d+$", "", urls.host_of(page_url))
    if name.removeprefix(".") == f"{page_name}.local" and "." not in page_name:
        name = page_name  # http.cookiejar adds ".local" to a name without a dot
    if name.startswith("."):
        return fields | {"domain": name}
    return fields | {"url": f"{'https' if cookie.secure else 'http'}://{name}/"}


def _call_error(state: Message) -> str | None:
    """Return the error for an API call that the page's own origin has answered as if down."""
    if not state["failedCalls"]:
        return None
    status, _, url = state["failedCalls"].partition("\n")[0].partition(" ")
    return f"the API call {url[: limits.TEXT_LENGTH]} {DID_NOT_LOAD}: status {status}"
