"""Scroll a page and press its "load more" buttons for as long as it grows, within a budget."""

from __future__ import annotations

import json
import time

from pipeline.core.links import CONFIRM_ATTRIBUTES, METHOD_ATTRIBUTES
from pipeline.core.messages import CUT_SHORT
from pipeline.steps.render import labels, scripts
from pipeline.steps.render.live_page import LivePage

#: A page that never rests is given so many seconds after each step.
_RESTLESS_SECONDS = 1.0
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
        "pressesButtons": presses_buttons,
        "showsImages": live.settings.full_page,
        "moreLabel": labels.MORE_LABEL,
        "riskyLabel": labels.RISKY_LABEL,
        "riskyAttributes": _RISKY_ATTRIBUTES,
    }
    element = f"document.querySelector({json.dumps(within)})" if within else "null"
    has_stepped = await live.evaluate(
        "__wavecrawl.forgetPending();"
        f"__wavecrawl.grower = ({scripts.source('grow')})"
        f"({{...{json.dumps(options)}, within: {element}}});"
        "__wavecrawl.grower.step()"
    )
    if not has_stepped:
        return None
    loads = 0
    while has_stepped:
        await _await_step(live, deadline)
        change = await live.evaluate("__wavecrawl.grower.judge()")
        if change.get("leftFor"):
            live.visit.left_for.append(change["leftFor"])
            live.visit.html = change["htmlBefore"]
            break
        if change["hasChanged"]:
            await live.hide_overlays()
            await live.read()
        loads += bool(change["hasLoaded"])
        if loads > live.settings.max_loads:
            cut_short(live, f"it still grew after {live.settings.max_loads:,} loads (--max-loads)")
            break
        if time.monotonic() > deadline:
            cut_short(live, f"its end was not reached within {live.timeout:g} s (--timeout)")
            break
        has_stepped = await live.evaluate("__wavecrawl.grower.step()")
    return loads


def cut_short(live: LivePage, reason: str) -> None:
    live.visit.error = live.visit.error or f"{CUT_SHORT}: {reason}"


async def _await_step(live: LivePage, deadline: float) -> None:
    """Let the page settle. If it was at rest before, an API call of the step may take longer."""
    if not live.has_rested:
        await live.settle(min(_RESTLESS_SECONDS, live.settle_seconds))
        live.has_rested = False
        return
    state = await live.settle()
    while state["hasSlowCall"] and time.monotonic() < deadline:
        state = await live.settle()
