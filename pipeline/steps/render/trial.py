"""Find out whether this machine can render, by rendering a page that loads nothing."""

from __future__ import annotations

from pipeline.core.messages import Document
from pipeline.core.rules import Orders, Pace, Rules
from pipeline.core.secrets import Secrets
from pipeline.core.settings import Settings
from pipeline.steps.heartbeat import Heartbeat
from pipeline.steps.render.locate import find_browsers, not_found
from pipeline.steps.render.loop import RenderLoop

_HTML = b"<link rel=icon href=data:,><p>Trial<script>document.title = 6 * 7</script>"


def try_browsers(given: str | None) -> tuple[str | None, list[str]]:
    """Return a sentence on the first browser that renders, and one on each that fails before."""
    paths = find_browsers(given)
    failures = [] if paths else [not_found(given)]
    for path in paths:
        failure = _failure_of(path)
        if failure is None:
            return f"{path} runs scripts and takes screenshots", failures
        failures.append(failure)
    return None, failures


def _failure_of(path: str) -> str | None:
    rules = Rules(Settings(), frozenset(), Orders(Pace(0, 1, None, {})))
    heartbeat = Heartbeat(lambda: False)
    loop = RenderLoop(rules, Secrets(), [path], heartbeat)
    try:
        page = Document(0, "http://trial.invalid/", {"content-type": "text/html"}, _HTML)
        report = loop.exchange([page], 1)
        while not (report.rendered or report.start_error):
            heartbeat.renew()
            report = loop.exchange([], 1)
    finally:
        heartbeat.end()
        loop.close()
    if report.start_error:
        return f"{report.start_error}; mend that, or name another Chromium with --browser"
    [rendered] = report.rendered
    if rendered.screenshot and rendered.title == "42":
        return None
    return f"{path} does not render ({rendered.error}); name another Chromium with --browser"
