"""This module says what a crawl did not see: whether it was cut short, and what it left out."""

from __future__ import annotations

import dataclasses
import logging

import pyarrow.compute as pc

from pipeline.core.logs import printable
from pipeline.core.state import CrawlState, Outcome, Shortfall
from pipeline.core.tasks import CHECK, handler_of, name_of
from pipeline.store.reader import FolderReader

_RESUME = "run the crawl's command again to complete it"
_ENDED_EARLY = {
    Outcome.RUNNING: "the crawl has not come to its end",
    Outcome.INTERRUPTED: "the crawl was interrupted",
    Outcome.STOPPED: "the crawl was stopped",
    Outcome.ERROR: "the crawl was stopped by an error",
}
#: The words for each of the state's `counts` and `gaps` that deserves a note.
_UNSEEN = {
    "too_deep": "URLs beyond --max-depth",
    "excluded": "URLs that --include or --exclude rules out",
    "refused": "URLs that robots.txt or the guard on private addresses rules out",
    "denied": "URLs that control has denied",
    "unfollowed": "URLs met while link following was off",
    "purged": "URLs that control has purged",
    "held": "URLs that are held back as traps",
    "too_long": "URLs that are too long",
    "repeats": "URLs with a repeating path",
    "logs_out": "URLs that would log out",
    "logged_out": "pages that asked for a login, although it had one",
    "nofollow": "URLs in scope that only nofollow links lead to",
    "unsafe": "URLs in scope that only links which log out or delete lead to",
    "failed_renders": "the scripted links of pages whose render failed",
    "cut_renders": "the rest of pages whose render was cut short",
    "owed_renders": "the scripted links of pages that still wait for a render",
}
_MAX_HOSTS_NAMED = 5


def shortfall(reader: FolderReader) -> Shortfall | None:
    """Return why a crawl cannot vouch for its site, or None if it can.

    A depth and patterns choose what is to be crawled, so what they leave out is no shortfall.
    """
    if reader.is_running():
        return Shortfall("the crawl is still running", "wait for it to end")
    state = reader.state()
    if state.outcome == Outcome.RUNNING:
        return Shortfall("the crawl was cut off", _RESUME)
    if recorded := _recorded_shortfall(state):
        return recorded
    statuses = reader.table("pages", ["status"])
    if not len(statuses.filter((pc.field("status") >= 200) & (pc.field("status") < 300))):
        return Shortfall("no page answered with a 2xx status", "`status` and crawl.log say why")
    count = _pending_checks(reader) if state.last_settings().check_external else 0
    if count:
        return Shortfall(f"links to other sites are not yet checked ({count:,})", _RESUME)
    return None


def warn_of_shortfall(reader: FolderReader) -> None:
    """Log that a file which has no room for notes is made from a crawl that is not whole."""
    if gap := shortfall(reader):
        logging.getLogger(__name__).warning(
            "This may lack rows, since %s; %s.", *map(printable, (gap.cause, gap.remedy))
        )


def coverage_notes(state: CrawlState, name: str = "The crawl") -> list[str]:
    """Return a sentence for each part of the site that a crawl did not see."""
    notes = []
    if recorded := _recorded_shortfall(state):
        notes.append(f"{name} is not whole, since {recorded.cause}; {recorded.remedy}.")
    for origin, reason in list(state.given_up.items())[:_MAX_HOSTS_NAMED]:
        if not (recorded and reason in recorded.cause and origin in recorded.cause):
            notes.append(f"{origin} was given up: {reason}.")
    counts = dict(state.counts) | dataclasses.asdict(state.gaps)
    return notes + [
        f"{name} did not see {words}: {counts[key]:,}."
        for key, words in _UNSEEN.items()
        if counts.get(key)
    ]


def count_waiting(state: CrawlState) -> int:
    return state.counts["waiting"] + state.counts["running"]


def _recorded_shortfall(state: CrawlState) -> Shortfall | None:
    """Return the shortfall that the state alone shows, without a look at the tables."""
    outcome = state.outcome
    waiting = count_waiting(state)
    left = f" (URLs waiting: {waiting:,})" if waiting else ""
    if outcome in _ENDED_EARLY:
        return Shortfall(_ENDED_EARLY[outcome] + left, _RESUME)
    if state.shortfall:
        return Shortfall(
            f"the crawl is incomplete: {state.shortfall.cause}", state.shortfall.remedy
        )
    if outcome == Outcome.AT_PAGE_LIMIT:
        return Shortfall(f"the crawl stopped at --max-pages{left}", "run it with a higher limit")
    if given_up := state.given_up:
        origin = min(given_up)
        return Shortfall(f"{origin} was given up ({given_up[origin]})", _RESUME)
    if state.gaps.failed_sitemaps:
        return Shortfall(f"sitemaps failed ({state.gaps.failed_sitemaps:,})", _RESUME)
    return Shortfall(f"the crawl has work left{left}", _RESUME) if waiting else None


def _pending_checks(reader: FolderReader) -> int:
    """Count the links to other sites that are queued for a check, and have no row yet."""
    queued = set[str]()
    for part in reader.parts("tasks", ["task"]):
        candidates = part["task"].filter(pc.match_substring(part["task"], CHECK))
        for encoded_task in candidates.to_pylist():
            if handler_of(encoded_task) == CHECK:
                queued.add(name_of(encoded_task))
    return len(queued.difference(reader.table("externals", ["url"])["url"].to_pylist()))
