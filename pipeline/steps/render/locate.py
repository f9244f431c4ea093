"""Find Chromium on this machine."""

from __future__ import annotations

import shutil

INSTALL = (
    "install it (`apt install chromium-headless-shell`, `brew install --cask chromium`) "
    "or name it with --browser"
)
# The headless shell comes first: it renders about twice as fast.
_NAMES = (
    "chromium-headless-shell",
    "chrome-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome-stable",
    "google-chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


def find_browser(given: str | None) -> str | None:
    """Return the path of the `given` program or else of any Chromium, or None if there is none."""
    return next(filter(None, map(shutil.which, [given] if given else _NAMES)), None)


def not_found(given: str | None) -> str:
    """Return the message for when `find_browser` has found nothing."""
    if given:
        return f"--browser {given} is not a program; give the path of a Chromium"
    return f"Chromium was not found; {INSTALL}"
