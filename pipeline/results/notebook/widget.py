"""This module shows a run in a cell: a live panel, and below it buttons to pause and stop the run.

The panel is plain HTML, so a saved notebook keeps its last state. Only the buttons are a widget,
which is nothing without its kernel, so they are taken away when the run ends.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import ipywidgets
from IPython.core.getipython import get_ipython
from IPython.display import HTML, display

from pipeline.control import commands
from pipeline.control.command_queue import CommandQueue
from pipeline.results.notebook import markup, panel

_RENEWAL_SECONDS = 0.5
#: A notebook that was saved during a run would later show an error in place of the buttons.
_HIDING_LOST_BUTTONS = """<style class="wavecrawl-panel">
.jp-OutputArea-child:has(.wavecrawl-panel) + .jp-OutputArea-child:not(:has(button)) {
  display: none;
}</style>"""


def is_in_notebook() -> bool:
    return hasattr(get_ipython(), "kernel")


class LiveOutput:
    """Shows a run below the present cell, and keeps that up to date until the run has ended."""

    def __init__(self, command_queue: CommandQueue, *, shows_error: bool = True) -> None:
        self._command_queue = command_queue
        self._shows_error = shows_error
        self._screenshots = panel.Screenshots(command_queue)
        self._pause = ipywidgets.Button()
        self._stop = ipywidgets.Button(description="Stop", icon="stop")
        _on_click(self._pause, lambda: self._send(self._pause.description.lower()))
        _on_click(self._stop, lambda: self._send("stop"))
        self._set_buttons()
        self._figures = _Output(self._figures_html(), _HIDING_LOST_BUTTONS)
        self._buttons_output = display(ipywidgets.HBox([self._pause, self._stop]), display_id=True)
        self._pictures = _Output(str(self._screenshots))
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="wavecrawl-widget", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Show the last state now. Call it once the run has ended."""
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        while not (self._command_queue.view["ended"] or self._closing.wait(_RENEWAL_SECONDS)):
            self._renew()
        self._renew()
        self._buttons_output.update(HTML(""))

    def _renew(self) -> None:
        self._figures.show(self._figures_html())
        self._pictures.show(str(self._screenshots))
        self._set_buttons()

    def _figures_html(self) -> str:
        view = self._command_queue.view
        if view["ended"] and not self._shows_error:  # a run that never began leaves no panel
            return panel.figures(view | {"error": None}) if view["seconds"] else ""
        return panel.figures(view)

    def _set_buttons(self) -> None:
        state = self._command_queue.view["state"]
        label, icon = ("Resume", "play") if state == "paused" else ("Pause", "pause")
        self._pause.description, self._pause.icon = label, icon
        self._pause.disabled = self._stop.disabled = state in ("stopping", "finishing")

    def _send(self, command: str) -> None:
        commands.send(self._command_queue, command, {})


def _on_click(button: ipywidgets.Button, act: Callable[[], None]) -> None:
    """Act on each click once, even while a cell runs.

    A widget gets its messages only between cells, and no public interface has them sooner. From
    7.4, ipykernel asks a comm's private `_reply_subshell_for` where each is to go as it arrives.
    The test of the widget in JupyterLab fails if that changes.
    """
    acted_early = threading.Semaphore(0)

    def on_arrival(data: dict[str, Any], subshell: str | None) -> str | None:
        if data.get("content") == {"event": "click"}:
            acted_early.release()
            act()
        return subshell

    def on_delivery(_: ipywidgets.Button) -> None:
        if not acted_early.acquire(blocking=False):
            act()

    button.comm._reply_subshell_for = on_arrival
    button.on_click(on_delivery)


class _Output:
    """A piece of HTML below a cell, which is sent again only when it has changed."""

    def __init__(self, html: str, style: str = "") -> None:
        self._html = html
        self._style = style
        self._handle = display(HTML(style + markup.box(html)), display_id=True)

    def show(self, html: str) -> None:
        if html != self._html:
            self._html = html
            self._handle.update(HTML(self._style + markup.box(html)))
