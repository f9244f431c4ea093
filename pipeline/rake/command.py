"""This is the `rake` command. It runs a crawl with rake's handlers, and then writes the output.

Results that are too poor never replace earlier ones, unless `--skip-restart` asks for that.
"""

from __future__ import annotations

import os
import re
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import pipeline
from pipeline import Crawl, Fail, Handlers, InputError
from pipeline.rake import blessed
from pipeline.rake.effects import REFUSALS
from pipeline.rake.output import Output
from pipeline.rake.repositories import Repositories
from pipeline.rake.results import Results
from pipeline.rake.services import declare_services

#: The limits are high, because the document of a package with thousands of versions has tens of
#: megabytes.
_FIXED_SETTINGS: dict[str, Any] = {
    "delay": 0,
    "timeout": 120,
    "max_bytes": "500MB",
    "bodies": False,
    "render": "none",
    "draw": False,
}


def rake(flags: Namespace, where: dict[str, Any]) -> None:
    """Run the command. `where` has the settings that say where it runs, such as `workers`."""
    entries = blessed.read(os.path.expanduser(flags.blessed))
    output = Output(flags.out, is_history=flags.out_mode == "history")
    if Path(flags.out).resolve().is_relative_to(Path(flags.state).resolve()):
        raise InputError("--out must lie outside --state")
    handlers = Handlers()
    packages = declare_services(flags, handlers)
    repositories = Repositories(packages)
    for method in (*repositories.handlers(), *packages.handlers(), *packages.forges.handlers()):
        handlers.on(method.__name__, statuses=REFUSALS)(method)
    handlers.on_start(lambda: map(repositories.seed, entries))
    summary: list[str] = []
    handlers.on_end(lambda crawl: summary.extend(_export(crawl, output, flags)))
    try:
        pipeline.crawl(
            handlers=handlers,
            out=flags.state,
            out_mode="last" if flags.skip_restart and not flags.force_restart else "history",
            restart=flags.force_restart,
            retry_failed=flags.retry,
            cache=flags.cache,
            prefer_cache=flags.prefer_cache,
            concurrency=flags.concurrency,
            per_host=flags.concurrency,
            retries=flags.max_retries,
            max_depth=flags.max_depth,
            quiet=flags.quiet,
            **_FIXED_SETTINGS | where,
        )
    except pipeline.WavecrawlError as error:
        # What a crawl calls --out is rake's --state.
        raise type(error)(re.sub(r"(give|another) --out", r"\1 --state", error.args[0])) from error
    if not flags.quiet:
        lines = (line if line.isprintable() else repr(line) for line in summary)
        print(*lines, sep="\n", file=sys.stderr)


def _export(crawl: Crawl, output: Output, flags: Namespace) -> list[str]:
    """Write the output files, and return the lines to print."""
    results = Results(crawl)
    status = crawl.status()
    obstacle = None if flags.skip_restart else _obstacle(results, status)
    if obstacle:
        raise Fail(f"{obstacle}, and with --skip-restart it writes what there is")
    results.errors += [
        {"type": "service", "url": origin, "error": f"given up with tasks left: {reason}"}
        for origin, reason in sorted(status["given_up"].items())
    ]
    settings = {
        "concurrency": flags.concurrency,
        "maxDepth": flags.max_depth,
        "maxRetries": flags.max_retries,
    }
    try:
        folder = output.write(crawl, results, settings, with_times=not flags.skip_times)
    except OSError as error:
        raise Fail(
            f"cannot write {error.filename}: {error.strerror}; the same command tries again"
        ) from None
    lines = [
        f"Wrote {len(results.packages):,} packages, {len(results.repos):,} repositories and "
        f"{len(results.people):,} identities to {folder}."
    ]
    lines += [
        f"{error.get('blessed') or error.get('name') or error['repoURL']}: {error['error']}"
        for error in results.errors
        if "blessed" in error or "--share-names" in error["error"]
    ][:10]
    if results.errors:
        transient = sum("unrecoverable" not in error for error in results.errors)
        hint = f"; `--skip-restart --retry` tries {transient:,} of them again" if transient else ""
        lines.append(f"Errors: {len(results.errors):,} in raw/errors.json{hint}.")
    return lines


def _obstacle(results: Results, status: dict[str, Any]) -> str | None:
    """Return why the results are too poor to take the place of earlier ones, or None."""
    if status["waiting"] and status["given_up"]:
        origin, reason = next(iter(status["given_up"].items()))
        return f"{origin} was given up ({reason}); the same command goes on"
    again = "the same command with --retry goes on"
    for error in results.errors:
        # An error with a `name` is about a package, which may just be private.
        if error["error"].startswith("status 401") and "name" not in error:
            what = error.get("repoURL") or error.get("url")
            return f"{what} gives {error['error']}; check the token; {again}"
        if "blessed" in error and not results.blessed:
            return f"no blessed entry was found ({error['blessed']}: {error['error']}); {again}"
    return f"the rake is incomplete: {status['shortfall']}" if status["shortfall"] else None
