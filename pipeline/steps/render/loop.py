"""The render loop, which stays on a worker between Dask's tasks, with one browser and a few tabs.

It runs asyncio in a thread of its own. Every document that it is given gets a result, whatever
the page or the browser does, unless the browser does not start at all.
"""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import threading
import time
from collections.abc import AsyncIterator, Coroutine
from typing import Any, TypeVar

from pipeline.core import limits, urls
from pipeline.core.logins import Login, LoginError, SiteSession
from pipeline.core.messages import Document, Rendered, RenderReport
from pipeline.core.rules import Rules
from pipeline.core.secrets import Secrets
from pipeline.steps.extract.page_reader import PageReader, ParsedPage
from pipeline.steps.fetch import proxying
from pipeline.steps.heartbeat import Heartbeat
from pipeline.steps.render import login_form
from pipeline.steps.render.browser import Browser, StartError
from pipeline.steps.render.client import HttpClient
from pipeline.steps.render.devtools import ProtocolError
from pipeline.steps.render.interception import Interceptor
from pipeline.steps.render.live_page import PageError, Visit
from pipeline.steps.render.outcome import outcome
from pipeline.steps.render.revalidation import Revalidator
from pipeline.steps.render.robots import RobotsCache
from pipeline.steps.render.tab import Tab
from pipeline.steps.render.tab_limit import TabLimit
from pipeline.steps.render.targets import watch_shared_workers

#: Tabs and browsers grow with use, so each is replaced after this many pages.
_MAX_TAB_VISITS = 125
_MAX_BROWSER_VISITS = 500
_CLEARING_SECONDS = 5.0  # a page that takes longer to unload loses its tab
_IDLE_TAB_SECONDS = 1.0  # after this long, the page in an idle tab is unloaded
_MAX_ATTEMPTS = 4

Result = TypeVar("Result")


class RenderLoop:
    """Renders each document at once, in a tab of its own. The driver limits how many come."""

    def __init__(
        self, rules: Rules, secrets: Secrets, paths: list[str], heartbeat: Heartbeat
    ) -> None:
        """`paths` are those of the browsers, of which the first that starts is used."""
        self._rules = rules
        self._secrets = secrets
        self._paths = list(paths)
        self._heartbeat = heartbeat
        self._reader = PageReader(rules.settings.user_agent, rules.link_policy)
        self._browser: Browser | None = None
        self._interceptor: Interceptor  # of that browser
        self._client = HttpClient(rules)
        self._robots = RobotsCache(rules, secrets, self._client)
        self._revalidator = Revalidator(rules, secrets, self._client)
        self._retired: list[Browser] = []  # each is closed once its last render ends
        self._starting = asyncio.Lock()
        self._idle: dict[Tab, float] = {}  # with the time since which each is idle
        self._renders: dict[asyncio.Task[None], float] = {}  # when each began
        self._tab_limit = TabLimit()
        self._changed = threading.Condition()  # guards the three below
        self._rendered: list[Rendered] = []
        self._start_error: str | None = None
        self._turn = 0  # an `exchange` stops waiting when this changes
        self._loop = asyncio.new_event_loop()
        # pyppeteer leaves failed futures behind whenever a tab or the browser goes away.
        self._loop.set_exception_handler(lambda *_: None)
        self._ended = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="wavecrawl-render", daemon=True)
        self._thread.start()

    def exchange(self, documents: list[Document], patience: float) -> RenderReport:
        """Begin to render the documents, and return the renders that have ended.

        This waits up to `patience` seconds for one to end, or until another call takes over.
        """
        self._loop.call_soon_threadsafe(self._begin, documents)
        with self._changed:
            self._turn += 1
            turn = self._turn
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: self._rendered or self._start_error or self._turn != turn, patience
            )
            rendered, self._rendered = self._rendered, []
            tabs = self._tab_limit.tabs(self._renders.copy().values())
            return RenderReport(rendered, tabs, self._start_error)

    def log_in(self, login: Login) -> SiteSession:
        """Log in with a tab of its own, and return the session or raise LoginError."""
        return asyncio.run_coroutine_threadsafe(self._log_in(login), self._loop).result()

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed with the heartbeat
            self._loop.call_soon_threadsafe(self._ended.set)
        self._thread.join(10)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._tidy_until_ended())
        with self._changed:
            self._turn += 1
            self._changed.notify_all()

    async def _tidy_until_ended(self) -> None:
        """Unload idle tabs and close retired browsers. When the heartbeat ends, close all."""
        while not self._heartbeat.ended:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), _IDLE_TAB_SECONDS / 2)
            for tab, since in self._idle.items():
                if self._loop.time() - since > _IDLE_TAB_SECONDS:
                    tab.unload()
            for browser in [browser for browser in self._retired if not browser.users]:
                self._retired.remove(browser)
                for tab in [tab for tab in self._idle if tab.browser is browser]:
                    del self._idle[tab]
                browser.close()
        for browser in filter(None, (self._browser, *self._retired)):
            browser.close()
        self._client.close()

    def _begin(self, documents: list[Document]) -> None:
        for document in documents:
            render = self._loop.create_task(self._render(document))
            self._renders[render] = time.monotonic()
            render.add_done_callback(self._renders.pop)

    async def _log_in(self, login: Login) -> SiteSession:
        try:
            async with self._using_browser() as (browser, interceptor):
                proxy = await self._reachable_proxy(str(login.url))
                tab = await self._new_tab(browser, interceptor, proxy, is_reused=False)
                with contextlib.closing(tab):
                    return await _unless_crashed(tab, login_form.log_in(tab, login))
        except (StartError, ProtocolError, TimeoutError) as error:
            raise LoginError(f"the browser failed: {error or 'it hangs'}") from None

    async def _reachable_proxy(self, url: str) -> str:
        """Return the proxy for a login, which comes before any request has tried the proxies."""
        while len(self._rules.proxies) > 1:
            robots = f"{urls.origin_of(url)}/robots.txt"
            agent = {"User-Agent": self._rules.settings.user_agent}
            transfer = await self._client.request(robots, agent, limits.ROBOTS_BYTES)
            if transfer.proxy and not transfer.refused:
                proxying.judge(transfer, self._rules.proxies)
            if not transfer.needs_repeat:
                break
        return self._rules.proxy_for(url)

    async def _render(self, document: Document) -> None:
        """Report a result for the document, or else that the browser does not start."""
        if document.proxy is not None:
            self._rules.proxies.adopt(urls.site_of(urls.host_of(document.url)), document.proxy)
        try:
            page = self._reader.read(document.url, document.headers, document.body)
            rendered = await self._render_or_reuse(document, page)
        except StartError as error:
            with self._changed:
                self._start_error = str(error)
                self._changed.notify_all()
            return
        except asyncio.CancelledError:  # the loop is closing
            raise
        except BaseException as error:  # a panic in a Rust extension is no Exception
            visit = Visit(error=f"{type(error).__name__}: {error}")
            empty = self._reader.read(document.url, {}, b"")
            rendered = self._outcome(document, visit, empty)
        with self._changed:
            self._rendered.append(rendered)
            self._changed.notify_all()

    async def _render_or_reuse(self, document: Document, page: ParsedPage) -> Rendered:
        if await self._revalidator.is_unchanged(document):
            return dataclasses.replace(self._outcome(document, Visit(), page), is_unchanged=True)
        for _ in range(_MAX_ATTEMPTS):
            visit = Visit()
            is_final = await self._attempt(document, page.encoding, visit)
            if is_final or (document.actions and visit.readings):  # which may have changed the site
                break
        return self._outcome(document, visit, page)

    def _outcome(self, document: Document, visit: Visit, page: ParsedPage) -> Rendered:
        return outcome(document, visit, page, self._reader, self._rules, self._secrets)

    async def _attempt(self, document: Document, encoding: str, visit: Visit) -> bool:
        """Render into `visit`. Return False after a failure that may not be the page's doing."""
        timeout = document.timeout or self._rules.settings.timeout
        is_reused = not document.actions
        tab = None
        async with self._using_browser() as (browser, interceptor):
            try:
                proxy = self._rules.proxy_for(document.url)
                tab = await self._cleared_tab(browser, document.url, proxy) if is_reused else None
                tab = tab or await self._new_tab(browser, interceptor, proxy, is_reused=is_reused)
                await _unless_crashed(tab, tab.show(document, encoding, visit))
            except TimeoutError:
                late = f"not rendered within {timeout:g} s (--timeout)"
                visit.error = visit.error if str(visit.error).startswith("action ") else late
                if tab is None:  # the browser itself hangs
                    browser.close()
            except PageError as error:
                visit.error = str(error)
            except ProtocolError as error:
                crashed = browser.gone.is_set() or (tab and tab.crashed.is_set())
                visit.error = "the browser crashed on this page" if crashed else str(error)
                return False
            finally:
                if tab and is_reused and tab.is_responsive and tab.visits < _MAX_TAB_VISITS:
                    self._idle[tab] = self._loop.time()
                elif tab:
                    tab.close()
            # If a reused tab never got to show this page, its previous page may be to blame.
            return tab is not None and (tab.has_page or tab.visits == 1)

    async def _new_tab(
        self, browser: Browser, interceptor: Interceptor, proxy: str, *, is_reused: bool
    ) -> Tab:
        async with asyncio.timeout(self._rules.settings.timeout):
            return await Tab.open(browser, interceptor, self._rules, proxy, is_reused=is_reused)

    async def _cleared_tab(self, browser: Browser, url: str, proxy: str) -> Tab | None:
        """Return an idle tab that is ready for `url`, or None if a new one must be opened."""
        own = [tab for tab in self._idle if tab.browser is browser]
        if not own:
            return None
        tab = next((tab for tab in reversed(own) if tab.proxy == proxy), own[0])
        del self._idle[tab]
        if tab.proxy != proxy:  # it makes room for the new one
            tab.close()
            return None
        try:
            async with asyncio.timeout(_CLEARING_SECONDS):
                await _unless_crashed(tab, tab.clear(url))
        except (TimeoutError, ProtocolError, PageError):
            tab.close()
            return None
        return tab

    @contextlib.asynccontextmanager
    async def _using_browser(self) -> AsyncIterator[tuple[Browser, Interceptor]]:
        """Yield the browser, after starting a new one if the last has crashed or is worn out."""
        async with self._starting:
            old = self._browser
            if old and (old.gone.is_set() or old.visits >= _MAX_BROWSER_VISITS):
                self._retired.append(old)
                self._browser = None
            browser = self._browser or await self._start_browser()
        browser.visits += 1
        browser.users += 1
        try:
            yield browser, self._interceptor
        finally:
            browser.users -= 1

    async def _start_browser(self) -> Browser:
        self._browser = browser = await Browser.start_any(self._paths, self._rules)
        watch_shared_workers(browser.channel, self._rules.settings.user_agent)
        self._interceptor = Interceptor(
            browser.channel, self._rules, self._secrets, self._client, self._robots
        )
        return browser


async def _unless_crashed(tab: Tab, coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Wait for work in a tab, or raise ProtocolError if it crashes and so would never answer."""
    work = asyncio.create_task(coroutine)
    alarms = [asyncio.create_task(event.wait()) for event in (tab.crashed, tab.browser.gone)]
    try:
        await asyncio.wait([work, *alarms], return_when=asyncio.FIRST_COMPLETED)
        if not work.done():
            raise ProtocolError("crashed")
        return work.result()
    finally:
        for task in (work, *alarms):
            task.cancel()
