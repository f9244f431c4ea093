"""The live widget of `pipeline.start`."""

from __future__ import annotations

import threading
import time
from weakref import WeakKeyDictionary

import ipywidgets

from pipeline.control import commands
from pipeline.control.command_queue import Desk
from pipeline.results.notebook import panel

_widgets: WeakKeyDictionary[Desk, ipywidgets.VBox] = WeakKeyDictionary()


def of(desk: Desk) -> ipywidgets.VBox:
    """One for a run, however often it is shown."""
    if desk not in _widgets:
        _widgets[desk] = _make(desk)
    return _widgets[desk]


def _make(desk: Desk) -> ipywidgets.VBox:
    figures, pictures, screenshots = ipywidgets.HTML(), ipywidgets.HTML(), panel.Screenshots(desk)
    pause, stop = ipywidgets.Button(), ipywidgets.Button(description="Stop", icon="stop")
    buttons = ipywidgets.HBox([pause, stop])

    def show() -> bool:
        view = desk.view
        figures.value, pictures.value = panel.figures(view), str(screenshots)
        is_paused = view["state"] == "paused"
        pause.description, pause.icon = ("Resume", "play") if is_paused else ("Pause", "pause")
        pause.disabled = stop.disabled = view["state"] in ("stopping", "finishing")
        buttons.layout.display = "none" if view["ended"] else None
        return not view["ended"]

    def keep_showing() -> None:
        while show():
            time.sleep(0.5)

    pause.on_click(lambda _: commands.send(desk, pause.description.lower(), {}))
    stop.on_click(lambda _: commands.send(desk, "stop", {}))
    show()
    threading.Thread(target=keep_showing, name="wavecrawl-widget", daemon=True).start()
    return ipywidgets.VBox([figures, buttons, pictures])
