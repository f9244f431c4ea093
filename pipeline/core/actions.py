"""The steps that a task can take in the browser, such as a click.

An action is data, so it is stored with its task and survives a resume. To add one, write a
subclass of `Action` here and export it in `pipeline/__init__.py`.
"""

from __future__ import annotations

import abc
import asyncio
import dataclasses
import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Protocol

from pipeline.core import parsers
from pipeline.core.errors import InputError

#: The keys that have a name, each with the code by which Chromium knows it.
NAMED_KEYS = {
    "Backspace": 8,
    "Tab": 9,
    "Enter": 13,
    "Escape": 27,
    "Space": 32,
    "Delete": 46,
    "PageUp": 33,
    "PageDown": 34,
    "End": 35,
    "Home": 36,
    "ArrowLeft": 37,
    "ArrowUp": 38,
    "ArrowRight": 39,
    "ArrowDown": 40,
}


class Controls(Protocol):
    """What an action can do to a page. Each call returns once the page has come to rest."""

    async def click(self, selector: str) -> None: ...

    async def click_until_gone(self, selector: str) -> int: ...

    async def fill(self, selector: str, text: str) -> None: ...

    async def select(self, selector: str, option: str) -> None: ...

    async def press(self, key: str, selector: str | None) -> None: ...

    async def scroll(self, selector: str | None) -> int: ...

    async def wait_for(self, selector: str) -> None: ...

    async def evaluate(self, script: str) -> Any: ...


@dataclass(frozen=True)
class Action(abc.ABC):
    """One step in the browser. Its fields must be JSON values."""

    _by_name: ClassVar[dict[str, type[Action]]] = {}

    def __init_subclass__(cls) -> None:
        Action._by_name[cls.__name__] = cls

    def __post_init__(self) -> None:
        selector = getattr(self, "selector", None)
        try:
            if selector is not None or isinstance(self, Click | Fill | Select):
                parsers.selector(selector)
            self._check()
        except ValueError as error:
            raise InputError(f"{type(self).__name__} {error}") from None

    def _check(self) -> None:  # noqa: B027
        """Raise a ValueError, which continues the action's name, if a field is unusable."""

    @abc.abstractmethod
    async def run(self, page: Controls) -> Any:
        """Take the step, and return its result for `page.results`."""

    def to_json(self) -> list[Any]:
        return [type(self).__name__, dataclasses.asdict(self)]

    @staticmethod
    def from_json(stored: list[Any]) -> Action:
        name, fields = stored
        return Action._by_name[name](**fields)


@dataclass(frozen=True)
class Click(Action):
    """Click the first visible element that matches. The click may lead to another page.

    With `until_gone`, click again until the element is gone, hidden or disabled, at most
    ``--max-loads`` times. The result is then the number of clicks.
    """

    selector: str
    _: KW_ONLY
    until_gone: bool = False

    async def run(self, page: Controls) -> int | None:
        if self.until_gone:
            return await page.click_until_gone(self.selector)
        await page.click(self.selector)
        return None


@dataclass(frozen=True)
class Fill(Action):
    """Replace the text of a field. A task's text is stored, so it must not be a password."""

    selector: str
    text: str = dataclasses.field(repr=False)

    def _check(self) -> None:
        _require_text(self.text, "the text to fill in")

    async def run(self, page: Controls) -> None:
        await page.fill(self.selector, self.text)


@dataclass(frozen=True)
class Select(Action):
    """Choose the option of a ``<select>`` that has this value or this label."""

    selector: str
    option: str

    def _check(self) -> None:
        _require_text(self.option, "an option's value or label")

    async def run(self, page: Controls) -> None:
        await page.select(self.selector, self.option)


@dataclass(frozen=True)
class Press(Action):
    """Press a key, such as "Enter" or "a", in the element that matches or else has the focus."""

    key: str
    selector: str | None = None

    def _check(self) -> None:
        if not isinstance(self.key, str) or (self.key not in NAMED_KEYS and len(self.key) != 1):
            raise ValueError(f"takes a character or one of {', '.join(NAMED_KEYS)}")

    async def run(self, page: Controls) -> None:
        await page.press(self.key, self.selector)


@dataclass(frozen=True)
class Scroll(Action):
    """Scroll the page, or the list that matches, while it grows. The result counts the loads."""

    selector: str | None = None

    async def run(self, page: Controls) -> int:
        return await page.scroll(self.selector)


@dataclass(frozen=True)
class Wait(Action):
    """Wait until a selector matches, or for some seconds."""

    selector: str | None = None
    _: KW_ONLY
    seconds: float | None = None

    def __post_init__(self) -> None:
        is_time = isinstance(self.seconds, int | float) and 0 <= self.seconds < math.inf
        is_selector = isinstance(self.selector, str) and self.seconds is None
        if not (is_selector or (is_time and self.selector is None)):
            raise InputError(
                "Wait takes a selector or a time, as in Wait('.row') or Wait(seconds=2)"
            )
        super().__post_init__()

    async def run(self, page: Controls) -> None:
        if self.selector:
            await page.wait_for(self.selector)
        await asyncio.sleep(self.seconds or 0)


@dataclass(frozen=True)
class Evaluate(Action):
    """Run JavaScript in the page. The result is its value as JSON, and a promise is awaited."""

    script: str

    def _check(self) -> None:
        _require_text(self.script, "JavaScript")

    async def run(self, page: Controls) -> Any:
        return await page.evaluate(self.script)


def _require_text(value: object, meaning: str) -> None:
    if not isinstance(value, str):
        raise ValueError(f"takes {meaning} as text, not a {type(value).__name__}")
