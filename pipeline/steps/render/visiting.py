"""The course of one render: load the page, read it, use it, and read it again.

Loading has --timeout. What follows has as much again, so a long list does not fail its page.
"""

from __future__ import annotations

import asyncio
import contextlib
import time

from pipeline.core import limits
from pipeline.core.messages import DID_NOT_LOAD, WAIT_FOR_MISSED
from pipeline.steps.render import growing
from pipeline.steps.render.controls import ActionError, PageControls
from pipeline.steps.render.devtools import Message
from pipeline.steps.render.live_page import LivePage, ScriptError

_MAX_POPUPS = 100


async def load(live: LivePage) -> None:
    """Wait for a page that has been opened, clear it of overlays, and read its links."""
    selector, traffic = live.settings.wait_for, live.page.traffic
    state = await live.settle(selector=selector)
    if not state["found"]:
        live.visit.error = f"{WAIT_FOR_MISSED} {selector} in time"
    traffic.time_out(live.settle_seconds / 2)  # a younger request has not had its chance
    for line in state["brokenScripts"].splitlines():
        kind, _, url = line.partition(" ")
        traffic.broke(url.partition("#")[0], is_module=kind == "module")
    live.visit.error = traffic.script_error() or _call_error(state) or live.visit.error
    live.visit.left_for += state["opened"].splitlines()[:_MAX_POPUPS]
    live.visit.left_at_once = list(live.page.left_for)
    if not live.has_rested:
        await live.channel.call("Page.stopLoading")
    await live.hide_overlays()
    await live.read()


async def use(live: LivePage) -> None:
    """Run the task's actions or else let the page grow, and take its picture and its DOM."""
    document, visit = live.page.document, live.visit
    if document.actions:
        is_usable = await _act(live)
    else:
        is_usable = True
        async with asyncio.timeout(2 * live.timeout):
            await _grow_and_picture(live)
    async with asyncio.timeout(live.timeout):
        await live.take_notes()
        if is_usable and visit.html is None:
            visit.html = await live.html()
    visit.left_for += live.page.left_for
    visit.has_written = live.page.has_written
    visit.browser_errors += live.page.requests.errors()
    visit.exchanges = list(live.page.requests.exchanges.values())
    visit.unauthorised_calls = live.page.requests.unauthorised_calls(document.url)


async def _act(live: LivePage) -> bool:
    """Run the actions, and say whether all have worked. The screenshot shows where they ended."""
    has_worked = True
    try:
        await PageControls(live).run(live.page.document.actions)
    except ActionError as error:
        live.visit.error = str(error)
        has_worked = False
    async with asyncio.timeout(live.timeout):
        if not has_worked:
            await live.channel.call("Page.stopLoading")
        await live.read()
        await live.screenshot()
    return has_worked


async def _grow_and_picture(live: LivePage) -> None:
    """The viewport is pictured as the reader first sees it, and a whole page once it has grown."""
    settings = live.settings
    is_wanted = settings.full_page or not live.page.document.for_picture
    if not settings.full_page:
        await live.screenshot()
        if _has_late_scripts(live):
            await _read_again(live)
            await live.screenshot()
    loads = None
    if is_wanted and settings.max_loads:
        with contextlib.suppress(ScriptError):  # grow.js runs among the page's own scripts
            loads = await growing.grow(live, time.monotonic() + live.timeout)
    if (loads is not None or _has_late_scripts(live)) and live.visit.html is None:
        await _read_again(live)
    if settings.full_page:
        await live.screenshot()


def _has_late_scripts(live: LivePage) -> bool:
    """Say whether a page that seemed at rest has asked for a script since.

    Nothing in the page shows an `import()`, and a busy Chromium tells of its request late.
    """
    return live.has_rested and bool(live.page.traffic.scripts)


async def _read_again(live: LivePage) -> None:
    state = await live.settle(live.settle_seconds if live.has_rested else 0.1)
    error = live.page.traffic.script_error() or _call_error(state)
    live.visit.error = error or live.visit.error
    await live.hide_overlays()
    await live.read()


def _call_error(state: Message) -> str | None:
    """Return the error for an API call that the page's own origin has answered as if down."""
    if not state["failedCalls"]:
        return None
    status, _, url = state["failedCalls"].partition("\n")[0].partition(" ")
    return f"the API call {url[: limits.TEXT_LENGTH]} {DID_NOT_LOAD}: status {status}"
