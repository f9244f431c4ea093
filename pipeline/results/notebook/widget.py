"""This is the live widget of `pipeline.start`: a run's panel, with buttons to pause and stop it."""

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
    """Return a run's widget. A run has only one, however often it is shown."""
    if command_queue not in _widgets:
        _widgets[command_queue] = _make(command_queue)
    return _widgets[command_queue]


def _make(command_queue: CommandQueue) -> ipywidgets.VBox:
    figures = ipywidgets.HTML()
    pictures = ipywidgets.HTML()
    screenshots = panel.Screenshots(command_queue)
    pause = ipywidgets.Button()
    stop = ipywidgets.Button(description="Stop", icon="stop")
    buttons = ipywidgets.HBox([pause, stop])

    def show() -> bool:
        """Bring the widget up to date, and say whether the run goes on."""
        view = command_queue.view
        figures.value = panel.figures(view)
        pictures.value = str(screenshots)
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
