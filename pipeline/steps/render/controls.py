"""Carry out the user's actions on a page, with the events of a mouse and a keyboard."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Sequence
from typing import Any

from pipeline.core.actions import NAMED_KEYS, Action
from pipeline.core.wording import counted
from pipeline.steps.render import growing, scripts
from pipeline.steps.render.devtools import Message, ProtocolError
from pipeline.steps.render.live_page import LivePage, ScriptError

_POLL_SECONDS = 0.1
_TYPED_BY_KEY = {"Enter": "\r", "Space": " "}
#: An expression's value, or what it returns if it is a function, as JSON.
_AS_JSON = (
    "(async () => {{ let value = await (0, eval)({script});"
    " if (typeof value === 'function') value = await value();"
    " return JSON.stringify(value) ?? 'null'; }})()"
)


class ActionError(Exception):
    """An action cannot be carried out. The message says why, as a clause."""


class PageControls:
    """The `Controls` of a live page. All the actions of a task share one --timeout."""

    def __init__(self, live: LivePage) -> None:
        self._live = live
        self._deadline = time.monotonic() + live.timeout
        live.page.is_steered = True

    async def run(self, actions: Sequence[Action]) -> None:
        """Run actions in order, and note their results. The error of one names its step."""
        live = self._live
        for number, action in enumerate(actions, 1):
            await live.take_notes()
            await live.evaluate("__wavecrawl.forgetPending(), true")
            try:
                # A step that sees the deadline coming has time to say what it was waiting for.
                seconds_left = self._deadline - time.monotonic() + 2 * live.settle_seconds
                async with asyncio.timeout(seconds_left):
                    live.visit.results.append(await action.run(self))
            except (ActionError, ScriptError, TimeoutError) as error:
                if isinstance(error, TimeoutError):  # a script may be running still
                    live.channel.tell("Runtime.terminateExecution")
                reason = error.reason if isinstance(error, ScriptError) else str(error)
                late = f"the actions took more than {live.timeout:g} s (--timeout)"
                # Its other fields, such as the text to fill in, may be secret in a login.
                selector = getattr(action, "selector", None)
                step = f"{type(action).__name__}({repr(selector) if selector else ''})"
                raise ActionError(f"action {number}, {step}: {reason or late}") from None

    async def click(self, selector: str) -> None:
        aimed = await self._when_ready("aim", selector)
        for kind in ("mouseMoved", "mousePressed", "mouseReleased") if "point" in aimed else ():
            button = "none" if kind == "mouseMoved" else "left"
            await self._live.channel.call(
                "Input.dispatchMouseEvent", type=kind, button=button, clickCount=1, **aimed["point"]
            )
        await self.rest()

    async def click_until_gone(self, selector: str) -> int:
        live = self._live
        await self._when_ready("has", selector)
        clicks = 0
        while "problem" not in await self._call("find", selector):
            is_late = time.monotonic() > self._deadline
            if is_late or clicks >= live.settings.max_loads:
                limit = "--timeout" if is_late else "--max-loads"
                reason = f"{selector} was still there after {counted(clicks, 'click')} ({limit})"
                growing.cut_short(live, reason)
                break
            await live.read()
            await live.take_notes()
            await self.click(selector)
            clicks += 1
        return clicks

    async def fill(self, selector: str, text: str) -> None:
        field = await self._when_ready("clear", selector, text)
        if field.get("needsTyping") and text:
            await self._live.channel.call("Input.insertText", text=text)
            # Some pages listen for keys and not for input. This key changes no text.
            await self._send_key("End")
        elif field.get("needsTyping"):
            await self._send_key("Delete")
        await self.rest()

    async def select(self, selector: str, option: str) -> None:
        await self._when_ready("select", selector, option)
        await self.rest()

    async def press(self, key: str, selector: str | None) -> None:
        if selector:
            await self._when_ready("focus", selector)
        await self._send_key(key)
        await self.rest()

    async def scroll(self, selector: str | None) -> int:
        if selector:
            await self._when_ready("find", selector)
        await self._live.read()
        loads = await growing.grow(
            self._live, self._deadline, presses_buttons=False, within=selector
        )
        return loads or 0

    async def wait_for(self, selector: str) -> None:
        await self._when_ready("has", selector, until=self._deadline)
        await self.rest()

    async def evaluate(self, script: str) -> Any:
        try:
            value = json.loads(
                await self._live.evaluate(_AS_JSON.format(script=json.dumps(script)))
            )
        except ProtocolError:  # the script has navigated before it ended
            value = None
        await self.rest()
        return value

    async def rest(self) -> None:
        """Wait for what the last step has set off, which may be another page."""
        live = self._live
        live.has_rested = True  # a user's step is worth the whole wait
        await live.await_step(self._deadline - live.settle_seconds)
        refusal, live.page.refusal = live.page.refusal, None
        if refusal:
            raise ActionError(refusal)
        await live.hide_overlays()

    async def _send_key(self, key: str) -> None:
        typed = _TYPED_BY_KEY.get(key, "") if key in NAMED_KEYS else key
        code = NAMED_KEYS.get(key) or (ord(key.upper()) if key.isascii() and key.isalnum() else 0)
        fields = {"key": " " if key == "Space" else key, "windowsVirtualKeyCode": code}
        send = self._live.channel.call
        await send("Input.dispatchKeyEvent", type="keyDown", text=typed, **fields)
        await send("Input.dispatchKeyEvent", type="keyUp", **fields)

    async def _when_ready(self, name: str, *arguments: str, until: float | None = None) -> Message:
        """Call a function of controls.js until it has no problem, by default for a few seconds."""
        until = until or time.monotonic() + self._live.settle_seconds
        while "problem" in (answer := await self._call(name, *arguments)):
            if time.monotonic() > until:
                raise ActionError(answer["problem"])
            await asyncio.sleep(_POLL_SECONDS)
        return answer

    async def _call(self, name: str, *arguments: str) -> Message:
        expression = f"{scripts.source('controls')}.{name}(...{json.dumps(arguments)})"
        try:
            answer: Message = await self._live.evaluate_apart(expression)
        except ProtocolError:  # the page has navigated by itself
            await self._live.settle()
            answer = await self._live.evaluate_apart(expression)
        return answer
