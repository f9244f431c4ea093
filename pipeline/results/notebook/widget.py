"""The live widget of `pipeline.start`."""

from __future__ import annotations

import threading
import time
from weakref import WeakKeyDictionary

import ipywidgets

from pipeline.control import commands
from pipeline.control.command_queue import CommandQueue
from pipeline.results.notebook import panel

_widgets: WeakKeyDictionary[CommandQueue, ipywidgets.VBox] = WeakKeyDictionary()


def of(command_queue: CommandQueue) -> ipywidgets.VBox:
    """One for a run, however often it is shown."""
    if command_queue not in _widgets:
        _widgets[command_queue] = _make(command_queue)
    return _widgets[command_queue]


def _make(command_queue: CommandQueue) -> ipywidgets.VBox:
    figures, pictures, screenshots = (
        ipywidgets.HTML(),
        ipywidgets.HTML(),
        panel.Screenshots(command_queue),
    )
    pause, stop = ipywidgets.Button(), ipywidgets.Button(description="Stop", icon="stop")
    buttons = ipywidgets.HBox([pause, stop])

    def show() -> bool:
        view = command_queue.view
        figures.value, pictures.value = panel.figures(view), str(screenshots)
        is_paused = view["state"] == "paused"
        pause.description, pause.icon = ("Resume", "play") if is_paused else ("Pause", "pause")
        pause.disabled = stop.disabled = view["state"] in ("stopping", "finishing")
        buttons.layout.display = "none" if view["ended"] else None
        return not view["ended"]

    def keep_showing() -> None:
        while show():
            time.sleep(0.5)

    pause.on_click(lambda _: commands.send(command_queue, pause.description.lower(), {}))
    stop.on_click(lambda _: commands.send(command_queue, "stop", {}))
    show()
    threading.Thread(target=keep_showing, name="wavecrawl-widget", daemon=True).start()
    return ipywidgets.VBox([figures, buttons, pictures])
