"""The resident render loop: one browser for the worker, and a few tabs that are reused."""

from __future__ import annotations

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator

from pipeline.core.messages import Document, Rendered, RenderReport
from pipeline.core.rules import Rules
from pipeline.core.secrets import Secrets
from pipeline.steps.extract.page_reader import PageReader
from pipeline.steps.heartbeat import Heartbeat
from pipeline.steps.render.browser import Browser, StartError
from pipeline.steps.render.client import HttpClient
from pipeline.steps.render.devtools import ProtocolError
from pipeline.steps.render.interception import Interceptor
from pipeline.steps.render.outcome import outcome
from pipeline.steps.render.robots import RobotsCache
from pipeline.steps.render.tab import PageError, Tab, Visit
from pipeline.steps.render.tab_limit import TabLimit
from pipeline.steps.render.targets import watch_shared_workers

#: Tabs and browsers grow with use, so each is replaced after this many pages.
_TAB_VISITS, _BROWSER_VISITS = 125, 500
_CLEARING_SECONDS = 5.0  # a page that takes longer to unload loses its tab
_IDLE_TAB_SECONDS = 1.0  # after which its page is unloaded
_ATTEMPTS = 4


class RenderLoop:
    """The driver decides how many documents are here at once; each gets a tab at once."""

    def __init__(self, rules: Rules, secrets: Secrets, path: str, heartbeat: Heartbeat) -> None:
        self._rules, self._path, self._heartbeat = rules, path, heartbeat
        self._secrets = secrets
        self._reader = PageReader(rules.settings.user_agent, rules.link_policy)
        self._browser: Browser | None = None
        self._interceptor: Interceptor  # of that browser
        self._client = HttpClient(rules)
        self._robots = RobotsCache(rules, secrets, self._client)
        self._retired: list[Browser] = []
        self._starting = asyncio.Lock()
        self._idle: dict[Tab, float] = {}  # since when
        self._visits: dict[asyncio.Task[None], float] = {}  # when each began
        self._room = TabLimit()
        self._changed = threading.Condition()  # guards the three below
        self._rendered: list[Rendered] = []
        self._broken: str | None = None
        self._drains = 0
        self._loop = asyncio.new_event_loop()
        # pyppeteer leaves failed futures behind whenever a tab or the browser goes away.
        self._loop.set_exception_handler(lambda *_: None)
        self._ended = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="wavecrawl-render", daemon=True)
        self._thread.start()

    def exchange(self, documents: list[Document], patience: float) -> RenderReport:
        self._loop.call_soon_threadsafe(self._begin, documents)
        with self._changed:
            self._drains = turn = self._drains + 1
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: self._rendered or self._broken or self._drains != turn, patience
            )
            rendered, self._rendered = self._rendered, []
            tabs = self._room.tabs(self._visits.copy().values())
            return RenderReport(rendered, tabs, self._broken)

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):  # it has expired by itself
            self._loop.call_soon_threadsafe(self._ended.set)
        self._thread.join(10)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._keep_house())
        with self._changed:
            self._drains += 1
            self._changed.notify_all()

    async def _keep_house(self) -> None:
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
            self._visits[visit := self._loop.create_task(self._render(document))] = time.monotonic()
            visit.add_done_callback(self._visits.pop)

    async def _render(self, document: Document) -> None:
        """Report a result for the document, or else that the browser does not start."""
        try:
            page = self._reader.read(document.url, document.headers, document.body)
            for _ in range(_ATTEMPTS):
                if await self._attempt(document, page.encoding, visit := Visit()):
                    break
            rendered = outcome(document.id, document.url, visit, page, self._reader)
        except StartError as error:
            with self._changed:
                self._broken = str(error)
                self._changed.notify_all()
            return
        except asyncio.CancelledError:  # the loop is closing
            raise
        except BaseException as error:  # a panic in a Rust extension is no Exception
            visit = Visit(error=f"{type(error).__name__}: {error}")
            empty = self._reader.read(document.url, {}, b"")
            rendered = outcome(document.id, document.url, visit, empty, self._reader)
        with self._changed:
            self._rendered.append(rendered)
            self._changed.notify_all()

    async def _attempt(self, document: Document, encoding: str, visit: Visit) -> bool:
        """False if it failed in a way that may not be the page's doing."""
        timeout, tab = self._rules.settings.timeout, None
        async with self._using_browser() as (browser, interceptor):
            try:
                tab = await self._cleared_tab(browser, document.url)
                async with asyncio.timeout(timeout):
                    tab = tab or await Tab.open(browser, interceptor, self._rules)
                    await _unless_crashed(
                        tab, asyncio.create_task(tab.show(document, encoding, visit))
                    )
            except TimeoutError:
                visit.error = f"not rendered within {timeout:g} s (--timeout)"
                if tab is None:  # the browser itself hangs
                    browser.close()
            except PageError as error:
                visit.error = str(error)
            except ProtocolError as error:
                crashed = browser.gone.is_set() or (tab and tab.crashed.is_set())
                visit.error = "the browser crashed on this page" if crashed else str(error)
                return False
            finally:
                if tab and tab.is_responsive and tab.visits < _TAB_VISITS:
                    self._idle[tab] = self._loop.time()
                elif tab:
                    tab.close()
            # The page before may have been in the way.
            return tab is not None and (tab.has_page or tab.visits == 1)

    async def _cleared_tab(self, browser: Browser, url: str) -> Tab | None:
        """Return an idle tab that is ready for `url`, or None if a new one must be opened."""
        tab = next((tab for tab in reversed(self._idle) if tab.browser is browser), None)
        if tab is None:
            return None
        del self._idle[tab]
        try:
            async with asyncio.timeout(_CLEARING_SECONDS):
                await _unless_crashed(tab, asyncio.create_task(tab.clear(url)))
        except (TimeoutError, ProtocolError, PageError):
            tab.close()
            return None
        return tab

    @contextlib.asynccontextmanager
    async def _using_browser(self) -> AsyncIterator[tuple[Browser, Interceptor]]:
        async with self._starting:
            if (old := self._browser) and (old.gone.is_set() or old.visits >= _BROWSER_VISITS):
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
        try:
            self._browser = browser = await Browser.start(self._path, self._rules)
        except OSError as error:
            raise StartError(str(error)) from error
        watch_shared_workers(browser.channel)
        self._interceptor = Interceptor(
            browser.channel, self._rules, self._secrets, self._client, self._robots
        )
        return browser


async def _unless_crashed(tab: Tab, showing: asyncio.Task[None]) -> None:
    """A crashed tab answers nothing, not even with an error."""
    alarms = [asyncio.create_task(event.wait()) for event in (tab.crashed, tab.browser.gone)]
    try:
        await asyncio.wait([showing, *alarms], return_when=asyncio.FIRST_COMPLETED)
        if not showing.done():
            raise ProtocolError("crashed")
        showing.result()
    finally:
        for task in (showing, *alarms):
            task.cancel()
