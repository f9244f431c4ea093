"""A real Chromium: in a render loop of its own, or as a tab with a mouse and a keyboard."""

import asyncio
import base64
import contextlib
import json
import threading

import pytest

from pipeline.core import urls
from pipeline.core.messages import Document
from pipeline.core.rules import Orders, Pace, Rules
from pipeline.core.secrets import Secrets
from pipeline.core.settings import Settings
from pipeline.steps.heartbeat import Heartbeat
from pipeline.steps.render.browser import Browser
from pipeline.steps.render.locate import find_browser
from pipeline.steps.render.loop import RenderLoop
from tests.support.runs import wait_until

#: The headless shell and the full browser differ in their flags, processes and prefetching.
both_browsers = pytest.mark.parametrize(
    "browser", sorted({find_browser(None), find_browser("chromium")} - {None})
)


def document(url, response, cookies=()):
    """Return what a worker would be given to render, had `url` answered with `response`."""
    head, _, body = response.partition(b"\r\n\r\n")
    lines = (line.partition(": ") for line in head.decode().split("\r\n")[1:])
    headers = {name.lower(): value for name, _, value in lines}
    return Document(0, url, headers, body, list(cookies))


def paths_found(rendered):
    """Return the paths of the links that a render added."""
    return {url.removeprefix(urls.origin_of(url)) for url in rendered.links["target"].to_pylist()}


@contextlib.contextmanager
def renderer(seed, browser=None, **settings):
    """Yield a function that renders documents at the same time, and returns the results."""
    hosts = frozenset([urls.host_of(seed)])
    orders = Orders(Pace(0, 1, None, {}))
    heartbeat = Heartbeat(lambda: False)
    path = find_browser(browser)
    assert path, f"{browser} is not installed"
    loop = RenderLoop(Rules(Settings(**settings), hosts, orders), Secrets(), [path], heartbeat)

    def render(*documents):
        results = []
        unsent = list(documents)
        while len(results) < len(documents):
            heartbeat.renew()
            report = loop.exchange(unsent, 1)
            assert not report.start_error
            results += report.rendered
            unsent = []
        return results

    try:
        yield render
    finally:
        heartbeat.end()
        loop.close()


class Tab:
    """A tab that a test drives as a user would. Each method blocks until the browser answers."""

    def __init__(self, width=1400, height=1000):
        self.faults = []  # uncaught exceptions, and what the browser refused to load
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._run(self._open())
        metrics = {"deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, **metrics)
        self.call("Runtime.enable")
        self.call("Log.enable")

    def call(self, method, **parameters):
        return self._run(self._tab.call(method, **parameters))

    def go(self, url):
        self.call("Page.navigate", url=url)
        self.until("document.readyState == 'complete' && location.href != 'about:blank'")

    def value(self, script):
        """Return the value of a script, or None if it throws."""
        answer = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        return None if "exceptionDetails" in answer else answer["result"].get("value")

    def until(self, script):
        return wait_until(lambda: self.value(script))

    def text(self, selector):
        return self.value(f"document.querySelector({json.dumps(selector)}).innerText") or ""

    def until_text(self, selector, words):
        wait_until(lambda: words in self.text(selector))

    def point(self, selector, text=""):
        """Return the middle of the first element that matches and holds this text."""
        return self.until(f"""(() => {{
            const node = [...document.querySelectorAll({json.dumps(selector)})]
                .find((each) => each.textContent.includes({json.dumps(text)})
                    && !each.disabled && !each.ariaDisabled);
            node.scrollIntoView({{block: "center", behavior: "instant"}});
            const box = node.getBoundingClientRect();
            return box.width && {{x: box.x + box.width / 2, y: box.y + box.height / 2}};
        }})()""")

    def click(self, selector, text="", *, times=1):
        mouse = {"button": "left", **self.point(selector, text)}
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **mouse)
        for count in range(1, times + 1):
            for kind in ("mousePressed", "mouseReleased"):
                self.call("Input.dispatchMouseEvent", type=kind, clickCount=count, **mouse)

    def type(self, selector, text):
        """Replace a field's text."""
        self.click(selector)
        self.value("document.activeElement.select()")
        self.call("Input.insertText", text=text)

    def enter(self, selector, text):
        """Replace a field's text, and press Enter."""
        self.type(selector, text)
        self.call(
            "Input.dispatchKeyEvent",
            type="keyDown",
            key="Enter",
            text="\r",
            windowsVirtualKeyCode=13,
        )

    def press(self, key, *, shift=False):
        """Press and release a key, which is named as in `KeyboardEvent.key`."""
        code = {"Tab": 9, "Enter": 13}.get(key, 0)
        fields = {"key": key, "modifiers": 8 if shift else 0, "windowsVirtualKeyCode": code}
        text = "\r" if key == "Enter" else ""
        self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **fields)
        self.call("Input.dispatchKeyEvent", type="keyUp", **fields)

    def become_phone(self):
        metrics = {"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": True}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)
        self.call("Emulation.setTouchEmulationEnabled", enabled=True, maxTouchPoints=2)

    def touch(self, *steps):
        """Put fingers down, move them and lift them. Each step lists the point of each finger."""
        for number, points in enumerate(steps):
            kind = "touchMove" if number else "touchStart"
            fingers = [{"id": finger, **point} for finger, point in enumerate(points)]
            self.call("Input.dispatchTouchEvent", type=kind, touchPoints=fingers)
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def download(self, selector, folder):
        """Click something that saves a file into a new folder, and return the file's path."""
        folder.mkdir()
        self.call("Page.setDownloadBehavior", behavior="allow", downloadPath=str(folder))
        self.click(selector)

        def saved():
            files = list(folder.iterdir())
            is_partial = any(each.match(".*") or each.match("*.crdownload") for each in files)
            return not is_partial and files

        return wait_until(saved)[0]

    def print(self, path):
        answer = self.call("Page.printToPDF", preferCSSPageSize=True)
        path.write_bytes(base64.b64decode(answer["data"]))

    def save(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def close(self):
        async def close():
            self._browser.close()
            await asyncio.sleep(0.1)

        with contextlib.suppress(Exception):
            self._run(close())

    async def _open(self):
        rules = Rules(Settings(allow_private=True), frozenset(), Orders(Pace(0, 1, None, {})))
        self._browser = await Browser.start(find_browser(None), rules)
        channel = self._browser.channel
        target = await channel.call("Target.createTarget", url="about:blank")
        self._tab = await channel.attach(target["targetId"])
        self._tab.on("Runtime.exceptionThrown", self.faults.append)
        self._tab.on("Log.entryAdded", self._logged)

    def _logged(self, event):
        if event["entry"]["source"] == "security":
            self.faults.append(event)

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(120)
