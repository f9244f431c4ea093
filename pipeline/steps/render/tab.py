"""Show one document after another in a tab, and read each once it has settled.

Each tab has a browser context of its own, so two open pages share no storage. Between two
documents the context is emptied of all but its caches, which keep renders fast.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from http.cookiejar import Cookie

from pipeline.core import urls
from pipeline.core.messages import Document
from pipeline.core.rules import Rules
from pipeline.core.settings import PHONE
from pipeline.steps import browser_cookies
from pipeline.steps.fetch import cookies
from pipeline.steps.render import emulation, scripts, visiting
from pipeline.steps.render.browser import NO_BYPASS, Browser
from pipeline.steps.render.devtools import Channel, Message
from pipeline.steps.render.frames import Frame, Page
from pipeline.steps.render.interception import Interceptor
from pipeline.steps.render.live_page import LivePage, Visit
from pipeline.steps.render.targets import Preparation, watch_frames
from pipeline.steps.render.traffic import Traffic

_STORAGE_TYPES = "cookies,local_storage,indexeddb,cache_storage,file_systems,service_workers"


class Tab:
    """A tab in a browser context of its own. It must be cleared between two documents.

    One that is not `is_reused` shows a single document, and whatever the user's actions lead to.
    """

    def __init__(
        self,
        browser: Browser,
        interceptor: Interceptor,
        context: str,
        rules: Rules,
        is_reused: bool,
        proxy: str,
    ) -> None:
        self.browser = browser
        self.proxy = proxy  # the user's, through which all its requests go
        self.crashed = asyncio.Event()
        self.is_reused = is_reused
        self.visits = 0
        self.is_responsive = True  # its last page was read to the end
        self.has_page = False  # the current document has replaced the one before
        self._interceptor = interceptor
        self._context = context
        self._settings = rules.settings
        self._rules = rules
        self._live: LivePage | None = None  # its last page
        self._target: str
        self._channel: Channel

    @classmethod
    async def open(
        cls,
        browser: Browser,
        interceptor: Interceptor,
        rules: Rules,
        proxy: str,
        *,
        is_reused: bool,
    ) -> Tab:
        # A context is off the record, so cookies never reach the profile.
        options = {}
        if proxy:
            server = await browser.proxy_server(rules, proxy)
            options = {"proxyServer": server, "proxyBypassList": NO_BYPASS}
        created = await browser.channel.call("Target.createBrowserContext", **options)
        tab = cls(browser, interceptor, created["browserContextId"], rules, is_reused, proxy)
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
        assert self._live
        if not (self._may_stay_for(next_url) and await self._live.evaluate("__wavecrawlSeal()")):
            await call("Page.navigate", url="about:blank")
            await self._live.evaluate("true")  # answered once the blank page has replaced the other
        self._forget_page()
        # For an origin that is not a valid one, Chromium clears the data of all origins.
        await call("Storage.clearDataForOrigin", origin="*", storageTypes=_STORAGE_TYPES)
        await call("Page.resetNavigationHistory")

    async def show(self, document: Document, encoding: str, visit: Visit) -> None:
        """Render a document into `visit`. The tab must be new or cleared."""
        async with self.showing(Page(document, encoding, Traffic(document.url)), visit) as live:
            async with asyncio.timeout(live.timeout):
                await self.open_page(live)
                await visiting.load(live)
            await visiting.use(live)
            requests = live.page.requests
            if live.page.is_alone:  # what its frames load is not logged
                visit.dependencies = requests.dependencies(
                    visit.resources, self._interceptor.versions
                )
            if visit.left_for or self._rules.has_login:
                async with asyncio.timeout(live.timeout):
                    visit.cookies = await self.all_cookies()
                    visit.storage = await live.web_storage() if document.storage else {}

    @contextlib.asynccontextmanager
    async def showing(self, page: Page, visit: Visit) -> AsyncIterator[LivePage]:
        """Make a page the tab's own, with the crawl's cookies, for as long as the block runs."""
        document = page.document
        page.proxy = self.proxy
        self.visits += 1
        self.is_responsive = False
        self.has_page = False
        self._interceptor.pages[self._context] = page
        main_frame = Frame(page, origins={urls.origin_of(document.url)})
        self._interceptor.frames.add(self._target, main_frame)
        for cookie in self._cookies_for(document):  # one by one, since Chromium may refuse some
            fields = browser_cookies.to_browser(cookie, document.url)
            self._channel.tell("Network.setCookie", **fields)
        self._live = LivePage(self._channel, self._target, page, self._settings, visit)
        try:
            yield self._live
        finally:
            page.is_over = True
        self.is_responsive = True

    async def open_page(self, live: LivePage) -> None:
        """Navigate to the page, which alone finds the web storage of the crawl's login."""
        document, call = live.page.document, self._channel.call
        script = None
        if document.storage:
            source = scripts.call("storage_session", urls.origin_of(document.url), document.storage)
            script = await call("Page.addScriptToEvaluateOnNewDocument", source=source)
        await live.open()
        self.has_page = True
        if script:
            await live.evaluate("true")  # answered once the page has begun
            await call("Page.removeScriptToEvaluateOnNewDocument", identifier=script["identifier"])

    async def all_cookies(self) -> list[Message]:
        answer = await self.browser.channel.call(
            "Storage.getCookies", browserContextId=self._context
        )
        return list(answer["cookies"])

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
        preparation = Preparation.of(self._rules, is_reused=self.is_reused)
        watch_frames(channel, self._target, self._interceptor.frames, preparation)
        if self._settings.viewport == PHONE:
            channel.tell("Emulation.setTouchEmulationEnabled", enabled=True)
        await channel.call("Emulation.setDeviceMetricsOverride", **emulation.screen(self._settings))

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
        has_rested = self._live and self._live.has_rested
        if page is None or not (page.is_alone and has_rested) or page.left_for:
            return False
        # The same document would be reloaded with its state, or for a route not loaded at all.
        url = urls.document_of(page.document.url)
        is_another = url != next_url and not urls.is_route(next_url)
        return is_another and urls.origin_of(url) == urls.origin_of(next_url)

    def _forget_page(self) -> None:
        if page := self._interceptor.pages.pop(self._context, None):
            self._interceptor.frames.forget(page)

    def _on_dialog(self, event: Message) -> None:
        """Dismiss any dialog, but agree to leave the page and to what the user's actions ask."""
        is_steered = bool(self._live and self._live.page.is_steered)
        accepts = is_steered or event["type"] == "beforeunload"
        self._channel.tell("Page.handleJavaScriptDialog", accept=accepts)
