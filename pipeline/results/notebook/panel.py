"""This module shows a running crawl as HTML that is renewed each second."""

from __future__ import annotations

import contextlib
import math
import os
import threading
from collections.abc import Iterator
from html import escape

from pipeline.control.command_queue import CommandQueue
from pipeline.core.progress import View
from pipeline.results.notebook import markup
from pipeline.store.locations import files_at

_MAX_HOSTS = 5
_MAX_WARNINGS = 3
_MAX_SCREENSHOTS = 6


def figures(view: View) -> str:
    """Return the HTML for a run's counts, rate, hosts and warnings."""
    counts, ended = view["counts"], view["ended"]
    rate = view["totals"]["pages"] / max(view["seconds"], 0.1) if ended else view["rate"]["pages"]
    numbers = {name: f"{counts[name]:,}" for name in ("done", "waiting", "failed")}
    numbers |= {
        "pages/s": f"{rate:,.1f}" if rate < 100 else f"{rate:,.0f}",
        "rendered": f"{view['totals']['renders']:,}",
    }
    minutes, seconds = divmod(int(view["seconds"]), 60)
    hosts = [
        (
            host["host"],
            f"{host['waiting']:,}",
            f"{host['done']:,}",
            _response_time(host),
            host["state"],
        )
        for host in view["hosts"]
        if host["waiting"] or host["done"] or host["access"]
    ][:_MAX_HOSTS]
    others = view["host_count"] - len(hosts)
    warnings = [event["text"] for event in view["events"] if event["warning"]][:_MAX_WARNINGS]
    return markup.box(
        markup.heading(os.path.basename(view["folder"]), view["state"], f"{minutes}:{seconds:02}"),
        _bar(counts),
        f'<div style="display:flex;gap:32px;justify-content:space-between">'
        f"{markup.tiles(numbers)}{_sparkline(view)}</div>",
        markup.table([("host", "waiting", "done", "response", "state"), *hosts]) if hosts else "",
        markup.line(f"and {others:,} more") if others > 0 else "",
        *(markup.line(text, f"color:{markup.AMBER}") for text in warnings),
        markup.line(view["error"], f"color:{markup.RED}") if view["error"] else "",
        _link(view["dashboard"]) if view["dashboard"] and not ended else "",
    )


class Screenshots:
    """A run's newest screenshots, which `str` gives as HTML. Each is shrunk only once."""

    def __init__(self, command_queue: CommandQueue) -> None:
        self._command_queue = command_queue
        self._thumbnails: dict[str, str] = {}  # as HTML, by the screenshot's id

    def __str__(self) -> str:
        pngs = self._command_queue.screenshots
        thumbnails = {}
        for shot in self._command_queue.view["screenshots"][:_MAX_SCREENSHOTS]:
            if png := pngs.get(shot["id"]):
                earlier = self._thumbnails.get(shot["id"])
                thumbnails[shot["id"]] = earlier or markup.thumbnail(
                    png, shot["url"], shot["title"]
                )
        self._thumbnails = thumbnails
        return markup.box(markup.grid(thumbnails.values(), 135)) if thumbnails else ""


@contextlib.contextmanager
def shown(out: str) -> Iterator[CommandQueue | None]:
    """Show a live panel while a cell waits for its crawl. Outside a notebook, yield None.

    The panel has no buttons, because a kernel that is busy with the cell could not answer them.
    """
    from IPython.core.getipython import get_ipython
    from IPython.display import HTML, display

    if not hasattr(get_ipython(), "kernel"):
        yield None
        return
    command_queue = CommandQueue(str(files_at(out)))
    ended = threading.Event()
    screenshots = Screenshots(command_queue)
    output = display(HTML(figures(command_queue.view)), display_id=True)

    def keep_showing() -> None:
        while not ended.wait(1):
            output.update(HTML(markup.box(figures(command_queue.view), str(screenshots))))

    thread = threading.Thread(target=keep_showing, daemon=True)
    thread.start()
    try:
        yield command_queue
    finally:
        ended.set()
        thread.join()
        # The cell itself shows an error, and a run that never began leaves no panel.
        view = command_queue.view
        output.update(HTML(figures(view | {"error": None}) if view["seconds"] else ""))


def _response_time(host: dict[str, float | None]) -> str:
    return "" if host["mean_seconds"] is None else f"{math.ceil(host['mean_seconds'] * 1000):,} ms"


def _bar(counts: dict[str, int]) -> str:
    shares = (("done", markup.BLUE), ("failed", markup.RED), ("waiting", "transparent"))
    parts = "".join(
        f'<div style="flex:{counts[name]};background:{colour}"></div>' for name, colour in shares
    )
    style = "display:flex;height:6px;border-radius:3px;overflow:hidden;background:#8884"
    return f'<div style="{style}">{parts}</div>'


def _sparkline(view: View) -> str:
    rates = [point["pages"] for point in view["rates"]]
    if len(rates) < 2:
        return ""
    top = max(rates) or 1
    step = 260 / (len(rates) - 1)
    points = " ".join(f"{n * step:.0f},{45 - 42 * rate / top:.0f}" for n, rate in enumerate(rates))
    return (
        '<svg width="260" height="46" style="flex:none"><title>pages/s</title>'
        f'<polygon points="0,46 {points} 260,46" fill="{markup.BLUE}22"/>'
        f'<polyline points="{points}" fill="none" stroke="{markup.BLUE}" stroke-width="1.5"/></svg>'
    )


def _link(url: str) -> str:
    style = f"color:{markup.BLUE}"
    return f'<div><a href="{escape(url)}" target="_blank" style="{style}">Dask dashboard</a></div>'
