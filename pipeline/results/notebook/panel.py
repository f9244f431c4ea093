"""This module shows a running crawl as HTML."""

from __future__ import annotations

import math
import os
import shlex
from html import escape

from pipeline.control.command_queue import CommandQueue
from pipeline.core.keywords import in_keywords
from pipeline.core.progress import View
from pipeline.results.notebook import markup

_HOST_COLUMNS = ("host", "waiting", "done", "failed", "response", "state")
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
        "rendered": f"{counts['rendered']:,}",
    }
    if counts["to_render"]:
        numbers["to render"] = f"{counts['to_render']:,}"
    minutes, seconds = divmod(int(view["seconds"]), 60)
    hosts = [
        (
            host["host"],
            f"{host['waiting']:,}",
            f"{host['done']:,}",
            f"{host['failed']:,}",
            _response_time(host),
            host["state"],
        )
        for host in view["hosts"]
        if host["waiting"] or host["done"] or host["failed"] or host["access"]
    ][:_MAX_HOSTS]
    others = view["host_count"] - len(hosts)
    warnings = [event["text"] for event in view["events"] if event["warning"]][:_MAX_WARNINGS]
    return markup.box(
        markup.heading(os.path.basename(view["folder"]), view["state"], f"{minutes}:{seconds:02}"),
        _bar(counts),
        f'<div style="display:flex;gap:32px;justify-content:space-between">'
        f"{markup.tiles(numbers)}{_sparkline(view)}</div>",
        markup.table([_HOST_COLUMNS, *hosts]) if hosts else "",
        markup.line(f"and {others:,} more") if others > 0 else "",
        *(markup.line(in_keywords(text), f"color:{markup.AMBER}") for text in warnings),
        markup.line(in_keywords(view["error"]), f"color:{markup.RED}") if view["error"] else "",
        markup.line(_how_to_resume(view)) if view["state"] == "paused" else "",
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


def _how_to_resume(view: View) -> str:
    command = f"wavecrawl control {shlex.quote(view['folder'])} resume"
    return f"It is paused. To go on, press Resume, or run this in a terminal: {command}"


def _response_time(host: dict[str, float | None]) -> str:
    return "" if host["mean_seconds"] is None else f"{math.ceil(host['mean_seconds'] * 1000):,} ms"


def _bar(counts: dict[str, int]) -> str:
    """Return a bar on which each page and each render has an equal share."""
    shares = (
        (counts["done"] + counts["skipped"] + counts["rendered"], markup.BLUE),
        (counts["failed"], markup.RED),
        (counts["waiting"] + counts["to_render"], "transparent"),
    )
    parts = "".join(
        f'<div style="flex:{count};background:{colour}"></div>' for count, colour in shares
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
