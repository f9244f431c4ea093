"""The Crawl tab of Dask's dashboard, which charts the samples of the running crawls.

This runs in the scheduler's process. All that it takes from `distributed.dashboard` is internal to
Dask, so whoever imports or calls it must survive an error; see `clusters.optional`.
"""

from __future__ import annotations

import asyncio
import functools
import html
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from bokeh.layouts import column, grid
from bokeh.models import (
    AdaptiveTicker,
    ColumnDataSource,
    CustomJSTickFormatter,
    DataRange1d,
    NumeralTickFormatter,
)
from bokeh.models.widgets.markups import Div
from bokeh.plotting import figure
from distributed import Scheduler
from distributed.dashboard.components.scheduler import BOKEH_THEME, env
from distributed.dashboard.core import BokehApplication
from distributed.dashboard.scheduler import template_variables
from tornado.ioloop import IOLoop

Sample = dict[str, Any]
#: Gives the samples that a scheduler holds, each after its Unix time, the oldest first.
ReadSamples = Callable[[Scheduler], Iterable[tuple[float, Sample]]]


class _Chart(NamedTuple):
    column: str
    title: str
    colour: str
    number_format: str


_CHARTS = (
    _Chart("pages", "Pages/s", "#2f7fed", "0,0.[0]"),
    _Chart("bytes", "Bytes/s", "#0e9aa7", "0.[0] b"),
    _Chart("waiting", "Frontier: tasks waiting", "#7447d1", "0,0.[0]"),
    _Chart("errors", "Errors/s", "#d92d20", "0,0.[00]"),
)
_MAX_POINTS = 3600
#: A crawl counts towards a point only if it has sent a sample this shortly before.
_LIVE_SECONDS = 3
_UPDATE_SECONDS = 0.5
#: Dask's navigation floats above the page, and in a narrow window it would cover the heading.
_TEMPLATE = """{% extends "simple.html" %}{% block extra_resources %}<style>
  body { display: flex; flex-direction: column; padding-top: 0; }
  .navbar { position: static; margin: 0 -10px; }
  .navbar li a { padding-inline: 11px; }
  .content { flex: 1; min-height: 0; }
</style>{% endblock %}"""


def add(scheduler: Scheduler, read_samples: ReadSamples) -> None:
    """Serve the tab at /crawl and list it in the navigation, unless it is there already."""
    if _application_at(scheduler, "/crawl"):
        return
    variables = template_variables(scheduler)  # memoized, so all tabs share its list of pages
    prefix = _application_at(scheduler, "/status").prefix
    documents = {"/crawl": functools.partial(_fill_document, read_samples)}
    application = BokehApplication(documents, scheduler, prefix, variables)
    scheduler.http_application.add_application(application)
    application.initialize(IOLoop.current())
    application.start()
    variables["pages"].insert(1, "crawl")


async def wait_for_update(scheduler: Scheduler) -> None:
    """Return once the browsers that have the tab open, if any, show the newest sample."""
    application = _application_at(scheduler, "/crawl")
    if application and any(each.connection_count for each in application.get_sessions("/crawl")):
        await asyncio.sleep(2 * _UPDATE_SECONDS)


def remove(scheduler: Scheduler) -> None:
    if application := _application_at(scheduler, "/crawl"):
        scheduler.http_application.applications.remove(application)
        template_variables(scheduler)["pages"].remove("crawl")
        application.stop()


def _application_at(scheduler: Scheduler, path: str) -> Any:
    """Return the Bokeh server that serves `path`, or None."""
    applications = scheduler.http_application.applications
    return next((each for each in applications if path in getattr(each, "app_paths", ())), None)


def _fill_document(
    read_samples: ReadSamples, scheduler: Scheduler, variables: dict[str, Any], document: Any
) -> None:
    """Build the tab for one browser, and have it kept up to date."""
    columns = ["time", *(chart.column for chart in _CHARTS)]
    source = ColumnDataSource({name: [] for name in columns})
    heading = Div(styles={"font-size": "15px", "padding": "6px 10px"})
    shown_until = 0.0

    def update() -> None:
        """Add a point for each new sample. Crawls that share the cluster are added up."""
        nonlocal shown_until
        points: dict[str, Any] = {name: [] for name in columns}
        latest: dict[str, tuple[float, Sample]] = {}
        for moment, sample in read_samples(scheduler):
            latest[sample["folder"]] = (moment, sample)
            if moment <= shown_until:
                continue
            shown_until = moment
            live = [each for when, each in latest.values() if when > moment - _LIVE_SECONDS]
            points["time"].append(moment * 1000)
            points["waiting"].append(sum(each["counts"]["waiting"] for each in live))
            for name in ("pages", "bytes", "errors"):
                points[name].append(sum(each["rate"][name] for each in live))
        if points["time"]:
            source.stream(points, _MAX_POINTS)
            heading.text = "<br>".join(map(_heading_line, live))

    update()
    times = DataRange1d(range_padding=0)
    plots = [_plot(chart, source, times) for chart in _CHARTS]
    plot_grid = grid(plots, ncols=2, sizing_mode="stretch_both")
    document.add_root(column(heading, plot_grid, sizing_mode="stretch_both"))
    document.add_periodic_callback(update, 1000 * _UPDATE_SECONDS)
    document.title = "Dask: Crawl"
    document.theme = BOKEH_THEME
    document.template = env.from_string(_TEMPLATE)
    document.template_variables.update(variables)


def _plot(chart: _Chart, source: ColumnDataSource, times: DataRange1d) -> Any:
    plot: Any = figure(
        title=chart.title,
        x_axis_type="datetime",
        x_range=times,
        y_range=DataRange1d(start=0, min_interval=1),
        sizing_mode="stretch_both",
        tools="",
        toolbar_location=None,
    )
    plot.varea(x="time", y1=0, y2=chart.column, source=source, color=chart.colour, alpha=0.15)
    plot.line(x="time", y=chart.column, source=source, color=chart.colour, line_width=2)
    plot.yaxis.formatter = NumeralTickFormatter(format=chart.number_format)
    # Bokeh's own labels are in UTC, and the browser alone knows the reader's time zone.
    plot.xaxis.formatter = CustomJSTickFormatter(code="return new Date(tick).toLocaleTimeString()")
    plot.xaxis.ticker.desired_num_ticks = 3
    if chart.column == "bytes":
        plot.yaxis.ticker = AdaptiveTicker(base=1024, mantissas=[2**n for n in range(10)])
    plot.min_border_left = 70
    plot.min_border_right = 25
    return plot


def _heading_line(sample: Sample) -> str:
    counts = "{done:,} done, {waiting:,} waiting, {failed:,} failed".format_map(sample["counts"])
    name = html.escape(sample["folder"].rpartition("/")[2])
    note = " · this tab is no longer updated" if sample.get("has_ended") else ""
    return f"<b>{name}</b> · {html.escape(sample['state'])} · {counts}{note}"
