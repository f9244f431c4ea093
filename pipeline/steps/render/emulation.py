"""Make a tab look like the device that the settings describe: its screen and its client hints."""

from __future__ import annotations

import re

from pipeline.core.agents import product_token
from pipeline.core.settings import PHONE, Settings
from pipeline.steps.render.devtools import Message

#: The first of these words that a User-Agent has gives the platform of its client hints.
_PLATFORMS = {
    "Android": "Android",
    "Windows": "Windows",
    "Macintosh": "macOS",
    "CrOS": "Chrome OS",
    "Linux": "Linux",
}


def screen(settings: Settings) -> Message:
    """Return the parameters of `Emulation.setDeviceMetricsOverride`."""
    width, height = settings.screen_size()
    is_phone = settings.viewport == PHONE
    return {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": is_phone}


def identity(user_agent: str) -> Message:
    """Return the parameters of `Emulation.setUserAgentOverride`, with hints that fit the agent.

    Firefox and Safari send no client hints, so an agent that poses as one of them gets none.
    """
    chrome = re.search(r"\bChrome/([\d.]+)", user_agent)
    name = product_token(user_agent)
    versions = {}
    if chrome:
        edge = re.search(r"\bEdgA?/([\d.]+)", user_agent)
        own = {"Microsoft Edge": edge[1]} if edge else {"Google Chrome": chrome[1]}
        versions = {"Chromium": chrome[1]} | (own if name == "mozilla" else {})
    if name not in ("mozilla", "") and name.isascii():
        product = re.search(rf"({re.escape(name)})(?:/([\d.]+))?", user_agent, re.IGNORECASE)
        versions[product[1] if product else name] = (product and product[2]) or "0"
    if not versions:
        return {"userAgent": user_agent}
    hints = {
        "brands": [{"brand": b, "version": v.partition(".")[0]} for b, v in versions.items()],
        "fullVersionList": [{"brand": b, "version": v} for b, v in versions.items()],
        "fullVersion": next(iter(versions.values())),
        "platform": next((each for word, each in _PLATFORMS.items() if word in user_agent), ""),
        "mobile": "Mobile" in user_agent,
        **dict.fromkeys(("platformVersion", "architecture", "model"), ""),
    }
    return {"userAgent": user_agent, "userAgentMetadata": hints}
