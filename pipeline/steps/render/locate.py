"""Find Chromium on this machine."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path

INSTALL = (
    "install it (`apt install chromium-headless-shell`, `snap install chromium`, "
    "`brew install --cask google-chrome`) or name it with --browser"
)
_SNAP = "/snap/bin/chromium"
# The headless shell comes first: it renders about twice as fast.
_NAMES = (
    "chromium-headless-shell",
    "chrome-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome-stable",
    "google-chrome",
    _SNAP,
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)


def find_browsers(given: str | None) -> list[str]:
    """Return the path of the `given` program, or else of each Chromium in the order to try them."""
    paths = filter(None, map(shutil.which, [given] if given else _NAMES))
    return list(dict.fromkeys(map(os.path.abspath, paths)))


def find_browser(given: str | None) -> str | None:
    """Return the path of the first program to try, if there is one."""
    return next(iter(find_browsers(given)), None)


def is_snap(path: str) -> bool:
    """Say whether a program is the snap of Chromium, or Ubuntu's script that starts it."""
    with contextlib.suppress(OSError), open(path, "rb") as program:
        start = program.read(8192)
        if start.startswith(b"#!") and _SNAP.encode() in start:
            return True
    return Path(path).resolve().name == "snap"  # each command of a snap is a link to that program


def not_found(given: str | None) -> str:
    """Return the message for when `find_browser` has found nothing."""
    if given:
        return f"--browser {given} is not a program; give the path of a Chromium"
    return f"Chromium was not found; {INSTALL}"
