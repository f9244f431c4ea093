"""One function for each command, under the command's name.

Each returns the exit status. Each imports its heavy modules itself, so that no command and no
usage error waits for those of another.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import signal
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import pipeline
from pipeline import api, graph
from pipeline.cli.parsing_workers import client_for
from pipeline.clusters.workers import LocalWorkers
from pipeline.core.errors import InputError, WavecrawlError
from pipeline.core.logs import printable
from pipeline.core.settings import DECLARATIONS, Settings, flag_of, names_for, parse_values
from pipeline.core.startup import settle
from pipeline.run.interrupts import stop_requests
from pipeline.run.plan import Plan, make_mapping_plan, make_plan

#: Exit statuses. docs/settings.md lists them all.
INCOMPLETE = 3
INTERRUPTED = 130


def _given_settings(arguments: Namespace) -> dict[str, Any]:
    """Return the parsed value of each setting that the command line gives."""
    values = {name: value for name, value in vars(arguments).items() if name in DECLARATIONS}
    return parse_values(values, flag_of)


def run(arguments: Namespace) -> int:
    with contextlib.ExitStack() as stack:
        report = stack.enter_context(_reporting_as_json()) if arguments.json else {}
        plan = make_plan(arguments.urls, _given_settings(arguments), arguments.config)
        report["folder"] = plan.out
        report["exit_status"] = exit_status = _carry_out(plan)
    return exit_status


@contextlib.contextmanager
def _reporting_as_json() -> Iterator[dict[str, Any]]:
    """Print one object as the block ends, even by an error. Nothing else goes to stdout."""
    report: dict[str, Any] = {"folder": None, "exit_status": 1, "error": None}
    began = time.monotonic()
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield report
    except WavecrawlError as error:
        report |= {"exit_status": 2 if isinstance(error, InputError) else 1, "error": error.args[0]}
        raise
    finally:
        report["seconds"] = round(time.monotonic() - began, 1)
        if report["folder"] and report["exit_status"] != 2:  # or it tells of an earlier run
            with contextlib.suppress(WavecrawlError, OSError):
                report |= api.open(report["folder"]).status()
        print(json.dumps(report, indent=2))


def shell(arguments: Namespace) -> int:
    from pipeline.cli import workbench

    return workbench.shell(arguments)


def try_(arguments: Namespace) -> int:
    from pipeline.cli import workbench

    return workbench.try_(arguments)


def map(arguments: Namespace) -> int:
    values = {k: v for k, v in vars(arguments).items() if k not in ("command", "folder")}
    return _carry_out(
        make_mapping_plan(arguments.folder, parse_values(values, flag_of)), is_mapping=True
    )


def rake(arguments: Namespace) -> int:
    from pipeline.rake import command

    shared = names_for("rake")
    values = {name: value for name, value in vars(arguments).items() if name in shared}
    arguments.blessed = arguments.file or arguments.blessed
    command.rake(arguments, parse_values(values, flag_of))
    return 0


def _carry_out(plan: Plan, *, is_mapping: bool = False) -> int:
    """Run a plan. Local workers start first, so that their imports run beside the driver's."""
    with contextlib.ExitStack() as stack:
        workers = None
        if plan.is_local:
            workers = stack.enter_context(contextlib.closing(LocalWorkers(plan.settings.workers)))
        gc.disable()
        if is_mapping:
            from pipeline.run.mapping import run as carry_out
        else:
            from pipeline.run.runner import run as carry_out

        settle()
        was_interrupted = stack.enter_context(
            stop_requests([signal.SIGINT, signal.SIGTERM], _announce_stop, _exit_at_once)
        )
        facts = carry_out(plan, was_interrupted, workers).status()
    if was_interrupted():
        return INTERRUPTED
    if facts["state"] != "incomplete" or is_mapping:
        return 0
    if plan.settings.quiet:
        print(
            f"wavecrawl: the crawl is incomplete: {printable(facts['shortfall'])}", file=sys.stderr
        )
    return INCOMPLETE


def status(arguments: Namespace) -> int:
    from pipeline.results.analysis.status import summary

    crawl = api.open(arguments.folder)
    facts = crawl.status()
    is_as_typed = os.path.abspath(arguments.folder) == crawl.path
    folder = arguments.folder if is_as_typed else crawl.path
    print(json.dumps(facts, indent=2) if arguments.json else summary(facts, folder))
    return 0


def doctor(arguments: Namespace) -> int:
    from pipeline.cli import doctor

    return doctor.examine(Settings(**_given_settings(arguments)))


def control(arguments: Namespace) -> int:
    from pipeline.cli import control

    return control.control(arguments)


def why(arguments: Namespace) -> int:
    print(api.open(arguments.folder).why(arguments.url))
    return 0


def release(arguments: Namespace) -> int:
    from pipeline.run import steering

    print(steering.send(arguments.folder, "release", {"pattern": arguments.pattern}))
    return 0


def draw(arguments: Namespace) -> int:
    from pipeline.results.drawing import ecosystem

    options = {name: getattr(arguments, name) for name in ("top", "focus", "screenshots")}
    if ecosystem.is_output(arguments.folder):
        file = arguments.file or os.path.join(arguments.folder, "valuenetwork.svg")
        written = graph.draw(graph.value_network(arguments.folder), file, **options)
    else:
        written = graph.draw(api.open(arguments.folder), arguments.file, **options)
    print(*written, sep="\n")
    return 0


def report(arguments: Namespace) -> int:
    print(pipeline.report(arguments.folder, arguments.file, screenshots=arguments.screenshots))
    return 0


def audit(arguments: Namespace) -> int:
    from pipeline.cli import gates

    return gates.audit(arguments)


def diff(arguments: Namespace) -> int:
    from pipeline.cli import gates

    return gates.diff(arguments)


def export(arguments: Namespace) -> int:
    options = {name: getattr(arguments, name) for name in ("table", "extract", "raw", "since")}
    with client_for(arguments) as client:
        count = pipeline.export(
            arguments.folder, arguments.format, arguments.file, client=client, **options
        )
    print(f"Items written: {count:,}", file=sys.stderr)
    return 0


def _announce_stop() -> None:
    os.write(sys.stderr.fileno(), b"\nStopping within 30 s; press Ctrl-C again to leave at once.\n")


def _exit_at_once() -> None:
    """End the process. That is safe, since commits are atomic and workers end with their driver."""
    if sys.stderr.isatty():
        os.write(sys.stderr.fileno(), b"\x1b[?25h\n")  # the progress display hides the cursor
    os._exit(INTERRUPTED)
