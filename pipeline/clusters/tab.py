"""The Crawl tab of Dask's dashboard. This runs in the scheduler."""

from __future__ import annotations

import html
from typing import Any

from bokeh.layouts import column, grid
from bokeh.models import AdaptiveTicker, ColumnDataSource, DataRange1d, NumeralTickFormatter
from bokeh.models.widgets.markups import Div
from bokeh.plotting import figure
from distributed import Scheduler
from distributed.dashboard.components.scheduler import BOKEH_THEME, env
from distributed.dashboard.core import BokehApplication
from distributed.dashboard.scheduler import template_variables
from tornado.ioloop import IOLoop

from pipeline.clusters import metrics

#: Each chart's column, title, colour and format of numbers.
_CHARTS = (
    ("pages", "Pages/s", "#2f7fed", "0,0.[0]"),
    ("bytes", "Bytes/s", "#0e9aa7", "0.[0] b"),
    ("waiting", "Frontier: tasks waiting", "#7447d1", "0,0.[0]"),
    ("errors", "Errors/s", "#d92d20", "0,0.[00]"),
)
_POINTS = 3600


def add(scheduler: Scheduler) -> None:
    if _serving(scheduler, "/crawl"):
        return
    variables = template_variables(scheduler)  # the other tabs' navigation shares its lists
    variables["pages"].insert(1, "crawl")
    prefix = _serving(scheduler, "/status").prefix
    application = BokehApplication({"/crawl": _document}, scheduler, prefix, variables)
    scheduler.http_application.add_application(application)
    application.initialize(IOLoop.current())
    application.start()


def remove(scheduler: Scheduler) -> None:
    if application := _serving(scheduler, "/crawl"):
        scheduler.http_application.applications.remove(application)
        template_variables(scheduler)["pages"].remove("crawl")
        application.stop()


def _serving(scheduler: Scheduler, path: str) -> Any:
    applications = scheduler.http_application.applications
    return next((each for each in applications if path in getattr(each, "app_paths", ())), None)


def _document(scheduler: Scheduler, extra: dict[str, Any], document: Any) -> None:
    source = ColumnDataSource({name: [] for name in ("time", *(chart[0] for chart in _CHARTS))})
    heading, shown_until = Div(styles={"font-size": "15px", "padding": "6px 10px"}), 0.0
    latest: dict[str, dict[str, Any]] = {}

    def update() -> None:
        """Crawls that share the cluster are added up."""
        nonlocal shown_until
        new: dict[str, Any] = {name: [] for name in source.data}
        heard: dict[str, float] = {}
        for moment, sample in metrics.samples(scheduler):
            latest[sample["folder"]], heard[sample["folder"]] = sample, moment
            if moment > shown_until:
                live = [latest[folder] for folder, when in heard.items() if when > moment - 3]
                new["time"].append((shown_until := moment) * 1000)
                new["waiting"].append(sum(each["counts"]["waiting"] for each in live))
                for name in ("pages", "bytes", "errors"):
                    new[name].append(sum(each["rate"][name] for each in live))
        if new["time"]:
            source.stream(new, _POINTS)
            heading.text = "<br>".join(map(_line, live))

    update()
    times = DataRange1d(range_padding=0)
    charts = [_chart(source, times, *chart) for chart in _CHARTS]
    document.add_root(
        column(
            heading, grid(charts, ncols=2, sizing_mode="stretch_both"), sizing_mode="stretch_both"
        )
    )
    document.add_periodic_callback(update, 1000)
    document.title, document.theme = "Dask: Crawl", BOKEH_THEME
    document.template = env.get_template("simple.html")
    document.template_variables.update(extra)


def _chart(
    source: ColumnDataSource, times: DataRange1d, name: str, title: str, colour: str, form: str
) -> Any:
    chart: Any = figure(
        title=title,
        x_axis_type="datetime",
        x_range=times,
        y_range=DataRange1d(start=0, min_interval=1),
        sizing_mode="stretch_both",
        tools="",
        toolbar_location=None,
    )
    chart.varea(x="time", y1=0, y2=name, source=source, color=colour, alpha=0.15)
    chart.line(x="time", y=name, source=source, color=colour, line_width=2)
    chart.yaxis.formatter = NumeralTickFormatter(format=form)
    if name == "bytes":
        chart.yaxis.ticker = AdaptiveTicker(base=1024, mantissas=[2**n for n in range(10)])
    chart.min_border_left, chart.min_border_right = 70, 25
    return chart


def _line(sample: dict[str, Any]) -> str:
    counts = "{done:,} done, {waiting:,} waiting, {failed:,} failed".format_map(sample["counts"])
    name = html.escape(sample["folder"].rpartition("/")[2])
    return f"<b>{name}</b> · {html.escape(sample['state'])} · {counts}"
