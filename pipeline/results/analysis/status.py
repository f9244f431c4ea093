"""This module says how far a crawl has come and what it has not seen, as data and as text."""

from __future__ import annotations

import dataclasses
import os
from collections import Counter
from datetime import UTC, datetime
from typing import Any

import pyarrow.compute as pc

from pipeline.core import schemas, urls
from pipeline.core.logs import printable
from pipeline.core.state import FOLLOWS_LINKS, CrawlState, Outcome
from pipeline.core.wording import counted
from pipeline.store import layout
from pipeline.store.reader import FolderReader

_LEFT_OUT = {
    "out_of_scope": "out of scope",
    "excluded": "by --include or --exclude",
    "refused": "by robots.txt (see --ignore-robots) or for a private address",
    "too_deep": "beyond --max-depth",
    "too_many_hops": "behind too many redirects",
    "too_long": "too long",
    "repeats": "with a repeating path",
    "logs_out": "that would log out",
    "denied": "by a deny rule or a disabled host",
    "unfollowed": "while link following is off",
    "purged": "purged (`control DIR host HOST restore` undoes that)",
    "held": "held back as traps",
}
#: What each count of a crawl's `gaps` means, and its remedy.
_GAPS = {
    "nofollow": "{urls} behind nofollow links; on your own site, --ignore-nofollow follows them",
    "unsafe": "{urls} behind links that would log out or change the site; a seed is always fetched",
    "failed_renders": "scripted links on {pages} whose render failed; --retry-failed tries again",
    "owed_renders": "scripted links on {pages} not yet rendered; a run with Chromium does that",
    "cut_renders": "the rest of {pages} cut short; `renders` names the limit or the cause",
    "logged_out": "{pages} that asked for a login; if yours has expired, renew it and --restart",
    "failed_sitemaps": "the pages in {sitemaps} that failed; the same command tries again",
    "disabled": "{urls} of disabled hosts; `control DIR host HOST allow` lets a run fetch them",
}
_FOR_STALE = "run it with --restart, and with --cache DIR to spare the site next time"
_MAX_LISTED = 5
_ADVICE = {
    "at page limit": "a higher --max-pages extends it",
    "interrupted": "the same command resumes it",
    "stopped": "the same command resumes it",
    "paused": "`control` resumes it",
    "mapped": "`run` fetches the tasks that wait",
    "cut off": "the same command resumes it",
    "stopped by an error": "the same command resumes it",
}


def status(reader: FolderReader) -> dict[str, Any]:
    """Return what `status --json` prints. Raise InputError if the folder has lost a part."""
    reader.check()
    state = reader.state()
    counts, totals, shortfall = state.counts, state.totals, state.shortfall
    outcome = str(state.outcome)
    updated = state.updated
    steering = state.steering
    is_running = reader.is_running()
    if is_running:
        outcome = "paused" if steering.paused else "running"
    elif outcome == Outcome.RUNNING:
        outcome = "cut off"
    running = counts["running"] if is_running else 0
    return {
        "state": outcome,
        "shortfall": f"{shortfall.cause}; {shortfall.remedy}"
        if shortfall and outcome == Outcome.INCOMPLETE
        else None,
        "updated": updated and datetime.fromtimestamp(updated, UTC).isoformat(timespec="seconds"),
        "done": counts["done"],
        "failed": counts["failed"],
        "skipped": counts["skipped"],
        "running": running,
        "waiting": counts["waiting"] + counts["running"] - running,
        "statuses": _count_statuses(reader),
        "gaps": dataclasses.asdict(state.gaps),
        "moved": [dataclasses.asdict(seed) for seed in state.moved],
        "linked_instead": state.linked_instead,
        "left_out": {rule: counts[rule] for rule in _LEFT_OUT},
        "traps": [trap.as_json() for trap in state.traps],
        "links": totals.links,
        "resources": _count_resources(reader),
        "renders": totals.renders - totals.failed_renders,
        "screenshots": totals.screenshots,
        "has_media": bool(reader.files.names(layout.MEDIA)),
        "records": state.records,
        "stale": list(state.outdated.values()),
        "unreached_handlers": _unreached_handlers(reader, state),
        "render_estimate": dataclasses.asdict(state.estimate) if state.estimate else None,
        "given_up": state.given_up,
        "pictures": [name for name in layout.PICTURES if "." in name and reader.files.exists(name)],
        "settings": state.settings,
        "steered": steering.changes(),
    }


def _count_statuses(reader: FolderReader) -> dict[str, int]:
    """Count the rows of `pages` by HTTP status, and those that failed without one."""
    counts = Counter[str]()
    for part in reader.parts("pages", ["status", "error"]):
        for each in pc.value_counts(part["status"].drop_null()).to_pylist():
            counts[str(each["values"])] += each["counts"]
        counts["no reply"] += len(
            part.filter(pc.field("status").is_null() & pc.field("error").is_valid())
        )
    return {status: count for status, count in sorted(counts.items()) if count}


def _unreached_handlers(reader: FolderReader, state: CrawlState) -> list[str]:
    """Return the user's handlers that no task of a crawl which has come to its end has named."""
    if state.outcome not in (Outcome.FINISHED, Outcome.INCOMPLETE) or not state.handler_digests:
        return []
    own = {name for name, digest in state.handler_digests.items() if digest != FOLLOWS_LINKS}
    return sorted(
        own.difference(reader.table("pages", ["handler"])["handler"].unique().to_pylist())
    )


def _count_resources(reader: FolderReader) -> dict[str, int]:
    rows = reader.table("resource_responses", ["status", "error", "skipped"])
    failed = rows.filter((pc.field("status") >= 400) | pc.field("error").is_valid())
    requested = rows["skipped"].null_count
    return {"requested": requested, "failed": len(failed), "left_out": len(rows) - requested}


def _gap_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    lines = []
    for name, count in facts["gaps"].items():
        if count:
            text = _GAPS[name].format(
                urls=counted(count, "URL"),
                pages=counted(count, "page"),
                sitemaps=counted(count, "sitemap"),
            )
            lines.append(("Not seen", text))
    for move in facts["moved"][:_MAX_LISTED]:
        text = f"{move['seed']} redirects to {move['target']}"
        if move["section"]:
            text += f"; only {move['section']} and what lies below it are in scope"
            text += f", unless {urls.origin_of(move['target'])}/ is a seed too"
        lines.append(("Moved", printable(text)))
    if origin := facts["linked_instead"]:
        text = f"the seeds link only to other sites; if yours has moved to {origin}, start there"
        lines.append(("Not seen", printable(text)))
    return lines


def _trap_lines(traps: list[dict[str, Any]]) -> list[tuple[str, str]]:
    texts = [
        f"{trap['pattern']} holds back {counted(trap['held'], 'URL')} and whatever lies behind, "
        f"such as {min(trap['examples'], key=len)}: {trap['evidence']}"
        for trap in traps[:_MAX_LISTED]
    ]
    if len(traps) > _MAX_LISTED:
        texts.append(f"{len(traps) - _MAX_LISTED:,} more; `status --json` lists them")
    undo = "to fetch a trap's URLs after all, run `wavecrawl release DIR 'PATTERN'`"
    return [("Trap", printable(text)) for text in texts] + [("Undo", undo if traps else "")]


def details(facts: dict[str, Any]) -> list[tuple[str, str]]:
    """Return a label and a text, which may be empty, for each thing left out or steered."""
    left_out = [f"{n:,} {_LEFT_OUT[rule]}" for rule, n in facts["left_out"].items() if n]
    rows = [("Left out", ", ".join(left_out)), *_trap_lines(facts["traps"]), *_gap_lines(facts)]
    rows += [("Stale", printable(f"{text}; {_FOR_STALE}")) for text in facts["stale"]]
    if names := facts["unreached_handlers"]:
        text = f"no task has led to the handler {' or '.join(map(repr, names))}"
        rows.append(("Unreached", printable(text)))
    if estimate := facts["render_estimate"]:
        rows.append(("Unrendered", _estimate_text(estimate)))
    given_up = list(facts["given_up"].items())
    rows += [
        ("Given up", printable(f"{origin}: {reason}")) for origin, reason in given_up[:_MAX_LISTED]
    ]
    if len(given_up) > _MAX_LISTED:
        rows.append(
            ("Given up", f"{len(given_up) - _MAX_LISTED:,} more; `status --json` lists them")
        )
    rows.append(("Steered", printable(", ".join(facts["steered"]))))
    return rows


def _estimate_text(estimate: dict[str, Any]) -> str:
    pages = f"{counted(estimate['pages_spared'], 'page')} with scripts"
    if not estimate["pages_sampled"]:
        return f"{pages}, of which no sample has been rendered yet"
    return (
        f"{pages}, whose sample of {estimate['pages_sampled']:,} added no link; at most "
        f"{estimate['pages_at_most']:,} of them hide any (95%), and --render all shows every one"
    )


def summary(facts: dict[str, Any], folder: str, seconds: float | None = None) -> str:
    """Return the text that ends a run, and that `status` prints. `facts` is from `status`."""
    states = ("done", "failed", *filter(facts.get, ("skipped", "running")), "waiting")
    rows = [
        ("Pages", ", ".join(f"{facts[state]:,} {state}" for state in states)),
        ("Statuses", ", ".join(f"{n:,} × {status}" for status, n in facts["statuses"].items())),
    ]
    if facts["links"]:
        rows.append(("Links", f"{facts['links']:,}"))
    if any(facts["resources"].values()):
        counts = (f"{n:,} {name.replace('_', ' ')}" for name, n in facts["resources"].items() if n)
        rows.append(("Resources", ", ".join(counts)))
    if facts["renders"]:
        pictures = counted(facts["screenshots"], "screenshot")
        rows.append(("Rendered", f"{counted(facts['renders'], 'page')}, {pictures}"))
    rows += details(facts) + _file_lines(facts, folder)
    lines = [f"  {label:<11}{text}" for label, text in rows if text]
    headline = _headline(facts, seconds)
    if facts["settings"].get("restart"):  # which would wipe what is there
        headline = headline.replace("the same command", "the same command without --restart")
    return "\n".join([headline, *lines])


def _headline(facts: dict[str, Any], seconds: float | None) -> str:
    """Return a sentence on how the crawl stands, and on what to do next."""
    state: str = facts["state"]
    head = state.capitalize()
    if seconds is not None:
        head += f" after {seconds:,.1f} s"
    if facts["shortfall"]:
        return f"{head}: {printable(facts['shortfall'])}."
    if state == Outcome.STOPPED and facts["gaps"]["disabled"] and not facts["waiting"]:
        return f"{head}, since its last host was disabled; allow that, and {_ADVICE[state]}."
    if state in _ADVICE:
        return f"{head}; {_ADVICE[state]}."
    if facts["stale"]:
        return f"{head}, but some records are stale; --restart makes them anew."
    if facts["given_up"]:
        return f"{head}; the same command tries those hosts again."
    if state == Outcome.FINISHED and facts["waiting"]:  # control has queued them since
        return f"{head}; the same command fetches what waits."
    if facts["failed"]:
        return f"{head}; --retry-failed runs the failed ones again."
    return f"{head}."


def _file_lines(facts: dict[str, Any], folder: str) -> list[tuple[str, str]]:
    """Return a label and a path for each kind of file that the crawl has written."""
    tables = list(schemas.PUBLIC)
    if not facts["settings"].get("check_external"):
        tables.remove("externals")
    if not facts["settings"].get("archive"):
        tables.remove("archive")
    if not any(facts["resources"].values()):
        tables.remove("resource_responses")
    rows = [("Tables", os.path.join(folder, _in_braces(tables)))]
    if records := facts["records"]:
        place = os.path.join(folder, layout.RECORDS, _in_braces(list(records)))
        rows.append(("Records", f"{sum(records.values()):,} in {place}"))
    if facts["has_media"]:
        rows.append(("Downloads", os.path.join(folder, layout.MEDIA)))
    for label, name in (("Picture", "graph.pdf"), ("Report", layout.REPORT)):
        if name in facts["pictures"]:
            rows.append((label, os.path.join(folder, name)))
    return [*rows, ("Log", os.path.join(folder, layout.LOG))]


def _in_braces(names: list[str]) -> str:
    """Return several names as a shell would expand them, such as `{a,b}`."""
    return names[0] if len(names) == 1 else "{" + ",".join(names) + "}"
