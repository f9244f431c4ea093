"""Scroll a page and press its "load more" buttons for as long as it grows, within a budget."""

from __future__ import annotations

import time

from pipeline.core.links import CONFIRM_ATTRIBUTES, METHOD_ATTRIBUTES
from pipeline.core.messages import CUT_SHORT
from pipeline.steps.render import labels, scripts
from pipeline.steps.render.live_page import LivePage

#: htmx loads more with a POST too, and interception judges that as it judges any other.
_RISKY_ATTRIBUTES = (*METHOD_ATTRIBUTES, *CONFIRM_ATTRIBUTES, "hx-delete", "hx-put", "hx-patch")


async def grow(
    live: LivePage, deadline: float, *, presses_buttons: bool = True, within: str | None = None
) -> int | None:
    """Return how often the page has loaded more, or None if it has nothing to scroll or press.

    Its links are read after each change. If --max-loads or the deadline ends this, the visit gets
    an error that says so. `within` is the selector of the one list to scroll.
    """
    options = {
        "selector": within,
        "pressesButtons": presses_buttons,
        "showsImages": live.settings.full_page,
        "moreLabel": labels.MORE_LABEL,
        "riskyLabel": labels.RISKY_LABEL,
        "riskyAttributes": _RISKY_ATTRIBUTES,
    }
    step = await live.evaluate(
        f"__wavecrawl.forgetPending(); __wavecrawl.grower = {scripts.call('grow', options)};"
        "__wavecrawl.grower.plan()"
    )
    if not step:
        return None
    page = live.page
    failed_before = page.requests.failed_calls(page.document.url)
    loads = 0
    while step:
        page.is_pressed, page.withheld_post = step == "press", None
        await live.evaluate("__wavecrawl.grower.take()")
        await live.await_step(deadline)
        if page.is_pressed and await live.evaluate("__wavecrawl.grower.awaitLateEffect()"):
            await live.await_step(deadline)
        page.is_pressed = False
        change = await live.evaluate("__wavecrawl.grower.judge()")
        if change.get("leftFor"):
            live.visit.left_for.append(change["leftFor"])
            live.visit.html = change["htmlBefore"]
            break
        if change["hasChanged"]:
            await live.hide_overlays()
            await live.read()
        elif page.withheld_post:
            cut_short(live, f"a button posts to {page.withheld_post}, which may change the site")
        loads += bool(change["hasLoaded"])
        if loads > live.settings.max_loads:
            cut_short(live, f"it still grew after {live.settings.max_loads:,} loads (--max-loads)")
            break
        if time.monotonic() > deadline:
            cut_short(live, f"its end was not reached within {live.timeout:g} s (--timeout)")
            break
        step = await live.evaluate("__wavecrawl.grower.plan()")
    if failed := page.requests.failed_calls(page.document.url) - failed_before:
        cut_short(live, f"its call of {min(failed).partition('?')[0]} failed")
    return loads


def cut_short(live: LivePage, reason: str) -> None:
    live.visit.error = live.visit.error or f"{CUT_SHORT}: {reason}"
